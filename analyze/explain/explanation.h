/* A circuit and the evidence for it. Every figure is measured on rows that the search did not see.
 */
#ifndef HEADLIGHT_EXPLAIN_EXPLANATION_H
#define HEADLIGHT_EXPLAIN_EXPLANATION_H

#include "analyze/explain/learning.h"
#include "analyze/measure/ablation.h"
#include "analyze/measure/head_scores.h"
#include "analyze/rules/telling.h"

typedef enum {
    VERDICT_CIRCUIT,
    VERDICT_NOT_COMPACT, /* faithful, but most of the model */
    VERDICT_UNFAITHFUL,
    VERDICT_NOTHING_LEARNT,
    VERDICT_TOO_LITTLE_EVIDENCE, /* that it has learnt anything */
} Verdict;

typedef struct {
    Edge edge;
    Effect effect; /* of cutting it from the circuit */
} CircuitEdge;

typedef struct {
    int n_edges;
    double loss, cost;
} CurvePoint;

/* Heads that cost more to remove together than one by one. */
typedef struct {
    bool *members; /* [total_heads] */
    Role role;
    Effect together;       /* of mean-ablating them all */
    double largest_single; /* change in loss from mean-ablating one */
    bool cover;            /* for each other: each alone is cheap to remove */
} HeadGroup;

typedef struct {
    const Model *model;
    Verdict verdict;
    bool given; /* by the user, and not searched for */
    int64_t search_rows, test_rows;
    int64_t edge_rows; /* the first test rows, on which each edge was cut */
    double threshold;  /* NaN if there was no search */
    Criterion criterion;
    Learning learning;
    Effect floor; /* of mean-ablating everything, by the criterion */

    /* The rest is zero unless the model has learnt something, or at least seems to have. */
    Effect circuit;         /* of cutting every other edge */
    Effect without_circuit; /* of mean-ablating its edges */
    CircuitEdge *edges;     /* [n_edges], in the graph's order */
    int n_edges, total_edges;
    double *attributions; /* [edge_set_size], on the search rows; NULL if there was no search */
    CurvePoint *curve;    /* by rising number of edges */
    int n_points;
    HeadGroup *groups;
    int n_groups;

    /* Each [total_heads]. */
    bool *in_circuit;
    HeadScores *scores;
    double *copying;
    Effect *head_effects; /* of mean-ablating each in the whole model */

    Account account; /* if the model has heads */
} Explanation;

static inline bool has_circuit(const Explanation *found) {
    return found->in_circuit != NULL;
}

static inline double faithfulness(const Explanation *found, double cost) {
    return (found->floor.cost - cost) / (found->floor.cost - found->floor.baseline_cost);
}

/* The circuit's, against guessing where the floor's loss is worse than that and so flatters it. */
Estimate strict_faithfulness(const Explanation *found);

typedef struct {
    const bool *circuit; /* a set of edges to test, or NULL to search */
    double threshold;    /* NaN to have it chosen to suit */
    Criterion criterion;
} ExplanationRequest;

/* The rows that an explanation searches on and tests on. */
bool explanation_split(Arena *arena, const Subject *subject, Split *split, Error *err);

bool explanation_find(Arena *arena, const Split *split, ExplanationRequest request,
                      Explanation *found, Error *err);

/* Fills in the groups, given the rest. A head joins one if it covers `least` nats for the others.
 */
bool find_groups(Arena *arena, const Subject *subject, double least, Explanation *found,
                 Error *err);

/* Adds the summary: plain sentences built from the figures. */
void explanation_tell(const Explanation *found, const Telling *telling, Findings *out);

#endif
