/* Skip-trigrams of the first layer: source ... destination -> output.
 *
 * The destination attends to itself and to a background of average token counts, each head in
 * proportion to count * exp(score). The heads, the direct path and the biases then go through the
 * final norm to a probability. A trigram's strength is the probability with one copy of the source
 * in that background, less the probability with none. */
#ifndef HEADLIGHT_CIRCUIT_TRIGRAM_H
#define HEADLIGHT_CIRCUIT_TRIGRAM_H

#include "analyze/circuit/first_layer.h"
#include "analyze/circuit/occurrences.h"
#include "analyze/linalg/ranking.h"
#include "analyze/model/token_axis.h"

/* One head's part in a trigram. Logits are centred over the outputs, and are on the final norm's
 * scale with the source present. */
typedef struct {
    double attention;    /* to the source */
    double ov;           /* the output's logit, were all of the attention on the source */
    double logit_change; /* attention * (ov - the logit from the background that it displaces) */
} TrigramHead;

typedef struct {
    double with, without; /* the output's probability */
    TrigramHead *heads;   /* [n_heads] */
} TrigramEffect;

/* Fills effects[count], from the tokens in each trigram's `at`. */
bool trigram_effects(Arena *arena, const FirstLayer *layer, const Ranked *trigrams, int count,
                     TrigramEffect *effects, Error *err);

typedef struct {
    const TokenAxis *axes; /* [TRIGRAM_PARTS] */
    int shortlist;
    const Occurrences *occurrences; /* or NULL */

    Ranking top; /* to be filled; its values only put it in order */
    bool complete;

    /* The largest changes in probability, among those that occur and those that do not. Without
     * occurrences, all are taken to. A value of 0 means that there is none. */
    Ranked strongest, strongest_unseen;
} TrigramSearch;

/* Ranks the trigrams on the axes by their change in probability or, given occurrences, by that
 * times their frequency, with those that occur and reach NOTABLE_CHANGE before all others.
 * Where there are too many to try, it takes the `shortlist` destinations with the strongest
 * preferences among sources, and of their pairs those with the most attention times movement, each
 * times its frequency; `complete` is then false. */
bool trigrams_rank(const FirstLayer *layer, TrigramSearch *search, Error *err);

#endif
