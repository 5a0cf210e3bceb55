#include "analyze/circuit/routes.h"

#include "analyze/linalg/matrix.h"
#include "analyze/model/masked.h"

/* ---- The list of terms ---- */

/* (n_heads + 1)^n_layers, or MOST_PATHS + 1 if that is less. */
static int count_paths(const ModelSpec *spec, int n_layers) {
    int count = 1;
    for (int l = 0; l < n_layers && count <= MOST_PATHS; l++) count *= spec->n_heads + 1;
    return count <= MOST_PATHS ? count : MOST_PATHS + 1;
}

/* The term that `head` writes when it reads the term `from`. */
static int term_after(const Routes *routes, int from, int head) {
    const Model *model = routes->model;
    if (routes->grouped)
        return from == 0 ? 1 + head : model->total_heads + routes->terms[from].order;
    int earlier = count_paths(&model->spec, model->heads[head].layer);
    return earlier * (1 + head % model->spec.n_heads) + from;
}

static void add_chain(Arena *arena, Routes *routes, int from, int head) {
    const Term *before = &routes->terms[from];
    const char *name = routes->model->heads[head].name;
    routes->terms[term_after(routes, from, head)] =
        (Term){.name = from ? arena_format(arena, "%s>%s", before->name, name) : name,
               .order = before->order + 1,
               .head = head,
               .before = from};
}

bool routes_create(Arena *arena, const Model *model, Routes *routes, Error *err) {
    const ModelSpec *spec = &model->spec;
    int n_paths = count_paths(spec, spec->n_layers);
    bool grouped = n_paths > MOST_PATHS;
    if (grouped) n_paths = model->total_heads + spec->n_layers;
    *routes = (Routes){model, arena_new(arena, Term, (size_t)n_paths + 1), n_paths + 1, grouped};
    if (!arena_ok(arena, err)) return false;
    routes->terms[0] = (Term){"direct", 0, -1, -1};
    routes->terms[n_paths] = (Term){"bias", 0, -1, -1};
    for (int h = 0; h < model->total_heads; h++) {
        int n_earlier = grouped ? 1 : count_paths(spec, model->heads[h].layer);
        for (int from = 0; from < n_earlier; from++) add_chain(arena, routes, from, h);
    }
    for (int order = 2; grouped && order <= spec->n_layers; order++)
        routes->terms[model->total_heads + order - 1] =
            (Term){arena_format(arena, "order%d", order), order, -1, -1};
    return arena_ok(arena, err);
}

Flow flow_new(Arena *arena, const Routes *routes, int max_length) {
    const Model *model = routes->model;
    size_t stream = (size_t)max_length * (size_t)model->spec.d_model;
    size_t head = (size_t)max_length * (size_t)model->spec.d_head;
    return (Flow){.streams = arena_new(arena, double, stream *(size_t)routes->n_terms),
                  .totals = arena_new(arena, double, stream *(size_t)model->total_heads),
                  .stride = stream,
                  .read = arena_new(arena, double, stream),
                  .values = arena_new(arena, double, head),
                  .mixed = arena_new(arena, double, head),
                  .written = arena_new(arena, double, stream)};
}

/* ---- Following them ---- */

typedef struct {
    const Model *model;
    const Cache *cache;
    Flow *flow;
} Walk;

static Matrix64 stream_at(Walk walk, const double *streams, int index) {
    return matrix_of(streams + (size_t)index * walk.flow->stride, walk.cache->length,
                     walk.model->spec.d_model);
}

/* flow->read = the norm at `depth` of x, with its scale held. Only the bias term gets its bias. */
static void read_through_norm(Walk walk, int depth, Matrix64 x, bool with_bias) {
    const Norm *norm = norm_at(walk.model, depth);
    norm_linear(walk.model, norm, x.data, walk.cache->resids[depth].scale, x.rows, walk.flow->read);
    if (with_bias) add_bias(walk.flow->read, norm->b, x.rows, x.cols);
}

/* A (flow->read W_V) W_O, with the head's pattern A held. */
static Matrix64 move_through_head(Walk walk, int h, bool with_bias) {
    const Head *head = &walk.model->heads[h];
    int length = walk.cache->length, d_model = walk.model->spec.d_model,
        d_head = walk.model->spec.d_head;
    Matrix64 values = matrix_of(walk.flow->values, length, d_head);
    Matrix64 mixed = matrix_of(walk.flow->mixed, length, d_head);
    Matrix64 written = stream_at(walk, walk.flow->written, 0);
    multiply(values, stream_at(walk, walk.flow->read, 0), matrix_of(head->W_V, d_model, d_head));
    if (with_bias) add_bias(values.data, head->b_V, length, d_head);
    multiply_masked(head_mask(walk.model, h, length), mixed,
                    matrix_of(walk.cache->heads[h].pattern, length, length), values);
    multiply(written, mixed, matrix_of(head->W_O, d_head, d_model));
    return written;
}

static bool exists_before(const Model *model, const Term *term, int layer) {
    return term->head >= 0 ? model->heads[term->head].layer < layer : term->order <= layer;
}

/* A head writes to a later term than it reads, or from bias to bias. Going from the last term to
 * the first therefore reads each one before this layer adds to it. */
static void follow_layer(const Routes *routes, Walk walk, int layer) {
    const Model *model = routes->model;
    int bias = routes->n_terms - 1, n_heads = model->spec.n_heads;
    for (int from = bias; from >= 0; from--) {
        if (!exists_before(model, &routes->terms[from], layer)) continue;
        read_through_norm(walk, layer, stream_at(walk, walk.flow->streams, from), from == bias);
        for (int h = layer * n_heads; h < (layer + 1) * n_heads; h++) {
            Matrix64 written = move_through_head(walk, h, from == bias);
            int to = from == bias ? bias : term_after(routes, from, h);
            matrix_add(stream_at(walk, walk.flow->streams, to), written, 1);
            if (from != bias) matrix_add(stream_at(walk, walk.flow->totals, h), written, 1);
        }
    }
    Matrix64 constant = stream_at(walk, walk.flow->streams, bias);
    add_bias(constant.data, model->layers[layer].b_O, constant.rows, constant.cols);
}

void routes_follow(const Routes *routes, const Cache *cache, Flow *flow) {
    Walk walk = {routes->model, cache, flow};
    for (int t = 1; t < routes->n_terms; t++) matrix_fill(stream_at(walk, flow->streams, t), 0);
    for (int h = 0; h < walk.model->total_heads; h++)
        matrix_fill(stream_at(walk, flow->totals, h), 0);
    matrix_copy(stream_at(walk, flow->streams, 0), stream_at(walk, cache->resids[0].x, 0));
    for (int layer = 0; layer < walk.model->spec.n_layers; layer++)
        follow_layer(routes, walk, layer);
}

static void to_logits(Walk walk, Matrix64 stream, bool with_bias, double *logits) {
    const ModelSpec *spec = &walk.model->spec;
    read_through_norm(walk, spec->n_layers, stream, with_bias);
    multiply(matrix_of(logits, stream.rows, spec->d_vocab_out), stream_at(walk, walk.flow->read, 0),
             matrix_of(walk.model->W_U, spec->d_model, spec->d_vocab_out));
    if (with_bias) add_bias(logits, walk.model->b_U, stream.rows, spec->d_vocab_out);
}

void term_logits(const Routes *routes, const Cache *cache, Flow *flow, int term, double *logits) {
    Walk walk = {routes->model, cache, flow};
    to_logits(walk, stream_at(walk, flow->streams, term), term == routes->n_terms - 1, logits);
}

void head_logits(const Routes *routes, const Cache *cache, Flow *flow, int head, double *logits) {
    Walk walk = {routes->model, cache, flow};
    to_logits(walk, stream_at(walk, flow->totals, head), false, logits);
}

/* ---- Following one backwards: each step is the transpose of its step above ---- */

static void back_through_norm(Walk walk, int depth, Matrix64 g) {
    const double *gain = norm_at(walk.model, depth)->w, *scale = walk.cache->resids[depth].scale;
    for (int i = 0; i < g.rows; i++)
        for (int d = 0; d < g.cols; d++) AT(g, i, d) *= (gain ? gain[d] : 1) / scale[i];
    if (spec_centres(&walk.model->spec)) centre_rows(g);
}

static void back_through_head(Walk walk, int h, Matrix64 g) {
    const Head *head = &walk.model->heads[h];
    int d_head = walk.model->spec.d_head;
    Matrix64 mixed = matrix_of(walk.flow->mixed, g.rows, d_head);
    Matrix64 values = matrix_of(walk.flow->values, g.rows, d_head);
    multiply(mixed, g, transposed(matrix_of(head->W_O, d_head, g.cols)));
    multiply(values, transposed(matrix_of(walk.cache->heads[h].pattern, g.rows, g.rows)), mixed);
    multiply(g, values, transposed(matrix_of(head->W_V, g.cols, d_head)));
}

void term_by_source(const Routes *routes, const Cache *cache, Flow *flow, int term, int position,
                    const double *direction, double *by_source) {
    const Model *model = routes->model;
    int n_outputs = model->spec.d_vocab_out;
    Walk walk = {model, cache, flow};
    Matrix64 g = stream_at(walk, flow->written, 0), input = stream_at(walk, cache->resids[0].x, 0);
    matrix_fill(g, 0);
    multiply(matrix_rows(g, position, 1), matrix_of(direction, 1, n_outputs),
             transposed(matrix_of(model->W_U, g.cols, n_outputs)));
    back_through_norm(walk, model->spec.n_layers, g);
    for (const Term *at = &routes->terms[term]; at->head >= 0; at = &routes->terms[at->before]) {
        back_through_head(walk, at->head, g);
        back_through_norm(walk, model->heads[at->head].layer, g);
    }
    for (int s = 0; s < g.rows; s++)
        by_source[s] = matrix_dot(matrix_rows(g, s, 1), matrix_rows(input, s, 1));
}
