#include <math.h>
#include <string.h>

#include "analyze/command/options.h"
#include "tests/support/circuit_case.h"

enum { LENGTH = 7 };
static const ModelSpec SPEC = {3, 2, 10, 4, LENGTH, 11, .d_vocab_out = 5};

static Findings *scores_of(const Subject *subject, const char *heads) {
    Findings *out = new_findings(true);
    assert_ok(command_run(&SCORES_COMMAND, NULL, subject, &(ScoresOptions){.heads = heads}, out,
                          &test_error));
    return out;
}

static Matrix64 first_row(const Findings *out, const char *name) {
    return matrix_rows(saved_matrix(out, name), 0, LENGTH);
}

TEST(the_terms_add_up_to_the_forward_passs_scores_under_every_option) {
    for (int n = 0; n < N_OPTION_SETS; n++) {
        CircuitCase *c = circuit_case(with_options(SPEC, n));
        Findings *out = scores_of(&c->subject, NULL);
        assert_close(findings_value(out, "reconstruction_error"), 0, 1e-10);
        const Finding *terms = table_of(out, "terms");
        Matrix64 sum = matrix_new(&test_arena, LENGTH, LENGTH);
        double shares = 0;
        for (size_t t = matching_row(terms, "head", "L2H1", NULL); t < finding_rows(terms); t++) {
            matrix_add(sum,
                       first_row(out, test_format("L2H1.scores.%s.%s",
                                                  finding_cell(terms, t, "query").text,
                                                  finding_cell(terms, t, "key").text)),
                       1);
            shares += finding_cell(terms, t, "share").number;
        }
        Cache cache = *run_row(&c->subject.model, c->rows.tokens, LENGTH);
        assert_matrix(sum, matrix_of(cache.heads[5].scores, LENGTH, LENGTH), 1e-10);
        assert_close(shares, 1, 1e-9);
    }
}

/* Without a norm, a term is the model's scores with everything else silenced. */
TEST(each_term_is_credited_to_what_feeds_it) {
    ModelSpec spec = SPEC;
    spec.positions = POSITIONS_LEARNED;
    CircuitCase *c = circuit_case(spec);
    const Model *model = &c->subject.model;
    Findings *out = scores_of(&c->subject, "L1H0");
    Cache cache = *run_row(model, c->rows.tokens, LENGTH);
    Matrix64 q =
        plain_product(matrix_of(model->W_pos, LENGTH, 10), matrix_of(model->heads[2].W_Q, 10, 4));
    Matrix64 k = plain_product(matrix_of(cache.heads[1].result, LENGTH, 10),
                               matrix_of(model->heads[2].W_K, 10, 4));
    Matrix64 expected = plain_product(q, transposed(k)),
             actual = first_row(out, "L1H0.scores.positions.L0H1");
    for (int i = 0; i < LENGTH; i++)
        for (int j = 0; j < LENGTH; j++)
            assert_close(AT(actual, i, j), j <= i ? AT(expected, i, j) / 2 : 0, 1e-12);
}

TEST(a_fully_smeared_key_is_all_the_previous_tokens) {
    ModelSpec spec = SPEC;
    spec.smeared_keys = true;
    CircuitCase *c = circuit_case(spec);
    set_weights(c->subject.model.heads[0].smear, (double[]){-50}, 1);
    Findings *out = scores_of(&c->subject, "L0H0");
    Matrix64 own = first_row(out, "L0H0.scores.tokens.tokens"),
             previous = first_row(out, "L0H0.scores.tokens.previous_tokens");
    assert_close(matrix_norm(matrix_cols(own, 1, LENGTH - 1)), 0, 1e-15);
    assert_close(AT(previous, 4, 1), AT(own, 4, 0), 1e-15);
}

TEST(one_input_is_split_source_by_source_and_lift_is_as_defined) {
    CircuitCase *c = circuit_case(with_options(SPEC, 57));
    Subject *subject = &c->subject;
    subject->data = data_slice(&subject->data, 0, 1);
    assert_ok(data_limit_positions(&test_arena, &subject->data, "4", LENGTH, &test_error));
    Findings *out = scores_of(subject, "L1H1");
    assert_close(findings_value(out, "position"), 4, 0);
    const Finding *sources = table_of(out, "sources");
    double lift = 0;
    for (size_t r = 0; r < finding_rows(sources); r++)
        lift +=
            finding_cell(sources, r, "attention").number * finding_cell(sources, r, "score").number;
    Cache cache = *run_row(&subject->model, c->rows.tokens, LENGTH);
    double expected = 0;
    for (int j = 4 * LENGTH; j <= 4 * LENGTH + 4; j++)
        expected += (cache.heads[3].pattern[j] - 0.2) * cache.heads[3].scores[j];
    assert_close(lift, expected, 1e-12);
    assert_close(finding_cell(table_of(out, "heads"), 0, "lift").number, expected, 1e-12);
}

TEST(a_head_that_attends_evenly_has_no_shares) {
    ModelSpec spec = SPEC;
    spec.biases = true;
    CircuitCase *c = circuit_case(spec);
    const Head *head = &c->subject.model.heads[2];
    matrix_fill(matrix_of(head->W_K, 10, 4), 0);
    const Finding *terms = table_of(scores_of(&c->subject, "L1H0"), "terms");
    assert_true(finding_rows(terms) > 0);
    for (size_t r = 0; r < finding_rows(terms); r++)
        assert_int_equal(finding_cell(terms, r, "share").kind, CELL_UNDEFINED);
}

TEST(a_model_without_layers_is_refused) {
    ModelSpec spec = SPEC;
    spec.n_layers = 0;
    assert_refused(command_run(&SCORES_COMMAND, NULL, &circuit_case(spec)->subject,
                               &(ScoresOptions){0}, new_findings(true), &test_error),
                   "no layers");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_terms_add_up_to_the_forward_passs_scores_under_every_option),
        cmocka_unit_test(each_term_is_credited_to_what_feeds_it),
        cmocka_unit_test(a_fully_smeared_key_is_all_the_previous_tokens),
        cmocka_unit_test(one_input_is_split_source_by_source_and_lift_is_as_defined),
        cmocka_unit_test(a_model_without_layers_is_refused),
        cmocka_unit_test(a_head_that_attends_evenly_has_no_shares),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
