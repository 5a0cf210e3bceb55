/* From chains to a learning coefficient, and the reasons to doubt it. */
#ifndef HEADLIGHT_LLC_ESTIMATE_H
#define HEADLIGHT_LLC_ESTIMATE_H

#include "train/llc/chain.h"

typedef enum { DOUBT_DIVERGED, DOUBT_BELOW_START, DOUBT_NOT_LEVEL, N_DOUBTS } Doubt;

typedef struct {
    double llc, error;  /* the mean of the chains, and its standard error; NaN if one diverged */
    double early, late; /* the same mean over each half of the draws */
    bool doubts[N_DOUBTS];
} LlcEstimate;

static inline bool is_doubted(const LlcEstimate *e) {
    return e->doubts[DOUBT_DIVERGED] || e->doubts[DOUBT_BELOW_START] || e->doubts[DOUBT_NOT_LEVEL];
}

double chain_mean(const Chain *chain);

/* `n_weights` is the number that moved. */
LlcEstimate estimate_from(const Chain *chains, int n_chains, size_t n_weights);

#endif
