#include "analyze/linalg/least_squares.h"

#include <string.h>

#include "analyze/linalg/reflect.h"
#include "analyze/linalg/svd.h"

/* A direction whose spread is under this share of the inputs' size is rounding: a stream has such
 * directions after LayerNorm, and wherever few vectors make it up. */
static const double ROUNDING = 1e-11;

LeastSquares least_squares_new(Arena *arena, int n_inputs, int n_outputs) {
    int rows = 1 + n_inputs + 2 * n_inputs + 64;
    return (LeastSquares){.n_inputs = n_inputs,
                          .n_outputs = n_outputs,
                          .work = matrix_new(arena, rows, 1 + n_inputs + n_outputs),
                          .reflection = arena_new(arena, double, (size_t)rows)};
}

/* Reflections change no sum of squares. After them the waiting rows hold only residuals. */
static void join_waiting(LeastSquares *problem) {
    Matrix64 work = problem->work;
    int held = 1 + problem->n_inputs, rows = held + problem->n_waiting;
    for (int j = 0; j < held; j++) {
        reflection_for(matrix_block(work, j, j, rows - j, 1), problem->reflection);
        reflect(matrix_block(work, j, j, rows - j, work.cols - j), problem->reflection);
        matrix_fill(matrix_block(work, j + 1, j, rows - j - 1, 1), 0);
    }
    problem->n_waiting = 0;
}

void least_squares_add(LeastSquares *problem, const double *x, const double *y) {
    int row = 1 + problem->n_inputs + problem->n_waiting++;
    double *sample = &AT(problem->work, row, 0);
    sample[0] = 1;
    memcpy(sample + 1, x, (size_t)problem->n_inputs * sizeof *x);
    memcpy(sample + 1 + problem->n_inputs, y, (size_t)problem->n_outputs * sizeof *y);
    if (row + 1 == problem->work.rows) join_waiting(problem);
}

/* The factor's first row is sqrt(n) [1, mean x, mean y], and the rest is the factor [R, C] of the
 * centred samples. With R = U S V^T, W = V S^+ U^T C and b = mean y - (mean x) W. */
bool least_squares_solve(Arena *arena, LeastSquares *problem, LinearFit *fit, Error *err) {
    int n = problem->n_inputs, k = problem->n_outputs;
    Matrix64 work = problem->work;
    Svd r;
    join_waiting(problem);
    if (!svd(arena, matrix_block(work, 1, 1, n, n), &r, err)) return false;
    double least = ROUNDING * matrix_norm(matrix_block(work, 0, 1, 1 + n, n));
    Matrix64 along = matrix_product(arena, transposed(r.u), matrix_block(work, 1, 1 + n, n, k));
    *fit = (LinearFit){.weights = matrix_new(arena, n, k), .bias = matrix_new(arena, 1, k)};
    if (!arena_ok(arena, err)) return false;
    for (int i = 0; i < n; i++) {
        fit->rank += r.values[i] > least;
        matrix_scale(matrix_rows(along, i, 1), r.values[i] > least ? 1 / r.values[i] : 0);
    }
    multiply(fit->weights, r.v, along);
    multiply(fit->bias, matrix_block(work, 0, 1, 1, n), fit->weights);
    matrix_add(fit->bias, matrix_block(work, 0, 1 + n, 1, k), -1);
    matrix_scale(fit->bias, -1 / AT(work, 0, 0));
    return true;
}
