/* Replacing one head changes the stream by a product of rank d_head. What reads it next, the next
 * layer's q, k and v or else the logits, is y = norm(x) W + b, and so follows from the intact
 * model's y with no product by W. With s and s' that norm's scale before and after, c the part of y
 * that no scale divides, and `through` the head's W_O through the norm's centring and gain and W,
 *
 *     y' = (s / s') (y - c) + c + (z' - z) / s' * through. */
#ifndef HEADLIGHT_MEASURE_ONE_HEAD_H
#define HEADLIGHT_MEASURE_ONE_HEAD_H

#include "analyze/measure/stand_in.h"

/* From one layer's heads to what reads them next. */
typedef struct {
    Matrix64 through;  /* [n_heads * d_head, y's width] */
    Matrix64 constant; /* [1, y's width] */
} Crossing;

typedef struct {
    const StandIns *stand_ins; /* which are fixed */
    Crossing *crossings;       /* [n_layers]; without data where no head is replaced */
} OneHeads;

/* One thread's, with a row for each position. */
typedef struct {
    Matrix64 change, x; /* of z, and the stream with it */
    double *kept;       /* s / s' */
    Matrix64 projected; /* see Intervention */
} OneHeadScratch;

/* The head, if a set of edges is all that leaves one head, and the model and the data are large
 * enough that this saves time; or else -1. */
int one_head_of(const Subject *subject, const bool *cut);

/* For heads[count], of which any may be -1. */
bool one_heads_create(Arena *arena, const StandIns *stand_ins, const int *heads, int count,
                      OneHeads *all, Error *err);

/* Check the arena afterwards. */
OneHeadScratch one_head_scratch(Arena *arena, const Model *model, int max_length);

/* For a head before the last layer: gives `change` the next layer's q, k and v without it. The
 * intact run must have kept its own. */
void one_head_project(const OneHeads *all, int head, const Cache *intact, OneHeadScratch *scratch,
                      Intervention *change);

/* For a head of the last layer: starts the logits without it, at the positions that the visit's
 * readout holds. Then one_head_logits finishes row k and returns it, once for each, while it is in
 * cache. */
void one_head_begin(const OneHeads *all, int head, const Visit *visit, OneHeadScratch *scratch,
                    Matrix64 logits);
const double *one_head_logits(const OneHeads *all, const Readout *intact,
                              const OneHeadScratch *scratch, Matrix64 logits, int k);

#endif
