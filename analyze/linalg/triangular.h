/* A tall matrix reduced to a square one that stretches every vector as much. */
#ifndef HEADLIGHT_LINALG_TRIANGULAR_H
#define HEADLIGHT_LINALG_TRIANGULAR_H

#include "analyze/linalg/matrix.h"

/* The R of m = Q R, [min(rows, cols), cols]; or a copy of m, if that is no larger. Q's columns are
 * orthonormal, so R B has the norm and the singular values of m B, for any B. Fails like
 * matrix_new. */
Matrix64 triangular_factor(Arena *arena, Matrix64 m);

/* The same of m with `offset`, [1, cols], taken from each row. */
Matrix64 triangular_factor_about(Arena *arena, Matrix64 m, Matrix64 offset);

#endif
