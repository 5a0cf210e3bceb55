#include "analyze/explain/explanation.h"

#include <math.h>
#include <string.h>

#include "analyze/circuit/copying.h"
#include "analyze/explain/search.h"
#include "analyze/linalg/ranking.h"
#include "analyze/measure/attribution.h"
#include "analyze/measure/stand_in.h"
#include "analyze/rules/cost.h"

enum { MOST_SEARCH_ROWS = 256, CURVE_POINTS = 16, ALWAYS_COMPACT = 24, GRADIENT_STEPS = 4 };

/* In a large model, the search and each edge's cut take fewer rows, and only some heads get rules.
 */
enum { MOST_EDGE_ROWS = 1 << 15, LEAST_ROWS_AN_EDGE = 32, FEW_HEADS = 16, RULES_OF_MANY = 8 };

/* The default threshold, in nats; or as a share of the model's gain, where that is under 1. */
static const double THRESHOLD = 0.03;
/* Many small cuts add up. By default the search stops before its rows give less than this. */
static const double SOUGHT_FAITHFULNESS = 0.92;
/* A logit difference has no scale of its own, so its threshold is this share of the model's gain.
 */
static const double LOGIT_THRESHOLD = 0.01;

static bool is_large(const Model *model) {
    return model->total_heads > FEW_HEADS;
}

/* ---- Finding a circuit ---- */

static bool search(Arena *arena, const Subject *rows, Explanation *found, Pruning *pruning,
                   Error *err) {
    Learning learning;
    Effect floor;
    CriterionKind kind = found->criterion.kind;
    if (kind == CRITERION_LOSS ? !learning_measure(arena, rows, &learning, err)
                               : !measure_floor(arena, rows, found->criterion, &floor, err))
        return false;
    double gain = kind == CRITERION_LOSS ? learning.gain.mean : floor.change,
           least = fmax(gain, LEAST_GAIN);
    bool by_default = isnan(found->threshold);
    if (by_default)
        found->threshold = kind == CRITERION_LOGIT_DIFFERENCE ? LOGIT_THRESHOLD * least
                                                              : THRESHOLD * fmin(1, least);
    double sought = (kind == CRITERION_LOSS ? learning.full_loss : floor.baseline_cost) +
                    (1 - SOUGHT_FAITHFULNESS) * gain;
    found->attributions = arena_new(arena, double, edge_set_size(&rows->model));
    PruningRequest request = {found->criterion, found->threshold, by_default ? sought : INFINITY,
                              found->attributions};
    return arena_ok(arena, err) &&
           attribute_edges(rows, found->criterion, GRADIENT_STEPS, found->attributions, err) &&
           prune_edges(arena, rows, request, pruning, err);
}

/* ---- Testing it ---- */

/* Each of the circuit's edges cut from it, and the circuit cut from the model. */
static bool test_edges(Arena *arena, const Subject *test, const Pruning *pruning,
                       Explanation *found, Error *err) {
    const Model *model = &test->model;
    size_t size = edge_set_size(model), n_kept = (size_t)pruning->n_kept;
    const Edge *all = graph_edges(arena, model, &found->total_edges);
    Effect *effects = arena_new(arena, Effect, n_kept);
    found->edges = arena_new(arena, CircuitEdge, n_kept);
    bool *others = ablation_new_cuts(arena, model, pruning->n_kept + 1, err);
    if (!others) return false;
    cut_all_but(model, pruning, pruning->n_kept, others);
    for (int e = 0; e < found->total_edges; e++) {
        if (others[edge_place(model, all[e])]) continue;
        found->edges[found->n_edges++].edge = all[e];
        bool *trial = memcpy(others + (size_t)found->n_edges * size, others, size);
        trial[edge_place(model, all[e])] = true;
    }
    Ablation each = {.with = ABLATE_RESAMPLE,
                     .n_trials = found->n_edges,
                     .cuts = others + size,
                     .baseline_cut = others,
                     .criterion = found->criterion};
    int64_t affordable = is_large(model) ? MOST_EDGE_ROWS / (found->n_edges + 1) : INT64_MAX;
    Subject rows =
        subject_on_first(test, affordable > LEAST_ROWS_AN_EDGE ? affordable : LEAST_ROWS_AN_EDGE);
    found->edge_rows = rows.data.n_rows;
    if (!ablation_measure(&rows, &each, effects, err)) return false;
    for (size_t e = 0; e < n_kept; e++) found->edges[e].effect = effects[e];
    edge_set_invert(model, others);
    Ablation without = {.with = ABLATE_MEAN, .n_trials = 1, .cuts = others};
    return ablation_measure(test, &without, &found->without_circuit, err);
}

/* Puts the circuit's own edges in the order in which pruning would go on: the cheapest first. */
static bool continue_order(Arena *arena, const Explanation *found, Pruning *pruning, Error *err) {
    size_t n_kept = (size_t)found->n_edges;
    Ranked *ranked = arena_new(arena, Ranked, n_kept);
    if (!arena_ok(arena, err)) return false;
    for (size_t e = 0; e < n_kept; e++)
        ranked[e] = (Ranked){-found->edges[e].effect.change, {(int)e}};
    sort_ranked(ranked, n_kept);
    Edge *kept = pruning->edges + (pruning->n_edges - pruning->n_kept);
    for (size_t e = 0; e < n_kept; e++) kept[e] = found->edges[ranked[e].at[0]].edge;
    return true;
}

/* Sizes close together near the circuit's own, and further apart away from it. */
static void choose_sizes(const Pruning *pruning, Explanation *found) {
    int n_kept = pruning->n_kept, smaller[CURVE_POINTS], n_smaller = 0;
    for (int gap = 1; gap < n_kept && n_smaller < CURVE_POINTS; gap += 1 + gap / 3 + n_kept / 64)
        smaller[n_smaller++] = n_kept - gap;
    if (n_kept > 0) found->curve[found->n_points++].n_edges = 0;
    while (n_smaller > 0) found->curve[found->n_points++].n_edges = smaller[--n_smaller];
    found->curve[found->n_points++].n_edges = n_kept;
    for (int gap = 1, n = 0; !found->given && n_kept + gap < pruning->n_edges && n < CURVE_POINTS;
         gap *= 2, n++)
        found->curve[found->n_points++].n_edges = n_kept + gap;
    if (n_kept < pruning->n_edges) found->curve[found->n_points++].n_edges = pruning->n_edges;
}

static bool trace_curve(Arena *arena, const Subject *test, const Pruning *pruning,
                        Explanation *found, Error *err) {
    enum { MOST_POINTS = 2 * CURVE_POINTS + 3 };
    Effect effects[MOST_POINTS];
    found->curve = arena_new(arena, CurvePoint, MOST_POINTS);
    bool *cuts = ablation_new_cuts(arena, &test->model, MOST_POINTS, err);
    if (!cuts) return false;
    choose_sizes(pruning, found);
    for (int p = 0; p < found->n_points; p++)
        cut_all_but(&test->model, pruning, found->curve[p].n_edges,
                    cuts + (size_t)p * edge_set_size(&test->model));
    Ablation ablation = {.with = ABLATE_RESAMPLE,
                         .n_trials = found->n_points,
                         .cuts = cuts,
                         .criterion = found->criterion};
    if (!ablation_measure(test, &ablation, effects, err)) return false;
    for (int p = 0; p < found->n_points; p++) {
        found->curve[p].loss = effects[p].loss;
        found->curve[p].cost = effects[p].cost;
        if (found->curve[p].n_edges == pruning->n_kept) found->circuit = effects[p];
    }
    return true;
}

/* Those whose edges cost most to cut from the circuit; or NULL for all. */
static const bool *choose_ruled_heads(Arena *arena, const Explanation *found) {
    size_t n_heads = (size_t)found->model->total_heads;
    if (!is_large(found->model)) return NULL;
    Ranked *ranked = arena_new(arena, Ranked, n_heads);
    bool *chosen = arena_new(arena, bool, n_heads);
    if (arena->failed) return NULL;
    for (size_t h = 0; h < n_heads; h++) ranked[h].at[0] = (int)h;
    for (const CircuitEdge *kept = found->edges; kept < found->edges + found->n_edges; kept++)
        if (kept->edge.writer >= WRITER_HEADS)
            ranked[kept->edge.writer - WRITER_HEADS].value += fmax(kept->effect.change, 0);
    sort_ranked(ranked, n_heads);
    for (int i = 0; i < RULES_OF_MANY; i++) chosen[ranked[i].at[0]] = true;
    return chosen;
}

static bool describe_heads(Arena *arena, const Split *split, Explanation *found, Error *err) {
    const Subject *test = &split->test;
    const Model *model = &test->model;
    size_t total_heads = (size_t)model->total_heads;
    found->in_circuit = arena_new(arena, bool, total_heads);
    found->scores = arena_new(arena, HeadScores, total_heads);
    found->copying = arena_new(arena, double, total_heads);
    found->head_effects = arena_new(arena, Effect, total_heads);
    if (!arena_ok(arena, err)) return false;
    for (int e = 0; e < found->n_edges; e++) {
        Edge edge = found->edges[e].edge;
        if (edge.writer >= WRITER_HEADS) found->in_circuit[edge.writer - WRITER_HEADS] = true;
        if (edge.reader != logits_reader(model))
            found->in_circuit[edge.reader / READERS_PER_HEAD] = true;
    }
    if (total_heads == 0) return true;
    AccountRequest request = {DEFAULT_TERMS, .chosen = choose_ruled_heads(arena, found)};
    if (!arena_ok(arena, err) || !account_find(arena, split, &request, &found->account, err))
        return false;
    for (size_t h = 0; h < total_heads; h++) found->head_effects[h] = found->account.moves[h].whole;
    return head_scores_measure(test, found->scores, err) &&
           copying_scores(model, test->pool, found->copying, err) &&
           find_groups(arena, test,
                       THRESHOLD * fmin(1, found->learning.floor.loss - found->learning.full_loss),
                       found, err);
}

Estimate strict_faithfulness(const Explanation *found) {
    const Effect *circuit = &found->circuit;
    double gain =
        found->criterion.kind == CRITERION_LOSS ? found->learning.gain.mean : found->floor.change;
    return (Estimate){1 - circuit->change / gain, circuit->change_error / fabs(gain),
                      circuit->rows};
}

static Verdict judge(const Explanation *found) {
    if (!(strict_faithfulness(found).mean >= FAITHFUL_CIRCUIT)) return VERDICT_UNFAITHFUL;
    bool compact = found->n_edges <= ALWAYS_COMPACT || 2 * found->n_edges <= found->total_edges;
    return compact ? VERDICT_CIRCUIT : VERDICT_NOT_COMPACT;
}

bool explanation_split(Arena *arena, const Subject *subject, Split *split, Error *err) {
    return subject_split(arena, subject, MOST_SEARCH_ROWS, split, err);
}

bool explanation_find(Arena *arena, const Split *split, ExplanationRequest request,
                      Explanation *found, Error *err) {
    Split *own = arena_copy(arena, split, sizeof *split); /* which keeps the test rows' means */
    if (!arena_ok(arena, err)) return false;
    const Subject *test = &own->test;
    *found = (Explanation){.model = &test->model,
                           .given = request.circuit != NULL,
                           .test_rows = test->data.n_rows,
                           .threshold = NAN,
                           .criterion = request.criterion};
    if (!subject_keep_means(arena, &own->test, err) ||
        !learning_measure(arena, test, &found->learning, err))
        return false;
    found->floor = found->learning.floor;
    if (request.criterion.kind != CRITERION_LOSS &&
        !measure_floor(arena, test, request.criterion, &found->floor, err))
        return false;
    found->verdict = found->learning.learnt.evidence == EVIDENCE_NO ? VERDICT_NOTHING_LEARNT
                                                                    : VERDICT_TOO_LITTLE_EVIDENCE;
    if (!(found->learning.gain.mean > LEAST_GAIN) || found->verdict == VERDICT_NOTHING_LEARNT)
        return true;

    if (found->model->total_heads > 0 && !coster_fits(&split->search, err)) return false;
    Pruning pruning;
    found->threshold = found->given ? NAN : request.threshold;
    Subject rows =
        subject_on_first(&split->search, MOST_SEARCH_ROWS / (is_large(found->model) ? 2 : 1));
    found->search_rows = found->given ? 0 : rows.data.n_rows;
    if (found->given ? !list_circuit(arena, found->model, request.circuit, &pruning, err)
                     : !search(arena, &rows, found, &pruning, err))
        return false;
    if (!test_edges(arena, test, &pruning, found, err) ||
        !continue_order(arena, found, &pruning, err) ||
        !trace_curve(arena, test, &pruning, found, err) || !describe_heads(arena, own, found, err))
        return false;
    if (is_yes(found->learning.learnt)) found->verdict = judge(found);
    return true;
}
