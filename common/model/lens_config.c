#include "common/model/lens_config.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "common/format/utf8.h"
#include "common/model/masks.h"

static const char NORM_KEY[] = "normalization_type", POSITIONS_KEY[] = "positional_embedding_type";

static const char *const NORMS[] = {[NORM_NONE] = NULL,
                                    [NORM_LAYERNORM] = "LN",
                                    [NORM_LAYERNORM_PRE] = "LNPre",
                                    [NORM_RMS] = "RMS"};
static const char *const POSITIONS[] = {[POSITIONS_LEARNED] = "standard",
                                        [POSITIONS_SHORTFORMER] = "shortformer",
                                        [POSITIONS_ROTARY] = "rotary"};

bool lens_config_has_key(const char *key) {
    return !strcmp(key, NORM_KEY) || !strcmp(key, POSITIONS_KEY) || !strcmp(key, "attn_only") ||
           !strcmp(key, "attention_dir") || !strcmp(key, "shortformer_pos");
}

static bool cannot_honour(const char *source, const Value *setting, const char *ours, Error *err) {
    Arena scratch = {0};
    Text text = text_new(&scratch);
    json_value(&(JsonWriter){.text = &text}, NULL, setting);
    error_set(err, STATUS_BAD_INPUT, "%s has %s = %s, which Headlight cannot honour: %s", source,
              setting->key, phrase_excerpt(text_string(&text), text.size).text, ours);
    arena_ok(&scratch, err);
    arena_free(&scratch);
    return false;
}

static bool is_word(const Value *value, const char *word) {
    return word ? value->type == VALUE_STRING && strcasecmp(value->string, word) == 0
                : value->type == VALUE_NULL;
}

/* NaN for what is neither a number nor a boolean. */
static double number_of(const Value *value) {
    if (value->type == VALUE_BOOL) return value->boolean;
    return value_is_number(value) ? value->number : NAN;
}

static bool read_normalization(const Value *config, const char *source, Facts *facts, Error *err) {
    const Value *value = value_get(config, NORM_KEY);
    if (!value) value = value_get(config, "normalization"); /* its name in early configs */
    if (!value) return true;
    for (size_t norm = 0; norm < COUNT_OF(NORMS); norm++)
        if (is_word(value, NORMS[norm]) || (norm == NORM_RMS && is_word(value, "RMSPre")))
            return facts_learn(facts, FACT_NORMALIZATION, (double)norm, source, err);
    return cannot_honour(source, value, "it has LN, LNPre, RMS, RMSPre and None", err);
}

static bool read_positions(const Value *config, const char *source, Facts *facts, Error *err) {
    const Value *value = value_get(config, POSITIONS_KEY);
    const Value *early = value_get(config, "shortformer_pos");
    if (early && number_of(early) == 1)
        return facts_learn(facts, FACT_POSITIONS, POSITIONS_SHORTFORMER, source, err);
    if (!value && early && number_of(early) == 0)
        return facts_learn(facts, FACT_POSITIONS, POSITIONS_LEARNED, source, err);
    if (!value) return true;
    for (size_t kind = POSITIONS_LEARNED; kind < COUNT_OF(POSITIONS); kind++)
        if (is_word(value, POSITIONS[kind]))
            return facts_learn(facts, FACT_POSITIONS, (double)kind, source, err);
    return cannot_honour(source, value, "it has standard, shortformer and rotary, and no ALiBi",
                         err);
}

/* A number that float32 has moved from the default is the default. */
static bool read_real(const Value *value, Fact fact, const char *source, Facts *facts, Error *err) {
    if (!value || value->type == VALUE_NULL) return true;
    double x = number_of(value);
    if (fact == FACT_ATTENTION_SCALE && x == -1) return facts_learn(facts, fact, 0, source, err);
    if (!(x >= LEAST_OPTION && x <= MOST_OPTION))
        return cannot_honour(source, value, "it takes a number above 0", err);
    double usual = fact_number(&(ModelSpec){.d_head = facts->spec.d_head}, fact);
    return facts_learn(facts, fact, fabs(x - usual) <= 1e-6 * x ? 0 : x, source, err);
}

static bool read_scale(const Value *config, const char *source, Facts *facts, Error *err) {
    const Value *scaled = value_get(config, "use_attn_scale");
    bool unscaled = scaled && number_of(scaled) == 0;
    if (unscaled && facts->is_bridge)
        facts_guess(facts, FACT_ATTENTION_SCALE, 0,
                    "scores are divided by sqrt(d_head), as TransformerLens 4.5 does even with "
                    "use_attn_scale = false (--set model.attention_scale=1)");
    if (unscaled)
        return facts->is_bridge || facts_learn(facts, FACT_ATTENTION_SCALE, 1, source, err);
    return read_real(value_get(config, "attn_scale"), FACT_ATTENTION_SCALE, source, facts, err);
}

static bool read_windows(const Value *config, const Value *local, const char *source, Facts *facts,
                         Error *err) {
    const Value *size = value_get(config, "window_size"), *types = value_get(config, "attn_types");
    if (!value_is(size, VALUE_INTEGER) || !value_is(types, VALUE_ARRAY) || types->count == 0)
        return cannot_honour(source, local, "that takes a window_size and a list of attn_types",
                             err);
    const char *window = arena_format(facts->arena, "s <= d and d - s < %.0f", size->number);
    size_t n_layers = types->count; /* the list may be longer than the model is deep */
    if (facts->sources[FACT_N_LAYERS] && (size_t)facts->spec.n_layers < n_layers)
        n_layers = (size_t)facts->spec.n_layers;
    const char **masks = arena_new(facts->arena, const char *, n_layers);
    for (size_t l = 0; masks && l < n_layers; l++) {
        if (!is_word(types->items[l], "local") && !is_word(types->items[l], "global"))
            return cannot_honour(source, types, "it has global and local", err);
        masks[l] = is_word(types->items[l], "local") ? window : MASK_CAUSAL;
    }
    return facts_learn_mask(facts, (StringList){masks, n_layers}, source, err);
}

/* TransformerLens applies no mask at all to bidirectional attention, not even a window. */
static bool read_mask(const Value *config, const char *source, Facts *facts, Error *err) {
    static const char *const BIDIRECTIONAL[] = {MASK_BIDIRECTIONAL};
    const Value *direction = value_get(config, "attention_dir");
    const Value *local = value_get(config, "use_local_attn");
    if (direction && is_word(direction, MASK_BIDIRECTIONAL))
        return facts_learn_mask(facts, (StringList){BIDIRECTIONAL, 1}, source, err);
    if (direction && !is_word(direction, MASK_CAUSAL))
        return cannot_honour(source, direction, "it has causal and bidirectional", err);
    if (local && number_of(local) == 1 && facts->is_bridge)
        return facts->sources[FACT_MASK] ||
               cannot_honour(
                   source, local,
                   "TransformerLens 4.5 ignores it; say what is meant with --set model.mask", err);
    if (local && number_of(local) == 1) return read_windows(config, local, source, facts, err);
    return !direction || facts_learn(facts, FACT_MASK, 0, source, err);
}

/* Among a training script's arguments, `eps` is as likely to be Adam's. */
static bool read_epsilon(const Value *config, const char *source, Facts *facts, Error *err) {
    const Value *epsilon = value_get(config, "eps"), *plain = value_get(config, "ln_eps");
    bool in_doubt = epsilon && !value_get(config, "attention_dir") &&
                    (value_get(config, "lr") || value_get(config, "learning_rate") ||
                     value_get(config, "betas") || value_get(config, "weight_decay"));
    if (in_doubt)
        facts_assume(facts,
                     arena_format(facts->arena, "the eps in %s is the optimizer's, and is not read",
                                  source));
    return read_real(plain || in_doubt ? plain : epsilon, FACT_NORM_EPSILON, source, facts, err);
}

bool lens_config_sizes(const Value *config, const char *source, Facts *facts, Error *err) {
    for (Fact fact = FACT_N_LAYERS; fact <= FACT_D_VOCAB_OUT; fact++) {
        const Value *size = value_get(config, fact_name(fact));
        if (size && number_of(size) >= 0 && /* -1 leaves it to be worked out */
            !facts_learn_value(facts, fact_name(fact), size, source, err))
            return false;
    }
    return true;
}

/* As a string, "False" would pass for neither. */
static bool check_switches(const Value *config, const char *source, Error *err) {
    static const char *const KEYS[] = {"shortformer_pos", "use_attn_scale", "use_local_attn",
                                       "rotary_adjacent_pairs"};
    for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
        const Value *value = value_get(config, KEYS[i]);
        if (value && value->type != VALUE_NULL && number_of(value) != 0 && number_of(value) != 1)
            return cannot_honour(source, value, "it takes true or false", err);
    }
    return true;
}

bool lens_config_read(const Value *config, const char *source, Facts *facts, Error *err) {
    const Value *adjacent = value_get(config, "rotary_adjacent_pairs");
    facts->adjacent_pairs |= adjacent && number_of(adjacent) == 1;
    facts->has_config |= value_get(config, "attention_dir") != NULL;
    return lens_config_sizes(config, source, facts, err) && check_switches(config, source, err) &&
           read_normalization(config, source, facts, err) &&
           read_positions(config, source, facts, err) && read_mask(config, source, facts, err) &&
           read_scale(config, source, facts, err) && read_epsilon(config, source, facts, err) &&
           read_real(value_get(config, "rotary_base"), FACT_ROTARY_BASE, source, facts, err);
}

bool lens_config_check(const Value *config, const char *source, const ModelSpec *spec, Error *err) {
    bool layers = spec->n_layers > 0, rotary = spec_rotates(spec);
    double base = spec_rotary_base(spec);
    /* Where it matters, a setting must be None or one of two numbers. False is 0, and True 1. */
    const struct {
        const char *key;
        bool matters;
        double one, other;
        const char *ours;
    } rules[] = {
        {"attn_only", layers, 1, 1, "it has no MLPs"},
        {"final_rms", spec_centres(spec), 0, 0, "its final norm is like the others"},
        {"post_embedding_ln", true, 0, 0, "it has no norm after the embedding"},
        {"use_normalization_before_and_after", layers, 0, 0, "it has no norm after attention"},
        {"scale_attn_by_inverse_layer_idx", layers, 0, 0, "it has one scale for all layers"},
        {"n_key_value_heads", layers, spec->n_heads, spec->n_heads, "each head has its own keys"},
        {"use_qk_norm", layers, 0, 0, "it has no norm on queries and keys"},
        {"attn_scores_soft_cap", layers, -1, 0, "it has no soft cap"},
        {"output_logits_soft_cap", true, -1, 0, "it has no soft cap"},
        {"rotary_dim", rotary, spec->d_head, spec->d_head, "it turns all of d_head"},
        {"rotary_base_local", rotary, base, base, "it has one base for all layers"},
        {"rotary_scaling_factor", rotary, 1, 1, "its rotation is not scaled"},
        {"rope_scaling", rotary, 0, 0, "its rotation is not scaled"},
        {"use_NTK_by_parts_rope", rotary, 0, 0, "its rotation is not scaled"},
        {"use_yarn_rope", rotary, 0, 0, "its rotation is not scaled"},
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        const Value *setting = value_get(config, rules[i].key);
        if (!setting || !rules[i].matters || setting->type == VALUE_NULL) continue;
        double x = number_of(setting), tolerance = 1e-6 * fabs(x); /* it may have been a float32 */
        if (!isfinite(x) || fmin(fabs(x - rules[i].one), fabs(x - rules[i].other)) > tolerance)
            return cannot_honour(source, setting, rules[i].ours, err);
    }
    return true;
}

LensMask lens_mask(const Layout *layout, int *window) {
    int n_ctx = layout->spec.n_ctx, n_bidirectional = 0;
    *window = n_ctx;
    for (const Mask *mask = layout->masks; mask < layout->masks + layout->spec.n_layers; mask++) {
        n_bidirectional += mask->sees_future && !mask->visible;
        if (!mask->visible) continue;
        int own = mask_window(*mask, n_ctx);
        if (own == 0 || (*window < n_ctx && own != *window)) return LENS_INEXPRESSIBLE;
        *window = own;
    }
    if (n_bidirectional == 0) return *window < n_ctx ? LENS_LOCAL : LENS_CAUSAL;
    return n_bidirectional == layout->spec.n_layers ? LENS_BIDIRECTIONAL : LENS_INEXPRESSIBLE;
}

static void write_mask(JsonWriter *json, const Layout *layout) {
    int window;
    LensMask kind = lens_mask(layout, &window);
    json_string(json, "attention_dir",
                kind == LENS_BIDIRECTIONAL ? MASK_BIDIRECTIONAL : MASK_CAUSAL);
    if (kind != LENS_LOCAL) return;
    json_bool(json, "use_local_attn", true);
    json_integer(json, "window_size", window);
    json_open_array(json, "attn_types");
    for (int l = 0; l < layout->spec.n_layers; l++)
        json_string(json, NULL, layout->masks[l].visible ? "local" : "global");
    json_close_array(json);
}

void lens_config_write(Text *text, const Layout *layout, bool adjacent_pairs) {
    const ModelSpec *spec = &layout->spec;
    JsonWriter json = {.text = text};
    json_open_object(&json, NULL);
    for (Fact fact = FACT_N_LAYERS; fact <= FACT_D_VOCAB_OUT; fact++)
        json_integer(&json, fact_name(fact), (int64_t)fact_number(spec, fact));
    json_bool(&json, "attn_only", true);
    /* Version 4's initialiser divides by the number of layers. */
    if (spec->n_layers == 0) json_bool(&json, "init_weights", false);
    write_mask(&json, layout);
    json_string(&json, NORM_KEY, NORMS[spec->normalization]);
    json_number(&json, "eps", spec_norm_epsilon(spec));
    if (spec_needs(spec, FACT_ATTENTION_SCALE))
        json_number(&json, "attn_scale", spec_attention_scale(spec));
    json_string(&json, POSITIONS_KEY, POSITIONS[spec->positions]);
    if (spec_rotates(spec)) {
        json_integer(&json, "rotary_dim", spec->d_head);
        json_number(&json, "rotary_base", spec_rotary_base(spec));
        json_bool(&json, "rotary_adjacent_pairs", adjacent_pairs);
    }
    json_close_object(&json);
}
