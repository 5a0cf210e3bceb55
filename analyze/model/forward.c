#include "analyze/model/forward.h"

#include <math.h>
#include <string.h>

#include "analyze/linalg/vector.h"
#include "analyze/model/masked.h"
#include "common/rule/rule.h"

typedef struct {
    const Model *model;
    const Intervention *change;
    Cache *cache;
    const int32_t *tokens;
} Pass;

static Matrix64 as_stream(const Pass *pass, const double *x) {
    return matrix_of(x, pass->cache->length, pass->model->spec.d_model);
}

static Matrix64 as_head(const Pass *pass, const double *x) {
    return matrix_of(x, pass->cache->length, pass->model->spec.d_head);
}

static Matrix64 as_square(const Pass *pass, const double *x) {
    return matrix_of(x, pass->cache->length, pass->cache->length);
}

/* The rows of a stream from `first` on, as one long row. */
static Matrix64 stream_from(const Pass *pass, const double *x, int first) {
    int d_model = pass->model->spec.d_model;
    return matrix_of(x + (ptrdiff_t)first * d_model, 1, (pass->cache->length - first) * d_model);
}

static int first_query(const Pass *pass, int h) {
    return first_destination(pass->model, pass->cache, pass->model->heads[h].layer);
}

static Matrix64 pattern_of(const Pass *pass, int h) {
    const double *kept = pass->cache->heads[h].pattern;
    return as_square(pass, kept ? kept : pass->cache->square);
}

/* Scores that are not kept become the pattern in place. */
static Matrix64 scores_of(const Pass *pass, int h) {
    const double *kept = pass->cache->heads[h].scores;
    return kept ? as_square(pass, kept) : pattern_of(pass, h);
}

/* ---- Norms ---- */

static double centre_of(const ModelSpec *spec, const double *x) {
    return spec_centres(spec) ? vectors()->sum(x, spec->d_model) / spec->d_model : 0;
}

void norm_scale(const Model *model, const double *x, int length, double *scale) {
    const ModelSpec *spec = &model->spec;
    int n = spec->d_model;
    for (int i = 0; i < length; i++, x += n)
        scale[i] =
            spec->normalization == NORM_NONE
                ? 1
                : sqrt(vectors()->dot(x, x, centre_of(spec, x), n) / n + spec_norm_epsilon(spec));
}

void norm_linear(const Model *model, const Norm *norm, const double *x, const double *scale,
                 int length, double *out) {
    const ModelSpec *spec = &model->spec;
    if (spec->normalization == NORM_NONE) {
        if (out != x) memcpy(out, x, sizeof *x * (size_t)length * (size_t)spec->d_model);
        return;
    }
    for (int i = 0; i < length; i++, x += spec->d_model, out += spec->d_model)
        vectors()->stretch(out, x, centre_of(spec, x), 1 / scale[i], norm->w, spec->d_model);
}

void add_bias(double *x, const double *bias, int length, int width) {
    if (bias) matrix_add(matrix_of(x, length, width), matrix_of(bias, 1, width), 1);
}

/* Applies the norm that comes before layer `depth`, or after the last one, from row `first` on. */
static void normalise(const Pass *pass, int depth, int first, Residual *resid) {
    const Model *model = pass->model;
    const Norm *norm = norm_at(model, depth);
    int rows = pass->cache->length - first;
    double *x = stream_from(pass, resid->x, first).data, *scale = resid->scale + first;
    double *normed = stream_from(pass, resid->normed, first).data;
    if (pass->change->held)
        memcpy(scale, pass->change->held->resids[depth].scale + first,
               sizeof(double) * (size_t)rows);
    else
        norm_scale(model, x, rows, scale);
    norm_linear(model, norm, x, scale, rows, normed);
    add_bias(normed, norm->b, rows, model->spec.d_model);
}

/* ---- What a reader hears ---- */

static bool is_cut(const Pass *pass, int writer, int reader) {
    const bool *cut = pass->change->cut;
    return cut && cut[(size_t)reader * (size_t)count_writers(pass->model) + (size_t)writer];
}

static bool reads_scored_only(const Pass *pass, int reader) {
    const Model *model = pass->model;
    return reader == logits_reader(model) ||
           (reader % READERS_PER_HEAD == INTO_Q &&
            model->heads[reader / READERS_PER_HEAD].layer + 1 == model->spec.n_layers);
}

static int first_read(const Pass *pass, int reader) {
    return reads_scored_only(pass, reader) ? pass->cache->first_wanted : 0;
}

/* A reader of -1 has no edge cut. */
static const double *heard(const Pass *pass, int writer, int reader) {
    const Intervention *change = pass->change;
    if (reader < 0 || !is_cut(pass, writer, reader)) return pass->cache->writes[writer];
    bool scored =
        writer == WRITER_POSITIONS && change->scored_positions && reads_scored_only(pass, reader);
    return scored ? change->scored_positions : change->stand_ins[writer];
}

/* Whether two readers at one depth hear the same from the stream. */
static bool hear_alike(const Pass *pass, int n_writers, int reader, int other) {
    for (int w = 0; w < n_writers; w++)
        if (writes_to_stream(pass->model, w) && heard(pass, w, reader) != heard(pass, w, other))
            return false;
    return true;
}

static int writers_before(const Pass *pass, int depth) {
    return WRITER_HEADS + depth * pass->model->spec.n_heads;
}

/* Takes x from the sum before layer `summed`, or -1 for none, to that before `depth`. It goes in
 * the order of the layers' own sums, so that a reader with no edge cut gets their bits. */
static void sum_writers(const Pass *pass, int summed, int depth, int reader, double *x) {
    const Model *model = pass->model;
    int first = first_read(pass, reader),
        w = summed < 0 ? WRITER_TOKENS : writers_before(pass, summed);
    Matrix64 sum = stream_from(pass, x, first);
    if (summed < 0) matrix_copy(sum, stream_from(pass, heard(pass, w++, reader), first));
    for (int l = summed + 1; l <= depth; l++) {
        for (; w < writers_before(pass, l); w++)
            if (writes_to_stream(model, w))
                matrix_add(sum, stream_from(pass, heard(pass, w, reader), first), 1);
        if (l > 0)
            add_bias(sum.data, model->layers[l - 1].b_O, pass->cache->length - first,
                     model->spec.d_model);
    }
}

/* The normalised sum of the writers before `depth`. Readers with no cut edge share one, and any
 * other goes on from the last one's sum if it hears that alike. */
static Matrix64 read_stream(const Pass *pass, int depth, int reader) {
    Cache *cache = pass->cache;
    if (!pass->change->only_final && hear_alike(pass, writers_before(pass, depth), reader, -1))
        return as_stream(pass, cache->resids[depth].normed);
    int last = cache->own_reader,
        summed = last < 0 ? -1 : pass->model->heads[last / READERS_PER_HEAD].layer;
    if (last >= 0 && (first_read(pass, last) > first_read(pass, reader) ||
                      !hear_alike(pass, writers_before(pass, summed), reader, last)))
        summed = -1;
    if (summed < depth) {
        cache->own_reader = reader;
        sum_writers(pass, summed, depth, reader, cache->own.x);
        normalise(pass, depth, first_read(pass, reader), &cache->own);
    }
    return as_stream(pass, cache->own.normed);
}

/* ---- Positions that are not vectors ---- */

/* `turn` holds d_head / 2 cosines and then as many sines. */
static void turn_pairs(double *x, const double *turn, int d_head) {
    for (int j = 0, half = d_head / 2; j < half; j++) {
        double a = x[j], b = x[half + j];
        x[j] = a * turn[j] - b * turn[half + j];
        x[half + j] = b * turn[j] + a * turn[half + j];
    }
}

void rotate(const Model *model, double *x, int length) {
    size_t d_head = (size_t)model->spec.d_head;
    for (size_t i = 0; spec_rotates(&model->spec) && i < (size_t)length; i++)
        turn_pairs(x + i * d_head, model->turns + i * d_head, (int)d_head);
}

static void rotate_for(const Pass *pass, int reader, double *x) {
    int length = pass->cache->length, d_head = pass->model->spec.d_head;
    if (!is_cut(pass, WRITER_POSITIONS, reader)) {
        rotate(pass->model, x, length);
        return;
    }
    if (pass->change->scored_turns && reads_scored_only(pass, reader)) {
        for (ptrdiff_t i = 0; i < length; i++)
            turn_pairs(x + i * d_head, pass->change->scored_turns + i * d_head, d_head);
        return;
    }
    const int *moved_to = pass->change->moved_to;
    Matrix64 turns = matrix_of(pass->model->turns, pass->model->spec.n_ctx, d_head);
    Matrix64 mean = matrix_of(pass->cache->work, 1, d_head);
    if (!moved_to) mean_of_rows(mean, matrix_rows(turns, 0, length));
    for (int i = 0; i < length; i++, x += d_head)
        turn_pairs(x, moved_to ? &AT(turns, moved_to[i], 0) : mean.data, d_head);
}

/* scores[i, j] += q_i . W_rel[i - j]. Averaged over distances it is the same for every source,
 * which the softmax ignores. */
static void add_relative_scores(const Pass *pass, int h) {
    bool cut = is_cut(pass, WRITER_POSITIONS, READERS_PER_HEAD * h + INTO_K);
    const int *moved_to = pass->change->moved_to;
    if (cut && !moved_to) return;
    const HeadCache *head = &pass->cache->heads[h];
    Matrix64 by_distance = as_square(pass, pass->cache->work), scores = scores_of(pass, h);
    int first = first_query(pass, h);
    multiply(rows_from(by_distance, first), rows_from(as_head(pass, head->rot_q), first),
             transposed(as_head(pass, pass->model->heads[h].W_rel)));
    for (int i = first; i < scores.rows; i++)
        for (int j = 0; j <= i; j++)
            AT(scores, i, j) += AT(by_distance, i, cut ? moved_to[i - j] : i - j);
}

/* ---- One head ---- */

static void project(const Pass *pass, int reader, const double *W, const double *b, double *out) {
    const ModelSpec *spec = &pass->model->spec;
    int layer = pass->model->heads[reader / READERS_PER_HEAD].layer,
        first = first_read(pass, reader);
    Matrix64 projected = rows_from(as_head(pass, out), first), given = pass->change->projected;
    if (given.data && layer == pass->change->projected_layer) {
        int column = reader % (READERS_PER_HEAD * spec->n_heads) * spec->d_head;
        matrix_copy(projected, matrix_block(given, first, column, projected.rows, projected.cols));
        return;
    }
    if (pass->change->known_readers && pass->change->known_readers[reader]) {
        const HeadCache *known = &pass->change->known->heads[reader / READERS_PER_HEAD];
        const double *inputs[] = {[INTO_Q] = known->q, [INTO_K] = known->k, [INTO_V] = known->v};
        matrix_copy(projected, rows_from(as_head(pass, inputs[reader % READERS_PER_HEAD]), first));
        return;
    }
    Matrix64 input = read_stream(pass, layer, reader);
    if (spec_positions_in_qk(spec) && reader % READERS_PER_HEAD != INTO_V) {
        Matrix64 placed = stream_from(pass, pass->cache->work, first);
        vectors()->mix(placed.data, 1, &AT(input, first, 0), 1,
                       stream_from(pass, heard(pass, WRITER_POSITIONS, reader), first).data,
                       placed.cols);
        input.data = pass->cache->work;
    }
    multiply(projected, rows_from(input, first), matrix_of(W, spec->d_model, spec->d_head));
    add_bias(projected.data, b, projected.rows, spec->d_head);
}

void smear(const Model *model, int head, double *k, int length) {
    Matrix64 keys = matrix_of(k, length, model->spec.d_head);
    double own = head_own_key_share(&model->heads[head]);
    for (int j = length - 1; model->spec.smeared_keys && j > 0; j--) {
        matrix_scale(matrix_rows(keys, j, 1), own);
        matrix_add(matrix_rows(keys, j, 1), matrix_rows(keys, j - 1, 1), 1 - own);
    }
}

/* From q and k to rot_q and rot_k. */
static void adjust(const Pass *pass, int h) {
    const ModelSpec *spec = &pass->model->spec;
    const HeadCache *head = &pass->cache->heads[h];
    Matrix64 k = as_head(pass, head->k), adjusted = as_head(pass, head->rot_k);
    if (head->rot_k != head->k) matrix_copy(adjusted, k);
    smear(pass->model, h, head->rot_k, k.rows);
    if (spec_rotates(spec)) {
        matrix_copy(as_head(pass, head->rot_q), as_head(pass, head->q));
        rotate_for(pass, READERS_PER_HEAD * h + INTO_Q, head->rot_q);
        rotate_for(pass, READERS_PER_HEAD * h + INTO_K, head->rot_k);
    }
}

static void attend(const Pass *pass, int h) {
    const Head *weights = &pass->model->heads[h];
    const HeadCache *head = &pass->cache->heads[h];
    project(pass, READERS_PER_HEAD * h + INTO_Q, weights->W_Q, weights->b_Q, head->q);
    project(pass, READERS_PER_HEAD * h + INTO_K, weights->W_K, weights->b_K, head->k);
    adjust(pass, h);

    Matrix64 scores = scores_of(pass, h), pattern = pattern_of(pass, h);
    Mask mask = head_mask(pass->model, h, scores.rows);
    int first = first_query(pass, h);
    multiply_into_masked(mask, rows_from(scores, first),
                         rows_from(as_head(pass, head->rot_q), first),
                         transposed(as_head(pass, head->rot_k)));
    if (weights->W_rel) add_relative_scores(pass, h);
    double shrink = 1 / spec_attention_scale(&pass->model->spec);
    if (mask.visible) fill_hidden(mask, scores, -INFINITY);
    for (int i = first; i < scores.rows; i++) {
        int end = mask_end(mask, i, scores.cols);
        matrix_scale(matrix_block(scores, i, 0, 1, end), shrink);
        softmax(&AT(scores, i, 0), end, &AT(pattern, i, 0));
        if (head->scores || mask.visible)
            matrix_fill(matrix_block(pattern, i, end, 1, scores.cols - end), 0);
    }
    if (mask.visible && head->scores) fill_hidden(mask, scores, 0);
}

/* The scores of a clamped head are the logarithms of its pattern. */
static void follow_rule(const Pass *pass, int h, const Rule *rule) {
    const HeadCache *head = &pass->cache->heads[h];
    size_t length = (size_t)pass->cache->length;
    Mask mask = head_mask(pass->model, h, pass->cache->length);
    rule_pattern(rule, pass->tokens, pass->cache->length, &mask, pattern_of(pass, h).data, length);
    for (size_t at = 0; head->scores && at < length * length; at++)
        head->scores[at] = head->pattern[at] > 0 ? log(head->pattern[at]) : -INFINITY;
}

static void run_head(const Pass *pass, int h) {
    const ModelSpec *spec = &pass->model->spec;
    const Intervention *change = pass->change;
    const Head *weights = &pass->model->heads[h];
    HeadCache *head = &pass->cache->heads[h];
    bool is_known = change->known && change->is_known[h];
    double *known = is_known ? change->known->writes[WRITER_HEADS + h] : NULL;
    pass->cache->writes[WRITER_HEADS + h] = is_known && change->only_final ? known : head->result;
    if (is_known) {
        if (!change->only_final) matrix_copy(as_stream(pass, head->result), as_stream(pass, known));
        return;
    }
    const double *given = change->patterns ? change->patterns[h] : NULL;
    if (!given && change->held) given = change->held->heads[h].pattern;
    head->attended = !given && !weights->clamp.pattern;
    if (!given) attend(pass, h);
    if (given && head->pattern) matrix_copy(pattern_of(pass, h), as_square(pass, given));
    if (!given && weights->clamp.pattern) follow_rule(pass, h, weights->clamp.pattern);
    project(pass, READERS_PER_HEAD * h + INTO_V, weights->W_V, weights->b_V, head->v);
    int first = first_query(pass, h);
    Matrix64 z = rows_from(as_head(pass, head->z), first);
    multiply_masked(head_mask(pass->model, h, pass->cache->length), z,
                    rows_from(given ? as_square(pass, given) : pattern_of(pass, h), first),
                    as_head(pass, head->v));
    Matrix64 W_O = matrix_of(weights->W_O, spec->d_head, spec->d_model);
    if (head->result)
        multiply(rows_from(as_stream(pass, head->result), first), z, W_O);
    else /* straight into the stream */
        multiply_add(rows_from(as_stream(pass, pass->cache->resids[weights->layer + 1].x), first),
                     z, W_O);
}

/* ---- The model ---- */

static void blend_in(const Pass *pass, int writer, int first, Matrix64 stream) {
    double blend = pass->change->blend;
    if (blend == 0) return;
    matrix_add(stream, stream_from(pass, pass->cache->writes[writer], first), -blend);
    matrix_add(stream, stream_from(pass, pass->change->stand_ins[writer], first), blend);
}

static void embed(const Pass *pass, const int32_t *tokens) {
    const Model *model = pass->model;
    Matrix64 W_E = matrix_of(model->W_E, model->spec.d_vocab, model->spec.d_model);
    Matrix64 embedded = as_stream(pass, pass->cache->writes[WRITER_TOKENS]);
    Matrix64 placed = stream_from(pass, pass->cache->writes[WRITER_POSITIONS], 0);
    Matrix64 x = stream_from(pass, pass->cache->resids[0].x, 0);
    for (int i = 0; i < embedded.rows; i++)
        matrix_copy(matrix_rows(embedded, i, 1), matrix_rows(W_E, tokens[i], 1));
    if (model->W_pos) matrix_copy(placed, stream_from(pass, model->W_pos, 0));
    if (pass->change->only_final) return;
    matrix_copy(x, stream_from(pass, embedded.data, 0));
    blend_in(pass, WRITER_TOKENS, 0, x);
    if (writes_to_stream(model, WRITER_POSITIONS)) matrix_add(x, placed, 1);
    normalise(pass, 0, 0, &pass->cache->resids[0]);
}

static void run_layer(const Pass *pass, int layer) {
    const ModelSpec *spec = &pass->model->spec;
    Residual *before = &pass->cache->resids[layer];
    int first = first_destination(pass->model, pass->cache, layer);
    Matrix64 after = stream_from(pass, before[1].x, first);
    matrix_copy(after, stream_from(pass, before->x, first));
    for (int h = layer * spec->n_heads; h < (layer + 1) * spec->n_heads; h++) {
        run_head(pass, h);
        blend_in(pass, WRITER_HEADS + h, first, after);
        const double *result = pass->cache->writes[WRITER_HEADS + h];
        if (result) matrix_add(after, stream_from(pass, result, first), 1);
    }
    add_bias(after.data, pass->model->layers[layer].b_O, pass->cache->length - first,
             spec->d_model);
    normalise(pass, layer + 1, first, &before[1]);
}

void unembed(const Model *model, const double *normed, int length, double *logits) {
    const ModelSpec *spec = &model->spec;
    multiply(matrix_of(logits, length, spec->d_vocab_out), matrix_of(normed, length, spec->d_model),
             matrix_of(model->W_U, spec->d_model, spec->d_vocab_out));
    add_bias(logits, model->b_U, length, spec->d_vocab_out);
}

void forward(const Model *model, const int32_t *tokens, int length,
             const Intervention *intervention, Cache *cache) {
    const Intervention none = {.stand_ins = cache->writes};
    Pass pass = {model, intervention ? intervention : &none, cache, tokens};
    int n_layers = model->spec.n_layers;
    cache->length = length;
    cache->own_reader = -1;
    cache->first_wanted = pass.change->first_wanted;
    embed(&pass, tokens);
    if (pass.change->only_final)
        for (int h = 0; h < model->total_heads; h++) run_head(&pass, h);
    else
        for (int layer = 0; layer < n_layers; layer++) run_layer(&pass, layer);
    cache->final = read_stream(&pass, n_layers, logits_reader(model)).data;
    if (cache->logits) unembed(model, cache->final, length, cache->logits);
}

/* ---- From logits to predictions ---- */

int arg_max(const double *x, int n) {
    enum { BLOCK = 64 };
    int first = 0;
    double largest = -INFINITY;
    for (int i = 0; i < n; i += BLOCK) {
        double here = vectors()->largest(x + i, n - i < BLOCK ? n - i : BLOCK);
        if (here > largest) first = i, largest = here;
    }
    for (int i = first; i < n; i++)
        if (x[i] == largest) return i;
    return 0;
}

void softmax(const double *logits, int n, double *probs) {
    const VectorKernels *by = vectors();
    double sum = by->exponentials(logits, by->largest(logits, n), n, probs);
    by->stretch(probs, probs, 0, 1 / sum, NULL, n);
}

Prediction prediction_from(const double *logits, int n, int target) {
    const VectorKernels *by = vectors();
    int best = arg_max(logits, n);
    double others = by->exponentials(logits, logits[best], best, NULL) +
                    by->exponentials(logits + best + 1, logits[best], n - best - 1, NULL);
    return (Prediction){logits[best] - logits[target] + log1p(others), best};
}

double cross_entropy(const double *logits, int n, int target) {
    return prediction_from(logits, n, target).loss;
}
