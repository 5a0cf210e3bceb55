/* With attention patterns and norm scales held at their real values the model is affine, and its
 * logits are exactly a sum of terms: the direct path, one per head, one per chain of heads in
 * rising layers (a virtual head), and all that the biases add. Each term is computed along its own
 * route. None is the remainder of the others, so their sum is a real check. */
#ifndef HEADLIGHT_CIRCUIT_ROUTES_H
#define HEADLIGHT_CIRCUIT_ROUTES_H

#include "analyze/model/forward.h"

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
} Routes;

/* What each term writes to the residual stream on one row. */
typedef struct {
    double *streams; /* [n_terms][max_length, d_model] */
    double *totals;  /* [total_heads][max_length, d_model]: all paths that end in each head */
    size_t stride;
    double *read, *values, *mixed, *written; /* scratch */
} Flow;

bool routes_create(Arena *arena, const Model *model, Routes *routes, Error *err);

/* Check the arena afterwards. */
Flow flow_new(Arena *arena, const Routes *routes, int max_length);

/* Follows every route through the run in `cache`. */
void routes_follow(const Routes *routes, const Cache *cache, Flow *flow);

/* After routes_follow: one term's logits, and those of all paths that end in a head. Both are
 * [length, d_vocab_out]. */
void term_logits(const Routes *routes, const Cache *cache, Flow *flow, int term, double *logits);
void head_logits(const Routes *routes, const Cache *cache, Flow *flow, int head, double *logits);

/* Splits direction . (the logits at `position`) of the direct path or of a chain by the position
 * at which the path starts. direction is [d_vocab_out], and by_source [length]. */
void term_by_source(const Routes *routes, const Cache *cache, Flow *flow, int term, int position,
                    const double *direction, double *by_source);

#endif
