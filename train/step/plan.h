/* The shapes and fast paths of a step, decided once from the config. Throughout train/step:
 *   V d_vocab   O d_vocab_out   T n_ctx   D d_model   H n_heads   E d_head   N columns of a chunk
 */
#ifndef HEADLIGHT_STEP_PLAN_H
#define HEADLIGHT_STEP_PLAN_H

#include "common/model/tensors.h"
#include "train/kernel/kernel.h"

enum { MAX_SLICES = 16 };

typedef enum { SCORED_ONLY_NEVER, SCORED_ONLY_IF_FEW, SCORED_ONLY_ALWAYS } ScoredOnly;

typedef struct Plan {
    const Layout *layout;
    const Kernels *kernels;
    ModelSpec spec;
    int HE; /* n_heads * d_head */
    bool normed, centred;
    bool sees_future; /* in any layer */

    bool tables;            /* the first layer's Q, K and V come from token and position tables */
    ScoredOnly scored_only; /* the last layer attends, writes and unembeds at scored positions */
    int chunk_columns;      /* tokens taken through forward and backward together */
    int n_slices;           /* parts of the batch, whose gradients are summed in order */
} Plan;

/* What the first layer's products run over with tables, in place of the batch's tokens. */
static inline int table_rows(const ModelSpec *spec) {
    return spec->d_vocab + (spec_positions_in_stream(spec) ? spec->n_ctx : 0);
}

/* It must not depend on the machine or the threads: the plan decides the order of every sum. */
Plan plan_step(const Layout *layout, int batch_size, const Kernels *kernels);

#endif
