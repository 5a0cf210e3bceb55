/* Relative positions add q_i . W_rel[i - j] to the score of query i for key j. One product gives a
 * tile of queries' terms by distance, which are then moved to their keys. */
#include "train/step/pass.h"

static int distances_in(const QueryTile *tile) {
    int most = 0;
    for (int i = 0; i < TILE; i++) most = max_int(most, tile->last[i] - tile->first[i]);
    return most + 1;
}

/* The place in the pattern of lane i's own key. Each further step back is TILE floats earlier. */
static float *own_key(const Attention *head, const QueryTile *tile, int i) {
    return head->pattern + tile->offset + (tile->last[i] - tile->begin) * TILE + i;
}

void relative_forward(const Pass *pass, const Attention *head, Matrix w_rel) {
    for (int query = 0; query < head->q.columns; query += TILE) {
        const QueryTile *tile = &head->tiles[query / TILE];
        Matrix terms = matrix_rows(pass->distances, 0, distances_in(tile));
        pass->kernels->multiply(
            &(Product){.c = terms, .a = w_rel, .b = matrix_columns(head->q, query, TILE)});
        matrix_clear(pattern_of(head, tile));
        for (int i = 0; i < TILE; i++) {
            float *bias = own_key(head, tile, i);
            for (int at = 0; at <= (tile->last[i] - tile->first[i]) * TILE; at += TILE)
                bias[-at] = terms.data[at + i];
        }
    }
}

/* With dterms[r, i] the gradient of query i's term at distance r:
 *     dq_i += sum_r dterms[r, i] W_rel[r]        dW_rel[r] += sum_i dterms[r, i] q_i */
void relative_backward(const Pass *pass, const Attention *head, Matrix w_rel, Matrix dw_rel,
                       Matrix dq) {
    Matrix q_t = {pass->input_t.data, TILE, head->q.rows, pass->input_t.stride};
    for (int query = 0; query < head->q.columns; query += TILE) {
        const QueryTile *tile = &head->tiles[query / TILE];
        Matrix dterms = matrix_rows(pass->distances, 0, distances_in(tile));
        matrix_clear(dterms);
        for (int i = 0; i < TILE; i++) {
            const float *dbias = own_key(head, tile, i);
            for (int at = 0; at <= (tile->last[i] - tile->first[i]) * TILE; at += TILE)
                dterms.data[at + i] = dbias[-at];
        }
        Matrix dq_tile = matrix_columns(dq, query, TILE), dw = matrix_rows(dw_rel, 0, dterms.rows);
        pass->kernels->multiply(&(Product){dq_tile, w_rel, dterms, dq_tile, .transposed = true});
        pass->kernels->transpose(q_t, matrix_columns(head->q, query, TILE));
        pass->kernels->multiply(&(Product){dw, dterms, q_t, .start = dw});
    }
}
