/* Phases, and the norms in metrics.csv. */
#include <math.h>
#include <string.h>

#include "common/run/metrics.h"
#include "tests/support/analysis.h"
#include "tests/support/runs.h"

#define PREVIOUS "model.clamp = [{heads = 'L0H0', pattern = 's == d - 1'}]\n"

/* TINY_RUN, with a checkpoint at every step, and then `more`. */
static const char *config_with(const char *more) {
    return scratch_file("phases.toml", test_format(TINY_RUN "checkpoint_every = 1\n%s", more));
}

static const char *trained(const char *name, const char *more, const char *flags) {
    run_ok(TRAIN " %s --out %s --quiet %s", config_with(more), scratch_path(name), flags);
    return scratch_path(name);
}

static Checkpoint at_step(const char *run, int64_t step) {
    Checkpoint model;
    assert_ok(checkpoint_read(&test_arena, run_checkpoint_path(&test_arena, run, step), &model,
                              &test_error));
    return model;
}

static const double *column_of(const char *run, const char *name) {
    Metrics metrics = metrics_in(run);
    require(metrics_column(&metrics, name), "%s has no column %s", run, name);
    return metrics_column(&metrics, name);
}

static const char *plain_run(void) {
    return trained("plain", "", "");
}

TEST(a_phase_that_changes_nothing_gives_the_same_files) {
    const char *same = trained("same", "[[phase]]\nfrom_step = 7\ntrain.lr = 0.01\n", "");
    const char *const files[] = {RUN_MODEL, RUN_METRICS};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_true(same_contents(test_format("%s/%s", same, files[i]),
                                  test_format("%s/%s", plain_run(), files[i])));
}

TEST(each_kind_of_change_starts_with_the_update_from_its_step) {
    const char *const changes[] = {
        "train.lr = 0.02",       "train.batch_size = 5",           "seed = 1",
        "task.d_vocab = 3",      "task.name = 'bigram'",           PREVIOUS,
        "model.freeze = 'L0H1'", "model.positions = 'shortformer'"};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        const char *run = trained(test_format("change%zu", i),
                                  test_format("[[phase]]\nfrom_step = 7\n%s\n", changes[i]), "");
        assert_int_equal(at_step(run, 7).hash, at_step(plain_run(), 7).hash);
        assert_int_not_equal(at_step(run, 8).hash, at_step(plain_run(), 8).hash);
        /* The analyzer finds the phase's model and task in the weights file. */
        assert_close(json_field(analyze_json(test_format("eval %s --rows 8", run)), "loss"),
                     column_of(run, "eval_loss")[4], 1e-5);
    }
}

#define CURRICULUM                                                                                 \
    "[[phase]]\nfrom_step = 0\nmodel.freeze = 'W_E'\n" PREVIOUS                                    \
    "[[phase]]\nfrom_step = 7\nmodel.freeze = []\ntask.name = 'bigram'\ntrain.batch_size = 6\n"    \
    "[[phase]]\nfrom_step = 12\nmodel.clamp = []\ntrain.lr = 0.003\n"

TEST(phases_add_up_and_checkpoints_record_those_in_force) {
    const char *run = trained("curriculum", CURRICULUM, "");
    assert_true(at_step(run, 7).weights[0] == at_step(run, 0).weights[0]);
    assert_true(at_step(run, 20).weights[0] != at_step(run, 0).weights[0]);
    assert_non_null(at_step(run, 11).layout.spec.clamps);
    assert_null(at_step(run, 12).layout.spec.clamps);
    assert_contains(at_step(run, 6).labels.task, "induction");
    assert_contains(at_step(run, 20).labels.task, "bigram");
    assert_true(column_of(run, "lr")[2] == 0.01 && column_of(run, "lr")[3] == 0.003);
    const double *of_class = column_of(run, "eval_loss_seen");
    assert_true(isfinite(of_class[1]) && isnan(of_class[2]));

    run_ok(TRAIN " %s/" RUN_CONFIG " --out %s --quiet", run, scratch_path("again"));
    assert_same_tree(run, scratch_path("again"));
    assert_fails(2, "phase.2.train.lr was 0.003 and is now 0.004; choose",
                 TRAIN " %s --out %s --set phase.2.train.lr=0.004", config_with(CURRICULUM), run);
    assert_fails(2, "phase.0.from_step was 0 and is now unset", TRAIN " %s --out %s",
                 config_with(""), run);
}

/* Under a constant rate a finished run goes on when its steps grow, by the path of any resume. */
TEST(a_run_resumes_before_on_and_after_a_phase_s_start) {
    const char *flags = "--set train.eval_every=1", *whole = trained("whole", CURRICULUM, flags);
    const int stops[] = {6, 7, 8, 11, 12, 13};
    for (size_t i = 0; i < COUNT_OF(stops); i++) {
        const char *name = test_format("stop%d", stops[i]);
        trained(name, CURRICULUM, test_format("%s --set train.steps=%d", flags, stops[i]));
        assert_same_tree(whole, trained(name, CURRICULUM, flags));
    }
}

TEST(a_run_with_phases_survives_kills) {
    assert_survives_kills(test_format(TRAIN " %s --quiet", config_with(CURRICULUM)), 6);
}

TEST(phases_are_swept_by_their_dotted_names) {
    const char *more =
        "[[phase]]\nfrom_step = 1\ntrain.lr = 0.02\n[sweep]\n"
        "phase.0.from_step = {from = 7, to = 9, step = 2}\nphase.0.train.lr = [0.02, 0.03]\n";
    const char *json =
        run_ok(TRAIN " %s --out %s --json", config_with(more), scratch_path("sweep"));
    const Value *runs = json_member(json, "runs");
    assert_int_equal(runs->count, 4);
    json = run_ok(TRAIN " %s --out %s --json --set train.steps=21", config_with(more),
                  scratch_path("sweep"));
    assert_int_equal(json_member(json, "steps_trained")->integer, 4);
    const char *first = scratch_path(
        test_format("sweep/%s", value_get(json_member(json, "runs")->items[0], "name")->string));
    assert_int_equal(
        at_step(first, 20).hash,
        at_step(trained("one", "[[phase]]\nfrom_step = 7\ntrain.lr = 0.02\n", ""), 20).hash);
}

TEST(rows_that_an_earlier_phase_trained_on_are_not_held_out) {
    scratch_file("a.txt", "0 2 1\n2 1 0\n");
    scratch_file("b.txt", "1 1 2\n0 0 1\n");
    scratch_file("c.txt", "2 2 2\n1 0 1\n");
    const char *form =
        "[model]\nn_ctx = 3\n[train]\nsteps = 4\n[task]\nname = 'file'\npath = 'a.txt'\n"
        "[[phase]]\nfrom_step = 2\ntask.path = 'b.txt'\ntask.held_out_path = '%s.txt'\n";
    for (int seen = 0; seen < 2; seen++) {
        const char *config = scratch_file("files.toml", test_format(form, seen ? "a" : "c"));
        const char *run = scratch_path(seen ? "seen" : "unseen");
        const char *json = run_ok(TRAIN " %s --out %s --json", config, run);
        assert_true(json_member(json, "eval_overlap")->number == seen);
        const Value *eval = analyze_json(test_format("eval %s", run));
        assert_contains(value_get(eval, "data")->string, seen ? "100% of them" : "held-out");
        assert_close(json_field(eval, "loss"), json_member(json, "eval_loss")->number, 1e-5);
        assert_contains(run_ok(TRAIN " %s --out %s", config, run), "already finished");
    }
}

TEST(every_phase_is_checked_before_training) {
    const char *const cases[][2] = {
        {"[[phase]]\ntrain.lr = 1", "phase.0.from_step is missing"},
        {"[[phase]]", "must be a table with from_step"},
        {"[phase]\nfrom_step = 3", "write each phase under [[phase]]"},
        {"[[phase]]\nfrom_step = -1", "phase.0.from_step must be an integer"},
        {"[[phase]]\nfrom_step = 5\n[[phase]]\nfrom_step = 4", "list them in order"},
        {"[[phase]]\nfrom_step = 5\nlr = 1", "unknown key lr; did you mean train.lr?"},
        {"[[phase]]\nfrom_step = 5\ntrain.steps = 9", "train.steps is of the whole run"},
        {"[[phase]]\nfrom_step = 5\nmodel.d_model = 4", "phase.0: it would reshape embed.W_E"},
        {"[[phase]]\nfrom_step = 5\nmodel.smeared_keys = true", "would add blocks.0.attn.smear"},
        {"[[phase]]\nfrom_step = 5\ntask.d_vocab = 9", "phase.0: the task has 9 tokens"},
        {"[[phase]]\nfrom_step = 5\nmodel.freeze = 'L4H0'", "phase.0: model.freeze"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(2, cases[i][1], TRAIN " %s --out %s", config_with(cases[i][0]),
                     scratch_path("never"));
    assert_false(path_exists(scratch_path("never")));
    assert_contains(
        run_command(TRAIN " %s --dry-run", config_with("[[phase]]\nfrom_step = 21")).err,
        "never begins");
}

/* Under plain SGD an update is the rate times the gradient. */
TEST(the_norms_are_those_of_the_gradient_and_the_weights) {
    const char *run = trained("sgd", "optimizer = 'sgd'\n", "--set model.freeze=L0H1");
    Checkpoint before = at_step(run, 5), after = at_step(run, 6);
    double moved = 0, squares = 0;
    for (size_t i = 0; i < before.layout.n_params; i++) {
        moved += pow(after.weights[i] - before.weights[i], 2);
        squares += pow(before.weights[i], 2);
    }
    assert_close(column_of(run, "grad_norm")[1], sqrt(moved) / 0.01, 1e-4);
    assert_close(column_of(run, "weight_norm")[1], sqrt(squares), 1e-7);
}

/* One row, whose classes a phase changes at step 2. */
static const char *config_with_classes(const char *later) {
    const char *form = "{\"tokens\": [0, 2, 1], \"classes\": \"%s\"}\n";
    scratch_file("first.jsonl", test_format(form, "early"));
    scratch_file("second.jsonl", test_format(form, later));
    return scratch_file("classes.toml",
                        "model.n_ctx = 3\ntrain = {steps = 4, checkpoint_every = 1}\n"
                        "task = {name = 'file', path = 'first.jsonl'}\n"
                        "[[phase]]\nfrom_step = 2\ntask.path = 'second.jsonl'\n");
}

TEST(a_checkpoint_has_the_classes_of_its_step) {
    const char *run = scratch_path("classes");
    run_ok(TRAIN " %s --out %s", config_with_classes("late"), run);
    for (int step = 1; step <= 2; step++)
        assert_contains(run_ok(ANALYZE " eval %s --table by_class",
                               run_checkpoint_path(&test_arena, run, step)),
                        step < 2 ? "early" : "late");
}

TEST(a_phase_of_bare_ids_is_analysed_under_the_model_s_names) {
    scratch_file("book.txt", test_repeat("abcd", 30));
    const char *config = scratch_file(
        "named.toml", "model.n_ctx = 4\ntrain = {steps = 4, eval_rows = 8}\n"
                      "task = {name = 'text', path = 'book.txt'}\n[[phase]]\nfrom_step = 2\n"
                      "task = {name = 'induction', d_vocab = 4}\n");
    const char *run = scratch_path("named");
    double loss =
        json_member(run_ok(TRAIN " %s --out %s --json", config, run), "eval_loss")->number;
    const char *const flags[] = {"", "--set task.d_vocab=4"};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        assert_close(
            json_field(analyze_json(test_format("eval %s --rows 8 %s", run, flags[i])), "loss"),
            loss, 1e-5);
}

TEST(a_run_does_not_resume_once_a_phase_s_classes_change) {
    const char *flags = test_format("--out %s --set train.eval_every=1", scratch_path("reclassed"));
    run_ok(TRAIN " %s %s", config_with_classes("late"), flags);
    assert_fails(2, "or their classes", TRAIN " %s %s --set train.steps=6",
                 config_with_classes("other"), flags);
    run_ok(TRAIN " %s %s --set train.steps=6", config_with_classes("late"), flags);
}

TEST(sample_shows_the_rows_of_the_first_step) {
    const char *plain = run_ok(TRAIN " sample %s -n 6 --set task.name=bigram --set seed=3 "
                                     "--set train.batch_size=2",
                               tiny_config());
    const char *phases = "[[phase]]\nfrom_step = 0\ntask.name = 'bigram'\nseed = 3\n"
                         "train.batch_size = 2\n[[phase]]\nfrom_step = 5\ntrain.lr = 0.1\n"
                         "[[phase]]\nfrom_step = 9\ntask.d_vocab = 3\n";
    Outcome shown = run_command(TRAIN " sample %s -n 6", config_with(phases));
    assert_string_equal(shown.out, plain);
    assert_string_equal(shown.err,
                        "these rows are of the task at step 0; phase.2 changes it at step 9\n");
    const char *const files[] = {"first.jsonl", "second.jsonl"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_fails(2, "the task's own data",
                     TRAIN " sample %s --set phase.0.from_step=0 --save %s",
                     config_with_classes("late"), scratch_path(files[i]));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_phase_that_changes_nothing_gives_the_same_files),
        cmocka_unit_test(each_kind_of_change_starts_with_the_update_from_its_step),
        cmocka_unit_test(phases_add_up_and_checkpoints_record_those_in_force),
        cmocka_unit_test(a_run_resumes_before_on_and_after_a_phase_s_start),
        cmocka_unit_test(a_run_with_phases_survives_kills),
        cmocka_unit_test(phases_are_swept_by_their_dotted_names),
        cmocka_unit_test(rows_that_an_earlier_phase_trained_on_are_not_held_out),
        cmocka_unit_test(every_phase_is_checked_before_training),
        cmocka_unit_test(the_norms_are_those_of_the_gradient_and_the_weights),
        cmocka_unit_test(a_checkpoint_has_the_classes_of_its_step),
        cmocka_unit_test(a_phase_of_bare_ids_is_analysed_under_the_model_s_names),
        cmocka_unit_test(a_run_does_not_resume_once_a_phase_s_classes_change),
        cmocka_unit_test(sample_shows_the_rows_of_the_first_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
