/* The names of tokens, classes or categories: given, or learnt in order of appearance. */
#ifndef HEADLIGHT_DATA_VOCABULARY_H
#define HEADLIGHT_DATA_VOCABULARY_H

#include "common/base/file.h"
#include "common/format/name_index.h"

enum { MAX_TOKEN_NAMES = 500000 }; /* different names in one file */

/* Starts as {0}. */
typedef struct {
    NameIndex index;
    const char *const *given;
    const char **learnt;
    size_t count, capacity;
} Vocabulary;

/* `names` may be NULL. Failure is left in the arena. */
void vocabulary_give(Arena *scratch, Vocabulary *vocabulary, const char *const *names,
                     size_t count);

/* NAME_ABSENT if it has no such name. */
static inline size_t vocabulary_find(const Vocabulary *vocabulary, Bytes name) {
    return name_index_find(&vocabulary->index, name.data, name.size);
}

/* Finds a name, or else learns it. Its copy lives in `arena`. */
bool vocabulary_learn(Arena *arena, Arena *scratch, Vocabulary *vocabulary, Bytes name, size_t *id,
                      Error *err);

/* The learnt names in order, so that ids do not depend on the order of the rows, and then unused
 * ones up to `size`. Sets new_ids [count], by the old id. NULL if either arena fails. */
const char **vocabulary_sort(Arena *arena, Arena *scratch, const Vocabulary *vocabulary,
                             size_t size, const uint32_t **new_ids);

/* A copy of `count` names, with unused ones up to `size`. NULL if the arena fails. */
const char **names_padded(Arena *arena, const char *const *names, size_t count, size_t size);

/* Whether a name says no more than its id: "7" for 7. */
bool name_is_id(const char *name, size_t id);
bool names_are_ids(const char *const *names, size_t count);

/* Continues a hash over the names, which may be NULL. */
uint64_t names_hash(const char *const *names, size_t count, uint64_t hash);

#endif
