/* `sweep`, `timeline` and --over on real folders of tiny runs. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/run/folder.h"
#include "tests/support/circuit_case.h"

static const char *train_sweep(const char *name, const char *axes, const char *flags) {
    const char *config = scratch_file(
        "sweep.toml", test_format("[model]\nn_heads = 2\nd_model = 8\nd_head = 4\nn_ctx = 6\n"
                                  "[task]\nname = 'induction'\nd_vocab = 5\n"
                                  "[train]\noptimizer = 'sgd'\nsteps = 20\nbatch_size = "
                                  "4\neval_every = 1\ncheckpoint_every = 10\n"
                                  "[sweep]\n%s\n",
                                  axes));
    Outcome outcome =
        run_command(TRAIN " %s --quiet --out %s %s", config, scratch_path(name), flags);
    require(outcome.status <= 1, "%s", outcome.err); /* a run may diverge */
    return scratch_path(name);
}

static const char *run_folder(const char *sweep, size_t index) {
    const Value *run = value_get(json_of("sweep %s --metrics-only", sweep), "runs")->items[index];
    return path_join(&test_arena, sweep, json_text(run, "name"));
}

static size_t count_lines(const char *text) {
    size_t count = 0;
    for (; *text; text++) count += *text == '\n';
    return count;
}

/* Puts a cliff in a run's loss curve; at step 0 there is none. */
static void plant_curve(const char *folder, int cliff) {
    FILE *file = fopen(path_join(&test_arena, folder, RUN_METRICS), "w");
    require(file, "cannot write in %s", folder);
    fputs("step,eval_loss,optimal_loss\n", file);
    for (int step = 0; step <= 20; step++) fprintf(file, "%d,%d,0.5\n", step, step < cliff ? 2 : 1);
    assert_int_equal(fclose(file), 0);
}

TEST(a_run_that_did_not_learn_counts_as_never) {
    const char *sweep = train_sweep("planted", "model.n_layers = [1, 2]\nseed = [0, 1, 2]", "");
    static const int CLIFFS[] = {0, 9, 0, 7, 0, 12};
    for (size_t r = 0; r < COUNT_OF(CLIFFS); r++) plant_curve(run_folder(sweep, r), CLIFFS[r]);
    const Value *found = json_of("sweep %s", sweep), *runs = value_get(found, "runs");
    for (size_t r = 0; r < COUNT_OF(CLIFFS); r++)
        if (CLIFFS[r])
            assert_close(json_field(runs->items[r], "transition_step"), CLIFFS[r] - 0.5, 1e-12);
        else
            assert_int_equal(value_get(runs->items[r], "transition_step")->type, VALUE_NULL);
    const Value *one = json_row(found, "settings", "setting", "model.n_layers=1");
    const Value *two = json_row(found, "settings", "setting", "model.n_layers=2");
    assert_int_equal(value_get(one, "transition_step_median")->type, VALUE_NULL);
    assert_close(json_field(one, "without_transition"), 2, 0);
    assert_close(json_field(two, "transition_step_median"), 11.5,
                 1e-12); /* not 9, the mean of two */
    assert_close(json_field(two, "excess_loss_median"), 0.5, 0);
    assert_contains(run_ok(ANALYZE " timeline %s", run_folder(sweep, 0)), "no phase transition");
    assert_string_equal(run_ok(ANALYZE " sweep %s --csv --threads 1", sweep),
                        run_ok(ANALYZE " sweep %s --csv --threads 3", sweep));
}

/* With 5 outputs, an even guess costs 1.609 nats. */
static void plant_decay(const char *folder, double first, double last, const char *optimal) {
    FILE *file = fopen(path_join(&test_arena, folder, RUN_METRICS), "w");
    require(file, "cannot write in %s", folder);
    fprintf(file, "step,eval_loss,optimal_loss\n0,%g,%s\n", first, optimal);
    for (int step = 1; step <= 20; step++)
        fprintf(file, "%d,%.9g,%s\n", step, last + (1.5 - last) * pow(0.5, step), optimal);
    assert_int_equal(fclose(file), 0);
}

TEST(a_run_that_learnt_with_no_plateau_is_not_later_than_the_others) {
    const char *sweep = train_sweep("smooth", "train.lr = [0.1, 0.2, 0.3, 0.4]", "");
    plant_decay(run_folder(sweep, 0), 1.5, 0.5, "0.5");
    plant_decay(run_folder(sweep, 1), 80, 1.45, "0.5"); /* a large fall, and nothing learnt */
    plant_decay(run_folder(sweep, 2), 1.5, 1.2, "");    /* perhaps all that can be learnt */
    plant_curve(run_folder(sweep, 3), 9);
    const char *text = run_ok(ANALYZE " sweep %s --metrics-only", sweep);
    for (int r = 0; r < 4; r++) {
        const char *line = strstr(text, test_format("train.lr=0.%d ", r + 1));
        require(line, "setting %d is missing", r);
        const char *never = strstr(line, "never");
        assert_int_equal(never && never < strchr(line, '\n'), r == 1);
        const char *doubt = strstr(line, "cannot tell");
        assert_int_equal(doubt && doubt < strchr(line, '\n'), r == 2);
    }
    const Value *runs = value_get(json_of("sweep %s --formed 'excess_loss<0.375'", sweep), "runs");
    assert_close(json_field(runs->items[0], "learnt_step"), 1, 1e-6);
    assert_close(json_field(runs->items[0], "formation_step"), 1.5, 1e-6);
    static const ValueType KNOWN[] = {VALUE_BOOL, VALUE_BOOL, VALUE_NULL, VALUE_BOOL};
    for (size_t r = 0; r < COUNT_OF(KNOWN); r++) {
        assert_int_equal(value_get(runs->items[r], "formed")->type, KNOWN[r]);
        assert_int_equal(value_get(runs->items[r], "learnt")->type, KNOWN[r]);
    }
}

TEST(diverged_pending_and_outside_runs_are_shown_and_not_pooled) {
    train_sweep("mixed", "train.lr = [0.01, 1e30]\nseed = [0, 1]", "");
    const char *sweep = train_sweep("mixed", "train.lr = [0.01, 1e30]\nseed = [1, 2]", "");
    run_ok("rm -r '%s'", run_folder(sweep, 1));
    const Value *found = json_of("sweep %s", sweep), *runs = value_get(found, "runs");
    assert_int_equal(runs->count, 6);
    static const char *const STATUSES[] = {"finished", "pending", "diverged", "diverged"};
    for (size_t r = 0; r < runs->count; r++) {
        assert_int_equal(value_get(runs->items[r], "in_grid")->boolean, r < 4);
        if (r < 4) assert_string_equal(json_text(runs->items[r], "status"), STATUSES[r]);
    }
    const Value *const *settings = (const Value *const *)value_get(found, "settings")->items;
    assert_close(json_field(settings[0], "runs"), 2, 0);
    assert_close(json_field(settings[0], "final_loss_median"),
                 json_field(runs->items[0], "final_loss"), 0);
    assert_close(json_field(settings[1], "diverged"), 2, 0);
    assert_int_equal(value_get(settings[1], "final_loss_median")->type, VALUE_NULL);
    assert_contains(run_ok(ANALYZE " eval %s --over runs --table scalars", sweep), "pending");
}

TEST(one_unreadable_run_does_not_stop_the_others) {
    const char *sweep = train_sweep("broken", "seed = [0, 1]", "");
    run_ok("echo rubbish > '%s/" RUN_MODEL "'", run_folder(sweep, 0));
    const Value *runs = value_get(json_of("sweep %s", sweep), "runs");
    assert_contains(json_text(runs->items[0], "problem"), RUN_MODEL);
    assert_true(json_field(runs->items[1], "previous_token") > 0);
    Outcome outcome = run_command(ANALYZE " heads %s --over runs", sweep);
    assert_int_equal(outcome.status, 0);
    assert_contains(outcome.err, "1 of 2 models");
    assert_contains(outcome.out, ",problem\n");
}

TEST(tables_over_checkpoints_and_runs_are_each_models_own) {
    const char *sweep = train_sweep("over", "model.n_layers = [1, 2]", ""),
               *run = run_folder(sweep, 1);
    const char *middle = run_checkpoint_path(&test_arena, run, 10);
    const Value *alone = value_get(json_of("heads '%s' --rows 16", middle), "heads")->items[3];
    const Value *stacked =
        value_get(json_of("heads '%s' --rows 16 --over checkpoints", run), "heads");
    assert_int_equal(stacked->count, 3 * 4);
    assert_close(json_field(stacked->items[7], "step"), 10, 0);
    assert_close(json_field(stacked->items[7], "induction"), json_field(alone, "induction"), 0);

    const Value *timeline = value_get(json_of("timeline '%s' --rows 16", run), "timeline");
    int matched = 0;
    for (size_t i = 0; i < timeline->count; i++) {
        const Value *row = timeline->items[i], *same = value_get(alone, json_text(row, "measure"));
        if (json_field(row, "step") != 10 || !same || strcmp(json_text(row, "head"), "L1H1") != 0)
            continue;
        assert_close(json_field(row, "value"), same->number, 0);
        matched++;
    }
    assert_true(matched >= 7);

    const char *csv = run_ok(ANALYZE " heads %s --over runs --rows 16", sweep);
    assert_contains(csv, "run,model.n_layers,in_grid,status,step,name,");
    assert_int_equal(count_lines(csv), 1 + 2 + 4);
    assert_int_equal(count_lines(run_ok(ANALYZE " heads %s --over checkpoints --rows 16", sweep)),
                     1 + 3 * (2 + 4));
    assert_contains(run_ok(ANALYZE " timeline %s --over runs --rows 16", sweep),
                    "status,step,measure");
}

TEST(the_wrong_kind_of_path_is_refused_with_the_way_out) {
    const char *sweep = train_sweep("over", "model.n_layers = [1, 2]", ""),
               *run = run_folder(sweep, 0);
    const char *cases[][2] = {
        {test_format("timeline %s", sweep), "use the sweep command"},
        {test_format("sweep '%s'", run), "use the timeline command"},
        {test_format("timeline '%s/" RUN_MODEL "'", run), "not a run folder"},
        {test_format("timeline '%s' --metric eval_los", run), "did you mean eval_loss"},
        {test_format("sweep %s --metric eval_los", sweep), "did you mean eval_loss"},
        {test_format("timeline '%s' --formed induction", run), "in quotes"},
        {test_format("timeline '%s' --formed 'inducton>1'", run), "did you mean induction"},
        {test_format("sweep %s --formed 'acuracy>1'", sweep), "did you mean accuracy"},
        {test_format("sweep %s --formed 'self>1' --metrics-only", sweep), "leave out"},
        {test_format("heads '%s' --over runs", run), "needs a sweep folder"},
        {test_format("circuits %s --over runs --heads L5H0", sweep), "no head L5H0"},
        {test_format("circuits %s --over runs --save %s", sweep, scratch_path("x.safetensors")),
         "keep one"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Outcome outcome = run_command(ANALYZE " %s", cases[i][0]);
        assert_contains(outcome.err, cases[i][1]);
        assert_int_equal(outcome.status, STATUS_BAD_INPUT);
    }
}

TEST(metrics_that_are_cut_short_or_lost_come_from_the_commit) {
    const char *sweep = train_sweep("cut", "seed = [0, 1, 2]", "");
    const char *whole = run_ok(ANALYZE " sweep %s --csv", sweep);
    run_ok("cd '%s' && head -n 4 " RUN_METRICS " > cut && mv cut " RUN_METRICS,
           run_folder(sweep, 0));
    run_ok("rm '%s/" RUN_METRICS "'", run_folder(sweep, 1));
    run_ok("cd '%s' && sed -n 's/^5,/21,/p' " RUN_METRICS " > more && cat more >> " RUN_METRICS,
           run_folder(sweep, 2));
    assert_string_equal(run_ok(ANALYZE " sweep %s --csv", sweep), whole);
}

TEST(only_runs_of_the_grids_length_are_pooled) {
    const char *sweep = train_sweep("lengths", "seed = [0, 1]", ""), *longer = run_folder(sweep, 0);
    const char *shorter = run_folder(sweep, 1);
    run_ok(TRAIN " '%s/" RUN_CONFIG "' --out '%s' --set train.steps=40", longer, longer);
    const Value *found = json_of("sweep %s", sweep), *runs = value_get(found, "runs");
    assert_close(json_field(found, "outside_grid"), 1, 0);
    assert_close(json_field(value_get(found, "settings")->items[0], "final_loss_median"),
                 json_field(runs->items[1], "final_loss"), 0);
    assert_contains(run_ok(ANALYZE " sweep %s", sweep), path_name(longer));
    assert_contains(run_ok(ANALYZE " eval %s --over runs --table scalars", sweep),
                    "false,finished,40");

    /* As an extension leaves a run if it is killed just after renaming it. */
    train_sweep("lengths", "seed = [0, 1]", "--set train.steps=30 --shard 0/999999999");
    run_ok("mv '%s' '%s'", shorter, run_folder(sweep, 1));
    runs = value_get(json_of("sweep %s", sweep), "runs");
    assert_string_equal(json_text(runs->items[1], "status"), "unfinished");
}

TEST(a_timeline_without_its_data_says_what_it_left_out) {
    const char *rows = scratch_file("rows.txt", "3 1 2 1\n2 2 0 1\n"), *run = scratch_path("moved");
    run_ok(TRAIN " %s --out %s",
           scratch_file(
               "moved.toml",
               "model.n_ctx = 4\ntrain.steps = 2\ntask = {name = 'file', path = 'rows.txt'}\n"),
           run);
    assert_null(value_get(json_of("timeline %s", run), "warnings"));
    run_ok("rm %s", rows);
    assert_contains(value_get(json_of("timeline %s", run), "warnings")->items[0]->string,
                    "rows.txt");
    assert_contains(run_ok(ANALYZE " timeline %s", run), "roles were not measured");
    assert_contains(run_ok(ANALYZE " report %s -o %s.html", run, run), "rows.txt");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_that_did_not_learn_counts_as_never),
        cmocka_unit_test(a_run_that_learnt_with_no_plateau_is_not_later_than_the_others),
        cmocka_unit_test(diverged_pending_and_outside_runs_are_shown_and_not_pooled),
        cmocka_unit_test(one_unreadable_run_does_not_stop_the_others),
        cmocka_unit_test(tables_over_checkpoints_and_runs_are_each_models_own),
        cmocka_unit_test(the_wrong_kind_of_path_is_refused_with_the_way_out),
        cmocka_unit_test(metrics_that_are_cut_short_or_lost_come_from_the_commit),
        cmocka_unit_test(only_runs_of_the_grids_length_are_pooled),
        cmocka_unit_test(a_timeline_without_its_data_says_what_it_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
