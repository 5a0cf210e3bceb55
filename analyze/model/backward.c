#include "analyze/model/backward.h"

#include "analyze/linalg/vector.h"
#include "analyze/model/masked.h"

enum { POSITIONS_AT_ONCE = 64 };

typedef struct {
    const Model *model;
    const Cache *cache;
    const Backward *wanted;
    const Gradient *d;
} Pass;

Gradient gradient_new(Arena *arena, const Model *model, int max_length) {
    const ModelSpec *spec = &model->spec;
    int at_once = max_length < POSITIONS_AT_ONCE ? max_length : POSITIONS_AT_ONCE;
    return (Gradient){.logits = matrix_new(arena, at_once, spec->d_vocab_out),
                      .positions = arena_new(arena, int, (size_t)at_once),
                      .stream = matrix_new(arena, max_length, spec->d_model).data,
                      .normed = matrix_new(arena, max_length, spec->d_model).data,
                      .own = matrix_new(arena, max_length, spec->d_model).data,
                      .row = matrix_new(arena, 1, spec->d_model).data,
                      .scores = matrix_new(arena, max_length, max_length).data,
                      .z = matrix_new(arena, max_length, spec->d_head).data,
                      .q = matrix_new(arena, max_length, spec->d_head).data,
                      .k = matrix_new(arena, max_length, spec->d_head).data};
}

/* Of an array with a row for each position, those from `first` on. */
static Matrix64 rows_of(const Pass *pass, const double *x, int first, int width) {
    return rows_from(matrix_of(x, pass->cache->length, width), first);
}

static Matrix64 as_stream(const Pass *pass, const double *x, int first) {
    return rows_of(pass, x, first, pass->model->spec.d_model);
}

static Matrix64 as_head(const Pass *pass, const double *x, int first) {
    return rows_of(pass, x, first, pass->model->spec.d_head);
}

static Matrix64 as_square(const Pass *pass, const double *x, int first) {
    return rows_of(pass, x, first, pass->cache->length);
}

void softmax_gradient(const double *p, const double *dp, int n, double *dscores) {
    vectors()->stretch(dscores, dp, vectors()->dot(p, dp, 0, n), 1, p, n);
}

/* normed = u * w + b, with u = centred x / scale. So with g = dnormed * w,
 * dx = centred (g - u mean(g * u)) / scale. It turns dnormed into dx in place. */
static void norm_backward(const Pass *pass, int depth, int first, double *dnormed) {
    const VectorKernels *by = vectors();
    const ModelSpec *spec = &pass->model->spec;
    const Residual *resid = &pass->cache->resids[depth];
    const double *w = norm_at(pass->model, depth)->w;
    int n = spec->d_model;
    for (ptrdiff_t i = first; spec->normalization != NORM_NONE && i < pass->cache->length; i++) {
        const double *x = resid->x + i * n;
        double *g = dnormed + i * n, *u = pass->d->row, shrink = 1 / resid->scale[i];
        by->stretch(u, x, spec_centres(spec) ? by->sum(x, n) / n : 0, shrink, NULL, n);
        by->stretch(g, g, 0, shrink, w, n);
        by->mix(g, 1, g, -by->dot(g, u, 0, n) / n, u, n);
        if (spec_centres(spec)) by->stretch(g, g, by->sum(g, n) / n, 1, NULL, n);
    }
}

/* A head's q, k or v is normed W + b. `dout` may lack its first rows. */
static void project_backward(const Pass *pass, int reader, const double *W, Matrix64 dout) {
    int first = pass->cache->length - dout.rows;
    Matrix64 back = transposed(matrix_of(W, pass->model->spec.d_model, dout.cols));
    Matrix64 dnormed = as_stream(pass, pass->d->normed, first),
             own = as_stream(pass, pass->d->own, first);
    if (!pass->wanted->at_reader) {
        multiply_add(dnormed, dout, back);
        return;
    }
    multiply(own, dout, back);
    matrix_add(dnormed, own, 1);
    norm_backward(pass, pass->model->heads[reader / READERS_PER_HEAD].layer, first, pass->d->own);
    pass->wanted->at_reader(pass->wanted->context, reader, own);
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
 * softmax. It turns dpattern into dscores in place. */
static void attend_backward(const Pass *pass, int h, int first) {
    const Model *model = pass->model;
    const Head *weights = &model->heads[h];
    const HeadCache *head = &pass->cache->heads[h];
    int n = pass->cache->length;
    Matrix64 dscores = as_square(pass, pass->d->scores, first),
             pattern = as_square(pass, head->pattern, first);
    Matrix64 dq = as_head(pass, pass->d->q, first), dk = as_head(pass, pass->d->k, 0);
    for (int i = 0; i < dscores.rows; i++)
        softmax_gradient(&AT(pattern, i, 0), &AT(dscores, i, 0), n, &AT(dscores, i, 0));
    matrix_scale(dscores, 1 / spec_attention_scale(&model->spec));
    multiply_masked(head_mask(model, h, n), dq, dscores, as_head(pass, head->rot_k, 0));
    multiply(dk, transposed(dscores), as_head(pass, head->rot_q, first));
    for (int i = 0; weights->W_rel && i < dq.rows; i++)
        for (int j = 0; j <= first + i; j++)
            matrix_add(matrix_rows(dq, i, 1),
                       matrix_rows(as_head(pass, weights->W_rel, 0), first + i - j, 1),
                       AT(dscores, i, j));
    rotate_backward(model, as_head(pass, pass->d->q, 0));
    rotate_backward(model, dk);
    smear_backward(model, h, dk);
    project_backward(pass, READERS_PER_HEAD * h + INTO_Q, weights->W_Q, dq);
    project_backward(pass, READERS_PER_HEAD * h + INTO_K, weights->W_K, dk);
}

/* result = pattern v W_O, with v = normed W_V + b_V. */
static void head_backward(const Pass *pass, int h) {
    const Model *model = pass->model;
    const Backward *wanted = pass->wanted;
    const Head *weights = &model->heads[h];
    const HeadCache *head = &pass->cache->heads[h];
    int first = first_destination(model, pass->cache, weights->layer);
    Matrix64 dz = as_head(pass, pass->d->z, first), dv = as_head(pass, pass->d->k, 0);
    Matrix64 dpattern = as_square(pass, pass->d->scores, first);
    multiply(dz, as_stream(pass, pass->d->stream, first),
             transposed(matrix_of(weights->W_O, dz.cols, model->spec.d_model)));
    if (wanted->blend != 0) matrix_scale(dz, 1 - wanted->blend);
    multiply_into_masked(head_mask(model, h, pass->cache->length), dpattern, dz,
                         transposed(as_head(pass, head->v, 0)));
    if (wanted->at_pattern) wanted->at_pattern(wanted->context, h, dpattern);
    if (weights->layer == wanted->lowest_layer && !wanted->at_reader) return;
    multiply(dv, transposed(as_square(pass, head->pattern, first)), dz);
    project_backward(pass, READERS_PER_HEAD * h + INTO_V, weights->W_V, dv);
    if (head->attended) attend_backward(pass, h, first);
}

/* logits = normed W_U + b_U, and only at the scored positions is dlogits not zero. */
static void unembed_backward(const Pass *pass) {
    const Backward *wanted = pass->wanted;
    const Gradient *d = pass->d;
    Matrix64 dnormed = as_stream(pass, d->normed, 0), gathered = as_stream(pass, d->own, 0);
    Matrix64 W_U = matrix_of(pass->model->W_U, dnormed.cols, d->logits.cols);
    matrix_fill(dnormed, 0);
    for (int next = pass->cache->first_wanted; next < dnormed.rows;) {
        int count = 0;
        for (; next < dnormed.rows && count < d->logits.rows; next++) {
            if (wanted->targets && wanted->targets[next] < 0) continue;
            wanted->at_logits(wanted->context, next, &AT(d->logits, count, 0));
            d->positions[count++] = next;
        }
        multiply(matrix_rows(gathered, 0, count), matrix_rows(d->logits, 0, count),
                 transposed(W_U));
        for (int i = 0; i < count; i++)
            matrix_copy(matrix_rows(dnormed, d->positions[i], 1), matrix_rows(gathered, i, 1));
    }
}

void backward(const Model *model, const Cache *cache, const Backward *wanted, const Gradient *d) {
    const ModelSpec *spec = &model->spec;
    Pass pass = {model, cache, wanted, d};
    Matrix64 dnormed = as_stream(&pass, d->normed, 0), dstream = as_stream(&pass, d->stream, 0);
    unembed_backward(&pass);
    norm_backward(&pass, spec->n_layers, cache->first_wanted, d->normed);
    if (wanted->at_reader)
        wanted->at_reader(wanted->context, logits_reader(model),
                          rows_from(dnormed, cache->first_wanted));
    matrix_copy(dstream, dnormed);
    for (int layer = spec->n_layers - 1; layer >= wanted->lowest_layer; layer--) {
        matrix_fill(dnormed, 0);
        for (int h = layer * spec->n_heads; h < (layer + 1) * spec->n_heads; h++)
            head_backward(&pass, h);
        if (layer == wanted->lowest_layer) break;
        norm_backward(&pass, layer, 0, d->normed);
        matrix_add(dstream, dnormed, 1);
    }
}
