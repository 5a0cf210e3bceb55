/* The zoo's own measurements of where a head looks, and of what looking there does. */
#ifndef HEADLIGHT_ZOO_ATTENTION_H
#define HEADLIGHT_ZOO_ATTENTION_H

#include "analyze/measure/head_scores.h"
#include "tests/zoo/witness.h"

/* ---- At every destination alike, as `heads` scores it ---- */

Estimate role_score(const Witness *w, int head, Role role);
Estimate chance_score(const Witness *w, int head, Role role);
Estimate lag_score(const Witness *w, int head, int lag);

/* The best duplicate-token score of looking at one fixed place from each position. */
Estimate fixed_places_score(const Witness *w);

/* Whether the roles that match tokens are judged on shuffled rows; and rows shuffled afresh. */
bool needs_shuffling(const Witness *w);
const Witness *shuffled_witness(const Witness *w);

/* How far the analyzer's own shuffles could put a score that was measured on ours. */
double shuffling_slack(Estimate score);

/* A role's score, what it takes, and that slack in each. */
typedef struct {
    Estimate score;
    double bar, slack, bar_slack;
} Standing;

/* `shuffled` is NULL where the rows need none. */
Standing role_standing(const Witness *w, const Witness *shuffled, int head, Role role);

bool surely_has_role(Standing standing);

/* ---- Where it matters, as `rules` tells it ---- */

/* The analyzer takes its shares from a sample of the destinations, and these are from all. */
#define SHARE_SLACK 0.02

/* For each destination, how much the targets' logits depend on where it looks: the standard
 * deviation over its sources of their derivative by the attention, from finite differences. */
const double *importance_of(const Witness *w, int head);

/* Rules of d and s: the sources where `in` holds, or only those of them that are highest in
 * `order`. With `among`, attention elsewhere is left out of the whole. */
typedef struct {
    const char *in, *order;
    bool among;
} Place;

/* Its share of the attention, and how far that is from even attention: up to 1, or down to -1. */
typedef struct {
    double real, lean;
} Share;

Share share_at(const Witness *w, int head, Place place);

/* Among the sources `in`: how far attention lifts the mean of `order` towards its highest. */
double lean_along(const Witness *w, int head, Place place);

double overlap_with(const Witness *w, int head, Pattern pattern);

/* The head's patterns averaged by position, and its scores fitted by the two tokens. */
Pattern average_over_positions(const Witness *w, int head);
Pattern average_over_tokens(const Witness *w, int head);

/* [d_vocab, d_vocab_out]: what the logits gain when the head hands them one source with that token,
 * with rows and columns centred. Fills attention[d_vocab] with what each token gets. */
Matrix64 effects_of_sources(const Witness *w, int head, double *attention);

#endif
