/* One thread's trip through the model with one chunk: forward, then perhaps backward. A name that
 * starts with d is the gradient of the summed loss with respect to the rest of the name. */
#ifndef HEADLIGHT_STEP_PASS_H
#define HEADLIGHT_STEP_PASS_H

#include "train/step/chunk.h"
#include "train/step/packed.h"

/* The stream as a layer or the unembedding reads it. */
typedef struct {
    Matrix x;             /* [D, N]; with a norm, later layers write over it */
    Matrix n;             /* [D, N]: x normalised, without gain or bias; x itself with no norm */
    float *inverse_sigma; /* [N] */
} Stream;

/* What a layer keeps for its backward pass. */
typedef struct {
    Stream in;
    Matrix qkv;         /* [3 HE, N] */
    Matrix qk;          /* [2 HE, N] after adjusting; the same memory if there is none to do */
    Matrix z;           /* [HE, queries] */
    float *pattern;     /* [H, pattern_floats] */
    float *inverse_sum; /* [H, chunk_columns] */
} LayerCache;

/* Matrices have room for chunk_columns; `used` narrows one to the columns of this chunk. */
typedef struct {
    const Plan *plan;
    const Kernels *kernels;
    const Packed *weights;
    const Packed *dweights; /* added to; NULL for a forward pass alone */
    bool first_chunk;       /* of its slice: the linear maps' dw is written, not added to */
    Chunk chunk;

    LayerCache layers[MAX_LAYERS];
    Stream final;
    Matrix logits; /* [O, queries], and their gradient afterwards */
    float *losses; /* [queries] */

    Matrix dx, dn; /* [D, N] */
    Matrix dz;     /* [HE, queries] */
    Matrix dqkv;   /* [3 HE, N] */

    /* The last layer's, when only the scored columns are queries. */
    Matrix scored_q, scored_dq, scored_dx;

    Matrix turns;     /* [T, E], rotary: each position's cosines, then its sines */
    Matrix turn;      /* [E, N], rotary: those of each column */
    Matrix distances; /* [T, TILE], relative: a tile of queries' scores by distance */
    double *ruled;    /* [T, T], clamps: a rule's pattern on one sequence */

    Matrix input_t; /* [N, the wider of D and HE]: a linear map's input, transposed */
    float *dots;    /* [N] */
    float *attention_scratch;
} Pass;

static inline Matrix used(Matrix m, int columns) {
    m.columns = padded(columns);
    return m;
}

void pass_create(Pass *pass, const Plan *plan, const Packed *weights, Supply *supply);

/* model.c. From the closed chunk to `logits`; from their gradient to `dweights`. */
void model_forward(Pass *pass);
void model_backward(Pass *pass);

/* linear.c. y = start + W x + b, for an optional start. */
void linear_forward(const Pass *pass, Linear map, Matrix y, Matrix x, Matrix start);
/* Adds to dmap, and writes dx = start + W^T dy. */
void linear_backward(const Pass *pass, Linear map, Linear dmap, Matrix dy, Matrix x, Matrix dx,
                     Matrix start);
/* y = W norm(x) + b. The backward pass adds to dx. */
void read_forward(const Pass *pass, Linear map, Matrix y, const Stream *in);
void read_backward(const Pass *pass, Linear map, Linear dmap, Matrix dy, const Stream *in,
                   Matrix dx);
void norm_forward(const Pass *pass, const Stream *in, int columns);

/* layer.c. Forward writes the next stream. Backward takes its gradient `dout`, and leaves that of
 * the layer's input in pass->dx. */
void layer_forward(Pass *pass, int l, Matrix out);
void layer_backward(Pass *pass, int l, Matrix dout);

/* adjust.c. Smearing and rotation, from qkv to qk; backward works in place on dqkv. */
static inline bool adjusts(const ModelSpec *spec) {
    return spec->smeared_keys || spec_rotates(spec);
}
void adjust_forward(const Pass *pass, int l);
void adjust_backward(const Pass *pass, int l);
void fill_turns(Matrix turns, double base);

/* mask.c. Hides keys in one head's score bias, after any relative terms are there. */
void mask_forward(const Pass *pass, const Attention *head, const Queries *queries, Mask mask);

/* relative.c. One head's score bias, in its pattern's memory; backward adds to dq. */
void relative_forward(const Pass *pass, const Attention *head, Matrix w_rel);
void relative_backward(const Pass *pass, const Attention *head, Matrix w_rel, Matrix dw_rel,
                       Matrix dq);

/* clamp.c. In place of the attention kernel, for a clamped head. */
void clamp_forward(const Pass *pass, const Attention *head, const Queries *queries, Mask mask,
                   Clamp clamp);
void clamp_backward(const Pass *pass, const Attention *head, const AttentionGradient *dhead,
                    Clamp clamp);

#endif
