/* A fresh Markov chain for each row, its table's rows drawn from a Dirichlet distribution (Edelman
 * et al. 2024). The first token is uniform rather than stationary, so it says nothing about the
 * table, and smoothed bigram counts are exactly the best predictor.
 *
 * With n_chains, each row's chain is one of a fixed pool (Park et al. 2024), and a predictor can
 * retrieve it: it weighs each table of the pool by how well it explains the row so far. */
#include <math.h>
#include <string.h>

#include "common/task/chain.h"
#include "common/task/generator.h"

enum { MAX_CHAINS = 1 << 14, MAX_POOL_WORK = 1 << 28 /* n_chains * d_vocab^3 */ };

/* No step is quite impossible under a table of the pool, so no row leaves every weight at 0. */
static const double LEAST_CHANCE = 1e-100;

typedef struct {
    int d_vocab;
    double concentration;
    int n_chains;
    bool new_chains;
} Options;

static const Key KEYS[] = {
    {OPTION(d_vocab, KEY_INT), .fallback = "2", .least = 2, .most = MAX_STATES,
     .help = "number of states"},
    {OPTION(concentration, KEY_REAL), .fallback = "1.0", .least = 1e-3, .most = 1e3,
     .help = "Dirichlet parameter of each row of a chain's table"},
    {OPTION(n_chains, KEY_INT), .fallback = "0", .least = 0, .most = MAX_CHAINS, .quiet = true,
     .help = "the size of a fixed pool of chains; 0 for a fresh chain in each row"},
    {OPTION(new_chains, KEY_BOOL), .fallback = "false", .quiet = true,
     .help = "draw fresh chains even so, and keep the pool for the retrieval predictors"},
    {0},
};

enum { EARLY, LATE }; /* late is the last quarter of the row */
static const char *const CLASSES[] = {[EARLY] = "early", [LATE] = "late"};

/* A loss less that of the hidden chain itself estimates the KL divergence from the chain. */
enum { UNIFORM, UNIGRAM, BIGRAM, CHAIN, UNIGRAM_RETRIEVAL, BIGRAM_RETRIEVAL, N_REFERENCES };
static const char *const REFERENCES[] = {[UNIFORM] = "uniform",
                                         [UNIGRAM] = "unigram",
                                         [BIGRAM] = "bigram",
                                         [CHAIN] = "hidden_chain",
                                         [UNIGRAM_RETRIEVAL] = "unigram_retrieval",
                                         [BIGRAM_RETRIEVAL] = "bigram_retrieval"};

/* Which chain of the pool the row is from. */
static const Feature FEATURES[] = {{"chain", .width = 1, .is_category = true}};

typedef struct {
    double *tables;     /* [n_chains, d_vocab, d_vocab] */
    double *stationary; /* [n_chains, d_vocab] */
} ChainPool;

static bool from_pool(const Options *options) {
    return options->n_chains > 0 && !options->new_chains;
}

static void draw_table(Random *random, const Options *options, double *table) {
    int n = options->d_vocab;
    for (int from = 0; from < n; from++)
        draw_dirichlet(random, n, options->concentration, NULL, table + from * n);
}

/* A larger pool starts with the chains of a smaller one. */
static bool open_pool(Arena *arena, Task *task, Error *err) {
    const Options *options = task->settings.options;
    size_t n = (size_t)options->d_vocab, n_chains = (size_t)options->n_chains;
    if (n_chains * n * n * n > MAX_POOL_WORK)
        return bad_input(err, "with %zu states, task.n_chains can be %zu at most", n,
                         MAX_POOL_WORK / (n * n * n));
    ChainPool pool = {arena_new(arena, double, n_chains *n *n),
                      arena_new(arena, double, n_chains *n)};
    double *work = arena_new(arena, double, 2 * n * n);
    task->tables = arena_copy(arena, &pool, sizeof pool);
    if (!arena_ok(arena, err)) return false;
    Random random = task_table_stream(task);
    for (size_t c = 0; c < n_chains; c++) {
        double *table = pool.tables + c * n * n, *stationary = pool.stationary + c * n;
        draw_table(&random, options, table);
        for (size_t k = 0; k < n * n; k++) table[k] = fmax(table[k], LEAST_CHANCE);
        chain_stationary(table, (int)n, work, stationary);
        for (size_t k = 0; k < n; k++) stationary[k] = fmax(stationary[k], LEAST_CHANCE);
    }
    return true;
}

static bool open_task(Arena *arena, Task *task, Error *err) {
    const Options *options = task->settings.options;
    task->classes = STRING_LIST(CLASSES);
    task->references = (StringList){REFERENCES, options->n_chains ? N_REFERENCES : CHAIN + 1};
    if (from_pool(options)) task->features = FEATURE_LIST(FEATURES);
    task->knows_true_probs = true;
    if (options->n_chains && !open_pool(arena, task, err)) return false;
    return task_vocabulary(arena, task, options->d_vocab) || out_of_memory(err);
}

static double *references_at(const Task *task, const Sequence *row, int i) {
    return row->references + (size_t)i * task->references.count;
}

static void generate(const Task *task, Random *random, Sequence *row) {
    const Options *options = task->settings.options;
    const ChainPool *pool = task->tables;
    int n = task->d_vocab,
        chain = from_pool(options) ? random_below(random, options->n_chains) : -1;
    double fresh[n * n];
    if (chain < 0) draw_table(random, options, fresh);
    const double *table = chain < 0 ? fresh : pool->tables + chain * n * n;

    row->length = task->n_ctx;
    row->tokens[0] = random_below(random, n);
    for (int i = 0; i < row->length; i++) {
        const double *probs = table + row->tokens[i] * n;
        row_continue(row, i, draw_weighted(random, probs, n, 1));
        if (row->references) references_at(task, row, i)[CHAIN] = probs[row->targets[i]];
        if (chain >= 0) row_set_feature(task, row, i, 0, chain);
    }
}

static void describe_counts(const Task *task, Sequence *row) {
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
            double *references = references_at(task, row, i);
            references[UNIFORM] = 1.0 / n;
            references[UNIGRAM] = (singles[target] + prior) / (i + 1 + n * prior);
            references[BIGRAM] = (pairs[token][target] + prior) / departures;
        }
        pairs[token][target]++;
    }
}

/* Predicts the weighted mean of the tables' rows for the current token. A table's weight is the
 * product of its stationary chances of the tokens so far, or of its chances of their steps. The
 * second is the posterior, and so is the best predictor of rows from the pool. */
static void describe_retrieval(const Task *task, Sequence *row, int predictor) {
    const Options *options = task->settings.options;
    const ChainPool *pool = task->tables;
    int n = task->d_vocab, n_chains = options->n_chains;
    double weights[n_chains], probs[n];
    for (int c = 0; c < n_chains; c++) weights[c] = 1;
    for (int i = 0; i < row->length; i++) {
        int32_t token = row->tokens[i];
        double total = 0;
        for (int c = 0; c < n_chains; c++) {
            if (predictor == UNIGRAM_RETRIEVAL)
                weights[c] *= pool->stationary[c * n + token];
            else if (i > 0)
                weights[c] *= pool->tables[(c * n + row->tokens[i - 1]) * n + token];
            total += weights[c];
        }
        memset(probs, 0, sizeof probs);
        for (int c = 0; c < n_chains; c++) {
            weights[c] /= total;
            for (int k = 0; k < n; k++)
                probs[k] += weights[c] * pool->tables[(c * n + token) * n + k];
        }
        if (row->references) references_at(task, row, i)[predictor] = probs[row->targets[i]];
        if (row->true_probs && predictor == BIGRAM_RETRIEVAL && from_pool(options))
            memcpy(row_probs(task, row, i), probs, sizeof probs);
    }
}

static void describe(const Task *task, Sequence *row) {
    const Options *options = task->settings.options;
    describe_counts(task, row);
    if (options->n_chains == 0) return;
    if (row->references) describe_retrieval(task, row, UNIGRAM_RETRIEVAL);
    if (row->references || row->true_probs) describe_retrieval(task, row, BIGRAM_RETRIEVAL);
}

const TaskKind MARKOV_TASK = {
    .name = "markov",
    .summary = "a random Markov chain in each row: fresh, or one of a pool",
    .keys = KEYS,
    .options_size = sizeof(Options),
    .open = open_task,
    .generate = generate,
    .describe = describe,
};
