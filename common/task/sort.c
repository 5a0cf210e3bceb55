/* n_ctx / 2 distinct values, a separator (the last id), then the same values in rising order,
 * which are the targets (ARENA's sorted list). */
#include <string.h>

#include "common/task/generator.h"

typedef struct {
    int d_vocab;
} Options;

static const Key KEYS[] = {
    {OPTION(d_vocab, KEY_INT), .fallback = "52", .least = 2, .most = MAX_DRAWN_VOCAB,
     .help = "number of tokens: the values and the separator"},
    {0},
};

/* The next value is far if it is more than twice the mean gap above the current one. */
enum { INPUT, SMALLEST, NEAR, FAR };
static const char *const CLASSES[] = {
    [INPUT] = "input", [SMALLEST] = "smallest", [NEAR] = "near", [FAR] = "far"};

static bool open_task(Arena *arena, Task *task, Error *err) {
    const Options *options = task->settings.options;
    int n = task->n_ctx / 2, separator = options->d_vocab - 1;
    if (!task_needs_context(task, 2, err)) return false;
    if (n > separator)
        return bad_input(err,
                         "model.n_ctx = %d makes lists of %d distinct values, which need "
                         "task.d_vocab of at least %d, not %d",
                         task->n_ctx, n, n + 1, options->d_vocab);
    const char **names = task_vocabulary(arena, task, options->d_vocab);
    if (!names) return out_of_memory(err);
    names[separator] = "SEP";
    task->classes = STRING_LIST(CLASSES);
    task->knows_true_probs = true;
    return true;
}

static void generate(const Task *task, Random *random, Sequence *row) {
    int n = task->n_ctx / 2, separator = task->d_vocab - 1;
    bool present[separator];
    memset(present, 0, sizeof present);
    row_start_unscored(row, task->n_ctx);
    draw_subset(random, separator, n, row->tokens);
    for (int i = 0; i < n; i++) present[row->tokens[i]] = true;
    row->tokens[n] = separator;
    for (int value = 0, i = n; value < separator; value++) {
        if (!present[value]) continue;
        bool far = (int64_t)(value - row->tokens[i]) * (n + 1) > 2 * task->d_vocab;
        row_set_class(row, i, i == n ? SMALLEST : far ? FAR : NEAR);
        row_continue(row, i++, value);
    }
}

const TaskKind SORT_TASK = {
    .name = "sort",
    .summary = "a list of distinct values, then the same list sorted",
    .keys = KEYS,
    .options_size = sizeof(Options),
    .open = open_task,
    .generate = generate,
    .describe = describe_certain,
};
