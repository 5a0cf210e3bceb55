/* The shortcuts that only large models take, against the plain model and dense products. The sizes
 * are just past each tile and batch. */
#include <math.h>
#include <string.h>

#include "analyze/circuit/copying.h"
#include "analyze/command/options.h"
#include "analyze/measure/one_head.h"
#include "analyze/render/render.h"
#include "tests/support/circuit_case.h"
#include "tests/support/plain_model.h"

static const ModelSpec WIDE = {
    2, 2, 16, 4, 9, 1030, 1030, NORM_LAYERNORM, POSITIONS_LEARNED, false, .biases = true};

static Findings *run(const Command *command, const Subject *subject, const void *options,
                     bool saves) {
    Findings *out = new_findings(saves);
    assert_ok(command_run(command, NULL, subject, options, out, &test_error));
    return out;
}

static double plain_cross_entropy(const double *logits, int n, int target) {
    double sum = 0;
    for (int o = 0; o < n; o++) sum += exp(logits[o] - logits[target]);
    return log(sum);
}

/* Of one row's logits, less `part` if that has data. */
static double mean_loss(const Dataset *row, Matrix64 logits, Matrix64 part) {
    double sum = 0, count = 0;
    logits = matrix_clone(&test_arena, logits);
    matrix_add(logits, part, -1);
    for (int i = 0; i < logits.rows; i++) {
        if (row->targets[i] == UNSCORED) continue;
        sum += plain_cross_entropy(&AT(logits, i, 0), logits.cols, row->targets[i]);
        count++;
    }
    return sum / count;
}

TEST(a_long_row_is_scored_and_split_in_pieces) {
    ModelSpec spec = {2, 1, 6, 2, 230, 9, 530, NORM_LAYERNORM, POSITIONS_LEARNED, .biases = true};
    TestModel *model = random_model(spec, 1);
    Dataset *row = random_rows(&spec, 1, false, 1);
    Subject subject = subject_on_rows(model, row);
    subject.data.n_rows = 2; /* so that it is not taken for one input */
    subject.data.order = (int64_t[]){0, 0};
    subject.reference = subject.data;
    assert_true(row_scored(&(Row){.sequence = {.targets = row->targets, .length = 230}}) > 132);
    Matrix64 logits = plain_logits(&model->model, row->tokens, 230, NULL, NULL);
    double loss = mean_loss(row, logits, (Matrix64){0});
    assert_close(findings_value(run(&EVAL_COMMAND, &subject, NULL, false), "loss"), loss, 1e-10);
    assert_close(findings_value(run(&HEADS_COMMAND, &subject, NULL, false), "loss"), loss, 1e-10);

    Findings *saved = run(&PATHS_COMMAND, &subject, NULL, true);
    Findings *out = run(&PATHS_COMMAND, &subject, NULL, false);
    Matrix64 sum = matrix_new(&test_arena, 230, 530);
    const char *names[] = {"direct", "bias", "L0H0", "L1H0", "L0H0>L1H0"};
    for (size_t t = 0; t < COUNT_OF(names); t++) {
        Matrix64 part = matrix_rows(saved_matrix(saved, test_format("path.%s", names[t])), 0, 230);
        matrix_add(sum, part, 1);
        assert_close(cell_of(out, "paths", names[t], "loss_without").number,
                     mean_loss(row, logits, part), 1e-10);
    }
    assert_matrix(sum, logits, 1e-10);
}

/* A baseline with nothing cut is the intact model, but rules out the shortcut. */
TEST(one_head_is_ablated_as_by_a_whole_pass) {
    for (int n = 0; n < 24; n++) {
        ModelSpec spec = WIDE;
        int head = n / 8 * 4 + n % 4; /* in each of the layers */
        spec.n_layers = 3, spec.n_heads = 4, spec.d_model = 96, spec.d_head = 16;
        spec.normalization = (Normalization)(n % 4);
        spec.positions =
            (const Positions[]){POSITIONS_LEARNED, POSITIONS_ROTARY, POSITIONS_RELATIVE}[n % 3];
        spec.biases = n % 8 < 4;
        spec.smeared_keys = n % 5 == 0;
        spec.n_ctx = n == 16 ? 140 : 17;
        TestModel *model = random_model(spec, 2);
        Dataset *rows = random_rows(&spec, 4, true, 2);
        for (size_t r = 0; n % 2 && r < rows->n_rows; r++)
            rows->targets[rows->starts[r]] = UNSCORED;
        Subject subject = subject_on_rows(model, rows);
        bool *cuts = ablation_new_cuts(&test_arena, &model->model, 2, &test_error);
        edge_set_add_writer(&model->model, cuts, WRITER_HEADS + head);
        assert_int_equal(one_head_of(&subject, cuts), head);
        Ablation ablation = {n % 2 ? ABLATE_ZERO : ABLATE_MEAN, .n_trials = 1, .cuts = cuts,
                             .criterion.kind = (CriterionKind)(n % 3)};
        Effect quick, whole;
        assert_ok(ablation_measure(&subject, &ablation, &quick, &test_error));
        ablation.baseline_cut = cuts + edge_set_size(&model->model);
        assert_ok(ablation_measure(&subject, &ablation, &whole, &test_error));
        assert_true(whole.change_error > 1e-4); /* the rows' changes may cancel */
        assert_close(quick.change_error, whole.change_error, 1e-11);
        assert_close(quick.change, whole.change, 1e-11);
        assert_close(quick.loss, whole.loss, 1e-11);
        assert_close(quick.accuracy, whole.accuracy, 0);
        cuts[edge_place(&model->model, (Edge){WRITER_TOKENS, INTO_Q})] = true;
        assert_int_equal(one_head_of(&subject, cuts), -1);
    }
}

TEST(tables_wider_than_a_tile_have_their_dense_top_entries) {
    ModelSpec spec = {1, 1, 12, 3, 4, 600, 600, NORM_NONE, POSITIONS_NONE, .biases = false};
    const Subject *subject = &circuit_case(spec)->subject;
    const Model *model = &subject->model;
    const char *given[] = {"1,2,3"};
    Findings *out =
        run(&CIRCUITS_COMMAND, subject, &(CircuitsOptions){.trigrams = {given, 1}}, false);
    Matrix64 W_E = matrix_of(model->W_E, 600, 12), W_U = matrix_of(model->W_U, 12, 600);
    assert_top_entry(out, "direct", plain_product(W_E, W_U));
    assert_top_entry(
        out, "L0H0.qk",
        plain_product(plain_product(W_E, matrix_of(model->heads->W_Q, 12, 3)),
                      transposed(plain_product(W_E, matrix_of(model->heads->W_K, 12, 3)))));
    assert_top_entry(out, "L0H0.ov",
                     plain_product(plain_product(W_E, matrix_of(model->heads->W_V, 12, 3)),
                                   plain_product(matrix_of(model->heads->W_O, 3, 12), W_U)));
}

TEST(a_gram_matrix_in_parts_is_the_plain_one_on_any_threads) {
    ModelSpec spec = {0, 1, 5, 1, 2, 4500, 4500, NORM_NONE, POSITIONS_NONE, .biases = false};
    Matrix64 W_E = weights_of(random_model(spec, 3), TENSOR_W_E, 0, 0);
    Matrix64 centred = matrix_clone(&test_arena, transposed(W_E));
    centre_rows(centred);
    Pool *pool = pool_create(&test_arena, 3, &test_error);
    Matrix64 gram = token_gram(&test_arena, pool, W_E);
    pool_destroy(pool);
    assert_matrix(gram, plain_product(centred, W_E), 1e-9);
    assert_matrix(gram, token_gram(&test_arena, NULL, W_E), 0);
}

TEST(text_is_cut_short_and_says_so) {
    Findings *out = new_findings(false);
    for (int t = 0; t < 5; t++) {
        Finding *table = findings_table(out, "long", "Long", (Column[]){{.name = "n"}, {0}});
        for (int i = 0; i < 1000; i++) put_row(table, cell_integer(i));
    }
    Text text = text_new(&test_arena);
    render_text(&text, out, (Terminal){.width = 100});
    int n_lines = 0;
    for (size_t i = 0; i < text.size; i++) n_lines += text.data[i] == '\n';
    assert_in_range(n_lines, 600, 620);
    assert_non_null(strstr(text.data, "and 700 more: see --csv --table long"));
    assert_non_null(strstr(text.data, "3 more tables and maps"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_is_cut_short_and_says_so),
        cmocka_unit_test(a_long_row_is_scored_and_split_in_pieces),
        cmocka_unit_test(one_head_is_ablated_as_by_a_whole_pass),
        cmocka_unit_test(tables_wider_than_a_tile_have_their_dense_top_entries),
        cmocka_unit_test(a_gram_matrix_in_parts_is_the_plain_one_on_any_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
