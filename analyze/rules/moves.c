#include "analyze/rules/moves.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "analyze/linalg/matrix.h"
#include "analyze/linalg/ranking.h"
#include "analyze/measure/stand_in.h"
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

static bool find_routes(Arena *arena, const Subject *subject, const bool *chosen, double notable,
                        Moves *moves, Error *err) {
    const Model *model = &subject->model;
    Trials routes, readers;
    int n_pairs = 0;
    if (!trials_create(arena, subject, notable, (3 + READERS_PER_HEAD) * model->total_heads,
                       &routes, err))
        return false;
    for (int h = 0; h < model->total_heads; h++)
        if ((!chosen || chosen[h]) && moves[h].matters.evidence != EVIDENCE_NO)
            add_routes(&routes, h, &moves[h]);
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

/* The sums are [total_heads, common tokens, d_model + 1]: over the scored destinations and the
 * sources with that token, of attention * (norm(rest + what the source would write) - norm(rest +
 * the head's mean)), and then of attention. The final norm is run afresh: a source that lengthens
 * the stream shrinks all the rest, which can outweigh what it adds. */
typedef struct {
    const Subject *subject;
    CommonTokens common, targets;
    const bool *wanted; /* [total_heads] */
    StandIns means;
} Job;

static Matrix64 sums_of(const Job *job, const double *sums, int h) {
    int width = job->subject->model.spec.d_model + 1;
    return matrix_of(sums + (ptrdiff_t)h * job->common.count * width, job->common.count, width);
}

/* A row for what each source would write, and three more. */
static void *new_room(Arena *arena, const void *context) {
    const Subject *subject = ((const Job *)context)->subject;
    return matrix_new(arena, subject->data.max_length + 3, subject->model.spec.d_model).data;
}

static void norm_of_sum(const Model *model, Matrix64 rest, Matrix64 written, Matrix64 out) {
    double scale;
    matrix_copy(out, rest);
    matrix_add(out, written, 1);
    norm_scale(model, out.data, 1, &scale);
    norm_linear(model, &model->ln_final, out.data, &scale, 1, out.data);
}

static void add_sources(const Job *job, const Visit *visit, int h) {
    const Model *model = &job->subject->model;
    const Sequence *row = &visit->row->sequence;
    const HeadCache *head = &visit->cache->heads[h];
    int n = row->length, width = model->spec.d_model, d_head = model->spec.d_head;
    Matrix64 room = matrix_of(visit->scratch, n + 3, width), sums = sums_of(job, visit->sums, h);
    Matrix64 rest = matrix_rows(room, n, 1), usual = matrix_rows(room, n + 1, 1),
             normed = matrix_rows(room, n + 2, 1);
    multiply(matrix_rows(room, 0, n), matrix_of(head->v, n, d_head),
             matrix_of(model->heads[h].W_O, d_head, width));
    for (ptrdiff_t d = 0; d < n; d++) {
        if (row->targets[d] == UNSCORED) continue;
        matrix_copy(rest,
                    matrix_of(visit->cache->resids[model->spec.n_layers].x + d * width, 1, width));
        matrix_add(rest, matrix_of(head->result + d * width, 1, width), -1);
        norm_of_sum(model, rest,
                    matrix_of(job->means.fixed[WRITER_HEADS + h] + d * width, 1, width), usual);
        for (int s = 0; s < n; s++) {
            int place = job->common.place[row->tokens[s]];
            double attention = head->pattern[d * n + s];
            if (place < 0 || attention == 0) continue;
            norm_of_sum(model, rest, matrix_rows(room, s, 1), normed);
            matrix_add(normed, usual, -1);
            matrix_add(matrix_block(sums, place, 0, 1, width), normed, attention);
            AT(sums, place, width) += attention;
        }
    }
}

static void add_heads(void *context, const Visit *visit) {
    const Job *job = context;
    for (int h = 0; h < job->subject->model.total_heads; h++)
        if (job->wanted[h]) add_sources(job, visit, h);
}

/* [common tokens, d_vocab_out]: what attending to each adds to the logits, less what attending to
 * the average token would, and less each row's mean. A token that gets no attention has no effect.
 */
static Matrix64 logits_by_source(Arena *arena, const Model *model, Matrix64 sums) {
    int width = model->spec.d_model, n_attended = 0;
    Matrix64 gained = matrix_clone(arena, matrix_cols(sums, 0, width));
    Matrix64 average = matrix_new(arena, 1, width);
    for (int t = 0; average.data && t < gained.rows; t++) {
        if (AT(sums, t, width) < DBL_MIN) continue;
        matrix_scale(matrix_rows(gained, t, 1), 1 / AT(sums, t, width));
        matrix_add(average, matrix_rows(gained, t, 1), 1);
        n_attended++;
    }
    for (int t = 0; n_attended && t < gained.rows; t++)
        matrix_add(matrix_rows(gained, t, 1), average, -1.0 / n_attended);
    Matrix64 logits =
        matrix_product(arena, gained, matrix_of(model->W_U, width, model->spec.d_vocab_out));
    centre_rows(logits);
    return logits;
}

static bool is_same_token(const Model *model, int token, int output) {
    if (!model->token_names || !model->output_names) return token == output;
    return strcmp(model->token_names[token], model->output_names[output]) == 0;
}

/* An output that is never right has a logit that nothing constrains, so it is passed over. */
static int most_raised(const Job *job, int source, const double *logits) {
    const Model *model = &job->subject->model;
    int top = job->targets.ids[0];
    for (int o = 0; o < model->spec.d_vocab_out; o++)
        if (logits[o] > logits[top] &&
            (job->targets.counts[o] > 0 || is_same_token(model, job->common.ids[source], o)))
            top = o;
    return top;
}

/* A source counts by its attention times the square of the most that it moves a logit. */
static void name_movement(Arena *arena, const Job *job, Matrix64 sums, Moves *moves) {
    const Model *model = &job->subject->model;
    Matrix64 logits = logits_by_source(arena, model, sums);
    Ranking strongest = ranking_new(arena, GIST_SIZE);
    double own[2] = {0}, all[2] = {0}; /* raised, and lowered */
    for (int side = 0; side < 2; side++) {
        for (int t = 0; t < logits.rows; t++) {
            int top = most_raised(job, t, &AT(logits, t, 0));
            double strength = AT(sums, t, sums.cols - 1) * pow(fmax(AT(logits, t, top), 0), 2);
            own[side] += strength * is_same_token(model, job->common.ids[t], top);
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
        only_own &= is_same_token(model, at->at[0], at->at[1]);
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

static bool find_movements(Arena *arena, const Subject *subject, const bool *chosen, Moves *moves,
                           Error *err) {
    const Model *model = &subject->model;
    bool *wanted = arena_new(arena, bool, (size_t)model->total_heads);
    Job job = {subject, .wanted = wanted};
    if (!common_tokens_find(arena, subject, false, &job.common, err) ||
        !common_tokens_find(arena, subject, true, &job.targets, err) ||
        !stand_ins_create(arena, subject, &(Ablation){.with = ABLATE_MEAN}, &job.means, err))
        return false;
    /* Where others cover for a head, no cut shows its routes. In the last layer it has just one. */
    for (int h = 0; h < model->total_heads; h++)
        if (!chosen || chosen[h])
            wanted[h] = is_yes(moves[h].matters)
                            ? moves[h].to_logits && moves[h].from_tokens
                            : model->heads[h].layer + 1 == model->spec.n_layers;
    RowLoop loop = {add_heads, &job, .new_scratch = new_room,
                    .sums_size = sizeof(double) * (size_t)model->total_heads *
                                 (size_t)job.common.count * ((size_t)model->spec.d_model + 1),
                    .omit = OMIT_LOGITS | OMIT_SCORES};
    loop.sums = arena_alloc(arena, 1, loop.sums_size);
    bool ok = arena_ok(arena, err) && for_each_row(subject, &subject->data, &loop, err);
    for (int h = 0; ok && h < model->total_heads; h++) {
        Arena scratch = {0};
        if (wanted[h]) name_movement(&scratch, &job, sums_of(&job, loop.sums, h), &moves[h]);
        ok = arena_ok(&scratch, err);
        arena_free(&scratch);
    }
    return ok;
}

bool moves_measure(Arena *arena, const Subject *subject, const bool *chosen, double notable,
                   Moves *moves, Error *err) {
    const Model *model = &subject->model;
    Arena scratch = {0};
    Effect *wholes = arena_new(&scratch, Effect, (size_t)model->total_heads);
    bool ok = arena_ok(&scratch, err) && ablate_each_head(subject, ABLATE_MEAN, wholes, err);
    for (int h = 0; ok && h < model->total_heads; h++)
        moves[h] = (Moves){wholes[h], judge_above(effect_change(&wholes[h]), notable),
                           .readers = arena_new(arena, bool, (size_t)logits_reader(model))};
    ok = ok && arena_ok(arena, err) &&
         find_routes(&scratch, subject, chosen, notable, moves, err) &&
         find_movements(&scratch, subject, chosen, moves, err);
    arena_free(&scratch);
    return ok;
}
