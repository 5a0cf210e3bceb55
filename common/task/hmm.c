/* A hidden Markov process (Shai et al. 2024). T_z[i, j] is the chance of emitting the token z and
 * moving from state i to state j. The first state is drawn from the stationary distribution pi.
 *
 * The belief about the state starts at pi, and after a token z becomes b T_z, normalised. The true
 * probability that z comes next is the sum of b T_z. */
#include <math.h>
#include <string.h>

#include "common/format/value.h"
#include "common/task/chain.h"
#include "common/task/generator.h"

typedef enum { PROCESS_AUTO, PROCESS_MESS3, PROCESS_RRXOR, PROCESS_ZERO_ONE_RANDOM } Process;
static const char *const PROCESSES[] = {"auto", "mess3", "rrxor", "zero_one_random", NULL};

typedef struct {
    Process process;
    double x, a;
    const Value *transitions;
} Options;

static const Key KEYS[] = {
    {OPTION(process, KEY_CHOICE), .fallback = "\"auto\"", .choices = PROCESSES,
     .help = "a process of the literature; auto is that of transitions, or else mess3"},
    {OPTION(x, KEY_REAL), .fallback = "0.05", .least = 0, .most = 0.5,
     .help = "mess3's chance of moving to each other state"},
    {OPTION(a, KEY_REAL), .fallback = "0.85", .least = 0, .most = 1,
     .help = "mess3's chance of emitting the new state's own token"},
    {OPTION(transitions, KEY_VALUE), .fallback = "[]",
     .help = "a matrix for each token: [token][from][to] is the chance of emitting it and moving "
             "so"},
    {0},
};

/* By how much a state's chances may miss 1, as rounded figures do. They are then rescaled. */
static const double ROUNDING = 1e-6;

enum { BELIEF, STATE, CONSTRAINED_BELIEF, N_FEATURES };

typedef struct {
    int n_tokens, n_states;
    double *moves;      /* [n_states, n_tokens, n_states]: by the state left, to draw from */
    double *matrices;   /* [n_tokens, n_states, n_states]: T */
    double *chain;      /* [n_states, n_states]: A, the sum of the T_z */
    double *emissions;  /* [n_states, n_tokens]: the sums of T's rows */
    double *stationary; /* [n_states] */
    Feature features[N_FEATURES];
} Tables;

static double *entry(const Tables *t, int token, int from, int to) {
    return &t->matrices[(token * t->n_states + from) * t->n_states + to];
}

static bool make_room(Arena *arena, Tables *t, size_t n_tokens, size_t n_states, Error *err) {
    *t = (Tables){.n_tokens = (int)n_tokens,
                  .n_states = (int)n_states,
                  .moves = arena_new(arena, double, n_tokens *n_states *n_states),
                  .matrices = arena_new(arena, double, n_tokens *n_states *n_states),
                  .chain = arena_new(arena, double, n_states *n_states),
                  .emissions = arena_new(arena, double, n_states *n_tokens),
                  .stationary = arena_new(arena, double, n_states)};
    return arena_ok(arena, err);
}

/* ---- The processes of the literature ---- */

static bool make_mess3(Arena *arena, const Options *options, Tables *t, Error *err) {
    if (!make_room(arena, t, 3, 3, err)) return false;
    for (int token = 0; token < 3; token++)
        for (int from = 0; from < 3; from++)
            for (int to = 0; to < 3; to++)
                *entry(t, token, from, to) = (to == from ? 1 - 2 * options->x : options->x) *
                                             (token == to ? options->a : (1 - options->a) / 2);
    return true;
}

typedef struct {
    int token, from, to;
    double chance;
} Edge;

/* Two fair bits, then their XOR. The states: start; after 0; after 1; bits alike; bits unlike. */
static const Edge RRXOR[] = {{0, 0, 1, 0.5}, {1, 0, 2, 0.5}, {0, 1, 3, 0.5}, {1, 1, 4, 0.5},
                             {0, 2, 4, 0.5}, {1, 2, 3, 0.5}, {0, 3, 0, 1},   {1, 4, 0, 1}};

/* 0, then 1, then a fair bit. */
static const Edge ZERO_ONE_RANDOM[] = {{0, 0, 1, 1}, {1, 1, 2, 1}, {0, 2, 0, 0.5}, {1, 2, 0, 0.5}};

static bool make_binary(Arena *arena, const Edge *edges, size_t n_edges, Tables *t, Error *err) {
    if (!make_room(arena, t, 2, (size_t)edges[n_edges - 1].from + 1, err)) return false;
    for (const Edge *e = edges; e < edges + n_edges; e++)
        *entry(t, e->token, e->from, e->to) = e->chance;
    return true;
}

/* ---- The user's own ---- */

static bool read_matrix(const Value *matrix, int token, const Tables *t, Error *err) {
    int n = t->n_states;
    if (matrix->type != VALUE_ARRAY || matrix->count != (size_t)n)
        return bad_input(err, "task.transitions[%d] must be a matrix of %d rows, as the first is",
                         token, n);
    for (int from = 0; from < n; from++) {
        const Value *row = matrix->items[from];
        if (row->type != VALUE_ARRAY || row->count != (size_t)n)
            return bad_input(err,
                             "task.transitions[%d][%d] must be a list of %d numbers, since each "
                             "token's matrix is square: [token][from][to]",
                             token, from, n);
        for (int to = 0; to < n; to++) {
            const Value *chance = row->items[to];
            if (!value_is_number(chance))
                return bad_input(err, "task.transitions[%d][%d][%d] is %s, not a number", token,
                                 from, to, value_type_name(chance->type));
            if (!(chance->number >= 0 && chance->number <= 1))
                return bad_input(err,
                                 "task.transitions[%d][%d][%d] is %g, but a probability is never "
                                 "negative or over 1",
                                 token, from, to, chance->number);
            *entry(t, token, from, to) = chance->number;
        }
    }
    return true;
}

static bool read_transitions(Arena *arena, const Value *list, Tables *t, Error *err) {
    if (list->type != VALUE_ARRAY || list->items[0]->type != VALUE_ARRAY ||
        list->items[0]->count == 0)
        return bad_input(err, "task.transitions must be a list with a square matrix for each "
                              "token, as in [[[0.5, 0], [0, 0]], [[0, 0.5], [1, 0]]]");
    if (list->count > MAX_TABLE_VOCAB || list->items[0]->count > MAX_STATES)
        return bad_input(err, "task.transitions may have %d tokens and %d states at most",
                         MAX_TABLE_VOCAB, MAX_STATES);
    if (!make_room(arena, t, list->count, list->items[0]->count, err)) return false;
    for (int token = 0; token < t->n_tokens; token++)
        if (!read_matrix(list->items[token], token, t, err)) return false;
    return true;
}

/* ---- Any of them ---- */

static bool settle_state(const Tables *t, int from, Error *err) {
    int n = t->n_states;
    double total = 0;
    for (int k = 0; k < t->n_tokens * n; k++) total += *entry(t, k / n, from, k % n);
    if (fabs(total - 1) > ROUNDING)
        return bad_input(err,
                         "task.transitions: the chances of leaving state %d sum to %.9g, not 1; "
                         "row %d must sum to 1 over all the tokens' matrices together",
                         from, total, from);
    for (int token = 0; token < t->n_tokens; token++)
        for (int to = 0; to < n; to++) {
            double chance = *entry(t, token, from, to) /= total;
            t->moves[(from * t->n_tokens + token) * n + to] = chance;
            t->chain[from * n + to] += chance;
            t->emissions[from * t->n_tokens + token] += chance;
        }
    return true;
}

static bool make_process(Arena *arena, const Options *options, Tables *t, Error *err) {
    bool own = options->transitions->type != VALUE_ARRAY || options->transitions->count > 0;
    if (own && options->process != PROCESS_AUTO)
        return bad_input(err, "task.process and task.transitions each give the process; set the "
                              "first to \"auto\", or the second to []");
    if (own) return read_transitions(arena, options->transitions, t, err);
    if (options->process == PROCESS_RRXOR)
        return make_binary(arena, RRXOR, COUNT_OF(RRXOR), t, err);
    if (options->process == PROCESS_ZERO_ONE_RANDOM)
        return make_binary(arena, ZERO_ONE_RANDOM, COUNT_OF(ZERO_ONE_RANDOM), t, err);
    return make_mess3(arena, options, t, err);
}

static bool open_task(Arena *arena, Task *task, Error *err) {
    Tables *t = arena_new(arena, Tables, 1);
    if (!t) return out_of_memory(err);
    if (!make_process(arena, task->settings.options, t, err)) return false;
    int n = t->n_states;
    for (int from = 0; from < n; from++)
        if (!settle_state(t, from, err)) return false;
    double *work = arena_new(arena, double, (size_t)(2 * n * n));
    if (!work) return out_of_memory(err);
    if (!chain_stationary(t->chain, n, work, t->stationary))
        return bad_input(err, "the process has states that never reach each other, and so no "
                              "single stationary distribution to start from; link them, or make "
                              "each group a part of a mixture");
    t->features[BELIEF] = (Feature){"belief", .width = n};
    t->features[STATE] = (Feature){"state", .width = 1, .is_category = true};
    t->features[CONSTRAINED_BELIEF] = (Feature){"constrained_belief", .width = n};
    bool any_token_anywhere = true; /* or else the constrained belief is undefined */
    for (int k = 0; k < n * t->n_tokens; k++) any_token_anywhere &= t->emissions[k] > 0;
    task->features = (FeatureList){t->features, any_token_anywhere ? N_FEATURES : STATE + 1};
    task->tables = t;
    task->knows_true_probs = true;
    return task_vocabulary(arena, task, t->n_tokens) || out_of_memory(err);
}

static void generate(const Task *task, Random *random, Sequence *row) {
    const Tables *t = task->tables;
    int n = t->n_states, n_moves = t->n_tokens * n;
    int state = draw_weighted(random, t->stationary, n, 1);
    row->length = task->n_ctx;
    for (int i = 0; i <= row->length; i++) {
        int move = draw_weighted(random, t->moves + state * n_moves, n_moves, 1);
        state = move % n;
        if (i > 0) row->targets[i - 1] = move / n;
        if (i == row->length) break;
        row->tokens[i] = move / n;
        row_set_feature(task, row, i, STATE, state);
    }
}

/* What one layer of attention can compute (Piotrowski et al. 2025), with R_z as T_z with its rows
 * normalised: r_t = pi + the sum over s <= t of (pi R_(z_s) - pi) A^(t - s). */
static void describe_constrained(const Task *task, Sequence *row) {
    const Tables *t = task->tables;
    int n = t->n_states;
    double sum[n], moved[n], weights[n], update[n];
    memset(sum, 0, sizeof sum);
    for (int i = 0; i < row->length; i++) {
        int token = row->tokens[i];
        for (int s = 0; s < n; s++)
            weights[s] = t->stationary[s] / t->emissions[s * t->n_tokens + token];
        chain_step(weights, entry(t, token, 0, 0), n, update);
        chain_step(sum, t->chain, n, moved);
        for (int s = 0; s < n; s++) {
            row_feature(task, row, i, CONSTRAINED_BELIEF)[s] = moved[s] + update[s];
            sum[s] = moved[s] + update[s] - t->stationary[s];
        }
    }
}

static void describe(const Task *task, Sequence *row) {
    const Tables *t = task->tables;
    int n = t->n_states;
    double belief[n], next[n];
    memcpy(belief, t->stationary, sizeof belief);
    for (int i = 0; i < row->length; i++) {
        double total = chain_step(belief, entry(t, row->tokens[i], 0, 0), n, next);
        for (int s = 0; s < n; s++) belief[s] = next[s] / total;
        if (row->features) memcpy(row_feature(task, row, i, BELIEF), belief, sizeof belief);
        for (int k = 0; row->true_probs && k < n * t->n_tokens; k++)
            row_probs(task, row, i)[k % t->n_tokens] += belief[k / t->n_tokens] * t->emissions[k];
    }
    if (row->features && task->features.count == N_FEATURES) describe_constrained(task, row);
}

const TaskKind HMM_TASK = {
    .name = "hmm",
    .summary = "a hidden Markov process, from its matrices or by name",
    .keys = KEYS,
    .options_size = sizeof(Options),
    .open = open_task,
    .generate = generate,
    .describe = describe,
};
