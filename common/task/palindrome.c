/* A start token, n_ctx - 2 values and an end token, which predicts whether the values read the
 * same backwards (from ARENA). Half of the rows are built as palindromes. In the others each value
 * of the second half is redrawn with probability 1/2, which may leave a palindrome too. */
#include "common/task/generator.h"

typedef struct {
    int d_vocab;
} Options;

static const Key KEYS[] = {
    {OPTION(d_vocab, KEY_INT), .fallback = "33", .least = 4, .most = MAX_DRAWN_VOCAB,
     .help = "number of tokens: the values, the start token and the end token"},
    {0},
};

static const char *const ANSWERS[] = {"no", "yes"};

enum { INPUT, PALINDROME, ONE_MISMATCH, MISMATCHES };
static const char *const CLASSES[] = {[INPUT] = "input",
                                      [PALINDROME] = "palindrome",
                                      [ONE_MISMATCH] = "one_mismatch",
                                      [MISMATCHES] = "mismatches"};

/* At the end token: how many pairs of mirrored values differ. */
static const Feature FEATURES[] = {{"n_mismatches", .width = 1}};

static bool open_task(Arena *arena, Task *task, Error *err) {
    const Options *options = task->settings.options;
    if (!task_needs_context(task, 4, err)) return false;
    const char **names = task_vocabulary(arena, task, options->d_vocab);
    if (!names) return out_of_memory(err);
    names[options->d_vocab - 2] = "BOS";
    names[options->d_vocab - 1] = "END";
    task->d_vocab_out = COUNT_OF(ANSWERS);
    task->output_names = ANSWERS;
    task->classes = STRING_LIST(CLASSES);
    task->features = FEATURE_LIST(FEATURES);
    task->knows_true_probs = true;
    task->own_targets = true;
    return true;
}

static void generate(const Task *task, Random *random, Sequence *row) {
    int n_values = task->d_vocab - 2, end = task->n_ctx - 1, n_mismatches = 0;
    bool exact = draw_chance(random, 0.5);
    row_start_unscored(row, task->n_ctx);
    row->tokens[0] = n_values;
    row->tokens[end] = n_values + 1;
    for (int i = 1, mirror = end - 1; i <= mirror; i++, mirror--) {
        row->tokens[i] = row->tokens[mirror] = random_below(random, n_values);
        if (!exact && draw_chance(random, 0.5))
            row->tokens[mirror] = random_below(random, n_values);
        n_mismatches += row->tokens[i] != row->tokens[mirror];
    }
    row->targets[end] = n_mismatches == 0;
    row_set_feature(task, row, end, 0, n_mismatches);
    row_set_class(row, end,
                  n_mismatches == 0   ? PALINDROME
                  : n_mismatches == 1 ? ONE_MISMATCH
                                      : MISMATCHES);
}

const TaskKind PALINDROME_TASK = {
    .name = "palindrome",
    .summary = "whether the row reads the same backwards",
    .keys = KEYS,
    .options_size = sizeof(Options),
    .open = open_task,
    .generate = generate,
    .describe = describe_certain,
};
