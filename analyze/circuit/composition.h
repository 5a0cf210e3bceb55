/* Composition scores: how much of what an earlier head writes a later head can read. With B the
 * later head's W_QK for Q, its transpose for K, or its W_OV for V, the score is
 * |W_OV B| / (|W_OV| |B|) in the Frobenius norm. */
#ifndef HEADLIGHT_CIRCUIT_COMPOSITION_H
#define HEADLIGHT_CIRCUIT_COMPOSITION_H

#include "analyze/circuit/fold.h"
#include "analyze/findings/thresholds.h"

/* Fills scores[READERS_PER_HEAD], each [writer, reader] over all heads. An entry is 0 unless the
 * writer's layer is earlier, and NaN if either circuit is zero. */
bool composition_scores(Arena *arena, const Folded *folded, Matrix64 *scores, Error *err);

/* The score of random circuits of the same shape, whose factors are Gaussian and, if `centred`,
 * centred as folding would leave them. It is simulated from a fixed seed. */
typedef struct {
    double mean, spread;
} CompositionNull;

bool composition_null(const ModelSpec *spec, bool centred, CompositionNull *null, Error *err);

#endif
