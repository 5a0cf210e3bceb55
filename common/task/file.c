/* The user's own rows, with a held-out part that is split off or comes from a second file. */
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/data/dataset.h"
#include "common/data/vocabulary.h"
#include "common/model/spec.h"
#include "common/task/generator.h"

typedef struct {
    const char *path, *held_out_path;
    int d_vocab, d_vocab_out;
    double held_out;
    Answer header, index;
    Cells cells;
    Separator separator;
} Options;

static const Key KEYS[] = {
    {OPTION(path, KEY_PATH), .help = "the rows: text, JSON Lines, npy, npz, safetensors or .pt"},
    {OPTION(d_vocab, KEY_INT), .fallback = "0", .least = 0, .most = MAX_VOCAB,
     .help = "number of tokens; 0 takes it from the file"},
    {OPTION(d_vocab_out, KEY_INT), .fallback = "0", .least = 0, .most = MAX_VOCAB,
     .help = "number of outputs; 0 for d_vocab, or what the file's targets need"},
    {OPTION(held_out, KEY_REAL), .fallback = "0.0", .least = 0, .most = 0.99,
     .help = "share of the distinct rows to keep out of training"},
    {OPTION(held_out_path, KEY_PATH), .fallback = "\"\"",
     .help = "a file of held-out rows instead"},
    {OPTION(header, KEY_CHOICE), .fallback = "\"auto\"", .choices = ANSWER_CHOICES,
     .help = "whether a text file's first row is a header"},
    {OPTION(index, KEY_CHOICE), .fallback = "\"auto\"", .choices = ANSWER_CHOICES,
     .help = "whether a text file's first column numbers the rows"},
    {OPTION(cells, KEY_CHOICE), .fallback = "\"auto\"", .choices = CELLS_CHOICES,
     .help = "whether a text file holds ids, names, or a token in each character"},
    {OPTION(separator, KEY_CHOICE), .fallback = "\"auto\"", .choices = SEPARATOR_CHOICES,
     .help = "what separates a text file's cells", .quiet = true},
    {0},
};

typedef struct {
    Dataset train, held_out; /* the same file, after a split */
    /* After a split, the file's rows: those for training, then the held-out ones. Else NULL. */
    const int32_t *order;
} Tables;

static void read_row(const Task *task, bool held_out, int64_t index, Sequence *row) {
    const Tables *tables = task->tables;
    if (tables->order) index = tables->order[held_out ? task->stored.n_train + index : index];
    Sequence wanted = *row;
    if (!held_out && task->stored.plain_training_rows) {
        row->classes = NULL;
        row->features = NULL;
    }
    dataset_row(held_out ? &tables->held_out : &tables->train, (size_t)index, row);
    row->classes = wanted.classes;
    row->features = wanted.features;
}

/* Reads rows in the task's vocabulary, or in their own while the task has none. */
static bool read_file(Arena *arena, Task *task, const char *path, Dataset *data, Error *err) {
    const Options *options = task->settings.options;
    bool first = task->d_vocab == 0;
    DatasetOptions how = {
        .n_ctx = task->n_ctx,
        .d_vocab = first ? options->d_vocab : task->d_vocab,
        .d_vocab_out = first ? options->d_vocab_out : task->d_vocab_out,
        .token_names = task->token_names,
        .output_names = task->output_names,
        .learn_names = first,
        .header = options->header,
        .index = options->index,
        .cells = options->cells,
        .separator = options->separator,
        .settled = task->settings.settled,
        .option_prefix = "--set task.",
    };
    if (!dataset_read(arena, path, &how, data, err)) return false;
    if (data->n_rows > INT_MAX) return bad_input(err, "%s: more than %d rows", path, INT_MAX);
    /* Files with the same ids under other names are other data. */
    uint64_t hash = names_hash(data->token_names, (size_t)data->d_vocab, data->hash);
    hash = names_hash(data->output_names, (size_t)data->d_vocab_out, hash);
    if (data->warning) strings_add(arena, &task->warnings, data->warning);
    task->classes = data->class_names;
    task->class_hash = data->class_hash;
    task->features = data->features;
    task->content_hash = hash_bytes(&hash, sizeof hash, task->content_hash);
    task_add_fact(arena, task,
                  arena_format(arena, "read %zu rows and %zu tokens from %s", data->n_rows,
                               data->n_tokens, path));
    return true;
}

typedef struct {
    uint64_t hash;
    int32_t row;
} HashedRow;

static int compare_hashed(const void *left, const void *right) {
    const HashedRow *a = left, *b = right;
    return a->hash != b->hash ? (a->hash > b->hash) - (a->hash < b->hash) : a->row - b->row;
}

/* Sorting by a seeded hash of the tokens shuffles the distinct rows and keeps copies together. */
static size_t shuffle_by_content(const Task *task, const Dataset *data, Sequence *row,
                                 HashedRow *rows) {
    uint64_t seed = random_stream((uint64_t)task->settings.seed, RANDOM_SPLIT, 0, 0).state;
    for (size_t r = 0; r < data->n_rows; r++) {
        dataset_row(data, r, row);
        size_t size = (size_t)row->length * sizeof *row->tokens;
        rows[r] = (HashedRow){hash_bytes(row->tokens, size, seed), (int32_t)r};
    }
    qsort(rows, data->n_rows, sizeof *rows, compare_hashed);
    size_t n_distinct = 1;
    for (size_t r = 1; r < data->n_rows; r++) n_distinct += rows[r].hash != rows[r - 1].hash;
    return n_distinct;
}

static bool any_scored(const Dataset *data, const int32_t *rows, size_t n_rows, Sequence *row) {
    for (size_t r = 0; r < n_rows; r++) {
        dataset_row(data, (size_t)rows[r], row);
        for (int i = 0; i < row->length; i++)
            if (row->targets[i] != UNSCORED) return true;
    }
    return false;
}

static bool split(Arena *arena, Arena *scratch, Task *task, Tables *tables, Error *err) {
    const Options *options = task->settings.options;
    const Dataset *data = &tables->train;
    HashedRow *rows = arena_new(scratch, HashedRow, data->n_rows);
    Sequence row = task_new_row(scratch, task, false);
    int32_t *order = arena_new(arena, int32_t, data->n_rows);
    if (!arena_ok(scratch, err) || !arena_ok(arena, err)) return false;

    size_t n_distinct = shuffle_by_content(task, data, &row, rows), n_train = data->n_rows;
    size_t n_kept_out = (size_t)fmax(1, round(options->held_out * (double)n_distinct));
    for (size_t r = 0; r < data->n_rows; r++) order[r] = rows[r].row;
    for (size_t left = n_kept_out; left > 0 && n_train > 0;) {
        n_train--;
        left -= n_train > 0 && rows[n_train].hash != rows[n_train - 1].hash;
    }
    size_t n_held_out = data->n_rows - n_train;
    if (!any_scored(data, order, n_train, &row) ||
        !any_scored(data, order + n_train, n_held_out, &row))
        return bad_input(err,
                         "%s: holding out %zu of its %zu distinct rows leaves one part with "
                         "nothing to score; change task.held_out",
                         options->path, n_kept_out, n_distinct);
    tables->order = order;
    tables->held_out = *data;
    task->stored.n_train = (int64_t)n_train;
    task->stored.n_held_out = (int64_t)n_held_out;
    task_add_fact(arena, task,
                  arena_format(arena,
                               "held out %zu of %zu distinct rows (%zu of %zu with their copies)",
                               n_kept_out, n_distinct, n_held_out, data->n_rows));
    return true;
}

static bool same_names(StringList a, StringList b) {
    for (size_t i = 0; i < a.count && i < b.count; i++)
        if (strcmp(a.items[i], b.items[i]) != 0) return false;
    return a.count == b.count;
}

static bool same_annotations(const Dataset *a, const Dataset *b) {
    for (size_t f = 0; f < a->features.count && f < b->features.count; f++) {
        const Feature *x = &a->features.items[f], *y = &b->features.items[f];
        if (strcmp(x->name, y->name) != 0 || x->width != y->width ||
            !same_names(x->categories, y->categories))
            return false;
    }
    return a->features.count == b->features.count && same_names(a->class_names, b->class_names);
}

static bool open_task(Arena *arena, Task *task, Error *err) {
    const Options *options = task->settings.options;
    bool second_file = options->held_out_path[0] != '\0';
    if (options->path[0] == '\0') return bad_input(err, "the file task needs task.path");
    if (second_file && options->held_out > 0)
        return bad_input(err, "task.held_out and task.held_out_path are both set; keep one");
    Tables *tables = arena_new(arena, Tables, 1);
    if (!tables) return out_of_memory(err);

    const Dataset *train = &tables->train;
    if (!read_file(arena, task, options->path, &tables->train, err)) return false;
    task->tables = tables;
    task->d_vocab = train->d_vocab;
    task->d_vocab_out = train->d_vocab_out;
    task->token_names = train->token_names;
    task->output_names = train->output_names;
    task->knows_true_probs = dataset_knows_true_probs(train);
    task->own_targets = dataset_has_own_targets(train);
    task->stored = (StoredRows){.read = read_row, .n_train = (int64_t)train->n_rows};
    if (!second_file) {
        Arena scratch = {0};
        bool ok = options->held_out == 0 || split(arena, &scratch, task, tables, err);
        arena_free(&scratch);
        return ok;
    }

    if (!read_file(arena, task, options->held_out_path, &tables->held_out, err)) return false;
    task->stored.n_held_out = (int64_t)tables->held_out.n_rows;
    task->stored.plain_training_rows = !same_annotations(train, &tables->held_out);
    task->own_targets &= dataset_has_own_targets(&tables->held_out);
    task->knows_true_probs &= dataset_knows_true_probs(&tables->held_out);
    return true;
}

const TaskKind FILE_TASK = {
    .name = "file",
    .summary = "your own rows, from a file",
    .keys = KEYS,
    .options_size = sizeof(Options),
    .open = open_task,
};
