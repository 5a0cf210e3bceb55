#include "analyze/linalg/reflect.h"

#include <math.h>

#include "analyze/linalg/vector.h"

/* For the column x, u = x + sign(x_0) |x| e_0, where the sign avoids cancellation. A reflection
 * needs v . v = 2, and u . u = 2 |x| |u_0|, so v = u / sqrt(|x| |u_0|). */
void reflection_for(Matrix64 column, double *v) {
    double largest = 0, square = 0;
    for (int i = 0; i < column.rows; i++)
        if (fabs(AT(column, i, 0)) > largest) largest = fabs(AT(column, i, 0));
    for (int i = 0; i < column.rows; i++) {
        v[i] = largest > 0 ? AT(column, i, 0) / largest : 0; /* so that no square underflows */
        square += v[i] * v[i];
    }
    if (largest == 0) return;
    double length = copysign(sqrt(square), v[0]);
    v[0] += length;
    double scale = 1 / sqrt(length * v[0]);
    for (int i = 0; i < column.rows; i++) v[i] *= scale;
}

/* Nearly all of an eigenvalue's work. */
static void reflect_three(Matrix64 m, double u, double v, double w) {
    for (int j = 0; j < m.cols; j++) {
        double x = AT(m, 0, j), y = AT(m, 1, j), z = AT(m, 2, j), along = u * x + v * y + w * z;
        AT(m, 0, j) = x - u * along;
        AT(m, 1, j) = y - v * along;
        AT(m, 2, j) = z - w * along;
    }
}

static void reflect_by_rows(Matrix64 m, const double *v) {
    enum { SIDE_BY_SIDE = 512 };
    for (int first = 0; first < m.cols; first += SIDE_BY_SIDE) {
        double room[SIDE_BY_SIDE];
        Matrix64 along =
            matrix_of(room, 1, m.cols - first < SIDE_BY_SIDE ? m.cols - first : SIDE_BY_SIDE);
        Matrix64 band = matrix_cols(m, first, along.cols);
        multiply(along, matrix_of(v, 1, m.rows), band);
        for (int i = 0; i < m.rows; i++) matrix_add(matrix_rows(band, i, 1), along, -v[i]);
    }
}

/* m -= v (v^T m) */
void reflect(Matrix64 m, const double *v) {
    const VectorKernels *by = vectors();
    if (m.rows == 3)
        reflect_three(m, v[0], v[1], v[2]);
    else if (m.row_step != 1)
        reflect_by_rows(m, v);
    else
        for (int j = 0; m.rows > 0 && j < m.cols; j++) {
            double *column = &AT(m, 0, j);
            by->mix(column, 1, column, -by->dot(v, column, 0, m.rows), v, m.rows);
        }
}
