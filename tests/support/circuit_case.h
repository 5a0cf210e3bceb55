/* Small models in memory, for the tests of the analyses that read weights. */
#ifndef HEADLIGHT_TESTS_CIRCUIT_CASE_H
#define HEADLIGHT_TESTS_CIRCUIT_CASE_H

#include "analyze/linalg/matrix.h"
#include "analyze/rows.h"
#include "tests/support/support.h"

typedef struct {
    Layout layout;
    double *weights;
    Dataset rows; /* three, of which only the first is full */
    Subject subject;
} CircuitCase;

/* With step_case's random weights. */
CircuitCase *circuit_case(ModelSpec spec);

/* `spec` with the n-th combination of normalization, positions, smearing and biases. */
enum { N_OPTION_SETS = 4 * 5 * 2 * 2 };
ModelSpec with_options(ModelSpec spec, int n);

/* One of a model's tensors, to be written to. */
void set_weights(const double *tensor, const double *values, int count);

Cache run_tokens(const Model *model, const int32_t *tokens, int length);

/* Findings that keep their tensors. */
Findings *new_findings(void);

/* These fail the test if there is no such finding. A tensor's last axis is its columns. */
Matrix saved_matrix(const Findings *findings, const char *name);
const Finding *table_named(const Findings *findings, const char *name);

/* The first row whose cells in some columns have given texts: "head", "L0H0", ..., NULL. */
size_t row_where(const Finding *table, ...);

Matrix plain_product(Matrix a, Matrix b);
void assert_matrix(Matrix actual, Matrix expected, double tolerance);

#endif
