#include "analyze/linalg/matrix.h"

#include <math.h>
#include <string.h>

#include "analyze/linalg/vector.h"

Matrix64 matrix_new(Arena *arena, int rows, int cols) {
    double *data = arena_new(arena, double, size_mul((size_t)rows, (size_t)cols));
    return data ? matrix_of(data, rows, cols) : (Matrix64){0};
}

Matrix64 matrix_padded(Arena *arena, int rows, int cols) {
    Matrix64 m = matrix_new(arena, rows, cols % 16 == 0 ? cols + 8 : cols);
    return m.data ? matrix_cols(m, 0, cols) : m;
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

static bool dense_rows(Matrix64 a, Matrix64 b) {
    return a.col_step == 1 && b.col_step == 1 && a.cols > 0;
}

/* A transposing copy goes by bands, whose lines of the cache are then used whole. */
static void copy_across(Matrix64 to, Matrix64 from) {
    enum { BAND = 8 };
    for (int first = 0; first < to.cols; first += BAND)
        for (int i = 0, end = first + BAND < to.cols ? first + BAND : to.cols; i < to.rows; i++)
            for (int j = first; j < end; j++) AT(to, i, j) = AT(from, i, j);
}

void matrix_copy(Matrix64 to, Matrix64 from) {
    if (!from.data) return;
    if (from.rows == 1) from.row_step = 0;
    if (!dense_rows(to, from)) copy_across(to, from);
    for (int i = 0; dense_rows(to, from) && i < to.rows; i++)
        memmove(&AT(to, i, 0), &AT(from, i, 0), sizeof(double) * (size_t)to.cols);
}

void matrix_add(Matrix64 to, Matrix64 from, double scale) {
    const VectorKernels *by = vectors();
    if (!from.data) return;
    if (from.rows == 1) from.row_step = 0;
    for (int i = 0; i < to.rows; i++)
        if (dense_rows(to, from))
            by->mix(&AT(to, i, 0), 1, &AT(to, i, 0), scale, &AT(from, i, 0), to.cols);
        else
            for (int j = 0; j < to.cols; j++) AT(to, i, j) += scale * AT(from, i, j);
}

void matrix_scale(Matrix64 m, double scale) {
    const VectorKernels *by = vectors();
    for (int i = 0; i < m.rows; i++)
        if (dense_rows(m, m))
            by->stretch(&AT(m, i, 0), &AT(m, i, 0), 0, scale, NULL, m.cols);
        else
            for (int j = 0; j < m.cols; j++) AT(m, i, j) *= scale;
}

void matrix_fill(Matrix64 m, double value) {
    for (int i = 0; i < m.rows; i++)
        if (dense_rows(m, m) && value == 0)
            memset(&AT(m, i, 0), 0, sizeof(double) * (size_t)m.cols);
        else
            for (int j = 0; j < m.cols; j++) AT(m, i, j) = value;
}

/* Rows that are columns in memory go a band at a time, so that it is read in its own order. */
void centre_rows(Matrix64 m) {
    enum { BAND = 512 };
    for (int first = 0; first < m.rows; first += BAND) {
        Matrix64 band = matrix_rows(m, first, m.rows - first < BAND ? m.rows - first : BAND);
        double sums[BAND] = {0};
        Matrix64 means = matrix_of(sums, 1, band.rows);
        for (int i = 0; dense_rows(m, m) && i < band.rows; i++) {
            double *row = &AT(band, i, 0);
            vectors()->stretch(row, row, vectors()->sum(row, m.cols) / m.cols, 1, NULL, m.cols);
        }
        if (dense_rows(m, m)) continue;
        for (int j = 0; j < m.cols; j++) matrix_add(means, matrix_rows(transposed(band), j, 1), 1);
        for (int i = 0; i < band.rows; i++) sums[i] /= m.cols;
        matrix_add(transposed(band), means, -1);
    }
}

void mean_of_rows(Matrix64 mean, Matrix64 m) {
    matrix_fill(mean, 0);
    bool by_columns = m.row_step == 1 && m.col_step > 1 && m.rows > 0;
    for (int j = 0; by_columns && j < mean.cols; j++)
        AT(mean, 0, j) = vectors()->sum(&AT(m, 0, j), m.rows) / m.rows;
    for (int i = 0; !by_columns && i < m.rows; i++)
        matrix_add(mean, matrix_rows(m, i, 1), 1.0 / m.rows);
}

double matrix_dot(Matrix64 a, Matrix64 b) {
    double sum = 0;
    for (int i = 0; b.data && i < a.rows; i++)
        if (dense_rows(a, b))
            sum += vectors()->dot(&AT(a, i, 0), &AT(b, i, 0), 0, a.cols);
        else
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
