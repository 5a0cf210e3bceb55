/* A segment of uniform tokens, repeated to the end of the row. Each row draws its period uniformly
 * from min_period .. max_period. Models can solve this with no induction head: to study those, use
 * the induction task. */
#include <string.h>

#include "common/model/spec.h"
#include "common/task/generator.h"

typedef struct {
    int d_vocab, min_period, max_period;
} Options;

static const Key KEYS[] = {
    {OPTION(d_vocab, KEY_INT), .fallback = "32", .least = 1, .most = MAX_DRAWN_VOCAB,
     .help = "number of tokens"},
    {OPTION(min_period, KEY_INT), .fallback = "4", .least = 1, .most = MAX_CONTEXT,
     .help = "length of the shortest segment"},
    {OPTION(max_period, KEY_INT), .fallback = "16", .least = 1, .most = MAX_CONTEXT,
     .help = "length of the longest; equal to min_period for a fixed period"},
    {0},
};

enum { FIRST_PASS, REPEATED };
static const char *const CLASSES[] = {[FIRST_PASS] = "first_pass", [REPEATED] = "repeated"};

static bool open_task(Arena *arena, Task *task, Error *err) {
    const Options *options = task->settings.options;
    if (options->min_period > options->max_period)
        return bad_input(err, "task.min_period is %d, which is over task.max_period, %d",
                         options->min_period, options->max_period);
    if (options->max_period > task->n_ctx)
        return bad_input(err, "task.max_period is %d, which cannot repeat within model.n_ctx, %d",
                         options->max_period, task->n_ctx);
    task->classes = STRING_LIST(CLASSES);
    task->knows_true_probs = true;
    return task_vocabulary(arena, task, options->d_vocab) || out_of_memory(err);
}

static void generate(const Task *task, Random *random, Sequence *row) {
    const Options *options = task->settings.options;
    int period =
        options->min_period + random_below(random, options->max_period - options->min_period + 1);
    row->length = task->n_ctx;
    row->tokens[0] = random_below(random, task->d_vocab);
    for (int i = 0; i < row->length; i++) {
        int earlier = i + 1 - period;
        row_continue(row, i,
                     earlier >= 0 ? row->tokens[earlier] : random_below(random, task->d_vocab));
        row_set_class(row, i, i >= period ? REPEATED : FIRST_PASS);
    }
}

/* Bayes' rule over the period. One that fits the n tokens so far has likelihood
 * d_vocab^-min(period, n), taken here relative to the shortest that fits. */
static void predict(const Task *task, const int32_t *tokens, int n, const bool *ruled_out,
                    double *probs) {
    const Options *options = task->settings.options;
    double likelihood = 1, total = 0, unrepeated = 0;
    for (int period = options->min_period; period <= options->max_period; period++) {
        if (total > 0 && period <= n) likelihood /= task->d_vocab;
        if (ruled_out[period]) continue;
        total += likelihood;
        *(period <= n ? &probs[tokens[n - period]] : &unrepeated) += likelihood;
    }
    spread_evenly(probs, task->d_vocab, unrepeated);
    for (int token = 0; token < task->d_vocab; token++) probs[token] /= total;
}

static void describe(const Task *task, Sequence *row) {
    const Options *options = task->settings.options;
    bool ruled_out[options->max_period + 1];
    memset(ruled_out, 0, sizeof ruled_out);
    for (int i = 0; row->true_probs && i < row->length; i++) {
        for (int period = options->min_period; period <= options->max_period && period <= i;
             period++)
            if (row->tokens[i] != row->tokens[i - period]) ruled_out[period] = true;
        predict(task, row->tokens, i + 1, ruled_out, row_probs(task, row, i));
    }
}

const TaskKind REPEAT_TASK = {
    .name = "repeat",
    .summary = "a random segment, repeated with a fixed or varying period",
    .keys = KEYS,
    .options_size = sizeof(Options),
    .open = open_task,
    .generate = generate,
    .describe = describe,
};
