#include <math.h>

#include "analyze/command/options.h"
#include "analyze/measure/head_scores.h"
#include "tests/support/planted.h"
#include "tests/support/tasks.h"

static Findings *heads_of(Subject subject) {
    Findings *out = new_findings(false);
    assert_ok(command_run(&HEADS_COMMAND, NULL, &subject, NULL, out, &test_error));
    return out;
}

static double score(const Findings *out, const char *head, const char *name) {
    return cell_of(out, "heads", head, name).number;
}

#define assert_role(out, head, role)                                                               \
    assert_string_equal(cell_of(out, "heads", head, "role").text, role)

static const Task *induction_task(void) {
    return test_task("name = 'induction', d_vocab = 12", PLANTED_CONTEXT);
}

static const Task *fixed_repeat_task(void) {
    return test_task("name = 'repeat', d_vocab = 12, min_period = 4, max_period = 4",
                     PLANTED_CONTEXT);
}

/* A head that never looks at the current position, so that it finds only earlier copies. */
static void plant_duplicate(TestModel *model, int head) {
    plant_match(model, 0, head, SPACE_TOKEN);
    for (int i = 0; i < PLANTED_CONTEXT; i++)
        for (int e = 0; e < PLANTED_VOCAB; e++)
            AT(weights_of(model, TENSOR_W_K, 0, head), SPACE_POSITION * PLANTED_VOCAB + i, e) =
                -0.08 * i;
}

TEST(each_planted_head_gets_its_role) {
    TestModel *model = planted_model(2, 5);
    plant_lag(model, 0, 0, 1), plant_copy(model, 0, 0, SPACE_PREVIOUS, 1);
    plant_lag(model, 0, 1, 0);
    plant_duplicate(model, 2);
    plant_lag(model, 0, 3, 3);
    plant_match(model, 1, 0, SPACE_PREVIOUS), plant_copy(model, 1, 0, SPACE_OUTPUT, 3);
    plant_copy(model, 1, 1, SPACE_OUTPUT, -3);
    for (int i = 0; i < PLANTED_CONTEXT; i++)
        AT(weights_of(model, TENSOR_W_Q, 0, 4), SPACE_POSITION * PLANTED_VOCAB + i, 0) = 50;
    AT(weights_of(model, TENSOR_W_K, 0, 4), SPACE_POSITION * PLANTED_VOCAB, 0) = 1;

    Findings *out = heads_of(subject_on_task(model, induction_task(), 128));
    assert_role(out, "L0H0", "previous_token");
    assert_role(out, "L0H1", "self");
    assert_role(out, "L0H2", "duplicate_token");
    assert_role(out, "L0H3", "none");
    assert_role(out, "L0H4", "first_token");
    assert_role(out, "L1H0", "induction");
    assert_role(out, "L1H1", "uniform");
    assert_close(score(out, "L0H3", "lag"), 3, 0);
    assert_close(score(out, "L1H0", "copying_score"), 1, 1e-9);
    assert_close(score(out, "L1H1", "copying_score"), -1, 1e-9);
    assert_int_equal(cell_of(out, "heads", "L1H2", "copying_score").kind, CELL_UNDEFINED);
}

TEST(a_uniform_head_scores_what_can_be_worked_out_by_hand) {
    TestModel *model = planted_model(1, 1);
    Findings *out = heads_of(subject_on_rows(model, typed_rows(&model->model.spec, "1 2 1 1")));
    double by_place = (1 / 2.0 + 1 / 3.0 + 1 / 4.0) / 3, by_match = (1 / 3.0 + 2 / 4.0) / 2;
    assert_close(score(out, "L0H0", "previous_token"), by_place, 1e-12);
    assert_close(score(out, "L0H0", "self"), by_place, 1e-12);
    assert_close(score(out, "L0H0", "first_token"), by_place, 1e-12);
    assert_close(score(out, "L0H0", "induction"), by_match, 1e-12);
    assert_close(score(out, "L0H0", "duplicate_token"), by_match, 1e-12);
    assert_close(score(out, "L0H0", "entropy"), log(2 * 3 * 4) / 3, 1e-12);
    assert_close(finding_cell(table_of(out, "chance"), 0, "induction").number, by_match, 1e-12);
}

/* Averaging over all the queries, as TransformerLens does by default, would give 3/7. */
TEST(induction_is_averaged_over_the_queries_that_have_a_match) {
    TestModel *model = planted_induction();
    Findings *out =
        heads_of(subject_on_rows(model, typed_rows(&model->model.spec, "0 1 2 3 1 2 3")));
    assert_close(score(out, "L1H2", "induction"), 1, 1e-3);

    out = heads_of(subject_on_rows(model, typed_rows(&model->model.spec, "0 1 2 3")));
    assert_int_equal(cell_of(out, "heads", "L1H2", "induction").kind, CELL_UNDEFINED);
}

/* With a period of 4, a lag of 3 lands on an induction target every time. */
TEST(a_fixed_lag_is_never_called_induction) {
    TestModel *model = planted_model(2, 2);
    plant_lag(model, 0, 0, 3);
    plant_lag(model, 0, 1, 1), plant_copy(model, 0, 1, SPACE_PREVIOUS, 1);
    plant_match(model, 1, 0, SPACE_PREVIOUS);
    for (int n_rows = 1; n_rows <= 64; n_rows *= 4) {
        Findings *out = heads_of(subject_on_task(model, fixed_repeat_task(), n_rows));
        assert_role(out, "L0H0", "none");
        assert_role(out, "L1H0", "induction");
        assert_contains(sentences_of(out, "summary"), "L0H0 looks 3 positions back");
        if (n_rows < 16) continue;
        assert_true(score(out, "L0H0", "induction") < 0.4);
        assert_contains(sentences_of(out, "notes"), "shuffled");
    }
}

TEST(no_random_head_is_named_for_matching_tokens) {
    ModelSpec spec = {2,
                      4,
                      16,
                      8,
                      PLANTED_CONTEXT,
                      12,
                      12,
                      NORM_LAYERNORM,
                      POSITIONS_LEARNED,
                      false,
                      .biases = true};
    for (uint64_t seed = 0; seed < 10; seed++) {
        const Finding *heads = table_of(
            heads_of(subject_on_task(random_model(spec, seed), induction_task(), 32)), "heads");
        assert_int_equal(finding_rows(heads), 8);
        for (size_t h = 0; h < 8; h++) {
            assert_string_not_equal(finding_cell(heads, h, "role").text, "induction");
            assert_string_not_equal(finding_cell(heads, h, "role").text, "duplicate_token");
        }
    }
}

/* After a start token come six of one token and five of another. Shuffled, two places agree with
 * probability (6 * 5 + 5 * 4) / (11 * 10), and ten positions can look at one, for nine repeats. */
TEST(no_place_gains_by_luck_in_shuffled_rows) {
    TestModel *model = planted_model(1, 1);
    Dataset *rows = random_rows(&model->model.spec, 16, false, 0);
    for (size_t i = 0; i < rows->n_tokens; i++)
        rows->tokens[i] = (i % PLANTED_CONTEXT > 0) + (i % PLANTED_CONTEXT > 6);
    Subject subject = subject_on_rows(model, rows);
    HeadScores scores;
    assert_ok(head_scores_measure(&subject, &scores, &test_error));
    assert_true(scores.shuffled);
    assert_close(scores.ceiling, 50.0 / 110 * 10 / 9, 0.02);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_planted_head_gets_its_role),
        cmocka_unit_test(a_uniform_head_scores_what_can_be_worked_out_by_hand),
        cmocka_unit_test(induction_is_averaged_over_the_queries_that_have_a_match),
        cmocka_unit_test(a_fixed_lag_is_never_called_induction),
        cmocka_unit_test(no_place_gains_by_luck_in_shuffled_rows),
        cmocka_unit_test(no_random_head_is_named_for_matching_tokens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
