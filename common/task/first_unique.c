/* A start token (the last id), then uniform letters. Each position predicts the earliest letter
 * that has occurred exactly once so far, or the start token if none has (from ARENA). */
#include <string.h>

#include "common/task/generator.h"

typedef struct {
    int d_vocab;
} Options;

static const Key KEYS[] = {
    {OPTION(d_vocab, KEY_INT), .fallback = "11", .least = 2, .most = MAX_DRAWN_VOCAB,
     .help = "number of tokens: the letters and the start token"},
    {0},
};

/* Whether there is an answer, and whether it is the one of the position before. */
enum { NONE, UNCHANGED, CHANGED };
static const char *const CLASSES[] = {
    [NONE] = "none", [UNCHANGED] = "unchanged", [CHANGED] = "changed"};

/* Whether the current letter has occurred before. */
static const Feature FEATURES[] = {{"repeated", .width = 1, .is_category = true}};

static bool open_task(Arena *arena, Task *task, Error *err) {
    const Options *options = task->settings.options;
    int n_letters = options->d_vocab - 1;
    const char **names = task_vocabulary(arena, task, options->d_vocab);
    if (!names) return out_of_memory(err);
    for (int k = 0; n_letters <= 26 && k < n_letters; k++)
        names[k] = arena_format(arena, "%c", 'a' + k);
    names[n_letters] = "NONE";
    task->classes = STRING_LIST(CLASSES);
    task->features = FEATURE_LIST(FEATURES);
    task->knows_true_probs = true;
    task->own_targets = true;
    return true;
}

static void generate(const Task *task, Random *random, Sequence *row) {
    int none = task->d_vocab - 1, counts[task->d_vocab];
    memset(counts, 0, sizeof counts);
    row->length = task->n_ctx;
    row->tokens[0] = row->targets[0] = none;
    /* A letter that has repeated never becomes unique again, so `first` only moves forward. */
    for (int i = 1, first = 1; i < row->length; i++) {
        row->tokens[i] = random_below(random, none);
        counts[row->tokens[i]]++;
        row_set_feature(task, row, i, 0, counts[row->tokens[i]] > 1);
        while (first <= i && counts[row->tokens[first]] > 1) first++;
        row->targets[i] = first <= i ? row->tokens[first] : none;
        if (first <= i)
            row_set_class(row, i, row->targets[i] == row->targets[i - 1] ? UNCHANGED : CHANGED);
    }
}

const TaskKind FIRST_UNIQUE_TASK = {
    .name = "first_unique",
    .summary = "the earliest letter that has occurred exactly once so far",
    .keys = KEYS,
    .options_size = sizeof(Options),
    .open = open_task,
    .generate = generate,
    .describe = describe_certain,
};
