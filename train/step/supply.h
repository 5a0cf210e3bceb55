/* Hands out the step's memory, or only counts it, so that one piece of code says both how much a
 * step needs and where it goes. */
#ifndef HEADLIGHT_STEP_SUPPLY_H
#define HEADLIGHT_STEP_SUPPLY_H

#include "common/base/arena.h"
#include "train/kernel/matrix.h"

/* With an arena each piece is its own allocation; with `flat` the pieces follow each other there;
 * with neither they are NULL. */
typedef struct {
    Arena *arena;
    float *flat;
    size_t floats; /* handed out so far */
} Supply;

static inline void *supply_bytes(Supply *supply, size_t bytes) {
    size_t before = supply->floats, lines = size_add(bytes, 63) / 64;
    supply->floats = size_add(before, lines * TILE);
    if (supply->arena) return arena_alloc(supply->arena, lines, 64);
    return supply->flat ? supply->flat + before : NULL;
}

#define supply_new(supply, Type, count)                                                            \
    ((Type *)supply_bytes(supply, size_mul((size_t)(count), sizeof(Type))))

/* Tiles lie an odd number of cache lines apart, so that they do not compete for the same sets. */
static inline Matrix supply_matrix(Supply *supply, int rows, int columns) {
    size_t stride = (size_t)(columns > TILE ? rows | 1 : rows) * TILE;
    float *data = supply_new(supply, float, size_mul(stride, (size_t)tiles_for(columns)));
    return (Matrix){data, rows, columns, stride};
}

#endif
