/* A model's loss and accuracy: in all, and broken down. */
#ifndef HEADLIGHT_MEASURE_EVALUATION_H
#define HEADLIGHT_MEASURE_EVALUATION_H

#include "analyze/measure/hooks.h"
#include "analyze/measure/worst.h"

/* Over some of the scored positions. `optimal` is the loss of the true probabilities, or NaN. */
typedef struct {
    Tally loss, correct, optimal, excess;
} Performance;

typedef struct {
    const Performance *whole;
    const Performance *by_position;  /* [max_length] */
    const Performance *by_class;     /* [classes.count] */
    const Performance *by_reference; /* [references.count]: of the task's reference predictors */
    const Performance *by_depth;     /* [n_layers + 1]: through the logit lens */
    StringList classes, references;
    Worst worst;
} Evaluation;

/* One pass over the subject's data, which also fills the hooks. */
bool evaluation_measure(Arena *arena, const Subject *subject, const Hooks *hooks, int n_worst,
                        Evaluation *result, Error *err);

#endif
