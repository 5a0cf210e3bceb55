#include "analyze/circuit/score_terms.h"

#include <math.h>

#include "analyze/circuit/position_table.h"
#include "analyze/model/graph.h"
#include "analyze/model/masked.h"

ScoreSplit score_split_new(Arena *arena, const Folded *folded, int head) {
    const Model *model = folded->model;
    const ModelSpec *spec = &model->spec;
    int layer = model->heads[head].layer, n_writers = WRITER_HEADS + layer * spec->n_heads, n = 0;
    ScoreSplit split = {.folded = folded,
                        .head = head,
                        .parts = arena_new(arena, ScorePart, 2 * (size_t)n_writers + 3),
                        .stream_bias = matrix_new(arena, 1, spec->d_model)};
    if (arena->failed) return split;
    for (int l = 0; l < layer; l++)
        add_bias(split.stream_bias.data, model->layers[l].b_O, 1, spec->d_model);
    for (int writer = 0; writer < n_writers; writer++)
        if (writer != WRITER_POSITIONS || model->W_pos)
            split.parts[n++] = (ScorePart){writer_name(model, writer), writer, false};
    if (spec->biases || spec->normalization == NORM_LAYERNORM)
        split.parts[n++] = (ScorePart){"bias", FEED_BIAS, false};
    split.n_queries = n;
    for (const ScorePart *own = split.parts; spec->smeared_keys && n < 2 * split.n_queries; own++)
        split.parts[n++] =
            (ScorePart){arena_format(arena, "previous_%s", own->name), own->feed, true};
    if (spec_is_relative(spec)) split.parts[n++] = (ScorePart){"distance", FEED_DISTANCE, false};
    split.n_keys = n;
    return split;
}

static Matrix64 part_of(const ScoreSplit *split, const double *parts, int part, int length) {
    int d_head = split->folded->model->spec.d_head;
    return matrix_of(parts + (size_t)part * (size_t)length * (size_t)d_head, length, d_head);
}

static void project(const ScoreSplit *split, const Cache *cache, int feed, int into, Matrix64 out) {
    const Model *model = split->folded->model;
    const Projection *p = &split->folded->heads[split->head].into[into];
    const double *scale = cache->resids[model->heads[split->head].layer].scale;
    if (feed == WRITER_POSITIONS) {
        matrix_copy(out, p->positions);
        if (spec_positions_in_qk(&model->spec)) return;
    } else if (feed == FEED_BIAS) {
        multiply(matrix_rows(out, 0, 1), split->stream_bias, p->W);
        matrix_copy(out, matrix_rows(out, 0, 1));
    } else {
        multiply(out, matrix_of(cache->writes[feed], out.rows, p->W.rows), p->W);
    }
    for (int i = 0; i < out.rows; i++) matrix_scale(matrix_rows(out, i, 1), 1 / scale[i]);
    if (feed == FEED_BIAS) matrix_add(out, p->b, 1);
}

/* The first key is not smeared. */
static void split_smeared(Matrix64 own, Matrix64 previous, double own_share) {
    Matrix64 later = matrix_rows(previous, 1, own.rows - 1);
    matrix_fill(previous, 0);
    matrix_add(later, matrix_rows(own, 0, later.rows), 1 - own_share);
    matrix_scale(matrix_rows(own, 1, later.rows), own_share);
}

void score_parts(const ScoreSplit *split, const Cache *cache, double *q, double *k) {
    const Model *model = split->folded->model;
    int length = cache->length;
    for (int part = 0; part < split->n_queries; part++) {
        Matrix64 query = part_of(split, q, part, length), key = part_of(split, k, part, length);
        project(split, cache, split->parts[part].feed, INTO_Q, query);
        project(split, cache, split->parts[part].feed, INTO_K, key);
        matrix_scale(query, 1 / spec_attention_scale(&model->spec));
        rotate(model, query.data, length);
        if (model->spec.smeared_keys)
            split_smeared(key, part_of(split, k, split->n_queries + part, length),
                          head_own_key_share(&model->heads[split->head]));
    }
    for (int part = 0; part < split->n_keys; part++)
        rotate(model, part_of(split, k, part, length).data, length);
}

void score_term(const ScoreSplit *split, const double *q, const double *k, int term,
                Matrix64 scores) {
    int key = term % split->n_keys, length = scores.rows;
    Matrix64 query = part_of(split, q, term / split->n_keys, length);
    Mask mask = head_mask(split->folded->model, split->head, length);
    if (split->parts[key].feed == FEED_DISTANCE) {
        matrix_fill(scores, 0);
        add_distance_scores(scores, &split->folded->model->heads[split->head], query);
        fill_hidden(mask, scores, 0);
        return;
    }
    multiply_into_masked(mask, scores, query, transposed(part_of(split, k, key, length)));
}
