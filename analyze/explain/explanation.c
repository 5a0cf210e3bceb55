#include "analyze/explain/explanation.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analyze/circuit/copying.h"
#include "analyze/explain/search.h"
#include "analyze/linalg/ranking.h"

enum { LEAST_ROWS = 8, MOST_SEARCH_ROWS = 256, CURVE_POINTS = 16, ALWAYS_COMPACT = 24 };

/* The default threshold, in nats; or as a share of the model's gain, where that is under 1. */
static const double THRESHOLD = 0.03;
/* Many small cuts add up. By default the last are undone until the search's rows give this. */
static const double SOUGHT_FAITHFULNESS = 0.92;
static const double LEAST_FAITHFULNESS = 0.8;
/* A model has learnt something if it beats the floor and guessing by this, beyond the noise. */
static const double LEAST_GAIN = 0.005;

static Subject on_rows(const Subject *subject, int64_t first, int64_t n_rows) {
    Subject part = *subject;
    part.data = part.reference = data_slice(&subject->data, first, n_rows);
    return part;
}

/* ---- Is there anything to explain? ---- */

static bool measure_floor(Arena *arena, const Subject *subject, Effect *floor, Error *err) {
    bool *all = ablation_new_cuts(arena, &subject->model, 1, err);
    if (all) edge_set_invert(&subject->model, all);
    return all &&
           ablation_measure(subject, &(Ablation){.with = ABLATE_MEAN, .n_trials = 1, .cuts = all},
                            floor, err);
}

static void count_targets(void *context, const Visit *visit) {
    (void)context;
    const Sequence *row = &visit->row->sequence;
    for (int i = 0; i < row->length; i++)
        if (row->targets[i] != UNSCORED) ((double *)visit->sums)[row->targets[i]] += 1;
}

/* Fills losses[n_outputs] with each target's loss under the better of two guesses: a uniform one,
 * and the other targets' frequencies with one added to each. */
static bool choose_guess(const Subject *subject, double *losses, Error *err) {
    int n_outputs = subject->model.spec.d_vocab_out;
    double total = 0, sum = 0;
    RowLoop loop = {.visit = count_targets,
                    .sums = losses,
                    .sums_size = sizeof(double) * (size_t)n_outputs,
                    .rows_only = true};
    if (!for_each_row(subject, &subject->data, &loop, err)) return false;
    for (int o = 0; o < n_outputs; o++) total += losses[o];
    for (int o = 0; o < n_outputs; o++) {
        double count = losses[o];
        if (count > 0) losses[o] = -log(count / (total - 1 + n_outputs));
        sum += count * losses[o];
    }
    if (sum / total >= log(n_outputs)) matrix_fill(matrix_of(losses, 1, n_outputs), log(n_outputs));
    return true;
}

/* Tallies the guess's loss less the model's. */
static void compare_with_guess(void *context, const Visit *visit) {
    const Matrix64 *losses = context;
    const Sequence *row = &visit->row->sequence;
    double gain = -row_loss(visit->row, visit->cache->logits, losses->cols);
    for (int i = 0; i < row->length; i++)
        if (row->targets[i] != UNSCORED) gain += losses->data[row->targets[i]];
    tally_add(visit->sums, gain, row_scored(visit->row));
}

/* The two ways of ignoring the input. */
typedef struct {
    Effect floor;
    Tally over_guess; /* what the model gains */
} Baselines;

static bool measure_baselines(Arena *arena, const Subject *subject, Baselines *base, Error *err) {
    Matrix64 losses = matrix_new(arena, 1, subject->model.spec.d_vocab_out);
    RowLoop loop = {.visit = compare_with_guess,
                    .context = &losses,
                    .sums = &base->over_guess,
                    .sums_size = sizeof base->over_guess};
    return arena_ok(arena, err) && measure_floor(arena, subject, &base->floor, err) &&
           choose_guess(subject, losses.data, err) &&
           for_each_row(subject, &subject->data, &loop, err);
}

/* Each gain is held against its own noise: a floor far above guessing is also far noisier. */
static bool check_learning(Arena *arena, const Subject *test, Explanation *found, Error *err) {
    Baselines base;
    if (!measure_baselines(arena, test, &base, err)) return false;
    found->full_loss = base.floor.baseline_loss;
    found->floor_loss = base.floor.loss;
    found->guess_loss = found->full_loss + tally_mean(&base.over_guess);
    if (!(base.floor.change > LEAST_GAIN + 3 * base.floor.change_error &&
          tally_mean(&base.over_guess) > LEAST_GAIN + 3 * tally_error(&base.over_guess)))
        found->verdict = VERDICT_NOTHING_LEARNT;
    return true;
}

/* ---- Finding a circuit ---- */

static bool search(Arena *arena, const Subject *rows, Explanation *found, Pruning *pruning,
                   Error *err) {
    Baselines base;
    if (!measure_baselines(arena, rows, &base, err)) return false;
    double gain = fmin(base.floor.change, tally_mean(&base.over_guess));
    bool by_default = isnan(found->threshold);
    if (by_default) found->threshold = THRESHOLD * fmin(1, fmax(gain, LEAST_GAIN));
    if (!prune_edges(arena, rows, found->threshold, pruning, err)) return false;
    double sought = base.floor.baseline_loss + (1 - SOUGHT_FAITHFULNESS) * gain;
    while (by_default && pruning->n_kept < pruning->n_edges &&
           pruning->losses[pruning->n_edges - pruning->n_kept] > sought)
        pruning->n_kept++;
    return true;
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
                     .baseline_cut = others};
    if (!ablation_measure(test, &each, effects, err)) return false;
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
    Ablation ablation = {.with = ABLATE_RESAMPLE, .n_trials = found->n_points, .cuts = cuts};
    if (!ablation_measure(test, &ablation, effects, err)) return false;
    for (int p = 0; p < found->n_points; p++) {
        found->curve[p].loss = effects[p].loss;
        if (found->curve[p].n_edges == pruning->n_kept) found->circuit = effects[p];
    }
    return true;
}

static bool describe_heads(Arena *arena, const Subject *test, Explanation *found, Error *err) {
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
    return head_scores_measure(test, found->scores, err) &&
           copying_scores(model, found->copying, err) &&
           ablate_each_head(test, ABLATE_MEAN, found->head_effects, err) &&
           find_groups(arena, test, THRESHOLD * fmin(1, found->floor_loss - found->full_loss),
                       found, err);
}

static Verdict judge(const Explanation *found) {
    if (!(strict_faithfulness(found) >= LEAST_FAITHFULNESS)) return VERDICT_UNFAITHFUL;
    bool compact = found->n_edges <= ALWAYS_COMPACT || 2 * found->n_edges <= found->total_edges;
    return compact ? VERDICT_CIRCUIT : VERDICT_NOT_COMPACT;
}

bool explanation_find(Arena *arena, const Subject *subject, const bool *circuit, double threshold,
                      Explanation *found, Error *err) {
    int64_t n_rows = subject->data.n_rows;
    if (n_rows < LEAST_ROWS)
        return bad_input(
            err,
            "explain searches on some rows and tests on others, so it needs at least %d; "
            "the data has %" PRId64,
            LEAST_ROWS, n_rows);
    /* The test rows come first, so that --rows lets any other command see just those. */
    int64_t set_aside = n_rows / 2 < MOST_SEARCH_ROWS ? n_rows / 2 : MOST_SEARCH_ROWS;
    Subject test = on_rows(subject, 0, n_rows - set_aside);
    Subject rest = on_rows(subject, n_rows - set_aside, set_aside);
    *found = (Explanation){.model = &subject->model,
                           .given = circuit != NULL,
                           .test_rows = test.data.n_rows,
                           .threshold = NAN};
    if (!check_learning(arena, &test, found, err)) return false;
    if (found->verdict == VERDICT_NOTHING_LEARNT) return true;

    Pruning pruning;
    if (!circuit) {
        found->threshold = threshold;
        found->search_rows = set_aside;
    }
    if (circuit ? !list_circuit(arena, &subject->model, circuit, &pruning, err)
                : !search(arena, &rest, found, &pruning, err))
        return false;
    if (!test_edges(arena, &test, &pruning, found, err) ||
        !continue_order(arena, found, &pruning, err) ||
        !trace_curve(arena, &test, &pruning, found, err) ||
        !describe_heads(arena, &test, found, err))
        return false;
    found->verdict = judge(found);
    return true;
}
