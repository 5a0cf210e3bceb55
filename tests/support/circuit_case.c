#include "tests/support/circuit_case.h"

#include <string.h>

CircuitCase *circuit_case(ModelSpec spec) {
    TestModel *model = random_model(spec, 0);
    CircuitCase *c = arena_new(&test_arena, CircuitCase, 1);
    assert_ok(arena_ok(&test_arena, &test_error));
    *c = (CircuitCase){.layout = model->layout,
                       .weights = model->weights,
                       .rows = *random_rows(&spec, 3, true, 0)};
    c->subject = subject_on_rows(model, &c->rows);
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

Matrix64 saved_matrix(const Findings *findings, const char *name) {
    const Array *array = tensor_of(findings, name);
    size_t rows = 1, cols = array->rank ? array->shape[array->rank - 1] : 1;
    for (int axis = 0; axis < array->rank - 1; axis++) rows *= array->shape[axis];
    return matrix_of(array->values, (int)rows, (int)cols);
}

size_t matching_row(const Finding *table, ...) {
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

Matrix64 plain_product(Matrix64 a, Matrix64 b) {
    Matrix64 c = matrix_new(&test_arena, a.rows, b.cols);
    assert_int_equal(a.cols, b.rows);
    for (int i = 0; i < c.rows; i++)
        for (int j = 0; j < c.cols; j++)
            for (int k = 0; k < a.cols; k++) AT(c, i, j) += AT(a, i, k) * AT(b, k, j);
    return c;
}

void assert_matrix(Matrix64 actual, Matrix64 expected, double tolerance) {
    assert_int_equal(actual.rows, expected.rows);
    assert_int_equal(actual.cols, expected.cols);
    for (int i = 0; i < actual.rows; i++)
        for (int j = 0; j < actual.cols; j++)
            assert_close(AT(actual, i, j), AT(expected, i, j), tolerance);
}

void assert_top_entry(const Findings *out, const char *name, Matrix64 dense) {
    Matrix64 centred = matrix_clone(&test_arena, dense);
    centre_rows(centred);
    int best = arg_max(centred.data, centred.rows * centred.cols);
    const Finding *entries = table_of(out, "entries");
    size_t row = matching_row(entries, "table", name, NULL);
    assert_close(finding_cell(entries, row, "value").number, centred.data[best], 1e-10);
    assert_string_equal(finding_cell(entries, row, "column").text,
                        test_format("%d", best % centred.cols));
}

const char *json_text(const Value *object, const char *key) {
    const Value *value = value_get(object, key);
    require(value && value->type == VALUE_STRING, "%s is not a string", key);
    return value->string;
}

const Value *json_row(const Value *object, const char *table, const char *key, const char *text) {
    const Value *rows = value_get(object, table);
    for (size_t r = 0;; r++) {
        require(rows && r < rows->count, "no row of %s has the %s %s", table, key, text);
        if (strcmp(json_text(rows->items[r], key), text) == 0) return rows->items[r];
    }
}
