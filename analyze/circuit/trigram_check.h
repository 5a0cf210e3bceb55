/* Skip-trigrams against behaviour. trigram.h works from weights in an average context, which can be
 * far from what a model that attends by distance does on real rows. */
#ifndef HEADLIGHT_CIRCUIT_TRIGRAM_CHECK_H
#define HEADLIGHT_CIRCUIT_TRIGRAM_CHECK_H

#include "analyze/circuit/occurrences.h"
#include "analyze/data/row_loop.h"
#include "analyze/linalg/ranking.h"

/* Fills changes[count]: the whole model's mean probability of the output at the scored destinations
 * that have the source before them, less that at those that do not. NaN without both kinds. */
bool trigrams_check(const Subject *subject, const Ranked *trigrams, int count, Estimate *changes,
                    Error *err);

#endif
