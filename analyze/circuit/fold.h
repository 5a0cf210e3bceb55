/* Folding: a norm's centring, gain and bias are one fixed affine map, so they can move into the
 * weights that read the norm. What is left of it is a division by its scale. */
#ifndef HEADLIGHT_CIRCUIT_FOLD_H
#define HEADLIGHT_CIRCUIT_FOLD_H

#include "analyze/linalg/factored.h"
#include "analyze/model/forward.h"

/* A head's q, k or v is (x / scale) W + b, for the residual stream x. A missing bias is zeros. */
typedef struct {
    Matrix64 W, b; /* [d_model, d_head] and [1, d_head] */

    /* [n_ctx, d_head]: what each position adds, or no rows if positions add nothing. Learned
     * positions are part of x, and so are divided by the scale. Shortformer's come after the norm:
     * they are not, and they meet the unfolded weights, which is what keeps folding exact. */
    Matrix64 positions;
} Projection;

typedef struct {
    Projection into[READERS_PER_HEAD]; /* by INTO_Q, INTO_K, INTO_V */
    Matrix64 W_O;                      /* [d_head, d_model] */
} FoldedHead;

/* Only to be read: a matrix that folding does not change is a view of the model's. */
typedef struct {
    const Model *model;
    bool centred;        /* every writer's output sums to zero over d_model */
    Matrix64 W_E, W_pos; /* W_pos has no rows unless positions are in the residual stream */
    Matrix64 W_U, b_U;
    Matrix64 mean_token; /* [1, d_model]: of W_E */
    FoldedHead *heads;   /* [total_heads] */
} Folded;

/* With `raw` nothing is folded, and the result is the model's weights as they stand. */
bool fold_model(Arena *arena, const Model *model, bool raw, Folded *folded, Error *err);

/* The same without W_E, W_U, b_U and mean_token, which are as large as the vocabulary. The heads
 * read the model's own W_E as they would the folded one. */
bool fold_heads(Arena *arena, const Model *model, bool raw, Folded *folded, Error *err);

/* W_QK = W_Q W_K^T and W_OV = W_V W_O. */
static inline Factored head_qk(const FoldedHead *head) {
    return (Factored){head->into[INTO_Q].W, transposed(head->into[INTO_K].W)};
}

static inline Factored head_ov(const FoldedHead *head) {
    return (Factored){head->into[INTO_V].W, head->W_O};
}

/* The later head's circuit with one input passed through the earlier head's W_OV':
 * W_OV' W_QK for INTO_Q, W_QK W_OV'^T for INTO_K, W_OV' W_OV for INTO_V. Fails like matrix_new. */
Factored composed_circuit(Arena *arena, const FoldedHead *early, const FoldedHead *late, int into);

/* Folded weights as a model of their own, with the same logits. layernorm becomes layernorm_pre,
 * with biases; rms stays, with gains of 1. One W_pos cannot serve several folded layers, so under
 * shortformer the normalization stays too, and only the final norm is folded. */
bool fold_weights(Arena *arena, const Layout *layout, const double *weights, Layout *folded_layout,
                  double **folded_weights, Error *err);

#endif
