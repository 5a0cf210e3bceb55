#include "analyze/rules/moves.h"

#include <math.h>
#include <string.h>

#include "analyze/linalg/matrix.h"
#include "analyze/linalg/ranking.h"
#include "analyze/rules/common_tokens.h"

const char *const MOVEMENT_NAMES[] = {NULL, "copies", "copies_some", "suppresses", "maps"};

/* ---- Routes ---- */

/* Sets of edges to cut, each with the flag that says whether it proved notable. */
typedef struct {
    const Subject *subject;
    double notable;
    bool *cuts;
    bool **verdicts;
    const Effect **wholes; /* of which each must be a share, or NULL */
    Effect *effects;
    int count;
} Trials;

static bool trials_create(Arena *arena, const Subject *subject, double notable, int most,
                          Trials *trials, Error *err) {
    *trials = (Trials){subject, notable, .verdicts = arena_new(arena, bool *, (size_t)most),
                       .wholes = arena_alloc(arena, (size_t)most, sizeof(Effect *)),
                       .effects = arena_new(arena, Effect, (size_t)most)};
    trials->cuts = ablation_new_cuts(arena, &subject->model, most, err);
    return trials->cuts != NULL;
}

static bool *add_trial(Trials *trials, bool *verdict, const Effect *whole) {
    trials->verdicts[trials->count] = verdict;
    trials->wholes[trials->count] = whole;
    return trials->cuts + (size_t)trials->count++ * edge_set_size(&trials->subject->model);
}

static void cut_edge(const Model *model, bool *cut, Edge edge) {
    if (edge_exists(model, edge)) cut[edge_place(model, edge)] = true;
}

static bool run_trials(const Trials *trials, Error *err) {
    Ablation ablation = {.with = ABLATE_MEAN, .n_trials = trials->count, .cuts = trials->cuts};
    if (trials->count && !ablation_measure(trials->subject, &ablation, trials->effects, err))
        return false;
    for (int t = 0; t < trials->count; t++)
        *trials->verdicts[t] =
            is_yes(judge_above(effect_change(&trials->effects[t]), trials->notable)) &&
            (!trials->wholes[t] ||
             trials->effects[t].change >= ROUTE_SHARE * trials->wholes[t]->change);
    return true;
}

static void add_routes(Trials *trials, int h, Moves *moves) {
    const Model *model = &trials->subject->model;
    int layer = model->heads[h].layer;
    bool is_last = layer + 1 == model->spec.n_layers;
    moves->to_logits = is_last;
    cut_edge(model, add_trial(trials, &moves->from_tokens, &moves->whole),
             (Edge){WRITER_TOKENS, READERS_PER_HEAD * h + INTO_V});
    bool *cut = layer > 0 ? add_trial(trials, &moves->from_heads, &moves->whole) : NULL;
    for (int from = 0; cut && from < h; from++) cut_edge(model, cut, edge_between(from, h, INTO_V));
    if (is_last) return;
    cut_edge(model, add_trial(trials, &moves->to_logits, &moves->whole),
             (Edge){WRITER_HEADS + h, logits_reader(model)});
    for (int into = 0; into < READERS_PER_HEAD; into++) {
        cut = add_trial(trials, &moves->to_later[into], &moves->whole);
        for (int to = h + 1; to < model->total_heads; to++)
            cut_edge(model, cut, edge_between(h, to, into));
    }
}

static bool find_routes(Arena *arena, const Subject *subject, double notable, Moves *moves,
                        Error *err) {
    const Model *model = &subject->model;
    Trials routes, readers;
    int n_pairs = 0;
    if (!trials_create(arena, subject, notable, (3 + READERS_PER_HEAD) * model->total_heads,
                       &routes, err))
        return false;
    for (int h = 0; h < model->total_heads; h++)
        if (moves[h].matters.evidence != EVIDENCE_NO) add_routes(&routes, h, &moves[h]);
    if (!run_trials(&routes, err)) return false;
    for (int h = 0; h < model->total_heads; h++)
        for (int into = 0; into < READERS_PER_HEAD; into++)
            n_pairs += moves[h].to_later[into] * (model->total_heads - h);
    if (!trials_create(arena, subject, notable, n_pairs, &readers, err)) return false;
    for (int h = 0; h < model->total_heads; h++)
        for (Edge edge = {WRITER_HEADS + h, 0}; edge.reader < logits_reader(model); edge.reader++)
            if (moves[h].to_later[edge.reader % READERS_PER_HEAD] && edge_exists(model, edge) &&
                moves[edge.reader / READERS_PER_HEAD].matters.evidence != EVIDENCE_NO)
                cut_edge(model, add_trial(&readers, &moves[h].readers[edge.reader], NULL), edge);
    return run_trials(&readers, err);
}

bool find_steering_heads(const Subject *subject, double notable, int h, bool *needed, Error *err) {
    const Model *model = &subject->model;
    Arena scratch = {0};
    Trials trials;
    bool ok = trials_create(&scratch, subject, notable, h, &trials, err);
    for (int from = 0; ok && model->heads[from].layer < model->heads[h].layer; from++) {
        bool *cut = add_trial(&trials, &needed[from], NULL);
        cut_edge(model, cut, edge_between(from, h, INTO_Q));
        cut_edge(model, cut, edge_between(from, h, INTO_K));
    }
    ok = ok && run_trials(&trials, err);
    arena_free(&scratch);
    return ok;
}

/* ---- What a source does to the logits ---- */

/* The sums are [total_heads, common tokens, d_head + 1]: over the scored destinations and the
 * sources with that token, of attention * value / the final norm's scale, and then of attention. */
typedef struct {
    const Model *model;
    CommonTokens common, targets;
} Job;

static Matrix64 sums_of(const Job *job, const double *sums, int h) {
    int width = job->model->spec.d_head + 1;
    return matrix_of(sums + (ptrdiff_t)h * job->common.count * width, job->common.count, width);
}

static void add_values(void *context, const Visit *visit) {
    const Job *job = context;
    const Sequence *row = &visit->row->sequence;
    const double *scale = visit->cache->resids[job->model->spec.n_layers].scale;
    int n = row->length, d_head = job->model->spec.d_head;
    for (int h = 0; h < job->model->total_heads; h++) {
        Matrix64 sums = sums_of(job, visit->sums, h),
                 v = matrix_of(visit->cache->heads[h].v, n, d_head);
        Matrix64 pattern = matrix_of(visit->cache->heads[h].pattern, n, n);
        for (int s = 0; s < n; s++) {
            int place = job->common.place[row->tokens[s]];
            if (place < 0) continue;
            double reach = 0;
            for (int d = 0; d < n; d++) {
                if (row->targets[d] == UNSCORED) continue;
                reach += AT(pattern, d, s) / scale[d];
                AT(sums, place, d_head) += AT(pattern, d, s);
            }
            matrix_add(matrix_block(sums, place, 0, 1, d_head), matrix_rows(v, s, 1), reach);
        }
    }
}

/* [common tokens, d_vocab_out]: what a unit of attention to each adds to the logits, less what one
 * to the average token would, and less each row's mean. */
static Matrix64 logits_by_source(Arena *arena, const Model *model, int h, Matrix64 sums) {
    const ModelSpec *spec = &model->spec;
    Matrix64 values = matrix_clone(arena, matrix_cols(sums, 0, spec->d_head));
    Matrix64 ones = matrix_new(arena, 1, sums.rows);
    matrix_fill(ones, 1);
    for (int t = 0; t < values.rows; t++)
        matrix_scale(matrix_rows(values, t, 1), 1 / fmax(AT(sums, t, spec->d_head), 1e-300));
    Matrix64 written =
        matrix_product(arena, values, matrix_of(model->heads[h].W_O, spec->d_head, spec->d_model));
    if (!arena->failed)
        norm_linear(model, &model->ln_final, written.data, ones.data, written.rows, written.data);
    Matrix64 logits =
        matrix_product(arena, written, matrix_of(model->W_U, spec->d_model, spec->d_vocab_out));
    centre_rows(transposed(logits));
    centre_rows(logits);
    return logits;
}

static bool is_same_token(const Model *model, int token, int output) {
    if (!model->token_names || !model->output_names) return token == output;
    return strcmp(model->token_names[token], model->output_names[output]) == 0;
}

/* An output that is never right has a logit that nothing constrains, so it is passed over. */
static int most_raised(const Job *job, int source, const double *logits) {
    int top = job->targets.ids[0];
    for (int o = 0; o < job->model->spec.d_vocab_out; o++)
        if (logits[o] > logits[top] &&
            (job->targets.counts[o] > 0 || is_same_token(job->model, job->common.ids[source], o)))
            top = o;
    return top;
}

/* A source counts by its attention times the square of the most that it moves a logit. */
static void name_movement(Arena *arena, const Job *job, int h, Matrix64 sums, Moves *moves) {
    Matrix64 logits = logits_by_source(arena, job->model, h, sums);
    Ranking strongest = ranking_new(arena, GIST_SIZE);
    double own[2] = {0}, all[2] = {0}; /* raised, and lowered */
    for (int side = 0; side < 2; side++) {
        for (int t = 0; t < logits.rows; t++) {
            int top = most_raised(job, t, &AT(logits, t, 0));
            double strength = AT(sums, t, sums.cols - 1) * pow(fmax(AT(logits, t, top), 0), 2);
            own[side] += strength * is_same_token(job->model, job->common.ids[t], top);
            all[side] += strength;
            if (side == 0 && strength > 0 && job->targets.counts[top] > 0)
                ranking_offer(&strongest, (Ranked){strength, {job->common.ids[t], top}});
        }
        matrix_scale(logits, -1);
    }
    ranking_settle(&strongest);
    bool only_own = true;
    for (const Ranked *at = strongest.items; at < strongest.items + strongest.count; at++) {
        if (at->value < ROUTE_SHARE * strongest.items->value) break;
        moves->gist[moves->n_gist++] = (Mapping){at->at[0], at->at[1]};
        only_own &= is_same_token(job->model, at->at[0], at->at[1]);
    }
    if (moves->n_gist == 0) return;
    /* A table may lower its source too, so to suppress is to do little else. */
    if (own[1] >= MOVES_OWN * (all[0] + all[1]))
        moves->movement = MOVES_SUPPRESS;
    else if (own[0] >= MOVES_OWN * all[0])
        moves->movement = MOVES_COPY;
    else if (moves->from_tokens)
        moves->movement = only_own ? MOVES_COPY_SOME : MOVES_MAP;
}

static bool find_movements(Arena *arena, const Subject *subject, Moves *moves, Error *err) {
    const Model *model = &subject->model;
    Job job = {.model = model};
    if (!common_tokens_find(arena, subject, false, &job.common, err) ||
        !common_tokens_find(arena, subject, true, &job.targets, err))
        return false;
    RowLoop loop = {add_values, &job,
                    .sums_size = sizeof(double) * (size_t)model->total_heads *
                                 (size_t)job.common.count * ((size_t)model->spec.d_head + 1)};
    loop.sums = arena_alloc(arena, 1, loop.sums_size);
    bool ok = arena_ok(arena, err) && for_each_row(subject, &subject->data, &loop, err);
    for (int h = 0; ok && h < model->total_heads; h++) {
        Arena scratch = {0};
        /* Where others cover for a head, no cut shows its routes. In the last layer it has just
         * one. */
        bool is_last = model->heads[h].layer + 1 == model->spec.n_layers;
        if (is_yes(moves[h].matters) ? moves[h].to_logits && moves[h].from_tokens : is_last)
            name_movement(&scratch, &job, h, sums_of(&job, loop.sums, h), &moves[h]);
        ok = arena_ok(&scratch, err);
        arena_free(&scratch);
    }
    return ok;
}

bool moves_measure(Arena *arena, const Subject *subject, double notable, Moves *moves, Error *err) {
    const Model *model = &subject->model;
    Arena scratch = {0};
    Effect *wholes = arena_new(&scratch, Effect, (size_t)model->total_heads);
    bool ok = arena_ok(&scratch, err) && ablate_each_head(subject, ABLATE_MEAN, wholes, err);
    for (int h = 0; ok && h < model->total_heads; h++)
        moves[h] = (Moves){wholes[h], judge_above(effect_change(&wholes[h]), notable),
                           .readers = arena_new(arena, bool, (size_t)logits_reader(model))};
    ok = ok && arena_ok(arena, err) && find_routes(&scratch, subject, notable, moves, err) &&
         find_movements(&scratch, subject, moves, err);
    arena_free(&scratch);
    return ok;
}
