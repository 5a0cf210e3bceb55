#include "common/format/name_index.h"

#include <string.h>

#include "common/base/hash.h"

typedef struct NameSlot {
    const char *name; /* NULL in a free slot */
    size_t size, number;
} NameSlot;

/* The slot that holds the name, or the free one where it belongs. */
static NameSlot *slot_for(const NameIndex *index, const char *name, size_t size) {
    for (uint64_t at = hash_bytes(name, size, 0);; at++) {
        NameSlot *slot = &index->slots[at & (index->capacity - 1)];
        if (!slot->name || (slot->size == size && memcmp(slot->name, name, size) == 0)) return slot;
    }
}

size_t name_index_find(const NameIndex *index, const char *name, size_t size) {
    const NameSlot *slot = index->count ? slot_for(index, name, size) : NULL;
    return slot && slot->name ? slot->number : NAME_ABSENT;
}

bool name_index_add(Arena *arena, NameIndex *index, const char *name, size_t size, size_t number) {
    if (2 * index->count >= index->capacity) {
        NameIndex larger = {.count = index->count,
                            .capacity = index->capacity ? 2 * index->capacity : 32};
        larger.slots = arena_new(arena, NameSlot, larger.capacity);
        if (!larger.slots) return true;
        for (size_t i = 0; i < index->capacity; i++) {
            NameSlot old = index->slots[i];
            if (old.name) *slot_for(&larger, old.name, old.size) = old;
        }
        *index = larger;
    }
    NameSlot *slot = slot_for(index, name, size);
    if (slot->name) return false;
    *slot = (NameSlot){name, size, number};
    index->count++;
    return true;
}
