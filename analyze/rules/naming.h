/* A rule's term in words, whether or not they are true of any head. */
#ifndef HEADLIGHT_RULES_NAMING_H
#define HEADLIGHT_RULES_NAMING_H

#include "analyze/rules/formula.h"

/* "the previous token", or "larger tokens, among odd positions". */
const char *source_words(Arena *arena, const Model *model, const RuleTerm *term);

/* "from the token dst0 ", or "" without a gate on destinations. */
const char *from_words(Arena *arena, const Model *model, const RuleTerm *term);

/* Whether it picks out one source of each destination, by position. */
bool is_one_place(const Factor *factor);

#endif
