/* Learning coefficients of several saved models, with one set of settings so that they compare.
 * Each chain runs on one thread from a seed of its own, so no result depends on the threads. */
#ifndef HEADLIGHT_LLC_SURVEY_H
#define HEADLIGHT_LLC_SURVEY_H

#include "common/base/key.h"
#include "common/base/pool.h"
#include "train/llc/estimate.h"
#include "train/llc/odometer.h"

typedef struct {
    const char *path;   /* of the weights */
    const char *folder; /* of the run that keeps the results, or NULL */
    const char *run;    /* its name in a sweep, or NULL */
} Place;

/* One place's coefficient for one set of tensors. */
typedef struct {
    const Place *place;
    int64_t step;
    const char *tensors; /* "" for all */
    size_t n_weights;    /* that moved */
    Chain *chains;
    LlcEstimate estimate;
} Measurement;

typedef struct {
    const Place *places;
    size_t n_places;
    const char *tensors;    /* "" for all */
    bool by_head;           /* also each head on its own */
    const char *class_name; /* or NULL */
    uint64_t seed;
    Sampling sampling; /* survey_prepare chooses those that are negative */
    Pool *pool;
    Odometer *odometer; /* each call below wants a new one, and sets its total */

    Measurement *results; /* place by place */
    size_t n_results, capacity;
    size_t n_planned; /* results, as survey_prepare counted them */
} Survey;

/* Opens and checks every place, and settles the sampling. The odometer's total grows as trials turn
 * out to be needed. */
bool survey_prepare(Survey *survey, Error *err);

/* Runs the chains, and adds each place's results to its run as soon as it has them. */
bool survey_run(Arena *arena, Survey *survey, Error *err);

#endif
