/* Windows of n_ctx tokens from a file of running text, each token predicting the next. Training
 * takes a window at every offset. The end of the file is held out, in windows that lie end to end
 * and share no token with training. */
#include <limits.h>
#include <math.h>

#include "common/data/prose.h"
#include "common/data/vocabulary.h"
#include "common/task/generator.h"

typedef struct {
    const char *path;
    TextUnit tokens;
    int d_vocab;
    double held_out;
} Options;

static const Key KEYS[] = {
    {OPTION(path, KEY_PATH), .help = "a file of plain text, in UTF-8"},
    {OPTION(tokens, KEY_CHOICE), .fallback = "\"characters\"", .choices = UNIT_CHOICES,
     .help = "what a token is; words are what lies between spaces"},
    {OPTION(d_vocab, KEY_INT), .fallback = "0", .least = 0, .most = MAX_TOKEN_NAMES,
     .help = "number of tokens: the commonest, and <unknown> for the rest; 0 keeps them all"},
    {OPTION(held_out, KEY_REAL), .fallback = "0.1", .least = 0, .most = 0.99,
     .help = "share of the text, at its end, to keep out of training"},
    {0},
};

typedef struct {
    Prose prose;
    size_t n_train; /* tokens */
} Tables;

static void read_row(const Task *task, bool held_out, int64_t index, Sequence *row) {
    const Tables *tables = task->tables;
    const PackedInts *tokens = &tables->prose.tokens;
    size_t start = held_out ? tables->n_train + (size_t)(index * task->n_ctx) : (size_t)index;
    row->length = task->n_ctx;
    row->tokens[0] = (int32_t)packed_at(tokens, start);
    for (int i = 0; i < row->length; i++)
        row_continue(row, i, (int32_t)packed_at(tokens, start + (size_t)i + 1));
}

static bool split(Task *task, Tables *tables, Error *err) {
    const Options *options = task->settings.options;
    size_t count = tables->prose.tokens.count, n_ctx = (size_t)task->n_ctx;
    size_t n_held_out = (size_t)round(options->held_out * (double)count);
    tables->n_train = count - n_held_out;
    if (tables->n_train <= n_ctx || (options->held_out > 0 && n_held_out <= n_ctx))
        return bad_input(err,
                         "%s: its %zu %s leave %zu to train on and %zu held out, and a window "
                         "takes %zu; use a longer text, or change model.n_ctx or task.held_out",
                         options->path, count, UNIT_CHOICES[options->tokens], tables->n_train,
                         n_held_out, n_ctx + 1);
    if (count > INT_MAX) return bad_input(err, "%s: more than %d tokens", options->path, INT_MAX);
    task->stored = (StoredRows){.read = read_row,
                                .n_train = (int64_t)(tables->n_train - n_ctx),
                                .n_held_out = n_held_out ? (int64_t)((n_held_out - 1) / n_ctx) : 0};
    return true;
}

static bool open_task(Arena *arena, Task *task, Error *err) {
    const Options *options = task->settings.options;
    if (options->path[0] == '\0') return bad_input(err, "the text task needs task.path");
    if (options->tokens == UNIT_BYTES && options->d_vocab != 0 && options->d_vocab != 256)
        return bad_input(err, "there are always 256 bytes; leave task.d_vocab out");
    ProseOptions how = {options->tokens, task->token_names ? task->d_vocab : options->d_vocab,
                        task->token_names};
    Tables *tables = arena_new(arena, Tables, 1);
    if (!tables) return out_of_memory(err);
    const Prose *prose = &tables->prose;
    if (!prose_read(arena, options->path, how, &tables->prose, err) || !split(task, tables, err))
        return false;
    task->tables = tables;
    task->d_vocab = task->d_vocab_out = prose->d_vocab;
    task->token_names = task->output_names = prose->names;
    task->content_hash = prose->hash;
    size_t count = prose->tokens.count;
    task_add_fact(arena, task,
                  arena_format(arena, "read %zu %s from %s, and held out the last %zu", count,
                               UNIT_CHOICES[options->tokens], options->path,
                               count - tables->n_train));
    if (prose->n_unknown)
        task_add_fact(arena, task,
                      arena_format(arena, "%.3g%% of them are outside the vocabulary: <unknown>",
                                   100.0 * (double)prose->n_unknown / (double)count));
    return true;
}

const TaskKind TEXT_TASK = {
    .name = "text",
    .summary = "your own running text, by characters, bytes or words",
    .keys = KEYS,
    .options_size = sizeof(Options),
    .open = open_task,
};
