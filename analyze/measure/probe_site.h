/* The places in a model from which a probe can read, under TransformerLens's hook names. */
#ifndef HEADLIGHT_MEASURE_PROBE_SITE_H
#define HEADLIGHT_MEASURE_PROBE_SITE_H

#include "analyze/data/row_loop.h"

typedef enum {
    SITE_STREAM,
    SITE_STREAMS,    /* all of them, side by side */
    SITE_NORMALIZED, /* before the norm's gain and bias */
    SITE_HEAD,
    SITE_LOGITS,
    SITE_OPTIMAL, /* no part of the model: the data's true probabilities */
} SiteKind;

typedef struct {
    const char *name;
    SiteKind kind;
    int index; /* a depth, or a head */
    int width;
} Site;

typedef struct {
    Site *items;
    size_t count, capacity;
} Sites;

/* Reads a list of hooks and heads, in which `heads` is every head. NULL gives the stream before the
 * first layer, after each, and after the final norm. */
bool sites_choose(Arena *arena, const Model *model, const char *list, Sites *sites, Error *err);

/* Failure is left in the arena. */
void sites_add(Arena *arena, Sites *sites, Site site);

/* Writes the site's activations on a row, [length, width]. */
void site_read(const Model *model, const Site *site, const Sequence *row, const Cache *cache,
               double *to);

#endif
