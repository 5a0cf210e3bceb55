/* A forward pass's activations as tensors for --save, under TransformerLens's hook names. */
#ifndef HEADLIGHT_MEASURE_HOOKS_H
#define HEADLIGHT_MEASURE_HOOKS_H

#include "analyze/data/row_loop.h"

typedef struct {
    const Model *model;
    struct Hook *list;
    size_t count, capacity;
} Hooks;

/* Adds to `out` the tensors whose names hold one of the words of `wanted`; all, if that is NULL.
 * Refuses those that cannot fit. */
bool hooks_create(Arena *arena, const Subject *subject, const char *wanted, Findings *out,
                  Hooks *hooks, Error *err);

/* Copies one row's activations into them. */
void hooks_fill(const Hooks *hooks, const Visit *visit);

#endif
