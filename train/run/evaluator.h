/* The rows of metrics.csv, whose columns common/run/metrics.h lists. The sample is drawn once, and
 * what does not depend on the weights is worked out once. */
#ifndef HEADLIGHT_RUN_EVALUATOR_H
#define HEADLIGHT_RUN_EVALUATOR_H

#include "common/base/text.h"
#include "train/run/setup.h"

typedef struct Evaluator Evaluator;

/* The size of the sample: `wanted` rows, or as many as the task has. */
int evaluator_rows(const Task *task, int wanted);

/* The bytes that evaluator_create would allocate for one task; SIZE_MAX if that overflows. */
size_t evaluator_memory(const Task *task, int wanted_rows);

/* Refuses classes whose columns would have the same names. */
bool evaluator_check_columns(Arena *arena, const Task *task, Error *err);

/* Appends the line of column names: all that any phase of the run has. */
void evaluator_header(const Setup *setup, Text *csv);

/* For the setup's task and each of its further sets. Rows have the columns of `header`, the first
 * line of the run's metrics: so a run keeps those that it began with, and one that this task lacks
 * is left empty. */
Evaluator *evaluator_create(Arena *arena, const Setup *setup, const char *header, Error *err);

/* What the trainer knows of a row. */
typedef struct {
    int64_t step;
    double train_loss, lr, grad_norm, weight_norm; /* NaN for an empty cell */
} TrainingFacts;

/* Evaluates the weights and appends their row. */
void evaluator_row(Evaluator *evaluator, Stepper *stepper, const float *weights,
                   TrainingFacts facts, Text *csv);

#endif
