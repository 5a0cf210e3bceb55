/* Whether a model has learnt anything: whether it beats the two ways of ignoring its input. */
#ifndef HEADLIGHT_EXPLAIN_LEARNING_H
#define HEADLIGHT_EXPLAIN_LEARNING_H

#include "analyze/measure/ablation.h"

typedef struct {
    double full_loss;
    Effect floor;      /* of mean-ablating every edge, by the loss */
    double guess_loss; /* of the best prediction that ignores the input */
    Estimate gain;     /* over the lower of those two */
    Judgement learnt;
} Learning;

bool learning_measure(Arena *arena, const Subject *subject, Learning *learning, Error *err);

/* Mean-ablates every edge. */
bool measure_floor(Arena *arena, const Subject *subject, Criterion criterion, Effect *floor,
                   Error *err);

#endif
