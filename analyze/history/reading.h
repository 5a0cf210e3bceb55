/* What the commands that read runs and sweeps have in common. */
#ifndef HEADLIGHT_HISTORY_READING_H
#define HEADLIGHT_HISTORY_READING_H

#include "analyze/data/subject.h"
#include "analyze/history/breaks.h"
#include "common/run/folder.h"
#include "common/run/metrics.h"
#include "common/run/sweep_folder.h"

/* Zero is the default of both. */
typedef struct {
    const char *metric; /* a loss column of metrics.csv */
    double min_drop;
} TransitionRule;

const char *rule_metric(const TransitionRule *rule);

bool transitions_in(Arena *arena, const Metrics *metrics, Breaks breaks, const TransitionRule *rule,
                    Transitions *found, Error *err);

/* The request with a smaller default sample, for measuring many models. */
Request request_for_many(const Request *request);

/* A run's value on one axis of its sweep; `value` may be NULL. */
Cell axis_cell(Arena *arena, const Value *value);

/* The same for a figure: "L0H0: s == d - 1" for a list of one clamp, and "none" for an empty one.
 */
const char *axis_words(Arena *arena, const Value *value);

/* Whether the error is one run's own trouble, to be shown beside it while the others go on. */
static inline bool is_run_problem(const Error *err) {
    return err->status == STATUS_BAD_INPUT;
}

#endif
