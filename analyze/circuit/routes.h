/* With attention patterns and norm scales held at their real values the model is affine, and its
 * logits are exactly a sum of terms: the direct path, one per head, one per chain of heads in
 * rising layers (a virtual head), and all that the biases add. Each term is computed along its own
 * route. None is the remainder of the others, so their sum is a real check. */
#ifndef HEADLIGHT_CIRCUIT_ROUTES_H
#define HEADLIGHT_CIRCUIT_ROUTES_H

#include "analyze/model/readout.h"

/* Past this many paths, chains of two heads or more are summed by their length. */
enum { MOST_PATHS = 1024 };

typedef struct {
    const char *name; /* "direct", "L0H1", "L0H1>L1H2", "order2" or "bias" */
    int order;        /* the heads that it passes through; 0 for direct and for bias */
    int head,
        before; /* its last head and the term which that head reads; -1 if it is not a chain */
} Term;

typedef struct {
    const Model *model;
    Term *terms; /* direct is the first, and bias the last */
    int n_terms;
    bool grouped;

    /* Unless grouped, [total_heads, total_heads]: from a head's z to a later head's values, as
     * W_O through the norm's centring and gain, and W_V. Each is [d_head, d_head]. */
    Matrix64 *bridges;
} Routes;

/* A share of the logits is a term, or after those, all the paths that end in one head. */
static inline int count_shares(const Routes *routes) {
    return routes->n_terms + routes->model->total_heads;
}

/* The head that writes a share, or -1. Such a share is kept as that head's z, and the others as
 * what they add to the residual stream. */
static inline int share_head(const Routes *routes, int share) {
    return share < routes->n_terms ? routes->terms[share].head : share - routes->n_terms;
}

static inline int share_width(const Routes *routes, int share) {
    const ModelSpec *spec = &routes->model->spec;
    return share_head(routes, share) < 0 ? spec->d_model : spec->d_head;
}

/* The shares on one row. */
typedef struct {
    double **shares;               /* [count_shares][max_length, share_width] */
    double *read, *values, *mixed; /* scratch */
} Flow;

bool routes_create(Arena *arena, const Model *model, Routes *routes, Error *err);

/* Check the arena afterwards. */
Flow flow_new(Arena *arena, const Routes *routes, int max_length);

/* Follows every route through the run in `cache`. */
void routes_follow(const Routes *routes, const Cache *cache, Flow *flow);

/* After routes_follow, fills input[share_width] with what gives a share's logits at a position:
 * times its head's rows of heads_to_logits, or else times W_U, and for bias plus b_U. */
void share_input(const Routes *routes, const Cache *cache, const Flow *flow, int share,
                 int position, double *input);

/* After routes_follow: what the unembedding reads of a term, [length, d_model]. It lasts until the
 * flow's next use. */
Matrix64 term_final(const Routes *routes, const Cache *cache, Flow *flow, int term);

/* Splits direction . term_final at `position`, for the direct path or a chain, by the position at
 * which the path starts. direction is [d_model], and by_source [length]. */
void term_by_source(const Routes *routes, const Cache *cache, Flow *flow, int term, int position,
                    const double *direction, double *by_source);

/* Row i of the result is column outputs[i] of W_U less the mean column: the direction that reads
 * that output's centred logit. Fails like matrix_new. */
Matrix64 centred_directions(Arena *arena, const Model *model, const int *outputs, int count);

#endif
