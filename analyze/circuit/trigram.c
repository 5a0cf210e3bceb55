/* From destination d, a head gives token t of the background the weight
 *     w_t = count_t exp(q_d . k_t),
 * and d itself exp(q_d . k_d) more. It reads z = sum_t w_t v_t / sum_t w_t, and the model predicts
 *     p = softmax(x / scale(x) W_U + b_U),  x = W_E[d] + resting + sum_heads z W_O.
 * The strength of s ... d -> o is p[o] with count_s = 1, less p[o] with count_s = 0. The sums over
 * t are taken once for each d, and each source then corrects them in O(d_head). */
#include "analyze/circuit/trigram.h"

#include <math.h>
#include <stdlib.h>

#include "analyze/circuit/survey.h"
#include "analyze/findings/thresholds.h"
#include "analyze/linalg/triangular.h"
#include "analyze/linalg/vector.h"

/* Keys and values are as large as the vocabulary, so several destinations share a reading of them.
 */
enum { PAIRS_AT_ONCE = 48, DESTINATIONS_AT_ONCE = 12 };
static const double CHEAP_PRODUCTS = 1 << 30, CHEAP_EXPONENTIALS = 1 << 23;

/* Attention to a set of tokens: the log of their total weight, and their mean value. */
typedef struct {
    double log_weight;
    Matrix64 z; /* [1, d_head] */
} Mix;

/* What a head sees from one destination. The background's heaviest token may outweigh the rest
 * beyond rounding, so the mix without it is summed on its own, and not found by subtraction. */
typedef struct {
    const double *scores; /* [d_vocab] */
    int heaviest;
    Mix all, all_but_heaviest;

    double attention; /* to the source that was added last */
    Matrix64 z;       /* [2, d_head]: without that source, and with it */
} View;

/* One head's arrays, with a row for each destination that is held. */
typedef struct {
    Matrix64 q, scores, z;
} Looks;

typedef struct {
    const FirstLayer *layer;
    const ModelSpec *spec;
    int n_held, held[DESTINATIONS_AT_ONCE];
    View *all_views;    /* [DESTINATIONS_AT_ONCE, n_heads] */
    Looks *looks;       /* [n_heads] */
    Matrix64 *weights;  /* [threads]: scratch like a head's scores */
    int destination;    /* the one of those that is being looked from, */
    View *views;        /* and its [n_heads] */
    bool weights_only;  /* the mixes get no z, which saves reading every value */
    double *log_counts; /* [d_vocab] */
    Matrix64 q;         /* scratch: [1, d_head] */
    Matrix64 x, probs;  /* two rows a pair, without the source and with it */
} Probe;

static Probe probe_new(Arena *arena, const FirstLayer *layer) {
    const ModelSpec *spec = &layer->folded->model->spec;
    int threads = pool_threads(layer->pool), n_views = DESTINATIONS_AT_ONCE * spec->n_heads;
    Probe probe = {.layer = layer,
                   .spec = spec,
                   .all_views = arena_new(arena, View, (size_t)n_views),
                   .looks = arena_new(arena, Looks, (size_t)spec->n_heads),
                   .weights = arena_new(arena, Matrix64, (size_t)threads),
                   .log_counts = arena_new(arena, double, (size_t)spec->d_vocab),
                   .q = matrix_new(arena, 1, spec->d_head),
                   .x = matrix_new(arena, 2 * PAIRS_AT_ONCE, spec->d_model),
                   .probs = matrix_new(arena, 2 * PAIRS_AT_ONCE, spec->d_vocab_out)};
    for (int t = 0; probe.weights && t < threads; t++)
        probe.weights[t] = matrix_new(arena, DESTINATIONS_AT_ONCE, spec->d_vocab);
    for (int h = 0; probe.looks && h < spec->n_heads; h++)
        probe.looks[h] = (Looks){matrix_new(arena, DESTINATIONS_AT_ONCE, spec->d_head),
                                 matrix_new(arena, DESTINATIONS_AT_ONCE, spec->d_vocab),
                                 matrix_new(arena, DESTINATIONS_AT_ONCE, spec->d_head)};
    for (int i = 0; probe.all_views && i < n_views; i++)
        probe.all_views[i] = (View){.all.z = matrix_new(arena, 1, spec->d_head),
                                    .z = matrix_new(arena, 2, spec->d_head)};
    for (int token = 0; probe.log_counts && token < spec->d_vocab; token++)
        probe.log_counts[token] = log(layer->background->counts[token]);
    return probe;
}

/* `to` becomes `from`, of weight W, and one more value, of weight w. Returns that value's share of
 * the attention:  a = w / (W + w),  z = (1 - a) z_from + a value. */
static double mix_with(Mix *to, Mix from, double log_weight, Matrix64 value) {
    double gap = log_weight - from.log_weight, share = 1 / (1 + exp(-gap));
    to->log_weight = fmax(log_weight, from.log_weight) + log1p(exp(-fabs(gap)));
    matrix_copy(to->z, from.z);
    matrix_scale(to->z, 1 - share);
    matrix_add(to->z, value, share);
    return share;
}

/* Finds the view's heaviest token, and fills w with the shares of the others. */
static void weigh_tokens(const Probe *probe, int destination, View *view, double *w) {
    const VectorKernels *by = vectors();
    int n = probe->spec->d_vocab;
    by->mix(w, 1, view->scores, 1, probe->log_counts, n);
    view->heaviest = arg_max(w, n);
    w[view->heaviest] = -INFINITY;
    double own = view->scores[destination], largest = fmax(own, by->largest(w, n));
    double total = by->exponentials(w, largest, n, w) + exp(own - largest);
    w[destination] += exp(own - largest);
    by->stretch(w, w, 0, 1 / total, NULL, n);
    view->all_but_heaviest.log_weight = largest + log(total);
}

/* Fills the head's scores and both mixes, from each destination that is held. */
static void look_with_head(void *context, int h, int thread) {
    const Probe *probe = context;
    int n = probe->n_held;
    Matrix64 v = probe->layer->v[h], weights = matrix_rows(probe->weights[thread], 0, n);
    Looks looks = probe->looks[h];
    for (int i = 0; i < n; i++)
        first_layer_project(probe->layer, h, INTO_Q, probe->held[i], matrix_rows(looks.q, i, 1));
    multiply(matrix_rows(looks.scores, 0, n), matrix_rows(looks.q, 0, n),
             transposed(probe->layer->k[h]));
    for (int i = 0; i < n; i++) {
        View *view = &probe->all_views[i * probe->spec->n_heads + h];
        view->scores = &AT(looks.scores, i, 0);
        view->all_but_heaviest.z = matrix_rows(looks.z, i, 1);
        weigh_tokens(probe, probe->held[i], view, &AT(weights, i, 0));
    }
    if (!probe->weights_only) multiply(matrix_rows(looks.z, 0, n), weights, v);
    for (int i = 0; i < n; i++) {
        View *view = &probe->all_views[i * probe->spec->n_heads + h];
        mix_with(&view->all, view->all_but_heaviest,
                 view->scores[view->heaviest] + probe->log_counts[view->heaviest],
                 matrix_rows(v, view->heaviest, 1));
    }
}

static int place_held(const Probe *probe, int destination) {
    for (int i = 0; i < probe->n_held; i++)
        if (probe->held[i] == destination) return i;
    return -1;
}

/* Looks from the destination of `next`. If that takes work, it holds those up to `end` too. */
static void look_from(Probe *probe, const Ranked *next, const Ranked *end) {
    probe->destination = next->at[DESTINATION];
    if (place_held(probe, probe->destination) < 0) {
        for (probe->n_held = 0; next < end && probe->n_held < DESTINATIONS_AT_ONCE; next++)
            if (place_held(probe, next->at[DESTINATION]) < 0)
                probe->held[probe->n_held++] = next->at[DESTINATION];
        pool_run(probe->layer->pool, probe->spec->n_heads, look_with_head, probe);
    }
    probe->views = probe->all_views + place_held(probe, probe->destination) * probe->spec->n_heads;
}

/* Takes the background's copies of the source out of the mix, and then puts one copy in. If they
 * had a share a of the weight W, what remains has weight (1 - a) W and (z - a v_s) / (1 - a). */
static void add_source(const Probe *probe, int h, int source) {
    View *view = &probe->views[h];
    Matrix64 value = matrix_rows(probe->layer->v[h], source, 1);
    double score = view->scores[source];
    Mix without = {view->all_but_heaviest.log_weight, matrix_rows(view->z, 0, 1)};
    Mix with = {.z = matrix_rows(view->z, 1, 1)};
    matrix_copy(without.z, source == view->heaviest ? view->all_but_heaviest.z : view->all.z);
    if (source != view->heaviest) {
        double share = exp(score + probe->log_counts[source] - view->all.log_weight); /* <= 1/2 */
        without.log_weight = view->all.log_weight + log1p(-share);
        matrix_add(without.z, value, -share);
        matrix_scale(without.z, 1 / (1 - share));
    }
    view->attention = mix_with(&with, without, score, value);
}

/* Fills a pair's two rows of x with the normed stream. Returns the scale with the source. */
static double run_pair(Probe *probe, const Ranked *pair, const Ranked *end, int slot) {
    const Folded *folded = probe->layer->folded;
    Matrix64 x = matrix_rows(probe->x, 2 * slot, 2);
    look_from(probe, pair, end);
    matrix_copy(x, matrix_rows(folded->W_E, probe->destination, 1));
    matrix_add(x, probe->layer->resting, 1);
    for (int h = 0; h < probe->spec->n_heads; h++) {
        add_source(probe, h, pair->at[SOURCE]);
        multiply_add(x, probe->views[h].z, folded->heads[h].W_O);
    }
    double scale = 1;
    for (int i = 0; i < 2; i++) {
        scale = typical_scale(probe->layer, matrix_rows(x, i, 1));
        matrix_scale(matrix_rows(x, i, 1), 1 / scale);
    }
    return scale;
}

/* probs = softmax(x W_U + b_U) */
static void predict(const Probe *probe, int n_pairs) {
    Matrix64 probs = matrix_rows(probe->probs, 0, 2 * n_pairs);
    multiply_on(probe->layer->pool, probs, matrix_rows(probe->x, 0, probs.rows),
                probe->layer->folded->W_U);
    matrix_add(probs, probe->layer->folded->b_U, 1);
    for (int i = 0; i < probs.rows; i++) softmax(&AT(probs, i, 0), probs.cols, &AT(probs, i, 0));
}

/* ---- Given trigrams ---- */

/* `direction` [d_model, 1] reads the output's logit from the stream. With attention a the source
 * moves z by a (v_s - z_without), and so the logit by a (v_s - z_without) W_O direction. */
static TrigramHead credit_head(const Probe *probe, int h, int source, Matrix64 direction) {
    const View *view = &probe->views[h];
    multiply(transposed(probe->q), probe->layer->folded->heads[h].W_O, direction);
    double ov = matrix_dot(matrix_rows(probe->layer->v[h], source, 1), probe->q);
    double displaced = matrix_dot(matrix_rows(view->z, 0, 1), probe->q);
    return (TrigramHead){view->attention, ov, view->attention * (ov - displaced)};
}

bool trigram_effects(Arena *arena, const FirstLayer *layer, const Ranked *trigrams, int count,
                     TrigramEffect *effects, Error *err) {
    Probe probe = probe_new(arena, layer);
    Matrix64 W_U = layer->folded->W_U;
    Matrix64 mean = matrix_new(arena, W_U.rows, 1), direction = matrix_new(arena, W_U.rows, 1);
    for (int i = 0; i < count; i++)
        effects[i].heads = arena_new(arena, TrigramHead, (size_t)probe.spec->n_heads);
    if (!arena_ok(arena, err)) return false;
    mean_of_rows(transposed(mean), transposed(W_U));
    for (int i = 0; i < count; i++) {
        int output = trigrams[i].at[OUTPUT];
        double scale = run_pair(&probe, &trigrams[i], trigrams + count, 0);
        predict(&probe, 1);
        effects[i].without = AT(probe.probs, 0, output);
        effects[i].with = AT(probe.probs, 1, output);
        matrix_copy(direction, matrix_cols(W_U, output, 1));
        matrix_add(direction, mean, -1);
        matrix_scale(direction, 1 / scale);
        for (int h = 0; h < probe.spec->n_heads; h++)
            effects[i].heads[h] = credit_head(&probe, h, trigrams[i].at[SOURCE], direction);
    }
    return true;
}

/* ---- The search ---- */

/* Tokens that the user named are searched whatever the data says of them. */
static int count_eligible(const TokenAxis *axis, const bool *plausible, int *tokens) {
    int count = 0;
    for (int i = 0; i < axis->count; i++)
        if (axis->count < axis->size || plausible[axis->tokens[i]])
            tokens[count++] = axis->tokens[i];
    return count;
}

/* The squared lengths of the centred rows of  left right^T. */
static Matrix64 centred_squares(Arena *arena, Matrix64 left, Matrix64 right) {
    Matrix64 mean = matrix_new(arena, 1, right.cols);
    mean_of_rows(mean, right);
    return row_squares(arena, left, transposed(triangular_factor_about(arena, right, mean)));
}

/* Fills a row of `sizes` [2, n_heads * d_vocab] with each head's spread of scores from each
 * destination, and the other with the size of what it writes to the logits for each source.
 * These are the lengths of the rows of Q K^T, centred over sources, and of V W_O W_U, centred over
 * both sources and outputs. */
static bool measure_tokens(const FirstLayer *layer, Matrix64 sizes, Error *err) {
    const Folded *folded = layer->folded;
    int n_tokens = folded->W_E.rows;
    int d_head = folded->model->spec.d_head;
    bool ok = true;
    for (int h = 0; ok && h < folded->model->spec.n_heads; h++) {
        Arena scratch = {0};
        Matrix64 left = matrix_new(&scratch, n_tokens, d_head);
        Matrix64 writes = matrix_new(&scratch, d_head, folded->W_U.cols);
        Matrix64 both = transposed(matrix_cols(sizes, h * n_tokens, n_tokens));
        first_layer_project(layer, h, INTO_Q, 0, left);
        matrix_copy(matrix_cols(both, DESTINATION, 1),
                    centred_squares(&scratch, left, layer->k[h]));
        multiply_on(layer->pool, writes, folded->heads[h].W_O, folded->W_U);
        matrix_copy(left, layer->v[h]);
        centre_rows(transposed(left));
        matrix_copy(matrix_cols(both, SOURCE, 1),
                    centred_squares(&scratch, left, transposed(writes)));
        ok = arena_ok(&scratch, err);
        arena_free(&scratch);
    }
    for (int i = 0; i < sizes.rows * sizes.cols; i++) sizes.data[i] = sqrt(sizes.data[i]);
    return ok;
}

/* Roughly how far one copy of the source moves the logits: the sum over heads of its size times
 * its attention, exp(score) / (exp(score) + the mix's weight). */
static double promise_of(const Probe *probe, Matrix64 sizes, int source) {
    double promise = 0;
    for (int h = 0; h < probe->spec->n_heads; h++) {
        const View *view = &probe->views[h];
        const Mix *others = source == view->heaviest ? &view->all_but_heaviest : &view->all;
        promise += AT(sizes, SOURCE, h * probe->spec->d_vocab + source) /
                   (1 + exp(others->log_weight - view->scores[source]));
    }
    return promise;
}

static int by_destination(const void *left, const void *right) {
    const int *a = ((const Ranked *)left)->at, *b = ((const Ranked *)right)->at;
    return a[DESTINATION] != b[DESTINATION] ? a[DESTINATION] - b[DESTINATION]
                                            : a[SOURCE] - b[SOURCE];
}

typedef struct {
    int *tokens[2], count[2]; /* by SOURCE and DESTINATION */
} Candidates;

static double times_seen(const TrigramSearch *search, int source, int destination, int output) {
    if (!search->occurrences) return 1;
    return occurrences_of(search->occurrences, source, destination, output)->count;
}

/* Orders by count times effect; and after all that occur, the rest by effect. */
static double weighted(double count, double effect) {
    return count > 0 ? count * effect : -1 / (1 + effect);
}

static bool shortlist_pairs(Arena *arena, Probe *probe, const Candidates *all,
                            const TrigramSearch *search, Ranking *pairs, Error *err) {
    int n_tokens = probe->spec->d_vocab, n_heads = probe->spec->n_heads;
    Matrix64 sizes = matrix_new(arena, 2, n_heads * n_tokens);
    Ranking destinations = ranking_new(arena, search->shortlist);
    if (!arena_ok(arena, err) || !measure_tokens(probe->layer, sizes, err)) return false;
    for (int i = 0; i < all->count[DESTINATION]; i++) {
        Ranked next = {.at[DESTINATION] = all->tokens[DESTINATION][i]};
        for (int h = 0; h < n_heads; h++)
            next.value += AT(sizes, DESTINATION, h * n_tokens + next.at[DESTINATION]);
        next.value =
            weighted(times_seen(search, ANY_TOKEN, next.at[DESTINATION], ANY_TOKEN), next.value);
        ranking_offer(&destinations, next);
    }
    ranking_settle(&destinations);
    probe->weights_only = true;
    for (int d = 0; d < destinations.count; d++) {
        look_from(probe, &destinations.items[d], destinations.items + destinations.count);
        for (int s = 0; s < all->count[SOURCE]; s++) {
            int source = all->tokens[SOURCE][s];
            double count = times_seen(search, source, probe->destination, ANY_TOKEN);
            if (count == 0 && pairs->bar >= 0) continue; /* enough pairs occur */
            ranking_offer(pairs, (Ranked){weighted(count, promise_of(probe, sizes, source)),
                                          {source, probe->destination}});
        }
    }
    probe->weights_only = false;
    probe->n_held = 0; /* the views have no z, so none may be used again */
    ranking_settle(pairs);
    qsort(pairs->items, (size_t)pairs->count, sizeof(Ranked), by_destination);
    return true;
}

/* The trigram's value is its change. Frequency times change is at most 1, so adding 1 puts the
 * notable ones first. */
static void offer(TrigramSearch *search, Ranked trigram, bool pair_occurs) {
    const int *at = trigram.at;
    double change = trigram.value;
    double count = pair_occurs ? times_seen(search, at[SOURCE], at[DESTINATION], at[OUTPUT]) : 0;
    Ranked *strongest = count > 0 ? &search->strongest : &search->strongest_unseen;
    if (change > strongest->value) *strongest = trigram;
    if (search->occurrences)
        trigram.value = weighted(count / search->occurrences->positions, change) +
                        (count > 0 && change >= NOTABLE_CHANGE);
    ranking_offer(&search->top, trigram);
}

/* A change up to which `offer` would keep nothing of a pair that occurs so many times. */
static double too_small(const TrigramSearch *search, double times) {
    double ranked = search->top.bar;
    if (search->occurrences && times > 0)
        ranked = fmin(ranked * search->occurrences->positions / times, NOTABLE_CHANGE) * (1 - 1e-9);
    else if (search->occurrences)
        ranked = ranked >= 0 ? INFINITY : 0;
    double unseen = search->occurrences ? search->strongest_unseen.value : INFINITY;
    return fmin(fmin(ranked, unseen), times > 0 ? search->strongest.value : INFINITY);
}

static void rank_outputs(Probe *probe, const Ranking *pairs, TrigramSearch *search) {
    const TokenAxis *outputs = &search->axes[OUTPUT];
    for (int first = 0; first < pairs->count; first += PAIRS_AT_ONCE) {
        const Ranked *next = pairs->items + first;
        int count = pairs->count - first < PAIRS_AT_ONCE ? pairs->count - first : PAIRS_AT_ONCE;
        for (int i = 0; i < count; i++) run_pair(probe, &next[i], pairs->items + pairs->count, i);
        predict(probe, count);
        for (int i = 0; i < count; i++) {
            int source = next[i].at[SOURCE], destination = next[i].at[DESTINATION];
            double times = times_seen(search, source, destination, ANY_TOKEN);
            double least = fmax(too_small(search, times), 1e-12);
            for (const int *o = outputs->tokens; o < outputs->tokens + outputs->count; o++) {
                double change = AT(probe->probs, 2 * i + 1, *o) - AT(probe->probs, 2 * i, *o);
                if (change > least)
                    offer(search, (Ranked){change, {source, destination, *o}}, times > 0);
            }
        }
    }
}

/* As many pairs as take a fraction of a second, and at least four for each shortlisted row. */
static int pair_budget(const ModelSpec *spec, int shortlist) {
    double products = spec->d_model * (spec->d_vocab_out + (double)spec->n_heads * spec->d_head);
    double cheap = fmin(CHEAP_PRODUCTS / products, CHEAP_EXPONENTIALS / (spec->d_vocab_out + 64.0));
    return (int)fmax(cheap, 4.0 * shortlist);
}

static bool run_search(Arena *arena, const FirstLayer *layer, TrigramSearch *search, Error *err) {
    const TokenAxis *axes = search->axes;
    Probe probe = probe_new(arena, layer);
    Ranking pairs = ranking_new(arena, pair_budget(probe.spec, search->shortlist));
    const bool *plausible[] = {layer->background->is_source, layer->background->is_destination};
    Candidates all;
    for (int part = SOURCE; part <= DESTINATION; part++) {
        all.tokens[part] = arena_new(arena, int, (size_t)axes[part].count);
        if (!arena_ok(arena, err)) return false;
        all.count[part] = count_eligible(&axes[part], plausible[part], all.tokens[part]);
    }
    search->complete = (int64_t)all.count[SOURCE] * all.count[DESTINATION] <= pairs.wanted;
    if (!search->complete && !shortlist_pairs(arena, &probe, &all, search, &pairs, err))
        return false;
    for (int d = 0; search->complete && d < all.count[DESTINATION]; d++)
        for (int s = 0; s < all.count[SOURCE]; s++)
            ranking_offer(&pairs, (Ranked){0, {all.tokens[SOURCE][s], all.tokens[DESTINATION][d]}});
    rank_outputs(&probe, &pairs, search);
    ranking_settle(&search->top);
    return true;
}

bool trigrams_rank(const FirstLayer *layer, TrigramSearch *search, Error *err) {
    Arena scratch = {0};
    bool ok = run_search(&scratch, layer, search, err);
    arena_free(&scratch);
    return ok;
}
