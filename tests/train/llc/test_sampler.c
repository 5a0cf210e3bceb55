/* The sampler and its warnings, on losses whose answers are known. */
#include <math.h>

#include "tests/support/support.h"
#include "train/llc/estimate.h"
#include "train/llc/terrain.h"

enum { N = 400 };

/* L = sum of h_i w_i^2 / 2, with h_i from `least` to `most`, plus a constant for each batch. */
typedef struct {
    double least, most;
} Bowl;

static double curvature(const Bowl *bowl, int i) {
    return bowl->least + (bowl->most - bowl->least) * i / (N - 1);
}

static double bowl_loss(void *context, const float *w, int64_t batch, float *gradient) {
    double loss = (double)(batch % 7);
    for (int i = 0; i < N; i++) {
        loss += curvature(context, i) * w[i] * w[i] / 2;
        if (gradient) gradient[i] = (float)(curvature(context, i) * w[i]);
    }
    return loss;
}

static float centre[N];

static LlcEstimate sample(Bowl bowl, size_t n_moving, Sampling sampling) {
    Landscape land = {bowl_loss, &bowl, centre, N, &(Stretch){0, n_moving}, 1};
    Chain chains[4];
    for (size_t c = 0; c < COUNT_OF(chains); c++)
        assert_ok(chain_run(&land, &sampling, c, &chains[c], NULL, &test_error));
    return estimate_from(chains, COUNT_OF(chains), n_moving);
}

/* With a = nbeta h + gamma, each weight gives nbeta h / (2 a (1 - eps a / 4)). Half a percent is
 * about five standard errors, and the last factor alone is worth 25% and more. */
TEST(a_quadratic_loss_meets_its_closed_form) {
    const Sampling s = {30, 20, 0.01, .draws = 8000, .burn_in = 100};
    LlcEstimate even = sample((Bowl){2, 2}, N, s);
    assert_close(even.llc / N, 0.46875, 0.005 * 0.46875);
    assert_false(is_doubted(&even));

    Bowl uneven = {0, 9};
    double expected = 0;
    for (int i = 0; i < 303; i++) {
        double a = 30 * curvature(&uneven, i) + 20;
        expected += (a - 20) / (2 * a * (1 - 0.01 * a / 4));
    }
    assert_close(sample(uneven, 303, s).llc, expected, 0.005 * expected);
}

static void assert_only_doubt(LlcEstimate estimate, Doubt only) {
    for (Doubt doubt = 0; doubt < N_DOUBTS; doubt++)
        assert_int_equal(estimate.doubts[doubt], doubt == only);
}

TEST(each_kind_of_bad_chain_gets_its_own_doubt) {
    LlcEstimate unstable = sample((Bowl){2, 2}, N, (Sampling){30, 20, 0.051, .draws = 200});
    assert_only_doubt(unstable, DOUBT_DIVERGED);
    assert_true(isnan(unstable.llc));
    assert_only_doubt(sample((Bowl){2, 2}, N, (Sampling){30, 20, 1, .draws = 200}), DOUBT_DIVERGED);
    assert_only_doubt(sample((Bowl){2, 2}, N, (Sampling){30, 0, 1e-4, .draws = 200}),
                      DOUBT_NOT_LEVEL);
    for (int i = 0; i < N; i++) centre[i] = 1;
    assert_only_doubt(
        sample((Bowl){2, 2}, N, (Sampling){30, 20, 0.01, .draws = 200, .burn_in = 50}),
        DOUBT_BELOW_START);
    for (int i = 0; i < N; i++) centre[i] = 0;
}

TEST(the_survey_finds_the_largest_curvature) {
    Bowl bowl = {1, 5};
    Terrain terrain;
    assert_ok(terrain_survey(&(Landscape){bowl_loss, &bowl, centre, N, &(Stretch){0, N}, 1}, 1,
                             &terrain, &test_error));
    assert_close(terrain.curvature, 5, 0.25);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_quadratic_loss_meets_its_closed_form),
        cmocka_unit_test(each_kind_of_bad_chain_gets_its_own_doubt),
        cmocka_unit_test(the_survey_finds_the_largest_curvature),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
