/* What the parser hands to the evaluator: a rule in postfix order, for a stack machine. */
#ifndef HEADLIGHT_RULE_PROGRAM_H
#define HEADLIGHT_RULE_PROGRAM_H

#include "common/rule/rule.h"

typedef enum {
    /* These push a value, */
    OP_NUMBER,
    OP_DESTINATION,
    OP_SOURCE,
    /* these replace the top one, */
    OP_TOKEN,
    OP_PLUS, /* changes no value, but +(s == d) is a score */
    OP_NEGATE,
    OP_ABS,
    OP_NOT,
    /* and these make one of the top two. */
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_MODULO,
    OP_MIN,
    OP_MAX,
    OP_EQUAL, /* from here on, the result is 0 or 1 */
    OP_UNEQUAL,
    OP_LESS,
    OP_AT_MOST,
    OP_GREATER,
    OP_AT_LEAST,
    OP_AND,
    OP_OR,
} RuleOp;

typedef struct {
    RuleOp op;
    double number; /* of OP_NUMBER */
} RuleStep;

struct Rule {
    RuleStep *steps;
    int n_steps;
    const char *with_ids;
};

/* At each level of nesting six values can be waiting: a or b and c == d + e * min(f, ...). */
enum { MAX_RULE_STACK = 6 * (MAX_RULE_NESTING + 1) };

#endif
