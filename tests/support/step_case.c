#include "tests/support/step_case.h"

#include <math.h>
#include <string.h>

#include "analyze/model/forward.h"
#include "common/base/random.h"
#include "tests/support/support.h"

static Sequence random_sequence(Arena *arena, const ModelSpec *spec, bool full, double scored,
                                Random *random) {
    Sequence s = {.length = full ? spec->n_ctx : 1 + random_below(random, spec->n_ctx),
                  .tokens = arena_new(arena, int32_t, (size_t)spec->n_ctx),
                  .targets = arena_new(arena, int32_t, (size_t)spec->n_ctx)};
    assert_ok(arena_ok(arena, &test_error));
    for (int i = 0; i < s.length; i++) {
        s.tokens[i] = random_below(random, spec->d_vocab);
        s.targets[i] = random_below(random, spec->d_vocab_out);
        if (random_uniform(random) >= scored && !(full && i == s.length - 1))
            s.targets[i] = UNSCORED;
    }
    return s;
}

StepCase step_case(Arena *arena, ModelSpec spec, int n_rows, double scored, uint64_t seed) {
    StepCase c = {.n_rows = n_rows};
    assert_ok(layout_create(arena, &spec, &c.layout, &test_error));
    c.weights = arena_new(arena, float, c.layout.n_params);
    c.sequences = arena_new(arena, Sequence, (size_t)n_rows);
    assert_ok(arena_ok(arena, &test_error));
    Random random = random_stream(seed, RANDOM_TEST, 0, 0);
    for (const TensorInfo *t = c.layout.tensors; t < c.layout.tensors + c.layout.n_tensors; t++) {
        bool large = t->kind == TENSOR_W_E || t->kind == TENSOR_W_POS || t->kind == TENSOR_SMEAR;
        double scale = large ? 0.8 : 1 / sqrt(spec.d_model);
        for (size_t i = 0; i < t->count; i++)
            c.weights[t->offset + i] =
                (float)(random_normal(&random) * scale + (t->start == STARTS_ONE));
    }
    for (int r = 0; r < n_rows; r++)
        c.sequences[r] = random_sequence(arena, &spec, r == 0, scored, &random);
    return c;
}

static void copy_row(const void *context, int row, Sequence *to) {
    const Sequence *from = &((const Sequence *)context)[row];
    to->length = from->length;
    memcpy(to->tokens, from->tokens, (size_t)from->length * sizeof(int32_t));
    memcpy(to->targets, from->targets, (size_t)from->length * sizeof(int32_t));
}

Rows step_case_rows(const StepCase *c) {
    return (Rows){copy_row, c->sequences, c->n_rows};
}

typedef struct {
    double *weights;
    Model model;
    Cache cache;
} Exact;

static void exact_create(Arena *arena, const StepCase *c, Exact *exact) {
    exact->weights = arena_new(arena, double, c->layout.n_params);
    assert_ok(arena_ok(arena, &test_error));
    for (size_t i = 0; i < c->layout.n_params; i++) exact->weights[i] = c->weights[i];
    assert_ok(model_create(arena, &c->layout, exact->weights, &exact->model, &test_error));
    cache_create(arena, &exact->model, c->layout.spec.n_ctx, &exact->cache);
    assert_ok(arena_ok(arena, &test_error));
}

static double mean_loss(Exact *exact, const StepCase *c, double *losses, int32_t *predictions) {
    int outputs = c->layout.spec.d_vocab_out, scored = 0;
    double sum = 0;
    for (int r = 0; r < c->n_rows; r++) {
        const Sequence *s = &c->sequences[r];
        forward(&exact->model, s->tokens, s->length, NULL, &exact->cache);
        for (int i = 0; i < s->length; i++) {
            if (s->targets[i] == UNSCORED) continue;
            const double *logits = exact->cache.logits + i * outputs;
            double loss = cross_entropy(logits, outputs, s->targets[i]);
            if (losses) losses[r * c->layout.spec.n_ctx + i] = loss;
            if (predictions) predictions[r * c->layout.spec.n_ctx + i] = arg_max(logits, outputs);
            sum += loss;
            scored++;
        }
    }
    return sum / scored;
}

double exact_loss(const StepCase *c, double *losses, int32_t *predictions) {
    Arena scratch = {0};
    Exact exact;
    exact_create(&scratch, c, &exact);
    double loss = mean_loss(&exact, c, losses, predictions);
    arena_free(&scratch);
    return loss;
}

double *exact_gradient(Arena *arena, const StepCase *c, size_t per_tensor) {
    const double step = 1e-5;
    double *gradient = arena_new(arena, double, c->layout.n_params);
    Exact exact;
    exact_create(arena, c, &exact);
    Random random = random_stream(0, RANDOM_TEST, 1, 0);
    for (const TensorInfo *t = c->layout.tensors; t < c->layout.tensors + c->layout.n_tensors;
         t++) {
        for (size_t at = t->offset; at < t->offset + t->count; at++) {
            bool is_last = at + 1 == t->offset + t->count;
            gradient[at] = NAN;
            if (!is_last && (size_t)random_below(&random, (int)t->count) >= per_tensor) continue;
            exact.weights[at] = c->weights[at] + step;
            double above = mean_loss(&exact, c, NULL, NULL);
            exact.weights[at] = c->weights[at] - step;
            gradient[at] = (above - mean_loss(&exact, c, NULL, NULL)) / (2 * step);
            exact.weights[at] = c->weights[at];
        }
    }
    return gradient;
}

static double largest_of(const double *x, size_t count) {
    double largest = 0;
    for (size_t i = 0; i < count; i++) largest = fmax(largest, fabs(x[i]));
    return largest;
}

const TensorInfo *first_mismatch(const Layout *layout, const float *actual,
                                 const double *expected) {
    double floor = 1e-6 * largest_of(expected, layout->n_params);
    for (const TensorInfo *t = layout->tensors; t < layout->tensors + layout->n_tensors; t++) {
        double tolerance = 1e-4 * largest_of(expected + t->offset, t->count) + floor;
        for (size_t at = t->offset; at < t->offset + t->count; at++)
            if (!isnan(expected[at]) && !(fabs(actual[at] - expected[at]) <= tolerance)) return t;
    }
    return NULL;
}
