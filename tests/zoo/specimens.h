/* The zoo's models, as configs drawn from a seed. */
#ifndef HEADLIGHT_ZOO_SPECIMENS_H
#define HEADLIGHT_ZOO_SPECIMENS_H

#include "tests/zoo/witness.h"

typedef struct {
    const char *name, *config;
    const char *file; /* that its task reads, or NULL */
} Specimen;

/* Tasks, kinds of position, norms, depths, vocabularies and lengths of training are each dealt like
 * cards, so that each 16 specimens have every one of each. Any file
 * that one needs is written in `folder`. */
Specimen specimen_dealt(uint64_t seed, int index, const char *folder);

/* Models that are known to give the rarer sentences, on a fresh seed. Past the last, no name. */
Specimen specimen_chosen(uint64_t seed, int index, const char *folder);

/* A sweep from too slow a learning rate to a fast one, over three seeds. */
Specimen specimen_sweep(uint64_t seed, int index);

#endif
