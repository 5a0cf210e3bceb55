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

/* Version 0.1.0 took this first column for data, without the question that today's would ask. */
#define RISING "0 3 1\n2 2 2\n3 0 4\n4 1 1\n5 4 0\n6 2 3\n7 0 0\n8 3 2\n"

static const char *on_file(const char *name, const char *out) {
    return test_format(SWEEP
                       " --set task.name=file --set task.d_vocab=10 --set task.path=%s --out %s",
                       scratch_path(name), scratch_path(out));
}

/* As JSON Lines the same rows raise no question, and give the runs that 0.1.0 named so. */
static const char *sweep_on_rising_rows(const char *out) {
    const char *text = scratch_file("rising.txt", RISING);
    run_ok("sed 's/ /,/g; s/.*/[&]/' %s >%s", text, scratch_path("rows"));
    run_ok("%s && cp %s %s", on_file("rows", out), text, scratch_path("rows"));
    assert_string_equal(runs_of(scratch_path(out))[0].name, "positions=learned-60ef301e2a27");
    return on_file("rows", out);
}

TEST(a_sweep_is_not_asked_about_rows_that_it_holds) {
    const char *train = sweep_on_rising_rows("held"), *folder = scratch_path("held");
    const char *run = runs_of(folder)[0].folder;
    assert_fails(2, "task.index=no", "%s", on_file("rows", "anew"));
    assert_trains(run_ok("%s", train), 0);
    assert_trains(run_ok(TRAIN " %s/" RUN_CONFIG " --json --out %s", run, run), 0);
    assert_true(loss_of(run) > 0);
    assert_trains(run_ok("%s --set train.steps=%d", train, 2 * STEPS), N_RUNS * STEPS);
    scratch_file("other.txt", RISING "9 1 1\n");
    assert_fails(2, "task.index=no", "%s", on_file("other.txt", "held"));
}

TEST(an_answer_keeps_the_runs_if_it_keeps_the_rows) {
    const char *train = sweep_on_rising_rows("answered");
    assert_trains(run_ok("%s --set task.index=no", train), 0);
    runs_of(scratch_path("answered"));
    assert_trains(run_ok("%s --set task.index=yes", train), N_RUNS * STEPS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_same_command_changes_nothing),
        cmocka_unit_test(a_run_passes_the_check_of_its_config),
        cmocka_unit_test(more_steps_extend_it),
        cmocka_unit_test(the_analyzer_opens_it),
        cmocka_unit_test(a_sweep_is_not_asked_about_rows_that_it_holds),
        cmocka_unit_test(an_answer_keeps_the_runs_if_it_keeps_the_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
