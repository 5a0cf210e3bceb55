/* Float64 matrices as strided views. A transpose, a row or a block is another view of the same
 * numbers, so one product serves every layout:
 *
 *     multiply(scores, q, transposed(k));
 */
#ifndef HEADLIGHT_LINALG_MATRIX_H
#define HEADLIGHT_LINALG_MATRIX_H

#include "common/base/pool.h"

typedef struct {
    double *data;
    int rows, cols;
    ptrdiff_t row_step, col_step; /* in elements */
} Matrix64;

#define AT(m, row, col) ((m).data[(row) * (m).row_step + (col) * (m).col_step])

/* Rows that start `row_step` elements apart. A view of const data is only to be read. */
static inline Matrix64 matrix_strided(const double *data, int rows, int cols, ptrdiff_t row_step) {
    return (Matrix64){(double *)data, rows, cols, row_step, 1};
}

static inline Matrix64 matrix_of(const double *data, int rows, int cols) {
    return matrix_strided(data, rows, cols, cols);
}

static inline Matrix64 transposed(Matrix64 m) {
    return (Matrix64){m.data, m.cols, m.rows, m.col_step, m.row_step};
}

static inline Matrix64 matrix_block(Matrix64 m, int row, int col, int rows, int cols) {
    return (Matrix64){rows && cols ? &AT(m, row, col) : m.data, rows, cols, m.row_step, m.col_step};
}

static inline Matrix64 matrix_rows(Matrix64 m, int first, int count) {
    return matrix_block(m, first, 0, count, m.cols);
}

static inline Matrix64 rows_from(Matrix64 m, int first) {
    return matrix_rows(m, first, m.rows - first);
}

static inline Matrix64 matrix_cols(Matrix64 m, int first, int count) {
    return matrix_block(m, 0, first, m.rows, count);
}

/* c = a b, and c += a b. c overlaps neither factor. They allocate nothing and use no threads. */
void multiply(Matrix64 c, Matrix64 a, Matrix64 b);
void multiply_add(Matrix64 c, Matrix64 a, Matrix64 b);

/* c = a b with the same bits, and c shared out among the pool's threads. */
void multiply_on(Pool *pool, Matrix64 c, Matrix64 a, Matrix64 b);

/* c = a b in about half the work, where one matrix is square with zeros above its diagonal. In the
 * first that is a, a pattern. In the second it is c, dense, whose upper part is set to zero. The
 * square may lack its first rows. */
void multiply_causal(Matrix64 c, Matrix64 a, Matrix64 b);
void multiply_into_causal(Matrix64 c, Matrix64 a, Matrix64 b);

/* New dense matrices: zeros, I, a copy, and a b. If the arena fails, or has failed, the result has
 * no rows and no columns, and the functions here do nothing with it. So a chain of them needs one
 * arena_ok, before the first AT. */
Matrix64 matrix_new(Arena *arena, int rows, int cols);
Matrix64 matrix_identity(Arena *arena, int size);
Matrix64 matrix_clone(Arena *arena, Matrix64 m);
Matrix64 matrix_product(Arena *arena, Matrix64 a, Matrix64 b);

/* Zeros too, with rows so spaced that a column does not crowd into one set of the cache. */
Matrix64 matrix_padded(Arena *arena, int rows, int cols);

/* to = from, to += scale * from, and m *= scale. A `from` of one row serves every row of `to`. */
void matrix_copy(Matrix64 to, Matrix64 from);
void matrix_add(Matrix64 to, Matrix64 from, double scale);
void matrix_scale(Matrix64 m, double scale);
void matrix_fill(Matrix64 m, double value);

/* Subtracts from each row its own mean. */
void centre_rows(Matrix64 m);

/* mean, [1, m.cols], becomes the mean of m's rows; zeros if it has none. */
void mean_of_rows(Matrix64 mean, Matrix64 m);

/* The sum of a[i, j] b[i, j], and the Frobenius norm. */
double matrix_dot(Matrix64 a, Matrix64 b);
double matrix_norm(Matrix64 m);

/* The largest |a[i, j] - b[i, j]|; infinite if any is NaN, so that fmax cannot lose it. */
double largest_gap(Matrix64 a, Matrix64 b);

/* The products behind multiply, one per instruction set, for tests: fastest first, and only those
 * that this machine can run. All but the last use a fused multiply-add. */
typedef void Product(Matrix64 c, Matrix64 a, Matrix64 b, bool add);
enum { MAX_PRODUCTS = 3 };
int available_products(Product *products[MAX_PRODUCTS]);

#endif
