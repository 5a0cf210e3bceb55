/* The singular value decomposition. */
#ifndef HEADLIGHT_LINALG_SVD_H
#define HEADLIGHT_LINALG_SVD_H

#include "analyze/linalg/matrix.h"

/* m = u diag(values) v^T, with `count` the smaller of m's sizes. The vectors are columns; those of
 * a value that is zero to rounding mean nothing. */
typedef struct {
    int count;
    double *values; /* [count], largest first */
    Matrix64 u, v;  /* [m.rows, count] and [m.cols, count] */
} Svd;

bool svd(Arena *arena, Matrix64 m, Svd *result, Error *err);

/* The R of m = Q R, [min(rows, cols), cols]. Q's columns are orthonormal, so R B has the norm and
 * the singular values of m B, for any B. Fails like matrix_new. */
Matrix64 triangular_factor(Arena *arena, Matrix64 m);

#endif
