#include "analyze/model/model.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "analyze/model/token_axis.h"
#include "common/base/words.h"
#include "common/model/masks.h"

typedef struct {
    const Layout *layout;
    const double *weights;
    int layer;
    const double *zeros; /* [d_model, d_head] */
} Source;

static const double *whole(Source source, TensorKind kind) {
    const TensorInfo *info = layout_find(source.layout, kind, source.layer);
    return info ? source.weights + info->offset : NULL;
}

/* One head's block of a tensor whose first axis is the heads. */
static const double *block(Source source, TensorKind kind, int head) {
    const TensorInfo *info = layout_find(source.layout, kind, source.layer);
    return info ? source.weights + info->offset + info->count / info->shape[0] * (size_t)head
                : NULL;
}

static Head view_head(Source source, int h) {
    Head head = {.layer = source.layer,
                 .W_Q = block(source, TENSOR_W_Q, h),
                 .W_K = block(source, TENSOR_W_K, h),
                 .W_V = block(source, TENSOR_W_V, h),
                 .b_Q = block(source, TENSOR_B_Q, h),
                 .b_K = block(source, TENSOR_B_K, h),
                 .b_V = block(source, TENSOR_B_V, h),
                 .W_O = block(source, TENSOR_W_O, h),
                 .W_rel = block(source, TENSOR_W_REL, h),
                 .smear = block(source, TENSOR_SMEAR, h)};
    head.clamp = spec_clamp(&source.layout->spec, source.layer, h);
    if (head.clamp.pattern) head.W_Q = source.zeros;
    if (head.clamp.pattern && head.b_Q) head.b_Q = source.zeros;
    if (head.clamp.silent) head.W_V = source.zeros;
    if (head.clamp.silent && head.b_V) head.b_V = source.zeros;
    snprintf(head.name, sizeof head.name, "L%huH%hu", (unsigned short)source.layer,
             (unsigned short)h);
    return head;
}

static const double *make_turns(Arena *arena, const ModelSpec *spec) {
    int half = spec->d_head / 2;
    double *turns = arena_new(arena, double, (size_t)spec->n_ctx *(size_t)spec->d_head);
    for (int position = 0; turns && position < spec->n_ctx; position++) {
        double *turn = turns + (size_t)position * (size_t)spec->d_head;
        for (int j = 0; j < half; j++) {
            double angle = position * pow(spec_rotary_base(spec), -(double)j / half);
            turn[j] = cos(angle);
            turn[half + j] = sin(angle);
        }
    }
    return turns;
}

bool model_create(Arena *arena, const Layout *layout, const double *weights, Model *model,
                  Error *err) {
    const ModelSpec *spec = &layout->spec;
    int total_heads = spec->n_layers * spec->n_heads;
    Layer *layers = arena_new(arena, Layer, (size_t)spec->n_layers);
    Head *heads = arena_new(arena, Head, (size_t)total_heads);
    Source source = {.layout = layout, .weights = weights};
    if (spec->clamps)
        source.zeros = arena_new(arena, double, (size_t)spec->d_model *(size_t)spec->d_head);
    *model = (Model){
        .spec = *spec,
        .W_E = whole(source, TENSOR_W_E),
        .W_pos = whole(source, TENSOR_W_POS),
        .layers = layers,
        .masks = layout->masks,
        .ln_final = {whole(source, TENSOR_LN_FINAL_W), whole(source, TENSOR_LN_FINAL_B)},
        .W_U = whole(source, TENSOR_W_U),
        .b_U = whole(source, TENSOR_B_U),
        .heads = heads,
        .total_heads = total_heads,
        .turns = spec_rotates(spec) ? make_turns(arena, spec) : NULL,
    };
    if (!arena_ok(arena, err)) return false;
    for (; source.layer < spec->n_layers; source.layer++) {
        layers[source.layer] =
            (Layer){.ln1 = {whole(source, TENSOR_LN1_W), whole(source, TENSOR_LN1_B)},
                    .heads = heads,
                    .b_O = whole(source, TENSOR_B_O)};
        for (int h = 0; h < spec->n_heads; h++) *heads++ = view_head(source, h);
    }
    return true;
}

bool model_is_causal(const Model *model) {
    for (int l = 0; l < model->spec.n_layers; l++)
        if (!mask_is_causal(model->masks[l])) return false;
    return true;
}

bool model_sees_future(const Model *model) {
    return masks_see_future(model->masks, model->spec.n_layers);
}

double even_guess_loss(const Model *model) {
    return log(model->spec.d_vocab_out);
}

const char *model_token_name(Arena *arena, const Model *model, int token) {
    return model->token_names ? model->token_names[token] : arena_format(arena, "%d", token);
}

const char *model_output_name(Arena *arena, const Model *model, int output) {
    return model->output_names ? model->output_names[output] : arena_format(arena, "%d", output);
}

bool model_find_output(const Model *model, const char *name, int *output, Error *err) {
    TokenAxis axis = {
        .name = "output", .size = model->spec.d_vocab_out, .names = model->output_names};
    return axis_find(&axis, name, output, err);
}

bool model_find_head(const Model *model, const char *name, int *head, Error *err) {
    for (*head = 0; *head < model->total_heads; ++*head)
        if (strcasecmp(model->heads[*head].name, name) == 0) return true;
    if (model->total_heads == 0)
        return bad_input(err, "there is no head %s: the model has no layers", name);
    return bad_input(err, "there is no head %s: this model's heads are L0H0 to %s", name,
                     model->heads[model->total_heads - 1].name);
}

/* Whether a word such as "L1" names the layer of this head. */
static bool names_layer_of(const Head *head, const char *word) {
    size_t size = strcspn(head->name, "H");
    return strlen(word) == size && strncasecmp(word, head->name, size) == 0;
}

bool model_choose_heads(const Model *model, const char *list, bool *chosen, Error *err) {
    bool all = !list || strcasecmp(list, "all") == 0;
    for (int h = 0; h < model->total_heads; h++) chosen[h] = all;
    if (all) return true;
    if (count_words(list) == 0) return bad_input(err, "name some heads, as in L0H0,L1H1");
    for (Phrase word; next_word(&list, &word);) {
        bool is_layer = false;
        for (int h = 0; h < model->total_heads; h++)
            if (names_layer_of(&model->heads[h], word.text)) chosen[h] = is_layer = true;
        if (is_layer) continue;
        int head;
        if (!model_find_head(model, word.text, &head, err)) return false;
        chosen[head] = true;
    }
    return true;
}

double head_own_key_share(const Head *head) {
    return head->smear ? 1 / (1 + exp(-*head->smear)) : 1;
}
