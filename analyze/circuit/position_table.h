/* Where a head looks by position alone: its scores on a row in which every token is the mean of
 * the embeddings. They count the biases, and hold for every kind of positions and for smeared keys.
 * Like `qk`, they leave out the norm's scale, attention_scale and what earlier heads write. */
#ifndef HEADLIGHT_CIRCUIT_POSITION_TABLE_H
#define HEADLIGHT_CIRCUIT_POSITION_TABLE_H

#include "analyze/circuit/fold.h"

enum { MAX_TABLE_POSITIONS = 1024 };

typedef struct {
    /* [destination, source], for the first MAX_TABLE_POSITIONS. Each row is centred over the
     * sources that it can see, and is NaN elsewhere. */
    Matrix64 scores;
    double spread; /* their root mean square */

    /* Of the rows after the first: the distance back (negative if ahead) at which most of them
     * peak, the share that do, and the share that peak at position 0. The shares are NaN if the
     * table is flat. */
    int lag;
    double lag_share, first_share;
} PositionTable;

bool position_table(Arena *arena, const Folded *folded, int head, PositionTable *table, Error *err);

/* scores[i, j] += q_i . W_rel[i - j] for j <= i. q is dense, [length, d_head]. */
void add_distance_scores(Matrix64 scores, const Head *head, Matrix64 q);

#endif
