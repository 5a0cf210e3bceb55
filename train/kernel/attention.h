/* Attention for one head, 16 queries at a time. Scores are [keys, queries], and only the
 * tiles of keys that some query sees are ever formed. */
#ifndef HEADLIGHT_KERNEL_ATTENTION_H
#define HEADLIGHT_KERNEL_ATTENTION_H

#include "train/kernel/move.h"
#include "train/kernel/multiply.h"

/* A product of one tile. Inlined, it knows which parts of the general product it has. */
INLINE void multiply_tile(const Product *p) {
    multiply_columns(p, 0, PER_TILE, false);
}

INLINE void mask_keys(float *scores, const QueryTile *tile, int lane, int from, int to) {
    IntVec first = load_ints(tile->first + lane), last = load_ints(tile->last + lane);
    for (int key = from; key < to; key++) {
        float *score = scores + (key - tile->begin) * TILE;
        store(score, choose((key < first) | (key > last), splat(-INFINITY), load(score)));
    }
}

/* Leaves exp(score - max) in place of the scores. */
INLINE void exponentiate(Matrix scores, float *inverse_sum, const QueryTile *tile, float scale) {
    for (int lane = 0; lane < TILE; lane += LANES) {
        float *column = scores.data + lane;
        int all_see_from = tile->first[lane + LANES - 1], all_see_to = tile->last[lane] + 1;
        mask_keys(column, tile, lane, tile->begin, all_see_from);
        mask_keys(column, tile, lane, max_int(all_see_from, all_see_to), tile->end);
        Vec most = column_max(column, scores.rows);
        store(inverse_sum + lane, 1.0F / column_exp2(column, scores.rows, most, scale * LOG2_E));
    }
}

INLINE void scale_tile(Matrix out, Matrix in, const float *factors) {
    for (int lane = 0; lane < TILE; lane += LANES)
        column_scale(out.data + lane, in.data + lane, in.rows, load(factors + lane));
}

KERNEL void attention(const Attention *head) {
    for (int query = 0; query < head->q.columns; query += TILE) {
        const QueryTile *tile = &head->tiles[query / TILE];
        int keys = tile->end - tile->begin;
        Matrix q = matrix_columns(head->q, query, TILE), z = matrix_columns(head->z, query, TILE);
        Matrix k = matrix_columns(head->k, tile->begin, keys);
        Matrix v = matrix_columns(head->v, tile->begin, keys);
        Matrix pattern = pattern_of(head, tile);
        Matrix bias = head->biased ? pattern : (Matrix){0};

        multiply_tile(&(Product){pattern, k, q, .start = bias, .transposed = true});
        exponentiate(pattern, head->inverse_sum + query, tile, head->scale);
        multiply_tile(&(Product){z, v, pattern, .transposed = false});
        scale_tile(z, z, head->inverse_sum + query); /* fewer rows than the pattern has */
    }
}

/* dscore = scale P (dP - sum over keys of P dP), in place of P. That sum equals dz . z. */
INLINE void softmax_backward(Matrix pattern, Matrix dpattern, const float *dz_dot_z, float scale) {
    for (int lane = 0; lane < TILE; lane += LANES) {
        Vec mean = load(dz_dot_z + lane);
        for (int at = lane; at < pattern.rows * TILE; at += TILE) {
            Vec dscore = load(pattern.data + at) * scale * (load(dpattern.data + at) - mean);
            store(pattern.data + at, flush_below(0x1p-64F, dscore));
        }
    }
}

/* sum [E, keys] += a [E, TILE] b^T, for b [keys, TILE]. */
KERNEL void add_over_queries(const Matrix *sum, const Matrix *a, const Matrix *b, float *scratch) {
    for (int key = 0; key < b->rows; key += TILE) {
        for (int i = 0; i < TILE; i += LANES)
            for (int j = 0; j < TILE; j += LANES)
                transpose_square(scratch + j * TILE + i, LANES, matrix_at(*b, key + i, j), LANES);
        Matrix c = matrix_columns(*sum, key, TILE);
        multiply_tile(&(Product){c, *a, matrix_on(scratch, TILE, TILE), .start = c});
    }
}

/* The part of one tile of queries and the `keys` keys from `key`. `dz` is already normalised, which
 * stands in for normalising the pattern. */
INLINE void attention_block_backward(const Attention *head, const AttentionGradient *g, Matrix dz,
                                     const float *dz_dot_z, int query, int key, int keys) {
    const QueryTile *tile = &head->tiles[query / TILE];
    Matrix q = matrix_columns(head->q, query, TILE), dq = matrix_columns(g->dq, query, TILE);
    Matrix k = matrix_columns(head->k, key, keys), dk = matrix_columns(g->dk, key, keys);
    Matrix v = matrix_columns(head->v, key, keys), dv = matrix_columns(g->dv, key, keys);
    Matrix pattern = matrix_rows(pattern_of(head, tile), key - tile->begin, keys);
    Matrix dpattern = matrix_on(g->scratch, keys, TILE), dscores = pattern;
    float *spare = g->scratch + KEY_BLOCK * TILE;

    add_over_queries(&dv, &dz, &pattern, spare);
    multiply_tile(&(Product){dpattern, v, dz, .transposed = true});
    softmax_backward(pattern, dpattern, dz_dot_z, head->scale);
    multiply_tile(&(Product){dq, k, dscores, .start = key == tile->begin ? (Matrix){0} : dq});
    add_over_queries(&dk, &q, &dscores, spare);
}

KERNEL void attention_backward(const Attention *head, const AttentionGradient *g) {
    Matrix dz = matrix_on(g->scratch + 2 * KEY_BLOCK * TILE, head->q.rows, TILE);
    matrix_clear(g->dk);
    matrix_clear(g->dv);
    for (int query = 0; query < head->q.columns; query += TILE) {
        const QueryTile *tile = &head->tiles[query / TILE];
        float dz_dot_z[TILE];
        scale_tile(dz, matrix_columns(g->dz, query, TILE), head->inverse_sum + query);
        for (int lane = 0; lane < TILE; lane += LANES)
            store(dz_dot_z + lane,
                  column_dot(dz.data + lane, matrix_at(head->z, 0, query + lane), NULL, dz.rows));
        for (int key = tile->begin; key < tile->end; key += KEY_BLOCK)
            attention_block_backward(head, g, dz, dz_dot_z, query, key,
                                     min_int(KEY_BLOCK, tile->end - key));
    }
}

#endif
