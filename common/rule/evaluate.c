/* A stack machine whose values are blocks of sources, so that a step is decoded once for many
 * cells. What does not depend on s is computed once for the block. */
#include <math.h>
#include <string.h>

#include "common/base/portable_math.h"
#include "common/rule/program.h"

enum { BLOCK = 64, NO_TOKEN = -1, MEMO_BITS = 9 };

typedef double Pair __attribute__((vector_size(16)));
typedef int64_t PairBits __attribute__((vector_size(16))); /* comparisons give 0 or -1 */

typedef struct {
    union {
        Pair pairs[BLOCK / 2];
        double cells[BLOCK];
    };
    int n_pairs; /* that are filled in. With only one, it stands for all of them */
} Block;

/* One destination's view of the row. */
typedef struct {
    const int32_t *tokens;
    const bool *visible; /* [end], or NULL if all of those are */
    int d, end;          /* d sees nothing from `end` on */
} View;

static View view_from(const int32_t *tokens, int length, const Mask *given, int d) {
    Mask mask = given ? *given : (Mask){0};
    const bool *visible = mask.visible ? mask.visible + (size_t)d * mask.stride : NULL;
    return (View){tokens, visible, d, mask_end(mask, d, length)};
}

static bool sees(View view, int s) {
    return !view.visible || view.visible[s];
}

static double token_at(View view, double position) {
    /* Truncation makes -0.5 position 0. NaN fails both tests. */
    if (!(position > -1 && position < view.end)) return NO_TOKEN;
    int at = (int)position;
    return sees(view, at) || at == view.d ? view.tokens[at] : NO_TOKEN;
}

/* With the sign of b, as in Python. fmod is exact, but slow. */
static double modulo(double a, double b) {
    bool whole = fabs(a) < 1e9 && fabs(b) < 1e9 && a == (int)a && b == (int)b && b != 0;
    double rest = whole ? (int)a % (int)b : fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static Pair truth(PairBits holds) {
    return (Pair)(holds & (PairBits)(Pair){1, 1});
}

static void push(Block *block, RuleStep step, int d, int first, int n_pairs) {
    double number = step.op == OP_NUMBER ? step.number : d;
    if (step.op == OP_SOURCE) {
        Pair sources = {first, first + 1};
        for (int i = 0; i < n_pairs; i++) {
            block->pairs[i] = sources;
            sources += 2;
        }
    } else {
        block->pairs[0] = (Pair){number, number};
    }
    block->n_pairs = step.op == OP_SOURCE ? n_pairs : 1;
}

static void widen(Block *block, int n_pairs) {
    Pair pair = block->pairs[0];
    for (int i = block->n_pairs; i < n_pairs; i++) block->pairs[i] = pair;
    if (block->n_pairs < n_pairs) block->n_pairs = n_pairs;
}

/* The loops are inside the switches, so that nothing is decided cell by cell. */
#define EACH(array, count, value)                                                                  \
    for (int i = 0; i < (count); i++) (array)[i] = (value)

static void apply(RuleOp op, Block *block, View view) {
    int n = block->n_pairs;
    Pair *a = block->pairs;
    double *x = block->cells;
    switch (op) {
    case OP_TOKEN: EACH(x, 2 * n, token_at(view, x[i])); break;
    case OP_NEGATE: EACH(a, n, -a[i]); break;
    case OP_ABS: EACH(x, 2 * n, fabs(x[i])); break;
    case OP_NOT: EACH(a, n, truth((PairBits)(a[i] == 0))); break;
    default: break;
    }
}

/* Leaves the result in `left`. Unlike fmin and fmax, min and max pass a NaN on. */
static void combine(RuleOp op, Block *left, Block *right) {
    widen(left, right->n_pairs);
    widen(right, left->n_pairs);
    int n = left->n_pairs;
    Pair *a = left->pairs, *b = right->pairs;
    double *x = left->cells, *y = right->cells;
    switch (op) {
    case OP_ADD: EACH(a, n, a[i] + b[i]); break;
    case OP_SUBTRACT: EACH(a, n, a[i] - b[i]); break;
    case OP_MULTIPLY: EACH(a, n, a[i] * b[i]); break;
    case OP_MODULO: EACH(x, 2 * n, modulo(x[i], y[i])); break;
    case OP_MIN: EACH(x, 2 * n, x[i] < y[i] || isnan(x[i]) ? x[i] : y[i]); break;
    case OP_MAX: EACH(x, 2 * n, x[i] > y[i] || isnan(x[i]) ? x[i] : y[i]); break;
    case OP_EQUAL: EACH(a, n, truth((PairBits)(a[i] == b[i]))); break;
    case OP_UNEQUAL: EACH(a, n, truth((PairBits)(a[i] != b[i]))); break;
    case OP_LESS: EACH(a, n, truth((PairBits)(a[i] < b[i]))); break;
    case OP_AT_MOST: EACH(a, n, truth((PairBits)(a[i] <= b[i]))); break;
    case OP_GREATER: EACH(a, n, truth((PairBits)(a[i] > b[i]))); break;
    case OP_AT_LEAST: EACH(a, n, truth((PairBits)(a[i] >= b[i]))); break;
    case OP_AND: EACH(a, n, truth((PairBits)(a[i] != 0) & (PairBits)(b[i] != 0))); break;
    default: EACH(a, n, truth((PairBits)(a[i] != 0) | (PairBits)(b[i] != 0))); break;
    }
}

/* The rule's values at the first `n_sources` sources. */
static void evaluate(const Rule *rule, View view, int n_sources, double *values) {
    Block stack[MAX_RULE_STACK];
    for (int first = 0; first < n_sources; first += BLOCK) {
        int count = n_sources - first < BLOCK ? n_sources - first : BLOCK;
        int n_pairs = (count + 1) / 2;
        Block *top = stack;
        push(top, rule->steps[0], view.d, first, n_pairs);
        for (int i = 1; i < rule->n_steps; i++) {
            RuleStep step = rule->steps[i];
            if (step.op < OP_TOKEN) {
                push(++top, step, view.d, first, n_pairs);
            } else if (step.op < OP_ADD) {
                apply(step.op, top, view);
            } else {
                top--;
                combine(step.op, top, top + 1);
            }
        }
        widen(top, n_pairs);
        memcpy(values + first, top->cells, sizeof(double) * (size_t)count);
    }
}

void rule_values(const Rule *rule, const int32_t *tokens, int length, const Mask *mask, int d,
                 double *values) {
    evaluate(rule, view_from(tokens, length, mask, d), length, values);
}

double rule_value_at(const Rule *rule, const int32_t *tokens, int n_seen, int d) {
    double value;
    evaluate(rule, (View){tokens, NULL, d, n_seen}, 1, &value);
    return value;
}

/* portable_exp costs far more than a rule does, and most rules take few values. */
typedef struct {
    double x, exp;
} Memo;

static double remembered_exp(Memo *memos, double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    Memo *memo = &memos[(bits ^ bits >> 32) * 0x9e3779b97f4a7c15U >> (64 - MEMO_BITS)];
    if (memo->x != x) *memo = (Memo){x, portable_exp(x)};
    return memo->exp;
}

static bool softmax(double *row, View view, Memo *memos) {
    double largest = -INFINITY, sum = 0;
    for (int s = 0; s < view.end; s++) {
        if (!sees(view, s)) continue;
        if (!isfinite(row[s])) return false;
        if (row[s] > largest) largest = row[s];
    }
    if (largest == -INFINITY) return false;
    for (int s = 0; s < view.end; s++) {
        row[s] = sees(view, s) ? remembered_exp(memos, row[s] - largest) : 0;
        sum += row[s];
    }
    double scale = 1 / sum;
    EACH(row, view.end, row[i] * scale);
    return true;
}

static void share_evenly(double *row, View view) {
    int count = 0;
    for (int s = 0; s < view.end; s++) {
        if (!sees(view, s)) row[s] = 0;
        count += row[s] != 0;
    }
    double share = count ? 1.0 / count : 0;
    EACH(row, view.end, row[i] * share);
    if (count == 0) row[view.d] = 1;
}

bool rule_pattern(const Rule *rule, const int32_t *tokens, int length, const Mask *mask,
                  double *pattern, size_t stride) {
    return rule_pattern_from(rule, tokens, length, mask, 0, pattern, stride);
}

bool rule_pattern_from(const Rule *rule, const int32_t *tokens, int length, const Mask *mask,
                       int first, double *pattern, size_t stride) {
    bool is_condition = rule_is_condition(rule);
    Memo memos[1 << MEMO_BITS];
    if (!is_condition) EACH(memos, 1 << MEMO_BITS, ((Memo){0, 1}));
    for (int d = first; d < length; d++) {
        View view = view_from(tokens, length, mask, d);
        double *row = pattern + (size_t)d * stride;
        evaluate(rule, view, view.end, row);
        memset(row + view.end, 0, sizeof(double) * (size_t)(length - view.end));
        if (is_condition)
            share_evenly(row, view);
        else if (!softmax(row, view, memos))
            return false;
    }
    return true;
}
