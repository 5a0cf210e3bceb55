/* Random draws that several tasks share. */
#ifndef HEADLIGHT_TASK_DRAW_H
#define HEADLIGHT_TASK_DRAW_H

#include "common/base/arena.h"
#include "common/base/random.h"

static inline bool draw_chance(Random *random, double probability) {
    return random_uniform(random) < probability;
}

/* `n_chosen` distinct values from 0 .. n - 1, in random order. Takes n words of stack. */
void draw_subset(Random *random, int n, int n_chosen, int32_t *chosen);

/* Where `index` goes in the permutation of 0 .. n - 1 that the stream stands for. */
int draw_permuted(Random stream, int n, int index);

/* probs[n] ~ Dirichlet(scale * mean), where a NULL `mean` is all ones. */
void draw_dirichlet(Random *random, int n, double scale, const double *mean, double *probs);

/* An index in proportion to weights[n], which sum to `total` > 0. Takes O(n). */
int draw_weighted(Random *random, const double *weights, int n, double total);

/* A fixed distribution that is drawn from in O(1), by Walker's alias method. */
typedef struct {
    int n;
    double *probs; /* [n] */
    struct Column {
        uint32_t keep; /* the column stands for itself with probability keep / 2^32 */
        int32_t alias; /* and otherwise for this */
    } * columns;
} Categorical;

/* p(k) in proportion to (k + 1)^-exponent. NULL if the arena fails. */
const Categorical *categorical_zipf(Arena *arena, int n, double exponent);

/* A square table of `n` distributions, each drawn as by draw_dirichlet, whose columns lie end to
 * end. NULL if the arena fails. */
const Categorical *categorical_table(Arena *arena, Random *random, int n, double scale,
                                     const double *mean);

static inline int32_t categorical_draw(const Categorical *from, Random *random) {
    uint64_t bits = random_bits(random);
    int32_t own = (int32_t)(((bits >> 32) * (uint64_t)from->n) >> 32);
    struct Column column = from->columns[own];
    /* A mask, because a branch here would be mispredicted half of the time. */
    int32_t keep = -(int32_t)((uint32_t)bits < column.keep);
    return (own & keep) | (column.alias & ~keep);
}

/* `n_chosen` draws without replacement. Every probability must be positive. */
void categorical_draw_distinct(const Categorical *from, Random *random, int n_chosen,
                               int32_t *chosen);

/* The first place of `value` among `n` items, or -1. */
static inline int index_of(const int32_t *items, int n, int32_t value) {
    for (int i = 0; i < n; i++)
        if (items[i] == value) return i;
    return -1;
}

#endif
