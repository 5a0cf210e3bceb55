#include "analyze/circuit/routes.h"

#include "analyze/linalg/vector.h"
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

static Matrix64 *make_bridges(Arena *arena, const Model *model) {
    int n = model->total_heads, d_head = model->spec.d_head, d_model = model->spec.d_model;
    Matrix64 *bridges = arena_new(arena, Matrix64, (size_t)n * (size_t)n);
    Matrix64 written = matrix_new(arena, d_head, d_model);
    for (int from = 0; from < n; from++)
        for (int to = 0; !arena->failed && to < n; to++) {
            const Head *early = &model->heads[from], *late = &model->heads[to];
            if (early->layer >= late->layer) continue;
            matrix_copy(written, matrix_of(early->W_O, d_head, d_model));
            centre_and_gain(model, norm_at(model, late->layer), written);
            bridges[from * n + to] =
                matrix_product(arena, written, matrix_of(late->W_V, d_model, d_head));
        }
    return bridges;
}

bool routes_create(Arena *arena, const Model *model, Routes *routes, Error *err) {
    const ModelSpec *spec = &model->spec;
    int n_paths = count_paths(spec, spec->n_layers);
    bool grouped = n_paths > MOST_PATHS;
    if (grouped) n_paths = model->total_heads + spec->n_layers;
    *routes = (Routes){model, arena_new(arena, Term, (size_t)n_paths + 1), n_paths + 1, grouped,
                       grouped ? NULL : make_bridges(arena, model)};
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
    Flow flow = {.shares = arena_new(arena, double *, (size_t)count_shares(routes)),
                 .read = arena_new(arena, double, stream),
                 .values = arena_new(arena, double, head),
                 .mixed = arena_new(arena, double, head)};
    for (int s = 0; s < count_shares(routes); s++) {
        double *share = matrix_new(arena, max_length, share_width(routes, s)).data;
        if (flow.shares) flow.shares[s] = share;
    }
    return flow;
}

/* ---- Following them ---- */

typedef struct {
    const Routes *routes;
    const Model *model;
    const Cache *cache;
    Flow *flow;
} Walk;

static Matrix64 as_stream(Walk walk, const double *x) {
    return matrix_of(x, walk.cache->length, walk.model->spec.d_model);
}

static Matrix64 as_head(Walk walk, const double *x) {
    return matrix_of(x, walk.cache->length, walk.model->spec.d_head);
}

static Matrix64 share_of(Walk walk, int share) {
    return matrix_of(walk.flow->shares[share], walk.cache->length, share_width(walk.routes, share));
}

static Matrix64 W_O_of(const Model *model, int h) {
    return matrix_of(model->heads[h].W_O, model->spec.d_head, model->spec.d_model);
}

/* The norm at `depth` of what a term writes, with its scale held. Only the bias term gets its bias.
 */
static Matrix64 read_through_norm(Walk walk, int depth, int term) {
    const Norm *norm = norm_at(walk.model, depth);
    Matrix64 x = share_of(walk, term), read = as_stream(walk, walk.flow->read);
    int head = share_head(walk.routes, term);
    if (head >= 0) multiply(read, x, W_O_of(walk.model, head));
    norm_linear(walk.model, norm, head >= 0 ? read.data : x.data, walk.cache->resids[depth].scale,
                read.rows, read.data);
    if (term == walk.routes->n_terms - 1) add_bias(read.data, norm->b, read.rows, read.cols);
    return read;
}

static bool is_bridged(const Routes *routes, int term) {
    return routes->bridges && routes->terms[term].head >= 0;
}

/* The part of head h's values that comes from a term: by a bridge, or else from flow->read. */
static Matrix64 values_from(Walk walk, int term, int h) {
    const Routes *routes = walk.routes;
    const Head *head = &walk.model->heads[h];
    Matrix64 values = as_head(walk, walk.flow->values), read = as_stream(walk, walk.flow->read);
    if (is_bridged(routes, term)) {
        const double *scale = walk.cache->resids[head->layer].scale;
        multiply(values, share_of(walk, term),
                 routes->bridges[routes->terms[term].head * walk.model->total_heads + h]);
        for (int i = 0; i < values.rows; i++) matrix_scale(matrix_rows(values, i, 1), 1 / scale[i]);
        return values;
    }
    multiply(values, read, matrix_of(head->W_V, read.cols, values.cols));
    if (term == routes->n_terms - 1) add_bias(values.data, head->b_V, values.rows, values.cols);
    return values;
}

static void move_through_head(Walk walk, int from, int h) {
    const Routes *routes = walk.routes;
    int length = walk.cache->length, bias = routes->n_terms - 1;
    int to = from == bias ? bias : term_after(routes, from, h);
    bool own = routes->terms[to].head >= 0; /* no other head writes that term */
    Matrix64 z = own ? share_of(walk, to) : as_head(walk, walk.flow->mixed);
    multiply_masked(head_mask(walk.model, h, length), z,
                    matrix_of(walk.cache->heads[h].pattern, length, length),
                    values_from(walk, from, h));
    if (!own) multiply_add(share_of(walk, to), z, W_O_of(walk.model, h));
    if (from != bias) matrix_add(share_of(walk, routes->n_terms + h), z, 1);
}

static bool exists_before(const Model *model, const Term *term, int layer) {
    return term->head >= 0 ? model->heads[term->head].layer < layer : term->order <= layer;
}

/* A head writes to a later term than it reads, or from bias to bias. Going from the last term to
 * the first therefore reads each one before this layer adds to it. */
static void follow_layer(Walk walk, int layer) {
    const Routes *routes = walk.routes;
    int bias = routes->n_terms - 1, n_heads = walk.model->spec.n_heads;
    for (int from = bias; from >= 0; from--) {
        if (!exists_before(walk.model, &routes->terms[from], layer)) continue;
        if (!is_bridged(routes, from)) read_through_norm(walk, layer, from);
        for (int h = layer * n_heads; h < (layer + 1) * n_heads; h++)
            move_through_head(walk, from, h);
    }
    Matrix64 constant = share_of(walk, bias);
    add_bias(constant.data, walk.model->layers[layer].b_O, constant.rows, constant.cols);
}

void routes_follow(const Routes *routes, const Cache *cache, Flow *flow) {
    Walk walk = {routes, routes->model, cache, flow};
    for (int s = 1; s < count_shares(routes); s++)
        if (s >= routes->n_terms || share_head(routes, s) < 0) matrix_fill(share_of(walk, s), 0);
    matrix_copy(share_of(walk, 0), as_stream(walk, cache->resids[0].x));
    for (int layer = 0; layer < walk.model->spec.n_layers; layer++) follow_layer(walk, layer);
}

void share_input(const Routes *routes, const Cache *cache, const Flow *flow, int share,
                 int position, double *input) {
    const Model *model = routes->model;
    int width = share_width(routes, share);
    const double *x = flow->shares[share] + (ptrdiff_t)position * width;
    const double *scale = &cache->resids[model->spec.n_layers].scale[position];
    if (share_head(routes, share) >= 0)
        vectors()->stretch(input, x, 0, 1 / *scale, NULL, width);
    else
        norm_linear(model, &model->ln_final, x, scale, 1, input);
    if (share == routes->n_terms - 1) add_bias(input, model->ln_final.b, 1, width);
}

Matrix64 term_final(const Routes *routes, const Cache *cache, Flow *flow, int term) {
    return read_through_norm((Walk){routes, routes->model, cache, flow},
                             routes->model->spec.n_layers, term);
}

Matrix64 centred_directions(Arena *arena, const Model *model, const int *outputs, int count) {
    Matrix64 W_U = unembedding(model);
    Matrix64 directions = matrix_new(arena, count, W_U.rows);
    for (int d = 0; d < directions.cols; d++) {
        double mean = vectors()->sum(&AT(W_U, d, 0), W_U.cols) / W_U.cols;
        for (int i = 0; i < count; i++) AT(directions, i, d) = AT(W_U, d, outputs[i]) - mean;
    }
    return directions;
}

/* ---- Following one backwards: each step is the transpose of its step above ---- */

static void back_through_norm(Walk walk, int depth, Matrix64 g) {
    const double *gain = norm_at(walk.model, depth)->w, *scale = walk.cache->resids[depth].scale;
    for (int i = 0; i < g.rows; i++)
        vectors()->stretch(&AT(g, i, 0), &AT(g, i, 0), 0, 1 / scale[i], gain, g.cols);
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
    Walk walk = {routes, model, cache, flow};
    Matrix64 g = as_stream(walk, flow->read), input = as_stream(walk, cache->resids[0].x);
    matrix_fill(g, 0);
    matrix_copy(matrix_rows(g, position, 1), matrix_of(direction, 1, g.cols));
    back_through_norm(walk, model->spec.n_layers, g);
    for (const Term *at = &routes->terms[term]; at->head >= 0; at = &routes->terms[at->before]) {
        back_through_head(walk, at->head, g);
        back_through_norm(walk, model->heads[at->head].layer, g);
    }
    for (int s = 0; s < g.rows; s++)
        by_source[s] = matrix_dot(matrix_rows(g, s, 1), matrix_rows(input, s, 1));
}
