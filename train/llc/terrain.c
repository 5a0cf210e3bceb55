#include "train/llc/terrain.h"

#include <math.h>
#include <stdlib.h>

#include "common/base/random.h"

enum { NOISE_BATCHES = 64, POWER_STEPS = TERRAIN_GRADIENTS - NOISE_BATCHES - 1 };
static const double NUDGE = 1e-2; /* the length of a finite difference */

#define EACH_MOVING(at, land)                                                                      \
    for (const Stretch *s_ = (land)->moving; s_ < (land)->moving + (land)->n_moving; s_++)         \
        for (size_t at = s_->first; (at) < s_->first + s_->count; (at)++)

typedef struct {
    float *weights, *gradient, *other;
    double *vector;
} Work;

static double square_norm(const Landscape *land, const double *x) {
    double sum = 0;
    EACH_MOVING(at, land) sum += x[at] * x[at];
    return sum;
}

/* In batches. The mean of n of their gradients has the squared norm |g|^2 + variance / n. */
static double noise_scale(const Landscape *land, Work work) {
    double squares = 0, n = NOISE_BATCHES;
    for (int batch = 0; batch < NOISE_BATCHES; batch++) {
        land->loss(land->context, land->centre, batch, work.gradient);
        EACH_MOVING(at, land) {
            work.vector[at] += work.gradient[at] / n;
            squares += (double)work.gradient[at] * work.gradient[at];
        }
    }
    double of_mean = square_norm(land, work.vector);
    double variance = fmax(0, (squares - n * of_mean) / (n - 1)), slope = of_mean - variance / n;
    return slope > 0 ? variance / slope : INFINITY;
}

/* Power iteration on one batch, with H v = (g(w* + t v) - g(w*)) / t. */
static double largest_curvature(const Landscape *land, Work work) {
    Random random = random_stream(0, RANDOM_LANGEVIN, 1, 0);
    EACH_MOVING(at, land) work.vector[at] = random_uniform(&random) - 0.5;
    land->loss(land->context, land->centre, 0, work.other);
    double length = sqrt(square_norm(land, work.vector));
    for (int step = 0; step < POWER_STEPS && length > 0; step++) {
        EACH_MOVING(at, land)
        work.weights[at] = land->centre[at] + (float)(NUDGE * work.vector[at] / length);
        land->loss(land->context, work.weights, 0, work.gradient);
        EACH_MOVING(at, land) work.vector[at] = (work.gradient[at] - work.other[at]) / NUDGE;
        length = sqrt(square_norm(land, work.vector));
    }
    return length;
}

bool terrain_survey(const Landscape *land, int rows, Terrain *terrain, Error *err) {
    Arena scratch = {0};
    size_t n = land->n_params;
    Work work = {arena_copy(&scratch, land->centre, n * sizeof(float)),
                 arena_new(&scratch, float, n), arena_new(&scratch, float, n),
                 arena_new(&scratch, double, n)};
    bool ok = arena_ok(&scratch, err);
    if (ok) {
        terrain->noise_scale = rows * noise_scale(land, work);
        terrain->curvature = largest_curvature(land, work);
        terrain->n_weights = (double)n;
        terrain->mean_square = 0;
        for (size_t i = 0; i < n; i++)
            terrain->mean_square += (double)land->centre[i] * land->centre[i] / (double)n;
    }
    arena_free(&scratch);
    return ok;
}

/* ---- Settings ---- */

enum { CHAINS = 4, FEWEST_TOKENS = 256, FEWEST_STEPS = 1000, MOST_STEPS = 8000 };
static const double CHAIN_COST = 6e10; /* multiply-adds of forward passes: a few seconds */
static const double LEAST_NBETA = 10, SHARE_OF_SCALE = 1.0 / 16, MOST_PER_TARGET = 5,
                    MOST_PER_WEIGHT = 64;
static const double WEAKEST_PULL = 0.1; /* over the mean square of the weights */
static const double RELAXATIONS = 2;    /* of a flat direction, in the burn-in */

/* Down to 1, 1.5, 2, 3, 5 or 7 times a power of ten, as a user would type it. */
static double rounded_down(double x) {
    static const double MANTISSAS[] = {7, 5, 3, 2, 1.5, 1};
    for (int power = 12; power > -18; power--)
        for (size_t i = 0; i < COUNT_OF(MANTISSAS); i++) {
            double round = strtod(phrase_format("%ge%d", MANTISSAS[i], power).text, NULL);
            if (round <= x) return round;
        }
    return 1e-18;
}

Terrain terrain_hardest(const Terrain *terrains, size_t count) {
    Terrain all = terrains[0];
    for (const Terrain *t = terrains; t < terrains + count; t++)
        all = (Terrain){fmax(all.curvature, t->curvature),
                        fmin(all.noise_scale, t->noise_scale),
                        fmax(all.n_weights, t->n_weights),
                        fmax(all.mean_square, t->mean_square),
                        fmax(all.length, t->length),
                        fmin(all.targets, t->targets),
                        fmax(all.cost, t->cost)};
    return all;
}

/* With nbeta near the noise scale, a chain finds a better model than w*. Far above the targets in
 * a batch, it needs steps too small to get anywhere; and a tiny model has no need of it. */
static double nbeta_for(const Terrain *t) {
    double in_batch = t->targets * ceil(SURVEY_TOKENS / t->length);
    double most = fmin(SHARE_OF_SCALE * t->targets * t->noise_scale, MOST_PER_TARGET * in_batch);
    return rounded_down(fmax(LEAST_NBETA, fmin(most, MOST_PER_WEIGHT * t->n_weights)));
}

/* More targets than nbeta would cost more than they saved. */
static int batch_size_for(const Terrain *t, const Sampling *s) {
    double tokens = fmax(s->nbeta / t->targets * t->length, FEWEST_TOKENS);
    return (int)ceil(fmin(tokens, SURVEY_TOKENS) / t->length);
}

/* In a direction of curvature h, with B targets a batch, finite steps and the gradient's noise
 * widen the chain by about eps (nbeta h (1 + nbeta / B) + gamma) / 4. This keeps that to a quarter
 * in the stiffest direction, and so to far less in most. */
static double step_size_for(const Terrain *t, const Sampling *s) {
    double heat = 1 + s->nbeta / (t->targets * s->batch_size);
    return rounded_down(fmin(1, 1 / (s->nbeta * t->curvature * heat + s->localization)));
}

/* A flat direction relaxes in 1 / (eps gamma) steps. */
static int steps_for(const Terrain *t, const Sampling *s) {
    double affordable = fmin(MOST_STEPS, CHAIN_COST / 2 / (t->cost * s->batch_size));
    double steps = fmin(RELAXATIONS / (s->step_size * s->localization), affordable);
    return 100 * (int)ceil(fmax(steps, FEWEST_STEPS) / 100);
}

Sampling sampling_choose(const Terrain *terrain, Sampling given, double pull) {
    Sampling s = given;
    if (s.chains < 0) s.chains = CHAINS;
    if (s.nbeta < 0) s.nbeta = nbeta_for(terrain);
    if (s.localization < 0)
        s.localization = rounded_down(pull * WEAKEST_PULL /
                                      (terrain->mean_square > 0 ? terrain->mean_square : 1));
    if (s.batch_size < 0) s.batch_size = batch_size_for(terrain, &s);
    if (s.step_size < 0) s.step_size = step_size_for(terrain, &s);
    if (s.burn_in < 0) s.burn_in = steps_for(terrain, &s);
    if (s.draws < 0) s.draws = steps_for(terrain, &s);
    return s;
}
