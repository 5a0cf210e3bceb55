/* A model in float64: named views of one flat array of weights. Vectors are rows.
 * A tensor that the model's options leave out is NULL. */
#ifndef HEADLIGHT_MODEL_MODEL_H
#define HEADLIGHT_MODEL_MODEL_H

#include "common/model/tensors.h"

typedef struct {
    const double *w, *b; /* [d_model] */
} Norm;

typedef struct {
    char name[16]; /* "L0H1" */
    int layer;
    const double *W_Q, *W_K, *W_V; /* [d_model, d_head] */
    const double *b_Q, *b_K, *b_V; /* [d_head] */
    const double *W_O;             /* [d_head, d_model] */
    const double *W_rel;           /* [n_ctx, d_head], by distance */
    const double *smear;           /* one number, before its sigmoid */

    /* A clamp leaves some weights without effect, and here they are zeros: W_Q and b_Q under a
     * rule's pattern, and W_V and b_V in a silent head. */
    Clamp clamp;
} Head;

typedef struct {
    Norm ln1;
    const Head *heads; /* [n_heads] */
    const double *b_O; /* [d_model] */
} Layer;

typedef struct {
    ModelSpec spec;
    const double *W_E;   /* [d_vocab, d_model] */
    const double *W_pos; /* [n_ctx, d_model] */
    const Layer *layers; /* [n_layers] */
    const Mask *masks;   /* [n_layers] */
    Norm ln_final;
    const double *W_U; /* [d_model, d_vocab_out] */
    const double *b_U; /* [d_vocab_out] */

    /* Every head, layer by layer. Wherever a head is an int, it is an index into these. */
    const Head *heads;
    int total_heads;

    const double *turns; /* rotary: [n_ctx, d_head], each position's cosines and then its sines */

    /* [d_vocab] and [d_vocab_out], or NULL. model_create leaves them for the caller to set. */
    const char *const *token_names, *const *output_names;
} Model;

/* `weights` [layout->n_params] is not copied: a change to it is a change to the model. */
bool model_create(Arena *arena, const Layout *layout, const double *weights, Model *model,
                  Error *err);

/* What a head sees in a row of this length. */
static inline Mask head_mask(const Model *model, int head, int length) {
    return mask_in_row(model->masks[model->heads[head].layer], length);
}

bool model_is_causal(const Model *model);
bool model_sees_future(const Model *model);

/* The loss of giving every output the same probability. */
double even_guess_loss(const Model *model);

/* A token's name, or else its id in decimal. */
const char *model_token_name(Arena *arena, const Model *model, int token);
const char *model_output_name(Arena *arena, const Model *model, int output);

/* Finds an output by its name, or else by its id. */
bool model_find_output(const Model *model, const char *name, int *output, Error *err);

/* Finds "L0H1", in either letter case. */
bool model_find_head(const Model *model, const char *name, int *head, Error *err);

/* Reads a list such as "L0H0,L1" (L1 is all of that layer) into chosen[total_heads].
 * NULL and "all" choose every head. */
bool model_choose_heads(const Model *model, const char *list, bool *chosen, Error *err);

/* The share s of a head's own key in its smeared key; 1 without smearing. */
double head_own_key_share(const Head *head);

#endif
