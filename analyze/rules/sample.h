/* A head's real attention at the destinations that matter, for fitting and for describing it.
 *
 * A destination's importance is how far the predictions move when its row of the pattern does: the
 * root mean square, over its sources, of the centred gradient of the scored targets' centred
 * logits. The loss's own gradient would vanish on a confident model. */
#ifndef HEADLIGHT_RULES_SAMPLE_H
#define HEADLIGHT_RULES_SAMPLE_H

#include "analyze/data/subject.h"
#include "common/rule/rule.h"

typedef struct {
    const int32_t *tokens; /* of its row */
    int64_t row;
    int d, length;
    double weight;     /* the sample's add up to 1 */
    size_t first, end; /* its cells, one for each source that it sees */
} Query;

static inline int n_sources(const Query *at) {
    return (int)(at->end - at->first);
}

/* Destinations are drawn in proportion to their importance, and weighted to undo that draw. One
 * with a single source has no choice to make, and is left out. */
typedef struct {
    Mask mask;
    Query *destinations;
    size_t n_destinations, n_cells;
    int *sources;               /* [n_cells] */
    double *attention, *scores; /* [n_cells] */
} Sample;

/* Fills samples[total_heads] from the first rows of the subject's data. */
bool samples_draw(Arena *arena, const Subject *subject, Sample *samples, Error *err);

/* The value of a rule that we wrote ourselves at each cell, or NULL if the arena fails. */
double *sample_values(Arena *arena, const Sample *sample, const char *rule);

/* The same rule's attention at each cell. A user's rule may be passed too, with ids for names. */
double *sample_attention(Arena *arena, const Sample *sample, const char *text);

/* Parses a rule that we wrote ourselves. A refusal is then our slip, and fails the arena. */
const Rule *own_rule(Arena *arena, const char *text);

#endif
