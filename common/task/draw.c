#include "common/task/draw.h"

#include <math.h>
#include <string.h>

#include "common/base/portable_math.h"

void draw_subset(Random *random, int n, int n_chosen, int32_t *chosen) {
    /* Fisher and Yates, on 0 .. n - 1 stored as differences from the identity. */
    int32_t moved[n];
    memset(moved, 0, sizeof moved);
    for (int i = 0; i < n_chosen; i++) {
        int j = i + random_below(random, n - i);
        chosen[i] = j + moved[j];
        moved[j] = i + moved[i] - j;
    }
}

/* The swap-or-not shuffle of Hoang, Morris and Rogaway: each round pairs x with pivot - x, and
 * tosses one coin for the pair. */
int draw_permuted(Random stream, int n, int index) {
    enum { ROUNDS = 32 };
    for (int round = 0; round < ROUNDS; round++) {
        int partner = random_below(&stream, n) - index;
        if (partner < 0) partner += n;
        Random coin = {random_bits(&stream) ^ (uint64_t)(index > partner ? index : partner)};
        if (random_bits(&coin) >> 63) index = partner;
    }
    return index;
}

static double log_uniform(Random *random) {
    return portable_log(1 - random_uniform(random));
}

/* The log of a Gamma(shape) variate, by Marsaglia and Tsang's method. With a small shape the
 * variate itself would underflow. */
static double log_gamma_variate(Random *random, double shape) {
    double boost = shape < 1 ? log_uniform(random) / shape : 0;
    double d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
    for (;;) {
        double x = random_normal(random), root = 1 + x / sqrt(9 * d), cube = root * root * root;
        if (cube <= 0) continue;
        if (log_uniform(random) < x * x / 2 + d * (1 - cube + portable_log(cube)))
            return portable_log(d * cube) + boost;
    }
}

static void normalise(double *weights, int n) {
    double total = 0;
    for (int i = 0; i < n; i++) total += weights[i];
    for (int i = 0; i < n; i++) weights[i] /= total;
}

void draw_dirichlet(Random *random, int n, double scale, const double *mean, double *probs) {
    double largest = -INFINITY;
    for (int i = 0; i < n; i++) {
        probs[i] = log_gamma_variate(random, mean ? scale * mean[i] : scale);
        largest = fmax(largest, probs[i]);
    }
    for (int i = 0; i < n; i++) probs[i] = portable_exp(probs[i] - largest);
    normalise(probs, n);
}

int draw_weighted(Random *random, const double *weights, int n, double total) {
    double left = random_uniform(random) * total;
    int chosen = 0;
    for (int i = 0; i < n && left >= 0; i++) {
        if (weights[i] > 0) chosen = i; /* so rounding cannot land on an impossible index */
        left -= weights[i];
    }
    return chosen;
}

/* Tops up each column that is under the average from one that is over it. `height` and `order`
 * are scratch, [n]. */
static void fill_columns(const Categorical *to, double *height, int32_t *order) {
    int n = to->n, n_short = 0, first_tall = n;
    for (int i = 0; i < n; i++) {
        height[i] = to->probs[i] * n;
        order[height[i] < 1 ? n_short++ : --first_tall] = i;
        to->columns[i] = (struct Column){.alias = i};
    }
    /* A tall column that turns short is already next in line after the short ones. */
    for (int i = 0; i < first_tall && first_tall < n; i++) {
        int32_t own = order[i], donor = order[first_tall];
        to->columns[own] = (struct Column){(uint32_t)(height[own] * 0x1p32), donor};
        height[donor] -= 1 - height[own];
        if (height[donor] < 1) first_tall++;
    }
}

static Categorical *categoricals_new(Arena *arena, int count, int n) {
    Categorical *rows = arena_new(arena, Categorical, (size_t)count);
    double *probs = arena_new(arena, double, (size_t)count *(size_t)n);
    struct Column *columns = arena_new(arena, struct Column, (size_t)count * (size_t)n);
    if (!rows || !probs || !columns) return NULL;
    for (int i = 0; i < count; i++) rows[i] = (Categorical){n, probs + i * n, columns + i * n};
    return rows;
}

static const Categorical *categoricals_finish(Arena *arena, const Categorical *rows, int count) {
    double *height = arena_new(arena, double, (size_t)rows->n);
    int32_t *order = arena_new(arena, int32_t, (size_t)rows->n);
    if (!height || !order) return NULL;
    for (int i = 0; i < count; i++) fill_columns(&rows[i], height, order);
    return rows;
}

const Categorical *categorical_zipf(Arena *arena, int n, double exponent) {
    Categorical *zipf = categoricals_new(arena, 1, n);
    if (!zipf) return NULL;
    for (int k = 0; k < n; k++) zipf->probs[k] = portable_pow(k + 1, -exponent);
    normalise(zipf->probs, n);
    return categoricals_finish(arena, zipf, 1);
}

const Categorical *categorical_table(Arena *arena, Random *random, int n, double scale,
                                     const double *mean) {
    Categorical *rows = categoricals_new(arena, n, n);
    if (!rows) return NULL;
    for (int i = 0; i < n; i++) draw_dirichlet(random, n, scale, mean, rows[i].probs);
    return categoricals_finish(arena, rows, n);
}

static int32_t draw_other_than(const Categorical *from, Random *random, const int32_t *taken,
                               int n_taken) {
    /* Rejection is quick until most of the mass is taken. Both ways give the same distribution. */
    for (int attempt = 0; attempt < 16; attempt++) {
        int32_t value = categorical_draw(from, random);
        if (index_of(taken, n_taken, value) < 0) return value;
    }
    double weights[from->n], total = 0;
    memcpy(weights, from->probs, sizeof weights);
    for (int i = 0; i < n_taken; i++) weights[taken[i]] = 0;
    for (int i = 0; i < from->n; i++) total += weights[i];
    return draw_weighted(random, weights, from->n, total);
}

void categorical_draw_distinct(const Categorical *from, Random *random, int n_chosen,
                               int32_t *chosen) {
    for (int i = 0; i < n_chosen; i++) chosen[i] = draw_other_than(from, random, chosen, i);
}
