/* What a task's own file works with. docs/adding-a-task.md walks through one. */
#ifndef HEADLIGHT_TASK_GENERATOR_H
#define HEADLIGHT_TASK_GENERATOR_H

#include "common/task/draw.h"
#include "common/task/task.h"

enum {
    /* Generators keep their scratch on the stack, a few words for each token and position. */
    MAX_DRAWN_VOCAB = 1 << 16,
    /* For tasks with a dense table of d_vocab^2 probabilities. */
    MAX_TABLE_VOCAB = 1 << 12,
};

/* The start of a Key that fills the field of the same name in the file's `Options`. */
#define OPTION(field, key_type)                                                                    \
    .name = #field, .type = (key_type), .offset = offsetof(Options, field)

#define STRING_LIST(array) ((StringList){array, COUNT_OF(array)})

#define FEATURE_LIST(array) ((FeatureList){array, COUNT_OF(array)})

/* Gives the task the sizes and names of another's tokens and outputs. */
void task_take_vocabulary(Task *task, const Task *other);

/* A row of another task, for one that is made of it. It uses up the stream. */
void task_draw_row(const Task *task, Random *random, bool held_out, Sequence *row);

/* Sets both vocabularies to `d_vocab` tokens named by their ids, and returns the names for the
 * task to change. NULL if the arena fails. */
const char **task_vocabulary(Arena *arena, Task *task, int d_vocab);

/* Adds a line to task->facts. task_open checks the arena. */
void task_add_fact(Arena *arena, Task *task, const char *fact);

/* Refuses an n_ctx under `least`. */
bool task_needs_context(const Task *task, int least, Error *err);

/* The stream for a task's fixed tables. */
static inline Random task_table_stream(const Task *task) {
    return random_stream((uint64_t)task->settings.seed, RANDOM_TASK_TABLES, 0, 0);
}

/* Sets the length, and leaves every position unscored. */
static inline void row_start_unscored(Sequence *row, int length) {
    row->length = length;
    for (int i = 0; i < length; i++) row->targets[i] = UNSCORED;
}

/* Makes `next` the target of position i, and the token after it if the row goes on. */
static inline void row_continue(Sequence *row, int i, int32_t next) {
    row->targets[i] = next;
    if (i + 1 < row->length) row->tokens[i + 1] = next;
}

static inline void row_set_class(Sequence *row, int i, int class_index) {
    if (row->classes) row->classes[i] = (uint8_t)class_index;
}

/* The numbers of one of the task's features at position i. row->features must not be NULL. */
static inline double *row_feature(const Task *task, const Sequence *row, int i, int feature) {
    return row->features + (size_t)i * features_width(task->features) +
           features_width((FeatureList){task->features.items, (size_t)feature});
}

static inline void row_set_feature(const Task *task, Sequence *row, int i, int feature,
                                   double value) {
    if (row->features) *row_feature(task, row, i, feature) = value;
}

/* The true distribution at position i, [d_vocab_out]. row->true_probs must not be NULL. */
static inline double *row_probs(const Task *task, const Sequence *row, int i) {
    return row->true_probs + (size_t)i * (size_t)task->d_vocab_out;
}

/* Adds `mass` to probs[n] in equal parts. */
static inline void spread_evenly(double *probs, int n, double mass) {
    for (int i = 0; i < n; i++) probs[i] += mass / n;
}

/* The `describe` of a task whose every target is a function of the visible prefix. */
void describe_certain(const Task *task, Sequence *row);

#endif
