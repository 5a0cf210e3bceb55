/* The rows that an analysis runs on, from a task or a file, and the positions that count. Rows are
 * fetched by index from any thread, so nothing needs to hold them all. */
#ifndef HEADLIGHT_DATA_DATA_H
#define HEADLIGHT_DATA_DATA_H

#include "analyze/model/model.h"
#include "common/data/dataset.h"
#include "common/task/task.h"

typedef struct {
    const Task *task;       /* its held-out rows, */
    const Dataset *dataset; /* or else these */
    int64_t first, n_rows;  /* which of them; n_rows is 0 if there is no data */
    int max_length, d_vocab_out;
    const char *description; /* "512 rows of the induction task" */

    /* The positions that count: all, unless these say otherwise. */
    const bool *positions; /* [n_ctx], or NULL */
    bool last_position;    /* with `positions`: each row's last counts too */
    bool one_class;
    int class_index;
    bool unscored; /* none of them has a target */
} Data;

typedef struct {
    Sequence sequence; /* a position that does not count is UNSCORED */
    bool *counts;      /* [length] */
} Row;

Data data_of_task(const Task *task, int64_t n_rows);
Data data_of_dataset(const Dataset *dataset);

/* Rows first .. first + n_rows - 1 of `data`. */
Data data_slice(const Data *data, int64_t first, int64_t n_rows);

/* Reads a list such as "0,4-7,10-,last". */
bool data_limit_positions(Arena *arena, Data *data, const char *list, int n_ctx, Error *err);
bool data_limit_class(Data *data, const char *name, Error *err);

/* Room for a row; if `described`, with the classes, true probabilities and references that the
 * data has. Check the arena afterwards. */
Row data_new_row(Arena *arena, const Data *data, bool described);
void data_row(const Data *data, int64_t index, Row *row);

#endif
