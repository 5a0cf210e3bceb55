/* A low-rank matrix kept as two factors. A head's circuits have rank d_head however large the
 * vocabulary is, and nothing here forms the product. */
#ifndef HEADLIGHT_LINALG_FACTORED_H
#define HEADLIGHT_LINALG_FACTORED_H

#include "analyze/linalg/matrix.h"

typedef struct {
    Matrix64 left, right; /* [rows, rank] and [rank, cols] */
} Factored;

static inline Factored factored_transposed(Factored m) {
    return (Factored){transposed(m.right), transposed(m.left)};
}

/* These three fail like matrix_new. */

/* before m after. */
Factored factored_between(Arena *arena, Matrix64 before, Factored m, Matrix64 after);

/* The product itself. */
Matrix64 factored_dense(Arena *arena, Factored m);

/* A matrix of at most rank by rank entries with the same norm and singular values. */
Matrix64 factored_core(Arena *arena, Factored m);

/* The eigenvalues of a square product, as eigenvalues() gives them, less the zeros that its rank
 * forces. */
bool factored_eigenvalues(Arena *arena, Factored m, Matrix64 *values, Error *err);

#endif
