/* What one run writes and prints. */
#include <math.h>
#include <string.h>

#include "common/format/safetensors.h"
#include "common/model/checkpoint.h"
#include "common/run/commit.h"
#include "common/run/metrics.h"
#include "tests/support/runs.h"

static const char *train(const char *name, const char *flags) {
    run_ok(TRAIN " %s --out %s %s", tiny_config(), scratch_path(name), flags);
    return scratch_path(name);
}

static Checkpoint weights_at(const char *path) {
    Checkpoint checkpoint;
    assert_ok(checkpoint_read(&test_arena, path, &checkpoint, &test_error));
    return checkpoint;
}

static const char *model_of(const char *folder) {
    return path_join(&test_arena, folder, RUN_MODEL);
}

TEST(the_folder_is_the_same_on_any_number_of_threads_and_from_its_own_config) {
    const char *flags =
        "--set train.batch_size=48 --set train.schedule=cosine --set train.grad_clip=0.1";
    const char *one = train("one", test_format("%s --threads 1", flags));
    assert_same_tree(one, train("two", test_format("%s --threads 2", flags)));
    assert_same_tree(one, train("five", test_format("%s --threads 5", flags)));
    run_ok(TRAIN " %s/config.toml --out %s", one, scratch_path("again"));
    assert_same_tree(one, scratch_path("again"));
    assert_false(same_contents(model_of(one),
                               model_of(train("seed", test_format("%s --set seed=1", flags)))));
}

TEST(evaluating_more_often_changes_nothing_else) {
    const char *rare = train("rare", "--set train.eval_every=7"),
               *often = train("often", "--set train.eval_every=1 --set train.checkpoint_every=3");
    assert_true(same_contents(model_of(rare), model_of(often)));
    Metrics few = metrics_in(rare), all = metrics_in(often);
    const size_t steps[] = {0, 7, 14, 20};
    assert_int_equal(few.n_rows, COUNT_OF(steps));
    for (size_t column = 0; column < few.n_columns; column++)
        for (size_t row = 0; row < few.n_rows; row++)
            assert_close(few.values[column * few.n_rows + row],
                         all.values[column * all.n_rows + steps[row]], 0);
}

TEST(the_golden_configs_train_to_pytorch_s_losses) {
    const char **names;
    size_t count, n_cases = 0;
    assert_ok(folder_list(&test_arena, "tests/golden", &names, &count, &test_error));
    for (size_t i = 0; i < count; i++) {
        const char *folder = test_format("tests/golden/%s", names[i]),
                   *out = scratch_path(names[i]);
        if (!path_is_folder(folder)) continue;
        n_cases++;
        assert_contains(run_ok(TRAIN " %s/train.toml --out %s", folder, out),
                        "100% of the evaluation rows are also training rows");
        TensorFile expected;
        assert_ok(safetensors_read(&test_arena, test_format("%s/expected.safetensors", folder),
                                   &expected, &test_error));
        Metrics metrics = metrics_in(out);
        for (size_t step = 0; step < 10; step++) {
            double loss = stored_at(tensor_file_find(&expected, "adamw.losses"), step);
            assert_close(metrics_column(&metrics, "train_loss")[step], loss, 1e-4 * loss);
            assert_close(metrics_column(&metrics, "eval_loss")[step], loss, 1e-4 * loss);
        }
        assert_true(isnan(metrics_last(&metrics, "optimal_loss")));
    }
    assert_int_equal(n_cases, 5);
}

/* With W_U at zero the model is uniform, and with copy_prob at zero so is the task. */
TEST(metrics_match_what_is_known_in_closed_form) {
    Metrics m =
        metrics_in(train("uniform", "--set task.copy_prob=0 --set train.warmup_steps=10 "
                                    "--set 'model.init=[{tensors=\"W_U\", with=\"zero\"}]'"));
    static const char *const uniform[] = {"train_loss", "eval_loss", "optimal_loss",
                                          "eval_loss_seen", "optimal_loss_new"};
    for (size_t i = 0; i < COUNT_OF(uniform); i++)
        assert_close(metrics_column(&m, uniform[i])[0], log(5), 1e-6);
    assert_close(metrics_column(&m, "lr")[1], 0.01 * 6 / 10, 1e-12);

    m = metrics_in(train("markov", "--set task.name=markov"));
    assert_close(metrics_last(&m, "reference_loss_uniform"), log(5), 1e-8);
}

TEST(metrics_match_the_analyzer_s_float64_model) {
    const char *data = scratch_file("rows.txt", "0 1 2 3\n4 4 1\n2 0 2 0 2 1\n");
    const char *out = train("file", test_format("--set task.name=file --set task.path=%s", data));
    const char *eval = run_ok(ANALYZE " eval %s --data %s --json", out, data);
    Metrics metrics = metrics_in(out);
    assert_close(metrics_last(&metrics, "eval_loss"), json_member(eval, "loss")->number, 1e-5);
    assert_close(metrics_last(&metrics, "accuracy"), json_member(eval, "accuracy")->number, 1e-8);
    assert_null(strstr(weights_at(model_of(out)).labels.task, "rows.txt"));
}

TEST(frozen_tensors_stay_and_exempt_ones_do_not_decay) {
    /* Under SGD with W_U frozen at zero, no gradient reaches the embeddings: only decay moves them.
     */
    const char *out =
        train("frozen",
              "--set train.optimizer=sgd --set train.weight_decay=1 --set model.freeze=W_U,W_Q "
              "--set train.no_decay=W_pos --set 'model.init=[{tensors=\"W_U\", with=\"zero\"}]'");
    Checkpoint before = weights_at(run_checkpoint_path(&test_arena, out, 0)),
               after = weights_at(model_of(out));
    const struct {
        TensorKind kind;
        double factor;
    } cases[] = {{TENSOR_W_Q, 1}, {TENSOR_W_POS, 1}, {TENSOR_W_E, pow(0.99, 20)}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t at = layout_find(&after.layout, cases[i].kind, 0)->offset;
        assert_close(after.weights[at] / before.weights[at], cases[i].factor, 1e-5);
    }
}

TEST(a_batch_with_nothing_scored_makes_no_update) {
    const char *data =
        scratch_file("half.jsonl", "{\"tokens\": [1, 2], \"targets\": [-100, -100]}\n"
                                   "{\"tokens\": [1, 3], \"targets\": [-100, 2]}\n");
    const char *out = train(
        "half",
        test_format("--set task.name=file --set task.path=%s --set train.batch_size=1", data));
    Commit commit;
    assert_ok(commit_read(&test_arena, out, &commit, &test_error));
    assert_int_equal(commit.state.step, 20);
    assert_int_equal(commit.updates, 10);
}

TEST(a_branch_starts_from_its_checkpoint) {
    const char *trunk = train("trunk", ""), *fork = run_checkpoint_path(&test_arena, trunk, 10);
    const char *branch =
        train("branch", test_format("--set model.init_from=%s --set train.lr=0.1", fork));
    assert_true(weights_at(run_checkpoint_path(&test_arena, branch, 0)).hash ==
                weights_at(fork).hash);
    branch = train("tip", test_format("--set model.init_from=%s --set train.steps=0", trunk));
    assert_true(weights_at(model_of(branch)).hash == weights_at(model_of(trunk)).hash);
    assert_fails(2, "d_model", TRAIN " %s --dry-run --set model.init_from=%s --set model.d_model=4",
                 tiny_config(), trunk);
}

TEST(divergence_is_recorded_and_keeps_the_last_good_checkpoint) {
    const char *out = scratch_path("diverged");
    const char *command =
        test_format(TRAIN " %s --out %s --set train.optimizer=sgd --set train.lr=1e4 "
                          "--set train.checkpoint_every=1 --json",
                    tiny_config(), out);
    assert_fails(1, "diverged at step", "%s", command);
    RunState run = state_of(out);
    assert_int_equal(run.status, RUN_DIVERGED);
    assert_int_equal(run.step, run.diverged_at - 1);
    assert_true(same_contents(model_of(out), run_checkpoint_path(&test_arena, out, run.step)));
    assert_weights_open(out);
    Outcome again = run_command("%s", command);
    check_failure(again, 1, "diverged at step");
    assert_int_equal(json_member(again.out, "steps_trained")->integer, 0);
}

TEST(output_goes_where_it_belongs) {
    const char *out = scratch_path("said é");
    const char *dry = run_ok(TRAIN " %s --out '%s' --dry-run --json", tiny_config(), out);
    assert_int_equal(json_member(dry, "parameters")->integer,
                     5 * 8 + 6 * 8 + 4 * 64 + 4 * 8 + 8 * 5 + 5);
    assert_contains(run_ok(TRAIN " %s --out '%s' --dry-run", tiny_config(), out), "# memory ");
    assert_fails(2, "HEADLIGHT_KERNELS", "HEADLIGHT_KERNELS=z80 " TRAIN " %s --out '%s'",
                 tiny_config(), out);
    assert_false(path_exists(out));

    Outcome quiet = run_command(TRAIN " %s --out '%s' --quiet", tiny_config(), out);
    assert_true(quiet.status == 0 && !*quiet.out && !*quiet.err);
    const char *json = run_ok(TRAIN " %s --out '%s' --json", tiny_config(), out);
    Metrics metrics = metrics_in(out);
    assert_string_equal(json_member(json, "status")->string, "finished");
    assert_close(json_member(json, "eval_loss")->number, metrics_last(&metrics, "eval_loss"), 0);

    run_ok("program=$(cd $(dirname " TRAIN ") && pwd)/headlight-train; cd %s && $program tiny.toml",
           scratch_path(""));
    assert_int_equal(state_of(scratch_path("runs/tiny")).status, RUN_FINISHED);
}

static bool parse(const char *text, Metrics *metrics) {
    return metrics_parse(&test_arena, "m.csv", bytes_of(text), metrics, &test_error);
}

TEST(metrics_are_read_while_they_grow_and_refused_when_mangled) {
    Metrics metrics;
    assert_ok(parse("step,a\r\n0,\r\n5,1.5\r\n10,2.", &metrics));
    assert_int_equal(metrics.n_rows, 2);
    assert_true(isnan(metrics_column(&metrics, "a")[0]) && metrics_last(&metrics, "a") == 1.5);
    assert_refused(parse("step,a\n0,1\n5,1,2\n", &metrics),
                   "m.csv:3: this row does not have 2 cells");
    assert_refused(parse("step,a\n0,x\n", &metrics), "x is not a number");
    assert_refused(parse("step,a\n5,1\n5,1\n", &metrics), "do not rise");
    assert_refused(parse("a;b\n", &metrics), "not a table of metrics");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_folder_is_the_same_on_any_number_of_threads_and_from_its_own_config),
        cmocka_unit_test(evaluating_more_often_changes_nothing_else),
        cmocka_unit_test(the_golden_configs_train_to_pytorch_s_losses),
        cmocka_unit_test(metrics_match_what_is_known_in_closed_form),
        cmocka_unit_test(metrics_match_the_analyzer_s_float64_model),
        cmocka_unit_test(frozen_tensors_stay_and_exempt_ones_do_not_decay),
        cmocka_unit_test(a_batch_with_nothing_scored_makes_no_update),
        cmocka_unit_test(a_branch_starts_from_its_checkpoint),
        cmocka_unit_test(divergence_is_recorded_and_keeps_the_last_good_checkpoint),
        cmocka_unit_test(output_goes_where_it_belongs),
        cmocka_unit_test(metrics_are_read_while_they_grow_and_refused_when_mangled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
