#include "analyze/data/saved.h"

static Array *add_integers(Findings *out, const char *name, int rank, const size_t *shape) {
    Array *array = findings_tensor(out, name, rank, shape);
    array->is_integer = true;
    return array;
}

bool saved_begin(const Data *data, size_t per_position, Findings *out, Error *err) {
    size_t shape[] = {(size_t)data->n_rows, (size_t)data->max_length};
    if (!findings_can_keep(size_mul(size_mul(shape[0], shape[1]), size_add(per_position, 4)), err))
        return false;
    double *tokens = add_integers(out, "tokens", 2, shape)->values;
    double *targets = add_integers(out, "targets", 2, shape)->values;
    double *lengths = add_integers(out, "lengths", 1, shape)->values;
    Row row = data_new_row(out->arena, data, false);
    if (!findings_ok(out, err)) return false;
    data_row(data, 0, &row);
    double *file_rows =
        row.sequence.file_row < 0 ? NULL : add_integers(out, "file_rows", 1, shape)->values;
    if (!findings_ok(out, err)) return false;
    for (int64_t r = 0; r < data->n_rows; r++) {
        data_row(data, r, &row);
        if (file_rows) file_rows[r] = (double)row.sequence.file_row;
        lengths[r] = row.sequence.length;
        for (int i = 0; i < data->max_length; i++) {
            *tokens++ = i < row.sequence.length ? row.sequence.tokens[i] : 0;
            *targets++ = i < row.sequence.length ? row.sequence.targets[i] : UNSCORED;
        }
    }
    return true;
}

Array *saved_by_position(const Data *data, const char *name, int width, Findings *out) {
    size_t shape[] = {(size_t)data->n_rows, (size_t)data->max_length, (size_t)width};
    return findings_tensor(out, name, 3, shape);
}

Array *saved_patterns(const Data *data, const char *name, int n_heads, Findings *out) {
    size_t length = (size_t)data->max_length;
    return findings_tensor(out, name, 4,
                           (size_t[]){(size_t)data->n_rows, (size_t)n_heads, length, length});
}

Matrix64 saved_row(const Array *array, int64_t row, int length) {
    size_t width = array->shape[2] * (array->rank == 4 ? array->shape[3] : 1);
    return matrix_of(array->values + (size_t)row * array->shape[1] * width, length, (int)width);
}

Matrix64 saved_pattern(const Array *array, int64_t row, int head, int length) {
    size_t side = array->shape[2], slice = (size_t)row * array->shape[1] + (size_t)head;
    return matrix_strided(array->values + slice * side * side, length, length, (ptrdiff_t)side);
}
