/* A run's logits, computed when they are asked for and some positions at a time. So their memory
 * does not grow with the row, and a position that is not scored costs nothing. */
#ifndef HEADLIGHT_MODEL_READOUT_H
#define HEADLIGHT_MODEL_READOUT_H

#include "analyze/linalg/matrix.h"
#include "analyze/model/forward.h"
#include "common/base/pool.h"

typedef struct {
    const Model *model;
    const double *normed;   /* [length, d_model]: what the unembedding reads */
    const int32_t *targets; /* [length], negative where unscored; NULL if none is */
    int length;

    int count, *positions;     /* those that are held, in rising order, */
    Matrix64 gathered, logits; /* and a row of each of these for each */
} Readout;

/* Check the arena afterwards. */
Readout readout_new(Arena *arena, const Model *model, int max_length);

/* Starts on a row. `normed` is usually a cache's `final`, and must last. */
void readout_begin(Readout *readout, const double *normed, const int32_t *targets, int length);

/* The logits [d_vocab_out] at any position; they last until the next call. The scored positions
 * after it are computed along with it, so ask in rising order. */
const double *readout_at(Readout *readout, int position);

/* The heads' ways to the logits, [count * d_head, d_vocab_out]: each W_O through the final norm's
 * centring and gain, and W_U. With the scale held, a head adds z / scale times its rows of this,
 * which takes d_head / d_model of the work of unembedding its result. Fails like matrix_new. */
Matrix64 heads_to_logits(Arena *arena, Pool *pool, const Model *model, int first, int count);

/* Rows of x, which are in the residual stream, become what the norm makes of them at a scale of 1,
 * less its bias. */
void centre_and_gain(const Model *model, const Norm *norm, Matrix64 x);

#endif
