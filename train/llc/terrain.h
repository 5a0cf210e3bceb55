/* The shape of a loss about w*, from a hundred gradients, and the sampler's settings that suit it.
 * docs/llc.md gives the reason for each. */
#ifndef HEADLIGHT_LLC_TERRAIN_H
#define HEADLIGHT_LLC_TERRAIN_H

#include "train/llc/chain.h"

typedef struct {
    double curvature;   /* the Hessian's largest eigenvalue, in size */
    double noise_scale; /* the rows that it takes for the gradient to stand out from its noise */
    double n_weights;
    double mean_square; /* of the weights */

    /* Of a row, and the caller's to set. */
    double length, targets;
    double cost; /* the multiply-adds of a forward pass, roughly */
} Terrain;

/* The tokens in a batch of the survey, and the most in a batch of a chain. */
enum { SURVEY_TOKENS = 2048 };

/* A batch of `land` has `rows` rows. It takes this many gradients, or fewer if they are zero. */
enum { TERRAIN_GRADIENTS = 89 };
bool terrain_survey(const Landscape *land, int rows, Terrain *terrain, Error *err);

/* The most demanding of each figure, so that one choice of settings suits them all. */
Terrain terrain_hardest(const Terrain *terrains, size_t count);

/* Fills in each setting that is negative. The localization is `pull` times the weakest of use. */
Sampling sampling_choose(const Terrain *terrain, Sampling given, double pull);

#endif
