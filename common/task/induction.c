/* Where the current token has occurred before, with probability copy_prob the next token is the
 * one that followed an earlier occurrence, chosen uniformly. Otherwise it is uniform. The lags
 * vary, so no rule about positions can stand in for an induction head. */
#include <string.h>

#include "common/task/generator.h"

typedef struct {
    int d_vocab;
    double copy_prob;
} Options;

static const Key KEYS[] = {
    {OPTION(d_vocab, KEY_INT), .fallback = "32", .least = 1, .most = MAX_DRAWN_VOCAB,
     .help = "number of tokens"},
    {OPTION(copy_prob, KEY_REAL), .fallback = "0.8", .least = 0, .most = 1,
     .help = "chance that a token seen before is followed as it was then"},
    {0},
};

enum { NEW, SEEN };
static const char *const CLASSES[] = {[NEW] = "new", [SEEN] = "seen"};

static const Feature FEATURES[] = {{"previous_token", .width = 1, .is_category = true}};

static bool open_task(Arena *arena, Task *task, Error *err) {
    const Options *options = task->settings.options;
    task->classes = STRING_LIST(CLASSES);
    task->features = FEATURE_LIST(FEATURES);
    task->knows_true_probs = true;
    return task_vocabulary(arena, task, options->d_vocab) || out_of_memory(err);
}

static void generate(const Task *task, Random *random, Sequence *row) {
    const Options *options = task->settings.options;
    /* What has followed each token, as a list in `followers` that moves to twice the room when it
     * is full. That makes a token O(1), and a list of n takes under 4n places in all. */
    struct List {
        int32_t start, count;
    } lists[task->d_vocab];
    uint16_t followers[4 * task->n_ctx];
    int used = 0;
    memset(lists, 0, sizeof lists);

    row->length = task->n_ctx;
    row->tokens[0] = random_below(random, task->d_vocab);
    for (int i = 0; i < row->length; i++) {
        struct List *list = &lists[row->tokens[i]];
        int32_t next = list->count > 0 && draw_chance(random, options->copy_prob)
                           ? followers[list->start + random_below(random, list->count)]
                           : random_below(random, task->d_vocab);
        row_continue(row, i, next);

        if ((list->count & (list->count - 1)) == 0) {
            for (int k = 0; k < list->count; k++) followers[used + k] = followers[list->start + k];
            list->start = used;
            used += list->count ? 2 * list->count : 1;
        }
        followers[list->start + list->count++] = (uint16_t)next;
    }
}

static void describe(const Task *task, Sequence *row) {
    const Options *options = task->settings.options;
    const int32_t *tokens = row->tokens;
    for (int i = 0; i < row->length; i++) {
        int n_earlier = 0;
        for (int j = 0; j < i; j++) n_earlier += tokens[j] == tokens[i];
        row_set_class(row, i, n_earlier ? SEEN : NEW);
        if (i > 0) row_set_feature(task, row, i, 0, tokens[i - 1]);
        if (!row->true_probs) continue;

        double *probs = row_probs(task, row, i);
        spread_evenly(probs, task->d_vocab, n_earlier ? 1 - options->copy_prob : 1);
        for (int j = 0; j < i; j++)
            if (tokens[j] == tokens[i]) probs[tokens[j + 1]] += options->copy_prob / n_earlier;
    }
}

const TaskKind INDUCTION_TASK = {
    .name = "induction",
    .summary = "a token seen before tends to be followed as it was then",
    .keys = KEYS,
    .options_size = sizeof(Options),
    .open = open_task,
    .generate = generate,
    .describe = describe,
};
