/* An account in plain sentences. */
#ifndef HEADLIGHT_RULES_TELLING_H
#define HEADLIGHT_RULES_TELLING_H

#include "analyze/rules/looking.h"

typedef struct {
    const Account *account;
    Predicate *predicates; /* [total_heads] */
    Looking *looking;      /* [total_heads] */
} Telling;

/* Check the arena afterwards. */
Telling telling_new(Arena *arena, const Account *account);

const char *head_sentence(Arena *arena, const Telling *telling, int head);

/* Whether the head does anything that the account could find. */
bool is_active(const Account *account, int head);

/* Adds to the summary the heads marked in `told`, layer by layer and those that do the same
 * together; how they divide the work; and then what the model keeps on the rules. */
void tell_account(const Telling *telling, const bool *told, Findings *out);

#endif
