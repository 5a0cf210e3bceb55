/* AdamW, Adam and SGD as PyTorch computes them, with schedules and clipping. */
#ifndef HEADLIGHT_RUN_OPTIMIZER_H
#define HEADLIGHT_RUN_OPTIMIZER_H

#include "common/base/pool.h"
#include "common/config/optimizer_options.h"
#include "common/model/tensors.h"

typedef struct {
    bool frozen; /* never changes, and does not count in the clipping norm */
    bool decays;
} TensorRule;

typedef struct {
    /* The whole state: saving and restoring these three resumes exactly. */
    float *first_moment;  /* [n_params]; SGD's momentum buffer */
    float *second_moment; /* [n_params]; zero under SGD */
    int64_t updates;      /* made so far, which is fewer than the steps if batches were empty */

    struct OptimizerPlan *plan;
} Optimizer;

/* Allocates the state, at zero. */
bool optimizer_create(Arena *arena, size_t n_params, Optimizer *optimizer, Error *err);

/* Says how to update from now on, and leaves the state alone. `rules` has an entry per portion of
 * the layout. The pool must outlive the optimizer. */
bool optimizer_configure(Arena *arena, const OptimizerOptions *options, const Layout *layout,
                         const TensorRule *rules, Pool *pool, Optimizer *optimizer, Error *err);

/* The rate of the update that takes the weights from step `step` (from 0) to step + 1:
 *   during warm-up (step < W):  lr (step + 1) / W
 *   afterwards, with u = (step - W) / (steps - W):
 *     constant  lr
 *     linear    lr_final + (lr - lr_final) (1 - u)
 *     cosine    lr_final + (lr - lr_final) (1 + cos(pi u)) / 2 */
double optimizer_rate(const OptimizerOptions *options, int64_t step);

/* The Euclidean norm of a gradient, over the weights that are not frozen. */
double optimizer_norm(const Optimizer *optimizer, const float *gradient);

/* Updates the weights in place. Returns false if that left any of them, or any of the state, not
 * finite; neither may be used or saved after that. */
bool optimizer_update(Optimizer *optimizer, int64_t step, const float *gradient, float *weights);

#endif
