#include "train/llc/estimate.h"

#include <math.h>

/* A doubt needs a difference of this many standard errors, and more than rounding could make. */
static const double SURE = 3, ROUNDING = 1e-3;
static const double LEVEL_WITHIN = 0.1; /* of the estimate, between the halves of the draws */

enum { HALF = CHAIN_BLOCKS / 2 };

static double mean_of(const double *blocks, int count) {
    double sum = 0;
    for (int b = 0; b < count; b++) sum += blocks[b];
    return sum / count;
}

double chain_mean(const Chain *chain) {
    return mean_of(chain->blocks, CHAIN_BLOCKS);
}

/* Of one block, from the differences between neighbours, which a slow trend hardly touches. */
static double block_variance(const Chain *chain) {
    double squares = 0;
    for (int b = 1; b < CHAIN_BLOCKS; b++) {
        double step = chain->blocks[b] - chain->blocks[b - 1];
        squares += step * step;
    }
    return squares / (2 * (CHAIN_BLOCKS - 1));
}

LlcEstimate estimate_from(const Chain *chains, int n_chains, size_t n_weights) {
    LlcEstimate e = {0};
    double variance = 0, squares = 0;
    for (const Chain *chain = chains; chain < chains + n_chains; chain++) {
        e.early += mean_of(chain->blocks, HALF) / n_chains;
        e.late += mean_of(chain->blocks + HALF, HALF) / n_chains;
        variance += block_variance(chain) / n_chains;
        /* No coefficient is above half the number of weights, and this is twice that. */
        e.doubts[DOUBT_DIVERGED] |= !(chain_mean(chain) <= (double)n_weights);
    }
    if (e.doubts[DOUBT_DIVERGED]) return (LlcEstimate){NAN, NAN, NAN, NAN, {true}};
    e.llc = (e.early + e.late) / 2;
    double half_error = sqrt(variance / HALF); /* of half of one chain */
    for (const Chain *chain = chains; chain < chains + n_chains; chain++) {
        squares += (chain_mean(chain) - e.llc) * (chain_mean(chain) - e.llc);
        double lower = fmin(mean_of(chain->blocks, HALF), mean_of(chain->blocks + HALF, HALF));
        e.doubts[DOUBT_BELOW_START] |= lower < -SURE * half_error - ROUNDING;
    }
    e.doubts[DOUBT_BELOW_START] |= e.llc < -ROUNDING;
    e.error = n_chains > 1 ? sqrt(squares / (n_chains - 1) / n_chains) : NAN;
    e.doubts[DOUBT_NOT_LEVEL] =
        fabs(e.late - e.early) >
        fmax(LEVEL_WITHIN * fabs(e.llc), SURE * half_error * sqrt(2.0 / n_chains)) + ROUNDING;
    return e;
}
