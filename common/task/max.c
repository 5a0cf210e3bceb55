/* n_ctx uniform tokens; the last position predicts the largest (Gross et al. 2024). */
#include "common/task/generator.h"

typedef struct {
    int d_vocab;
} Options;

static const Key KEYS[] = {
    {OPTION(d_vocab, KEY_INT), .fallback = "64", .least = 1, .most = MAX_DRAWN_VOCAB,
     .help = "number of values"},
    {0},
};

/* A row is close if it also holds the value just under its largest. */
enum { INPUT, CLEAR, CLOSE };
static const char *const CLASSES[] = {[INPUT] = "input", [CLEAR] = "clear", [CLOSE] = "close"};

static const Feature FEATURES[] = {{"running_max", .width = 1}};

static bool open_task(Arena *arena, Task *task, Error *err) {
    const Options *options = task->settings.options;
    task->classes = STRING_LIST(CLASSES);
    task->features = FEATURE_LIST(FEATURES);
    task->knows_true_probs = true;
    task->own_targets = true;
    return task_vocabulary(arena, task, options->d_vocab) || out_of_memory(err);
}

static void generate(const Task *task, Random *random, Sequence *row) {
    int n = task->n_ctx, largest = 0;
    row_start_unscored(row, n);
    for (int i = 0; i < n; i++) {
        row->tokens[i] = random_below(random, task->d_vocab);
        if (row->tokens[i] > largest) largest = row->tokens[i];
        row_set_feature(task, row, i, 0, largest);
    }
    row->targets[n - 1] = largest;
    if (row->classes)
        row->classes[n - 1] = index_of(row->tokens, n, largest - 1) < 0 ? CLEAR : CLOSE;
}

const TaskKind MAX_TASK = {
    .name = "max",
    .summary = "the largest of the row's tokens",
    .keys = KEYS,
    .options_size = sizeof(Options),
    .open = open_task,
    .generate = generate,
    .describe = describe_certain,
};
