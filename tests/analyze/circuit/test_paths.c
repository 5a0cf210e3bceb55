#include <math.h>
#include <string.h>

#include "analyze/circuit/routes.h"
#include "analyze/command/options.h"
#include "tests/support/plain_model.h"

enum { N_MODELS = 80 };

static Findings *paths_of(const TestModel *model, const Dataset *rows, PathsOptions options) {
    Subject subject = subject_on_rows(model, rows);
    Findings *out = new_findings(true);
    assert_ok(command_run(&PATHS_COMMAND, NULL, &subject, &options, out, &test_error));
    return out;
}

static Matrix64 flat(const Array *array) {
    return matrix_of(array->values, (int)(array->shape[0] * array->shape[1]), (int)array->shape[2]);
}

/* The sum of the saved terms whose names start with `prefix` and have `n_arrows` (-1: any). */
static Matrix64 sum_terms(const Findings *out, const char *prefix, int n_arrows) {
    Matrix64 logits = flat(tensor_of(out, "logits")),
             sum = matrix_new(&test_arena, logits.rows, logits.cols);
    for (const Finding *f = out->first; f; f = f->next) {
        if (f->kind != FINDING_TENSOR || strncmp(f->name, prefix, strlen(prefix)) != 0) continue;
        int arrows = 0;
        for (const char *c = f->name; *c; c++) arrows += *c == '>';
        if (n_arrows < 0 || arrows == n_arrows) matrix_add(sum, flat(&f->array), 1);
    }
    return sum;
}

static void check_terms_sum(const TestModel *model, const Dataset *rows, const Findings *out) {
    Matrix64 sum = sum_terms(out, "path.", -1);
    for (int r = 0; r < (int)rows->n_rows; r++) {
        int length = (int)(rows->starts[r + 1] - rows->starts[r]);
        Matrix64 expected =
            plain_logits(&model->model, rows->tokens + rows->starts[r], length, NULL, NULL);
        assert_close(largest_difference(matrix_rows(sum, r * rows->longest, length), expected), 0,
                     1e-10);
        assert_close(
            matrix_norm(matrix_rows(sum, r * rows->longest + length, rows->longest - length)), 0,
            0);
        assert_close(tensor_of(out, "lengths")->values[r], length, 0);
    }
    assert_close(findings_value(out, "reconstruction_error"), 0, 1e-10);
}

TEST(paths_sum_to_the_logits_of_any_model_and_padding_is_zero) {
    for (uint64_t seed = 0; seed < N_MODELS; seed++) {
        ModelSpec spec = random_spec(seed);
        TestModel *model = random_model(spec, seed);
        Dataset *rows = random_rows(&spec, 3, true, seed);
        Findings *out = paths_of(model, rows, PATHS_DEFAULTS);
        check_terms_sum(model, rows, out);
        assert_int_equal(finding_rows(table_of(out, "paths")),
                         pow(spec.n_heads + 1, spec.n_layers) + 1);
        assert_close(cell_of(out, "orders", test_format("%d", spec.n_layers), "loss").number,
                     findings_value(out, "loss"), 1e-10);
    }
}

static const ModelSpec TWO_LAYERS = {
    2, 2, 9, 4, 6, 7, 7, NORM_LAYERNORM, POSITIONS_LEARNED, false, .biases = true};

/* A term computed as the remainder would follow the logits wherever they went. */
TEST(no_term_is_the_remainder) {
    const Model *model = &random_model(TWO_LAYERS, 1)->model;
    Cache *cache = run_row(model, (int32_t[]){1, 2, 3}, 3);
    Routes routes;
    assert_ok(routes_create(&test_arena, model, &routes, &test_error));
    Flow flow = flow_new(&test_arena, &routes, 3);
    Matrix64 logits = matrix_clone(&test_arena, matrix_of(cache->logits, 3, 7));
    Matrix64 sum = matrix_new(&test_arena, 3, 7), term = matrix_new(&test_arena, 3, 7);
    matrix_fill(matrix_of(cache->logits, 3, 7), NAN);
    for (int l = 1; l <= 2; l++) matrix_fill(matrix_of(cache->resids[l].x, 3, 9), NAN);
    for (int h = 0; h < 4; h++) matrix_fill(matrix_of(cache->heads[h].result, 3, 9), NAN);
    routes_follow(&routes, cache, &flow);
    for (int t = 0; t < routes.n_terms; t++) {
        multiply(term, term_final(&routes, cache, &flow, t), matrix_of(model->W_U, 9, 7));
        matrix_add(sum, term, 1);
    }
    add_bias(sum.data, model->b_U, 3, 7);
    assert_close(largest_difference(sum, logits), 0, 1e-10);
}

/* Dropping the final gain and bias would give a total of (-2, -2). */
TEST(attribution_includes_the_final_gain_and_bias) {
    TestModel *model = blank_model(
        (ModelSpec){1, 1, 2, 1, 1, 1, 2, NORM_LAYERNORM, POSITIONS_NONE, false, .biases = false});
    const struct {
        TensorKind kind;
        double values[4];
    } weights[] = {{TENSOR_W_E, {6, 0}},        {TENSOR_W_V, {1, 0}},
                   {TENSOR_W_O, {0, 2}},        {TENSOR_LN_FINAL_W, {2, 3}},
                   {TENSOR_LN_FINAL_B, {1, 0}}, {TENSOR_W_U, {1, 2, 3, 4}}};
    for (size_t i = 0; i < COUNT_OF(weights); i++) {
        Matrix64 m = weights_of(model, weights[i].kind, 0, 0);
        matrix_copy(m, matrix_of(weights[i].values, m.rows, m.cols));
    }
    Findings *out = paths_of(model, random_rows(&model->model.spec, 1, false, 0),
                             (PathsOptions){.target = "1"});
    const char *names[] = {"path.direct", "path.L0H0", "path.bias", "logits"};
    const double expected[][2] = {{-10.5, -12}, {3.5, 4}, {1, 2}, {-6, -6}};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_close(
            largest_difference(flat(tensor_of(out, names[i])), matrix_of(expected[i], 1, 2)), 0,
            1e-4);
    assert_close(cell_of(out, "paths", "direct", "raw_logit").number, -12, 1e-4);
    assert_close(cell_of(out, "paths", "direct", "logit").number, -0.75, 1e-4);
    assert_close(cell_of(out, "paths", "L0H0", "loss_without").number, log(1 + exp(0.5)), 1e-4);
}

TEST(a_head_total_is_its_own_path_and_the_chains_that_end_in_it) {
    Findings *out =
        paths_of(random_model(TWO_LAYERS, 2), random_rows(&TWO_LAYERS, 5, true, 2), PATHS_DEFAULTS);
    double sum = cell_of(out, "paths", "L1H1", "logit").number +
                 cell_of(out, "paths", "L0H0>L1H1", "logit").number +
                 cell_of(out, "paths", "L0H1>L1H1", "logit").number;
    assert_close(cell_of(out, "heads", "L1H1", "logit").number, sum, 1e-12);
}

/* Without biases, zeroing a writer under held patterns removes exactly the paths through it. */
TEST(paths_agree_with_held_ablations) {
    ModelSpec spec = TWO_LAYERS;
    spec.biases = false, spec.normalization = NORM_RMS;
    TestModel *model = random_model(spec, 3);
    Dataset *rows = random_rows(&spec, 6, true, 3);
    Subject subject = subject_on_rows(model, rows);
    Findings *paths = paths_of(model, rows, PATHS_DEFAULTS);
    const struct {
        const char *edges, *table, *row, *column;
    } claims[] = {{"L0H1:L1H0.v", "paths", "L0H1>L1H0", "loss_without"},
                  {"L1H1:logits", "heads", "L1H1", "loss_without"},
                  {"L0H0:L1H0,L0H0:L1H1,L0H1:L1H0,L0H1:L1H1", "orders", "1", "loss"},
                  {"L0H0:logits,L0H1:logits,L1H0:logits,L1H1:logits", "orders", "0", "loss"}};
    for (size_t i = 0; i < COUNT_OF(claims); i++) {
        Findings *out = new_findings(false);
        AblateOptions options = {.edges = claims[i].edges, .with = ABLATE_ZERO, .hold = true};
        assert_ok(command_run(&ABLATE_COMMAND, NULL, &subject, &options, out, &test_error));
        assert_close(findings_value(out, "loss"),
                     cell_of(paths, claims[i].table, claims[i].row, claims[i].column).number,
                     1e-10);
    }
}

TEST(sources_add_up_to_their_path) {
    for (uint64_t seed = 0; seed < N_MODELS; seed++) {
        ModelSpec spec = random_spec(seed);
        PathsOptions options = {.position = spec.n_ctx * 2 / 3, .target = "0"};
        Findings *out =
            paths_of(random_model(spec, seed), random_rows(&spec, 1, false, seed), options);
        const Finding *paths = table_of(out, "paths"), *sources = table_of(out, "sources");
        for (size_t p = 0; p < finding_rows(paths); p++) {
            const char *name = finding_cell(paths, p, "name").text;
            double sum = 0;
            for (size_t s = 0; s < finding_rows(sources); s++)
                if (strcmp(finding_cell(sources, s, "path").text, name) == 0)
                    sum += finding_cell(sources, s, "logit").number;
            if (strcmp(name, "bias") != 0)
                assert_close(sum, finding_cell(paths, p, "logit").number, 1e-10);
        }
    }
}

TEST(thousands_of_paths_are_grouped_by_order_and_still_sum) {
    ModelSpec spec = {5, 3, 5, 2, 4, 6, 6, NORM_LAYERNORM, POSITIONS_ROTARY, false, .biases = true};
    TestModel *listed = random_model(spec, 4);
    Dataset *rows = random_rows(&spec, 2, true, 4);
    Findings *each = paths_of(listed, rows, PATHS_DEFAULTS);
    assert_int_equal(finding_rows(table_of(each, "paths")), MOST_PATHS + 1);

    /* The same model with a sixth layer that writes nothing. */
    spec.n_layers = 6;
    TestModel *deeper = blank_model(spec);
    for (size_t t = 0; t < listed->layout.n_tensors; t++) {
        const TensorInfo *from = &listed->layout.tensors[t];
        memcpy(deeper->weights + layout_named(&deeper->layout, from->name)->offset,
               listed->weights + from->offset, from->count * sizeof(double));
    }
    Findings *grouped = paths_of(deeper, rows, PATHS_DEFAULTS);
    check_terms_sum(deeper, rows, grouped);
    assert_int_equal(finding_rows(table_of(grouped, "paths")), 1 + 18 + 5 + 1);
    for (int order = 2; order <= 5; order++)
        assert_close(
            largest_difference(flat(tensor_of(grouped, test_format("path.order%d", order))),
                               sum_terms(each, "path.L", order - 1)),
            0, 1e-10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_sum_to_the_logits_of_any_model_and_padding_is_zero),
        cmocka_unit_test(no_term_is_the_remainder),
        cmocka_unit_test(attribution_includes_the_final_gain_and_bias),
        cmocka_unit_test(a_head_total_is_its_own_path_and_the_chains_that_end_in_it),
        cmocka_unit_test(paths_agree_with_held_ablations),
        cmocka_unit_test(sources_add_up_to_their_path),
        cmocka_unit_test(thousands_of_paths_are_grouped_by_order_and_still_sum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
