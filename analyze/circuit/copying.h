/* The copying score: Re(sum of the eigenvalues of W_E W_OV W_U) over the sum of their moduli. It is
 * 1 if attending to any token raises that token's own logit, and -1 if it lowers it. */
#ifndef HEADLIGHT_CIRCUIT_COPYING_H
#define HEADLIGHT_CIRCUIT_COPYING_H

#include "analyze/circuit/fold.h"
#include "analyze/findings/thresholds.h"

/* Fills scores[total_heads], from folded weights. A score is NaN for a head that writes nothing,
 * and for every head if the outputs are not the input's vocabulary. */
bool copying_scores(const Model *model, double *scores, Error *err);

/* The eigenvalues of the token table A m B, given the small matrix `around` = B A, such as
 * W_U W_E. */
bool table_eigenvalues(Arena *arena, Factored m, Matrix64 around, Matrix64 *values, Error *err);

#endif
