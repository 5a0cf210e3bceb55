#include "common/model/tensors.h"

#include <stdio.h>
#include <string.h>

#include "common/model/masks.h"

typedef enum { ALWAYS, IF_BIASES, IF_GAIN, IF_LAYERNORM, IF_W_POS, IF_RELATIVE, IF_SMEARED } When;

/* A shape has a letter per axis: V d_vocab, O d_vocab_out, T n_ctx, D d_model, H n_heads,
 * E d_head. */
static const struct {
    const char *name, *shape;
    When when;
    TensorStart start;
} TABLE[N_TENSOR_KINDS] = {
    [TENSOR_W_E] = {"embed.W_E", "VD", ALWAYS, STARTS_RANDOM},
    [TENSOR_W_POS] = {"pos_embed.W_pos", "TD", IF_W_POS, STARTS_RANDOM},
    [TENSOR_LN1_W] = {"ln1.w", "D", IF_GAIN, STARTS_ONE},
    [TENSOR_LN1_B] = {"ln1.b", "D", IF_LAYERNORM, STARTS_ZERO},
    [TENSOR_W_Q] = {"attn.W_Q", "HDE", ALWAYS, STARTS_RANDOM},
    [TENSOR_W_K] = {"attn.W_K", "HDE", ALWAYS, STARTS_RANDOM},
    [TENSOR_W_V] = {"attn.W_V", "HDE", ALWAYS, STARTS_RANDOM},
    [TENSOR_W_O] = {"attn.W_O", "HED", ALWAYS, STARTS_RANDOM},
    [TENSOR_B_Q] = {"attn.b_Q", "HE", IF_BIASES, STARTS_ZERO},
    [TENSOR_B_K] = {"attn.b_K", "HE", IF_BIASES, STARTS_ZERO},
    [TENSOR_B_V] = {"attn.b_V", "HE", IF_BIASES, STARTS_ZERO},
    [TENSOR_B_O] = {"attn.b_O", "D", IF_BIASES, STARTS_ZERO},
    [TENSOR_W_REL] = {"attn.W_rel", "HTE", IF_RELATIVE, STARTS_RANDOM},
    [TENSOR_SMEAR] = {"attn.smear", "H", IF_SMEARED, STARTS_ZERO},
    [TENSOR_LN_FINAL_W] = {"ln_final.w", "D", IF_GAIN, STARTS_ONE},
    [TENSOR_LN_FINAL_B] = {"ln_final.b", "D", IF_LAYERNORM, STARTS_ZERO},
    [TENSOR_W_U] = {"unembed.W_U", "DO", ALWAYS, STARTS_RANDOM},
    [TENSOR_B_U] = {"unembed.b_U", "O", IF_BIASES, STARTS_ZERO},
};

static bool holds(const ModelSpec *spec, When when) {
    switch (when) {
    case IF_BIASES: return spec->biases;
    case IF_GAIN: return spec->normalization == NORM_LAYERNORM || spec->normalization == NORM_RMS;
    case IF_LAYERNORM: return spec->normalization == NORM_LAYERNORM;
    case IF_W_POS: return spec_positions_in_stream(spec) || spec_positions_in_qk(spec);
    case IF_RELATIVE: return spec_is_relative(spec);
    case IF_SMEARED: return spec->smeared_keys;
    default: return true;
    }
}

static int axis_size(const ModelSpec *spec, char axis) {
    switch (axis) {
    case 'V': return spec->d_vocab;
    case 'O': return spec->d_vocab_out;
    case 'T': return spec->n_ctx;
    case 'D': return spec->d_model;
    case 'H': return spec->n_heads;
    default: return spec->d_head;
    }
}

/* With the spec's limits no count comes near overflow: the largest is below 2^51. */
static void add_tensors(Layout *layout, TensorKind first, TensorKind last, int layer) {
    for (TensorKind kind = first; kind <= last; kind++) {
        if (!holds(&layout->spec, TABLE[kind].when)) continue;
        TensorInfo *t = &layout->tensors[layout->n_tensors++];
        *t = (TensorInfo){.kind = kind,
                          .layer = layer,
                          .offset = layout->n_params,
                          .count = 1,
                          .start = TABLE[kind].start};
        if (first == TENSOR_LN1_W)
            snprintf(t->name, sizeof t->name, "blocks.%d.%s", layer, TABLE[kind].name);
        else
            snprintf(t->name, sizeof t->name, "%s", TABLE[kind].name);
        for (const char *axis = TABLE[kind].shape; *axis; axis++)
            t->count *= t->shape[t->rank++] = (size_t)axis_size(&layout->spec, *axis);
        layout->n_params += t->count;
    }
}

static bool is_by_head(const TensorInfo *tensor) {
    return TABLE[tensor->kind].shape[0] == 'H';
}

static bool list_portions(Arena *arena, Layout *layout, Error *err) {
    const TensorInfo *end = layout->tensors + layout->n_tensors;
    for (const TensorInfo *t = layout->tensors; t < end; t++)
        layout->n_portions += is_by_head(t) ? t->shape[0] : 1;
    Portion *next = layout->portions = arena_new(arena, Portion, layout->n_portions);
    if (!arena_ok(arena, err)) return false;
    for (const TensorInfo *t = layout->tensors; t < end; t++) {
        size_t shares = is_by_head(t) ? t->shape[0] : 1, count = t->count / shares;
        for (size_t h = 0; h < shares; h++)
            *next++ = (Portion){t, is_by_head(t) ? (int)h : -1, t->offset + h * count, count};
    }
    return true;
}

bool layout_create(Arena *arena, const ModelSpec *spec, Layout *layout, Error *err) {
    if (!spec_check(spec, err)) return false;
    size_t most = (size_t)(spec->n_layers + 1) * N_TENSOR_KINDS;
    *layout = (Layout){.spec = *spec, .tensors = arena_new(arena, TensorInfo, most)};
    if (!arena_ok(arena, err)) return false;
    layout->masks = masks_create(arena, spec, err);
    if (!layout->masks) return false;
    add_tensors(layout, TENSOR_W_E, TENSOR_W_POS, 0);
    for (int layer = 0; layer < layout->spec.n_layers; layer++)
        add_tensors(layout, TENSOR_LN1_W, TENSOR_SMEAR, layer);
    add_tensors(layout, TENSOR_LN_FINAL_W, TENSOR_B_U, 0);
    return list_portions(arena, layout, err);
}

const TensorInfo *layout_find(const Layout *layout, TensorKind kind, int layer) {
    for (size_t i = 0; i < layout->n_tensors; i++)
        if (layout->tensors[i].kind == kind && layout->tensors[i].layer == layer)
            return &layout->tensors[i];
    return NULL;
}

const TensorInfo *layout_named(const Layout *layout, const char *name) {
    for (size_t i = 0; i < layout->n_tensors; i++)
        if (strcmp(layout->tensors[i].name, name) == 0) return &layout->tensors[i];
    return NULL;
}
