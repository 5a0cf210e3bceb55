/* An array of whole numbers in as few bits each as the largest needs: six for 52 tokens. */
#ifndef HEADLIGHT_DATA_PACKED_H
#define HEADLIGHT_DATA_PACKED_H

#include <string.h>

#include "common/base/arena.h"

typedef struct {
    unsigned char *bytes;
    size_t count; /* one past the last that was set */
    unsigned bits;
} PackedInts;

/* Zeros, with room for `most` numbers. The bound may be generous, since untouched memory costs
 * nothing. Check the arena afterwards. */
PackedInts packed_new(Arena *arena, size_t most);

void packed_set(PackedInts *packed, size_t i, uint32_t number);

static inline void packed_append(PackedInts *packed, uint32_t number) {
    packed_set(packed, packed->count, number);
}

static inline uint32_t packed_at(const PackedInts *packed, size_t i) {
    uint64_t word;
    size_t bit = i * packed->bits;
    memcpy(&word, packed->bytes + bit / 8, sizeof word);
    return (uint32_t)(word >> bit % 8 & ((UINT64_C(1) << packed->bits) - 1));
}

#endif
