/* The rule for phase transitions, on curves whose answer is known. */
#include <math.h>

#include "analyze/history/transition.h"
#include "analyze/linalg/median.h"
#include "common/base/portable_math.h"
#include "common/base/random.h"
#include "tests/support/support.h"

/* A loss over t from 0 to 1. */
typedef double Shape(double t);

static double fall_at(double t, double middle, double scale) {
    return 1 / (1 + exp((t - middle) / scale));
}

// clang-format off
static double flat(double t)        { return 2 + 0 * t; }
static double rising(double t)      { return 2 + t; }
static double straight(double t)    { return 3 - 2 * t; }
static double fast_decay(double t)  { return 1 + 2 * exp(-60 * t); }
static double slow_decay(double t)  { return 1 + 2 * exp(-3 * t); }
static double two_decays(double t)  { return 1 + exp(-80 * t) + exp(-2 * t); }
static double power_law(double t)   { return 1 + 2 / sqrt(1 + 500 * t); }
static double cosine(double t)      { return 2 + cos(PI * t); }
static double warmed_up(double t)   { return 1 + 2 * exp(-50 * t * t); }
static double spiking(double t)     { return slow_decay(t) + (t > 0.5 ? 2 * exp(25 - 50 * t) : 0); }
static double small_drop(double t)  { return fast_decay(t) + 0.01 * fall_at(t, 0.5, 0.01); }

static double one_drop(double t)    { return 1 + fall_at(t, 0.4, 0.02); }
static double after_decay(double t) { return fast_decay(t) + fall_at(t, 0.4, 0.02); }
static double on_a_slope(double t)  { return one_drop(t) + 0.5 * (1 - t); }
static double cliff(double t)       { return t < 0.401 ? 2 : 1; }
static double two_drops(double t)   { return 0.6 * fall_at(t, 0.3, 0.015) + fall_at(t, 0.7, 0.015); }
static double grokking(double t)    { return (2 + 3 * t) * fall_at(t, 0.39, 0.01); }
// clang-format on

static Transitions find(Shape *shape, int n, double steps, double noise, uint64_t seed) {
    double *step = arena_new(&test_arena, double, (size_t)n),
           *loss = arena_new(&test_arena, double, (size_t)n);
    assert_ok(arena_ok(&test_arena, &test_error));
    Random random = random_stream(seed, RANDOM_TEST, 0, 0);
    for (int i = 0; i < n; i++) {
        step[i] = steps * i / (n - 1);
        loss[i] = shape(step[i] / steps) + noise * random_normal(&random);
    }
    Transitions found;
    assert_ok(find_transitions(&test_arena, (Losses){step, loss, NULL, (size_t)n}, 0, &found,
                               &test_error));
    return found;
}

static const int POINTS[] = {31, 101, 1001};
static const double NOISES[] = {0, 0.005, 0.02, 0.05};
enum { N_TRIALS = 10 * COUNT_OF(POINTS) * COUNT_OF(NOISES) };

static Transitions trial(Shape *shape, int n) {
    return find(shape, POINTS[n % 3], 1000, NOISES[n / 3 % 4], (uint64_t)n);
}

TEST(smooth_flat_and_noisy_curves_have_none) {
    static Shape *const SHAPES[] = {flat,       rising,     straight,  fast_decay,
                                    slow_decay, two_decays, power_law, cosine,
                                    warmed_up,  spiking,    small_drop};
    for (size_t s = 0; s < COUNT_OF(SHAPES); s++)
        for (int n = 0; n < N_TRIALS; n++) {
            Transitions found = trial(SHAPES[s], n);
            require(found.judged && found.count == 0, "shape %zu has a transition in trial %d", s,
                    n);
        }
}

TEST(a_drop_after_a_plateau_is_found_where_it_is) {
    static Shape *const SHAPES[] = {one_drop, after_decay, on_a_slope, cliff, grokking};
    for (size_t s = 0; s < COUNT_OF(SHAPES); s++)
        for (int n = 0; n < N_TRIALS; n++) {
            Transitions found = trial(SHAPES[s], n);
            require(found.count == 1, "shape %zu has %d transitions in trial %d", s, found.count,
                    n);
            assert_close(found.largest->midpoint, 400, 1000.0 / 30);
        }
}

/* A logistic drop takes 2 ln 9 scales from 10% to 90%. The rule leaves its flat tails out. */
TEST(onset_and_width_follow_the_curve_at_any_scale) {
    for (int steps = 1000; steps <= 10000000; steps *= 100) {
        const Transition *t = find(one_drop, 1001, steps, 0, 0).largest;
        require(t, "there is no transition");
        assert_close(t->onset / steps, 0.4 - 0.02 * log(9), 0.01);
        assert_close((t->end - t->onset) / steps, 0.04 * log(9), 0.02);
    }
}

TEST(two_drops_are_two_and_the_larger_is_named) {
    for (int n = 0; n < N_TRIALS; n++) {
        if (NOISES[n / 3 % 4] > 0.02) continue; /* the smaller drop sinks into the noise */
        Transitions found = trial(two_drops, n);
        require(found.count == 2, "%d transitions in trial %d", found.count, n);
        assert_close(found.items[0].midpoint, 300, 20);
        assert_close(found.largest->midpoint, 700, 20);
    }
}

static double early_drop(double t) {
    return fall_at(t, 0.015, 0.001);
}

TEST(a_drop_between_the_first_evaluations_is_flagged_as_unresolved) {
    Transitions seldom = find(early_drop, 31, 1000, 0, 0),
                often = find(early_drop, 1001, 1000, 0, 0);
    assert_true(seldom.count == 0 && seldom.coarse_until > 15);
    assert_true(often.count == 1 && often.coarse_until == 0);
}

/* A one-head induction model, evaluated every 50 steps. */
TEST(a_drop_between_two_evaluations_is_told_from_a_sloping_plateau) {
    static const double LOSSES[] = {3.48, 3.32, 3.16, 2.58, 2.49, 2.46,
                                    2.44, 2.42, 2.41, 2.41, 2.41};
    double steps[COUNT_OF(LOSSES)];
    for (size_t i = 0; i < COUNT_OF(LOSSES); i++) steps[i] = 50.0 * (double)i;
    Transitions found;
    assert_ok(find_transitions(&test_arena, (Losses){steps, LOSSES, NULL, COUNT_OF(LOSSES)}, 0,
                               &found, &test_error));
    require(found.count == 1, "there are %d transitions", found.count);
    assert_close(found.largest->midpoint, 125, 1e-9);
}

static Transitions with_min_drop(double min_drop) {
    double steps[101], losses[101];
    for (int i = 0; i <= 100; i++) {
        steps[i] = i;
        losses[i] = small_drop(i / 100.0) + 0.3 * fall_at(i / 100.0, 0.8, 0.005);
    }
    Transitions found;
    assert_ok(find_transitions(&test_arena, (Losses){steps, losses, NULL, 101}, min_drop, &found,
                               &test_error));
    return found;
}

TEST(a_least_drop_in_nats_replaces_the_share_and_the_nearest_miss_is_named) {
    assert_int_equal(with_min_drop(0).count, 1);
    assert_int_equal(with_min_drop(0.005).count, 2);
    Transitions found = with_min_drop(0.5);
    assert_true(found.count == 0 && found.nearest_miss.flaw == FLAW_SMALL);
    assert_close(found.nearest_miss.midpoint, 80, 1);
}

static double overfitting(double t) {
    return fast_decay(t) + t;
}

TEST(a_lasting_rise_is_told_from_a_spike) {
    for (int n = 0; n < N_TRIALS; n++) {
        Transitions found = trial(overfitting, n);
        require(found.rose && isnan(found.rise.fall_onset), "no rise in trial %d", n);
        require(!trial(spiking, n).rose && !trial(flat, n).rose, "a rise in trial %d", n);
    }
}

TEST(too_few_points_are_not_judged) {
    Losses gaps = {(double[]){0, 1, 2, 3, 4, 5}, (double[]){2, 2, NAN, 1, INFINITY, 1}, NULL, 6};
    Transitions found;
    assert_false(find(cliff, TRANSITION_MIN_POINTS - 1, 1000, 0, 0).judged);
    assert_ok(find_transitions(&test_arena, gaps, 0, &found, &test_error));
    assert_false(found.judged);
}

/* The sign test's tables: of 10 values the 2nd and 9th, and of 100 the 40th and 61st. */
TEST(a_medians_interval_is_the_sign_tests) {
    double values[100];
    for (int i = 0; i < 100; i++) values[i] = 100 - i;
    Median of_100 = median_of(values, 100), of_10 = median_of(values, 10),
           of_3 = median_of(values, 3);
    assert_true(of_100.low == 40 && of_100.median == 50.5 && of_100.high == 61);
    assert_true(of_10.low == 2 && of_10.high == 9 && of_3.low == 1 && of_3.high == 3);
    assert_close(of_10.confidence, 1 - 22.0 / 1024, 1e-15);
    assert_close(of_3.confidence, 0.75, 1e-15);
    assert_true(isinf(median_of((double[]){INFINITY, 1}, 2).median));
    assert_true(isnan(median_of(values, 0).median));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(smooth_flat_and_noisy_curves_have_none),
        cmocka_unit_test(a_drop_after_a_plateau_is_found_where_it_is),
        cmocka_unit_test(onset_and_width_follow_the_curve_at_any_scale),
        cmocka_unit_test(two_drops_are_two_and_the_larger_is_named),
        cmocka_unit_test(a_drop_between_the_first_evaluations_is_flagged_as_unresolved),
        cmocka_unit_test(a_drop_between_two_evaluations_is_told_from_a_sloping_plateau),
        cmocka_unit_test(a_least_drop_in_nats_replaces_the_share_and_the_nearest_miss_is_named),
        cmocka_unit_test(a_lasting_rise_is_told_from_a_spike),
        cmocka_unit_test(too_few_points_are_not_judged),
        cmocka_unit_test(a_medians_interval_is_the_sign_tests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
