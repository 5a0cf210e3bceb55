#include "analyze/model/backward.h"

#include <math.h>

#include "analyze/linalg/matrix.h"
#include "analyze/model/masked.h"

Gradient gradient_new(Arena *arena, const Model *model, int max_length) {
    const ModelSpec *spec = &model->spec;
    Gradient d = {.logits = matrix_new(arena, max_length, spec->d_vocab_out).data,
                  .patterns = arena_new(arena, double *, (size_t)model->total_heads),
                  .stream = matrix_new(arena, max_length, spec->d_model).data,
                  .normed = matrix_new(arena, max_length, spec->d_model).data,
                  .own = matrix_new(arena, max_length, spec->d_model).data,
                  .scores = matrix_new(arena, max_length, max_length).data,
                  .z = matrix_new(arena, max_length, spec->d_head).data,
                  .q = matrix_new(arena, max_length, spec->d_head).data,
                  .k = matrix_new(arena, max_length, spec->d_head).data};
    for (int h = 0; h < model->total_heads; h++) {
        double *pattern = matrix_new(arena, max_length, max_length).data;
        if (d.patterns) d.patterns[h] = pattern;
    }
    return d;
}

void softmax_gradient(const double *p, const double *dp, int n, double *dscores) {
    double mean = 0;
    for (int j = 0; j < n; j++) mean += p[j] * dp[j];
    for (int j = 0; j < n; j++) dscores[j] = p[j] * (dp[j] - mean);
}

/* normed = u * w + b, with u = centred x / scale. So with g = dnormed * w,
 * dx = centred (g - u mean(g * u)) / scale. It turns dnormed into dx in place. */
static void norm_backward(const Model *model, const Cache *cache, int depth, Matrix64 g) {
    const ModelSpec *spec = &model->spec;
    const double *w = norm_at(model, depth)->w;
    int n = spec->d_model;
    Matrix64 x = matrix_of(cache->resids[depth].x, cache->length, n);

    for (int i = 0; spec->normalization != NORM_NONE && i < x.rows; i++) {
        double scale = cache->resids[depth].scale[i], centre = 0, along = 0;
        for (int j = 0; spec_centres(spec) && j < n; j++) centre += AT(x, i, j) / n;
        for (int j = 0; w && j < n; j++) AT(g, i, j) *= w[j];
        for (int j = 0; j < n; j++) along += AT(g, i, j) * (AT(x, i, j) - centre);
        along /= n * scale * scale;
        for (int j = 0; j < n; j++)
            AT(g, i, j) = (AT(g, i, j) - along * (AT(x, i, j) - centre)) / scale;
    }
    if (spec_centres(spec)) centre_rows(g);
}

/* A head's q, k or v is normed W + b. */
static void project_backward(const Model *model, const Cache *cache, int reader, const double *W,
                             Matrix64 dout, const Gradient *d) {
    int d_model = model->spec.d_model;
    Matrix64 back = transposed(matrix_of(W, d_model, dout.cols));
    Matrix64 dnormed = matrix_of(d->normed, dout.rows, d_model),
             own = matrix_of(d->own, dout.rows, d_model);
    if (!d->at_reader) {
        multiply_add(dnormed, dout, back);
        return;
    }
    multiply(own, dout, back);
    matrix_add(dnormed, own, 1);
    norm_backward(model, cache, model->heads[reader / READERS_PER_HEAD].layer, own);
    d->at_reader(d->context, reader, own.data);
}

/* A rotation's transpose is the rotation between two reflections. */
static void rotate_backward(const Model *model, Matrix64 dx) {
    if (!spec_rotates(&model->spec)) return;
    Matrix64 second_half = matrix_cols(dx, dx.cols / 2, dx.cols / 2);
    matrix_scale(second_half, -1);
    rotate(model, dx.data, dx.rows);
    matrix_scale(second_half, -1);
}

/* Key j became own k_j + (1 - own) k_(j-1), for j > 0. */
static void smear_backward(const Model *model, int h, Matrix64 dk) {
    double own = head_own_key_share(&model->heads[h]);
    for (int j = 1; model->spec.smeared_keys && j < dk.rows; j++) {
        matrix_add(matrix_rows(dk, j - 1, 1), matrix_rows(dk, j, 1), 1 - own);
        matrix_scale(matrix_rows(dk, j, 1), own);
    }
}

/* scores[i, j] = rot_q[i] . (rot_k[j] + W_rel[i - j]) / attention_scale, and pattern is their
 * softmax. */
static void attend_backward(const Model *model, const Cache *cache, int h, const Gradient *d) {
    const Head *weights = &model->heads[h];
    const HeadCache *head = &cache->heads[h];
    int n = cache->length, d_head = model->spec.d_head;
    Matrix64 dscores = matrix_of(d->scores, n, n);
    Matrix64 dq = matrix_of(d->q, n, d_head), dk = matrix_of(d->k, n, d_head);
    for (size_t i = 0; i < (size_t)n; i++)
        softmax_gradient(head->pattern + i * (size_t)n, d->patterns[h] + i * (size_t)n, n,
                         d->scores + i * (size_t)n);
    matrix_scale(dscores, 1 / spec_attention_scale(&model->spec));
    multiply_masked(head_mask(model, h, n), dq, dscores, matrix_of(head->rot_k, n, d_head));
    multiply(dk, transposed(dscores), matrix_of(head->rot_q, n, d_head));
    Matrix64 W_rel = matrix_of(weights->W_rel, n, d_head);
    for (int i = 0; weights->W_rel && i < n; i++)
        for (int j = 0; j <= i; j++)
            matrix_add(matrix_rows(dq, i, 1), matrix_rows(W_rel, i - j, 1), AT(dscores, i, j));
    rotate_backward(model, dq);
    rotate_backward(model, dk);
    smear_backward(model, h, dk);
    project_backward(model, cache, READERS_PER_HEAD * h + INTO_Q, weights->W_Q, dq, d);
    project_backward(model, cache, READERS_PER_HEAD * h + INTO_K, weights->W_K, dk, d);
}

/* result = pattern v W_O, with v = normed W_V + b_V.  */
static void head_backward(const Model *model, const Cache *cache, int h, const Gradient *d) {
    const Head *weights = &model->heads[h];
    const HeadCache *head = &cache->heads[h];
    int n = cache->length, d_head = model->spec.d_head, d_model = model->spec.d_model;
    Matrix64 dz = matrix_of(d->z, n, d_head), dv = matrix_of(d->k, n, d_head);
    multiply(dz, matrix_of(d->stream, n, d_model),
             transposed(matrix_of(weights->W_O, d_head, d_model)));
    if (d->blend != 0) matrix_scale(dz, 1 - d->blend);
    multiply_into_masked(head_mask(model, h, n), matrix_of(d->patterns[h], n, n), dz,
                         transposed(matrix_of(head->v, n, d_head)));
    if (weights->layer == 0 && !d->at_reader) return;
    multiply(dv, transposed(matrix_of(head->pattern, n, n)), dz);
    project_backward(model, cache, READERS_PER_HEAD * h + INTO_V, weights->W_V, dv, d);
    if (head->attended) attend_backward(model, cache, h, d);
}

void backward(const Model *model, const Cache *cache, const Gradient *d) {
    const ModelSpec *spec = &model->spec;
    Matrix64 dnormed = matrix_of(d->normed, cache->length, spec->d_model);
    matrix_fill(matrix_of(d->stream, cache->length, spec->d_model), 0);
    multiply(dnormed, matrix_of(d->logits, cache->length, spec->d_vocab_out),
             transposed(matrix_of(model->W_U, spec->d_model, spec->d_vocab_out)));
    for (int layer = spec->n_layers - 1;; layer--) {
        norm_backward(model, cache, layer + 1, dnormed);
        if (d->at_reader && layer + 1 == spec->n_layers)
            d->at_reader(d->context, logits_reader(model), d->normed);
        matrix_add(matrix_of(d->stream, cache->length, spec->d_model), dnormed, 1);
        if (layer < 0) break;
        matrix_fill(dnormed, 0);
        for (int h = layer * spec->n_heads; h < (layer + 1) * spec->n_heads; h++)
            head_backward(model, cache, h, d);
    }
}
