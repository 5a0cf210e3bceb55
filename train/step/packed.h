/* The weights in the form that the step uses, rebuilt from the real ones at every step.
 *
 * A norm's gain g and bias are folded into whatever reads it: W' = W g and b' = b + ln.b W. The
 * tokens then meet only plain linear maps, and the gradients of g and ln.b follow from those of W'
 * and b' once a step. Under LayerNorm the embeddings are centred, which changes nothing that a
 * reader sees.
 *
 * A gradient has the same form as the weights, so `Packed` serves for both. */
#ifndef HEADLIGHT_STEP_PACKED_H
#define HEADLIGHT_STEP_PACKED_H

#include "common/base/pool.h"
#include "train/step/plan.h"
#include "train/step/supply.h"

/* A [rows, TILE] matrix stands for one number a row. In the weights each lane holds that number; in
 * a gradient it is the sum of the lanes. */
typedef struct {
    Matrix w; /* [outputs, inputs] */
    Matrix b; /* [outputs, TILE] */
} Linear;

typedef struct {
    Linear qkv;         /* D -> 3 HE: all heads' queries, then keys, then values */
    Linear out;         /* HE -> D */
    Matrix raw_qk;      /* [2 HE, D], shortformer: W_Q and W_K without the gain */
    Matrix position_qk; /* [T, 2 HE], shortformer: a table of W_pos raw_qk^T */
    Matrix relative;    /* [H T, E] */
    Matrix smear;       /* [H, TILE]: s, after its sigmoid */
} PackedLayer;

/* A matrix that the model lacks is absent. */
typedef struct {
    Matrix embed;        /* [V, D] */
    Matrix positions;    /* [T, D] */
    Matrix token_qkv;    /* [V, 3 HE], first-layer table: embed W'^T */
    Matrix position_qkv; /* [T, 3 HE], first-layer table: positions W'^T, if they are learned */
    PackedLayer layers[MAX_LAYERS];
    Linear unembed; /* D -> O */

    /* All of it is one array, in four parts that end at these offsets. */
    float *data;
    size_t by_token; /* embed and token_qkv, of which a slice touches only its tokens' rows */
    size_t summed;   /* the rest that a slice's gradient adds to, from zero */
    size_t touched;  /* the linear maps' w, whose gradient a slice's first chunk writes whole */
    size_t floats;   /* what only feeds the tables, so that a slice's gradient does without it */
} Packed;

void packed_create(Packed *packed, const Plan *plan, Supply *supply, bool touched_only);

/* Shares out the work of packing and unpacking. */
typedef struct Packer Packer;
Packer *packer_create(const Plan *plan, Supply *supply);

/* Everything but the tables. */
void pack_weights(Packer *packer, Pool *pool, const float *weights, const Packed *packed);

/* The backward pass of pack_weights: writes `scale` times the gradient of the real weights. */
void unpack_gradient(Packer *packer, Pool *pool, const float *weights, const Packed *dpacked,
                     float scale, float *gradient);

#endif
