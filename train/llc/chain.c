#include "train/llc/chain.h"

#include <math.h>
#include <string.h>

#include "common/base/random.h"

/* Neighbouring steps are much alike, so a long chain loses little by scoring only some. */
enum { FEWEST_SCORED = 256, WIDEST_STRIDE = 8 };
enum { TABLE_BITS = 12, TABLE_SIZE = 1 << TABLE_BITS, PER_WORD = 64 / TABLE_BITS };

typedef struct {
    float *weights, *gradient;
    float *kicks; /* [TABLE_SIZE]: values of sqrt(eps) z */
    Random random;
} Walker;

/* A fresh normal for each weight would cost more than the gradient. So kicks are drawn from a table
 * of normals, which is made symmetric and given exactly the right variance. */
static void fill_kicks(Walker *walker, double step_size) {
    double squares = 0;
    for (int i = 0; i < TABLE_SIZE; i++) {
        walker->kicks[i] = i % 2 ? -walker->kicks[i - 1] : (float)random_normal(&walker->random);
        squares += (double)walker->kicks[i] * walker->kicks[i];
    }
    float scale = (float)sqrt(step_size * TABLE_SIZE / squares);
    for (int i = 0; i < TABLE_SIZE; i++) walker->kicks[i] *= scale;
}

static void move(Walker *walker, const float *centre, const Sampling *s, Stretch stretch) {
    float descent = (float)(s->step_size / 2 * s->nbeta);
    float pull = (float)(s->step_size / 2 * s->localization), *w = walker->weights;
    for (size_t at = stretch.first, end = at + stretch.count; at < end;) {
        uint64_t bits = random_bits(&walker->random);
        for (int i = 0; i < PER_WORD && at < end; i++, at++, bits >>= TABLE_BITS)
            w[at] += walker->kicks[bits % TABLE_SIZE] -
                     (descent * walker->gradient[at] + pull * (w[at] - centre[at]));
    }
}

static void walk(const Landscape *land, const Sampling *s, Walker *walker, Chain *chain) {
    int64_t stride = (int64_t)fmax(1, fmin(WIDEST_STRIDE, (double)s->draws / FEWEST_SCORED));
    int counts[CHAIN_BLOCKS] = {0};
    for (int64_t draw = -s->burn_in; draw < s->draws && !chain->overflowed; draw++) {
        int64_t batch = draw + s->burn_in;
        double loss = land->loss(land->context, walker->weights, batch, walker->gradient);
        chain->overflowed = !isfinite(loss);
        if (draw >= 0 && draw % stride == 0) {
            int64_t block = draw * CHAIN_BLOCKS / s->draws;
            chain->blocks[block] += loss - land->loss(land->context, land->centre, batch, NULL);
            counts[block]++;
        }
        for (size_t i = 0; i < land->n_moving; i++) move(walker, land->centre, s, land->moving[i]);
    }
    for (int b = 0; b < CHAIN_BLOCKS; b++)
        chain->blocks[b] = chain->overflowed ? NAN : s->nbeta * chain->blocks[b] / counts[b];
}

bool chain_run(const Landscape *land, const Sampling *sampling, uint64_t seed, Chain *chain,
               float *end, Error *err) {
    Arena scratch = {0};
    Walker walker = {arena_copy(&scratch, land->centre, land->n_params * sizeof(float)),
                     arena_new(&scratch, float, land->n_params),
                     arena_new(&scratch, float, TABLE_SIZE),
                     random_stream(seed, RANDOM_LANGEVIN, 0, 0)};
    bool ok = arena_ok(&scratch, err);
    *chain = (Chain){0};
    if (ok) {
        fill_kicks(&walker, sampling->step_size);
        walk(land, sampling, &walker, chain);
        if (end) memcpy(end, walker.weights, land->n_params * sizeof(float));
    }
    arena_free(&scratch);
    return ok;
}
