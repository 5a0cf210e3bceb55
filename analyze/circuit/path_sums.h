/* What each path adds to the right logit, and to the loss, over data. */
#ifndef HEADLIGHT_CIRCUIT_PATH_SUMS_H
#define HEADLIGHT_CIRCUIT_PATH_SUMS_H

#include "analyze/circuit/routes.h"
#include "analyze/data/row_loop.h"

typedef struct {
    Tally raw_logit; /* of the target */
    Tally logit;     /* the same less the mean over outputs, which the softmax ignores */
    Tally change;    /* in the loss, when it is taken out of the logits */
} Share;

typedef struct {
    Tally loss;
    const Share *terms;  /* [n_terms] */
    const Share *heads;  /* [total_heads]: all paths that end in each */
    const Tally *orders; /* [n_layers + 1]: the loss of bias and all paths up to each order */
    double reconstruction_error; /* the largest gap between a logit and the sum of its terms */
} PathSums;

/* One pass over the subject's data. If `out` wants tensors, it gets `logits` and each `path.*`. */
bool path_sums_measure(Arena *arena, const Subject *subject, const Routes *routes, Findings *out,
                       PathSums *sums, Error *err);

#endif
