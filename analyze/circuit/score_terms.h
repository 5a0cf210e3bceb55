/* A head's attention scores as an exact sum. With the norm's scale held at its real value, the
 * query is a sum of parts, one for each thing that feeds it, and so is the key; every pair of parts
 * is a term. No term is a remainder. */
#ifndef HEADLIGHT_CIRCUIT_SCORE_TERMS_H
#define HEADLIGHT_CIRCUIT_SCORE_TERMS_H

#include "analyze/circuit/fold.h"

/* Beside the writers of forward.h: every bias by any route, and W_rel. */
enum { FEED_BIAS = -1, FEED_DISTANCE = -2 };

typedef struct {
    const char
        *name; /* "tokens", "positions", "L0H1", "bias", "distance", "previous_tokens", ... */
    int feed;
    bool previous; /* the share of a smeared key that comes from the position before */
} ScorePart;

/* Term t pairs query part t / n_keys with key part t % n_keys. The queries are the first keys. */
typedef struct {
    const Folded *folded;
    int head, n_queries, n_keys;
    ScorePart *parts;     /* [n_keys] */
    Matrix64 stream_bias; /* [1, d_model]: the sum of the earlier layers' b_O */
} ScoreSplit;

/* Check the arena afterwards. */
ScoreSplit score_split_new(Arena *arena, const Folded *folded, int head);

static inline int count_terms(const ScoreSplit *split) {
    return split->n_queries * split->n_keys;
}

/* Fills the parts' vectors for the cached row. q and k have room for [n_keys, length, d_head]. */
void score_parts(const ScoreSplit *split, const Cache *cache, double *q, double *k);

/* Fills one term from them: [length, length], over attention_scale, and 0 where hidden. */
void score_term(const ScoreSplit *split, const double *q, const double *k, int term,
                Matrix64 scores);

#endif
