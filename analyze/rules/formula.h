/* The rules that a fit can find: short sums of terms, each a weight times a feature of the source,
 * perhaps times a gate. Their meaning is that of their text, in the language of common/rule. */
#ifndef HEADLIGHT_RULES_FORMULA_H
#define HEADLIGHT_RULES_FORMULA_H

#include "analyze/model/model.h"
#include "common/base/text.h"

enum { MAX_TERMS = 16, MAX_SPANS = 8 };

typedef enum {
    OF_LAG,      /* d - s */
    OF_POSITION, /* s */
    OF_MIRROR,   /* s + d */
    OF_PART,     /* 1 at some of the positions, such as the odd ones */
    OF_TOKEN,    /* tok[s] */
    OF_BEFORE,   /* tok[s-1], which is -1 where there is none */
    OF_MATCH,    /* 1 where two tokens are equal */
    OF_ORDER,    /* 1 where one token is the larger */
    OF_SLOPE,    /* a number, taken as it is */
    OF_AT,       /* d */
    OF_FROM,     /* tok[d] */
} QuantityKind;

/* Something that can be said of a destination and a source. */
typedef struct {
    QuantityKind kind;
    const char *text;
    double cost;          /* from 1 up: a term must gain this many times what the plainest would */
    const char *opposite; /* of a match or an order */
    const char *words[2]; /* for the sources where those are 0 and 1; or a slope is low and high */
} Quantity;

/* INT_MIN and INT_MAX leave an end open. */
typedef struct {
    int low, high;
} Span;

/* A slope itself, or 1 where any other quantity is in one of the spans. Without a quantity it is 1.
 */
typedef struct {
    const Quantity *quantity;
    int n_spans;
    Span spans[MAX_SPANS]; /* in rising order */
} Factor;

typedef struct {
    double weight;
    Factor feature, gate;
} RuleTerm;

typedef struct {
    int n_terms;
    RuleTerm terms[MAX_TERMS];
} Formula;

static inline bool is_of_destination(const Quantity *quantity) {
    return quantity->kind == OF_AT || quantity->kind == OF_FROM;
}

static inline bool is_of_tokens(const Quantity *quantity) {
    return quantity->kind == OF_TOKEN || quantity->kind == OF_BEFORE || quantity->kind == OF_FROM;
}

static inline bool is_two_valued(const Quantity *quantity) {
    return quantity->kind == OF_MATCH || quantity->kind == OF_ORDER || quantity->kind == OF_PART;
}

typedef struct {
    Quantity *items;
    int count;
} Quantities;

/* What a head's rule may be made of. An earlier head that looks at a fixed place brings the token
 * from there, so formulas[n_earlier] add matches with those tokens. Check the arena afterwards. */
Quantities quantities_after(Arena *arena, const Formula *formulas, int n_earlier);

/* Adds a span, joining those that touch. False, with the factor unchanged, if there is no room. */
bool factor_add(Factor *factor, Span span);

/* How much longer than the plainest a term is to read, from 1 up. */
double factor_cost(const Factor *factor);
double term_cost(const RuleTerm *term);

void formula_remove(Formula *formula, int term);

/* Rounds the weights to what formula_text prints by default: two digits, or three for a slope. */
void formula_round(Formula *formula);

/* A term without its weight, and a whole rule. Tokens are ids, or with a model its names for them.
 */
const char *term_text(Arena *arena, const RuleTerm *term, const Model *named);
const char *formula_text(Arena *arena, const Formula *formula, const Model *named);

#endif
