/* What is being analysed: a model, and usually data to run it on. */
#ifndef HEADLIGHT_DATA_SUBJECT_H
#define HEADLIGHT_DATA_SUBJECT_H

#include "analyze/data/data.h"
#include "analyze/findings/findings.h"
#include "common/base/pool.h"
#include "common/model/checkpoint.h"
#include "common/run/numbered.h"

enum { DEFAULT_TASK_ROWS = 512 };

/* How long work tells its caller how far it is: `done` of `total` units. It starts at 0, and ends
 * with done == total. A zeroed Watcher hears nothing. */
typedef struct {
    void (*tell)(void *context, const char *unit, int64_t done, int64_t total);
    void *context;
} Watcher;

static inline void watcher_tell(Watcher watcher, const char *unit, int64_t done, int64_t total) {
    if (watcher.tell) watcher.tell(watcher.context, unit, done, total);
}

/* What the user asked for. Zero is the default of every field but the path. */
typedef struct {
    const char *path; /* a run folder, a folder of numbered checkpoints or a weights file */
    StringList settings;
    const char *map;                         /* a TOML file that names the tensors */
    const char *data, *task, *tokens, *text; /* at most one; with none, the model's own task */
    int rows;                                /* 0: all of a file, or DEFAULT_TASK_ROWS of a task */
    bool one_row;                            /* of those rows, only this one: */
    int row;
    bool repeated; /* in place of those rows, their tokens at random and said twice */
    const char *positions, *class_name, *where;
    Answer header, index;
    Cells cells;
    Separator separator;
    Bytes piped; /* what `data` held, if it can be read only once */
    Pool *pool;
    Watcher watcher;
} Request;

/* Whether the rows are given, and so are not drawn from a task. */
static inline bool request_gives_rows(const Request *request) {
    return request->data || request->tokens || request->text;
}

/* Reads data from "-" or a pipe now, since a command may open its subject many times. */
bool request_drain_pipe(Arena *arena, Request *request, Error *err);

/* A setting is either for the task that rows are drawn from, or for the weights file. */
bool is_task_setting(const char *setting);

typedef enum {
    DATA_UNUSED,
    DATA_OPTIONAL, /* without a data flag or a task of the model's own, data.n_rows is 0 */
    DATA_REQUIRED,
} DataNeed;

typedef struct {
    Model model;
    Data data;

    /* Where means and resampled rows come from: the data, or for a single row a sample of the
     * model's own task. It has no rows if there is neither. */
    Data reference;

    const double *means; /* NULL, unless subject_keep_means has taken those of the reference rows */

    Pool *pool; /* may be NULL */

    /* The rest is zero in a subject that was put together by hand. */
    const char *path; /* as the user gave it */
    const char *weights_path;
    StringList settings; /* those for the weights file */
    const char *map;
    bool is_run;       /* the path is a folder of the trainer's */
    Numbered numbered; /* or else it may hold another tool's checkpoints */
    Watcher watcher;
    Answer header, index; /* of the user's files */
    Cells cells;          /* whether the user types ids or names */
    Separator separator;
    bool types_text; /* the input came as text, so any other typed one does too */
    Checkpoint checkpoint;
    const Task *own_task;       /* NULL if unknown, and perhaps if the data comes from elsewhere */
    const char *task_problem;   /* why the model's task could not be opened, or NULL */
    const char *better_reading; /* a warning from readings_compare, or NULL */
} Subject;

bool subject_open(Arena *arena, const Request *request, DataNeed need, Subject *subject,
                  Error *err);

/* Opens the data again, for a request that differs in its number of rows alone. */
bool subject_reopen_data(Arena *arena, const Request *request, Subject *subject, Error *err);

/* Refuses work that needs `bytes` more than memory can hold beside the model's weights. */
bool subject_fits(const Subject *subject, size_t bytes, const char *what, Error *err);

/* Reads tokens that the user typed after `flag`, as ids, the model's names or text. */
bool parse_typed_tokens(Arena *arena, const Subject *subject, const char *flag, const char *typed,
                        Dataset *rows, Error *err);

/* Reads a file of rows for this model, as the request said to read its own. */
bool subject_read_rows(Arena *arena, const Subject *subject, const char *path, Dataset *rows,
                       Error *err);

/* The same data under other weights of the same run: for walking through its checkpoints. */
bool subject_with_weights(Arena *arena, const Subject *subject, const char *weights_path,
                          Subject *other, Error *err);

/* Compares rows of the model's own task with those that it was trained on, and amends the data's
 * description: it says "held-out" only after this, and otherwise gives the share that is not. */
bool subject_check_held_out(Arena *arena, Subject *subject, Error *err);

/* Of the fields in its data files that were not read. */
StringList subject_warnings(const Subject *subject);

/* Adds the scalars `model`, `data` and `rows`, and the lists `assumptions` and `warnings`. */
void subject_describe(const Subject *subject, Findings *out);

#endif
