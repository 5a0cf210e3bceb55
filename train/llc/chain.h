/* One chain of stochastic gradient Langevin dynamics about a point w* of a loss L:
 *
 *     w <- w - (eps / 2) (nbeta g + gamma (w - w*)) + sqrt(eps) z,     z standard normal
 *
 * where g is the gradient on a batch. Its estimate is nbeta times the mean of L(w) - L(w*), with
 * both losses taken on the same batch, which removes most of the noise. */
#ifndef HEADLIGHT_LLC_CHAIN_H
#define HEADLIGHT_LLC_CHAIN_H

#include "common/run/coefficients.h"

/* Weights first to first + count - 1. */
typedef struct {
    size_t first, count;
} Stretch;

typedef struct {
    /* The mean loss on batch number `batch`, and its gradient unless that is NULL. */
    double (*loss)(void *context, const float *weights, int64_t batch, float *gradient);
    void *context;
    const float *centre; /* [n_params]: w* */
    size_t n_params;
    const Stretch *moving; /* the other weights stay at w* */
    size_t n_moving;
} Landscape;

enum { CHAIN_BLOCKS = 8 };

typedef struct {
    double blocks[CHAIN_BLOCKS]; /* the estimate from each eighth of the draws */
    bool overflowed;             /* if so, they mean nothing */
} Chain;

/* `seed` decides the noise. There must be at least CHAIN_BLOCKS draws. `end` [n_params] gets the
 * last weights, unless it is NULL. */
bool chain_run(const Landscape *land, const Sampling *sampling, uint64_t seed, Chain *chain,
               float *end, Error *err);

#endif
