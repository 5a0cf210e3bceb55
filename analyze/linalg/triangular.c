/* Householder QR. Rows join a few at a time, under the R so far, so that the work stays in cache:
 * [A; B] and [R_A; B] have the same R, up to the signs of its rows. The reflection that clears
 * column j of B is I - tau u u^T, where u is 1 at row j of R and v in B. */
#include "analyze/linalg/triangular.h"

#include <math.h>

#include "analyze/linalg/vector.h"

enum { JOINING = 240, PANEL = 32 };

/* A square this small may have lost digits to underflow. */
static const double NEGLIGIBLE_SQUARE = 1e-290;

/* r is a block on R's diagonal, and the rows of `v` are B's columns under it. Each becomes its v.
 */
static void clear_panel(Matrix64 r, Matrix64 v, double *taus) {
    const VectorKernels *by = vectors();
    for (int j = 0; j < v.rows; j++) {
        double *own = &AT(v, j, 0), top = AT(r, j, j), square = by->dot(own, own, 0, v.cols);
        taus[j] = 0;
        if (square < NEGLIGIBLE_SQUARE) continue;
        AT(r, j, j) = -copysign(sqrt(top * top + square), top);
        taus[j] = 1 - top / AT(r, j, j);
        by->stretch(own, own, 0, 1 / (top - AT(r, j, j)), NULL, v.cols);
        for (int k = j + 1; k < v.rows; k++) {
            double along = taus[j] * (AT(r, j, k) + by->dot(own, &AT(v, k, 0), 0, v.cols));
            AT(r, j, k) -= along;
            by->mix(&AT(v, k, 0), 1, &AT(v, k, 0), -along, own, v.cols);
        }
    }
}

/* The panel's reflections on the later columns of R and B, as products. Reflection j adds u_j w_j,
 * where w_j = -tau_j (r_j + v_j B + the sum over i < j of (v_j . v_i) w_i). */
static void reflect_rest(Matrix64 r, Matrix64 b, Matrix64 v, const double *taus, Matrix64 w) {
    Matrix64 overlaps = matrix_of((double[PANEL *PANEL]){0}, v.rows, v.rows);
    multiply(overlaps, v, transposed(v));
    matrix_copy(w, r);
    multiply_add(w, v, b);
    for (int j = 0; j < v.rows; j++) {
        multiply_add(matrix_rows(w, j, 1), matrix_block(overlaps, j, 0, 1, j),
                     matrix_rows(w, 0, j));
        matrix_scale(matrix_rows(w, j, 1), -taus[j]);
    }
    matrix_add(r, w, 1);
    multiply_add(b, transposed(v), w);
}

static void join(Matrix64 r, Matrix64 b, double *panel, double *w) {
    for (int first = 0; first < r.cols; first += PANEL) {
        int width = r.cols - first < PANEL ? r.cols - first : PANEL, end = first + width;
        double taus[PANEL];
        Matrix64 v = matrix_of(panel, width, b.rows);
        matrix_copy(v, transposed(matrix_cols(b, first, width)));
        clear_panel(matrix_block(r, first, first, width, width), v, taus);
        if (end < r.cols)
            reflect_rest(matrix_block(r, first, end, width, r.cols - end),
                         matrix_cols(b, end, r.cols - end), v, taus,
                         matrix_of(w, width, r.cols - end));
    }
}

Matrix64 triangular_factor_about(Arena *arena, Matrix64 m, Matrix64 offset) {
    if (m.rows <= m.cols) {
        m = matrix_clone(arena, m);
        matrix_add(m, offset, -1);
        return m;
    }
    Arena scratch = {0};
    Matrix64 r = matrix_new(arena, m.cols, m.cols), room = matrix_padded(&scratch, JOINING, m.cols);
    double *panel = matrix_new(&scratch, PANEL, JOINING).data;
    double *w = matrix_new(&scratch, PANEL, m.cols).data;
    arena->failed |= scratch.failed;
    for (int first = 0; !arena->failed && first < m.rows; first += JOINING) {
        Matrix64 b = matrix_rows(room, 0, m.rows - first < JOINING ? m.rows - first : JOINING);
        matrix_copy(b, matrix_rows(m, first, b.rows));
        matrix_add(b, offset, -1);
        join(r, b, panel, w);
    }
    arena_free(&scratch);
    return arena->failed ? (Matrix64){0} : r;
}

Matrix64 triangular_factor(Arena *arena, Matrix64 m) {
    return triangular_factor_about(arena, m, (Matrix64){0});
}
