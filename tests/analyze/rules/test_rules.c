/* Rules for heads whose algorithm is known, because it was planted. */
#include <math.h>
#include <string.h>

#include "analyze/command/options.h"
#include "common/model/masks.h"
#include "tests/support/planted.h"
#include "tests/support/tasks.h"

enum { N_ROWS = 192, FIRST_SCORED = 3 };

/* The targets become the model's own predictions, so that it has something to lose. */
static Subject answering(const TestModel *model, Dataset *rows) {
    for (size_t first = 0; first < rows->n_tokens; first += PLANTED_CONTEXT) {
        const double *logits =
            run_row(&model->model, rows->tokens + first, PLANTED_CONTEXT)->logits;
        for (int i = 0; i < PLANTED_CONTEXT; i++, logits += PLANTED_VOCAB) {
            int best = 0;
            for (int o = 0; o < PLANTED_VOCAB; o++) best = logits[o] > logits[best] ? o : best;
            rows->targets[first + (size_t)i] = i < FIRST_SCORED ? UNSCORED : best;
        }
    }
    return subject_on_rows(model, rows);
}

static Subject on_its_answers(const TestModel *model) {
    return answering(model, random_rows(&model->model.spec, N_ROWS, false, 0));
}

static bool try_rules(Subject subject, const char *rule, Findings *out) {
    RulesOptions options = {.rules = {.items = &rule, .count = rule != NULL}};
    return command_run(&RULES_COMMAND, NULL, &subject, &options, out, &test_error);
}

static Findings *rules(Subject subject, const char *rule) {
    Findings *out = new_findings(true);
    assert_ok(try_rules(subject, rule, out));
    return out;
}

static const char *said_of(const Findings *out, const char *head, const char *column) {
    return cell_of(out, "heads", head, column).text;
}

static TestModel *copier_from(int lag) {
    TestModel *model = planted_model(1, 1);
    plant_lag(model, 0, 0, lag);
    plant_copy(model, 0, 0, SPACE_OUTPUT, 6);
    return model;
}

/* The head's score is `slope` times the source's token. */
static TestModel *copier_of_largest(double slope) {
    TestModel *model = planted_model(1, 1);
    for (int t = 0; t < PLANTED_VOCAB; t++) {
        AT(weights_of(model, TENSOR_W_Q, 0, 0), t, 0) = sqrt(PLANTED_VOCAB);
        AT(weights_of(model, TENSOR_W_K, 0, 0), t, 0) = slope * t;
    }
    plant_copy(model, 0, 0, SPACE_OUTPUT, 12);
    scramble_basis(model, 1);
    return model;
}

TEST(a_planted_slope_comes_back_with_its_weight) {
    Findings *out = rules(on_its_answers(copier_of_largest(1.7)), NULL);
    assert_string_equal(said_of(out, "L0H0", "rule"), "1.7*tok[s]");
    assert_close(findings_value(out, "recovered"), 1, 1e-9);
    assert_contains(said_of(out, "L0H0", "sentence"), "attends to the largest token");
    assert_contains(said_of(out, "L0H0", "sentence"), "copies it");

    out = rules(on_its_answers(copier_of_largest(-2.5)), NULL);
    assert_string_equal(said_of(out, "L0H0", "rule"), "-2.5*tok[s]");
    assert_contains(said_of(out, "L0H0", "sentence"), "attends to the smallest token");
}

TEST(a_start_token_with_the_largest_id_does_not_hide_the_largest_of_the_rest) {
    TestModel *model = copier_of_largest(1.7);
    Dataset *rows = random_rows(&model->model.spec, N_ROWS, false, 0);
    for (size_t i = 0; i < rows->n_tokens; i++)
        rows->tokens[i] = i % PLANTED_CONTEXT ? rows->tokens[i] % (PLANTED_VOCAB - 1) : 11;
    matrix_copy(matrix_rows(weights_of(model, TENSOR_W_E, 0, 0), 11, 1),
                matrix_rows(weights_of(model, TENSOR_W_E, 0, 0), 0, 1));
    Findings *out = rules(answering(model, rows), NULL);
    assert_string_equal(said_of(out, "L0H0", "rule"), "1.7*(s > 0)*tok[s]");
    assert_contains(said_of(out, "L0H0", "sentence"), "to the largest token after position 0");
}

/* L0H0 brings the previous token, and L1H0 looks for a 7 there. */
TEST(the_token_after_a_marker_is_found) {
    TestModel *model = planted_model(2, 1);
    plant_lag(model, 0, 0, 1);
    plant_copy(model, 0, 0, SPACE_PREVIOUS, 1);
    for (int t = 0; t < PLANTED_VOCAB; t++)
        AT(weights_of(model, TENSOR_W_Q, 1, 0), t, 0) = 12 * sqrt(PLANTED_VOCAB);
    AT(weights_of(model, TENSOR_W_K, 1, 0), SPACE_PREVIOUS * PLANTED_VOCAB + 7, 0) = 1;
    plant_copy(model, 1, 0, SPACE_OUTPUT, 12);
    Findings *out = rules(on_its_answers(model), NULL);
    assert_contains(said_of(out, "L1H0", "rule"), "*(tok[s-1] == 7)");
    assert_contains(said_of(out, "L1H0", "sentence"), "to what comes just after the token 7");
    assert_true(cell_of(out, "heads", "L0H0", "faithful").number);
}

TEST(planted_induction_comes_back_and_its_decoys_get_no_terms) {
    const Task *task = test_task("name = 'induction', d_vocab = 12", PLANTED_CONTEXT);
    Findings *out = rules(subject_on_task(planted_induction(), task, N_ROWS), NULL);
    assert_contains(said_of(out, "L0H1", "rule"), "*(s == d - 1)");
    assert_contains(said_of(out, "L1H2", "rule"), "*(tok[s-1] == tok[d])");
    assert_contains(said_of(out, "L0H1", "sentence"), "passes it to the keys of L1H2");
    const char *decoys[] = {"L0H0", "L0H2", "L1H0", "L1H1"};
    for (size_t i = 0; i < COUNT_OF(decoys); i++)
        assert_string_equal(said_of(out, decoys[i], "rule"), "0");
    assert_true(findings_value(out, "recovered") > 0.97);
}

/* The loss of a model on the rows that `rules` saved, in the plainest way. */
static double loss_on_saved(const TestModel *model, const Findings *out) {
    const Array *tokens = tensor_of(out, "tokens"), *targets = tensor_of(out, "targets");
    double sum = 0, count = 0;
    for (size_t r = 0; r < tokens->shape[0]; r++) {
        int32_t row[PLANTED_CONTEXT];
        for (size_t i = 0; i < PLANTED_CONTEXT; i++)
            row[i] = (int32_t)tokens->values[r * PLANTED_CONTEXT + i];
        const double *logits = run_row(&model->model, row, PLANTED_CONTEXT)->logits;
        for (size_t i = FIRST_SCORED; i < PLANTED_CONTEXT; i++) {
            const double *at = logits + i * PLANTED_VOCAB;
            double total = 0;
            for (int o = 0; o < PLANTED_VOCAB; o++) total += exp(at[o]);
            sum += log(total) - at[(int)targets->values[r * PLANTED_CONTEXT + i]];
            count++;
        }
    }
    return sum / count;
}

TEST(a_rule_in_place_of_attention_equals_a_model_built_to_follow_it) {
    TestModel *model = copier_of_largest(1.7);
    Findings *out = rules(on_its_answers(model), "L0H0=0.25*tok[s]");
    double full = loss_on_saved(model, out), ruled = loss_on_saved(copier_of_largest(0.25), out),
           even = loss_on_saved(copier_of_largest(0), out);
    assert_close(findings_value(out, "rules_loss"), ruled, 1e-10);
    assert_close(findings_value(out, "uniform_loss"), even, 1e-10);
    assert_close(findings_value(out, "recovered"), (even - ruled) / (even - full), 1e-10);
    assert_false(cell_of(out, "heads", "L0H0", "faithful").number);
    assert_contains(said_of(out, "L0H0", "sentence"), "does worse on the given rule");
}

TEST(each_term_is_worth_what_the_rule_loses_without_it) {
    TestModel *model = copier_of_largest(1.7);
    Findings *out = rules(on_its_answers(model), "L0H0=1.5*tok[s] + 0.25*tok[s]");
    assert_int_equal(finding_rows(table_of(out, "terms")), 2);
    assert_close(finding_cell(table_of(out, "terms"), 0, "worth").number,
                 loss_on_saved(copier_of_largest(0.25), out) -
                     loss_on_saved(copier_of_largest(1.75), out),
                 1e-10);
}

TEST(what_a_head_moves_is_told) {
    TestModel *model = copier_from(2);
    Findings *out = rules(on_its_answers(model), NULL);
    assert_contains(said_of(out, "L0H0", "sentence"), "attends to the token 2 back");
    assert_string_equal(said_of(out, "L0H0", "moves"), "copies");

    Matrix64 W_O = weights_of(model, TENSOR_W_O, 0, 0);
    matrix_fill(W_O, 0);
    for (int t = 0; t < PLANTED_VOCAB; t++)
        AT(W_O, t, SPACE_OUTPUT * PLANTED_VOCAB + (t + 5) % PLANTED_VOCAB) = t == 4 ? 12 : 5;
    out = rules(on_its_answers(model), NULL);
    assert_string_equal(said_of(out, "L0H0", "moves"), "maps");
    assert_contains(said_of(out, "L0H0", "sentence"), "by a table (4 to 9,");

    model = planted_model(1, 1);
    plant_lag(model, 0, 0, 1);
    plant_copy(model, 0, 0, SPACE_OUTPUT, -6);
    out = rules(on_its_answers(model), NULL);
    assert_string_equal(said_of(out, "L0H0", "moves"), "suppresses");
}

/* Each head copies half of the tokens, so neither can stand in for the other. */
TEST(heads_that_split_the_vocabulary_do_not_cover_for_each_other) {
    TestModel *model = planted_model(1, 2);
    for (int h = 0; h < 2; h++) {
        plant_lag(model, 0, h, 1);
        plant_copy(model, 0, h, SPACE_OUTPUT, 8);
        matrix_fill(matrix_rows(weights_of(model, TENSOR_W_O, 0, h), h ? 0 : 5, h ? 5 : 7), 0);
    }
    Subject subject = on_its_answers(model);
    Findings *out = new_findings(false);
    assert_ok(command_run(&EXPLAIN_COMMAND, NULL, &subject, &EXPLAIN_DEFAULTS, out, &test_error));
    const char *summary = sentences_of(out, "summary");
    assert_contains(summary, "L0H0 matters most for 0 to 4; L0H1 for 5 to 11.");
    assert_null(strstr(summary, "cover for"));
}

/* Each head copies every token, and half of them a little more strongly. */
TEST(heads_that_cover_for_each_other_do_not_split_the_vocabulary) {
    TestModel *model = planted_model(1, 2);
    for (int h = 0; h < 2; h++) {
        plant_lag(model, 0, h, 1);
        plant_copy(model, 0, h, SPACE_OUTPUT, 4.5);
        matrix_scale(matrix_rows(weights_of(model, TENSOR_W_O, 0, h), h ? 0 : 5, h ? 5 : 7), 1.6);
    }
    const char *summary = sentences_of(rules(on_its_answers(model), NULL), "summary");
    assert_contains(summary, "attend to the previous token");
    assert_null(strstr(summary, "split"));
}

TEST(rules_that_do_worse_than_a_guess_are_not_passed_off_as_a_share) {
    Findings *out = rules(on_its_answers(copier_from(1)), "L0H0=s == d - 2");
    assert_contains(sentences_of(out, "summary"), "though, where an even guess has 2.485.");
    out = rules(on_its_answers(copier_from(1)), NULL);
    assert_null(strstr(sentences_of(out, "summary"), "even guess"));
}

TEST(words_that_leave_out_a_term_say_so) {
    TestModel *model = copier_from(2);
    const char *more = "Its rule has more than these words tell.";
    assert_null(strstr(said_of(rules(on_its_answers(model), NULL), "L0H0", "sentence"), more));
    for (int d = 0; d < PLANTED_CONTEXT; d++) /* and it shuns the token 5, wherever that is */
        AT(weights_of(model, TENSOR_W_K, 0, 0), 5, d) = -2;
    assert_contains(said_of(rules(on_its_answers(model), NULL), "L0H0", "sentence"), more);
}

TEST(names_in_another_order_than_their_ids_are_pointed_out) {
    const char *names[] = {"SEP", "0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10"};
    TestModel *model = copier_of_largest(1.7);
    model->model.token_names = names;
    assert_null(strstr(sentences_of(rules(on_its_answers(model), NULL), "summary"), "ids"));
    names[1] = "11";
    assert_contains(sentences_of(rules(on_its_answers(model), NULL), "summary"), "tokens' ids");
}

/* The direct path gives the answer, and the head only makes it surer. */
TEST(patterns_that_add_little_are_not_passed_off_as_the_algorithm) {
    TestModel *model = copier_from(0);
    const char *small = "That gain is small";
    assert_null(strstr(sentences_of(rules(on_its_answers(model), NULL), "summary"), small));
    for (int t = 0; t < PLANTED_VOCAB; t++) AT(weights_of(model, TENSOR_W_U, 0, 0), t, t) = 6;
    assert_contains(sentences_of(rules(on_its_answers(model), NULL), "summary"), small);
}

/* Rows end in 10 or 11. From the one the score falls with the token, and from the other it rises.
 */
TEST(a_head_that_switches_by_the_query_is_told_for_each) {
    TestModel *model = planted_model(1, 1);
    for (int t = 0; t < PLANTED_VOCAB; t++) {
        AT(weights_of(model, TENSOR_W_Q, 0, 0), t, 0) = (t == 10 ? -1 : 1) * sqrt(PLANTED_VOCAB);
        AT(weights_of(model, TENSOR_W_K, 0, 0), t, 0) = t < 10 ? 3 * (t - 4.5) : 0;
    }
    plant_copy(model, 0, 0, SPACE_OUTPUT, 12);
    Dataset *rows = random_rows(&model->model.spec, N_ROWS, false, 0);
    for (size_t i = 0; i < rows->n_tokens; i++)
        rows->tokens[i] =
            (i + 1) % PLANTED_CONTEXT ? rows->tokens[i] % 10 : 10 + rows->tokens[i] % 2;
    Subject subject = answering(model, rows);
    for (size_t i = 0; i < rows->n_tokens; i++)
        if (rows->tokens[i] < 10) rows->targets[i] = UNSCORED;
    const char *sentence = said_of(rules(subject, NULL), "L0H0", "sentence");
    assert_contains(sentence, "from the token 10 to the smallest token");
    assert_contains(sentence, "from the token 11 to the largest token");
}

TEST(an_order_among_some_positions_is_not_told_as_the_whole) {
    TestModel *model = planted_model(1, 1);
    for (int t = 0; t < PLANTED_VOCAB; t++) {
        AT(weights_of(model, TENSOR_W_Q, 0, 0), t, 0) = sqrt(PLANTED_VOCAB);
        AT(weights_of(model, TENSOR_W_K, 0, 0), t, 0) = 3 * t;
    }
    AT(weights_of(model, TENSOR_W_K, 0, 0), SPACE_POSITION * PLANTED_CONTEXT + 2, 0) = -60;
    plant_copy(model, 0, 0, SPACE_OUTPUT, 12);
    const char *sentence = said_of(rules(on_its_answers(model), NULL), "L0H0", "sentence");
    assert_contains(sentence, "largest token");
    assert_contains(sentence, "more than these words tell");
}

/* This seed's rule orders two of the pairs by a slope in the tokens' ids. */
TEST(pairs_of_tokens_are_named_however_the_rule_writes_them) {
    const char *run = scratch_path("pairs");
    run_ok(TRAIN " configs/skip_trigram.toml --set seed=14 --out %s --quiet", run);
    const Value *heads = value_get(analyze_json(test_format("rules %s", run)), "heads");
    Text all = text_new(&test_arena);
    for (size_t h = 0; h < heads->count; h++)
        text_puts(&all, value_get(heads->items[h], "sentence")->string);
    for (int k = 0; k < 4; k++)
        assert_contains(text_string(&all), test_format("from dst%d to src%d (", k, k));
    assert_null(strstr(text_string(&all), "largest"));
}

/* Each token is drawn to two others, at random: tokens alone decide, and by no short rule. */
TEST(an_arbitrary_pattern_gets_no_faithful_rule) {
    for (uint64_t seed = 0; seed < 3; seed++) {
        TestModel *model = planted_model(1, 1);
        plant_match(model, 0, 0, SPACE_TOKEN);
        plant_copy(model, 0, 0, SPACE_OUTPUT, 12);
        Random random = random_stream(seed, RANDOM_TEST, 0, 0);
        for (int d = 0; d < PLANTED_VOCAB; d++)
            for (int s = 0; s < PLANTED_VOCAB; s++)
                AT(weights_of(model, TENSOR_W_Q, 0, 0), d, s) = 12 * random_normal(&random);
        Findings *out = rules(on_its_answers(model), NULL);
        assert_false(cell_of(out, "heads", "L0H0", "faithful").number);
        assert_contains(said_of(out, "L0H0", "sentence"),
                        "No faithful rule was found, but tokens alone decide its pattern");
    }
}

TEST(an_untrained_model_gets_no_faithful_rule) {
    const Task *task = test_task("name = 'induction', d_vocab = 12", PLANTED_CONTEXT);
    for (uint64_t seed = 0; seed < 5; seed++) {
        ModelSpec spec = {
            2, 2, 16, 8, PLANTED_CONTEXT, 12, 12, NORM_NONE, (Positions)seed, .biases = true};
        Findings *out = rules(subject_on_task(random_model(spec, seed), task, 64), NULL);
        for (size_t h = 0; h < 4; h++)
            assert_false(finding_cell(table_of(out, "heads"), h, "faithful").number);
    }
}

/* The head's scores favour the next token, and then the one 2 back. The mask decides. */
TEST(a_rule_is_over_the_sources_that_the_mask_shows) {
    const char *cases[][3] = {{"bidirectional", "*(s == d + 1)", "the next token"},
                              {"s <= d and d - s < 4", "*(s == d - 2)", "the token 2 back"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        TestModel *model = copier_from(2);
        for (int d = 0; d + 1 < PLANTED_CONTEXT; d++)
            AT(weights_of(model, TENSOR_W_Q, 0, 0), SPACE_POSITION * PLANTED_CONTEXT + d, d + 1) =
                80;
        model->model.spec.mask = (StringList){.items = cases[i], .count = 1};
        model->model.masks = masks_create(&test_arena, &model->model.spec, &test_error);
        Findings *out = rules(on_its_answers(model), NULL);
        assert_contains(said_of(out, "L0H0", "rule"), cases[i][1]);
        assert_contains(said_of(out, "L0H0", "sentence"), cases[i][2]);
        assert_true(findings_value(out, "recovered") > 0.97);
        matrix_fill(weights_of(model, TENSOR_W_Q, 0, 0), 0);
        assert_close(findings_value(out, "uniform_loss"), loss_on_saved(model, out), 1e-10);
    }
}

TEST(attention_shows_the_pattern_of_a_rule) {
    const char *command = test_format("attention %s --tokens '3 5 4' --rule",
                                      write_model(copier_from(1), "copier", NULL));
    const Value *json = analyze_json(test_format("%s 'L0H0=0.5*tok[s]'", command));
    const Value *last = value_get(json, "attention")->items[5];
    assert_close(json_field(last, "attention"), exp(2) / (exp(1.5) + exp(2.5) + exp(2)), 1e-12);
    assert_int_equal(run_command(ANALYZE " %s 'L0H0=s %% 0'", command).status, 2);
}

TEST(a_bad_rule_is_refused_with_its_cause) {
    const char *cases[][2] = {{"s == d - 1", "start with the head"},
                              {"L3H0=s", "L3H0"},
                              {"L0H0=s == d -", "column 9"},
                              {"L0H0=s % 0", "not a finite number"}};
    Subject subject = on_its_answers(copier_from(1));
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(try_rules(subject, cases[i][0], new_findings(false)), cases[i][1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_planted_slope_comes_back_with_its_weight),
        cmocka_unit_test(a_start_token_with_the_largest_id_does_not_hide_the_largest_of_the_rest),
        cmocka_unit_test(the_token_after_a_marker_is_found),
        cmocka_unit_test(planted_induction_comes_back_and_its_decoys_get_no_terms),
        cmocka_unit_test(a_rule_in_place_of_attention_equals_a_model_built_to_follow_it),
        cmocka_unit_test(each_term_is_worth_what_the_rule_loses_without_it),
        cmocka_unit_test(what_a_head_moves_is_told),
        cmocka_unit_test(heads_that_split_the_vocabulary_do_not_cover_for_each_other),
        cmocka_unit_test(heads_that_cover_for_each_other_do_not_split_the_vocabulary),
        cmocka_unit_test(rules_that_do_worse_than_a_guess_are_not_passed_off_as_a_share),
        cmocka_unit_test(words_that_leave_out_a_term_say_so),
        cmocka_unit_test(names_in_another_order_than_their_ids_are_pointed_out),
        cmocka_unit_test(patterns_that_add_little_are_not_passed_off_as_the_algorithm),
        cmocka_unit_test(a_head_that_switches_by_the_query_is_told_for_each),
        cmocka_unit_test(an_order_among_some_positions_is_not_told_as_the_whole),
        cmocka_unit_test(pairs_of_tokens_are_named_however_the_rule_writes_them),
        cmocka_unit_test(an_arbitrary_pattern_gets_no_faithful_rule),
        cmocka_unit_test(an_untrained_model_gets_no_faithful_rule),
        cmocka_unit_test(a_rule_is_over_the_sources_that_the_mask_shows),
        cmocka_unit_test(attention_shows_the_pattern_of_a_rule),
        cmocka_unit_test(a_bad_rule_is_refused_with_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
