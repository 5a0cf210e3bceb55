/* One run of a sweep, in a few numbers. */
#ifndef HEADLIGHT_HISTORY_RUN_SUMMARY_H
#define HEADLIGHT_HISTORY_RUN_SUMMARY_H

#include "analyze/history/eval_sets.h"
#include "analyze/history/formation.h"
#include "analyze/measure/head_scores.h"

/* Heads are matched across runs by role: each run gives its best score for each of these. */
enum { N_MATCHED_ROLES = ROLE_UNIFORM };

enum {
    MEASURE_FINAL_LOSS,
    MEASURE_EXCESS_LOSS,
    MEASURE_ACCURACY,
    MEASURE_TRANSITION_STEP,
    MEASURE_TRANSITION_ONSET,
    MEASURE_TRANSITION_WIDTH,
    MEASURE_ROLES, /* one for each matched role */
    MEASURE_LEARNT_STEP = MEASURE_ROLES + N_MATCHED_ROLES,
    MEASURE_FORMATION_STEP,
    N_MEASURES
};

const char *measure_name(int measure);

bool is_measure(const char *name); /* one of those */

/* What is asked of every run. */
typedef struct {
    TransitionRule rule;
    const Milestone *milestone; /* may be NULL */
    bool with_heads;
    const char *measures; /* a list of names for metrics_measure, or NULL */
} Questions;

/* A measure that not every sweep has: of a further evaluation set, asked for by name, or `llc`. */
typedef struct {
    const char *name;
    double value;
} Extra;

typedef struct {
    RunState state;
    Extra *extras; /* those of a set stand together, in their order */
    size_t n_extras, extra_capacity;
    double nbeta, localization;  /* of its llc */
    double measures[N_MEASURES]; /* NaN where undefined; those of a transition if there is none */
    int n_transitions;           /* -1 if there is too little evidence */
    bool may_hide_transition;    /* it shows none, but was evaluated too seldom to be sure */
    Evidence learnt, formed;     /* whether it got LEARNT_SHARE of the way, and to the milestone */
    bool stalled;                /* it is known not to have got STALLED_SHARE of the way */
    Break worst_break;
    bool heads_scored;
    int n_with_role[N_MATCHED_ROLES];
    char best_head[N_MATCHED_ROLES][sizeof(Head){0}.name]; /* "" if no head has the score */
    const char *problem;                                   /* what could not be read, or NULL */
    bool in_request; /* the problem is with what was asked, and not with the run's own files */
} RunSummary;

/* Whether the measure is a step that the run is known not to have reached. A run that learnt
 * without a transition has no such step, but is not later than the others. */
bool run_never_reached(const RunSummary *run, int measure);

/* NULL if the run has none of that name. */
const Extra *run_extra(const RunSummary *run, const char *name);

/* Fills summaries[listing->n_runs], sharing the runs among the request's threads. A run that cannot
 * be read gets a `problem`; this fails only if the machine does. It updates `in_grid`, as
 * sweep_run_state does. */
bool summarise_runs(Arena *arena, SweepListing *listing, const Request *request,
                    const Questions *questions, RunSummary *summaries, Error *err);

#endif
