#include "analyze/linalg/factored.h"

#include "analyze/linalg/eigen.h"
#include "analyze/linalg/triangular.h"

Factored factored_between(Arena *arena, Matrix64 before, Factored m, Matrix64 after) {
    return (Factored){matrix_product(arena, before, m.left), matrix_product(arena, m.right, after)};
}

Matrix64 factored_dense(Arena *arena, Factored m) {
    return matrix_product(arena, m.left, m.right);
}

/* With left = Q1 R1 and right^T = Q2 R2, the product is Q1 (R1 R2^T) Q2^T, and the Qs have
 * orthonormal columns. */
Matrix64 factored_core(Arena *arena, Factored m) {
    return matrix_product(arena, triangular_factor(arena, m.left),
                          transposed(triangular_factor(arena, transposed(m.right))));
}

/* A B and B A have the same nonzero eigenvalues. They do not have the same norm. */
bool factored_eigenvalues(Arena *arena, Factored m, Matrix64 *values, Error *err) {
    if (m.left.cols < m.left.rows) m = (Factored){m.right, m.left};
    return eigenvalues(arena, factored_dense(arena, m), values, err);
}
