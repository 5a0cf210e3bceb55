/* A fixed bigram table, except after a few trigger tokens. Each trigger is followed by an output
 * drawn uniformly once for the row (Bietti et al. 2023) or, with backcopy, by the token before it
 * (Guo et al. 2024). The papers count characters in Shakespeare; here the table's rows are drawn
 * around Zipf's law, so low ids are the frequent tokens. */
#include <string.h>

#include "common/task/generator.h"

typedef struct {
    int d_vocab, n_triggers;
    double concentration, zipf;
    bool fixed_triggers, backcopy, score_all;
} Options;

static const Key KEYS[] = {
    {OPTION(d_vocab, KEY_INT), .fallback = "65", .least = 2, .most = MAX_TABLE_VOCAB,
     .help = "number of tokens, backcopy's start token included"},
    {OPTION(n_triggers, KEY_INT), .fallback = "5", .least = 1, .most = MAX_TABLE_VOCAB,
     .help = "number of triggers in a row"},
    {OPTION(concentration, KEY_REAL), .fallback = "0.5", .least = 1e-3, .most = 1e3,
     .help = "mean Dirichlet parameter of each row of the table; smaller is more peaked"},
    {OPTION(zipf, KEY_REAL), .fallback = "1.0", .least = 0, .most = 4,
     .help = "token k has frequency near (k + 1)^-zipf"},
    {OPTION(fixed_triggers, KEY_BOOL), .fallback = "true",
     .help = "the most frequent tokens are the triggers; if false, each row draws its own"},
    {OPTION(backcopy, KEY_BOOL), .fallback = "false",
     .help = "a trigger is followed by the token before it"},
    {OPTION(score_all, KEY_BOOL), .fallback = "true",
     .help = "score every position; if false, only triggers whose output the row has shown"},
    {0},
};

typedef struct {
    const Categorical *unigram, *bigrams; /* over all but the start token */
} Tables;

/* A trigger is known once the prefix settles what follows it. */
enum { BIGRAM, NEW_TRIGGER, KNOWN_TRIGGER };
static const char *const CLASSES[] = {
    [BIGRAM] = "bigram", [NEW_TRIGGER] = "new_trigger", [KNOWN_TRIGGER] = "known_trigger"};

static bool open_task(Arena *arena, Task *task, Error *err) {
    const Options *options = task->settings.options;
    int n = options->d_vocab - options->backcopy;
    if (options->n_triggers >= n)
        return bad_input(err,
                         "task.n_triggers is %d, which leaves no other token; it must be under %d",
                         options->n_triggers, n);
    if (options->backcopy && !options->fixed_triggers)
        return bad_input(err, "task.backcopy needs task.fixed_triggers = true");
    if (!options->score_all && !task_needs_context(task, 3, err)) return false;

    Tables *tables = arena_new(arena, Tables, 1);
    const Categorical *unigram = categorical_zipf(arena, n, options->zipf);
    const char **names = task_vocabulary(arena, task, options->d_vocab);
    if (!tables || !unigram || !names) return out_of_memory(err);
    Random random = task_table_stream(task);
    tables->unigram = unigram;
    tables->bigrams =
        categorical_table(arena, &random, n, n * options->concentration, unigram->probs);
    if (options->backcopy) names[n] = "BOS";
    for (int k = 0; options->fixed_triggers && k < options->n_triggers; k++)
        names[k] = arena_format(arena, "trig%d", k);
    task->tables = tables;
    task->classes = STRING_LIST(CLASSES);
    /* With hidden triggers the best predictor is a sum over every possible set of them. */
    task->knows_true_probs = options->fixed_triggers;
    return true;
}

static void generate_outputs(const Task *task, Random *random, Sequence *row) {
    const Options *options = task->settings.options;
    const Tables *tables = task->tables;
    int32_t triggers[options->n_triggers], outputs[task->d_vocab];
    uint8_t kinds[task->d_vocab];
    memset(kinds, BIGRAM, sizeof kinds);
    if (!options->fixed_triggers)
        categorical_draw_distinct(tables->unigram, random, options->n_triggers, triggers);
    for (int k = 0; k < options->n_triggers; k++)
        kinds[options->fixed_triggers ? k : triggers[k]] = NEW_TRIGGER;

    row->tokens[0] = categorical_draw(tables->unigram, random);
    for (int i = 0; i < row->length; i++) {
        int32_t token = row->tokens[i];
        int kind = kinds[token];
        if (kind == BIGRAM) outputs[token] = categorical_draw(&tables->bigrams[token], random);
        if (kind == NEW_TRIGGER) {
            outputs[token] = random_below(random, task->d_vocab);
            kinds[token] = KNOWN_TRIGGER;
        }
        row_continue(row, i, outputs[token]);
        row_set_class(row, i, kind);
        if (!options->score_all && kind != KNOWN_TRIGGER) row->targets[i] = UNSCORED;
    }
}

/* The start token is followed by any token but a trigger, so two triggers never meet. */
static void generate_backcopy(const Task *task, Random *random, Sequence *row) {
    const Options *options = task->settings.options;
    const Tables *tables = task->tables;
    int start = task->d_vocab - 1, n_triggers = options->n_triggers;
    row->tokens[0] = start;
    for (int i = 0; i < row->length; i++) {
        int32_t token = row->tokens[i];
        bool trigger = i > 0 && token < n_triggers;
        row_continue(row, i,
                     trigger  ? row->tokens[i - 1]
                     : i == 0 ? n_triggers + random_below(random, start - n_triggers)
                              : categorical_draw(&tables->bigrams[token], random));
        row_set_class(row, i, trigger ? KNOWN_TRIGGER : BIGRAM);
        if (!options->score_all && !trigger) row->targets[i] = UNSCORED;
    }
}

static void generate(const Task *task, Random *random, Sequence *row) {
    const Options *options = task->settings.options;
    row->length = task->n_ctx;
    (options->backcopy ? generate_backcopy : generate_outputs)(task, random, row);
}

static void describe(const Task *task, Sequence *row) {
    const Options *options = task->settings.options;
    const Tables *tables = task->tables;
    if (!row->true_probs || !task->knows_true_probs) return;
    int n = tables->unigram->n, n_triggers = options->n_triggers;
    for (int i = 0; i < row->length; i++) {
        if (row->targets[i] == UNSCORED) continue;
        double *probs = row_probs(task, row, i);
        int32_t token = row->tokens[i];
        int earlier = index_of(row->tokens, i, token);
        if (token == n)
            spread_evenly(probs + n_triggers, n - n_triggers, 1);
        else if (token >= n_triggers)
            memcpy(probs, tables->bigrams[token].probs, (size_t)n * sizeof *probs);
        else if (options->backcopy)
            probs[row->tokens[i - 1]] = 1;
        else if (earlier >= 0)
            probs[row->tokens[earlier + 1]] = 1;
        else
            spread_evenly(probs, n, 1);
    }
}

const TaskKind TRIGGERS_TASK = {
    .name = "triggers",
    .summary = "a bigram table, with triggers whose outputs are drawn for each row",
    .keys = KEYS,
    .options_size = sizeof(Options),
    .open = open_task,
    .generate = generate,
    .describe = describe,
};
