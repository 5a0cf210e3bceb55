#include "analyze/measure/one_head.h"

#include "analyze/linalg/vector.h"

static int projections_width(const ModelSpec *spec) {
    return READERS_PER_HEAD * spec->n_heads * spec->d_head;
}

/* Positions that are added after the norm would make c depend on the position. */
static bool pays(const Subject *subject, int layer) {
    enum { LEAST_WEIGHTS = 1 << 14 };
    const ModelSpec *spec = &subject->model.spec;
    const Data *data = &subject->data;
    bool is_last = layer + 1 == spec->n_layers;
    double width = is_last ? spec->d_vocab_out : projections_width(spec);
    return (is_last || !spec_positions_in_qk(spec)) && 2 * spec->d_head <= spec->d_model &&
           spec->d_model * width >= LEAST_WEIGHTS && data->n_rows > 1 &&
           (double)data->n_rows * data->max_length >= 2 * spec->d_head;
}

int one_head_of(const Subject *subject, const bool *cut) {
    const Model *model = &subject->model;
    int head = model->total_heads - 1;
    while (head >= 0 && !cut[edge_place(model, (Edge){WRITER_HEADS + head, logits_reader(model)})])
        head--;
    if (head < 0) return -1;
    int layer = model->heads[head].layer;
    int next_reader = READERS_PER_HEAD * (layer + 1) * model->spec.n_heads;
    for (Edge edge = {0}; edge.reader <= logits_reader(model); edge.reader++)
        for (edge.writer = 0; edge.writer < count_writers(model); edge.writer++)
            if (cut[edge_place(model, edge)] !=
                (edge.writer == WRITER_HEADS + head && edge.reader >= next_reader))
                return -1;
    return pays(subject, layer) ? head : -1;
}

/* ---- What does not depend on the row ---- */

/* A layer's W_Q, W_K and W_V side by side, in the order of their readers; and in b, their biases.
 */
static Matrix64 join_projections(Arena *arena, const Model *model, int layer, Matrix64 b) {
    int d_model = model->spec.d_model, d_head = model->spec.d_head;
    Matrix64 W = matrix_new(arena, d_model, b.cols);
    for (int at = 0; at < W.cols; at += d_head) {
        const Head *head = &model->layers[layer].heads[at / d_head / READERS_PER_HEAD];
        const double *weights[] = {head->W_Q, head->W_K, head->W_V};
        const double *biases[] = {head->b_Q, head->b_K, head->b_V};
        int into = at / d_head % READERS_PER_HEAD;
        matrix_copy(matrix_cols(W, at, d_head), matrix_of(weights[into], d_model, d_head));
        matrix_copy(matrix_cols(b, at, d_head), matrix_of(biases[into], 1, d_head));
    }
    return W;
}

static Crossing cross(Arena *arena, const Subject *subject, int layer) {
    const Model *model = &subject->model;
    const ModelSpec *spec = &model->spec;
    const Norm *norm = norm_at(model, layer + 1);
    bool is_last = layer + 1 == spec->n_layers;
    Matrix64 c = matrix_new(arena, 1, is_last ? spec->d_vocab_out : projections_width(spec));
    Matrix64 W = is_last ? unembedding(model) : join_projections(arena, model, layer + 1, c);
    if (is_last) matrix_copy(c, matrix_of(model->b_U, 1, c.cols));
    multiply_add(c, matrix_of(norm->b, 1, W.rows), W);
    return (Crossing){
        heads_through(arena, subject->pool, model, layer * spec->n_heads, spec->n_heads, norm, W),
        c};
}

bool one_heads_create(Arena *arena, const StandIns *stand_ins, const int *heads, int count,
                      OneHeads *all, Error *err) {
    const Model *model = &stand_ins->subject->model;
    *all = (OneHeads){stand_ins, arena_new(arena, Crossing, (size_t)model->spec.n_layers)};
    for (int i = 0; !arena->failed && i < count; i++) {
        int layer = heads[i] < 0 ? -1 : model->heads[heads[i]].layer;
        if (layer >= 0 && !all->crossings[layer].through.data)
            all->crossings[layer] = cross(arena, stand_ins->subject, layer);
    }
    return arena_ok(arena, err);
}

OneHeadScratch one_head_scratch(Arena *arena, const Model *model, int max_length) {
    return (OneHeadScratch){matrix_new(arena, max_length, model->spec.d_head),
                            matrix_new(arena, max_length, model->spec.d_model),
                            arena_new(arena, double, (size_t)max_length),
                            matrix_padded(arena, max_length, projections_width(&model->spec))};
}

/* ---- One row ---- */

/* y = (z' - z) / s' * through, where row k is at positions[k], or without those at k. */
static void begin(const OneHeads *all, int head, const Cache *intact, const int *positions,
                  OneHeadScratch *scratch, Matrix64 y) {
    const Model *model = &all->stand_ins->subject->model;
    int layer = model->heads[head].layer;
    const Residual *resid = &intact->resids[layer + 1];
    Matrix64 change = matrix_rows(scratch->change, 0, y.rows);
    Matrix64 x = matrix_rows(scratch->x, 0, y.rows);
    for (int k = 0; k < x.rows; k++) {
        ptrdiff_t at = positions ? positions[k] : k;
        vectors()->mix(&AT(change, k, 0), 1, all->stand_ins->fixed_z[head] + at * change.cols, -1,
                       intact->heads[head].z + at * change.cols, change.cols);
        matrix_copy(matrix_rows(x, k, 1), matrix_of(resid->x + at * x.cols, 1, x.cols));
    }
    multiply_add(x, change, matrix_of(model->heads[head].W_O, change.cols, x.cols));
    norm_scale(model, x.data, x.rows, scratch->kept);
    for (int k = 0; k < x.rows; k++) {
        matrix_scale(matrix_rows(change, k, 1), 1 / scratch->kept[k]);
        scratch->kept[k] = resid->scale[positions ? positions[k] : k] / scratch->kept[k];
    }
    multiply(y, change,
             matrix_rows(all->crossings[layer].through, head % model->spec.n_heads * change.cols,
                         change.cols));
}

/* y += kept * intact + (1 - kept) c */
static void finish(double *y, double kept, const double *intact, const double *c, int n) {
    const VectorKernels *by = vectors();
    by->mix(y, 1, y, kept, intact, n);
    by->mix(y, 1, y, 1 - kept, c, n);
}

void one_head_project(const OneHeads *all, int head, const Cache *intact, OneHeadScratch *scratch,
                      Intervention *change) {
    const Model *model = &all->stand_ins->subject->model;
    int next = model->heads[head].layer + 1, d_head = model->spec.d_head;
    Matrix64 y = matrix_rows(scratch->projected, 0, intact->length);
    begin(all, head, intact, NULL, scratch, y);
    for (int at = 0; at < y.cols; at += d_head) {
        const HeadCache *own =
            &intact->heads[next * model->spec.n_heads + at / d_head / READERS_PER_HEAD];
        int into = at / d_head % READERS_PER_HEAD;
        Matrix64 before =
            matrix_of((const double *[]){own->q, own->k, own->v}[into], y.rows, d_head);
        for (int i = into == INTO_Q ? first_destination(model, intact, next) : 0; i < y.rows; i++)
            finish(&AT(y, i, at), scratch->kept[i], &AT(before, i, 0),
                   &AT(all->crossings[next - 1].constant, 0, at), d_head);
    }
    change->projected = y;
    change->projected_layer = next;
}

void one_head_begin(const OneHeads *all, int head, const Visit *visit, OneHeadScratch *scratch,
                    Matrix64 logits) {
    begin(all, head, visit->cache, visit->readout->positions, scratch, logits);
}

const double *one_head_logits(const OneHeads *all, const Readout *intact,
                              const OneHeadScratch *scratch, Matrix64 logits, int k) {
    const Crossing *last = &all->crossings[intact->model->spec.n_layers - 1];
    finish(&AT(logits, k, 0), scratch->kept[k], &AT(intact->logits, k, 0), last->constant.data,
           logits.cols);
    return &AT(logits, k, 0);
}
