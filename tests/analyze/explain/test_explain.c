#include <math.h>
#include <string.h>

#include "analyze/command/options.h"
#include "analyze/explain/explanation.h"
#include "tests/support/planted.h"
#include "tests/support/tasks.h"

enum { N_ROWS = 128 };

static const char PLANTED[] = "positions>L0H1.q,positions>L0H1.k,tokens>L0H1.v,"
                              "tokens>L1H2.q,L0H1>L1H2.k,tokens>L1H2.v,L1H2>logits";

static Subject on_induction(const TestModel *model) {
    return subject_on_task(model, test_task("name = 'induction', d_vocab = 12", PLANTED_CONTEXT),
                           N_ROWS);
}

static Findings *explain(Subject subject, ExplainOptions options) {
    Findings *out = new_findings(true);
    assert_ok(command_run(&EXPLAIN_COMMAND, NULL, &subject, &options, out, &test_error));
    return out;
}

TEST(a_planted_circuit_is_found_among_decoys_in_a_random_basis) {
    Findings *out = explain(on_induction(planted_induction()), EXPLAIN_DEFAULTS);
    assert_string_equal(text_of(out, "verdict"), "circuit");
    assert_string_equal(text_of(out, "circuit"), PLANTED);
    assert_int_equal(finding_rows(table_of(out, "heads")), 2);
    assert_string_equal(cell_of(out, "heads", "L0H1", "role").text, "previous_token");
    assert_string_equal(cell_of(out, "heads", "L1H2", "role").text, "induction");
    assert_string_equal(cell_of(out, "edges", "L0H1", "into").text, "k");
    assert_close(tensor_of(out, "circuit")->values[(3 * 5 + INTO_K) * 8 + WRITER_HEADS + 1], 1, 0);
    assert_int_equal(finding_rows(table_of(out, "groups")), 0);
    assert_close(findings_value(out, "faithfulness"), 1, 1e-6);
    assert_close(cell_of(out, "curve", "7", "faithfulness").number, 1, 1e-6);
    assert_true(cell_of(out, "curve", "6", "faithfulness").number < 0.5);
    assert_contains(sentences_of(out, "summary"), "This is induction.");
    assert_contains(sentences_of(out, "summary"), "L0H1 attends to the previous token");
}

TEST(a_circuit_of_the_users_own_is_tested) {
    Subject subject = on_induction(planted_induction());
    Findings *out = explain(subject, (ExplainOptions){NAN, .circuit = PLANTED});
    assert_close(findings_value(out, "faithfulness"), 1, 1e-6);
    assert_close(findings_value(out, "search_rows"), 0, 0);

    out = explain(
        subject,
        (ExplainOptions){
            NAN, .circuit = "positions:L0H0,tokens:L0H0,L0H0:L1H2.k,tokens:L1H2,L1H2:logits"});
    assert_string_equal(text_of(out, "verdict"), "unfaithful");
    assert_true(findings_value(out, "faithfulness") < 0.1);
    assert_null(strstr(sentences_of(out, "summary"), "induction"));
}

TEST(a_threshold_that_cuts_everything_finds_no_circuit) {
    Findings *out = explain(on_induction(planted_induction()), (ExplainOptions){.threshold = 50});
    assert_string_equal(text_of(out, "verdict"), "unfaithful");
    assert_int_equal(finding_rows(table_of(out, "edges")), 0);
    assert_contains(sentences_of(out, "summary"), "No faithful circuit");
}

TEST(heads_that_cover_for_each_other_are_a_group_without_their_lookalike) {
    TestModel *model = planted_model(2, 3);
    for (int h = 0; h < 3; h++)
        plant_lag(model, 0, h, 1), plant_copy(model, 0, h, h < 2 ? SPACE_PREVIOUS : SPACE_SPARE, 1);
    plant_match(model, 1, 0, SPACE_PREVIOUS), plant_copy(model, 1, 0, SPACE_OUTPUT, 3.5);
    Findings *out = explain(on_induction(model), EXPLAIN_DEFAULTS);
    assert_int_equal(finding_rows(table_of(out, "groups")), 1);
    assert_true(cell_of(out, "groups", "L0H0,L0H1", "change").number > 0.2);
    assert_true(cell_of(out, "groups", "L0H0,L0H1", "largest_single_change").number < 0.05);
    assert_contains(sentences_of(out, "summary"), "L0H0 and L0H1 attend to the previous token");
    assert_contains(sentences_of(out, "summary"), "L0H0 and L0H1 cover for each other");
}

TEST(an_untrained_model_gets_no_claims) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        ModelSpec spec = {2,
                          2,
                          16,
                          8,
                          PLANTED_CONTEXT,
                          12,
                          12,
                          (Normalization)(seed % 4),
                          (Positions)(seed % 5),
                          false,
                          .biases = true};
        Findings *out = explain(on_induction(random_model(spec, seed)), EXPLAIN_DEFAULTS);
        assert_string_equal(text_of(out, "verdict"), "nothing_learnt");
        assert_int_equal(
            finding_rows(table_of(out, "heads")) + finding_rows(table_of(out, "edges")), 0);
        assert_true(isnan(findings_value(out, "faithfulness")));
    }
}

TEST(copying_from_a_fixed_lag_is_not_called_induction) {
    TestModel *model = planted_model(2, 2);
    plant_lag(model, 0, 0, 1), plant_copy(model, 0, 0, SPACE_PREVIOUS, 1);
    plant_lag(model, 1, 1, 3), plant_copy(model, 1, 1, SPACE_OUTPUT, 5);
    const Task *task =
        test_task("name = 'repeat', d_vocab = 12, min_period = 4, max_period = 4", PLANTED_CONTEXT);
    Findings *out = explain(subject_on_task(model, task, N_ROWS), EXPLAIN_DEFAULTS);
    assert_string_equal(text_of(out, "circuit"),
                        "positions>L1H1.q,positions>L1H1.k,tokens>L1H1.v,L1H1>logits");
    assert_string_equal(cell_of(out, "heads", "L1H1", "role").text, "none");
    assert_contains(sentences_of(out, "summary"), "L1H1 attends to the token 3 back");
    assert_null(strstr(sentences_of(out, "summary"), "induction"));
}

TEST(the_search_does_not_see_the_test_rows) {
    TestModel *model = planted_model(1, 2);
    plant_lag(model, 0, 0, 1), plant_copy(model, 0, 0, SPACE_OUTPUT, 2);
    plant_lag(model, 0, 1, 2), plant_copy(model, 0, 1, SPACE_OUTPUT, 2);
    /* The rows for testing want one head, and the others want the other. */
    Dataset *rows = random_rows(&model->model.spec, 64, false, 0);
    Subject subject = subject_on_rows(model, rows);
    Split split;
    assert_ok(explanation_split(&test_arena, &subject, &split, &test_error));
    for (int64_t r = 0; r < 64; r++) {
        int64_t first = PLANTED_CONTEXT * split.test.data.order[r];
        int lag = r < split.test.data.n_rows ? 1 : 2;
        for (int i = 0; i < PLANTED_CONTEXT; i++)
            rows->targets[first + i] = i < 2 ? UNSCORED : rows->tokens[first + i - lag];
    }
    Findings *out = explain(subject, (ExplainOptions){.threshold = 0.3});
    assert_int_equal(finding_rows(table_of(out, "heads")), 1);
    assert_string_equal(finding_cell(table_of(out, "heads"), 0, "name").text, "L0H1");
    assert_string_equal(text_of(out, "verdict"), "unfaithful");

    Subject few = subject_on_rows(model, random_rows(&model->model.spec, 7, false, 0));
    assert_refused(command_run(&EXPLAIN_COMMAND, NULL, &few, &EXPLAIN_DEFAULTS, out, &test_error),
                   "at least 8");
}

/* In the file's order, the two halves would have no answer in common. */
TEST(a_sorted_file_is_split_fairly) {
    TestModel *model = planted_model(1, 1);
    plant_lag(model, 0, 0, 2);
    plant_copy(model, 0, 0, SPACE_OUTPUT, 8);
    Dataset *rows = random_rows(&model->model.spec, 120, false, 0);
    for (size_t at = 0; at < rows->n_tokens; at++) {
        if (at % PLANTED_CONTEXT == 0) rows->tokens[at] = (int32_t)(at / PLANTED_CONTEXT / 10);
        rows->targets[at] = at % PLANTED_CONTEXT == 2 ? rows->tokens[at - 2] : UNSCORED;
    }
    Subject subject = subject_on_rows(model, rows);
    Findings *out = explain(subject, EXPLAIN_DEFAULTS);
    assert_string_equal(text_of(out, "verdict"), "circuit");
    assert_close(findings_value(out, "faithfulness"), 1, 0.01);
    bool seen[PLANTED_VOCAB] = {0};
    for (size_t r = 0; r < 60; r++)
        seen[(int)tensor_of(out, "tokens")->values[r * PLANTED_CONTEXT]] = true;
    assert_null(memchr(seen, false, sizeof seen));
}

/* The model copies each token. One embedding is so long that their mean is confidently wrong. */
TEST(of_many_heads_some_get_rules_and_every_edge_is_ranked) {
    const char *run = scratch_path("many");
    run_ok(TRAIN " configs/max.toml --set model.n_heads=18 --set model.d_head=4 --set "
                 "train.steps=300 --out %s --quiet",
           run);
    const Value *json = analyze_json(test_format("explain %s", run));
    assert_int_equal(value_get(json, "rules")->count, 8);
    assert_contains(value_get(json, "summary")->items[0]->string, "for 8 of the 18 heads");
    assert_true(json_field(json, "faithfulness") > 0.85);
    const Value *ranking = value_get(json, "ranking");
    assert_int_equal(ranking->count, 18 * 4 + 1);
    for (size_t i = 1; i < ranking->count; i++)
        assert_true(fabs(json_field(ranking->items[i], "score")) <=
                    fabs(json_field(ranking->items[i - 1], "score")));
}

TEST(a_noisy_floor_does_not_hide_what_was_learnt) {
    ModelSpec spec = {0, 1, 4, 1, 4, 4, 4, NORM_NONE, POSITIONS_NONE, false, .biases = false};
    TestModel *model = blank_model(spec);
    Matrix64 W_E = weights_of(model, TENSOR_W_E, 0, 0), W_U = weights_of(model, TENSOR_W_U, 0, 0);
    for (int t = 0; t < 4; t++) AT(W_E, t, t) = t == 0 ? 1000 : 30, AT(W_U, t, t) = 1;
    Dataset *rows = random_rows(&spec, 32, false, 0);
    memcpy(rows->targets, rows->tokens, rows->n_tokens * sizeof *rows->tokens);
    Findings *out = explain(subject_on_rows(model, rows), EXPLAIN_DEFAULTS);
    assert_true(findings_value(out, "floor_loss") > 50);
    assert_true(findings_value(out, "guess_loss") <= log(4) + 1e-12);
    assert_string_equal(text_of(out, "verdict"), "circuit");
    assert_string_equal(text_of(out, "circuit"), "tokens>logits");
}

static double ablated_loss(const char *run, const char *flags) {
    return json_field(analyze_json(test_format("ablate %s --rows 96 %s", run, flags)), "loss");
}

TEST(the_demo_is_explained_and_ablate_confirms_each_figure) {
    const char *run = scratch_path("demo");
    run_ok(TRAIN " configs/induction.toml --out %s --quiet", run);
    const Value *found = analyze_json(test_format("explain %s --rows 192", run));
    assert_true(json_field(found, "faithfulness") > 0.9);
    assert_contains(value_get(found, "summary")->items[0]->string, "This is induction");

    const char *circuit = value_get(found, "circuit")->string;
    double full = json_field(analyze_json(test_format("eval %s --rows 96", run)), "loss");
    double floor = ablated_loss(run, "--edges all");
    double alone = ablated_loss(run, test_format("--with resample --keep-edges '%s'", circuit));
    assert_close(json_field(found, "faithfulness"), (floor - alone) / (floor - full), 1e-12);
    assert_close(json_field(found, "loss_without_circuit"),
                 ablated_loss(run, test_format("--edges '%s'", circuit)), 1e-12);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_planted_circuit_is_found_among_decoys_in_a_random_basis),
        cmocka_unit_test(a_circuit_of_the_users_own_is_tested),
        cmocka_unit_test(a_threshold_that_cuts_everything_finds_no_circuit),
        cmocka_unit_test(heads_that_cover_for_each_other_are_a_group_without_their_lookalike),
        cmocka_unit_test(an_untrained_model_gets_no_claims),
        cmocka_unit_test(copying_from_a_fixed_lag_is_not_called_induction),
        cmocka_unit_test(the_search_does_not_see_the_test_rows),
        cmocka_unit_test(a_sorted_file_is_split_fairly),
        cmocka_unit_test(the_demo_is_explained_and_ablate_confirms_each_figure),
        cmocka_unit_test(of_many_heads_some_get_rules_and_every_edge_is_ranked),
        cmocka_unit_test(a_noisy_floor_does_not_hide_what_was_learnt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
