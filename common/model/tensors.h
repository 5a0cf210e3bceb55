/* The tensors of a model. All weights lie in one flat array, in the order of the table in
 * tensors.c; allocation, checkpoints, the optimizer and the gradient checks follow from it. */
#ifndef HEADLIGHT_MODEL_TENSORS_H
#define HEADLIGHT_MODEL_TENSORS_H

#include "common/base/arena.h"
#include "common/model/spec.h"
#include "common/rule/mask.h"

typedef enum {
    TENSOR_W_E,
    TENSOR_W_POS,
    /* one of each per layer, from here */
    TENSOR_LN1_W,
    TENSOR_LN1_B,
    TENSOR_W_Q,
    TENSOR_W_K,
    TENSOR_W_V,
    TENSOR_W_O,
    TENSOR_B_Q,
    TENSOR_B_K,
    TENSOR_B_V,
    TENSOR_B_O,
    TENSOR_W_REL,
    TENSOR_SMEAR,
    /* to here */
    TENSOR_LN_FINAL_W,
    TENSOR_LN_FINAL_B,
    TENSOR_W_U,
    TENSOR_B_U,
    N_TENSOR_KINDS
} TensorKind;

/* How a tensor starts unless the config says otherwise. */
typedef enum { STARTS_RANDOM, STARTS_ZERO, STARTS_ONE } TensorStart;

typedef struct {
    char name[40]; /* TransformerLens's: "blocks.0.attn.W_Q" */
    TensorKind kind;
    int layer; /* 0 for a tensor outside the layers */
    int rank;
    size_t shape[3];
    size_t offset, count; /* its place in the flat array */
    TensorStart start;
} TensorInfo;

/* The least that can be frozen or started on its own: one head's share of a tensor that has the
 * heads as its first axis, or else a whole tensor. */
typedef struct {
    const TensorInfo *tensor;
    int head; /* within its layer; -1 for a whole tensor */
    size_t offset, count;
} Portion;

typedef struct {
    ModelSpec spec;
    const Mask *masks;   /* [n_layers] */
    TensorInfo *tensors; /* only those that the spec has */
    Portion *portions;   /* in the same order */
    size_t n_tensors, n_portions, n_params;
} Layout;

/* Checks the spec and lists its tensors. It allocates no weights, so it is safe on any sizes. */
bool layout_create(Arena *arena, const ModelSpec *spec, Layout *layout, Error *err);

/* NULL if the model has no such tensor. */
const TensorInfo *layout_find(const Layout *layout, TensorKind kind, int layer);
const TensorInfo *layout_named(const Layout *layout, const char *name);

#endif
