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

/* ---- The values alone ---- */

/* Reflects a tall m from both sides until it is bidiagonal. Leaves in squares[2 * cols - 1] those
 * of its entries, going down the two diagonals in turn. v is scratch, [rows]. */
static void bidiagonalise(Matrix64 m, double *v, double *squares) {
    for (int step = 0, count = 2 * m.cols - 1; step < count; step++) {
        reflection_for(matrix_cols(m, 0, 1), v);
        reflect(m, v);
        squares[step] = AT(m, 0, 0) * AT(m, 0, 0);
        m = transposed(matrix_cols(m, 1, m.cols - 1));
    }
}

/* The tridiagonal matrix with those entries beside a diagonal of zeros has the eigenvalues +-sigma.
 * Sturm's count of those above x is that of the positive pivots of it less x. This finds value
 * `first` and the next few by bisection, side by side so that their divisions overlap. */
enum { AT_ONCE = 8, HALVINGS = 56 };
static void bisect(const double *squares, int count, int first, double values[AT_ONCE]) {
    double step = 1;
    for (int k = 0; k < AT_ONCE; k++) values[k] = 0;
    for (int round = 0; round < HALVINGS; round++, step /= 2) {
        double pivots[AT_ONCE], above[AT_ONCE] = {0};
        for (int k = 0; k < AT_ONCE; k++) pivots[k] = -(values[k] + step);
        for (int i = 0; i < count; i++)
            for (int k = 0; k < AT_ONCE; k++) {
                /* A pivot of 0 counts as just positive, which keeps an exact value. */
                pivots[k] = -(values[k] + step) - squares[i] / (pivots[k] + DBL_MIN);
                above[k] += pivots[k] >= 0 ? 1.0 : 0.0;
            }
        for (int k = 0; k < AT_ONCE; k++)
            if (above[k] > first + k) values[k] += step;
    }
}

Matrix64 singular_values(Arena *arena, Matrix64 m) {
    if (m.rows < m.cols) m = transposed(m);
    Matrix64 values = matrix_new(arena, 1, m.cols), work = matrix_padded(arena, m.rows, m.cols);
    double *v = matrix_new(arena, 1, m.rows).data, *squares = matrix_new(arena, 2, m.cols).data;
    if (arena->failed) return (Matrix64){0};
    matrix_copy(work, m);
    double norm = matrix_norm(work);
    if (norm == 0) return values;
    matrix_scale(work, 1 / norm);
    bidiagonalise(work, v, squares);
    for (int first = 0; first < m.cols; first += AT_ONCE) {
        double found[AT_ONCE];
        bisect(squares, 2 * m.cols - 1, first, found);
        for (int k = 0; k < AT_ONCE && first + k < m.cols; k++)
            AT(values, 0, first + k) = found[k] * norm;
    }
    return values;
}
