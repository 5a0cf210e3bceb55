/* The copying score: Re(sum of the eigenvalues) over the sum of their moduli, of the table
 * W_E W_OV W_U with each row centred, since softmax ignores a row's offset. It is 1 if attending to
 * any token raises that token's logit above the others', and -1 if it lowers it. Where the outputs
 * are not the input's vocabulary, the table is cut down to the tokens that are both. */
#ifndef HEADLIGHT_CIRCUIT_COPYING_H
#define HEADLIGHT_CIRCUIT_COPYING_H

#include "analyze/circuit/fold.h"
#include "analyze/findings/findings.h"
#include "analyze/findings/thresholds.h"

/* Fills scores[total_heads], from folded weights. A score is NaN for a head that writes nothing,
 * and for every head if no outputs are input tokens. */
bool copying_scores(const Model *model, Pool *pool, double *scores, Error *err);

/* Unless the outputs are the input's vocabulary: says which tokens the scores are of, or why there
 * are none. Check the arena afterwards. */
void note_copied_tokens(Arena *arena, const Model *model, Findings *out);

/* The eigenvalues of the token table A m B, given the small matrix `around` = B A. */
bool table_eigenvalues(Arena *arena, Factored m, Matrix64 around, Matrix64 *values, Error *err);

/* `around` for tables with centred rows. With C that centring, they are W_E^T C W_E for qk, and for
 * ov W_U C W_E over the `n_shared` tokens that are outputs too. Both fail like matrix_new. */
Matrix64 token_gram(Arena *arena, Pool *pool, Matrix64 W_E);
Matrix64 output_gram(Arena *arena, Pool *pool, const Model *model, Matrix64 W_U, Matrix64 W_E,
                     int *n_shared);

#endif
