/* Random models under every option, and dense checks, for the analyses that read weights. */
#ifndef HEADLIGHT_TESTS_CIRCUIT_CASE_H
#define HEADLIGHT_TESTS_CIRCUIT_CASE_H

#include "tests/support/analysis.h"

typedef struct {
    Layout layout;
    double *weights;
    Dataset rows; /* three, of which the first is full */
    Subject subject;
} CircuitCase;

/* With random weights and rows. */
CircuitCase *circuit_case(ModelSpec spec);

/* `spec` with the n-th combination of normalization, positions, smearing and biases. */
enum { N_OPTION_SETS = 4 * 5 * 2 * 2 };
ModelSpec with_options(ModelSpec spec, int n);

/* One of a model's tensors, to be written to. */
void set_weights(const double *tensor, const double *values, int count);

/* A saved tensor's last axis is its columns. */
Matrix64 saved_matrix(const Findings *findings, const char *name);

/* The first row whose cells in some columns have given texts: "head", "L0H0", ..., NULL. */
size_t matching_row(const Finding *table, ...);

Matrix64 plain_product(Matrix64 a, Matrix64 b);
void assert_matrix(Matrix64 actual, Matrix64 expected, double tolerance);

/* That `circuits` lists first, of that table, the largest entry of `dense` with its rows centred.
 */
void assert_top_entry(const Findings *out, const char *name, Matrix64 dense);

#define json_of(...) analyze_json(test_format(__VA_ARGS__))

/* A string member, and the first object in the list `table` that has `text` under `key`. */
const char *json_text(const Value *object, const char *key);
const Value *json_row(const Value *object, const char *table, const char *key, const char *text);

#endif
