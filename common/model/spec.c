#include "common/model/spec.h"

#include <ctype.h>
#include <math.h>
#include <stddef.h>

const char *const NORMALIZATION_NAMES[] = {"none", "layernorm", "layernorm_pre", "rms", NULL};
const char *const POSITIONS_NAMES[] = {"none",   "learned",  "shortformer",
                                       "rotary", "relative", NULL};

const char *spec_mask(const ModelSpec *spec, int layer) {
    if (spec->mask.count == 0) return MASK_CAUSAL;
    return spec->mask.items[(size_t)layer < spec->mask.count ? layer : 0];
}

static bool same_but_for_spaces(const char *a, const char *b) {
    for (;; a++, b++) {
        while (*a == ' ') a++;
        while (*b == ' ') b++;
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b)) return false;
        if (!*a) return true;
    }
}

bool same_mask_text(const char *a, const char *b) {
    return same_but_for_spaces(same_but_for_spaces(a, "s <= d") ? MASK_CAUSAL : a,
                               same_but_for_spaces(b, "s <= d") ? MASK_CAUSAL : b);
}

static StringList simplest_mask(const ModelSpec *spec) {
    StringList mask = spec->mask;
    if (mask.count > 1 && mask.count != (size_t)spec->n_layers) return mask; /* to be refused */
    for (size_t l = 1; l < mask.count; l++)
        if (!same_mask_text(mask.items[l], mask.items[0])) return mask;
    bool plain = spec->n_layers == 0 || same_mask_text(spec_mask(spec, 0), MASK_CAUSAL);
    return (StringList){mask.items, !plain};
}

double spec_attention_scale(const ModelSpec *spec) {
    return spec->attention_scale > 0 ? spec->attention_scale : sqrt(spec->d_head);
}

double spec_norm_epsilon(const ModelSpec *spec) {
    return spec->norm_epsilon > 0 ? spec->norm_epsilon : DEFAULT_NORM_EPSILON;
}

double spec_rotary_base(const ModelSpec *spec) {
    return spec->rotary_base > 0 ? spec->rotary_base : DEFAULT_ROTARY_BASE;
}

ModelSpec spec_simplified(ModelSpec spec) {
    bool attends = spec.n_layers > 0;
    spec.mask = simplest_mask(&spec);
    if (!attends || spec.attention_scale == sqrt(spec.d_head)) spec.attention_scale = 0;
    if (spec.normalization == NORM_NONE || spec.norm_epsilon == DEFAULT_NORM_EPSILON)
        spec.norm_epsilon = 0;
    if (!attends || !spec_rotates(&spec) || spec.rotary_base == DEFAULT_ROTARY_BASE)
        spec.rotary_base = 0;
    return spec;
}

bool spec_check(const ModelSpec *spec, Error *err) {
    const struct {
        const char *name;
        long long value, least, most;
    } sizes[] = {
        {"n_layers", spec->n_layers, 0, MAX_LAYERS},
        {"n_heads", spec->n_heads, 1, MAX_HEADS},
        {"d_model", spec->d_model, 1, MAX_WIDTH},
        {"d_head", spec->d_head, 1, MAX_WIDTH},
        {"n_heads times d_head", (long long)spec->n_heads * spec->d_head, 1, MAX_HEADS_WIDTH},
        {"n_ctx", spec->n_ctx, 1, MAX_CONTEXT},
        {"d_vocab", spec->d_vocab, 1, MAX_VOCAB},
        {"d_vocab_out", spec->d_vocab_out, 1, MAX_VOCAB},
    };
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (sizes[i].value < sizes[i].least || sizes[i].value > sizes[i].most)
            return bad_input(err, "%s is %lld, but must be from %lld to %lld", sizes[i].name,
                             sizes[i].value, sizes[i].least, sizes[i].most);
    if (spec_rotates(spec) && spec->d_head % 2 != 0)
        return bad_input(err,
                         "rotary positions turn coordinates in pairs, so model.d_head must "
                         "be even, not %d",
                         spec->d_head);
    return true;
}
