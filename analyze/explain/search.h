/* Greedy pruning of the model's graph. Cut edges carry their writer's output on another row. */
#ifndef HEADLIGHT_EXPLAIN_SEARCH_H
#define HEADLIGHT_EXPLAIN_SEARCH_H

#include "analyze/measure/ablation.h"

/* Every edge, from the first to be cut to the last. The circuit is the last `n_kept`. */
typedef struct {
    Edge *edges;
    int n_edges, n_kept;
} Pruning;

typedef struct {
    Criterion criterion;
    double threshold;     /* an edge that costs this much stays */
    double most_cost;     /* of the circuit, by the criterion; or INFINITY */
    const double *scores; /* [edge_set_size], from attribute_edges */
} PruningRequest;

/* Cuts edges, the cheapest first, until each that is left costs the threshold or more, or the next
 * would take the circuit past most_cost. */
bool prune_edges(Arena *arena, const Subject *subject, PruningRequest request, Pruning *pruning,
                 Error *err);

/* The same list for a circuit that is given, as a set of edges.  */
bool list_circuit(Arena *arena, const Model *model, const bool *circuit, Pruning *pruning,
                  Error *err);

/* Adds to a set the edges that are gone when `n_kept` are left. */
void cut_all_but(const Model *model, const Pruning *pruning, int n_kept, bool *cut);

#endif
