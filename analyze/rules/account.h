/* An account of a model's heads: a short rule for where each looks, proved by running the model on
 * it, and what each moves. Rules are fitted on a split's search rows, and every figure is from its
 * test rows. */
#ifndef HEADLIGHT_RULES_ACCOUNT_H
#define HEADLIGHT_RULES_ACCOUNT_H

#include "analyze/data/split.h"
#include "analyze/rules/division.h"
#include "analyze/rules/formula.h"
#include "analyze/rules/sample.h"

enum { DEFAULT_TERMS = 6 };

typedef struct {
    int most_terms;
    const bool *chosen; /* [total_heads], or NULL for all; the others keep their own attention */
    const Rule *const *given; /* [total_heads], or NULL: rules to test in place of fitted ones */
} AccountRequest;

typedef struct {
    const char *text, *named; /* with its weight and sign; tokens as ids, and by name */
    double worth;             /* the extra loss if the head attends by its rule without this */
} TermWorth;

typedef struct {
    bool chosen, given;
    Formula formula; /* unless it is given */
    const char *rule, *named;
    TermWorth *terms;
    int n_terms;
    Sample sample;
    double overlap; /* of the rule's attention with the head's own, where it matters */

    Effect on_rule, on_even; /* of this head alone attending so */
    bool faithful;

    /* Of a fitted rule that is not faithful. Otherwise the losses are NaN, and no head is marked.
     */
    Effect by_position, by_tokens;
    bool *steered_by; /* [total_heads] */
} HeadAccount;

typedef struct {
    const Model *model;
    Effect on_rules, on_even; /* of every chosen head attending so */
    Judgement attention_matters;
    int64_t fit_rows;
    double negligible, notable; /* in nats, for this model */
    HeadAccount *heads;         /* [total_heads] */
    Moves *moves;               /* [total_heads] */
    Division *divisions;        /* [n_layers] */
} Account;

bool account_find(Arena *arena, const Split *split, const AccountRequest *request, Account *account,
                  Error *err);

/* The share of what attention gains over even attention that is kept by another pattern. */
static inline double recovered(const Effect *other, const Effect *even) {
    return (even->loss - other->loss) / (even->loss - even->baseline_loss);
}

/* As `recovered`, but counting no gain above the loss of an even guess: a confident model's can be
 * far higher, which would flatter a rule. */
double strictly_recovered(const Account *account, const Effect *other, const Effect *even);

#endif
