/* The tables of `circuits` and `composition`, against PyTorch and against plain dense products. */
#include <math.h>
#include <string.h>

#include "analyze/circuit/composition.h"
#include "analyze/circuit/position_table.h"
#include "analyze/command/options.h"
#include "analyze/linalg/eigen.h"
#include "analyze/linalg/svd.h"
#include "common/config/config.h"
#include "common/format/safetensors.h"
#include "tests/support/circuit_case.h"

static const ModelSpec SMALL = {2, 2, 10, 4, 7, 11, 11, .biases = true};

static Findings *circuits_of(const Subject *subject, CircuitsOptions options) {
    Findings *out = new_findings(true);
    assert_ok(command_run(&CIRCUITS_COMMAND, NULL, subject, &options, out, &test_error));
    return out;
}

static Findings *both_of(const Subject *subject) {
    Findings *out = circuits_of(subject, (CircuitsOptions){0});
    assert_ok(command_run(&COMPOSITION_COMMAND, NULL, subject, &(CompositionOptions){0}, out,
                          &test_error));
    return out;
}

static void check_golden(const char *name, int expected_count) {
    Config config;
    Subject subject;
    TensorFile file;
    const char *folder = test_format("tests/golden/%s", name);
    assert_ok(config_load(&test_arena, test_format("%s/train.toml", folder), (StringList){0},
                          &config, &test_error));
    const char *settings[] = {
        test_format("model.normalization=%s", NORMALIZATION_NAMES[config.model.normalization]),
        test_format("model.positions=%s", POSITIONS_NAMES[config.model.positions]),
        test_format("model.n_ctx=%d", config.model.n_ctx)};
    Request request = {.path = config.init_from, .settings = {settings, COUNT_OF(settings)}};
    assert_ok(subject_open(&test_arena, &request, DATA_OPTIONAL, &subject, &test_error));
    assert_ok(safetensors_read(&test_arena, test_format("%s/expected.safetensors", folder), &file,
                               &test_error));
    Findings *out = both_of(&subject);
    int count = 0;
    for (const StoredTensor *t = file.tensors; t < file.tensors + file.n_tensors; t++) {
        if (t->name[0] != 'L' && strcmp(t->name, "direct") != 0 &&
            strncmp(t->name, "composition.", 12) != 0)
            continue;
        Matrix64 actual = saved_matrix(out, t->name);
        const Array *array = tensor_of(out, t->name);
        assert_string_equal(phrase_shape(array->rank, array->shape).text,
                            phrase_shape(t->rank, t->shape).text);
        for (size_t i = 0; i < stored_count(t); i++)
            assert_close(actual.data[i], stored_at(t, i), 1e-9);
        count++;
    }
    assert_true(count >= expected_count);
}

TEST(golden_circuits_and_composition) {
    check_golden("one-layer-plain", 6);
    check_golden("one-layer-classifier", 5);
    check_golden("two-layer-layernorm", 34);
    check_golden("two-layer-shortformer", 14);
    check_golden("two-layer-rotary", 14);
}

/* ---- Against dense products ---- */

/* A norm's linear part as a matrix, from the forward pass's own step. */
static Matrix64 norm_matrix(const Model *model, const Norm *norm) {
    int width = model->spec.d_model;
    Matrix64 m = matrix_identity(&test_arena, width), ones = matrix_new(&test_arena, 1, width);
    matrix_fill(ones, 1);
    norm_linear(model, norm, m.data, ones.data, width, m.data);
    return m;
}

static Matrix64 dense_circuit(const Model *model, int h, bool is_qk) {
    const Head *head = &model->heads[h];
    int width = model->spec.d_model, rank = model->spec.d_head;
    Matrix64 norm = norm_matrix(model, &model->layers[head->layer].ln1);
    Matrix64 left = plain_product(norm, matrix_of(is_qk ? head->W_Q : head->W_V, width, rank));
    if (is_qk)
        return plain_product(left,
                             transposed(plain_product(norm, matrix_of(head->W_K, width, rank))));
    return plain_product(
        left, plain_product(matrix_of(head->W_O, rank, width), norm_matrix(model, &(Norm){0})));
}

static void check_spectrum(const Findings *out, const char *name, Matrix64 dense) {
    Svd s;
    const Finding *table = table_of(out, "singular_values");
    assert_ok(svd(&test_arena, dense, &s, &test_error));
    assert_close(finding_cell(table, matching_row(table, "table", name, NULL), "value").number,
                 s.values[0], 1e-9);
    if (dense.rows != dense.cols) return;
    Matrix64 values;
    table = table_of(out, "eigenvalues");
    assert_ok(eigenvalues(&test_arena, dense, &values, &test_error));
    assert_close(finding_cell(table, matching_row(table, "table", name, NULL), "real").number,
                 AT(values, 0, 0), 1e-9);
}

static void check_against_dense(ModelSpec spec) {
    const Subject *subject = &circuit_case(spec)->subject;
    const Model *model = &subject->model;
    Findings *out = both_of(subject);
    Matrix64 W_E = matrix_of(model->W_E, spec.d_vocab, spec.d_model);
    Matrix64 W_U = plain_product(norm_matrix(model, &model->ln_final),
                                 matrix_of(model->W_U, spec.d_model, spec.d_vocab_out));
    Matrix64 moved = dense_circuit(model, 0, false), qk = dense_circuit(model, spec.n_heads, true);
    Matrix64 ov = dense_circuit(model, spec.n_heads, false),
             sum = matrix_new(&test_arena, ov.rows, ov.cols);
    for (int h = 0; h < spec.n_heads; h++) matrix_add(sum, dense_circuit(model, h, false), 1);
    const struct {
        const char *name;
        Matrix64 inner, after;
    } tables[] = {{"L1H0.qk", qk, transposed(W_E)},
                  {"L1H0.ov", ov, W_U},
                  {spec.n_heads > 1 ? "L0.ov" : "L0H0.ov", sum, W_U},
                  {"direct", matrix_identity(&test_arena, spec.d_model), W_U},
                  {"L0H0>L1H0.qk", plain_product(qk, transposed(moved)), transposed(W_E)},
                  {"L0H0>L1H0.ov", plain_product(moved, ov), W_U}};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        Matrix64 dense = plain_product(plain_product(W_E, tables[i].inner), tables[i].after);
        assert_matrix(saved_matrix(out, tables[i].name), dense, 1e-9);
        if (!strchr(tables[i].name, '>')) check_spectrum(out, tables[i].name, dense);
    }
    Matrix64 reads[] = {qk, transposed(qk), ov};
    for (int into = 0; into < READERS_PER_HEAD; into++)
        assert_close(
            saved_matrix(out, test_format("composition.%c", "qkv"[into])).data[spec.n_heads],
            matrix_norm(plain_product(moved, reads[into])) / matrix_norm(moved) /
                matrix_norm(reads[into]),
            1e-9);
}

TEST(every_option_and_odd_shapes_match_dense_products) {
    static const ModelSpec SHAPES[] = {
        {2, 3, 7, 1, 5, 13, .d_vocab_out = 3}, /* d_head 1 */
        {2, 1, 9, 5, 1, 9, .d_vocab_out = 9},  /* n_ctx 1, and d_model equal to d_vocab */
        {3, 2, 5, 7, 3, 4, .d_vocab_out = 4},  /* heads wider than the model and the vocabulary */
        {2, 2, 3, 2, 2, 1, .d_vocab_out = 1},
    };
    for (int n = 0; n < N_OPTION_SETS; n++) {
        check_against_dense(with_options(SMALL, n));
        ModelSpec odd = with_options(SHAPES[n / 20], n % 20 + 60);
        if (odd.positions != POSITIONS_ROTARY || odd.d_head % 2 == 0) check_against_dense(odd);
    }
}

/* The outputs are all of the tokens, and then the first 300, which is more than one block. */
TEST(the_copying_score_is_of_the_centred_table_over_shared_tokens) {
    const int sizes[][2] = {{3, 3}, {11, 11}, {11, 14}, {320, 300}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        ModelSpec spec = {1, 1, 10, 4, 3, sizes[i][0], .d_vocab_out = sizes[i][1]};
        Findings *out =
            circuits_of(&circuit_case(with_options(spec, 41))->subject, (CircuitsOptions){0});
        int shared = (int)fmin(spec.d_vocab, spec.d_vocab_out);
        Matrix64 table = matrix_clone(
                     &test_arena, matrix_block(saved_matrix(out, "L0H0.ov"), 0, 0, shared, shared)),
                 values;
        centre_rows(table);
        assert_ok(eigenvalues(&test_arena, table, &values, &test_error));
        assert_close(cell_of(out, "heads", "L0H0", "copying_score").number, positivity(values),
                     1e-9);
        assert_close(*tensor_of(out, "L0H0.centred_copying_score")->values, positivity(values),
                     1e-9);
    }
}

TEST(the_two_token_tables_rebuild_a_one_layer_model) {
    ModelSpec spec = {1, 3, 10, 4, 7, 11, .d_vocab_out = 5};
    CircuitCase *c = circuit_case(spec);
    Findings *out = circuits_of(&c->subject, (CircuitsOptions){0});
    const int32_t *tokens = c->rows.tokens;
    Cache cache = *run_row(&c->subject.model, tokens, spec.n_ctx);
    for (int i = 0; i < spec.n_ctx; i++) {
        Matrix64 logits =
            matrix_clone(&test_arena, matrix_rows(saved_matrix(out, "direct"), tokens[i], 1));
        for (int h = 0; h < spec.n_heads; h++) {
            Matrix64 qk = saved_matrix(out, test_format("L0H%d.qk", h)),
                     ov = saved_matrix(out, test_format("L0H%d.ov", h));
            double pattern[7], total = 0;
            for (int j = 0; j <= i; j++)
                total += pattern[j] = exp(AT(qk, tokens[i], tokens[j]) / 2);
            Matrix64 path = matrix_new(&test_arena, 1, spec.d_vocab_out);
            for (int j = 0; j <= i; j++) {
                assert_close(pattern[j] / total, cache.heads[h].pattern[i * spec.n_ctx + j], 1e-12);
                matrix_add(path, matrix_rows(ov, tokens[j], 1), pattern[j] / total);
            }
            assert_matrix(
                path,
                plain_product(matrix_of(cache.heads[h].result + i * spec.d_model, 1, spec.d_model),
                              matrix_of(c->subject.model.W_U, spec.d_model, spec.d_vocab_out)),
                1e-12);
            matrix_add(logits, path, 1);
        }
        assert_matrix(logits, matrix_of(cache.logits + i * spec.d_vocab_out, 1, spec.d_vocab_out),
                      1e-12);
    }
}

/* With all embeddings alike every token is the mean token, and without a norm nothing is omitted.
 */
TEST(the_position_table_is_the_models_scores_on_the_mean_token) {
    for (int n = 0; n < N_OPTION_SETS; n += 4) {
        CircuitCase *c = circuit_case(with_options(SMALL, n));
        const Model *model = &c->subject.model;
        matrix_copy(matrix_of(model->W_E, SMALL.d_vocab, SMALL.d_model),
                    matrix_of(model->W_E, 1, SMALL.d_model));
        Cache cache = *run_row(model, c->rows.tokens, SMALL.n_ctx);
        Folded folded;
        PositionTable table;
        assert_ok(fold_model(&test_arena, model, false, &folded, &test_error));
        assert_ok(position_table(&test_arena, &folded, 1, &table, &test_error));
        assert_int_equal(isnan(table.lag_share) != 0, model->spec.positions == POSITIONS_NONE);
        for (int i = 0; i < SMALL.n_ctx; i++) {
            Matrix64 real = matrix_of(cache.heads[1].scores + i * SMALL.n_ctx, 1, i + 1);
            centre_rows(real);
            matrix_scale(real, sqrt(SMALL.d_head));
            assert_matrix(matrix_block(table.scores, i, 0, 1, i + 1), real, 1e-12);
        }
    }
}

TEST(the_saved_token_and_position_tables_add_up_to_the_scores) {
    ModelSpec spec = SMALL;
    spec.positions = POSITIONS_SHORTFORMER, spec.biases = false;
    CircuitCase *c = circuit_case(spec);
    Findings *out = circuits_of(&c->subject, (CircuitsOptions){0});
    const int32_t *t = c->rows.tokens;
    Cache cache = *run_row(&c->subject.model, t, spec.n_ctx);
    Matrix64 qk = saved_matrix(out, "L0H1.qk"), both = saved_matrix(out, "L0H1.qk_positions");
    Matrix64 to = saved_matrix(out, "L0H1.qk_token_position"),
             from = saved_matrix(out, "L0H1.qk_position_token");
    for (int i = 0; i < spec.n_ctx; i++)
        for (int j = 0; j <= i; j++)
            assert_close(AT(qk, t[i], t[j]) + AT(both, i, j) + AT(to, t[i], j) + AT(from, i, t[j]),
                         2 * cache.heads[1].scores[i * spec.n_ctx + j], 1e-12);
}

/* ---- What is shown ---- */

TEST(entries_are_ranked_after_centring) {
    CircuitCase *c = circuit_case(SMALL);
    const Model *model = &c->subject.model;
    Matrix64 W_U = matrix_of(model->W_U, SMALL.d_model, SMALL.d_vocab_out);
    for (int o = 0; o < W_U.cols; o++) AT(W_U, 0, o) += 100; /* which softmax ignores */
    Findings *out = circuits_of(&c->subject, (CircuitsOptions){0});
    static const char *const NAMES[] = {"direct", "L0H1.ov", "L0H1.qk", "L0H1.qk_bias",
                                        "L0H1>L1H0.qk"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        assert_top_entry(out, NAMES[i], saved_matrix(out, NAMES[i]));
    Matrix64 keys = plain_product(matrix_of(model->W_E, SMALL.d_vocab, SMALL.d_model),
                                  matrix_of(model->heads[1].W_K, SMALL.d_model, SMALL.d_head));
    assert_matrix(saved_matrix(out, "L0H1.qk_bias"),
                  plain_product(matrix_of(model->heads[1].b_Q, 1, SMALL.d_head), transposed(keys)),
                  1e-12);
}

TEST(narrowing_selects_and_changes_no_value) {
    const Subject *subject = &circuit_case(with_options(SMALL, 45))->subject;
    Findings *all = circuits_of(subject, (CircuitsOptions){0});
    Findings *few = circuits_of(
        subject, (CircuitsOptions){
                     .heads = "L1H1", .sources = "9,2-3", .destinations = "4", .outputs = "6"});
    assert_null(findings_find(few, FINDING_TENSOR, "L0H0.qk"));
    Matrix64 qk = saved_matrix(all, "L1H1.qk");
    assert_matrix(saved_matrix(few, "L1H1.qk"),
                  matrix_of((double[]){AT(qk, 4, 9), AT(qk, 4, 2), AT(qk, 4, 3)}, 1, 3), 1e-14);
    const HeatMap *whole = &findings_find(all, FINDING_HEAT_MAP, "L1H1.ov")->map;
    assert_close(findings_find(few, FINDING_HEAT_MAP, "L1H1.ov")->map.values[0],
                 whole->values[9 * 11 + 6], 1e-14);
}

TEST(raw_tables_leave_out_the_norm) {
    const Subject *subject = &circuit_case(with_options(SMALL, NORM_LAYERNORM))->subject;
    assert_matrix(
        saved_matrix(circuits_of(subject, (CircuitsOptions){.raw = true}), "direct"),
        plain_product(matrix_of(subject->model.W_E, 11, 10), matrix_of(subject->model.W_U, 10, 11)),
        1e-12);
}

TEST(a_large_vocabulary_is_shortlisted_and_not_saved_whole) {
    enum { TOKENS = 9000, WIDTH = 4 };
    const Subject *subject =
        &circuit_case((ModelSpec){1, 1, WIDTH, 2, 4, TOKENS, .d_vocab_out = TOKENS})->subject;
    matrix_fill(matrix_of(subject->model.W_E + 8765 * WIDTH, 1, WIDTH), 30);
    matrix_fill(matrix_cols(matrix_of(subject->model.W_U, WIDTH, TOKENS), 4321, 1), 30);
    Findings *out = new_findings(true);
    CircuitsOptions options = {.shortlist = 4};
    assert_refused(command_run(&CIRCUITS_COMMAND, NULL, subject, &options, out, &test_error),
                   "--sources");
    out->wants_tensors = false;
    assert_ok(command_run(&CIRCUITS_COMMAND, NULL, subject, &options, out, &test_error));
    const Finding *entries = table_of(out, "entries");
    assert_int_equal(
        matching_row(entries, "table", "direct", NULL),
        matching_row(entries, "table", "direct", "row", "8765", "column", "4321", NULL));
    assert_close(findings_value(out, "skip_trigrams_complete"), 0, 0);
}

TEST(a_silent_head_has_undefined_scores) {
    const Subject *subject = &circuit_case(SMALL)->subject;
    matrix_fill(matrix_of(subject->model.heads[0].W_O, SMALL.d_head, SMALL.d_model), 0);
    Findings *out = both_of(subject);
    assert_int_equal(finding_cell(table_of(out, "heads"), 0, "copying_score").kind, CELL_UNDEFINED);
    assert_int_equal(finding_cell(table_of(out, "heads"), 0, "ov_diagonal").kind, CELL_UNDEFINED);
    const Finding *links = table_of(out, "composition");
    assert_int_equal(finding_cell(links, matching_row(links, "from", "L0H0", NULL), "score").kind,
                     CELL_UNDEFINED);
    assert_int_equal(finding_cell(links, 0, "score").kind, CELL_NUMBER);
}

TEST(bad_choices_are_refused_by_name) {
    const Subject *subject = &circuit_case(SMALL)->subject;
    const struct {
        CircuitsOptions options;
        const char *words;
    } cases[] = {{{.sources = "11"}, "no source token 11"},
                 {{.outputs = "5-2"}, "no output token 5-2"},
                 {{.heads = "L2H0"}, "no head L2H0"},
                 {{.sums = {(const char *[]){"L0H0"}, 1}}, "at least two"},
                 {{.trigrams = {(const char *[]){"1,2"}, 1}}, "three tokens"},
                 {{.draw = {(const char *[]){"L0H0.qq"}, 1}}, "did you mean L0H0.qk"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(command_run(&CIRCUITS_COMMAND, NULL, subject, &cases[i].options,
                                   new_findings(true), &test_error),
                       cases[i].words);
}

/* ---- Composition ---- */

static void check_composition(const double *early_ov, const double *late_qk, const double *late_ov,
                              const double expected[3]) {
    static const double IDENTITY[] = {1, 0, 0, 1};
    const Subject *subject =
        &circuit_case((ModelSpec){2, 1, 2, 2, 2, 2, .d_vocab_out = 2})->subject;
    const Head *heads = subject->model.heads;
    set_weights(heads[0].W_V, early_ov, 4), set_weights(heads[0].W_O, IDENTITY, 4);
    set_weights(heads[1].W_Q, late_qk, 4), set_weights(heads[1].W_K, IDENTITY, 4);
    set_weights(heads[1].W_V, late_ov, 4), set_weights(heads[1].W_O, IDENTITY, 4);
    Findings *out = both_of(subject);
    for (int into = 0; into < READERS_PER_HEAD; into++)
        assert_close(saved_matrix(out, test_format("composition.%c", "qkv"[into])).data[1],
                     expected[into], 1e-14);
}

TEST(composition_of_small_matrices_worked_out_on_paper) {
    const double shift[] = {0, 1, 0, 0}, identity[] = {1, 0, 0, 1};
    check_composition(shift, shift, (double[]){3, 0, 4, 0}, (double[]){0, 1, 0.8});
    check_composition(identity, identity, identity, (double[]){sqrt(0.5), sqrt(0.5), sqrt(0.5)});
}

/* The mean square of a random score is 1 / dimensions; for rank 1 it is a cosine's. */
TEST(the_null_has_its_known_moments) {
    CompositionNull null;
    for (int centred = 0; centred < 2; centred++) {
        assert_ok(
            composition_null(&(ModelSpec){.d_model = 8, .d_head = 6}, centred, &null, &test_error));
        assert_close(null.mean * null.mean + null.spread * null.spread, 1.0 / (8 - centred), 0.005);
    }
    assert_ok(composition_null(&(ModelSpec){.d_model = 3, .d_head = 1}, false, &null, &test_error));
    assert_close(null.mean, 0.5, 0.03); /* uniform on [0, 1] */
    assert_close(null.spread, sqrt(1.0 / 12), 0.02);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(golden_circuits_and_composition),
        cmocka_unit_test(every_option_and_odd_shapes_match_dense_products),
        cmocka_unit_test(the_copying_score_is_of_the_centred_table_over_shared_tokens),
        cmocka_unit_test(the_two_token_tables_rebuild_a_one_layer_model),
        cmocka_unit_test(the_position_table_is_the_models_scores_on_the_mean_token),
        cmocka_unit_test(the_saved_token_and_position_tables_add_up_to_the_scores),
        cmocka_unit_test(entries_are_ranked_after_centring),
        cmocka_unit_test(narrowing_selects_and_changes_no_value),
        cmocka_unit_test(raw_tables_leave_out_the_norm),
        cmocka_unit_test(a_large_vocabulary_is_shortlisted_and_not_saved_whole),
        cmocka_unit_test(a_silent_head_has_undefined_scores),
        cmocka_unit_test(bad_choices_are_refused_by_name),
        cmocka_unit_test(composition_of_small_matrices_worked_out_on_paper),
        cmocka_unit_test(the_null_has_its_known_moments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
