/* What cutting sets of edges, or guiding heads, does to the predictions. */
#ifndef HEADLIGHT_MEASURE_ABLATION_H
#define HEADLIGHT_MEASURE_ABLATION_H

#include "analyze/data/row_loop.h"
#include "analyze/findings/thresholds.h"
#include "analyze/measure/criterion.h"
#include "analyze/measure/guide.h"
#include "analyze/model/graph.h"

/* What a cut edge carries. Another row has the same positions as this one, so the positions are
 * averaged or shuffled across themselves instead. */
typedef enum {
    ABLATE_MEAN,     /* its writer's mean over the reference rows that reach that position */
    ABLATE_ZERO,     /* nothing */
    ABLATE_RESAMPLE, /* its writer's output on another reference row, in the intact model */
} AblateWith;

/* In the order of the enum, and ending in NULL. */
extern const char *const ABLATE_WITH_NAMES[];

enum { MOST_GROUPINGS = 3 };

typedef struct {
    AblateWith with;
    bool hold; /* patterns and norm scales keep their intact values */
    int n_trials;
    const bool *cuts;    /* [n_trials] sets of edges, or NULL for none */
    const Guide *guides; /* [n_trials, total_heads], or NULL */
    Criterion criterion;

    /* Optional: sorts the scored positions of described rows into groups, which are measured apart.
     * It lists those that a position is in, up to MOST_GROUPINGS, and returns their number. */
    int (*groups_of)(const void *context, const Row *row, int position, int *groups);
    const void *group_context;
    int n_groups;

    /* Optional: a set that the trials are compared with, instead of the intact model. A trial
     * reruns only the heads that its difference from this set can reach. */
    const bool *baseline_cut;

    /* For one trial under ABLATE_MEAN: each mean is taken with the cuts before it already made, as
     * a hook on each head would take it, and not in the intact model. */
    bool means_in_turn;
} Ablation;

typedef struct {
    double baseline_loss, loss, baseline_accuracy, accuracy;
    double baseline_cost, cost;  /* by the criterion */
    double change, change_error; /* cost - baseline_cost, and its paired standard error */
    double rows, positions;      /* that were scored */
} Effect;

static inline Estimate effect_change(const Effect *effect) {
    return (Estimate){effect->change, effect->change_error, effect->rows};
}

/* Whether the subject has the scored positions and the reference rows that this takes. */
bool ablation_possible(const Subject *subject, AblateWith with);

/* Room for Ablation.cuts, with nothing cut; or NULL. */
bool *ablation_new_cuts(Arena *arena, const Model *model, int n_trials, Error *err);

/* Runs all the trials in one pass over the subject's data, and fills effects[n_trials], or with
 * groups effects[n_trials, n_groups]. */
bool ablation_measure(const Subject *subject, const Ablation *ablation, Effect *effects,
                      Error *err);

/* Each edge cut alone; effects is [n_edges]. */
bool ablate_each_edge(const Subject *subject, AblateWith with, const Edge *edges, int n_edges,
                      Effect *effects, Error *err);

/* Each head removed alone; effects is [total_heads]. */
bool ablate_each_head(const Subject *subject, AblateWith with, Effect *effects, Error *err);

#endif
