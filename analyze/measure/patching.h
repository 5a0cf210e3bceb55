/* Activation patching: one writer's output at a time moves from a donor's run into a host's. */
#ifndef HEADLIGHT_MEASURE_PATCHING_H
#define HEADLIGHT_MEASURE_PATCHING_H

#include "analyze/data/row_loop.h"

enum { EVERY = -1 };

/* Two inputs that differ, measured at one position. */
typedef struct {
    const int32_t *host, *donor; /* [length] */
    int length, position;
    int target,
        versus; /* the measure is their logits' difference, or for a negative versus the loss */
} InputPair;

/* A writer's output, as one reader or EVERY reader hears it, at one or EVERY position. */
typedef struct {
    int writer, reader, position;
    double measure;
} Site;

typedef struct {
    double host, donor; /* their measures, unpatched */
    Site *sites;        /* whole writers, then writers by position, then edges */
    size_t n_writers, n_placed, n_sites;
} Patching;

bool patching_measure(Arena *arena, const Subject *subject, const InputPair *pair, Patching *result,
                      Error *err);

/* 0 if the patch changes nothing, and 1 if it does all that the donor's input does. NaN if the two
 * inputs score the same. */
double patching_effect(const Patching *patching, double measure);

#endif
