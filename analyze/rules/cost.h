/* The cost of a model's rules: the KL divergence of its predictions on them from the intact
 * model's. It is summed over stages: each layer alone on its rules, and then all of them. The last
 * alone would not do, since a head on a rule no longer reads what earlier heads put in its keys. */
#ifndef HEADLIGHT_RULES_COST_H
#define HEADLIGHT_RULES_COST_H

#include "analyze/data/subject.h"
#include "analyze/rules/formula.h"

enum { EVERY_LAYER = -1 };

/* Stage l has layer l on its rules; stage n_layers, if there are several, has them all. */
typedef struct {
    double stages[MAX_LAYERS + 1], total;
} Cost;

/* Measures it again and again on the same rows, and reruns only what a change of rule reaches. */
typedef struct Coster Coster;

/* Only the heads marked in `fitted` follow rules. It keeps the runs of as many rows as `kept_bytes`
 * hold, which changes no result. NULL on failure. */
Coster *coster_new(Arena *arena, const Subject *subject, const bool *fitted, size_t kept_bytes,
                   Error *err);

/* Refuses a subject for which memory cannot hold a coster.  It is about the most that an account or
 * an explanation needs, so they ask before their work. */
bool coster_fits(const Subject *subject, Error *err);

typedef struct {
    const Formula *formulas; /* [total_heads] */
    int layer;               /* only the stages that this one reaches; or EVERY_LAYER */
    int64_t n_rows;          /* the first so many */
    double *gradient;        /* optional: receives the weights', [total_heads, MAX_TERMS] */
} CostRequest;

/* Updates those stages, and the total. */
bool cost_measure(Coster *coster, CostRequest request, Cost *cost, Error *err);

#endif
