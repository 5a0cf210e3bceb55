/* The rows that an analysis runs on, from a task or a file, and the positions that count. Rows are
 * fetched by index from any thread, so nothing needs to hold them all. */
#ifndef HEADLIGHT_DATA_DATA_H
#define HEADLIGHT_DATA_DATA_H

#include "analyze/model/model.h"
#include "common/data/dataset.h"
#include "common/rule/rule.h"
#include "common/task/task.h"

typedef struct {
    const Task *task;       /* its held-out rows, */
    const Dataset *dataset; /* or else these */
    int64_t first, n_rows;  /* which of them; n_rows is 0 if there is no data */
    const int64_t *order;   /* if not NULL, row i of those is row order[i] of the source */
    int max_length, d_vocab_out;
    bool is_repeated;        /* see repeated.h */
    const char *description; /* "512 rows of the induction task" */

    /* The positions that count: all, unless these say otherwise. */
    const bool *positions; /* [n_ctx], or NULL */
    bool last_position;    /* with `positions`: each row's last counts too */
    bool one_class;
    int class_index;
    const Rule *where; /* a condition on d and tok, or NULL */
    bool sees_future;  /* the model does, so a rule of tok reads the whole row */
    bool leaked;       /* for that reason, its next-token targets were taken away */
    bool unscored;     /* none of them has a target */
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
bool data_limit_where(Arena *arena, const Model *model, Data *data, const char *condition,
                      Error *err);

/* Reads a rule of d and tok, which has one value at each position. NULL on failure. */
const Rule *position_rule(Arena *arena, const Model *model, const char *text, Error *err);

/* Its value at position d of one of the data's rows. `missed` is as for rule_value_at. */
double position_rule_at(const Rule *rule, const Data *data, const Sequence *row, int d,
                        bool *missed);

/* What the data knows of its positions. */
StringList data_classes(const Data *data);
FeatureList data_features(const Data *data);
bool data_knows_true_probs(const Data *data);

/* Room for a row; if `described`, with the classes, features, true probabilities and references
 * that the data has. Check the arena afterwards. */
Row data_new_row(Arena *arena, const Data *data, bool described);
void data_row(const Data *data, int64_t index, Row *row);

#endif
