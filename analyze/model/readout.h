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

static inline Matrix64 unembedding(const Model *model) {
    return matrix_of(model->W_U, model->spec.d_model, model->spec.d_vocab_out);
}

/* Some heads' ways to what reads them, [count * d_head, W.cols]: each W_O through a norm's centring
 * and gain, and W. With the scale held, a head adds z / scale times its rows of this, which takes
 * d_head / d_model of the work of multiplying its result by W. Fails like matrix_new. */
Matrix64 heads_through(Arena *arena, Pool *pool, const Model *model, int first, int count,
                       const Norm *norm, Matrix64 W);

/* That of every head, by the final norm and W_U. */
static inline Matrix64 heads_to_logits(Arena *arena, Pool *pool, const Model *model) {
    return heads_through(arena, pool, model, 0, model->total_heads, &model->ln_final,
                         unembedding(model));
}

/* Rows of x, which are in the residual stream, become what the norm makes of them at a scale of 1,
 * less its bias. */
void centre_and_gain(const Model *model, const Norm *norm, Matrix64 x);

#endif
