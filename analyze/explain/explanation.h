/* A circuit and the evidence for it. Every figure is measured on rows that the search did not see.
 */
#ifndef HEADLIGHT_EXPLAIN_EXPLANATION_H
#define HEADLIGHT_EXPLAIN_EXPLANATION_H

#include "analyze/measure/ablation.h"
#include "analyze/measure/head_scores.h"

typedef enum {
    VERDICT_CIRCUIT,
    VERDICT_NOT_COMPACT, /* faithful, but most of the model */
    VERDICT_UNFAITHFUL,
    VERDICT_NOTHING_LEARNT,
} Verdict;

typedef struct {
    Edge edge;
    Effect effect; /* of cutting it from the circuit */
} CircuitEdge;

typedef struct {
    int n_edges;
    double loss;
} CurvePoint;

/* Heads that cover for one another. */
typedef struct {
    bool *members; /* [total_heads] */
    Role role;
    Effect together;       /* of mean-ablating them all */
    double largest_single; /* change in loss from mean-ablating one */
} HeadGroup;

typedef struct {
    const Model *model;
    Verdict verdict;
    bool given; /* by the user, and not searched for */
    int64_t search_rows, test_rows;
    double threshold; /* NaN if there was no search */
    double full_loss, floor_loss;
    double guess_loss; /* of the best prediction that ignores the input */

    /* The rest is zero if the model has learnt nothing. */
    Effect circuit;         /* of cutting every other edge */
    Effect without_circuit; /* of mean-ablating its edges */
    CircuitEdge *edges;     /* [n_edges], in the graph's order */
    int n_edges, total_edges;
    CurvePoint *curve; /* by rising number of edges */
    int n_points;
    HeadGroup *groups;
    int n_groups;

    /* Each [total_heads]. */
    bool *in_circuit;
    HeadScores *scores;
    double *copying;
    Effect *head_effects; /* of mean-ablating each in the whole model */
} Explanation;

static inline double faithfulness(const Explanation *found, double loss) {
    return (found->floor_loss - loss) / (found->floor_loss - found->full_loss);
}

/* The same against guessing, where the floor is worse than that and so flatters a circuit. */
static inline double strict_faithfulness(const Explanation *found) {
    double floor = found->guess_loss < found->floor_loss ? found->guess_loss : found->floor_loss;
    return (floor - found->circuit.loss) / (floor - found->full_loss);
}

/* `circuit` is a set of edges to test, or NULL to search. A NaN threshold is chosen to suit. */
bool explanation_find(Arena *arena, const Subject *subject, const bool *circuit, double threshold,
                      Explanation *found, Error *err);

/* Fills in the groups, given the rest. A head joins one if it covers `least` nats for the others.
 */
bool find_groups(Arena *arena, const Subject *subject, double least, Explanation *found,
                 Error *err);

/* Adds the summary: plain sentences built from the figures. */
void explanation_tell(const Explanation *found, Findings *out);

#endif
