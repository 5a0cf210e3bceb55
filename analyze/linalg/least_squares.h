/* Least squares with an intercept, y = x W + b, over any number of samples in fixed memory. It
 * keeps the triangular factor of the samples, and not their Gram matrix, whose condition number is
 * the square. */
#ifndef HEADLIGHT_LINALG_LEAST_SQUARES_H
#define HEADLIGHT_LINALG_LEAST_SQUARES_H

#include "analyze/linalg/matrix.h"

typedef struct {
    int n_inputs, n_outputs;
    Matrix64 work; /* rows of [1, x, y]: the factor so far, and under it those waiting to join */
    int n_waiting;
    double *reflection;
} LeastSquares;

/* Check the arena afterwards. */
LeastSquares least_squares_new(Arena *arena, int n_inputs, int n_outputs);

/* x is [n_inputs], and y [n_outputs]. */
void least_squares_add(LeastSquares *problem, const double *x, const double *y);

typedef struct {
    Matrix64 weights, bias; /* [n_inputs, n_outputs] and [1, n_outputs] */
    int rank;               /* the directions in which x varies by more than rounding */
} LinearFit;

/* Of the weights that fit best, the smallest. There must be a sample. */
bool least_squares_solve(Arena *arena, LeastSquares *problem, LinearFit *fit, Error *err);

#endif
