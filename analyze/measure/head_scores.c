#include "analyze/measure/head_scores.h"

#include <math.h>
#include <string.h>

#include "analyze/linalg/matrix.h"
#include "analyze/linalg/vector.h"
#include "common/base/random.h"

const char *const ROLE_NAMES[N_ROLES] = {
    "previous_token", "induction", "duplicate_token", "self", "first_token", "uniform", "none"};

enum {
    PROBE_ROWS = 128,
    PROBE_TOKENS = 8192,
    MOST_PROBE_TOKENS = 1 << 22,
    ROWS_TO_SHOW_FIXED_LAGS = 16
};

typedef struct {
    Tally score[N_HEAD_SCORES], entropy;
} HeadSums;

/* Views of one block of sums. */
typedef struct {
    HeadSums *heads; /* [total_heads + n_even]: the last attend evenly */
    Tally *by_lag;   /* [total_heads, max_length] */
    double *matches; /* [max_length, max_length]: the rows in which j < i holds i's token */
    Tally *loss;
} Sums;

typedef struct {
    const Model *model;
    size_t total_heads, max_length;
    size_t n_even; /* one for each layer, if their masks may differ */
    int64_t n_rows, loss_rows;
    bool shuffled;
    double *scratch; /* [threads, 2, max_length] */
} Job;

static size_t sums_size(const Job *job) {
    size_t n = job->total_heads, length = job->max_length;
    return (n + job->n_even) * sizeof(HeadSums) + sizeof(Tally) +
           (n * sizeof(Tally) + length * sizeof(double)) * length;
}

static Sums view_sums(const Job *job, HeadSums *block) {
    Tally *by_lag = (Tally *)(block + job->total_heads + job->n_even);
    Tally *loss = by_lag + job->total_heads * job->max_length;
    return (Sums){block, by_lag, (double *)(loss + 1), loss};
}

typedef struct {
    double sum[N_HEAD_SCORES], entropy;
    double queries, later, repeats; /* all; those after position 0; those with an earlier copy */
} RowSums;

/* Adds query i, whose attention is a[0 .. end - 1], among `n_seen` sources. */
static void add_query(RowSums *row, const int *earlier, int i, const double *a, int end,
                      int n_seen) {
    double even = 1.0 / n_seen;
    row->sum[ROLE_UNIFORM] += vectors()->sum_below(a, even, end);
    row->entropy += vectors()->entropy(a, end);
    bool repeated = false;
    for (int j = earlier[i]; j >= 0; j = earlier[j]) {
        if (j >= end) continue;
        row->sum[ROLE_DUPLICATE_TOKEN] += a[j];
        row->sum[ROLE_INDUCTION] += a[j + 1];
        repeated = true;
    }
    row->sum[ROLE_PREVIOUS_TOKEN] += i > 0 ? a[i - 1] : 0;
    row->sum[ROLE_SELF] += a[i];
    row->sum[ROLE_FIRST_TOKEN] += a[0];
    row->queries += 1;
    row->later += i > 0;
    row->repeats += repeated;
}

static bool matches_tokens(int role) {
    return role == ROLE_INDUCTION || role == ROLE_DUPLICATE_TOKEN;
}

static void add_head(const Job *job, const Visit *visit, size_t h) {
    const Sequence *sequence = &visit->row->sequence;
    Sums sums = view_sums(job, visit->sums);
    double *uniform = job->scratch + 2 * (size_t)visit->thread * job->max_length;
    double *by_lag = memset(uniform + job->max_length, 0, job->max_length * sizeof(double));
    RowSums row = {0};
    size_t layer = h < job->total_heads ? (size_t)job->model->heads[h].layer : h - job->total_heads;
    Mask mask = job->model->masks[layer];
    int first = !mask.sees_future; /* or else position 0 has no choice */
    for (int i = first; i < sequence->length; i++) {
        if (!visit->row->counts[i]) continue;
        int end = mask_end(mask, i, sequence->length),
            n_seen = mask_count(mask, i, sequence->length);
        if (h < job->total_heads) {
            const double *a = visit->cache->heads[h].pattern + (size_t)i * (size_t)sequence->length;
            double *lags = by_lag + sequence->length - 1 - i; /* the longest lag comes first */
            vectors()->mix(lags, 1, lags, 1, a, i + 1);
            add_query(&row, visit->scratch, i, a, end, n_seen);
        } else {
            for (int j = 0; j < end; j++) uniform[j] = mask_shows(mask, i, j) ? 1.0 / n_seen : 0;
            add_query(&row, visit->scratch, i, uniform, end, n_seen);
        }
    }
    for (int r = 0; r < N_HEAD_SCORES; r++)
        tally_add(&sums.heads[h].score[r], row.sum[r],
                  matches_tokens(r)          ? row.repeats
                  : r == ROLE_PREVIOUS_TOKEN ? row.later
                                             : row.queries);
    tally_add(&sums.heads[h].entropy, row.entropy, row.queries);
    for (int lag = 0; h < job->total_heads && lag < sequence->length; lag++) {
        tally_add(&sums.by_lag[h * job->max_length + (size_t)lag],
                  by_lag[sequence->length - 1 - lag], row.queries);
        row.queries -= lag >= first && visit->row->counts[lag]; /* it reaches no further back */
    }
}

/* For each position, the last before it with the same token, or -1. */
static void *new_scratch(Arena *arena, const void *context) {
    return arena_new(arena, int, ((const Job *)context)->max_length);
}

static void add_row(void *context, const Visit *visit) {
    const Job *job = context;
    const Sequence *sequence = &visit->row->sequence;
    int *earlier = visit->scratch;
    for (int i = 0; i < sequence->length; i++) {
        earlier[i] = i - 1;
        while (earlier[i] >= 0 && sequence->tokens[earlier[i]] != sequence->tokens[i]) earlier[i]--;
    }
    for (size_t h = 0; h < job->total_heads + job->n_even; h++) add_head(job, visit, h);
    if (visit->index < job->loss_rows)
        tally_add(view_sums(job, visit->sums).loss, row_loss(visit->row, visit->readout),
                  row_scored(visit->row));
    double *matches = view_sums(job, visit->sums).matches;
    for (int i = 0; i < sequence->length; i++, matches += job->max_length)
        for (int j = 0; visit->row->counts[i] && j < i; j++)
            matches[j] += sequence->tokens[j] == sequence->tokens[i];
}

/* The best induction or duplicate-token score of any head that looks at one fixed place from each
 * position. NaN if no token repeats. In shuffled rows all places but the first are alike, so their
 * mean stands for each: the luckiest would be too high. */
static double positional_ceiling(const Job *job, Sums sums) {
    double best = 0, repeats = sums.heads[job->total_heads].score[ROLE_INDUCTION].count;
    for (size_t i = 1; i < job->max_length; i++) {
        const double *matches = sums.matches + i * job->max_length;
        best += job->shuffled && i > 1
                    ? fmax(matches[0], vectors()->sum(matches + 1, (int)i - 1) / (double)(i - 1))
                    : matches[arg_max(matches, (int)i)];
    }
    return repeats > 0 ? best / repeats : NAN;
}

/* A single input is described as it is: there is no sample, and so no noise. */
static Judgement judge(Estimate estimate, double bar, int64_t n_rows) {
    if (n_rows > 1) return judge_above_among(estimate, bar, (double)n_rows);
    return (Judgement){estimate.mean > bar ? EVIDENCE_YES : EVIDENCE_NO, 0};
}

static HeadScores read_scores(const Job *job, Sums sums, size_t h) {
    size_t even = job->total_heads + (size_t)job->model->heads[h].layer % job->n_even;
    const HeadSums *head = &sums.heads[h], *uniform = &sums.heads[even];
    const Tally *by_lag = sums.by_lag + h * job->max_length;
    HeadScores scores = {.entropy = tally_mean(&head->entropy),
                         .entropy_error = tally_error(&head->entropy),
                         .ceiling = positional_ceiling(job, sums)};
    for (int lag = 1; lag < (int)job->max_length; lag++)
        if (by_lag[lag].sum > by_lag[scores.lag].sum) scores.lag = lag;
    scores.lag_attention = tally_mean(&by_lag[scores.lag]);
    scores.looks_back = judge(tally_estimate(&by_lag[scores.lag]), LOOKS_BACK, job->n_rows);
    for (int r = 0; r < N_HEAD_SCORES; r++) {
        scores.score[r] = tally_mean(&head->score[r]);
        scores.error[r] = tally_error(&head->score[r]);
        scores.rows[r] = head->score[r].rows;
        scores.n_rows[r] = job->n_rows;
        scores.chance[r] = tally_mean(&uniform->score[r]);
    }
    return scores;
}

/* `data` is the subject's own, or its rows shuffled. */
static bool score_on(Arena *arena, const Subject *subject, const Data *data, int64_t loss_rows,
                     HeadScores *scores, Tally *loss, Error *err) {
    const Model *model = &subject->model;
    Job job = {model,
               (size_t)model->total_heads,
               (size_t)data->max_length,
               .n_even = model_is_causal(model) ? (size_t)(model->total_heads > 0)
                                                : (size_t)model->spec.n_layers,
               .n_rows = data->n_rows,
               .loss_rows = loss_rows,
               .shuffled = data != &subject->data};
    RowLoop loop = {.visit = add_row,
                    .context = &job,
                    .sums_size = sums_size(&job),
                    .new_scratch = new_scratch,
                    .omit = KEEP_PATTERNS,
                    .reads_logits = loss_rows > 0};
    job.scratch =
        arena_new(arena, double, 2 * (size_t)pool_threads(subject->pool) * job.max_length);
    loop.sums = arena_alloc(arena, 1, loop.sums_size);
    if (!arena_ok(arena, err) || !for_each_row(subject, data, &loop, err)) return false;
    for (size_t h = 0; h < job.total_heads; h++)
        scores[h] = read_scores(&job, view_sums(&job, loop.sums), h);
    if (loss) *loss = *view_sums(&job, loop.sums).loss;
    return true;
}

/* Up to the last token that repeats an earlier one, and at least 1. */
static int length_with_repeats(const int32_t *tokens, int length) {
    for (; length > 1; length--)
        for (int j = 0; j < length - 1; j++)
            if (tokens[j] == tokens[length - 1]) return length;
    return length;
}

/* The data's rows with all but their first tokens shuffled: the same repeats, at varying lags. Only
 * repeats are scored on them, so a causal model is spared what follows the last. */
static bool make_probe(Arena *arena, const Data *data, bool causal, Dataset *probe, Error *err) {
    size_t n_rows = PROBE_ROWS, length = (size_t)data->max_length;
    while (n_rows > ROWS_TO_SHOW_FIXED_LAGS && n_rows * length > PROBE_TOKENS) n_rows /= 2;
    /* More rows of data must be able to settle a role. */
    n_rows = (size_t)fmax((double)n_rows,
                          fmin((double)data->n_rows, (double)MOST_PROBE_TOKENS / (double)length));
    size_t room = n_rows * length;
    *probe = (Dataset){.n_rows = n_rows,
                       .starts = arena_new(arena, size_t, n_rows + 1),
                       .tokens = arena_new(arena, int32_t, room),
                       .targets = arena_new(arena, int32_t, room),
                       .longest = data->max_length};
    Row row = data_new_row(arena, data, false);
    if (!arena_ok(arena, err)) return false;
    for (size_t r = 0; r < n_rows; r++) {
        Random random = random_stream(0, RANDOM_ANALYSIS, 1, r);
        int32_t *tokens = probe->tokens + probe->n_tokens;
        data_row(data, (int64_t)r % data->n_rows, &row);
        for (int i = 0; i < row.sequence.length; i++) {
            int j = i > 0 ? 1 + random_below(&random, i) : 0;
            tokens[i] = tokens[j];
            tokens[j] = row.sequence.tokens[i];
        }
        int kept = causal ? length_with_repeats(tokens, row.sequence.length) : row.sequence.length;
        probe->starts[r + 1] = probe->n_tokens += (size_t)kept;
    }
    return true;
}

static void take_token_scores(HeadScores *to, const HeadScores *from) {
    for (int r = 0; r < N_HEAD_SCORES; r++) {
        if (!matches_tokens(r)) continue;
        to->score[r] = from->score[r];
        to->error[r] = from->error[r];
        to->rows[r] = from->rows[r];
        to->n_rows[r] = from->n_rows[r];
        to->chance[r] = from->chance[r];
    }
    to->ceiling = from->ceiling;
    to->shuffled = true;
}

/* The score that a role takes; NaN where no query qualifies. */
static double bar_of(const HeadScores *scores, Role role) {
    if (role == ROLE_UNIFORM) return UNIFORM_SCORE;
    double bar = scores->chance[role] + ROLE_SHARE * (1 - scores->chance[role]);
    return matches_tokens((int)role) ? fmax(bar, scores->ceiling + BEYOND_POSITIONS) : bar;
}

/* Settled roles come before open ones, and those before misses. Among roles that reach their bars,
 * matching tokens comes first, since such a head often rests on one place when there is no match,
 * and even attention comes last. Otherwise the further past its bar, the better. */
static double precedence(Role role, Evidence evidence, double past_bar) {
    int settled = evidence == EVIDENCE_YES ? 2 : evidence == EVIDENCE_TOO_LITTLE;
    int kind = past_bar <= 0 || role == ROLE_UNIFORM ? 0 : 1 + matches_tokens((int)role);
    return 16 * settled + 4 * kind + past_bar;
}

static void choose_role(const HeadScores *judged, bool one_input, HeadScores *scores) {
    double best = -INFINITY;
    scores->candidate = ROLE_NONE;
    scores->evidence = (Judgement){EVIDENCE_TOO_LITTLE, 0};
    scores->candidate_score = scores->bar = NAN;
    for (Role role = 0; role < ROLE_NONE; role++) {
        Estimate score = {judged->score[role], judged->error[role], judged->rows[role]};
        double bar = bar_of(judged, role);
        Judgement evidence = judge(score, bar, one_input ? 1 : judged->n_rows[role]);
        double rank = precedence(role, evidence.evidence, score.mean - bar);
        if (!(rank > best && bar < 1)) continue;
        best = rank;
        scores->candidate = role;
        scores->evidence = evidence;
        scores->candidate_score = score.mean;
        scores->bar = bar;
    }
    scores->role = is_yes(scores->evidence) ? scores->candidate : ROLE_NONE;
}

static bool measure(Arena *arena, const Subject *subject, int64_t loss_rows, HeadScores *scores,
                    Tally *loss, Error *err) {
    int total_heads = subject->model.total_heads;
    if (!score_on(arena, subject, &subject->data, loss_rows, scores, loss, err)) return false;
    HeadScores *probed = NULL;
    if (total_heads > 0 && scores[0].ceiling > FIXED_PLACES) {
        Dataset rows;
        probed = arena_new(arena, HeadScores, (size_t)total_heads);
        if (!make_probe(arena, &subject->data, model_is_causal(&subject->model), &rows, err))
            return false;
        Data probe = data_of_dataset(&rows);
        if (!score_on(arena, subject, &probe, 0, probed, NULL, err)) return false;
    }
    for (int h = 0; h < total_heads; h++) {
        HeadScores judged = scores[h];
        if (probed) take_token_scores(&judged, &probed[h]);
        /* A few rows are scored as they are: the user is asking about those very inputs. */
        if (subject->data.n_rows >= ROWS_TO_SHOW_FIXED_LAGS) scores[h] = judged;
        choose_role(&judged, subject->data.n_rows == 1, &scores[h]);
    }
    return true;
}

bool head_scores_with_loss(const Subject *subject, int64_t loss_rows, HeadScores *scores,
                           Tally *loss, Error *err) {
    Arena scratch = {0};
    bool ok = measure(&scratch, subject, loss_rows, scores, loss, err);
    arena_free(&scratch);
    return ok;
}

bool head_scores_measure(const Subject *subject, HeadScores *scores, Error *err) {
    return subject->model.total_heads == 0 || head_scores_with_loss(subject, 0, scores, NULL, err);
}

typedef struct {
    const int *lags;
    const Model *model;
} LagJob;

static void add_lags(void *context, const Visit *visit) {
    const LagJob *job = context;
    int length = visit->row->sequence.length;
    for (int h = 0; h < job->model->total_heads; h++) {
        int first = !head_mask(job->model, h, length).sees_future;
        Matrix64 pattern = matrix_of(visit->cache->heads[h].pattern, length, length);
        double sum = 0, queries = 0;
        for (int i = job->lags[h] > 0 ? job->lags[h] : first;
             i < length && i - job->lags[h] < length; i++) {
            if (!visit->row->counts[i]) continue;
            sum += AT(pattern, i, i - job->lags[h]);
            queries++;
        }
        tally_add((Tally *)visit->sums + h, sum, queries);
    }
}

bool lag_attention_measure(const Subject *subject, const int *lags, Estimate *attention,
                           Error *err) {
    Arena scratch = {0};
    LagJob job = {lags, &subject->model};
    int total_heads = subject->model.total_heads;
    Tally *sums = arena_new(&scratch, Tally, (size_t)total_heads);
    RowLoop loop = {.visit = add_lags,
                    .context = &job,
                    .sums = sums,
                    .sums_size = (size_t)total_heads * sizeof *sums,
                    .omit = KEEP_PATTERNS};
    bool ok = arena_ok(&scratch, err) && for_each_row(subject, &subject->data, &loop, err);
    for (int h = 0; ok && h < total_heads; h++) attention[h] = tally_estimate(&sums[h]);
    arena_free(&scratch);
    return ok;
}
