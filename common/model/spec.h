/* The architecture of a model: everything that the forward pass needs besides the weights.
 * Vectors are rows, and names follow TransformerLens 3.5.1. docs/model.md has the maths. */
#ifndef HEADLIGHT_MODEL_SPEC_H
#define HEADLIGHT_MODEL_SPEC_H

#include "common/base/error.h"
#include "common/base/key.h"

#define MASK_CAUSAL "causal"
#define MASK_BIDIRECTIONAL "bidirectional"
#define DEFAULT_NORM_EPSILON 1e-5
#define DEFAULT_ROTARY_BASE 10000.0

/* Of each option that is a real number: well inside float32, in which the trainer works. */
#define LEAST_OPTION 1e-30
#define MOST_OPTION 1e30

/* Far above real use, and low enough that offsets within a row of activations fit an int. */
enum {
    MAX_LAYERS = 64,
    MAX_HEADS = 1024,
    MAX_WIDTH = 65536,         /* d_model and d_head */
    MAX_HEADS_WIDTH = 1 << 20, /* n_heads * d_head */
    MAX_CONTEXT = 32768,
    MAX_VOCAB = 1 << 22,
};

typedef enum { NORM_NONE, NORM_LAYERNORM, NORM_LAYERNORM_PRE, NORM_RMS } Normalization;

typedef enum {
    POSITIONS_NONE,
    POSITIONS_LEARNED,     /* W_pos is added to the residual stream */
    POSITIONS_SHORTFORMER, /* W_pos is added after the norm, to what Q and K read */
    POSITIONS_ROTARY,      /* coordinates j and j + d_head/2 of q and k turn together */
    POSITIONS_RELATIVE,    /* score(i, j) = q_i . (k_j + W_rel[i - j]) / attention_scale */
} Positions;

/* The config's spellings, in the order of the enums and ending in NULL. */
extern const char *const NORMALIZATION_NAMES[], *const POSITIONS_NAMES[];

/* What is imposed on a head in every forward pass; see clamp.h. */
typedef struct {
    const struct Rule *pattern; /* it attends by this, and not by its queries and keys; or NULL */
    bool silent;                /* its values are zero */
} Clamp;

typedef struct {
    int n_layers, n_heads, d_model, d_head, n_ctx, d_vocab, d_vocab_out;
    Normalization normalization;
    Positions positions;
    /* k_j becomes s k_j + (1 - s) k_(j-1) for j > 0, with s = sigmoid(smear[head]). This happens
     * after b_K is added, and before a rotation or W_rel. */
    bool smeared_keys;
    bool biases; /* b_Q, b_K, b_V, b_O and b_U; LayerNorm keeps its own bias either way */

    /* The options of format 2. Zero stands for the default, so read them by the functions below. */
    StringList mask;        /* one for all layers, or one for each; see masks.h */
    double attention_scale; /* scores are divided by it */
    double norm_epsilon;    /* inside the square root */
    double rotary_base;     /* pair j turns by position * rotary_base^(-2j / d_head) */
    const Clamp *clamps;    /* [n_layers, n_heads], or NULL if no head has one */
} ModelSpec;

static inline Clamp spec_clamp(const ModelSpec *spec, int layer, int head) {
    return spec->clamps ? spec->clamps[layer * spec->n_heads + head] : (Clamp){0};
}

static inline bool is_clamped(Clamp clamp) {
    return clamp.pattern || clamp.silent;
}

const char *spec_mask(const ModelSpec *spec, int layer);
double spec_attention_scale(const ModelSpec *spec);
double spec_norm_epsilon(const ModelSpec *spec);
double spec_rotary_base(const ModelSpec *spec);

/* Whether two masks are written alike, but for spaces and letter case. "s <= d" is "causal". */
bool same_mask_text(const char *a, const char *b);

/* The same model, with a zero for each option of format 2 that changes nothing in it. */
ModelSpec spec_simplified(ModelSpec spec);

/* Refuses sizes out of range and options that do not go together. */
bool spec_check(const ModelSpec *spec, Error *err);

static inline bool spec_centres(const ModelSpec *spec) {
    return spec->normalization == NORM_LAYERNORM || spec->normalization == NORM_LAYERNORM_PRE;
}

/* ---- The ways in which positions reach a model ---- */

enum { VIA_STREAM = 1, VIA_QK = 2, VIA_ROTATION = 4, VIA_W_REL = 8 };

/* Code asks the predicates below, and names a kind only to read or write a file. So a new kind is
 * described here, and with no default in the switch the compiler warns until it is. */
static inline int spec_positions_via(const ModelSpec *spec) {
    switch (spec->positions) {
    case POSITIONS_NONE: break;
    case POSITIONS_LEARNED: return VIA_STREAM;
    case POSITIONS_SHORTFORMER: return VIA_QK;
    case POSITIONS_ROTARY: return VIA_ROTATION;
    case POSITIONS_RELATIVE: return VIA_W_REL;
    }
    return 0;
}

static inline bool spec_has_positions(const ModelSpec *spec) {
    return spec_positions_via(spec) != 0;
}

/* W_pos is added to the residual stream, so every reader hears it. */
static inline bool spec_positions_in_stream(const ModelSpec *spec) {
    return spec_positions_via(spec) & VIA_STREAM;
}

/* W_pos is added after each layer's norm, to what Q and K read and nothing else. */
static inline bool spec_positions_in_qk(const ModelSpec *spec) {
    return spec_positions_via(spec) & VIA_QK;
}

static inline bool spec_rotates(const ModelSpec *spec) {
    return spec_positions_via(spec) & VIA_ROTATION;
}

/* Each head has a table W_rel, by distance. */
static inline bool spec_is_relative(const ModelSpec *spec) {
    return spec_positions_via(spec) & VIA_W_REL;
}

#endif
