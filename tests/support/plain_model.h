/* The model written out a number at a time from docs/model.md. It shares no code with the
 * analyzer's forward pass, and so checks it at any shape and under any intervention. */
#ifndef HEADLIGHT_TESTS_PLAIN_MODEL_H
#define HEADLIGHT_TESTS_PLAIN_MODEL_H

#include "tests/support/analysis.h"

/* Makes the logits, [length, d_vocab_out]. `cut` and `stand_ins` are as in an Intervention, and
 * `cut` may be NULL. Cut rotary or relative positions all act as position 0. */
Matrix64 plain_logits(const Model *model, const int32_t *tokens, int length, const bool *cut,
                      double *const *stand_ins);

/* The largest absolute difference between two matrices of one shape; NaN if either has one. */
double largest_difference(Matrix64 a, Matrix64 b);

#endif
