/* A query's tile gives it one range of keys: its sequence so far, or all of it if any layer sees
 * the future. Whatever else a layer's mask hides gets a score bias of minus infinity. */
#include <math.h>

#include "train/step/pass.h"

void mask_forward(const Pass *pass, const Attention *head, const Queries *queries, Mask mask) {
    for (int query = 0; query < head->q.columns; query += TILE) {
        const QueryTile *tile = &head->tiles[query / TILE];
        Matrix bias = pattern_of(head, tile);
        if (!spec_is_relative(&pass->plan->spec)) matrix_clear(bias);
        for (int i = 0; i < TILE; i++) {
            int d = queries->column[query + i] - tile->first[i];
            int n_keys = tile->last[i] - tile->first[i] + 1;
            float *keys = matrix_at(bias, tile->first[i] - tile->begin, i);
            for (int s = 0; n_keys > 1 && s < n_keys; s++)
                if (!mask_shows(mask, d, s)) keys[s * TILE] = -INFINITY;
        }
    }
}
