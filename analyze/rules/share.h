/* How much of a head's attention goes to a place: at the destinations that matter, and that have
 * such a source. */
#ifndef HEADLIGHT_RULES_SHARE_H
#define HEADLIGHT_RULES_SHARE_H

#include "analyze/rules/sample.h"

/* The sources where `in` is not 0; with an order, those of them that are highest in it. Each is
 * [n_cells]. */
typedef struct {
    const double *in, *order;
} Place;

typedef struct {
    double real, even; /* a share of attention, and what even attention would give */
    double reach;      /* the share of the head's importance at which there is such a source */
} Share;

/* Of all the attention; or, if `among`, of that which goes to the sources `in`. */
Share share_of(const Sample *sample, const double *attention, Place place, bool among);

/* How far it has gone from even attention: up to 1, or down to -1. */
double lean_of(Share share);

/* Where a slope's mean under the attention lies, in the same way, between its plain mean and its
 * highest. */
double slope_lean(const Sample *sample, const double *slope);

/* The share of a head's attention on the sources where a condition holds. */
double attention_share(Arena *arena, const Sample *sample, const char *condition);

#endif
