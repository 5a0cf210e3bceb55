#include "tests/support/circuit_case.h"

#include <string.h>

#include "tests/support/step_case.h"

enum { N_ROWS = 3 };

static Dataset join_rows(const StepCase *c) {
    const ModelSpec *spec = &c->layout.spec;
    Dataset rows = {.n_rows = N_ROWS,
                    .starts = arena_new(&test_arena, size_t, N_ROWS + 1),
                    .tokens = arena_new(&test_arena, int32_t, N_ROWS * (size_t)spec->n_ctx),
                    .targets = arena_new(&test_arena, int32_t, N_ROWS * (size_t)spec->n_ctx),
                    .d_vocab = spec->d_vocab,
                    .d_vocab_out = spec->d_vocab_out,
                    .longest = spec->n_ctx};
    assert_ok(arena_ok(&test_arena, &test_error));
    for (int r = 0; r < N_ROWS; r++) {
        const Sequence *row = &c->sequences[r];
        memcpy(rows.tokens + rows.n_tokens, row->tokens, (size_t)row->length * sizeof(int32_t));
        memcpy(rows.targets + rows.n_tokens, row->targets, (size_t)row->length * sizeof(int32_t));
        rows.starts[r + 1] = rows.n_tokens += (size_t)row->length;
    }
    return rows;
}

CircuitCase *circuit_case(ModelSpec spec) {
    StepCase drawn = step_case(&test_arena, spec, N_ROWS, 1, 0);
    CircuitCase *c = arena_new(&test_arena, CircuitCase, 1);
    double *weights = arena_new(&test_arena, double, drawn.layout.n_params);
    assert_ok(arena_ok(&test_arena, &test_error));
    for (size_t i = 0; i < drawn.layout.n_params; i++) weights[i] = drawn.weights[i];
    *c = (CircuitCase){.layout = drawn.layout, .weights = weights, .rows = join_rows(&drawn)};
    assert_ok(model_create(&test_arena, &c->layout, weights, &c->subject.model, &test_error));
    c->subject.data = c->subject.reference = data_of_dataset(&c->rows);
    return c;
}

ModelSpec with_options(ModelSpec spec, int n) {
    spec.normalization = (Normalization)(n % 4);
    spec.positions = (Positions)(n / 4 % 5);
    spec.smeared_keys = n / 20 % 2;
    spec.biases = n / 40 % 2;
    return spec;
}

void set_weights(const double *tensor, const double *values, int count) {
    matrix_copy(matrix_of(tensor, 1, count), matrix_of(values, 1, count));
}

Cache run_tokens(const Model *model, const int32_t *tokens, int length) {
    Cache cache;
    cache_create(&test_arena, model, length, &cache);
    assert_ok(arena_ok(&test_arena, &test_error));
    forward(model, tokens, length, NULL, &cache);
    return cache;
}

Findings *new_findings(void) {
    Findings *findings = arena_new(&test_arena, Findings, 1);
    assert_ok(arena_ok(&test_arena, &test_error));
    *findings = findings_new(&test_arena);
    findings->wants_tensors = true;
    return findings;
}

Matrix saved_matrix(const Findings *findings, const char *name) {
    const Finding *found = findings_get(findings, FINDING_TENSOR, name);
    require(found, "%s was not saved", name);
    const Array *array = &found->array;
    size_t rows = 1, cols = array->rank ? array->shape[array->rank - 1] : 1;
    for (int axis = 0; axis < array->rank - 1; axis++) rows *= array->shape[axis];
    return matrix_of(array->values, (int)rows, (int)cols);
}

const Finding *table_named(const Findings *findings, const char *name) {
    const Finding *table = findings_get(findings, FINDING_TABLE, name);
    require(table, "there is no table %s", name);
    return table;
}

size_t row_where(const Finding *table, ...) {
    for (size_t row = 0;; row++) {
        require(row < finding_rows(table), "no row of %s matches", table->name);
        va_list pairs;
        va_start(pairs, table);
        bool matches = true;
        for (const char *column; (column = va_arg(pairs, const char *));) {
            const char *wanted = va_arg(pairs, const char *);
            Cell cell = finding_cell(table, row, column);
            matches = matches && cell.text && strcmp(cell.text, wanted) == 0;
        }
        va_end(pairs);
        if (matches) return row;
    }
}

Matrix plain_product(Matrix a, Matrix b) {
    Matrix c = matrix_new(&test_arena, a.rows, b.cols);
    assert_int_equal(a.cols, b.rows);
    for (int i = 0; i < c.rows; i++)
        for (int j = 0; j < c.cols; j++)
            for (int k = 0; k < a.cols; k++) AT(c, i, j) += AT(a, i, k) * AT(b, k, j);
    return c;
}

void assert_matrix(Matrix actual, Matrix expected, double tolerance) {
    assert_int_equal(actual.rows, expected.rows);
    assert_int_equal(actual.cols, expected.cols);
    for (int i = 0; i < actual.rows; i++)
        for (int j = 0; j < actual.cols; j++)
            assert_close(AT(actual, i, j), AT(expected, i, j), tolerance);
}
