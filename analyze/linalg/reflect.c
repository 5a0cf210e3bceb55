#include "analyze/linalg/reflect.h"

#include <math.h>

/* For the column x, u = x + sign(x_0) |x| e_0, where the sign avoids cancellation. A reflection
 * needs v . v = 2, and u . u = 2 |x| |u_0|, so v = u / sqrt(|x| |u_0|). */
void reflection_for(Matrix64 column, double *v) {
    double largest = 0, square = 0;
    for (int i = 0; i < column.rows; i++) largest = fmax(largest, fabs(AT(column, i, 0)));
    for (int i = 0; i < column.rows; i++) {
        v[i] = largest > 0 ? AT(column, i, 0) / largest : 0; /* so that no square underflows */
        square += v[i] * v[i];
    }
    if (largest == 0) return;
    double length = copysign(sqrt(square), v[0]);
    v[0] += length;
    matrix_scale(matrix_of(v, 1, column.rows), 1 / sqrt(length * v[0]));
}

/* m -= v (v^T m) */
void reflect(Matrix64 m, const double *v) {
    enum { SIDE_BY_SIDE = 64, FEW_ROWS = 8 };
    Matrix64 column = matrix_of(v, m.rows, 1);
    for (int first = 0; m.rows > FEW_ROWS && first < m.cols; first += SIDE_BY_SIDE) {
        double room[SIDE_BY_SIDE];
        Matrix64 along =
            matrix_of(room, 1, m.cols - first < SIDE_BY_SIDE ? m.cols - first : SIDE_BY_SIDE);
        multiply(along, transposed(column), matrix_cols(m, first, along.cols));
        matrix_scale(along, -1);
        multiply_add(matrix_cols(m, first, along.cols), column, along);
    }
    for (int j = 0; m.rows <= FEW_ROWS && j < m.cols; j++) {
        double along = 0;
        for (int i = 0; i < m.rows; i++) along += v[i] * AT(m, i, j);
        for (int i = 0; i < m.rows; i++) AT(m, i, j) -= v[i] * along;
    }
}
