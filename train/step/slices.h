/* The gradients of a batch's slices, and their sum. A slice may have far fewer tokens than the
 * model has weights, so it neither clears nor adds the rows of the tokens that it did not see.
 * Those are zero, so the sum is the same to the bit. */
#ifndef HEADLIGHT_STEP_SLICES_H
#define HEADLIGHT_STEP_SLICES_H

#include "train/step/pass.h"

typedef struct {
    Packed dweights;
    bool *seen; /* [V]: the rows of the token tables that may not be zero */
} Slice;

/* Each has `floats` of gradient, and they lie one after another. The supply's memory is zero. */
void slices_create(Slice *slices, int count, const Plan *plan, size_t floats, Supply *supply);

/* Between begin and end, each call of slice_backward adds the gradient of the pass's chunk. */
void slice_begin(Slice *slice, Pass *pass);
void slice_backward(Slice *slice, Pass *pass);
void slice_end(const Slice *slice, const Pass *pass);

/* total = (total + slices[0]) + slices[1] ..., with all of the total taken as zero if `afresh`. */
void slices_add(const Plan *plan, Pool *pool, const Slice *slices, int count, bool afresh,
                const Packed *total);

#endif
