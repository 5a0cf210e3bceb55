#include "common/base/arena.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/base/machine.h"

enum { CACHE_LINE = 64, SMALL_ALIGNMENT = 16, SHARED_BLOCK = 32 * 1024 };

/* With ARENA_UNSHARED every request is its own block, so that a sanitizer sees each one's end and
 * a test can fail each one. */
#ifdef ARENA_UNSHARED
enum { SHARED_BELOW = 0 };
#else
enum { SHARED_BELOW = 2048 };
#endif

typedef struct ArenaBlock {
    struct ArenaBlock *next;
} ArenaBlock;

typedef struct ArenaMapping {
    struct ArenaMapping *next;
    void *start;
    size_t size;
} ArenaMapping;

static size_t padding_for(const void *address, size_t alignment) {
    return (alignment - (uintptr_t)address % alignment) % alignment;
}

/* calloc, unlike memset, leaves the pages of a large block untouched until they are used. Large
 * pages then take fewer faults, and a matrix's column fits the processor's table of them. */
static char *new_block(Arena *arena, size_t size) {
    size_t total = size_add(size, CACHE_LINE);
    ArenaBlock *block = total > PTRDIFF_MAX ? NULL : calloc(1, total);
    if (!block) {
        arena->failed = true;
        return NULL;
    }
    if (total >= 4 * (size_t)LARGE_PAGE) machine_prefer_large_pages(block, total);
    block->next = arena->blocks;
    arena->blocks = block;
    return (char *)(block + 1) + padding_for(block + 1, CACHE_LINE);
}

void *arena_alloc(Arena *arena, size_t count, size_t size) {
    size_t bytes = size_mul(count, size);
    arena->asked = size_add(arena->asked, bytes);
    if (arena->failed) return NULL;
    if (size_add(bytes, 1) > SHARED_BELOW) return new_block(arena, bytes);

    size_t padding = padding_for(arena->spare, bytes >= CACHE_LINE ? CACHE_LINE : SMALL_ALIGNMENT);
    if (padding + bytes >= arena->spare_size) {
        arena->spare = new_block(arena, SHARED_BLOCK);
        if (!arena->spare) return NULL;
        arena->spare_size = SHARED_BLOCK;
        padding = 0;
    }
    char *start = arena->spare + padding;
    arena->spare = start + bytes;
    arena->spare_size -= padding + bytes;
    return start;
}

void *arena_grow(Arena *arena, void *array, size_t count, size_t *capacity, size_t size) {
    if (count < *capacity) return array;
    size_t wanted = size_add(size_mul(count, 2), 4);
    void *larger = arena_alloc(arena, wanted, size);
    if (!larger) return NULL;
    if (array) memcpy(larger, array, *capacity * size);
    *capacity = wanted;
    return larger;
}

void *arena_copy(Arena *arena, const void *bytes, size_t size) {
    char *copy = arena_alloc(arena, size_add(size, 1), 1);
    if (copy && size) memcpy(copy, bytes, size);
    return copy;
}

const char *arena_vformat(Arena *arena, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, arguments);
    char *string = arena_alloc(arena, length < 0 ? SIZE_MAX : (size_t)length + 1, 1);
    if (string) vsnprintf(string, (size_t)length + 1, format, again);
    va_end(again);
    return string ? string : "";
}

const char *arena_format(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *string = arena_vformat(arena, format, arguments);
    va_end(arguments);
    return string;
}

void arena_own_mapping(Arena *arena, void *start, size_t size) {
    ArenaMapping *mapping = arena_new(arena, ArenaMapping, 1);
    if (!mapping) {
        munmap(start, size);
        return;
    }
    *mapping = (ArenaMapping){arena->mappings, start, size};
    arena->mappings = mapping;
}

void arena_adopt(Arena *arena, Arena *from) {
    ArenaBlock **last_block = &from->blocks;
    ArenaMapping **last_mapping = &from->mappings;
    while (*last_block) last_block = &(*last_block)->next;
    while (*last_mapping) last_mapping = &(*last_mapping)->next;
    *last_block = arena->blocks;
    *last_mapping = arena->mappings;
    arena->blocks = from->blocks;
    arena->mappings = from->mappings;
    arena->asked = size_add(arena->asked, from->asked);
    if (from->failed) arena_fault(arena, from->fault);
    *from = (Arena){0};
}

void arena_fault(Arena *arena, const char *fault) {
    if (!arena->failed) arena->fault = fault;
    arena->failed = true;
}

void arena_free(Arena *arena) {
    for (const ArenaMapping *mapping = arena->mappings; mapping; mapping = mapping->next)
        munmap(mapping->start, mapping->size);
    for (ArenaBlock *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    *arena = (Arena){0};
}
