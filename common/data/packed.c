#include "common/data/packed.h"

PackedInts packed_new(Arena *arena, size_t most) {
    /* Two more, since a number is read through the eight bytes that it starts in. */
    return (PackedInts){.bytes = arena_alloc(arena, size_add(most, 2), sizeof(uint32_t))};
}

static void put(const PackedInts *packed, size_t i, uint32_t number) {
    uint64_t word, mask = (UINT64_C(1) << packed->bits) - 1;
    size_t bit = i * packed->bits;
    memcpy(&word, packed->bytes + bit / 8, sizeof word);
    word = (word & ~(mask << bit % 8)) | (uint64_t)number << bit % 8;
    memcpy(packed->bytes + bit / 8, &word, sizeof word);
}

/* In place and from the end, so that no number is overwritten before it is moved. */
static void widen(PackedInts *packed, uint32_t number) {
    const PackedInts narrow = *packed;
    while ((uint64_t)number >> packed->bits) packed->bits++;
    for (size_t i = packed->count; i-- > 0;) put(packed, i, packed_at(&narrow, i));
}

void packed_set(PackedInts *packed, size_t i, uint32_t number) {
    if ((uint64_t)number >> packed->bits) widen(packed, number);
    put(packed, i, number);
    if (i >= packed->count) packed->count = i + 1;
}
