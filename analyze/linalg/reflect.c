#include "analyze/linalg/reflect.h"

#include <math.h>

void reflection_for(Matrix column, double *v) {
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

void reflect(Matrix m, const double *v) {
    enum { SIDE_BY_SIDE = 16 }; /* columns, whose sums do not wait for each other */
    for (int first = 0; first < m.cols; first += SIDE_BY_SIDE) {
        int count = m.cols - first < SIDE_BY_SIDE ? m.cols - first : SIDE_BY_SIDE;
        double along[SIDE_BY_SIDE] = {0};
        for (int i = 0; i < m.rows; i++)
            for (int j = 0; j < count; j++) along[j] += v[i] * AT(m, i, first + j);
        for (int i = 0; i < m.rows; i++)
            for (int j = 0; j < count; j++) AT(m, i, first + j) -= v[i] * along[j];
    }
}
