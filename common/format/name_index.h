/* A hash table from names to small numbers, for keys, tensor names and token names. */
#ifndef HEADLIGHT_FORMAT_NAME_INDEX_H
#define HEADLIGHT_FORMAT_NAME_INDEX_H

#include "common/base/arena.h"

#define NAME_ABSENT SIZE_MAX

/* Starts as {0}. */
typedef struct NameIndex {
    struct NameSlot *slots;
    size_t count, capacity;
} NameIndex;

/* The number stored under the `size` bytes of `name`, or NAME_ABSENT. */
size_t name_index_find(const NameIndex *index, const char *name, size_t size);

/* Stores a number under a name, unless it has one: then this is false. The name is not copied.
 * Failure is left in the arena. */
bool name_index_add(Arena *arena, NameIndex *index, const char *name, size_t size, size_t number);

#endif
