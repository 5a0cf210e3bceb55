#include <signal.h>
#include <string.h>

#include "common/format/toml.h"
#include "common/run/lock.h"
#include "common/run/sweep_folder.h"
#include "tests/support/runs.h"
#include "train/sweep/roster.h"

static Roster roster;

static bool plan_of(const char *sweep, const char *assignment) {
    Source *source = arena_new(&test_arena, Source, 1);
    const char *path = scratch_file("roster.toml", test_format(TINY_RUN "[sweep]\n%s", sweep));
    return source_read(&test_arena, path, (StringList){&assignment, assignment != NULL}, source,
                       &test_error) &&
           roster_create(&test_arena, source, scratch_path("planned"), &roster, &test_error);
}

/* "1,2 3,4" for two runs of two axes. */
static const char *grid_of(const char *sweep, const char *assignment) {
    assert_ok(plan_of(sweep, assignment));
    Text text = text_new(&test_arena);
    for (size_t r = 0; r < roster.n_runs; r++) {
        for (size_t a = 0; a < roster.axes.count; a++) {
            text_puts(&text, a ? "," : r ? " " : "");
            toml_write_value(&text, axis_value(&roster.axes.items[a], roster.runs[r].combination));
        }
    }
    return text_string(&text);
}

#define ZIPPED                                                                                     \
    "model.d_model = [4, 8]\nmodel.d_head = [2, 3]\nseed = [5, 6]\nzip = ['model.d_head', "        \
    "'model.d_model']"

TEST(axes_are_lists_ranges_and_spacings) {
    static const char *const cases[][2] = {
        {"seed = [3, 1]\n'model.n_layers' = [0, 2]", "3,0 3,2 1,0 1,2"},
        {"seed = {from = 2, to = 9, step = 3}", "2 5 8"},
        {"train.lr = {from = 1e-4, to = 1e-1, count = 4, spacing = 'log'}",
         "0.0001 0.001 0.01 0.1"},
        {"task.copy_prob = {from = 0, to = 0.9, count = 4}", "0.0 0.3 0.6 0.9"},
        {"model.d_model = {from = 4, to = 32, count = 4, spacing = 'log'}", "4 8 16 32"},
        {"train.betas = [[0.5, 0.6], [0.7, 0.8]]", "[0.5, 0.6] [0.7, 0.8]"},
        {"train.optimizer = ['adam', 'Adam', 'sgd']", "\"adam\" \"sgd\""},
        {ZIPPED, "4,2,5 4,2,6 8,3,5 8,3,6"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(grid_of(cases[i][0], NULL), cases[i][1]);
    assert_string_equal(grid_of(ZIPPED, "model.d_head=1"), "4,5 4,6 8,5 8,6");
    assert_string_equal(grid_of("seed = [1]", "sweep.model.positions=[none,rotary]"),
                        "1,\"none\" 1,\"rotary\"");
}

TEST(every_run_is_checked_first) {
    static const char *const cases[][2] = {
        {"model.positions = ['rotary']\nmodel.d_head = [2, 3]",
         "(in the run with model.positions = \"rotary\", model.d_head = 3)"},
        {"model.n_layers = [1, 0]\nmodel.freeze = ['W_Q']", "matches no tensor"},
        {"n_layers = [1]", "roster.toml:16: unknown key n_layers; did you mean model.n_layers?"},
        {"seed = 10", "an axis is a list"},
        {"seed = []", "empty"},
        {"seed = {from = 5, to = 1}", "to is below from"},
        {"seed = {start = 0, stop = 3}", "a range has no key start"},
        {"train.lr = {from = 0.1, to = 0.5}", "give the number of values"},
        {"train.lr = {from = 0, to = 1, count = 3, spacing = 'log'}", "above 0"},
        {"seed = [1, 2]\ntask.seed = [1]\nzip = [['seed', 'task.seed']]", "as many each"},
        {"seed = [1]\nzip = ['seed', 'sede']", "sede is not an axis"},
        {"seed = {from = 1, to = 1e5}\ntask.seed = {from = 1, to = 1e4}",
         "1000000000 runs, and the limit is"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(plan_of(cases[i][0], NULL), cases[i][1]);
}

TEST(a_run_s_identity_does_not_depend_on_how_it_was_asked_for) {
    assert_ok(plan_of("seed = [0, 7]\ntrain.eps = [1e-8]\nmodel.d_head = [4]", NULL));
    RosterRun first = roster.runs[0], second = roster.runs[1];
    assert_ok(plan_of("model.n_layers = [2, 1]", "seed=7"));
    assert_true(roster.runs[1].identity.id == second.identity.id);
    assert_true(roster.runs[0].identity.id != second.identity.id &&
                first.identity.id != second.identity.id);
    assert_ok(plan_of("seed = [7]", "train.steps=40"));
    assert_true(roster.runs[0].identity.id != second.identity.id);
    assert_int_equal(roster_shard(&roster.runs[0], 1000), roster_shard(&second, 1000));
}

static const char *command(const char *name, const char *flags) {
    return test_format(TRAIN " %s --out %s --json --set sweep.seed=0,1,2 %s", tiny_config(),
                       scratch_path(name), flags);
}

static int64_t steps_trained(const char *name, const char *flags) {
    return json_member(run_ok("%s", command(name, flags)), "steps_trained")->integer;
}

static SweepListing listing_of(const char *name) {
    SweepListing listing;
    assert_ok(sweep_list(&test_arena, scratch_path(name), &listing, &test_error));
    return listing;
}

TEST(each_run_is_as_if_trained_alone) {
    assert_int_equal(steps_trained("each", "--threads 4"), 60);
    SweepListing listing = listing_of("each");
    assert_int_equal(listing.n_runs, 3);
    for (size_t seed = 0; seed < 3; seed++) {
        const char *alone = scratch_path(test_format("alone%zu", seed));
        run_ok(TRAIN " %s --set seed=%zu --out %s", tiny_config(), seed, alone);
        assert_contains(listing.runs[seed].name, test_format("seed=%zu-", seed));
        assert_same_tree(alone, listing.runs[seed].folder);
    }
}

TEST(an_edited_sweep_does_only_what_is_missing) {
    assert_int_equal(steps_trained("edit", ""), 60);
    assert_int_equal(steps_trained("edit", ""), 0);
    assert_int_equal(steps_trained("edit", "--set sweep.seed=3,2,1,0"), 20);
    assert_int_equal(steps_trained("edit", "--set sweep.model.n_layers=0,1"), 60);
    SweepListing listing = listing_of("edit");
    assert_int_equal(listing.n_runs, 7);
    const SweepRun *outsider = &listing.runs[6];
    assert_true(listing.runs[5].in_grid && !outsider->in_grid);
    assert_true(outsider->values[0]->integer == 3 && outsider->values[1]->integer == 1);
    assert_contains(run_ok("%s", command("edit", "--set train.lr=0.5 --dry-run")), outsider->name);
}

TEST(more_steps_extend_a_sweep_unless_they_are_an_axis) {
    steps_trained("grown", "");
    assert_int_equal(steps_trained("grown", "--set train.steps=30"), 30);
    steps_trained("long", "--set train.steps=30");
    assert_same_tree(scratch_path("grown"), scratch_path("long"));
    assert_int_equal(steps_trained("grown", "--set train.steps=30 --set train.eval_every=3"), 0);
    assert_int_equal(steps_trained("long", "--set sweep.train.steps=10,40"), 150);
    assert_int_equal(listing_of("long").n_runs, 9);
    assert_int_equal(steps_trained("long", "--set train.steps=45"), 15); /* from the furthest */
    assert_int_equal(listing_of("long").n_runs, 9);
}

TEST(more_steps_extend_a_sweep_on_rows_with_classes) {
    const char *rows = scratch_file(
        "classed.jsonl", "{\"tokens\": [1, 2, 0], \"classes\": [\"a\", \"b\", \"a\"]}\n");
    const char *task = test_format("--set task.name=file --set task.path=%s", rows);
    assert_int_equal(steps_trained("classed", task), 60);
    assert_int_equal(steps_trained("classed", test_format("%s --set train.steps=30", task)), 30);
}

TEST(shards_and_rivals_share_the_runs_out) {
    const char *nine = "--set sweep.model.n_layers=0,1,2";
    assert_int_equal(steps_trained("whole", nine), 180);
    int64_t total = 0;
    for (int i = 0; i < 3; i++) {
        int64_t share = steps_trained("shards", test_format("%s --shard %d/3", nine, i));
        assert_true(share < 180);
        total += share;
    }
    assert_int_equal(total, 180);
    assert_same_tree(scratch_path("whole"), scratch_path("shards"));

    const char *rival = command("rivals", nine), *one = scratch_path("1.json"),
               *two = scratch_path("2.json");
    run_ok("%s >%s & %s >%s && wait $!", rival, one, rival, two);
    assert_int_equal(json_member(read_whole(one).data, "steps_trained")->integer +
                         json_member(read_whole(two).data, "steps_trained")->integer,
                     180);
    assert_same_tree(scratch_path("whole"), scratch_path("rivals"));
    assert_fails(2, "counts from 0", "%s", command("shards", "--shard 3/3"));
    assert_fails(2, "takes I/N", "%s", command("shards", "--shard 1"));
}

TEST(the_others_go_on_past_a_diverged_run) {
    const char *flags = "--set train.optimizer=sgd --set sweep.train.lr=1e4,0.01";
    Outcome outcome = run_command("%s", command("wild", flags));
    check_failure(outcome, 0, "diverged at step");
    assert_int_equal(value_get(json_member(outcome.out, "counts"), "diverged")->integer, 3);
    assert_int_equal(value_get(json_member(outcome.out, "counts"), "finished")->integer, 3);
    assert_int_equal(steps_trained("wild", flags), 0);
}

TEST(an_axis_that_has_no_effect_is_warned_of_once) {
    const char *warning = "train.momentum has no effect";
    const char *idle = command("idle", "--set sweep.train.momentum=0,0.9");
    Outcome outcome = run_command("%s --dry-run", idle);
    check_failure(outcome, 0, warning);
    assert_null(strstr(strstr(outcome.err, warning) + 1, warning));
    outcome = run_command("%s --dry-run --set train.optimizer=sgd", idle);
    assert_int_equal(outcome.status, 0);
    assert_null(strstr(outcome.err, warning));
}

TEST(the_others_go_on_past_busy_and_damaged_runs) {
    steps_trained("mixed", "");
    const SweepRun *runs = listing_of("mixed").runs;
    run_ok("rm -r %s/* %s/" RUN_RESUME " %s", runs[0].folder, runs[1].folder, runs[2].folder);
    Lock lock;
    assert_ok(lock_take(&test_arena, runs[0].folder, &lock, &test_error));
    Outcome outcome = run_command("%s", command("mixed", ""));
    lock_release(&lock);
    check_failure(outcome, 2, test_format("%s is busy", runs[0].name));
    assert_int_equal(state_of(runs[0].folder).status, RUN_PENDING);
    assert_int_equal(state_of(runs[1].folder).status, RUN_DAMAGED);
    assert_int_equal(state_of(runs[2].folder).status, RUN_FINISHED);
}

TEST(a_signal_saves_every_run_under_way) {
    pid_t process = start_command("%s", command("halt", "--set train.steps=1e12 --threads 2"));
    await_path(scratch_path("halt/" SWEEP_INDEX));
    const SweepRun *runs = listing_of("halt").runs;
    for (int i = 0; i < 2; i++) await_path(run_checkpoint_path(&test_arena, runs[i].folder, 0));
    kill(process, SIGUSR1);
    assert_int_equal(await_command(process), STATUS_STOPPED);
    for (int i = 0; i < 2; i++) assert_true(state_of(runs[i].folder).step > 0);
    assert_int_equal(state_of(runs[2].folder).status, RUN_PENDING);
}

TEST(new_intervals_are_said_to_come_too_late_for_finished_runs) {
    const char *warning = "applies only to steps still to come";
    steps_trained("late", "");
    assert_null(strstr(run_command("%s", command("late", "")).err, warning));
    for (int time = 0; time < 2; time++) /* as the runs are renamed, and after */
        assert_fails(0, warning, "%s", command("late", "--set train.eval_every=3"));
    const char *alone = test_format(TRAIN " %s --out %s", tiny_config(), scratch_path("alone"));
    assert_null(strstr(run_command("%s && %s", alone, alone).err, warning));
    assert_fails(0, warning, "%s --set train.checkpoint_every=3", alone);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(axes_are_lists_ranges_and_spacings),
        cmocka_unit_test(every_run_is_checked_first),
        cmocka_unit_test(a_run_s_identity_does_not_depend_on_how_it_was_asked_for),
        cmocka_unit_test(each_run_is_as_if_trained_alone),
        cmocka_unit_test(an_edited_sweep_does_only_what_is_missing),
        cmocka_unit_test(more_steps_extend_a_sweep_unless_they_are_an_axis),
        cmocka_unit_test(more_steps_extend_a_sweep_on_rows_with_classes),
        cmocka_unit_test(shards_and_rivals_share_the_runs_out),
        cmocka_unit_test(the_others_go_on_past_a_diverged_run),
        cmocka_unit_test(an_axis_that_has_no_effect_is_warned_of_once),
        cmocka_unit_test(the_others_go_on_past_busy_and_damaged_runs),
        cmocka_unit_test(a_signal_saves_every_run_under_way),
        cmocka_unit_test(new_intervals_are_said_to_come_too_late_for_finished_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
