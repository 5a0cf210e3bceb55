/* Planted triples "source ... destination -> output". Where the current token is a destination
 * whose source occurred earlier, its output follows with probability output_prob. Otherwise the
 * next token is uniform. The last id is a start token, which occurs nowhere else. */
#include <string.h>

#include "common/task/generator.h"

enum { MAX_TRIGRAMS = 200 }; /* each is a class, and a class is a byte */

typedef struct {
    int d_vocab, n_trigrams;
    double output_prob;
    bool shared_source, use_up_source;
} Options;

static const Key KEYS[] = {
    {OPTION(d_vocab, KEY_INT), .fallback = "32", .least = 4, .most = MAX_DRAWN_VOCAB,
     .help = "number of tokens, the start token included"},
    {OPTION(n_trigrams, KEY_INT), .fallback = "4", .least = 1, .most = MAX_TRIGRAMS,
     .help = "number of planted triples"},
    {OPTION(output_prob, KEY_REAL), .fallback = "0.8", .least = 0, .most = 1,
     .help = "chance that the output follows a destination whose source came earlier"},
    {OPTION(shared_source, KEY_BOOL), .fallback = "false",
     .help = "give every triple the same source"},
    {OPTION(use_up_source, KEY_BOOL), .fallback = "false",
     .help = "a source counts only until the next of its destinations"},
    {0},
};

/* The part of one token as a destination. */
typedef struct {
    bool planted;
    int32_t trigram, source, output;
} Rule;

enum { BACKGROUND, NO_SOURCE, FIRST_TRIGRAM };

static bool open_task(Arena *arena, Task *task, Error *err) {
    const Options *options = task->settings.options;
    int n = options->n_trigrams, n_planted = 2 * n + (options->shared_source ? 1 : n);
    if (n_planted >= options->d_vocab)
        return bad_input(err,
                         "%d triples and a start token need task.d_vocab of at least %d, not %d", n,
                         n_planted + 1, options->d_vocab);
    Rule *rules = arena_new(arena, Rule, (size_t)options->d_vocab);
    const char **classes = arena_new(arena, const char *, FIRST_TRIGRAM + (size_t)n);
    const char **names = task_vocabulary(arena, task, options->d_vocab);
    if (!rules || !classes || !names) return out_of_memory(err);

    int32_t planted[3 * MAX_TRIGRAMS];
    Random random = task_table_stream(task);
    draw_subset(&random, options->d_vocab - 1, n_planted, planted);
    names[options->d_vocab - 1] = "BOS";
    classes[BACKGROUND] = "background";
    classes[NO_SOURCE] = "no_source";
    for (int k = 0; k < n; k++) {
        int32_t destination = planted[k], output = planted[n + k];
        int32_t source = planted[2 * n + (options->shared_source ? 0 : k)];
        rules[destination] = (Rule){true, k, source, output};
        names[source] = options->shared_source ? "src" : arena_format(arena, "src%d", k);
        names[destination] = arena_format(arena, "dst%d", k);
        names[output] = arena_format(arena, "out%d", k);
        classes[FIRST_TRIGRAM + k] = arena_format(arena, "trigram%d", k);
        task_add_fact(arena, task,
                      arena_format(arena, "planted: %s ... %s -> %s (ids %d ... %d -> %d)",
                                   names[source], names[destination], names[output], source,
                                   destination, output));
    }
    task->tables = rules;
    task->classes = (StringList){classes, FIRST_TRIGRAM + (size_t)n};
    task->knows_true_probs = true;
    return true;
}

/* Takes in the next token, and returns whether it is a destination whose source is live. */
static bool is_armed(const Task *task, int32_t token, bool *live) {
    const Options *options = task->settings.options;
    const Rule *rule = (const Rule *)task->tables + token;
    bool armed = rule->planted && live[rule->source];
    if (armed && options->use_up_source) live[rule->source] = false;
    live[token] = true;
    return armed;
}

static void generate(const Task *task, Random *random, Sequence *row) {
    const Options *options = task->settings.options;
    const Rule *rules = task->tables;
    bool live[task->d_vocab];
    memset(live, 0, sizeof live);
    row->length = task->n_ctx;
    row->tokens[0] = task->d_vocab - 1;
    for (int i = 0; i < row->length; i++) {
        int32_t token = row->tokens[i];
        bool fires = is_armed(task, token, live) && draw_chance(random, options->output_prob);
        row_continue(row, i, fires ? rules[token].output : random_below(random, task->d_vocab - 1));
    }
}

static void describe(const Task *task, Sequence *row) {
    const Options *options = task->settings.options;
    bool live[task->d_vocab];
    memset(live, 0, sizeof live);
    for (int i = 0; i < row->length; i++) {
        const Rule *rule = (const Rule *)task->tables + row->tokens[i];
        bool armed = is_armed(task, row->tokens[i], live);
        if (rule->planted) row_set_class(row, i, armed ? FIRST_TRIGRAM + rule->trigram : NO_SOURCE);
        if (!row->true_probs) continue;

        double *probs = row_probs(task, row, i);
        spread_evenly(probs, task->d_vocab - 1, armed ? 1 - options->output_prob : 1);
        if (armed) probs[rule->output] += options->output_prob;
    }
}

const TaskKind SKIP_TRIGRAM_TASK = {
    .name = "skip_trigram",
    .summary = "uniform tokens with planted triples: source ... destination -> output",
    .keys = KEYS,
    .options_size = sizeof(Options),
    .open = open_task,
    .generate = generate,
    .describe = describe,
};
