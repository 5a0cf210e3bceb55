/* Reduction to Hessenberg form, then Francis's QR iteration with two shifts at a time. */
#include "analyze/linalg/eigen.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "analyze/linalg/reflect.h"

enum { STEPS_PER_VALUE = 300, STUCK_EVERY = 10 };

/* A similarity that zeroes column j of h below row j + 1, where `count` entries from that row on
 * may be nonzero. For j = -1 the caller has put the reflection in v. */
static void clear_column(Matrix64 h, int j, int count, double *v) {
    int top = j + 1, left = j < 0 ? 0 : j,
        reached = top + count < h.rows ? top + count + 1 : h.rows;
    if (j >= 0) reflection_for(matrix_block(h, top, j, count, 1), v);
    reflect(matrix_block(h, top, left, count, h.cols - left), v);
    reflect(transposed(matrix_block(h, 0, top, reached, count)), v);
    if (j >= 0) matrix_fill(matrix_block(h, top + 1, j, count - 1, 1), 0);
}

/* The eigenvalues of [a b; c d], as two rows of `values`:
 *     (a + d) / 2 +- sqrt(((a - d) / 2)^2 + b c) */
static void solve_pair(Matrix64 h, Matrix64 values) {
    double middle = (AT(h, 0, 0) + AT(h, 1, 1)) / 2, half = (AT(h, 0, 0) - AT(h, 1, 1)) / 2;
    double square = half * half + AT(h, 0, 1) * AT(h, 1, 0), root = sqrt(fabs(square));
    for (int i = 0; i < 2; i++, root = -root) {
        AT(values, i, 0) = square < 0 ? middle : middle + root;
        AT(values, i, 1) = square < 0 ? root : 0;
    }
}

/* One step on a block of at least three rows. The shifts s and t are the eigenvalues of its last
 * two rows; some matrices (a cyclic permutation) never move under those, and get others. */
static void francis_step(Matrix64 h, bool stuck) {
    int n = h.rows;
    double shifts[4], v[3];
    solve_pair(matrix_block(h, n - 2, n - 2, 2, 2), matrix_of(shifts, 2, 2));
    if (stuck) {
        double size = fabs(AT(h, n - 1, n - 2)) + fabs(AT(h, n - 2, n - 3));
        shifts[0] = shifts[2] = AT(h, n - 1, n - 1) + 0.75 * size;
        shifts[1] = 0.66 * size;
    }
    /* The first column of (h - s)(h - t), from differences, so that close values keep digits. */
    double from_s = AT(h, 0, 0) - shifts[0], from_t = AT(h, 0, 0) - shifts[2];
    double first[3] = {from_s * from_t + shifts[1] * shifts[1] + AT(h, 0, 1) * AT(h, 1, 0),
                       AT(h, 1, 0) * (from_s + (AT(h, 1, 1) - shifts[2])),
                       AT(h, 1, 0) * AT(h, 2, 1)};
    reflection_for(matrix_of(first, 3, 1), v);
    for (int j = -1; j < n - 2; j++) clear_column(h, j, j < n - 3 ? 3 : 2, v);
}

/* For a Hessenberg matrix of norm 1. Values split off at the bottom, one or two at a time. */
static bool iterate(Matrix64 h, Matrix64 values) {
    for (int end = h.rows, steps = 0; end > 0;) {
        int start = end - 1;
        while (start > 0 && !(fabs(AT(h, start, start - 1)) <= DBL_EPSILON)) start--;
        int size = end - start;
        Matrix64 block = matrix_block(h, start, start, size, size);
        if (size > 2) {
            if (++steps > STEPS_PER_VALUE) return false;
            francis_step(block, steps % STUCK_EVERY == 0);
            continue;
        }
        if (size == 2) solve_pair(block, matrix_rows(values, start, 2));
        if (size == 1) AT(values, start, 0) = AT(block, 0, 0);
        end = start;
        steps = 0;
    }
    return true;
}

static int by_falling_modulus(const void *left, const void *right) {
    const double *a = left, *b = right;
    double order = hypot(b[0], b[1]) - hypot(a[0], a[1]);
    if (order == 0) order = a[0] != b[0] ? b[0] - a[0] : b[1] - a[1];
    return (order > 0) - (order < 0);
}

bool eigenvalues(Arena *arena, Matrix64 m, Matrix64 *values, Error *err) {
    Matrix64 h = matrix_padded(arena, m.rows, m.cols);
    matrix_copy(h, m);
    double *v = arena_new(arena, double, (size_t)m.rows);
    *values = matrix_new(arena, m.rows, 2);
    if (!arena_ok(arena, err)) return false;
    double norm = matrix_norm(h);
    if (norm == 0) return true;
    matrix_scale(h, 1 / norm);
    for (int j = 0; j < h.rows - 2; j++) clear_column(h, j, h.rows - j - 1, v);
    if (!iterate(h, *values)) return run_failed(err, "eigenvalues did not converge");
    matrix_scale(*values, norm);
    qsort(values->data, (size_t)values->rows, 2 * sizeof(double), by_falling_modulus);
    return true;
}

double positivity(Matrix64 values) {
    double sum = 0, moduli = 0;
    for (int i = 0; i < values.rows; i++) {
        sum += AT(values, i, 0);
        moduli += hypot(AT(values, i, 0), AT(values, i, 1));
    }
    return moduli > 0 ? sum / moduli : NAN;
}
