/* A linear map of an embedding depends only on the row that is looked up. So it is applied to each
 * row once a step, and the tokens look up the result. Their gradients collect in the same tables,
 * and two products a step turn those into the gradients of the map and of the embedding. */
#ifndef HEADLIGHT_STEP_TABLES_H
#define HEADLIGHT_STEP_TABLES_H

#include "train/step/packed.h"

static inline size_t tables_scratch(const Plan *plan) {
    return (size_t)plan->spec.d_model * 3 * TILE;
}

/* `scratch` has tables_scratch floats for each thread. */
void tables_forward(const Plan *plan, Pool *pool, const Packed *packed, float *scratch);
void tables_backward(const Plan *plan, Pool *pool, const Packed *packed, const Packed *dpacked);

#endif
