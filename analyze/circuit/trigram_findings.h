/* Skip-trigrams as findings: the tables `skip_trigrams` and `skip_trigram_heads`. */
#ifndef HEADLIGHT_CIRCUIT_TRIGRAM_FINDINGS_H
#define HEADLIGHT_CIRCUIT_TRIGRAM_FINDINGS_H

#include "analyze/circuit/trigram.h"

typedef struct {
    const TokenAxis *axes; /* [TRIGRAM_PARTS] */
    int shortlist, n_top;
    StringList given; /* trigrams to report instead of the strongest: "SOURCE,DESTINATION,OUTPUT" */
    bool by_change;   /* rank without regard to frequency */
} TrigramRequest;

/* For a model that has layers; `folded` must not be raw. */
bool add_skip_trigrams(Arena *arena, const Subject *subject, const Folded *folded,
                       const TrigramRequest *request, Findings *out, Error *err);

#endif
