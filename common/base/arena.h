/* All heap memory comes from arenas, and is freed an arena at a time, so an early return leaks
 * nothing. Failure is sticky: allocate several arrays, then check once.
 *
 *     Arena scratch = {0};
 *     double *x = arena_new(&scratch, double, n), *y = arena_new(&scratch, double, n);
 *     bool ok = arena_ok(&scratch, err) && work(x, y, err);
 *     arena_free(&scratch);
 *
 * An arena belongs to one thread at a time. */
#ifndef HEADLIGHT_BASE_ARENA_H
#define HEADLIGHT_BASE_ARENA_H

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"

typedef struct {
    struct ArenaBlock *blocks;
    struct ArenaMapping *mappings;
    char *spare; /* the unused end of the block that small requests share */
    size_t spare_size;
    size_t asked; /* bytes, whether or not they were given */
    bool failed;
    const char *fault; /* see arena_fault */
} Arena;

/* An arena that gives nothing. Code that outlives a failure, run on it, counts what it needs. */
static inline Arena arena_dry_run(void) {
    return (Arena){.failed = true};
}

/* Returns count * size zeroed bytes (a valid pointer even for none), aligned to a cache line if
 * they fill one. Returns NULL on overflow or exhaustion, and for every request after that. */
void *arena_alloc(Arena *arena, size_t count, size_t size);
#define arena_new(arena, Type, count) ((Type *)arena_alloc(arena, count, sizeof(Type)))

/* Makes room for element `count` of a growing array, which starts as NULL with capacity 0.
 * Returns the array, perhaps moved, or NULL. */
void *arena_grow(Arena *arena, void *array, size_t count, size_t *capacity, size_t size);

/* A copy of `size` bytes with a NUL after them, or NULL. */
void *arena_copy(Arena *arena, const void *bytes, size_t size);

/* A formatted string. On failure it is "", so it is safe to use before the arena is checked. */
const char *arena_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
const char *arena_vformat(Arena *arena, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

/* Has the arena unmap these pages when it is freed; or at once, if it fails. */
void arena_own_mapping(Arena *arena, void *start, size_t size);

/* Moves all that `from` holds, and its failure, into `arena`, leaving `from` empty. */
void arena_adopt(Arena *arena, Arena *from);

/* Fails the arena for a slip of the program's own, so that its next check reports that. */
void arena_fault(Arena *arena, const char *fault);

static inline bool arena_ok(const Arena *arena, Error *err) {
    if (!arena->failed) return true;
    return arena->fault ? run_failed(err, "a bug in Headlight: %s", arena->fault)
                        : out_of_memory(err);
}

/* Frees everything, and leaves the arena empty and ready for use. */
void arena_free(Arena *arena);

/* Size arithmetic that sticks at SIZE_MAX, which no allocation can meet. */
static inline size_t size_mul(size_t a, size_t b) {
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

static inline size_t size_add(size_t a, size_t b) {
    return a > SIZE_MAX - b ? SIZE_MAX : a + b;
}

#endif
