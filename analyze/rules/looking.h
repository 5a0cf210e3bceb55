/* Where a head looks, in words. Its rule only suggests what to say: each clause is measured on the
 * head's own attention, at the destinations that matter and that have such a source. */
#ifndef HEADLIGHT_RULES_LOOKING_H
#define HEADLIGHT_RULES_LOOKING_H

#include "analyze/rules/account.h"
#include "analyze/rules/wording.h"

/* What the clauses said, for telling a known algorithm by its name. */
typedef struct {
    bool previous_token, induction;
    bool latest;  /* of several matches */
    bool by_ids;  /* the rule or the words compare tokens, as larger and smaller */
    bool several; /* they name several places at once */
    bool partial; /* they leave out a term that matters */
} Looking;

/* Adds clauses such as "attends to the largest token (93%)", with their figures. */
Looking describe_looking(const Model *model, const HeadAccount *head, List *clauses,
                         Predicate *figures);

#endif
