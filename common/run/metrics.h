/* metrics.csv, read back. Its columns are step, train_loss, eval_loss, optimal_loss, accuracy and
 * lr; then eval_loss_C, optimal_loss_C and accuracy_C for each class C of positions; then
 * reference_loss_R for each of the task's reference predictors R; then NAME.eval_loss,
 * NAME.optimal_loss and NAME.accuracy for each [eval.NAME]; then grad_norm and weight_norm. */
#ifndef HEADLIGHT_RUN_METRICS_H
#define HEADLIGHT_RUN_METRICS_H

#include "common/base/file.h"

typedef struct {
    size_t n_rows, n_columns;
    const char **names; /* [n_columns] */
    double *values;     /* [n_columns, n_rows], in rising order of step; NaN for an empty cell */
} Metrics;

/* Reads the metrics of a run folder. A run that has not started has no rows, and a last line that
 * is still being written is left out. If the file is lost or cut short, the commit's copy is read.
 */
bool metrics_read(Arena *arena, const char *folder, Metrics *metrics, Error *err);

/* The same for text in memory. `name` stands for it in messages. */
bool metrics_parse(Arena *arena, const char *name, Bytes text, Metrics *metrics, Error *err);

/* [n_rows], or NULL if there is no such column. */
const double *metrics_column(const Metrics *metrics, const char *name);

/* The column's value in the last row; NaN if there is none. */
double metrics_last(const Metrics *metrics, const char *name);

#endif
