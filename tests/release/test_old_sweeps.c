/* Each release left a sweep in VERSION/sweep. Its runs know none of the keys added since, so these
 * tests fail if such a key, at its default, changes a run's ID or the check of its config. */
#include <glob.h>

#include "common/run/sweep_folder.h"
#include "tests/support/runs.h"

#define SWEEP TRAIN " tests/release/inputs/sweep.toml --json"

enum { N_RUNS = 2, STEPS = 4 };

/* Hands the check each released sweep, and a copy that it may change. */
static void for_each_sweep(void (*check)(const char *released, const char *copy)) {
    glob_t sweeps;
    const char *copy = scratch_path("copy");
    assert_int_equal(glob("tests/release/*/sweep", 0, NULL, &sweeps), 0);
    for (size_t i = 0; i < sweeps.gl_pathc; i++) {
        run_ok("rm -rf %s && cp -R %s %s && chmod -R u+w %s", copy, sweeps.gl_pathv[i], copy, copy);
        check(sweeps.gl_pathv[i], copy);
    }
    globfree(&sweeps);
}

static const SweepRun *runs_of(const char *folder) {
    SweepListing listing;
    assert_ok(sweep_list(&test_arena, folder, &listing, &test_error));
    assert_int_equal(listing.n_runs, N_RUNS);
    return listing.runs;
}

static void assert_trains(const char *json, int64_t steps) {
    assert_int_equal(json_member(json, "steps_trained")->integer, steps);
}

static void run_again(const char *released, const char *copy) {
    assert_trains(run_ok(SWEEP " --out %s", copy), 0);
    assert_same_tree(released, copy);
}

TEST(the_same_command_changes_nothing) {
    for_each_sweep(run_again);
}

/* The second config is the same one, with every key of today spelt out. */
static void run_each_alone(const char *released, const char *copy) {
    const char *fresh = scratch_path("fresh");
    run_ok(SWEEP " --out %s", fresh);
    const SweepRun *old = runs_of(copy), *today = runs_of(fresh);
    for (int r = 0; r < N_RUNS; r++) {
        const char *train = test_format(TRAIN " --json --out %s", old[r].folder);
        assert_trains(run_ok("%s %s/" RUN_CONFIG, train, old[r].folder), 0);
        assert_trains(run_ok("%s %s/" RUN_CONFIG, train, today[r].folder), 0);
    }
    assert_same_tree(released, copy);
}

TEST(a_run_passes_the_check_of_its_config) {
    for_each_sweep(run_each_alone);
}

static double loss_of(const char *run) {
    return json_member(run_ok(ANALYZE " eval %s --rows 8 --json", run), "loss")->number;
}

/* Another release may round differently, but not lose the optimizer's state or the place. */
static void extend(const char *released, const char *copy) {
    const char *straight = scratch_path("straight");
    const char *longer = test_format(SWEEP " --set train.steps=%d --out", 2 * STEPS);
    assert_trains(run_ok("%s %s", longer, copy), N_RUNS * STEPS);
    run_ok("%s %s", longer, straight);
    const SweepRun *old = runs_of(released), *extended = runs_of(copy), *whole = runs_of(straight);
    for (int r = 0; r < N_RUNS; r++) {
        assert_int_equal(state_of(extended[r].folder).step, 2 * STEPS);
        assert_close(loss_of(extended[r].folder), loss_of(whole[r].folder), 1e-5);
        run_ok("cd %s && for file in " RUN_CHECKPOINTS "/*; do cmp $file %s/$file || exit; done",
               old[r].folder, path_absolute(&test_arena, extended[r].folder));
        run_ok(ANALYZE " timeline %s --rows 4", extended[r].folder);
    }
}

TEST(more_steps_extend_it) {
    for_each_sweep(extend);
}

static void analyse(const char *released, const char *copy) {
    const Value *runs = json_member(run_ok(ANALYZE " sweep %s --rows 8 --json", copy), "runs");
    assert_int_equal(runs->count, N_RUNS);
    for (int r = 0; r < N_RUNS; r++) {
        const Value *status = value_get(runs->items[r], "status");
        require(value_is(status, VALUE_STRING), "a run has no status");
        assert_string_equal(status->string, "finished");
    }
    const char *page = scratch_path("report.html");
    run_ok(ANALYZE " report %s --rows 8 -o %s", copy, page);
    assert_contains(read_whole(page).data, "rotary");
    assert_weights_open(copy);
    assert_same_tree(released, copy);
}

TEST(the_analyzer_opens_it) {
    for_each_sweep(analyse);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_same_command_changes_nothing),
        cmocka_unit_test(a_run_passes_the_check_of_its_config),
        cmocka_unit_test(more_steps_extend_it),
        cmocka_unit_test(the_analyzer_opens_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
