/* The float32 model: the loss and gradient of a batch, the same to the bit for any number of
 * threads. Weights and gradients are flat arrays in the order of the Layout. */
#ifndef HEADLIGHT_STEP_STEP_H
#define HEADLIGHT_STEP_STEP_H

#include "common/base/pool.h"
#include "common/data/sequence.h"
#include "common/model/tensors.h"

/* Rows that are made on demand, by whichever thread needs them. `fill` writes length, tokens and
 * targets, all valid for the model, and must be safe to call from several threads at once. */
typedef struct {
    void (*fill)(const void *context, int row, Sequence *sequence);
    const void *context;
    int n_rows;
} Rows;

/* Summed over the scored positions. */
typedef struct {
    double loss;
    int64_t scored;
} BatchLoss;

typedef struct Stepper Stepper;

/* The bytes that stepper_create would allocate; SIZE_MAX if that overflows. */
size_t stepper_memory(const Layout *layout, int batch_size, int threads);

/* Allocates all that any step needs. The layout and the pool must outlive the stepper. Fails on a
 * bad HEADLIGHT_KERNELS too. */
Stepper *stepper_create(Arena *arena, const Layout *layout, int batch_size, Pool *pool, Error *err);

/* The same with a plan of the caller's own, so that tests can force each path. */
struct Plan;
Stepper *stepper_from_plan(Arena *arena, const struct Plan *plan, Pool *pool, Error *err);

/* Writes the gradient of the mean loss over the scored positions of `batch`, which has batch_size
 * rows. If nothing is scored the gradient is zero. */
BatchLoss stepper_gradient(Stepper *stepper, const float *weights, Rows batch, float *gradient);

/* The forward pass alone, on any number of rows. `losses` and `predictions` (the likeliest output)
 * are [n_rows, n_ctx], and are written at scored positions only; either may be NULL. */
BatchLoss stepper_evaluate(Stepper *stepper, const float *weights, Rows rows, float *losses,
                           int32_t *predictions);

#endif
