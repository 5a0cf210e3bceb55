/* A Markov chain with one fixed table, whose rows are drawn from a Dirichlet distribution. The
 * first token is uniform. */
#include <string.h>

#include "common/task/generator.h"

typedef struct {
    int d_vocab;
    double concentration;
} Options;

static const Key KEYS[] = {
    {OPTION(d_vocab, KEY_INT), .fallback = "32", .least = 1, .most = MAX_TABLE_VOCAB,
     .help = "number of tokens"},
    {OPTION(concentration, KEY_REAL), .fallback = "0.5", .least = 1e-3, .most = 1e3,
     .help = "Dirichlet parameter of each row of the table; smaller is more peaked"},
    {0},
};

static bool open_task(Arena *arena, Task *task, Error *err) {
    const Options *options = task->settings.options;
    Random random = task_table_stream(task);
    task->tables =
        categorical_table(arena, &random, options->d_vocab, options->concentration, NULL);
    task->knows_true_probs = true;
    return task_vocabulary(arena, task, options->d_vocab) || out_of_memory(err);
}

static void generate(const Task *task, Random *random, Sequence *row) {
    /* Each draw waits for the one before, so it looks up nothing but its own column. */
    const Categorical first = *(const Categorical *)task->tables;
    int length = row->length = task->n_ctx;
    int32_t token = random_below(random, first.n);
    for (int i = 0; i < length; i++) {
        Categorical from = {.n = first.n, .columns = first.columns + token * first.n};
        row->tokens[i] = token;
        row->targets[i] = token = categorical_draw(&from, random);
    }
}

static void describe(const Task *task, Sequence *row) {
    const Categorical *table = task->tables;
    size_t size = (size_t)task->d_vocab * sizeof(double);
    for (int i = 0; row->true_probs && i < row->length; i++)
        memcpy(row_probs(task, row, i), table[row->tokens[i]].probs, size);
}

const TaskKind BIGRAM_TASK = {
    .name = "bigram",
    .summary = "each token is drawn given the one before, from a fixed random table",
    .keys = KEYS,
    .options_size = sizeof(Options),
    .open = open_task,
    .generate = generate,
    .describe = describe,
};
