/* Square matrices [destination, source], of which a mask shows a part. They may lack their first
 * rows. */
#ifndef HEADLIGHT_MODEL_MASKED_H
#define HEADLIGHT_MODEL_MASKED_H

#include "analyze/linalg/matrix.h"
#include "common/rule/mask.h"

void fill_hidden(Mask mask, Matrix64 square, double value);

/* c = square b, for a square that is zero where hidden. */
void multiply_masked(Mask mask, Matrix64 c, Matrix64 square, Matrix64 b);

/* square = a b where the mask shows it, and zero elsewhere. It must be dense. */
void multiply_into_masked(Mask mask, Matrix64 square, Matrix64 a, Matrix64 b);

/* Over the sources that d sees, of a row [length]: the mean, and the first of the largest. */
double visible_mean(Mask mask, int d, const double *row, int length);
int visible_arg_max(Mask mask, int d, const double *row, int length);

#endif
