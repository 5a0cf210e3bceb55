/* A clamped head. Its pattern P is a rule's, so z = v P and only v has a gradient; or it is silent,
 * and z = 0. */
#include "common/rule/rule.h"
#include "train/step/pass.h"

static int sequence_length(const Chunk *chunk, int start) {
    int length = 1;
    while (start + length < chunk->length && chunk->positions[start + length] > 0) length++;
    return length;
}

/* pass->ruled holds the pattern of one sequence, which serves the next if no token matters. */
static void fill_pattern(const Pass *pass, const Attention *head, const Queries *queries, Mask mask,
                         const Rule *rule) {
    const Chunk *chunk = &pass->chunk;
    bool reads_tokens = rule_reads_tokens(rule);
    int start = -1, length = 0;
    memset(head->pattern, 0, queries->pattern_floats * sizeof(float));
    for (int query = 0; query < queries->count; query++) {
        int column = queries->column[query], d = chunk->positions[column];
        if (column - d != start) {
            int before = length;
            start = column - d;
            length = sequence_length(chunk, start);
            Mask seen = mask_in_row(mask, length);
            if (reads_tokens || length != before)
                rule_pattern(rule, chunk->tokens + start, length, &seen, pass->ruled,
                             (size_t)length);
        }
        const QueryTile *tile = &head->tiles[query / TILE];
        const double *shares = pass->ruled + (size_t)d * (size_t)length;
        float *lane = head->pattern + tile->offset + query % TILE;
        for (int key = tile->first[query % TILE]; key <= tile->last[query % TILE]; key++)
            if (shares[key - start] >= 0x1p-48) /* as in the kernel, which shuns denormals */
                lane[(key - tile->begin) * TILE] = (float)shares[key - start];
    }
}

void clamp_forward(const Pass *pass, const Attention *head, const Queries *queries, Mask mask,
                   Clamp clamp) {
    if (clamp.silent) {
        matrix_clear(head->z);
        return;
    }
    fill_pattern(pass, head, queries, mask, clamp.pattern);
    for (int query = 0; query < head->z.columns; query += TILE) {
        const QueryTile *tile = &head->tiles[query / TILE];
        Matrix v = matrix_columns(head->v, tile->begin, tile->end - tile->begin);
        pass->kernels->multiply(&(Product){
            .c = matrix_columns(head->z, query, TILE), .a = v, .b = pattern_of(head, tile)});
    }
}

/* dv = dz P^T, a square of P at a time. */
void clamp_backward(const Pass *pass, const Attention *head, const AttentionGradient *dhead,
                    Clamp clamp) {
    Matrix square = matrix_on(dhead->scratch, TILE, TILE);
    matrix_clear(dhead->dq);
    matrix_clear(dhead->dk);
    matrix_clear(dhead->dv);
    for (int query = 0; !clamp.silent && query < head->z.columns; query += TILE) {
        const QueryTile *tile = &head->tiles[query / TILE];
        Matrix dz = matrix_columns(dhead->dz, query, TILE);
        for (int key = tile->begin; key < tile->end; key += TILE) {
            Matrix dv = matrix_columns(dhead->dv, key, TILE);
            pass->kernels->transpose(square,
                                     matrix_rows(pattern_of(head, tile), key - tile->begin, TILE));
            pass->kernels->multiply(&(Product){dv, dz, square, .start = dv});
        }
    }
}
