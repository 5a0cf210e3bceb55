/* When a measure first crosses a value for good. */
#ifndef HEADLIGHT_HISTORY_FORMATION_H
#define HEADLIGHT_HISTORY_FORMATION_H

#include "analyze/findings/thresholds.h"
#include "analyze/history/breaks.h"
#include "analyze/history/series.h"
#include "common/run/metrics.h"

typedef struct {
    const char *measure; /* of the metrics, or of a History */
    bool above;
    double value;
} Milestone;

/* Reads "induction>0.6" or "excess_loss<0.3". */
bool milestone_parse(Arena *arena, const char *text, Milestone *milestone, Error *err);

typedef struct {
    Evidence formed; /* too little if the measure is undefined throughout */

    /* If it formed: the crossing, interpolated between two steps at which it was measured. All
     * three are the first step if it held from the start. Otherwise NaN. */
    double step, after_step, by_step;
    bool lapsed; /* it held, and then did not: briefly if it formed, and else at the end */
    double furthest, furthest_step; /* how far it went in the milestone's direction */
} Formation;

/* The first crossing that lasts: the condition holds at the end, and no lapse on the way is as long
 * as LAPSE_SHARE of the time since the crossing. Values that are NaN are skipped. */
Formation formation_of(Milestone milestone, const double *steps, const double *values,
                       size_t count);

/* A column, or an `excess_loss`: the like-named eval_loss less its optimal_loss. NULL if there is
 * no such measure, or the arena fails. */
const double *metrics_measure(Arena *arena, const Metrics *metrics, const char *name);

/* Of such a measure. */
bool formation_in_metrics(Arena *arena, const Metrics *metrics, Milestone milestone,
                          Formation *formation, Error *err);

/* Of the best head at each checkpoint: the highest score, or the lowest entropy. */
bool formation_in_history(Arena *arena, const History *history, const RunCheckpoint *checkpoints,
                          size_t n_checkpoints, Milestone milestone, Formation *formation,
                          Error *err);

/* When eval_loss got a share of the way from the untrained loss to the optimal one. Untrained is
 * the first loss, or that of an even guess among `n_outputs` (0 if unknown) where that is less.
 * There is too little evidence if the task changed, or the verdict may rest on a break. */
Formation learning_in_metrics(const Metrics *metrics, Breaks breaks, int n_outputs, double share);

#endif
