/* A layer is four moves: project, adjust Q and K, attend, write. */
#include "train/step/pass.h"

/* Project: qkv = W' norm(x) + b'. In the first layer W' x is a sum of two table rows, so
 *     qkv = (token_qkv[token] + position_qkv[position]) / sigma + b'. */

static Gather first_layer_tables(const Pass *pass, const Packed *packed, Matrix qkv) {
    Gather gather = {.y = qkv, .first = {packed->token_qkv, pass->chunk.tokens}};
    if (packed->position_qkv.data)
        gather.second = (Lookup){packed->position_qkv, pass->chunk.positions};
    if (pass->plan->normed) gather.scale = pass->layers[0].in.inverse_sigma;
    gather.start = packed->layers[0].qkv.b;
    gather.start.stride = 0;
    return gather;
}

static void look_up_forward(const Pass *pass, Matrix qkv) {
    Gather tables = first_layer_tables(pass, pass->weights, qkv);
    pass->kernels->gather(&tables);
}

/* The tables carry the gradient of W' x. What is left is that of sigma, which needs
 * dn . n = dqkv . (qkv - b'). */
static void look_up_backward(const Pass *pass, Matrix dqkv, Matrix dx) {
    const LayerCache *cache = &pass->layers[0];
    Gather dtables = first_layer_tables(pass, pass->dweights, dqkv);
    pass->kernels->scatter(&dtables);
    pass->kernels->add_tiles(pass->dweights->layers[0].qkv.b, dqkv);
    if (!pass->plan->normed) return;
    if (spec_positions_in_qk(&pass->plan->spec))
        look_up_forward(pass, used(cache->qkv, dqkv.columns)); /* again, without the positions */
    pass->kernels->column_dots(pass->dots, dqkv, cache->qkv, pass->weights->layers[0].qkv.b);
    pass->kernels->norm_backward(dx, (Matrix){0}, used(cache->in.n, dx.columns),
                                 cache->in.inverse_sigma, pass->dots, false);
}

/* Shortformer: q and k also read W_pos, after the norm. */
static Gather position_terms(const Pass *pass, const PackedLayer *layer, Matrix qkv) {
    Matrix qk = matrix_rows(qkv, 0, 2 * pass->plan->HE);
    return (Gather){.y = qk, .first = {layer->position_qk, pass->chunk.positions}, .start = qk};
}

static void project_forward(const Pass *pass, int l) {
    const PackedLayer *layer = &pass->weights->layers[l];
    Matrix qkv = used(pass->layers[l].qkv, pass->chunk.length);
    if (l == 0 && pass->plan->tables) {
        norm_forward(pass, &pass->layers[0].in, qkv.columns);
        look_up_forward(pass, qkv);
    } else {
        read_forward(pass, layer->qkv, qkv, &pass->layers[l].in);
    }
    if (layer->position_qk.data) {
        Gather positions = position_terms(pass, layer, qkv);
        pass->kernels->gather(&positions);
    }
}

static void project_backward(const Pass *pass, int l, Matrix dx) {
    const PackedLayer *layer = &pass->weights->layers[l], *dlayer = &pass->dweights->layers[l];
    Matrix dqkv = used(pass->dqkv, pass->chunk.length);
    if (layer->position_qk.data) {
        Gather dpositions = position_terms(pass, dlayer, dqkv);
        pass->kernels->scatter(&dpositions);
    }
    if (l == 0 && pass->plan->tables)
        look_up_backward(pass, dqkv, dx);
    else
        read_backward(pass, layer->qkv, dlayer->qkv, dqkv, &pass->layers[l].in, dx);
}

/* Attend: z = v softmax(k^T q / attention_scale), for each head. */

static const Queries *queries_of(const Pass *pass, int l) {
    return l == pass->plan->spec.n_layers - 1 ? pass->chunk.last : &pass->chunk.all;
}

static bool scored_only(const Pass *pass, int l) {
    return queries_of(pass, l) != &pass->chunk.all;
}

/* Whether the layer's mask hides any of the keys that the tiles give a query. */
static bool hides_keys(const Plan *plan, int l) {
    Mask mask = plan->layout->masks[l];
    return mask.visible || mask.sees_future != plan->sees_future;
}

/* Head h of the queries (part 0), keys (1) or values (2). */
static Matrix head_rows(const Pass *pass, Matrix m, int part, int h, int columns) {
    int E = pass->plan->spec.d_head;
    return matrix_rows(used(m, columns), part * pass->plan->HE + h * E, E);
}

static Attention head_of(const Pass *pass, int l, int h) {
    const LayerCache *cache = &pass->layers[l];
    const Queries *queries = queries_of(pass, l);
    int N = pass->chunk.length;
    return (Attention){
        .q = head_rows(pass, scored_only(pass, l) ? pass->scored_q : cache->qk, 0, h,
                       queries->count),
        .k = head_rows(pass, cache->qk, 1, h, N),
        .v = head_rows(pass, cache->qkv, 2, h, N),
        .z = head_rows(pass, cache->z, 0, h, queries->count),
        .tiles = queries->tiles,
        .scale = 1 / (float)spec_attention_scale(&pass->plan->spec),
        .biased = spec_is_relative(&pass->plan->spec) || hides_keys(pass->plan, l),
        .pattern = cache->pattern + (size_t)h * queries->pattern_floats,
        .inverse_sum = cache->inverse_sum + h * pass->plan->chunk_columns,
    };
}

static Matrix relative_of(const Pass *pass, const Packed *packed, int l, int h) {
    int T = pass->plan->spec.n_ctx;
    return matrix_rows(packed->layers[l].relative, h * T, T);
}

static void attend_forward(const Pass *pass, int l) {
    if (scored_only(pass, l)) queries_select(pass->chunk.last, pass->scored_q, pass->layers[l].qk);
    for (int h = 0; h < pass->plan->spec.n_heads; h++) {
        Attention head = head_of(pass, l, h);
        Clamp clamp = spec_clamp(&pass->plan->spec, l, h);
        if (is_clamped(clamp)) {
            clamp_forward(pass, &head, queries_of(pass, l), pass->plan->layout->masks[l], clamp);
            continue;
        }
        if (spec_is_relative(&pass->plan->spec))
            relative_forward(pass, &head, relative_of(pass, pass->weights, l, h));
        if (hides_keys(pass->plan, l))
            mask_forward(pass, &head, queries_of(pass, l), pass->plan->layout->masks[l]);
        pass->kernels->attention(&head);
    }
}

static void attend_backward(const Pass *pass, int l) {
    int N = pass->chunk.length, n_queries = queries_of(pass, l)->count;
    Matrix dq = scored_only(pass, l) ? pass->scored_dq : pass->dqkv;
    for (int h = 0; h < pass->plan->spec.n_heads; h++) {
        Attention head = head_of(pass, l, h);
        AttentionGradient dhead = {
            .dz = head_rows(pass, pass->dz, 0, h, n_queries),
            .dq = head_rows(pass, dq, 0, h, n_queries),
            .dk = head_rows(pass, pass->dqkv, 1, h, N),
            .dv = head_rows(pass, pass->dqkv, 2, h, N),
            .scratch = pass->attention_scratch,
        };
        Clamp clamp = spec_clamp(&pass->plan->spec, l, h);
        if (is_clamped(clamp)) {
            clamp_backward(pass, &head, &dhead, clamp);
            continue;
        }
        pass->kernels->attention_backward(&head, &dhead);
        if (spec_is_relative(&pass->plan->spec))
            relative_backward(pass, &head, relative_of(pass, pass->weights, l, h),
                              relative_of(pass, pass->dweights, l, h), dhead.dq);
    }
    if (scored_only(pass, l))
        queries_spread(pass->chunk.last, matrix_rows(used(pass->dqkv, N), 0, pass->plan->HE), dq);
}

/* Write: out = x + W_O z + b_O. */

static void write_forward(const Pass *pass, int l, Matrix out) {
    const LayerCache *cache = &pass->layers[l];
    Matrix x = cache->in.x;
    if (scored_only(pass, l)) {
        queries_select(pass->chunk.last, out, x);
        x = out;
    }
    linear_forward(pass, pass->weights->layers[l].out, used(out, queries_of(pass, l)->count),
                   cache->z, x);
}

/* The gradient of x is dout itself, which already lies in dx unless its columns were selected. */
static void write_backward(const Pass *pass, int l, Matrix dout, Matrix dx) {
    linear_backward(pass, pass->weights->layers[l].out, pass->dweights->layers[l].out, dout,
                    pass->layers[l].z, used(pass->dz, dout.columns), (Matrix){0});
    if (scored_only(pass, l)) queries_spread(pass->chunk.last, dx, dout);
}

void layer_forward(Pass *pass, int l, Matrix out) {
    project_forward(pass, l);
    adjust_forward(pass, l);
    attend_forward(pass, l);
    write_forward(pass, l, out);
}

void layer_backward(Pass *pass, int l, Matrix dout) {
    Matrix dx = used(pass->dx, pass->chunk.length);
    write_backward(pass, l, dout, dx);
    attend_backward(pass, l);
    adjust_backward(pass, l);
    project_backward(pass, l, dx);
}
