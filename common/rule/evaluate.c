/* A stack machine whose values are blocks of cells, from as many destinations as fit, so that a
 * step is decoded once for many. What does not depend on s is computed once for each destination.
 */
#include <math.h>
#include <string.h>

#include "common/base/portable_math.h"
#include "common/rule/program.h"

enum { BLOCK = 128, NO_TOKEN = -1, MEMO_BITS = 9 };

typedef double Pair __attribute__((vector_size(16)));
typedef int64_t PairBits __attribute__((vector_size(16))); /* comparisons give 0 or -1 */

typedef enum { CONSTANT, BY_RUN, BY_CELL } Shape;

typedef struct {
    union {
        Pair pairs[BLOCK / 2];
        double cells[BLOCK];
    };
    Shape shape; /* a constant fills the first pair */
} Block;

/* One destination's view of the row. */
typedef struct {
    const int32_t *tokens;
    const bool *visible; /* [end], or NULL if all of those are */
    int d, end;          /* d sees nothing from `end` on */
} View;

/* Sources of one destination that follow each other. */
typedef struct {
    View view;
    int count;
    double *values; /* receives theirs */
} Run;

/* The cells that wait for one pass through a rule's steps. */
typedef struct {
    const Rule *rule;
    int n_runs, n_cells;
    bool *missed; /* optional: set if a tok[] has no token to read */
    Run runs[BLOCK];
    double sources[BLOCK]; /* of each cell */
} Batch;

static View view_from(const int32_t *tokens, int length, const Mask *given, int d) {
    Mask mask = given ? *given : (Mask){0};
    const bool *visible = mask.visible ? mask.visible + (size_t)d * mask.stride : NULL;
    return (View){tokens, visible, d, mask_end(mask, d, length)};
}

static bool sees(View view, int s) {
    return !view.visible || view.visible[s];
}

/* -1 if d cannot read it. Truncation makes -0.5 position 0, and NaN fails both tests. */
static int readable(View view, double position) {
    if (!(position > -1 && position < view.end)) return -1;
    int at = (int)position;
    return sees(view, at) || at == view.d ? at : -1;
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

static int count_of(const Batch *batch, Shape shape) {
    return shape == BY_CELL ? batch->n_cells : shape == BY_RUN ? batch->n_runs : 1;
}

/* The loops are inside the switches, so that nothing is decided cell by cell. */
#define EACH(array, count, value)                                                                  \
    for (int i = 0, end = (count); i < end; i++) (array)[i] = (value)

static void push(const Batch *batch, Block *block, RuleStep step) {
    block->shape = step.op == OP_SOURCE ? BY_CELL : step.op == OP_NUMBER ? CONSTANT : BY_RUN;
    if (step.op == OP_NUMBER) block->pairs[0] = (Pair){step.number, step.number};
    if (step.op == OP_DESTINATION) EACH(block->cells, batch->n_runs, batch->runs[i].view.d);
    if (step.op == OP_SOURCE)
        memcpy(block->cells, batch->sources, sizeof(double) * (size_t)batch->n_cells);
}

/* From the last run back, since it is in place. */
static void widen(const Batch *batch, Block *block, Shape shape) {
    if (block->shape == CONSTANT && shape > CONSTANT) {
        double constant = block->cells[0];
        EACH(block->cells, count_of(batch, shape), constant);
    } else if (block->shape < shape) {
        double *cells = block->cells + batch->n_cells;
        for (int r = batch->n_runs - 1; r >= 0; r--) {
            double value = block->cells[r];
            cells -= batch->runs[r].count;
            EACH(cells, batch->runs[r].count, value);
        }
    }
    if (block->shape < shape) block->shape = shape;
}

static void read_tokens(const Batch *batch, Block *block) {
    widen(batch, block, BY_RUN);
    double *x = block->cells;
    for (const Run *run = batch->runs; run < batch->runs + batch->n_runs; run++) {
        int count = block->shape == BY_CELL ? run->count : 1;
        int at[BLOCK];
        View view = run->view;
        EACH(at, count, readable(view, x[i]));
        EACH(x, count, at[i] < 0 ? NO_TOKEN : view.tokens[at[i]]);
        for (int i = 0; batch->missed && i < count; i++) *batch->missed |= at[i] < 0;
        x += count;
    }
}

static void apply(const Batch *batch, RuleOp op, Block *block) {
    int n = (count_of(batch, block->shape) + 1) / 2;
    Pair *a = block->pairs;
    switch (op) {
    case OP_TOKEN: read_tokens(batch, block); break;
    case OP_NEGATE: EACH(a, n, -a[i]); break;
    case OP_ABS: EACH(a, n, (Pair)((PairBits)a[i] & INT64_MAX)); break;
    case OP_NOT: EACH(a, n, truth((PairBits)(a[i] == 0))); break;
    default: break;
    }
}

/* a where `takes_a` or it is NaN, or else b. */
static Pair choose(PairBits takes_a, Pair a, Pair b) {
    takes_a |= ~(PairBits)(a <= INFINITY);
    return (Pair)((takes_a & (PairBits)a) | (~takes_a & (PairBits)b));
}

/* A constant on the right is not widened, but read again for each pair. */
#define EACH_PAIR(value)                                                                           \
    _Pragma("GCC unroll 4") for (int i = 0; i < n; i++, from += step) {                            \
        Pair a = left->pairs[i], b = *from;                                                        \
        left->pairs[i] = (value);                                                                  \
    }

/* Leaves the result in `left`. Unlike fmin and fmax, min and max pass a NaN on. */
static void combine(const Batch *batch, RuleOp op, Block *left, Block *right) {
    widen(batch, left, right->shape);
    if (right->shape != CONSTANT) widen(batch, right, left->shape);
    int n = (count_of(batch, left->shape) + 1) / 2, step = right->shape != CONSTANT;
    const Pair *from = right->pairs;
    switch (op) {
    case OP_ADD: EACH_PAIR(a + b) break;
    case OP_SUBTRACT: EACH_PAIR(a - b) break;
    case OP_MULTIPLY: EACH_PAIR(a * b) break;
    case OP_MODULO: EACH_PAIR(((Pair){modulo(a[0], b[0]), modulo(a[1], b[1])})) break;
    case OP_MIN: EACH_PAIR(choose((PairBits)(a < b), a, b)) break;
    case OP_MAX: EACH_PAIR(choose((PairBits)(a > b), a, b)) break;
    case OP_EQUAL: EACH_PAIR(truth((PairBits)(a == b))) break;
    case OP_UNEQUAL: EACH_PAIR(truth((PairBits)(a != b))) break;
    case OP_LESS: EACH_PAIR(truth((PairBits)(a < b))) break;
    case OP_AT_MOST: EACH_PAIR(truth((PairBits)(a <= b))) break;
    case OP_GREATER: EACH_PAIR(truth((PairBits)(a > b))) break;
    case OP_AT_LEAST: EACH_PAIR(truth((PairBits)(a >= b))) break;
    case OP_AND: EACH_PAIR(truth((PairBits)(a != 0) & (PairBits)(b != 0))) break;
    default: EACH_PAIR(truth((PairBits)(a != 0) | (PairBits)(b != 0))) break;
    }
}

static void batch_begin(Batch *batch, const Rule *rule) {
    batch->rule = rule;
    batch->n_runs = batch->n_cells = 0;
    batch->missed = NULL;
}

/* Gives each run that waits its values. */
static void batch_finish(Batch *batch) {
    const Rule *rule = batch->rule;
    Block stack[MAX_RULE_STACK], *top = stack;
    push(batch, top, rule->steps[0]);
    for (const RuleStep *step = rule->steps + 1; step < rule->steps + rule->n_steps; step++) {
        if (step->op < OP_TOKEN) {
            push(batch, ++top, *step);
        } else if (step->op < OP_ADD) {
            apply(batch, step->op, top);
        } else if (top > stack) {
            top--;
            combine(batch, step->op, top, top + 1);
        }
    }
    widen(batch, top, BY_CELL);
    const double *cells = top->cells;
    for (const Run *run = batch->runs; run < batch->runs + batch->n_runs; cells += run++->count)
        memcpy(run->values, cells, sizeof(double) * (size_t)run->count);
    batch_begin(batch, rule);
}

/* Asks for the values at a destination's first `n_sources` sources. */
static void batch_add(Batch *batch, View view, int n_sources, double *values) {
    for (int first = 0; first < n_sources;) {
        if (batch->n_cells == BLOCK) batch_finish(batch);
        int room = BLOCK - batch->n_cells,
            count = n_sources - first < room ? n_sources - first : room;
        batch->runs[batch->n_runs++] = (Run){view, count, values + first};
        EACH(batch->sources + batch->n_cells, count, first + i);
        batch->n_cells += count;
        first += count;
    }
}

void rule_values_of(const Rule *rule, const Mask *mask, const RuleQuery *queries,
                    size_t n_queries) {
    Batch batch;
    batch_begin(&batch, rule);
    for (const RuleQuery *at = queries; at < queries + n_queries; at++)
        batch_add(&batch, view_from(at->tokens, at->length, mask, at->d), at->length, at->values);
    batch_finish(&batch);
}

void rule_values(const Rule *rule, const int32_t *tokens, int length, const Mask *mask, int d,
                 double *values) {
    rule_values_of(rule, mask, &(RuleQuery){tokens, length, d, values}, 1);
}

double rule_value_at(const Rule *rule, const int32_t *tokens, int n_seen, int d, bool *missed) {
    double value = 0;
    Batch batch;
    batch_begin(&batch, rule);
    batch.missed = missed;
    batch_add(&batch, (View){tokens, NULL, d, n_seen}, 1, &value);
    batch_finish(&batch);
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
    Batch batch;
    batch_begin(&batch, rule);
    for (int d = first; d < length; d++) {
        View view = view_from(tokens, length, mask, d);
        batch_add(&batch, view, view.end, pattern + (size_t)d * stride);
    }
    batch_finish(&batch);
    Memo memos[1 << MEMO_BITS];
    for (int i = 0; !is_condition && i < 1 << MEMO_BITS; i++) memos[i] = (Memo){0, 1};
    for (int d = first; d < length; d++) {
        View view = view_from(tokens, length, mask, d);
        double *row = pattern + (size_t)d * stride;

        memset(row + view.end, 0, sizeof(double) * (size_t)(length - view.end));
        if (is_condition)
            share_evenly(row, view);
        else if (!softmax(row, view, memos))
            return false;
    }
    return true;
}
