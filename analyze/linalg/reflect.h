/* Householder reflections, from which the decompositions are built. */
#ifndef HEADLIGHT_LINALG_REFLECT_H
#define HEADLIGHT_LINALG_REFLECT_H

#include "analyze/linalg/matrix.h"

/* Fills v, [column.rows], so that I - v v^T is the reflection that zeroes all of a column but its
 * first entry. For a column of zeros it is the identity. */
void reflection_for(Matrix64 column, double *v);

/* m = (I - v v^T) m. To reflect from the right, pass transposed(m). */
void reflect(Matrix64 m, const double *v);

#endif
