/* The model written out a number at a time from docs/model.md. It shares no code with the
 * analyzer's forward pass, and so checks it at any shape and under any intervention. */
#ifndef HEADLIGHT_TESTS_PLAIN_MODEL_H
#define HEADLIGHT_TESTS_PLAIN_MODEL_H

#include "tests/support/analysis.h"

typedef struct {
    Matrix64 *writes;            /* [count_writers], each [length, d_model] */
    Matrix64 *patterns, *values; /* [total_heads]: [length, length] and [length, d_head] */
    Matrix64 logits;             /* [length, d_vocab_out] */
} PlainRun;

/* A zeroed one leaves the model intact. */
typedef struct {
    const bool *cut; /* these three are as in an Intervention */
    double *const *stand_ins;
    const double *const *patterns;

    /* [length, length], or NULL: on a cut edge, position (or distance) i acts as the blend of them
     * all in row i. The second, if any, is for the logits and the last layer's queries. */
    const double *blend, *scored_blend;

    const PlainRun *known; /* gives the first n_known heads, which are then not run */
    int n_known;
} PlainChange;

PlainRun plain_run(Arena *arena, const Model *model, const int32_t *tokens, int length,
                   PlainChange change);

/* Makes the logits, [length, d_vocab_out]. `cut` and `stand_ins` are as in an Intervention, and
 * `cut` may be NULL. Cut rotary or relative positions all act as position 0. */
Matrix64 plain_logits(const Model *model, const int32_t *tokens, int length, const bool *cut,
                      double *const *stand_ins);

/* The largest absolute difference between two matrices of one shape; NaN if either has one. */
double largest_difference(Matrix64 a, Matrix64 b);

#endif
