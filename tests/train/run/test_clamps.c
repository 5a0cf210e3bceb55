/* Clamps through both programs. */
#include <math.h>
#include <string.h>

#include "tests/support/analysis.h"
#include "tests/support/runs.h"

#define PREVIOUS "{heads = 'L0H0', pattern = 's == d - 1'}"
#define MATCH "{heads = 'L1H0', pattern = '9*(tok[s-1] == tok[d])'}"
#define SILENT "{heads = 'L1H1', silence = true}"

/* `model` are further lines of that table. */
static const char *config_with(const char *model) {
    return scratch_file(
        "clamp.toml",
        test_format("[task]\nname = 'induction'\nd_vocab = 6\n[train]\nsteps = 60\n"
                    "lr = 0.02\nbatch_size = 8\neval_rows = 32\n[model]\nd_model = 8\n"
                    "n_ctx = 10\nnormalization = 'layernorm'\n%s\n",
                    model));
}

static const char *trained(const char *name, const char *model) {
    run_ok(TRAIN " %s --out %s --quiet", config_with(model), scratch_path(name));
    return scratch_path(name);
}

static Checkpoint model_of(const char *run) {
    Checkpoint model;
    assert_ok(checkpoint_read(&test_arena, test_format("%s/" RUN_MODEL, run), &model, &test_error));
    return model;
}

static const char *clamped_run(void) {
    return trained("clamped", "clamp = [" PREVIOUS ", " MATCH ", " SILENT "]");
}

TEST(silence_is_the_same_as_w_o_frozen_at_zero) {
    Checkpoint silent = model_of(trained("silent", "clamp = [{heads = 'L0H1', silence = true}]"));
    Checkpoint frozen = model_of(
        trained("frozen", "freeze = 'L0H1.W_O'\ninit = [{tensors = 'L0H1.W_O', with = 'zero'}]"));
    for (size_t p = 0; p < silent.layout.n_portions; p++) {
        const Portion *portion = &silent.layout.portions[p];
        bool is_zeroed = portion->tensor->kind == TENSOR_W_O && portion->tensor->layer == 0 &&
                         portion->head == 1;
        for (size_t i = portion->offset; i < portion->offset + portion->count; i++)
            assert_true(frozen.weights[i] == (is_zeroed ? 0 : silent.weights[i]));
    }
}

TEST(the_analyzer_runs_the_model_that_was_trained) {
    const char *run = clamped_run();
    const Value *eval = analyze_json(test_format("eval %s --rows 32", run));
    assert_close(json_field(eval, "loss"),
                 json_field(analyze_json(test_format("info %s", run)), "eval_loss"), 1e-5);
    assert_string_equal(value_get(eval, "clamps")->string,
                        "L0H0 attends by s == d - 1; L1H0 attends by 9*(tok[s-1] == tok[d]); L1H1 "
                        "is silent");
    assert_true(json_field(analyze_json(test_format("paths %s --rows 8", run)),
                           "reconstruction_error") < 1e-9);

    Checkpoint saved = model_of(run);
    Model model;
    assert_ok(model_create(&test_arena, &saved.layout, saved.weights, &model, &test_error));
    const Cache *cache = run_row(&model, (int32_t[]){1, 2, 1}, 3);
    const double previous[] = {1, 0, 0, 1, 0, 0, 0, 1, 0};
    assert_memory_equal(cache->heads[0].pattern, previous, sizeof previous);
    assert_close(cache->heads[2].pattern[7], exp(9) / (exp(9) + 2), 1e-12);
    for (int i = 0; i < 3 * 8; i++) assert_true(cache->heads[3].result[i] == 0);
}

TEST(analyses_of_weights_leave_out_what_a_clamp_replaces) {
    const char *run = clamped_run();
    const Value *circuits = analyze_json(test_format("circuits %s --rows 8", run));
    const Value *heads = value_get(circuits, "heads");
    assert_true(json_field(heads->items[0], "qk_size") == 0);
    assert_true(json_field(heads->items[1], "qk_size") > 0);
    assert_true(json_field(heads->items[3], "ov_size") == 0);
    assert_null(value_get(circuits, "skip_trigrams"));
    assert_int_equal(
        value_get(analyze_json(test_format("scores %s --rows 8", run)), "heads")->count, 2);
    assert_fails(2, "model.clamp", ANALYZE " scores %s --heads L0H0", run);
    assert_fails(2, "model.clamp", ANALYZE " circuits %s --trigram 1,2,3", run);
    assert_fails(2, "model.clamp", ANALYZE " export %s -o %s", run, scratch_path("out"));
    const char *const others[] = {"attention", "composition", "heads", "ablate", "explain"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_contains(run_ok(ANALYZE " %s %s --rows 16", others[i], run), "L1H1 is silent");
}

TEST(only_a_clamped_file_is_format_2_and_a_branch_has_its_own_clamps) {
    const char *run = clamped_run();
    assert_contains(read_whole(test_format("%s/" RUN_MODEL, run)).data + 8,
                    "\"headlight_format\":\"2\"");
    Outcome branch =
        run_command(TRAIN " %s --out %s", config_with(test_format("init_from = '%s'", run)),
                    scratch_path("branch"));
    assert_contains(branch.err, "which this run releases");
    assert_null(model_of(scratch_path("branch")).layout.spec.clamps);
    assert_contains(read_whole(scratch_path("branch/" RUN_MODEL)).data + 8,
                    "\"headlight_format\":\"1\"");
}

TEST(bad_clamps_are_refused) {
    const char *const cases[][2] = {
        {"'L0H0'", "must be a list"},
        {"['L0H0']", "entry 1: it must be a table"},
        {"[{heads = 'L0H0'}]", "either pattern = RULE or silence = true"},
        {"[{heads = 'L0H0', pattern = '0', silence = true}]", "either pattern"},
        {"[{head = 'L0H0', silence = true}]", "unknown key head"},
        {"[{silence = true}]", "heads must name some"},
        {"[" SILENT ", {heads = ['L0', 'L2H0'], silence = true}]", "entry 2: \"L2H0\" matches no"},
        {"[{heads = 'L0H0', pattern = 's = d'}]", "pattern, column 3"},
        {"[{heads = 'L0H0', pattern = 'd % tok[s]'}]", "may not be finite"},
        {"[{heads = 'L0H0', pattern = '1e308*d'}]", "may not be finite"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(2, cases[i][1], TRAIN " %s --dry-run",
                     config_with(test_format("clamp = %s", cases[i][0])));
    run_ok(TRAIN " %s --dry-run",
           config_with("clamp = [{heads = 'L0', pattern = 'd % max(1, tok[s])'}]"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(silence_is_the_same_as_w_o_frozen_at_zero),
        cmocka_unit_test(the_analyzer_runs_the_model_that_was_trained),
        cmocka_unit_test(analyses_of_weights_leave_out_what_a_clamp_replaces),
        cmocka_unit_test(only_a_clamped_file_is_format_2_and_a_branch_has_its_own_clamps),
        cmocka_unit_test(bad_clamps_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
