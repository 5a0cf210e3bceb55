/* Models, data and findings for tests of the analyzer. All of it lives in test_arena. */
#ifndef HEADLIGHT_TESTS_ANALYSIS_H
#define HEADLIGHT_TESTS_ANALYSIS_H

#include "analyze/data/subject.h"
#include "analyze/linalg/matrix.h"
#include "analyze/model/forward.h"
#include "common/format/value.h"
#include "tests/support/support.h"

/* The model is a view of the weights, which a test may go on changing. */
typedef struct {
    Layout layout;
    double *weights;
    Model model;
} TestModel;

/* Small odd sizes, 0 to 3 layers and any options, drawn from the seed. */
ModelSpec random_spec(uint64_t seed);

/* Gains of 1 and all else 0. */
TestModel *blank_model(ModelSpec spec);

/* Every tensor far from its default, so that a dropped gain or bias changes the result. */
TestModel *random_model(ModelSpec spec, uint64_t seed);

/* A tensor as a matrix. Of one with a block per head, the block of `head`. */
Matrix64 weights_of(const TestModel *model, TensorKind kind, int layer, int head);

/* Writes the weights, as float32, to scratch_path(name), and returns that. `task` is TOML or NULL.
 */
const char *write_model(const TestModel *model, const char *name, const char *task);

/* Random tokens and targets, some unscored. If `ragged`, rows after the first vary in length. */
Dataset *random_rows(const ModelSpec *spec, int n_rows, bool ragged, uint64_t seed);

/* Rows of ids, a line each, in which each token predicts the next. */
Dataset *typed_rows(const ModelSpec *spec, const char *text);

Subject subject_on_rows(const TestModel *model, const Dataset *rows);
Subject subject_on_task(const TestModel *model, const Task *task, int n_rows);

/* The intact model on one row. */
Cache *run_row(const Model *model, const int32_t *tokens, int length);

Findings *new_findings(bool wants_tensors);

/* Each of these fails the test if what it names is missing. */
const Finding *table_of(const Findings *findings, const char *name);
const Array *tensor_of(const Findings *findings, const char *name);
const char *text_of(const Findings *findings, const char *name);

/* In the first row of a table whose first cell is `key`. */
Cell cell_of(const Findings *findings, const char *table, const char *key, const char *column);

/* All the sentences of one list, joined. */
const char *sentences_of(const Findings *findings, const char *list);

/* Runs headlight-analyze with these arguments and --json, and parses what it prints. */
const Value *analyze_json(const char *arguments);
double json_field(const Value *object, const char *key);

#endif
