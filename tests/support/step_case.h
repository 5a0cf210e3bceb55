/* A random model and batch for the trainer's tests, and what the analyzer's float64 model says of
 * them. */
#ifndef HEADLIGHT_TESTS_STEP_CASE_H
#define HEADLIGHT_TESTS_STEP_CASE_H

#include "train/step/step.h"

typedef struct {
    Layout layout;
    float *weights;
    Sequence *sequences;
    int n_rows;
} StepCase;

/* Every tensor is far from its default, so that a dropped gain or bias shows. The first row is
 * full and ends in a target; the others are ragged. A position is scored with that probability. */
StepCase step_case(Arena *arena, ModelSpec spec, int n_rows, double scored, uint64_t seed);

Rows step_case_rows(const StepCase *c);

/* The float64 mean loss. `losses` and `predictions` are as in stepper_evaluate, and optional. */
double exact_loss(const StepCase *c, double *losses, int32_t *predictions);

/* Central differences of that loss, for about `per_tensor` weights of each tensor; NaN for the
 * others. */
double *exact_gradient(Arena *arena, const StepCase *c, size_t per_tensor);

/* The first tensor in which a value differs from the expected one by more than 1e-4 of that
 * tensor's largest plus 1e-6 of the model's largest; NULL if there is none. An expected NaN is
 * passed over. */
const TensorInfo *first_mismatch(const Layout *layout, const float *actual, const double *expected);

#endif
