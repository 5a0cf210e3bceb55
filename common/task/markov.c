/* A fresh Markov chain for each row, its table's rows drawn from a Dirichlet distribution (Edelman
 * et al. 2024). The first token is uniform rather than stationary, so it says nothing about the
 * table, and smoothed bigram counts are exactly the best predictor. */
#include <string.h>

#include "common/task/generator.h"

enum { MAX_STATES = 128 };

typedef struct {
    int d_vocab;
    double concentration;
} Options;

static const Key KEYS[] = {
    {OPTION(d_vocab, KEY_INT), .fallback = "2", .least = 2, .most = MAX_STATES,
     .help = "number of states"},
    {OPTION(concentration, KEY_REAL), .fallback = "1.0", .least = 1e-3, .most = 1e3,
     .help = "Dirichlet parameter of each row of a chain's table"},
    {0},
};

enum { EARLY, LATE }; /* late is the last quarter of the row */
static const char *const CLASSES[] = {[EARLY] = "early", [LATE] = "late"};

/* A loss less that of the hidden chain itself estimates the KL divergence from the chain. */
enum { UNIFORM, UNIGRAM, BIGRAM, CHAIN, N_REFERENCES };
static const char *const REFERENCES[] = {
    [UNIFORM] = "uniform", [UNIGRAM] = "unigram", [BIGRAM] = "bigram", [CHAIN] = "hidden_chain"};

static bool open_task(Arena *arena, Task *task, Error *err) {
    const Options *options = task->settings.options;
    task->classes = STRING_LIST(CLASSES);
    task->references = STRING_LIST(REFERENCES);
    task->knows_true_probs = true;
    return task_vocabulary(arena, task, options->d_vocab) || out_of_memory(err);
}

static void generate(const Task *task, Random *random, Sequence *row) {
    const Options *options = task->settings.options;
    int n = task->d_vocab;
    double table[n][n];
    for (int from = 0; from < n; from++)
        draw_dirichlet(random, n, options->concentration, NULL, table[from]);

    row->length = task->n_ctx;
    row->tokens[0] = random_below(random, n);
    for (int i = 0; i < row->length; i++) {
        const double *probs = table[row->tokens[i]];
        row_continue(row, i, draw_weighted(random, probs, n, 1));
        if (row->references) row->references[i * N_REFERENCES + CHAIN] = probs[row->targets[i]];
    }
}

static void describe(const Task *task, Sequence *row) {
    const Options *options = task->settings.options;
    int n = task->d_vocab, singles[n], pairs[n][n];
    double prior = options->concentration;
    memset(singles, 0, sizeof singles);
    memset(pairs, 0, sizeof pairs);
    for (int i = 0; i < row->length; i++) {
        int32_t token = row->tokens[i], target = row->targets[i];
        double departures = singles[token]++ + n * prior;
        row_set_class(row, i, 4 * (i + 1) > 3 * row->length ? LATE : EARLY);
        for (int next = 0; row->true_probs && next < n; next++)
            row_probs(task, row, i)[next] = (pairs[token][next] + prior) / departures;
        if (row->references) {
            double *references = row->references + i * N_REFERENCES;
            references[UNIFORM] = 1.0 / n;
            references[UNIGRAM] = (singles[target] + prior) / (i + 1 + n * prior);
            references[BIGRAM] = (pairs[token][target] + prior) / departures;
        }
        pairs[token][target]++;
    }
}

const TaskKind MARKOV_TASK = {
    .name = "markov",
    .summary = "a fresh random Markov chain in each row",
    .keys = KEYS,
    .options_size = sizeof(Options),
    .open = open_task,
    .generate = generate,
    .describe = describe,
};
