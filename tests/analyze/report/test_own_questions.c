/* What timeline, sweep and the report show of evaluation sets, classes and features. */
#include "tests/support/runs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/run/metrics.h"
#include "tests/support/markup_check.h"

static const char CONFIG[] =
    "[model]\nn_layers = 1\nn_heads = 1\nd_model = 8\nn_ctx = 4\n[task]\nname = 'hmm'\n"
    "[eval.noisy]\na = 0.4\n"
    "[train]\nsteps = 40\nbatch_size = 16\nlr = 0.02\neval_every = 5\neval_rows = 16\n"
    "checkpoint_every = 20\n";

static const char *train(const char *name, const char *flags) {
    run_ok(TRAIN " %s --quiet --out %s %s", scratch_file("sets.toml", CONFIG), scratch_path(name),
           flags);
    return scratch_path(name);
}

static Metrics metrics_of(const char *run) {
    Metrics metrics;
    assert_ok(metrics_read(&test_arena, run, &metrics, &test_error));
    return metrics;
}

static double number_of(const Value *object, const char *key) {
    require(value_is_number(value_get(object, key)), "no number %s", key);
    return value_get(object, key)->number;
}

TEST(the_timeline_shows_each_set) {
    const char *run = train("run", ""), *json = run_ok(ANALYZE " timeline %s --json --rows 4", run);
    Metrics metrics = metrics_of(run);
    const double *loss = metrics_column(&metrics, "noisy.eval_loss");
    const Value *set = json_member(json, "eval_sets")->items[0];
    double lowest = INFINITY;
    for (size_t i = 0; i < metrics.n_rows; i++) lowest = fmin(lowest, loss[i]);
    assert_close(number_of(set, "lowest_loss"), lowest, 0);
    assert_close(loss[(size_t)number_of(set, "lowest_step") / 5], lowest, 0);
    assert_close(number_of(set, "final_loss"), loss[8], 0);
    const char *row =
        strstr(run_ok(ANALYZE " timeline %s --csv --rows 4", run), "\n20,noisy.excess_loss,,,");
    assert_non_null(row);
    assert_close(strtod(strstr(row, ",,,") + 3, NULL),
                 loss[4] - metrics_column(&metrics, "noisy.optimal_loss")[4], 1e-15);
}

TEST(a_sweep_pools_each_set_over_its_seeds) {
    const char *sweep = train("sweep", "--set sweep.seed=0,1,2 --set sweep.task.x=0.05,0.3");
    const char *json = run_ok(ANALYZE " sweep %s --metrics-only --json", sweep);
    const Value *runs = json_member(json, "runs"),
                *setting = json_member(json, "settings")->items[1];
    double sum = 0, low = INFINITY, high = 0;
    for (size_t r = 0; r < runs->count; r++) {
        const Value *run = runs->items[r];
        Metrics metrics = metrics_of(test_format("%s/%s", sweep, value_get(run, "name")->string));
        double loss = metrics_last(&metrics, "noisy.eval_loss");
        assert_close(number_of(run, "noisy.eval_loss"), loss, 0);
        assert_close(number_of(run, "noisy.accuracy"), metrics_last(&metrics, "noisy.accuracy"), 0);
        if (number_of(run, "task.x") != number_of(setting, "task.x")) continue;
        sum += loss;
        low = fmin(low, loss);
        high = fmax(high, loss);
    }
    assert_close(number_of(setting, "noisy.eval_loss_median"), sum - low - high, 1e-12);
    const char *page = scratch_path("sweep.html");
    run_ok(ANALYZE " report %s --rows 4 -o %s", sweep, page);
    assert_contains(read_whole(page).data, "On the other evaluation sets");
    assert_contains(read_whole(page).data, "noisy: excess loss (nats) against x");
}

static double attribute(const char *element, const char *name) {
    return strtod(strstr(element, name) + strlen(name), NULL);
}

TEST(the_report_draws_the_sets_and_the_belief_in_its_triangle) {
    const char *run = train("run", ""), *folder = scratch_path("figures");
    run_ok(ANALYZE " report %s --rows 32 --figures %s", run, folder);
    assert_contains(read_whole(test_format("%s/loss-by-set.svg", folder)).data, ">noisy<");
    assert_contains(read_whole(test_format("%s/probe-0-training.svg", folder)).data,
                    ">after layer 0<");
    assert_false(path_exists(test_format("%s/probe-1-triangle.svg", folder)));
    const char *svg = read_whole(test_format("%s/probe-0-triangle.svg", folder)).data;
    assert_well_formed(svg);

    /* A point's height is its share of the top corner's state, in both triangles. */
    const Value *points =
        json_member(run_ok(ANALYZE " probe %s --rows 32 --points 99 --json", run), "points");
    assert_int_equal(count_occurrences(svg, "<circle"), 2 * points->count);
    char *at = strstr(svg, "<path d=\"M") + strlen("<path d=\"M"); /* the first base */
    double left = strtod(at, &at), bottom = strtod(at, &at), side = strtod(at + 1, NULL) - left;
    for (size_t i = 0; i < 2 * points->count; i++) {
        svg = strstr(svg + 1, "<circle");
        double share = number_of(points->items[i / 2], i % 2 ? "read_2" : "true_2");
        if (share > -0.1 && share < 1.1)
            assert_close(attribute(svg, "cy=\""), bottom - share * side * sqrt(3) / 2, 0.02);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_timeline_shows_each_set),
        cmocka_unit_test(a_sweep_pools_each_set_over_its_seeds),
        cmocka_unit_test(the_report_draws_the_sets_and_the_belief_in_its_triangle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
