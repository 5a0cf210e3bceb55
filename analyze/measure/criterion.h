/* What an intervention is judged by, at one scored position. */
#ifndef HEADLIGHT_MEASURE_CRITERION_H
#define HEADLIGHT_MEASURE_CRITERION_H

#include "analyze/model/forward.h"

typedef enum {
    CRITERION_LOSS,
    CRITERION_KL,               /* from the intact model's prediction */
    CRITERION_LOGIT_DIFFERENCE, /* the target's logit less a rival's */
} CriterionKind;

/* As a user spells them, ending in NULL; and in words. */
extern const char *const CRITERION_NAMES[], *const CRITERION_WORDS[];

/* Zero is the loss. */
typedef struct {
    CriterionKind kind;
    bool has_rival; /* if not, the rival is the intact model's favourite among the wrong outputs */
    int rival;
} Criterion;

static inline bool criterion_reads_intact(Criterion criterion) {
    return criterion.kind == CRITERION_KL ||
           (criterion.kind == CRITERION_LOGIT_DIFFERENCE && !criterion.has_rival);
}

/* Of logits [n], given the intact model's if it reads them. Lower is always better, so a logit
 * difference is negated. */
double criterion_cost(Criterion criterion, const double *logits, const double *intact, int n,
                      int target);

/* The gradient of that cost with respect to the logits. */
void criterion_gradient(Criterion criterion, const double *logits, const double *intact, int n,
                        int target, double *dlogits);

/* From a cost, or a change in it, back to what the user asked for. */
static inline double criterion_value(Criterion criterion, double cost) {
    return criterion.kind == CRITERION_LOGIT_DIFFERENCE ? 0 - cost : cost;
}

#endif
