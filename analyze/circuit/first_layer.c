#include "analyze/circuit/first_layer.h"

#include <math.h>

double typical_scale(const FirstLayer *layer, Matrix64 x) {
    const Model *model = layer->folded->model;
    if (model->spec.normalization == NORM_NONE) return 1;
    double scale;
    norm_scale(model, x.data, 1, &scale);
    return sqrt(scale * scale + layer->position_variance);
}

void first_layer_project(const FirstLayer *layer, int head, int into, int first, Matrix64 out) {
    const Projection *p = &layer->folded->heads[head].into[into];
    bool in_stream = layer->folded->W_pos.rows > 0;
    Matrix64 mean_position = matrix_rows(layer->mean_positions, READERS_PER_HEAD * head + into, 1);
    multiply(out, matrix_rows(layer->folded->W_E, first, out.rows), p->W);
    for (int i = 0; i < out.rows; i++) {
        bool opens = first + i == layer->background->start_token && p->positions.rows > 0;
        double scale = AT(layer->scales, first + i, 0);
        Matrix64 row = matrix_rows(out, i, 1);
        matrix_scale(row, 1 / scale);
        matrix_add(row, opens ? matrix_rows(p->positions, 0, 1) : mean_position,
                   in_stream ? 1 / scale : 1);
    }
    matrix_add(out, p->b, 1);
}

/* Turns keys back by the mean rotation over the pairs of positions in a full row. */
static void turn_by_mean_distance(const Model *model, Matrix64 k) {
    int half = k.cols / 2, length = model->spec.n_ctx;
    Matrix64 turns = matrix_of(model->turns, length, k.cols);
    for (int j = 0; j < half; j++) {
        double cosine = 0, sine = 0;
        for (int distance = 0; distance < length; distance++) {
            double share = 2.0 * (length - distance) / length / (length + 1);
            cosine += share * AT(turns, distance, j);
            sine += share * AT(turns, distance, half + j);
        }
        for (int token = 0; token < k.rows; token++) {
            double a = AT(k, token, j), b = AT(k, token, half + j);
            AT(k, token, j) = a * cosine + b * sine;
            AT(k, token, half + j) = b * cosine - a * sine;
        }
    }
}

/* `x` is scratch, [1, d_model]. */
static void place_tokens(FirstLayer *layer, Matrix64 x) {
    Matrix64 W_E = layer->folded->W_E, W_pos = layer->folded->W_pos;
    mean_of_rows(layer->resting, W_pos);
    for (int i = 0; i < W_pos.rows; i++) {
        matrix_copy(x, matrix_rows(W_pos, i, 1));
        matrix_add(x, layer->resting, -1);
        layer->position_variance += matrix_dot(x, x) / W_pos.rows / x.cols;
    }
    for (int token = 0; token < W_E.rows; token++) {
        matrix_copy(x, matrix_rows(W_E, token, 1));
        matrix_add(x, layer->resting, 1);
        AT(layer->scales, token, 0) = typical_scale(layer, x);
    }
    add_bias(layer->resting.data, layer->folded->model->layers[0].b_O, 1, x.cols);
}

/* A mean W_rel, and under smearing a mean previous key, add the same to every source's score. */
static void fill_head(void *context, int h, int thread) {
    FirstLayer *layer = context;
    (void)thread;
    const Model *model = layer->folded->model;
    for (int into = 0; into < READERS_PER_HEAD; into++)
        mean_of_rows(matrix_rows(layer->mean_positions, READERS_PER_HEAD * h + into, 1),
                     layer->folded->heads[h].into[into].positions);
    first_layer_project(layer, h, INTO_K, 0, layer->k[h]);
    first_layer_project(layer, h, INTO_V, 0, layer->v[h]);
    matrix_scale(layer->k[h],
                 head_own_key_share(&model->heads[h]) / spec_attention_scale(&model->spec));
    if (spec_rotates(&model->spec)) turn_by_mean_distance(model, layer->k[h]);
}

bool first_layer_create(Arena *arena, Pool *pool, const Folded *folded,
                        const Background *background, FirstLayer *layer, Error *err) {
    const ModelSpec *spec = &folded->model->spec;
    *layer = (FirstLayer){
        .folded = folded,
        .background = background,
        .pool = pool,
        .k = arena_new(arena, Matrix64, (size_t)spec->n_heads),
        .v = arena_new(arena, Matrix64, (size_t)spec->n_heads),
        .resting = matrix_new(arena, 1, spec->d_model),
        .scales = matrix_new(arena, spec->d_vocab, 1),
        .mean_positions = matrix_new(arena, READERS_PER_HEAD * spec->n_heads, spec->d_head),
    };
    Matrix64 x = matrix_new(arena, 1, spec->d_model);
    for (int h = 0; !arena->failed && h < spec->n_heads; h++) {
        layer->k[h] = matrix_new(arena, spec->d_vocab, spec->d_head);
        layer->v[h] = matrix_new(arena, spec->d_vocab, spec->d_head);
    }
    if (!arena_ok(arena, err)) return false;
    place_tokens(layer, x);
    pool_run(pool, spec->n_heads, fill_head, layer);
    return true;
}
