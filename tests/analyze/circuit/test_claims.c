/* What `circuits`, `heads`, `scores` and `composition` say, on models built to mislead them. */
#include <math.h>
#include <string.h>

#include "analyze/command/options.h"
#include "analyze/render/render.h"
#include "tests/support/circuit_case.h"
#include "tests/support/planted.h"
#include "tests/support/tasks.h"

enum { V = PLANTED_VOCAB };

static Findings *run(const Command *command, Subject subject, const void *options) {
    Findings *out = new_findings(false);
    assert_ok(command_run(command, NULL, &subject, options, out, &test_error));
    return out;
}

static const char *said(const Command *command, Subject subject) {
    return sentences_of(run(command, subject, NULL), "summary");
}

static Subject on_induction(const TestModel *model, int n_rows) {
    return subject_on_task(model, test_task("name = 'induction', d_vocab = 12", PLANTED_CONTEXT),
                           n_rows);
}

static Subject without_data(const TestModel *model) {
    return (Subject){.model = model->model};
}

static double number_at(const Finding *table, size_t row, const char *column) {
    return finding_cell(table, row, column).number;
}

/* ---- Weights and behaviour ---- */

/* L1H0 has a faint preference for the previous position, which its matching of tokens drowns. */
TEST(a_position_table_is_checked_against_attention) {
    TestModel *model = planted_model(2, 1);
    plant_lag(model, 0, 0, 1), plant_copy(model, 0, 0, SPACE_PREVIOUS, 1);
    Matrix64 W_Q = weights_of(model, TENSOR_W_Q, 1, 0), W_K = weights_of(model, TENSOR_W_K, 1, 0);
    for (int i = 1; i < PLANTED_CONTEXT; i++) {
        AT(W_Q, SPACE_POSITION * V + i, i - 1) = 0.1;
        AT(W_K, SPACE_POSITION * V + i - 1, i - 1) = 1;
    }
    Subject subject = on_induction(model, 64);
    const char *words = said(&CIRCUITS_COMMAND, subject);
    double previous =
        cell_of(run(&HEADS_COMMAND, subject, NULL), "heads", "L1H0", "previous_token").number;
    assert_true(previous < 0.25);
    assert_contains(words, "L0H0's position table peaks 1 back (100% of its rows), and on this "
                           "data the head looks there (1.00");
    assert_contains(
        words,
        test_format(
            "L1H0's position table peaks 1 back (100%% of its rows), but on this data only %.2f",
            previous));

    words = said(&CIRCUITS_COMMAND, without_data(model));
    assert_contains(words, "L1H0's position table peaks 1 back");
    assert_null(strstr(words, "look"));
    assert_contains(said(&CIRCUITS_COMMAND, on_induction(model, 1)), "too little evidence");
}

TEST(composition_tells_what_matters_from_what_only_stands_out) {
    TestModel *model = planted_induction();
    const char *words = said(&COMPOSITION_COMMAND, on_induction(model, 256));
    assert_contains(words, "and costing over 0.01 nats to cut: L0H1>L1H2.k.");
    assert_contains(words, "but not costing over 0.01 nats to cut: L0H1>L1H0.k");
    words = said(&COMPOSITION_COMMAND, on_induction(model, 2));
    assert_contains(words, "too little evidence (about");
    assert_null(strstr(words, "and costing"));
    assert_null(strstr(said(&COMPOSITION_COMMAND, without_data(model)), "cost"));

    Findings *out =
        run(&COMPOSITION_COMMAND,
            without_data(random_model((ModelSpec){2, 1, 16, 8, 4, 5, .d_vocab_out = 5}, 0)), NULL);
    assert_contains(sentences_of(out, "summary"),
                    "No score is 3 spreads above the null; the nearest is L0H0>L1H0.");
    assert_contains(sentences_of(out, "summary"),
                    test_format("at %.2f.", number_at(table_of(out, "composition"), 0, "z")));
}

/* ---- Skip-trigrams ---- */

/* An even head that raises the token after each source, and the more the later that token is. */
static TestModel *successor_model(void) {
    TestModel *model = planted_model(1, 1);
    for (int t = 0; t + 1 < V; t++) {
        AT(weights_of(model, TENSOR_W_V, 0, 0), SPACE_TOKEN * V + t, t) = 1;
        AT(weights_of(model, TENSOR_W_O, 0, 0), t, SPACE_OUTPUT * V + t + 1) = 1.5 * t;
    }
    return model;
}

TEST(trigrams_that_occur_come_first_with_their_counts) {
    TestModel *model = successor_model();
    Subject subject = subject_on_rows(
        model, typed_rows(&model->model.spec, "0 0 0\n4 0 5\n4 4 0 5\n4 0 1\n4 0 5\n7 0 8\n"));
    const Finding *table = table_of(run(&CIRCUITS_COMMAND, subject, NULL), "skip_trigrams");
    assert_string_equal(finding_cell(table, 0, "trigram").text, "4 ... 0 -> 5");
    assert_string_equal(finding_cell(table, 1, "trigram").text, "7 ... 0 -> 8");
    assert_true(number_at(table, 1, "change") > number_at(table, 0, "change"));
    assert_int_equal(table->text_rows, 2);
    assert_close(number_at(table, 0, "count"), 3, 0);
    assert_close(number_at(table, 0, "pair_count"), 4, 0);
    assert_string_equal(finding_cell(table, 0, "_example").text, "1: 4 0");

    double p[3];
    const int32_t rows[][2] = {{7, 0}, {0, 0}, {4, 0}}, longer[] = {4, 4, 0};
    for (int i = 0; i < 3; i++)
        p[i] = exp(-cross_entropy(run_row(&model->model, rows[i], 2)->logits + V, V, 8));
    double last = exp(-cross_entropy(run_row(&model->model, longer, 3)->logits + 2 * V, V, 8));
    assert_close(number_at(table, 1, "observed_change"), p[0] - (p[1] + 3 * p[2] + last) / 5,
                 1e-12);

    table = table_of(run(&CIRCUITS_COMMAND, subject, &(CircuitsOptions){.by_change = true}),
                     "skip_trigrams");
    assert_string_equal(finding_cell(table, 0, "source").text, "10");
    assert_close(number_at(table, 0, "count"), 0, 0);
}

TEST(counts_and_examples_are_those_of_a_plain_search) {
    ModelSpec spec = {1, 2, 8, 4, 9, 5, .d_vocab_out = 4};
    const Dataset *rows = random_rows(&spec, 40, true, 3);
    Subject subject = subject_on_rows(random_model(spec, 3), rows);
    const Finding *table =
        table_of(run(&CIRCUITS_COMMAND, subject, &(CircuitsOptions){.top = 100}), "skip_trigrams");
    assert_true(finding_rows(table) > 30);
    double before = INFINITY;
    for (size_t t = 0; t < finding_rows(table); t++) {
        int source = *finding_cell(table, t, "source").text - '0', count = 0;
        int destination = *finding_cell(table, t, "destination").text - '0';
        int output = *finding_cell(table, t, "output").text - '0';
        for (size_t r = 0; r < rows->n_rows; r++)
            for (size_t i = rows->starts[r], latest = SIZE_MAX; i < rows->starts[r + 1]; i++) {
                if (latest != SIZE_MAX && rows->tokens[i] == destination &&
                    rows->targets[i] == output && count++ == 0) {
                    assert_int_equal(number_at(table, t, "example_row"), r);
                    assert_int_equal(number_at(table, t, "example_source"),
                                     latest - rows->starts[r]);
                    assert_int_equal(number_at(table, t, "example_destination"),
                                     i - rows->starts[r]);
                }
                if (rows->tokens[i] == source) latest = i;
            }
        assert_int_equal(number_at(table, t, "count"), count);
        double weight = count * number_at(table, t, "change");
        assert_true(weight <= before + 1e-12 || t == table->text_rows);
        before = weight;
    }
}

/* The head reads the previous token alone, and the source is never there. */
TEST(a_trigram_that_the_model_does_not_use_is_named) {
    TestModel *model = successor_model();
    plant_lag(model, 0, 0, 1);
    Text rows = text_new(&test_arena);
    for (int r = 0; r < 8; r++) text_puts(&rows, "9 1 0 10\n2 1 0 3\n");
    assert_contains(
        said(&CIRCUITS_COMMAND, subject_on_rows(model, typed_rows(&model->model.spec, rows.data))),
        "observed change is under 0.05: 9 ... 0 -> 10");
}

TEST(finding_no_trigram_names_the_nearest) {
    TestModel *model = successor_model();
    matrix_scale(weights_of(model, TENSOR_W_O, 0, 0), 0.05);
    Findings *out = run(&CIRCUITS_COMMAND, without_data(model), NULL);
    const Finding *table = table_of(out, "skip_trigrams");
    assert_contains(sentences_of(out, "summary"),
                    test_format("by 0.05 in an average context; the nearest is %s, at %.3f",
                                finding_cell(table, 0, "trigram").text,
                                number_at(table, 0, "change")));
}

/* ---- Copying ---- */

static double copying_of(const Command *command, Subject subject) {
    return cell_of(run(command, subject, NULL), "heads", "L0H0", "copying_score").number;
}

TEST(no_score_turns_on_what_softmax_ignores) {
    ModelSpec spec = {1, 1, 8, 4, 6, 5, .d_vocab_out = 5};
    TestModel *model = random_model(spec, 1);
    Subject subject = subject_on_rows(model, random_rows(&spec, 4, false, 1));
    double before = copying_of(&HEADS_COMMAND, subject);
    for (int o = 0; o < spec.d_vocab_out; o++) AT(weights_of(model, TENSOR_W_U, 0, 0), 0, o) += 50;
    assert_close(copying_of(&HEADS_COMMAND, subject), before, 1e-9);
    assert_close(copying_of(&CIRCUITS_COMMAND, subject), before, 1e-9);

    /* Each token scores itself 1 above the others, and all of them far below zero. */
    model = planted_model(1, 1);
    Matrix64 W_Q = matrix_rows(weights_of(model, TENSOR_W_Q, 0, 0), 0, V);
    matrix_fill(W_Q, -3);
    for (int t = 0; t < V; t++) {
        AT(W_Q, t, t) += 1;
        AT(weights_of(model, TENSOR_W_K, 0, 0), t, t) = 1;
    }
    const Finding *terms = table_of(run(&SCORES_COMMAND, on_induction(model, 2), NULL), "terms");
    assert_close(number_at(terms, matching_row(terms, "query", "tokens", "key", "tokens", NULL),
                           "positivity"),
                 1, 1e-9);
}

/* Token first + o raises output o. */
static TestModel *fewer_outputs(int n_outputs, int first) {
    TestModel *model = blank_model((ModelSpec){1, 1, 5, 5, 4, 5, .d_vocab_out = n_outputs});
    const TensorKind identities[] = {TENSOR_W_E, TENSOR_W_V, TENSOR_W_O};
    for (size_t k = 0; k < COUNT_OF(identities); k++)
        matrix_copy(weights_of(model, identities[k], 0, 0), matrix_identity(&test_arena, 5));
    for (int o = 0; o < n_outputs; o++) AT(weights_of(model, TENSOR_W_U, 0, 0), first + o, o) = 1;
    return model;
}

TEST(copying_is_scored_on_the_shared_tokens) {
    Subject by_id = without_data(fewer_outputs(4, 0)), named = without_data(fewer_outputs(4, 1));
    assert_close(copying_of(&CIRCUITS_COMMAND, by_id), 1, 1e-12);
    assert_contains(sentences_of(run(&CIRCUITS_COMMAND, by_id, NULL), "notes"),
                    "the 4 tokens that are both inputs and outputs, taking equal ids");
    assert_true(copying_of(&CIRCUITS_COMMAND, named) < 0.5);
    named.model.token_names = (const char *[]){"SEP", "d", "c", "b", "a"};
    named.model.output_names = named.model.token_names + 1;
    assert_close(copying_of(&CIRCUITS_COMMAND, named), 1, 1e-12);

    named.model.output_names = (const char *[]){"w", "x", "y", "z"};
    const Subject classifiers[] = {named, without_data(fewer_outputs(2, 0))};
    for (size_t i = 0; i < COUNT_OF(classifiers); i++) {
        assert_true(isnan(copying_of(&CIRCUITS_COMMAND, classifiers[i])));
        assert_contains(sentences_of(run(&CIRCUITS_COMMAND, classifiers[i], NULL), "notes"),
                        "There is no copying score: ");
    }
}

/* ---- heads ---- */

static const char *notes_on(const char *task) {
    Subject subject = subject_on_task(planted_model(1, 1), test_task(task, PLANTED_CONTEXT), 256);
    return sentences_of(run(&HEADS_COMMAND, subject, NULL), "notes");
}

TEST(few_tokens_are_not_taken_for_repeats_at_fixed_places) {
    const char *notes = notes_on("name = 'induction', d_vocab = 2");
    assert_contains(notes, "shuffled");
    assert_null(strstr(notes, "fixed places"));
    assert_contains(notes_on("name = 'repeat', d_vocab = 12, min_period = 4, max_period = 4"),
                    "Tokens repeat at fixed places");
}

TEST(a_role_waits_for_the_rows_that_settle_it) {
    TestModel *model = planted_induction();
    matrix_scale(weights_of(model, TENSOR_W_Q, 1, 2), 0.3);
    Findings *few = run(&HEADS_COMMAND, on_induction(model, 3), NULL);
    assert_string_equal(cell_of(few, "heads", "L1H2", "role").text, "none");
    assert_string_equal(cell_of(few, "heads", "L1H2", "candidate_role").text, "induction");
    assert_string_equal(cell_of(few, "heads", "L1H2", "role_evidence").text, "too little evidence");
    assert_contains(sentences_of(few, "summary"), "rows would settle it");
    assert_true(cell_of(few, "heads", "L1H2", "rows_needed").number > 3);
    Findings *many = run(&HEADS_COMMAND, on_induction(model, 512), NULL);
    assert_string_equal(cell_of(many, "heads", "L1H2", "role").text, "induction");
    assert_contains(said(&HEADS_COMMAND, on_induction(model, 1)), "too little evidence");

    assert_contains(
        said(&HEADS_COMMAND, subject_on_rows(model, typed_rows(&model->model.spec, "3"))),
        "No head was scored");

    model = planted_model(1, 1);
    plant_lag(model, 0, 0, 3);
    assert_contains(sentences_of(run(&HEADS_COMMAND, on_induction(model, 64), NULL), "notes"),
                    "no role, the nearest: L0H0 scores");
}

TEST(heads_shows_when_the_data_does_not_suit_the_model) {
    TestModel *model = planted_induction();
    Subject suited = on_induction(model, 64);
    Findings *out = run(&HEADS_COMMAND, suited, NULL);
    assert_close(findings_value(out, "loss"),
                 findings_value(run(&EVAL_COMMAND, suited, NULL), "loss"), 1e-12);
    out = run(&HEADS_COMMAND, subject_on_rows(model, random_rows(&model->model.spec, 64, false, 0)),
              NULL);
    assert_contains(sentences_of(out, "warnings"), "worse than an even guess");
    out = run(&HEADS_COMMAND, on_induction(planted_model(1, 1), 64), NULL);
    assert_null(findings_find(out, FINDING_SENTENCE, "warnings"));
}

/* ---- scores ---- */

TEST(the_shown_terms_add_up_and_one_source_is_set_against_another) {
    enum { LENGTH = 7, SCORE = 3, LAST = (LENGTH - 1) * LENGTH };
    for (int n = 0; n < N_OPTION_SETS; n += 7) {
        CircuitCase *c =
            circuit_case(with_options((ModelSpec){2, 3, 10, 4, LENGTH, 11, .d_vocab_out = 11}, n));
        ScoresOptions options = {"L1H1", "4,1"};
        assert_refused(command_run(&SCORES_COMMAND, NULL, &c->subject, &options,
                                   new_findings(false), &test_error),
                       "one input");
        c->subject.data = data_slice(&c->subject.data, 0, 1);
        Findings *out = run(&SCORES_COMMAND, c->subject, &options);
        const Finding *shown = table_of(out, "_sources"), *compared = table_of(out, "comparison");
        assert_int_equal(finding_rows(shown), 6);
        for (size_t r = 0; r < finding_rows(shown); r++) {
            const Cell *cells = shown->cells + r * shown->n_columns;
            double sum = 0;
            for (size_t column = SCORE + 1; column < shown->n_columns; column++)
                sum += cells[column].number;
            assert_close(sum, cells[SCORE].number, 1e-12);
        }
        double gap = 0;
        for (size_t r = 0; r < finding_rows(compared); r++)
            gap += number_at(compared, r, "difference");
        const double *a =
            run_row(&c->subject.model, c->rows.tokens, LENGTH)->heads[4].pattern + LAST;
        assert_close(gap, log(a[4] / a[1]), 1e-9);
        assert_contains(sentences_of(out, "summary"),
                        test_format("source %d (", a[4] > a[1] ? 4 : 1));

        const char *bad[] = {"1", "1,1", "1,7", "-1,2", "a,2", "1,2,3"};
        options.compare = bad[(size_t)n % COUNT_OF(bad)];
        assert_refused(command_run(&SCORES_COMMAND, NULL, &c->subject, &options,
                                   new_findings(false), &test_error),
                       "two different source positions");
    }
}

/* ---- Invisible tokens ---- */

TEST(a_blank_token_is_seen_in_text_and_kept_in_csv) {
    TestModel *model = successor_model();
    model->model.token_names = model->model.output_names = (const char *[]){
        " ", "\n", "\xc2\xa0", " a b ", "e\xcc\x81", "\xcc\x81", "6", "7", "8", "9", "10", "11"};
    Subject subject = subject_on_rows(model, typed_rows(&model->model.spec, "1 2 3 4 5 0 0"));
    const CircuitsOptions asked = {.trigrams = {(const char *[]){"\\u00a0,␣,\\x0a"}, 1},
                                   .draw = {(const char *[]){"direct"}, 1}};
    const struct {
        const Command *command;
        const void *options;
        const char *words;
    } cases[] = {{&CIRCUITS_COMMAND, &asked, "\\u00a0 ... ␣ -> \\x0a"},
                 {&CIRCUITS_COMMAND, &asked, "  ␣a b␣  "},
                 {&SCORES_COMMAND, NULL, "from position 6 (␣)"},
                 {&SCORES_COMMAND, NULL, "  e\xcc\x81  "},
                 {&PATHS_COMMAND, NULL, "token ␣"},
                 {&ATTENTION_COMMAND, NULL, "\\u0301"},
                 {&EVAL_COMMAND, NULL, "\\x0a \\u00a0 ␣a b␣"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Text text = text_new(&test_arena);
        render_text(&text, run(cases[i].command, subject, cases[i].options),
                    (Terminal){.width = 120});
        assert_contains(text.data, cases[i].words);
    }
    Text csv = text_new(&test_arena);
    render_csv(&csv, table_of(run(&CIRCUITS_COMMAND, subject, &asked), "skip_trigrams"), false);
    assert_contains(csv.data, "\xc2\xa0 ...   -> \n");
    assert_null(strstr(csv.data, "␣"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_position_table_is_checked_against_attention),
        cmocka_unit_test(composition_tells_what_matters_from_what_only_stands_out),
        cmocka_unit_test(trigrams_that_occur_come_first_with_their_counts),
        cmocka_unit_test(counts_and_examples_are_those_of_a_plain_search),
        cmocka_unit_test(a_trigram_that_the_model_does_not_use_is_named),
        cmocka_unit_test(finding_no_trigram_names_the_nearest),
        cmocka_unit_test(no_score_turns_on_what_softmax_ignores),
        cmocka_unit_test(copying_is_scored_on_the_shared_tokens),
        cmocka_unit_test(few_tokens_are_not_taken_for_repeats_at_fixed_places),
        cmocka_unit_test(a_role_waits_for_the_rows_that_settle_it),
        cmocka_unit_test(heads_shows_when_the_data_does_not_suit_the_model),
        cmocka_unit_test(the_shown_terms_add_up_and_one_source_is_set_against_another),
        cmocka_unit_test(a_blank_token_is_seen_in_text_and_kept_in_csv),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
