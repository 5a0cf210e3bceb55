/* Activation patching: one writer's output at a time moves from a donor's run into a host's. */
#ifndef HEADLIGHT_MEASURE_PATCHING_H
#define HEADLIGHT_MEASURE_PATCHING_H

#include "analyze/data/row_loop.h"
#include "analyze/measure/criterion.h"

enum { EVERY = -1 };

/* Two inputs, measured by the mean over the positions that have a target. */
typedef struct {
    const int32_t *clean, *corrupt, *targets; /* [length] */
    const int32_t *rivals; /* [length] or NULL: where one is not UNSCORED or the target, it is the
                              default rival */
    int length;
} InputPair;

/* A writer's output, as one reader or EVERY reader hears it, at one or EVERY position. */
typedef struct {
    int writer, reader, position;
    Tally value;  /* of the criterion, patched */
    Tally effect; /* the patch's change over the gap between the inputs: see patching_effect */
} Site;

typedef struct {
    Criterion criterion; /* its intact model is the clean run */
    bool reverse;        /* the clean run is the host, and the corrupted one the donor */
    const Model *model;
    Tally clean, corrupt; /* their values, unpatched */
    Site *sites;          /* whole writers, then writers by position, then edges */
    size_t n_writers, n_placed, n_sites;
    struct PatchJob *job;
} Patching;

/* Set the criterion and `reverse` first. The `n_pairs` pairs will be the same before position
 * `first`, and no longer than `length`. */
bool patching_begin(Arena *arena, const Subject *subject, int64_t n_pairs, int first, int length,
                    Patching *patching, Error *err);
void patching_add(Patching *patching, const InputPair *pair);

/* 0 if the patch changes nothing, and 1 if it does all that the donor's input does: a ratio of sums
 * over the pairs. NaN if the two inputs score the same. */
Estimate patching_effect(const Site *site);

#endif
