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

/* The values alone, as [1, count], in far less time. Each is good to rounding of the largest.
 * Fails like matrix_new. */
Matrix64 singular_values(Arena *arena, Matrix64 m);

#endif
