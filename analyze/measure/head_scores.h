/* Where each head looks, measured on data, and the role that this earns it. */
#ifndef HEADLIGHT_MEASURE_HEAD_SCORES_H
#define HEADLIGHT_MEASURE_HEAD_SCORES_H

#include "analyze/data/row_loop.h"

/* A role that has a score shares its index. */
typedef enum {
    ROLE_PREVIOUS_TOKEN,
    ROLE_INDUCTION,
    ROLE_DUPLICATE_TOKEN,
    ROLE_SELF,
    ROLE_FIRST_TOKEN,
    ROLE_UNIFORM,
    ROLE_NONE,
    N_ROLES
} Role;

enum { N_HEAD_SCORES = ROLE_NONE };

/* "previous_token", "induction", ...: the roles, and the JSON fields of their scores. */
extern const char *const ROLE_NAMES[N_ROLES];

typedef struct {
    Role role; /* only one that the evidence settles; on a single row, one that holds there */

    /* The role if there is one; else the likeliest that is still open, or else the nearest miss.
     * `evidence` says whether the head has it, which takes its score to be above `bar`. */
    Role candidate;
    Judgement evidence;
    double candidate_score, bar;

    double score[N_HEAD_SCORES], error[N_HEAD_SCORES]; /* NaN where no query qualifies */
    double chance[N_HEAD_SCORES];                      /* what uniform attention would score */
    double rows[N_HEAD_SCORES];                        /* that have a query which does, */
    int64_t n_rows[N_HEAD_SCORES];                     /* of these */
    double entropy, entropy_error;                     /* in nats */
    double lag_attention; /* the most attention that one distance back gets */
    Judgement looks_back; /* whether that is over LOOKS_BACK */
    int lag;              /* that distance */

    /* For the induction and duplicate-token scores: whether the data's lags were so alike that they
     * come from shuffled rows, and the most that looking at fixed places could score. */
    bool shuffled;
    double ceiling;
} HeadScores;

/* A head with no role that mostly looks one distance back, which is then `lag`. */
static inline bool head_has_fixed_lag(const HeadScores *scores) {
    return scores->role == ROLE_NONE && scores->lag > 1 && is_yes(scores->looks_back);
}

/* One pass over the subject's data fills scores[total_heads]. */
bool head_scores_measure(const Subject *subject, HeadScores *scores, Error *err);

/* The same pass also tallies the loss on the first `loss_rows` rows. */
bool head_scores_with_loss(const Subject *subject, int64_t loss_rows, HeadScores *scores,
                           Tally *loss, Error *err);

/* Fills attention[total_heads] with what each head gives the source lags[head] back (or ahead, if
 * negative), from the queries that count and are that far in. */
bool lag_attention_measure(const Subject *subject, const int *lags, Estimate *attention,
                           Error *err);

#endif
