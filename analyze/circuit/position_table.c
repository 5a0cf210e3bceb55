#include "analyze/circuit/position_table.h"

#include <math.h>

#include "analyze/model/masked.h"

void add_distance_scores(Matrix64 scores, const Head *head, Matrix64 q) {
    for (int i = 0; head->W_rel && i < q.rows; i++) {
        Matrix64 backwards = {&AT(scores, i, i), 1, i + 1, scores.row_step, -scores.col_step};
        multiply_add(backwards, matrix_rows(q, i, 1),
                     transposed(matrix_of(head->W_rel, i + 1, q.cols)));
    }
}

static Matrix64 project(Arena *arena, const Projection *p, Matrix64 mean_token, int length) {
    Matrix64 x = matrix_new(arena, length, p->W.cols);
    matrix_copy(x, matrix_product(arena, mean_token, p->W));
    matrix_add(x, p->b, 1);
    matrix_add(x, p->positions, 1);
    return x;
}

/* Centres and masks each row, and counts the rows that peak at each lag in `peaks`, which has room
 * for `length` lags either way. */
static void summarise(PositionTable *table, Mask mask, int *peaks) {
    int length = table->scores.rows, at_first = 0;
    double squares = 0, cells = 0, before_centring = matrix_norm(table->scores) / length;
    for (int i = 0; i < length; i++) {
        double *row = &AT(table->scores, i, 0), mean = visible_mean(mask, i, row, length);
        for (int j = 0; j < length; j++) {
            row[j] = mask_shows(mask, i, j) ? row[j] - mean : NAN;
            if (!isnan(row[j])) squares += row[j] * row[j];
        }
        cells += mask_count(mask, i, length);
        if (i == 0) continue;
        int peak = visible_arg_max(mask, i, row, length);
        at_first += peak == 0;
        if (++peaks[i - peak] > peaks[table->lag]) table->lag = i - peak;
    }
    table->spread = sqrt(squares / cells);
    bool flat = table->spread <= 1e-12 * before_centring;
    table->lag_share = flat ? NAN : peaks[table->lag] / (length - 1.0);
    table->first_share = flat ? NAN : at_first / (length - 1.0);
}

bool position_table(Arena *arena, const Folded *folded, int head, PositionTable *table,
                    Error *err) {
    const Model *model = folded->model;
    int length = model->spec.n_ctx < MAX_TABLE_POSITIONS ? model->spec.n_ctx : MAX_TABLE_POSITIONS;
    Matrix64 q = project(arena, &folded->heads[head].into[INTO_Q], folded->mean_token, length);
    Matrix64 k = project(arena, &folded->heads[head].into[INTO_K], folded->mean_token, length);
    *table = (PositionTable){.scores = matrix_new(arena, length, length)};
    int *peaks = arena_new(arena, int, 2 * (size_t)length);
    if (!arena_ok(arena, err)) return false;
    smear(model, head, k.data, length);
    rotate(model, q.data, length);
    rotate(model, k.data, length);
    multiply(table->scores, q, transposed(k));
    add_distance_scores(table->scores, &model->heads[head], q);
    summarise(table, head_mask(model, head, length), peaks + length);
    return true;
}
