#include "analyze/linalg/matrix.h"

#include <math.h>
#include <string.h>

Matrix64 matrix_new(Arena *arena, int rows, int cols) {
    double *data = arena_new(arena, double, size_mul((size_t)rows, (size_t)cols));
    return data ? matrix_of(data, rows, cols) : (Matrix64){0};
}

Matrix64 matrix_identity(Arena *arena, int size) {
    Matrix64 m = matrix_new(arena, size, size);
    for (int i = 0; i < m.rows; i++) AT(m, i, i) = 1;
    return m;
}

Matrix64 matrix_clone(Arena *arena, Matrix64 m) {
    Matrix64 copy = matrix_new(arena, m.rows, m.cols);
    matrix_copy(copy, m);
    return copy;
}

Matrix64 matrix_product(Arena *arena, Matrix64 a, Matrix64 b) {
    Matrix64 c = matrix_new(arena, a.rows, b.cols);
    multiply(c, a, b);
    return c;
}

/* The forward pass spends as long in the next three as in its products, so dense rows go by
 * vectors. Each element gets the same operations either way. */
typedef double Pair __attribute__((vector_size(16), aligned(8), may_alias));

/* The columns of a row that can go four at a time. */
static int vector_cols(Matrix64 a, Matrix64 b) {
    return a.col_step == 1 && b.col_step == 1 ? a.cols - a.cols % 4 : 0;
}

void matrix_copy(Matrix64 to, Matrix64 from) {
    if (!from.data) return;
    if (from.rows == 1) from.row_step = 0;
    for (int i = 0; i < to.rows; i++) {
        int j = vector_cols(to, from);
        if (j > 0) memmove(&AT(to, i, 0), &AT(from, i, 0), sizeof(double) * (size_t)j);
        for (; j < to.cols; j++) AT(to, i, j) = AT(from, i, j);
    }
}

void matrix_add(Matrix64 to, Matrix64 from, double scale) {
    if (!from.data) return;
    if (from.rows == 1) from.row_step = 0;
    for (int i = 0, dense = vector_cols(to, from); i < to.rows; i++) {
        for (int j = 0; j < dense; j += 4) {
            Pair *sum = (Pair *)(&AT(to, i, 0) + j), *term = (Pair *)(&AT(from, i, 0) + j);
            sum[0] += scale * term[0];
            sum[1] += scale * term[1];
        }
        for (int j = dense; j < to.cols; j++) AT(to, i, j) += scale * AT(from, i, j);
    }
}

void matrix_scale(Matrix64 m, double scale) {
    for (int i = 0, dense = vector_cols(m, m); i < m.rows; i++) {
        for (int j = 0; j < dense; j += 4) {
            Pair *pairs = (Pair *)(&AT(m, i, 0) + j);
            pairs[0] *= scale;
            pairs[1] *= scale;
        }
        for (int j = dense; j < m.cols; j++) AT(m, i, j) *= scale;
    }
}

void matrix_fill(Matrix64 m, double value) {
    for (int i = 0; i < m.rows; i++)
        for (int j = 0; j < m.cols; j++) AT(m, i, j) = value;
}

void centre_rows(Matrix64 m) {
    for (int i = 0; i < m.rows; i++) {
        double mean = 0;
        for (int j = 0; j < m.cols; j++) mean += AT(m, i, j);
        mean /= m.cols;
        for (int j = 0; j < m.cols; j++) AT(m, i, j) -= mean;
    }
}

void mean_of_rows(Matrix64 mean, Matrix64 m) {
    matrix_fill(mean, 0);
    for (int i = 0; i < m.rows; i++) matrix_add(mean, matrix_rows(m, i, 1), 1.0 / m.rows);
}

double matrix_dot(Matrix64 a, Matrix64 b) {
    double sum = 0;
    for (int i = 0; b.data && i < a.rows; i++)
        for (int j = 0; j < a.cols; j++) sum += AT(a, i, j) * AT(b, i, j);
    return sum;
}

double matrix_norm(Matrix64 m) {
    return sqrt(matrix_dot(m, m));
}

double largest_gap(Matrix64 a, Matrix64 b) {
    double largest = 0;
    for (int i = 0; i < a.rows; i++)
        for (int j = 0; j < a.cols; j++) {
            double gap = fabs(AT(a, i, j) - AT(b, i, j));
            if (!(gap <= largest)) largest = isnan(gap) ? INFINITY : gap;
        }
    return largest;
}
