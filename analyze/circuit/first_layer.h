/* The first layer as tables over tokens, with every token at the mean position (a start token at
 * position 0), and with the biases and the norm's scale counted in. */
#ifndef HEADLIGHT_CIRCUIT_FIRST_LAYER_H
#define HEADLIGHT_CIRCUIT_FIRST_LAYER_H

#include "analyze/circuit/background.h"
#include "analyze/circuit/fold.h"

typedef struct {
    const Folded *folded;
    const Background *background;
    Pool *pool;
    Matrix64 *k, *v; /* [n_heads], each [d_vocab, d_head]. q . k is an attention score as it is. */

    Matrix64 resting;         /* [1, d_model]: the mean position in the stream, and b_O */
    double position_variance; /* per coordinate, about that mean */
    Matrix64 scales;          /* [d_vocab, 1] */
    Matrix64 mean_positions;  /* [n_heads * READERS_PER_HEAD, d_head] */
} FirstLayer;

/* For a model that has layers. */
bool first_layer_create(Arena *arena, Pool *pool, const Folded *folded,
                        const Background *background, FirstLayer *layer, Error *err);

/* A head's q, k or v for as many tokens as `out` has rows, from `first` on. */
void first_layer_project(const FirstLayer *layer, int head, int into, int first, Matrix64 out);

/* A norm's scale for the stream x, [1, d_model], at a typical position. The mean position that x
 * holds is shorter than any real one, so x's own scale would be too small. */
double typical_scale(const FirstLayer *layer, Matrix64 x);

#endif
