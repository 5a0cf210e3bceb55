/* The average context against which skip-trigrams are scored. */
#ifndef HEADLIGHT_CIRCUIT_BACKGROUND_H
#define HEADLIGHT_CIRCUIT_BACKGROUND_H

#include "analyze/data/subject.h"

typedef struct {
    double *counts;  /* [d_vocab]: how often each token stands before a scored position */
    int start_token; /* one that opens every row and stands nowhere else, or -1 */

    /* [d_vocab]: false where ample data shows that a token never plays that part, so that its
     * weights for it are untrained. The start token is never absent, and so is no source. */
    bool *is_source, *is_destination;

    bool from_data; /* if not, all tokens are equally common in half a context */
} Background;

bool background_measure(Arena *arena, const Subject *subject, Background *background, Error *err);

#endif
