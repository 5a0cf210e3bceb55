/* Rules: one small language that says where a head looks, such as 5.1*(tok[s-1] == tok[d]).
 * docs/rules.md defines it.
 *
 * A parsed rule never changes, and evaluating it allocates nothing, so any number of threads may
 * share one. Its values and patterns have the same bits on every machine. */
#ifndef HEADLIGHT_RULE_RULE_H
#define HEADLIGHT_RULE_RULE_H

#include "common/base/text.h"
#include "common/rule/mask.h"

/* Nesting counts brackets, signs and `not`. A flat sum or a chain of `or` has none. */
enum { MAX_RULE_BYTES = 10000, MAX_RULE_NESTING = 32 };

typedef struct Rule Rule;

/* Reads a rule, which lives in the arena and keeps no pointer to `text` or the names. Quoted names
 * are looked up among the `d_vocab` strings of `token_names`, which is NULL if tokens have none.
 * A refusal starts "column 7: ", counted in characters from 1; the caller says which rule. */
const Rule *rule_parse(Arena *arena, const char *text, const char *const *token_names, int d_vocab,
                       Error *err);

/* Whether the outermost operator is a comparison, `and`, `or` or `not`. If not, it is a score. */
bool rule_is_condition(const Rule *rule);

/* Whether the rule mentions `tok`. If not, every row of one length has the same pattern. */
bool rule_reads_tokens(const Rule *rule);

/* Whether the rule mentions `s`. If not, it has one value for each destination. */
bool rule_reads_source(const Rule *rule);

/* Whether its value is finite in every row of up to n_ctx tokens below d_vocab. It goes by the
 * range of each part, and so says no to 1 % (d - s + 1), which is safe only where s <= d. */
bool rule_is_surely_finite(const Rule *rule, int n_ctx, int d_vocab);

/* The rule on one line, with ids in place of token names: a Python expression. */
const char *rule_with_ids(const Rule *rule);

/* Appends a token's name in single quotes, escaped so that rule_parse reads it back. */
void rule_quote(Text *text, const char *token_name);

/* Sets values[s] to the rule's value at destination `d`, for every s below `length`, visible or
 * not. A value need not be finite: x % 0 is NaN.
 *
 * A NULL mask is causal. Here the mask only decides
 * which tokens tok[] can read; a destination can always read its own. `tokens` may be NULL if the
 * rule reads none. */
void rule_values(const Rule *rule, const int32_t *tokens, int length, const Mask *mask, int d,
                 double *values);

/* The same for many destinations, in much less time each. */
typedef struct {
    const int32_t *tokens;
    int length, d;
    double *values;
} RuleQuery;

void rule_values_of(const Rule *rule, const Mask *mask, const RuleQuery *queries, size_t n_queries);

/* The value at destination `d` of a rule that does not read `s`, with the first `n_seen` tokens of
 * the row seen, and d among them. Sets *missed, unless that is NULL, if a tok[] falls outside them.
 */
double rule_value_at(const Rule *rule, const int32_t *tokens, int n_seen, int d, bool *missed);

/* Sets pattern[d * stride + s] for every d and s below `length`. A score gives its softmax over the
 * visible sources, and a condition even attention over those where it holds. Other sources get 0,
 * except that where a condition holds nowhere, d attends to itself even if the mask hides it.
 *
 * Returns false, with the pattern unfinished, if a score is not finite at a visible source or has
 * no visible source. A condition cannot fail. */
bool rule_pattern(const Rule *rule, const int32_t *tokens, int length, const Mask *mask,
                  double *pattern, size_t stride);

/* The same for the destinations from `first` on. */
bool rule_pattern_from(const Rule *rule, const int32_t *tokens, int length, const Mask *mask,
                       int first, double *pattern, size_t stride);

#endif
