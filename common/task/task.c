#include "common/task/task.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "common/base/file.h"
#include "common/data/vocabulary.h"
#include "common/model/spec.h"
#include "common/task/generator.h"

typedef TaskSettings Options;

const Key TASK_KEYS[] = {
    {OPTION(name, KEY_STRING), .help = "which task"},
    {OPTION(seed, KEY_INT64), .fallback = "0", .least = 0, .most = (double)INT64_MAX,
     .help = "seed of the task's fixed tables, fixed training set and held-out rows"},
    {OPTION(train_rows, KEY_INT), .fallback = "0", .least = 0, .most = INT_MAX,
     .help = "train on a fixed set of this many rows; 0 for fresh rows, or all of a file"},
    {0},
};

static bool count_rows(Task *task, Error *err) {
    const StoredRows *stored = &task->stored;
    task->n_train = task->settings.train_rows;
    task->n_held_out = INT64_MAX;
    if (!stored->read) return true;
    if (task->n_train > stored->n_train)
        return bad_input(err, "task.train_rows is %d, but there are only %lld rows to train on",
                         task->settings.train_rows, (long long)stored->n_train);
    if (task->n_train == 0) task->n_train = stored->n_train;
    task->n_held_out = stored->n_held_out ? stored->n_held_out : task->n_train;
    return true;
}

/* A run reads its files again when it resumes and whenever it is analysed. */
static bool check_paths(Arena *arena, const TaskKind *kind, const void *options, Error *err) {
    for (const Key *key = kind->keys; key->name; key++) {
        if (key->type != KEY_PATH) continue;
        const char *path = *(const char *const *)((const char *)options + key->offset);
        if (*path && path_is_stream(path_absolute(arena, path)))
            return bad_input(err,
                             "task.%s: %s is a pipe or a device, which cannot be read twice; save "
                             "the rows in a file",
                             key->name, path);
    }
    return arena_ok(arena, err);
}

bool task_open(Arena *arena, const TaskSettings *settings, int n_ctx, Task *task, Error *err) {
    return task_open_within(arena, settings, n_ctx, &(Task){0}, task, err);
}

bool task_open_within(Arena *arena, const TaskSettings *settings, int n_ctx, const Task *other,
                      Task *task, Error *err) {
    const TaskKind *kind = task_kind_named(settings->name, err);
    if (!kind || !check_paths(arena, kind, settings->options, err)) return false;
    if (n_ctx < 1 || n_ctx > MAX_CONTEXT)
        return bad_input(err, "model.n_ctx is %d; it must be from 1 to %d", n_ctx, MAX_CONTEXT);
    *task = (Task){.kind = kind, .settings = *settings, .n_ctx = n_ctx};
    task_take_vocabulary(task, other);
    return kind->open(arena, task, err) && arena_ok(arena, err) && count_rows(task, err);
}

static bool check_names(const char *const *ours, const char *const *theirs, int count, Error *err) {
    for (int i = 0; ours && theirs && i < count; i++)
        if (strcmp(ours[i], theirs[i]) != 0)
            return bad_input(err, "token %d is %s to the task and %s to the model", i, theirs[i],
                             ours[i]);
    return true;
}

bool task_check_vocabulary(const Task *task, const Task *model, Error *err) {
    if (task->d_vocab > model->d_vocab || task->d_vocab_out > model->d_vocab_out)
        return bad_input(err, "the task has %d tokens and %d outputs, and the model only %d and %d",
                         task->d_vocab, task->d_vocab_out, model->d_vocab, model->d_vocab_out);
    return check_names(model->token_names, task->token_names, task->d_vocab, err) &&
           check_names(model->output_names, task->output_names, task->d_vocab_out, err);
}

bool task_fit_names(Task *task, const Task *model, Error *err) {
    if (names_are_ids(task->token_names, (size_t)task->d_vocab)) task->token_names = NULL;
    if (names_are_ids(task->output_names, (size_t)task->d_vocab_out)) task->output_names = NULL;
    return task_check_vocabulary(task, model, err);
}

bool task_open_fitting(Arena *arena, const TaskSettings *settings, const Task *own, Task *task,
                       Error *err) {
    return task_open_within(arena, settings, own->n_ctx, own, task, err) &&
           task_fit_names(task, own, err);
}

Sequence task_new_row(Arena *arena, const Task *task, bool described) {
    size_t n = (size_t)task->n_ctx;
    Sequence row = {.tokens = arena_new(arena, int32_t, n),
                    .targets = arena_new(arena, int32_t, n)};
    if (!described) return row;
    if (task->classes.count) row.classes = arena_new(arena, uint8_t, n);
    if (task->references.count)
        row.references = arena_new(arena, double, n * task->references.count);
    if (task->knows_true_probs)
        row.true_probs = arena_new(arena, double, size_mul(n, (size_t)task->d_vocab_out));
    if (task->scratch_size) row.scratch = arena_new(arena, double, task->scratch_size);
    if (task->features.count)
        row.features = arena_new(arena, double, size_mul(n, features_width(task->features)));
    return row;
}

static void clear_description(const Task *task, Sequence *row) {
    size_t n = (size_t)task->n_ctx;
    row->file_row = -1;
    if (row->classes) memset(row->classes, 0, n);
    if (row->true_probs) memset(row->true_probs, 0, n * (size_t)task->d_vocab_out * sizeof(double));
    if (row->references) memset(row->references, 0, n * task->references.count * sizeof(double));
    if (row->scratch) memset(row->scratch, 0, task->scratch_size * sizeof(double));
    size_t n_values = row->features ? n * features_width(task->features) : 0;
    for (size_t i = 0; i < n_values; i++) row->features[i] = NAN;
}

static void draw_row(const Task *task, Random random, bool held_out, Sequence *row) {
    const TaskKind *kind = task->kind;
    (held_out && kind->generate_held_out ? kind->generate_held_out : kind->generate)(task, &random,
                                                                                     row);
    bool described = row->classes || row->true_probs || row->references || row->features;
    if (described && task->kind->describe) task->kind->describe(task, row);
}

static void fixed_train_row(const Task *task, int index, Sequence *row) {
    if (task->stored.read) {
        task->stored.read(task, false, index, row);
        return;
    }
    /* A step that no run reaches keeps the fixed set apart from every fresh row. */
    uint64_t seed = (uint64_t)task->settings.seed;
    draw_row(task, random_stream(seed, RANDOM_TRAIN, UINT64_MAX, (uint64_t)index), false, row);
}

void task_train_row(const Task *task, Batch batch, int example, Sequence *row) {
    clear_description(task, row);
    uint64_t step = (uint64_t)batch.step, n = (uint64_t)task->n_train;
    if (n == 0) {
        draw_row(task, random_stream(batch.seed, RANDOM_TRAIN, step, (uint64_t)example), false,
                 row);
        return;
    }
    uint64_t visit = step * (uint64_t)batch.size + (uint64_t)example;
    Random order = random_stream(batch.seed, RANDOM_EPOCH_ORDER, visit / n, 0);
    fixed_train_row(task, draw_permuted(order, (int)n, (int)(visit % n)), row);
}

void task_held_out_row(const Task *task, int64_t index, Sequence *row) {
    clear_description(task, row);
    uint64_t seed = (uint64_t)task->settings.seed;
    if (!task->stored.read) {
        draw_row(task, random_stream(seed, RANDOM_HELD_OUT, 0, (uint64_t)index), true, row);
        return;
    }
    /* Shuffled, so that the first few rows of a sorted file are still a fair sample. */
    Random order = random_stream(seed, RANDOM_HELD_OUT, 0, 0);
    int shuffled = draw_permuted(order, (int)task->n_held_out, (int)index);
    task->stored.read(task, task->stored.n_held_out > 0, shuffled, row);
}

void task_draw_row(const Task *task, Random *random, bool held_out, Sequence *row) {
    if (held_out && task->stored.read)
        task_held_out_row(task, random_below(random, (int)task->n_held_out), row);
    else if (!held_out && task->n_train)
        fixed_train_row(task, random_below(random, (int)task->n_train), row);
    else
        draw_row(task, *random, held_out, row);
}
