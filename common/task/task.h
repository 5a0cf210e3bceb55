/* Tasks: where rows come from. To use one, fill a TaskSettings from TASK_KEYS and from its kind's
 * own keys, open it, and ask for rows. A row depends on the arguments alone, and making one
 * allocates nothing, so any number of threads may share a Task.
 *
 * To write one, see generator.h and docs/adding-a-task.md. */
#ifndef HEADLIGHT_TASK_TASK_H
#define HEADLIGHT_TASK_TASK_H

#include "common/base/arena.h"
#include "common/base/key.h"
#include "common/base/random.h"
#include "common/data/sequence.h"

typedef struct Task Task;

typedef struct {
    const char *name, *summary;
    const Key *keys; /* its own keys of [task]; the offsets are into `options_size` bytes */
    size_t options_size;

    /* Checks the options against n_ctx, builds the fixed tables and fills in the Task. If that
     * already has a vocabulary, files are to be read in it. */
    bool (*open)(Arena *arena, Task *task, Error *err);

    /* Draws length, tokens and targets. NULL for a task that stores its rows. */
    void (*generate)(const Task *task, Random *random, Sequence *row);

    /* The same for held-out rows, if they are drawn differently. May be NULL. */
    void (*generate_held_out)(const Task *task, Random *random, Sequence *row);

    /* Fills those optional outputs that are not NULL, which start at zero (features at NaN). It is
     * not shown the generator's hidden state, so the true probabilities cannot depend on it. May be
     * NULL. */
    void (*describe)(const Task *task, Sequence *row);
} TaskKind;

/* Every task, ending in NULL. */
extern const TaskKind *const TASK_KINDS[];

/* An unknown name is bad input, and the message offers the nearest. */
const TaskKind *task_kind_named(const char *name, Error *err);

/* The [task] table of a config. */
typedef struct {
    const char *name;
    int64_t seed;        /* of the fixed tables, the fixed training set and the held-out rows */
    int train_rows;      /* the size of a fixed training set; 0 for fresh rows, or a whole file */
    const void *options; /* filled from the keys of task_kind_named(name) */

    /* Not a key. Whoever sets it will hold the rows to the hash of a run's, so their files need
     * raise no question: the release that trained the run may not have asked it. */
    bool settled;
} TaskSettings;

/* The keys that every task has; the offsets are into TaskSettings. */
extern const Key TASK_KEYS[];

/* One of a mixture's [[task.parts]], with keys beyond a task's; the offsets are into TaskPart. */
typedef struct {
    TaskSettings task;
    const TaskKind *kind;
    double weight;
    const char *label;
} TaskPart;

typedef struct {
    const TaskPart *items;
    size_t count;
} TaskParts;

extern const Key PART_KEYS[];

/* Rows that are read rather than drawn. */
typedef struct {
    void (*read)(const Task *task, bool held_out, int64_t index, Sequence *row);
    int64_t n_train, n_held_out; /* n_held_out is 0 if nothing is set aside */
    bool plain_training_rows;    /* only the held-out rows have the classes and features */
} StoredRows;

struct Task {
    const TaskKind *kind;
    TaskSettings settings;
    int n_ctx;

    int d_vocab, d_vocab_out;
    const char *const *token_names;  /* [d_vocab]; NULL only for a file of bare ids */
    const char *const *output_names; /* [d_vocab_out]; likewise */
    StringList classes;              /* what Sequence.classes indexes; may be empty */
    StringList references;           /* the columns of Sequence.references; may be empty */
    FeatureList features;            /* what Sequence.features holds; may be empty */
    bool knows_true_probs;           /* if not, Sequence.true_probs is left at zero */
    bool own_targets;                /* they are not merely the next tokens */

    StringList facts;      /* lines for the user: what was planted, how much was read */
    StringList warnings;   /* of fields that its files have and that were not read */
    uint64_t content_hash; /* of the rows that were read from files; 0 if none were */
    uint64_t class_hash;   /* of those rows' classes; 0 if they have none */
    int64_t n_train;       /* the rows in an epoch; 0 if every row is fresh */
    int64_t n_held_out;    /* the rows that task_held_out_row can give; INT64_MAX if endless */

    size_t scratch_size; /* the numbers in Sequence.scratch, which start at zero */
    const void *tables;  /* the kind's own */
    StoredRows stored;
};

/* What the settings point to must outlive the task. */
bool task_open(Arena *arena, const TaskSettings *settings, int n_ctx, Task *task, Error *err);

/* The same for a task that is to share a vocabulary: any files are read in that of `other`. */
bool task_open_within(Arena *arena, const TaskSettings *settings, int n_ctx, const Task *other,
                      Task *task, Error *err);

/* Refuses a task whose tokens and outputs are not the first of those of `model`, by their names. */
bool task_check_vocabulary(const Task *task, const Task *model, Error *err);

/* The same, but tokens that go only by their ids lose those names, and so fit any. */
bool task_fit_names(Task *task, const Task *model, Error *err);

/* Opens and fits another task that the model of `own` is to run on. */
bool task_open_fitting(Arena *arena, const TaskSettings *settings, const Task *own, Task *task,
                       Error *err);

/* Room for one row, with all the optional outputs that the task has if `described`. Check the
 * arena afterwards. */
Sequence task_new_row(Arena *arena, const Task *task, bool described);

typedef struct {
    uint64_t seed; /* the run's */
    int64_t step;  /* the number of updates before this one */
    int size;
} Batch;

/* Row `example` of a batch. With a fixed set, an epoch visits each row once, in an order drawn
 * from the seed, and a batch may span two epochs. */
void task_train_row(const Task *task, Batch batch, int example, Sequence *row);

/* Row `index` (below n_held_out) of the rows to evaluate on, the same for every run's seed. They
 * may repeat training rows, and for a file with no split they are the training rows: ask
 * run_overlap before calling a figure held-out. */
void task_held_out_row(const Task *task, int64_t index, Sequence *row);

typedef struct {
    double share;  /* of the rows asked about, those that equal a training row */
    bool complete; /* false if training was searched only in part: the share is a lower bound */
} Overlap;

/* The one definition of the word. */
static inline bool is_held_out(Overlap overlap) {
    return overlap.complete && overlap.share == 0;
}

/* A stretch of training: the batches of a task from step `first`, and before `next`. */
typedef struct {
    const Task *task;
    Batch next;
    int64_t first;
} Training;

/* Compares the first `n_rows` held-out rows with all that these trainings saw. Each takes some tens
 * of milliseconds at most, beyond one pass over a fixed set. */
bool task_overlap(const Task *task, int64_t n_rows, const Training *trainings, size_t n_trainings,
                  Overlap *overlap, Error *err);

#endif
