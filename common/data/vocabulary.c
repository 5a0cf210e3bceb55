#include "common/data/vocabulary.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/base/text.h"

void vocabulary_give(Arena *scratch, Vocabulary *vocabulary, const char *const *names,
                     size_t count) {
    *vocabulary = (Vocabulary){.given = names, .count = names ? count : 0};
    for (size_t i = 0; names && i < count; i++)
        name_index_add(scratch, &vocabulary->index, names[i], strlen(names[i]), i);
}

bool vocabulary_learn(Arena *arena, Arena *scratch, Vocabulary *vocabulary, Bytes name, size_t *id,
                      Error *err) {
    *id = vocabulary_find(vocabulary, name);
    if (*id != NAME_ABSENT) return true;
    if (vocabulary->count == MAX_TOKEN_NAMES)
        return bad_input(err, "more than the limit of %d different names", MAX_TOKEN_NAMES);
    if (name.size == 0 || memchr(name.data, '\0', name.size))
        return bad_input(err, "a name may not be empty or hold a NUL");
    const char *copy = arena_copy(arena, name.data, name.size);
    vocabulary->learnt = arena_grow(scratch, vocabulary->learnt, vocabulary->count,
                                    &vocabulary->capacity, sizeof(char *));
    if (!copy || !vocabulary->learnt) return out_of_memory(err);
    *id = vocabulary->count++;
    vocabulary->learnt[*id] = copy;
    name_index_add(scratch, &vocabulary->index, copy, name.size, *id);
    return arena_ok(scratch, err);
}

/* Numbers come first and in order, so that the names 0, 1, 2, ... keep those ids. */
static int compare_names(const void *a, const void *b) {
    const char *x = *(const char *const *)a, *y = *(const char *const *)b;
    size_t x_digits = x[strspn(x, "0123456789")] ? SIZE_MAX : strlen(x);
    size_t y_digits = y[strspn(y, "0123456789")] ? SIZE_MAX : strlen(y);
    return x_digits == y_digits ? strcmp(x, y) : x_digits < y_digits ? -1 : 1;
}

const char **names_padded(Arena *arena, const char *const *names, size_t count, size_t size) {
    const char **padded = arena_new(arena, const char *, size);
    for (size_t id = 0; padded && id < size; id++)
        padded[id] = id < count ? names[id] : arena_format(arena, "<unused%zu>", id);
    return arena->failed ? NULL : padded;
}

const char **vocabulary_sort(Arena *arena, Arena *scratch, const Vocabulary *vocabulary,
                             size_t size, const uint32_t **new_ids) {
    const char **sorted = names_padded(arena, vocabulary->learnt, vocabulary->count, size);
    uint32_t *ids = arena_new(scratch, uint32_t, vocabulary->count);
    if (!sorted || !ids) return NULL;
    qsort(sorted, vocabulary->count, sizeof *sorted, compare_names);
    for (size_t id = 0; id < vocabulary->count; id++)
        ids[vocabulary_find(vocabulary, bytes_of(sorted[id]))] = (uint32_t)id;
    *new_ids = ids;
    return sorted;
}

bool name_is_id(const char *name, size_t id) {
    return strcmp(name, phrase_format("%zu", id).text) == 0;
}

bool names_are_ids(const char *const *names, size_t count) {
    for (size_t id = 0; names && id < count; id++)
        if (!name_is_id(names[id], id)) return false;
    return true;
}

uint64_t names_hash(const char *const *names, size_t count, uint64_t hash) {
    for (size_t i = 0; names && i < count; i++) hash = hash_bytes(names[i], strlen(names[i]), hash);
    return hash;
}
