/* Replacing one head of the last layer changes the logits by a product of rank d_head, so they
 * follow from the intact model's with no pass and no unembedding. With s and s' the final norm's
 * scale before and after, and c = b W_U + b_U the part that no scale divides,
 *
 *     logits' = (s / s') (logits - c) + c + (z' - z) / s' * heads_to_logits. */
#ifndef HEADLIGHT_MEASURE_LAST_HEAD_H
#define HEADLIGHT_MEASURE_LAST_HEAD_H

#include "analyze/measure/stand_in.h"

typedef struct {
    const StandIns *stand_ins; /* which are fixed */
    Matrix64 through;          /* heads_to_logits of the last layer */
    double *constant;          /* [d_vocab_out] */
} LastHeads;

/* One thread's, with a row for each position that a readout holds. */
typedef struct {
    Matrix64 change, x; /* of z, and the stream with it */
    double *kept;       /* s / s' */
} LastHeadScratch;

/* Whether the unembedding and the data are large enough that this saves time. */
bool last_heads_pay(const Subject *subject);

/* The head, if a set of edges is just one from a head of the last layer; or else -1. */
int last_head_of(const Model *model, const bool *cut);

bool last_heads_create(Arena *arena, const StandIns *stand_ins, LastHeads *last, Error *err);

/* Check the arena afterwards. */
LastHeadScratch last_head_scratch(Arena *arena, const Model *model, int n_positions);

/* Starts the logits without that head, at the positions that the visit's readout holds. Then
 * last_head_logits finishes row k and returns it, once for each, while it is in cache. */
void last_head_begin(const LastHeads *last, int head, const Visit *visit, LastHeadScratch *scratch,
                     Matrix64 logits);
const double *last_head_logits(const LastHeads *last, const Readout *intact,
                               const LastHeadScratch *scratch, Matrix64 logits, int k);

#endif
