/* Interval arithmetic over a rule: it may refuse a safe rule, but never passes an unsafe one. */
#include <math.h>

#include "common/rule/program.h"

typedef struct {
    double least, most; /* NaN if the value may be */
} Range;

static Range spanning(double a, double b, double c, double d) {
    if (!isfinite(a + b + c + d)) return (Range){NAN, NAN};
    return (Range){fmin(fmin(a, b), fmin(c, d)), fmax(fmax(a, b), fmax(c, d))};
}

static Range applied(RuleOp op, Range a, int d_vocab) {
    switch (op) {
    case OP_TOKEN: return (Range){-1, d_vocab - 1};
    case OP_NEGATE: return (Range){-a.most, -a.least};
    case OP_ABS: return (Range){fmax(0, fmax(a.least, -a.most)), fmax(-a.least, a.most)};
    case OP_NOT: return (Range){0, 1};
    default: return a;
    }
}

static Range combined(RuleOp op, Range a, Range b) {
    if (op >= OP_EQUAL) return (Range){0, 1};
    if (!isfinite(a.least + a.most + b.least + b.most)) return (Range){NAN, NAN};
    switch (op) {
    case OP_ADD: return (Range){a.least + b.least, a.most + b.most};
    case OP_SUBTRACT: return (Range){a.least - b.most, a.most - b.least};
    case OP_MULTIPLY:
        return spanning(a.least * b.least, a.least * b.most, a.most * b.least, a.most * b.most);
    case OP_MIN: return (Range){fmin(a.least, b.least), fmin(a.most, b.most)};
    case OP_MAX: return (Range){fmax(a.least, b.least), fmax(a.most, b.most)};
    default: return b.least > 0 || b.most < 0 ? spanning(0, 0, b.least, b.most) : (Range){NAN, NAN};
    }
}

bool rule_is_surely_finite(const Rule *rule, int n_ctx, int d_vocab) {
    Range stack[MAX_RULE_STACK] = {0};
    int top = -1;
    for (const RuleStep *step = rule->steps; step < rule->steps + rule->n_steps; step++) {
        if (step->op < OP_TOKEN) {
            stack[++top] =
                step->op == OP_NUMBER ? (Range){step->number, step->number} : (Range){0, n_ctx - 1};
        } else if (step->op < OP_ADD && top >= 0) {
            stack[top] = applied(step->op, stack[top], d_vocab);
        } else if (top > 0) {
            top--;
            stack[top] = combined(step->op, stack[top], stack[top + 1]);
        }
    }
    return isfinite(stack[0].most - stack[0].least);
}
