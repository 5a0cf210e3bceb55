/* One-sided Jacobi: turn pairs of rows until all are orthogonal. Their lengths are then the
 * singular values, and the turns, taken together, are u. */
#include "analyze/linalg/svd.h"

#include <float.h>
#include <math.h>

#include "analyze/linalg/reflect.h"

enum { MAX_SWEEPS = 100 };

static void turn_rows(Matrix64 m, int p, int q, double cosine, double sine) {
    for (int j = 0; j < m.cols; j++) {
        double x = AT(m, p, j), y = AT(m, q, j);
        AT(m, p, j) = cosine * x - sine * y;
        AT(m, q, j) = sine * x + cosine * y;
    }
}

/* Makes rows p and q orthogonal, with p the longer. Returns whether they needed it.
 * After a turn by t their product is p.q cos 2t + (p.p - q.q) sin 2t / 2, which is zero at
 *     tan 2t = -2 p.q / (p.p - q.q). */
static bool separate(Matrix64 m, Matrix64 turns, int p, int q, double negligible) {
    double pp = 0, qq = 0, pq = 0;
    for (int j = 0; j < m.cols; j++) {
        double x = AT(m, p, j), y = AT(m, q, j);
        pp += x * x;
        qq += y * y;
        pq += x * y;
    }
    double allowed = fmax(sqrt(m.cols) * DBL_EPSILON * sqrt(pp) * sqrt(qq), negligible);
    if (fabs(pq) <= allowed && pp >= qq * (1 - 4 * DBL_EPSILON * m.cols)) return false;
    double angle = atan2(-2 * pq, pp - qq) / 2, cosine = cos(angle), sine = sin(angle);
    turn_rows(m, p, q, cosine, sine);
    turn_rows(turns, p, q, cosine, sine);
    return true;
}

static bool separate_all(Matrix64 m, Matrix64 turns) {
    double negligible = pow(DBL_EPSILON * matrix_norm(m), 2);
    for (int sweep = 0; sweep < MAX_SWEEPS; sweep++) {
        bool turned = false;
        for (int p = 0; p < m.rows; p++)
            for (int q = p + 1; q < m.rows; q++) turned |= separate(m, turns, p, q, negligible);
        if (!turned) return true;
    }
    return false;
}

bool svd(Arena *arena, Matrix64 m, Svd *result, Error *err) {
    bool tall = m.rows > m.cols;
    Matrix64 rows = matrix_clone(arena, tall ? transposed(m) : m);
    Matrix64 turns = matrix_identity(arena, rows.rows);
    double *values = arena_new(arena, double, (size_t)rows.rows);
    if (!arena_ok(arena, err)) return false;
    if (!separate_all(rows, turns)) return run_failed(err, "singular values did not converge");
    for (int i = 0; i < rows.rows; i++) {
        values[i] = matrix_norm(matrix_rows(rows, i, 1));
        if (values[i] > 0) matrix_scale(matrix_rows(rows, i, 1), 1 / values[i]);
        if (i > 0) values[i] = fmin(values[i], values[i - 1]); /* equal ones, to rounding */
    }
    *result = (Svd){.count = rows.rows,
                    .values = values,
                    .u = transposed(tall ? rows : turns),
                    .v = transposed(tall ? turns : rows)};
    return true;
}

/* Householder QR. Rows join a few at a time, under the R so far, so that the work stays small and
 * in cache: [A; B] and [R_A; B] have the same R, up to the signs of its rows. */
Matrix64 triangular_factor(Arena *arena, Matrix64 m) {
    int joining = 2 * m.cols + 64, held = 0;
    Matrix64 r = matrix_new(arena, m.rows < m.cols ? m.rows : m.cols, m.cols);
    Arena scratch = {0};
    Matrix64 work = matrix_new(&scratch, m.cols + joining, m.cols);
    double *v = arena_new(&scratch, double, (size_t)work.rows);
    arena->failed |= scratch.failed;
    for (int first = 0; !arena->failed && first < m.rows; first += joining) {
        int count = m.rows - first < joining ? m.rows - first : joining, rows = held + count;
        matrix_copy(matrix_rows(work, held, count), matrix_rows(m, first, count));
        held = r.rows;
        for (int j = 0; j < held; j++) {
            reflection_for(matrix_block(work, j, j, rows - j, 1), v);
            reflect(matrix_block(work, j, j, rows - j, m.cols - j), v);
            matrix_fill(matrix_block(work, j + 1, j, rows - j - 1, 1), 0);
        }
    }
    matrix_copy(r, work);
    arena_free(&scratch);
    return arena->failed ? (Matrix64){0} : r;
}
