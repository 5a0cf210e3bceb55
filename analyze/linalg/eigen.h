/* Eigenvalues of a real matrix that need not be symmetric. */
#ifndef HEADLIGHT_LINALG_EIGEN_H
#define HEADLIGHT_LINALG_EIGEN_H

#include "analyze/linalg/matrix.h"

/* Makes `values`, [m.rows, 2]: real and imaginary parts, by falling modulus. Complex values come in
 * exactly conjugate pairs, and real ones have no imaginary part at all. */
bool eigenvalues(Arena *arena, Matrix64 m, Matrix64 *values, Error *err);

/* Re(sum of the values) / sum of their moduli: 1 if all are positive, -1 if all are negative, and
 * NaN if all are zero. */
double positivity(Matrix64 values);

#endif
