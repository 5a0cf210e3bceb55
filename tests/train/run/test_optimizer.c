/* The optimizers against PyTorch's documented algorithms, written out in float64. */
#include "tests/support/support.h"

#include <math.h>

#include "common/base/random.h"
#include "train/run/optimizer.h"

/* A zero-layer model: W_E, W_U and b_U, the first two longer than a span of the optimizer. */
enum { N_MATRIX = 100 * 90, N = 2 * N_MATRIX + 100 };
static const ModelSpec SPEC = {0, 1, 90, 1, 1, 100, 100, .biases = true};

typedef struct {
    double w[N], m[N], v[N];
} Reference;

static void reference_update(Reference *r, const OptimizerOptions *o, const TensorRule *rules,
                             const float *gradient, int step) {
    double square_sum = 0, lr = optimizer_rate(o, step);
    for (int i = 0; i < N; i++) square_sum += rules[i / N_MATRIX].frozen ? 0 : pow(gradient[i], 2);
    double clip = o->grad_clip > 0 ? fmin(1, o->grad_clip / (sqrt(square_sum) + 1e-6)) : 1;
    for (int i = 0; i < N; i++) {
        if (rules[i / N_MATRIX].frozen) continue;
        double g = gradient[i] * clip, decay = rules[i / N_MATRIX].decays ? o->weight_decay : 0;
        if (o->kind == OPTIMIZER_ADAMW)
            r->w[i] -= lr * decay * r->w[i];
        else
            g += decay * r->w[i];
        if (o->kind == OPTIMIZER_SGD) {
            r->m[i] = step == 0 ? g : o->momentum * r->m[i] + g;
            r->w[i] -= lr * r->m[i];
            continue;
        }
        r->m[i] = o->betas[0] * r->m[i] + (1 - o->betas[0]) * g;
        r->v[i] = o->betas[1] * r->v[i] + (1 - o->betas[1]) * g * g;
        double m_hat = r->m[i] / (1 - pow(o->betas[0], step + 1));
        r->w[i] -= lr * m_hat / (sqrt(r->v[i] / (1 - pow(o->betas[1], step + 1))) + o->eps);
    }
}

static Optimizer new_optimizer(const OptimizerOptions *options, const TensorRule *rules) {
    Layout layout;
    Optimizer optimizer;
    assert_ok(layout_create(&test_arena, &SPEC, &layout, &test_error));
    assert_int_equal(layout.n_params, N);
    assert_ok(optimizer_create(&test_arena, N, &optimizer, &test_error));
    assert_ok(
        optimizer_configure(&test_arena, options, &layout, rules, NULL, &optimizer, &test_error));
    return optimizer;
}

static void check_steps(const OptimizerOptions *options, const TensorRule *rules) {
    static Reference reference;
    static float weights[N], gradient[N];
    Random random = random_stream(0, RANDOM_TEST, 0, 0);
    Optimizer optimizer = new_optimizer(options, rules);
    reference = (Reference){0};
    for (int i = 0; i < N; i++) reference.w[i] = weights[i] = (float)random_uniform(&random);
    for (int step = 0; step < options->steps; step++) {
        for (int i = 0; i < N; i++)
            gradient[i] = (float)(random_normal(&random) / (1 + step * step));
        assert_true(optimizer_update(&optimizer, step, gradient, weights));
        reference_update(&reference, options, rules, gradient, step);
    }
    for (int i = 0; i < N; i++)
        assert_close(weights[i], reference.w[i], rules[i / N_MATRIX].frozen ? 0 : 2e-6);
}

TEST(updates_are_pytorchs) {
    const TensorRule usual[] = {{false, true}, {false, true}, {false, true}};
    const TensorRule mixed[] = {{false, true}, {true, true}, {false, false}};
    for (int kind = OPTIMIZER_ADAMW; kind <= OPTIMIZER_SGD; kind++) {
        OptimizerOptions options = {(OptimizerKind)kind, .steps = 6, .lr = 0.05,
                                    .betas = {0.9, 0.999}, .eps = 1e-8};
        check_steps(&options, usual);
        options = (OptimizerOptions){
            (OptimizerKind)kind, SCHEDULE_COSINE,     6,           2,
            .lr = 0.05,          .betas = {0.8, 0.9}, .eps = 1e-2, .momentum = 0.7,
            .weight_decay = 0.3, .grad_clip = 20};
        check_steps(&options, usual);
        check_steps(&options, mixed);
    }
}

TEST(the_rate_at_each_update) {
    const double expected[][6] = {
        [SCHEDULE_CONSTANT] = {5, 10, 10, 10, 10, 10},
        [SCHEDULE_LINEAR] = {5, 10, 10, 8, 6, 4},
        [SCHEDULE_COSINE] = {5, 10, 10, 6 + 2 * sqrt(2), 6, 6 - 2 * sqrt(2)},
    };
    for (int s = SCHEDULE_CONSTANT; s <= SCHEDULE_COSINE; s++) {
        OptimizerOptions options = {.schedule = (Schedule)s, 6, 2, .lr = 10, .lr_final = 2};
        for (int step = 0; step < 6; step++)
            assert_close(optimizer_rate(&options, step), expected[s][step], 1e-14);
    }
}

TEST(decay_never_leaves_denormals) {
    static float weights[N], gradient[N];
    const TensorRule rules[] = {{true, true}, {true, true}, {false, true}};
    OptimizerOptions options = {.lr = 0.5, .betas = {0.5, 0.5}, .eps = 1e-8, .weight_decay = 1};
    Optimizer optimizer = new_optimizer(&options, rules);
    weights[N - 1] = gradient[N - 1] = 1;
    for (int step = 0; step < 200; step++, gradient[N - 1] = 0) {
        assert_true(optimizer_update(&optimizer, step, gradient, weights));
        const float state[] = {weights[N - 1], optimizer.first_moment[N - 1],
                               optimizer.second_moment[N - 1]};
        for (int i = 0; i < 3; i++) assert_true(state[i] == 0 || isnormal(state[i]));
    }
    assert_true(weights[N - 1] == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(updates_are_pytorchs),
        cmocka_unit_test(the_rate_at_each_update),
        cmocka_unit_test(decay_never_leaves_denormals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
