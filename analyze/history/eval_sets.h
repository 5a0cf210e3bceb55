/* A run's further evaluation sets, [eval.NAME], as its metrics have them. */
#ifndef HEADLIGHT_HISTORY_EVAL_SETS_H
#define HEADLIGHT_HISTORY_EVAL_SETS_H

#include "analyze/history/reading.h"

enum { SET_LOSS, SET_EXCESS_LOSS, SET_ACCURACY, N_SET_MEASURES };

/* "new.eval_loss", "new.excess_loss" or "new.accuracy". */
const char *set_measure_name(Arena *arena, const char *set, int measure);

typedef struct {
    const char *name;
    const double *loss, *optimal, *accuracy; /* [metrics->n_rows] */
} SetCurves;

typedef struct {
    SetCurves *items;
    size_t count;
} EvalSets;

/* None if the metrics have no rows. Check the arena afterwards. */
EvalSets eval_sets_in(Arena *arena, const Metrics *metrics);

/* One of the measures, in one row of the metrics. */
double set_measure(const SetCurves *set, int measure, size_t row);

/* Adds the table `eval_sets`. Of the rule, only the least drop is used. */
bool add_eval_sets(Arena *arena, const Metrics *metrics, Breaks breaks, TransitionRule rule,
                   Findings *out, Error *err);

#endif
