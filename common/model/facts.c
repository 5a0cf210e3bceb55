#include "common/model/facts.h"

#include <limits.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "common/base/words.h"
#include "common/format/toml.h"
#include "common/format/utf8.h"
#include "common/model/clamp.h"
#include "common/model/masks.h"

static const char *const BOOLEANS[] = {"false", "true", NULL};

#define FIELD(name) #name, offsetof(ModelSpec, name)

static const struct {
    const char *name;
    size_t offset;
    const char *const *choices;        /* of an enum or a bool */
    double (*real)(const ModelSpec *); /* of a real option; what has neither is a size */
} FACTS[N_FACTS] = {
    [FACT_N_LAYERS] = {FIELD(n_layers), .choices = NULL},
    [FACT_N_HEADS] = {FIELD(n_heads), .choices = NULL},
    [FACT_D_MODEL] = {FIELD(d_model), .choices = NULL},
    [FACT_D_HEAD] = {FIELD(d_head), .choices = NULL},
    [FACT_N_CTX] = {FIELD(n_ctx), .choices = NULL},
    [FACT_D_VOCAB] = {FIELD(d_vocab), .choices = NULL},
    [FACT_D_VOCAB_OUT] = {FIELD(d_vocab_out), .choices = NULL},
    [FACT_NORMALIZATION] = {FIELD(normalization), .choices = NORMALIZATION_NAMES},
    [FACT_POSITIONS] = {FIELD(positions), .choices = POSITIONS_NAMES},
    [FACT_SMEARED_KEYS] = {FIELD(smeared_keys), .choices = BOOLEANS},
    [FACT_BIASES] = {FIELD(biases), .choices = BOOLEANS},
    [FACT_MASK] = {FIELD(mask), .choices = NULL},
    [FACT_ATTENTION_SCALE] = {FIELD(attention_scale), .real = spec_attention_scale},
    [FACT_NORM_EPSILON] = {FIELD(norm_epsilon), .real = spec_norm_epsilon},
    [FACT_ROTARY_BASE] = {FIELD(rotary_base), .real = spec_rotary_base},
};

const char *fact_name(Fact fact) {
    return FACTS[fact].name;
}

double fact_number(const ModelSpec *spec, Fact fact) {
    const void *field = (const char *)spec + FACTS[fact].offset;
    if (fact == FACT_MASK) return NAN;
    if (FACTS[fact].real) return FACTS[fact].real(spec);
    return FACTS[fact].choices == BOOLEANS ? *(const bool *)field : *(const int *)field;
}

static ModelSpec with_number(ModelSpec spec, Fact fact, double value) {
    void *field = (char *)&spec + FACTS[fact].offset;
    if (fact == FACT_MASK)
        spec.mask = (StringList){0};
    else if (FACTS[fact].real)
        *(double *)field = value;
    else if (FACTS[fact].choices == BOOLEANS)
        *(bool *)field = value != 0;
    else
        *(int *)field = (int)value;
    return spec;
}

static Phrase phrase_fact(Arena *arena, const ModelSpec *spec, Fact fact) {
    if (fact == FACT_MASK) return phrase_format("\"%s\"", mask_describe(arena, spec));
    double value = fact_number(spec, fact);
    if (FACTS[fact].choices) return phrase_format("%s", FACTS[fact].choices[(int)value]);
    return phrase_format("%.10g", value);
}

static bool masks_agree(const ModelSpec *a, const ModelSpec *b) {
    for (int l = 0; l == 0 || (size_t)l < a->mask.count || (size_t)l < b->mask.count; l++)
        if (!same_mask_text(spec_mask(a, l), spec_mask(b, l))) return false;
    return true;
}

/* A real option may have been through float32 on its way here. */
static bool agree(const ModelSpec *a, const ModelSpec *b, Fact fact) {
    if (fact == FACT_MASK) return masks_agree(a, b);
    double x = fact_number(a, fact), y = fact_number(b, fact);
    return fabs(x - y) <= (FACTS[fact].real ? 1e-6 * x : 0);
}

/* `said` is what is known, with this one fact as `source` has it. */
static bool learn(Facts *facts, Fact fact, ModelSpec said, const char *source, Error *err) {
    if (!facts->sources[fact]) {
        facts->spec = said;
        facts->sources[fact] = source;
    }
    if (agree(&facts->spec, &said, fact) || (fact == FACT_N_CTX && facts->any_context)) return true;
    return bad_input(err, "model.%s is %s according to %s, but %s according to %s",
                     FACTS[fact].name, phrase_fact(facts->arena, &facts->spec, fact).text,
                     facts->sources[fact], phrase_fact(facts->arena, &said, fact).text, source);
}

bool facts_learn(Facts *facts, Fact fact, double value, const char *source, Error *err) {
    bool in_range = FACTS[fact].real ? value >= LEAST_OPTION && value <= MOST_OPTION
                                     : value >= 0 && value <= INT_MAX;
    if (!in_range && value != 0)
        return bad_input(err, "%s is out of range: %.15g according to %s", FACTS[fact].name, value,
                         source);
    return learn(facts, fact, with_number(facts->spec, fact, value), source, err);
}

bool facts_learn_mask(Facts *facts, StringList mask, const char *source, Error *err) {
    ModelSpec said = facts->spec;
    said.mask = mask;
    return arena_ok(facts->arena, err) && learn(facts, FACT_MASK, said, source, err);
}

static bool learn_mask(Facts *facts, const Value *value, const char *source, Error *err) {
    size_t count = value->type == VALUE_ARRAY ? value->count : 1;
    const char **items = arena_new(facts->arena, const char *, count);
    for (size_t i = 0; items && i < count; i++) {
        const Value *item = value->type == VALUE_ARRAY ? value->items[i] : value;
        if (item->type != VALUE_STRING)
            return bad_input(err, "%s: model.mask must be a string, or a list of them", source);
        items[i] = arena_copy(facts->arena, item->string, item->count);
    }
    return facts_learn_mask(facts, (StringList){items, count}, source, err);
}

static bool learn_real(Facts *facts, Fact fact, const Value *value, const char *source,
                       Error *err) {
    if (fact == FACT_ATTENTION_SCALE && value->type == VALUE_STRING &&
        strcasecmp(value->string, "auto") == 0)
        return facts_learn(facts, fact, 0, source, err);
    if (!value_is_number(value) || value->number <= 0)
        return bad_input(err, "%s: model.%s must be a number above 0", source, FACTS[fact].name);
    return facts_learn(facts, fact, value->number, source, err);
}

static bool learn_choice(Facts *facts, Fact fact, const Value *value, const char *source,
                         Error *err) {
    const char *const *choices = FACTS[fact].choices;
    const char *word = value->type == VALUE_STRING ? value->string
                       : value->type == VALUE_BOOL ? BOOLEANS[value->boolean]
                                                   : value_type_name(value->type);
    Nearest nearest = {.word = word};
    Text list = text_new(facts->arena);
    for (int i = 0; choices[i]; i++)
        if (strcasecmp(word, choices[i]) == 0) return facts_learn(facts, fact, i, source, err);
    for (int i = 0; choices[i]; i++) {
        nearest_offer(&nearest, choices[i]);
        text_printf(&list, "%s%s", i ? ", " : "", choices[i]);
    }
    return bad_input(err, "%s: model.%s must be one of %s, not %s%s", source, FACTS[fact].name,
                     text_string(&list), phrase_shown(word).text, nearest_hint(&nearest).text);
}

static bool learn_fused_order(Facts *facts, const Value *value, const char *source, Error *err) {
    const char *word = value->type == VALUE_STRING ? value->string : "";
    facts->fused_by_head = strcmp(word, "by_head") == 0;
    return facts->fused_by_head || strcmp(word, "thirds") == 0 ||
           bad_input(err, "%s: model.fused_qkv must be thirds or by_head", source);
}

bool facts_learn_value(Facts *facts, const char *key, const Value *value, const char *source,
                       Error *err) {
    if (strcmp(key, "fused_qkv") == 0) return learn_fused_order(facts, value, source, err);
    Nearest nearest = {.word = key};
    for (Fact fact = 0; fact < N_FACTS; fact++) {
        if (strcmp(key, FACTS[fact].name) != 0) continue;
        if (FACTS[fact].choices) return learn_choice(facts, fact, value, source, err);
        if (fact == FACT_MASK) return learn_mask(facts, value, source, err);
        if (FACTS[fact].real) return learn_real(facts, fact, value, source, err);
        bool is_size = value_is_number(value) && value->number >= 0 && value->number <= INT_MAX &&
                       value->number == (int)value->number;
        if (!is_size) return bad_input(err, "%s: model.%s must be a whole number", source, key);
        return facts_learn(facts, fact, value->number, source, err);
    }
    for (Fact fact = 0; fact < N_FACTS; fact++) nearest_offer(&nearest, FACTS[fact].name);
    return bad_input(err, "%s: model.%s does not describe a saved model%s", source,
                     phrase_shown(key).text, nearest_hint(&nearest).text);
}

bool facts_learn_json(Facts *facts, const Value *model, const char *source, Error *err) {
    facts->clamps = value_get(model, "clamp");
    for (size_t i = 0; i < model->count; i++)
        if (model->items[i] != facts->clamps &&
            !facts_learn_value(facts, model->items[i]->key, model->items[i], source, err))
            return false;
    for (Fact option = FIRST_OPTION; option < N_FACTS; option++)
        if (!value_get(model, FACTS[option].name) && !facts_learn(facts, option, 0, source, err))
            return false;
    return true;
}

/* Without the spaces around it. */
static const char *trimmed(Arena *arena, const char *start, const char *end) {
    while (start < end && *start == ' ') start++;
    while (end > start && end[-1] == ' ') end--;
    return arena_format(arena, "%.*s", (int)(end - start), start);
}

bool facts_learn_setting(Facts *facts, const char *setting, Error *err) {
    static const char prefix[] = "model.";
    const char *equals = strchr(setting, '=');
    if (!equals || !starts_with(setting, prefix))
        return bad_input(err, "--set %s: write model.KEY=VALUE, as in model.normalization=none",
                         setting);
    const char *key = trimmed(facts->arena, setting + strlen(prefix), equals);
    const char *typed = trimmed(facts->arena, equals + 1, setting + strlen(setting));
    const Value *value = toml_parse_value(facts->arena, typed, err);
    if (!value) value = value_string(facts->arena, typed);
    return value ? facts_learn_value(facts, key, value, "--set", err) : out_of_memory(err);
}

void facts_assume(Facts *facts, const char *assumption) {
    const char **list = arena_grow(facts->arena, facts->assumptions, facts->n_assumptions,
                                   &facts->capacity, sizeof *list);
    if (!list) return;
    facts->assumptions = list;
    list[facts->n_assumptions++] = assumption;
}

bool facts_guess(Facts *facts, Fact fact, int value, const char *assumption) {
    if (facts->sources[fact]) return false;
    facts->spec = with_number(facts->spec, fact, value);
    facts->sources[fact] = "the tensors";
    if (assumption) facts_assume(facts, assumption);
    return true;
}

void facts_suggest(Facts *facts, const char *setting) {
    if (facts->n_alternatives < MAX_ALTERNATIVES)
        facts->alternatives[facts->n_alternatives++] = setting;
}

void facts_from_spec(Facts *facts, const ModelSpec *spec, const char *source) {
    facts->spec = spec_simplified(*spec);
    facts->spec.clamps = NULL; /* they are no fact of the weights: a file keeps its own */
    for (Fact fact = 0; fact < N_FACTS; fact++) facts->sources[fact] = source;
}

bool spec_needs(const ModelSpec *spec, Fact option) {
    ModelSpec simple = spec_simplified(*spec), plain = with_number(simple, option, 0);
    if (option == FACT_MASK) return simple.mask.count > 0;
    return fact_number(&simple, option) != fact_number(&plain, option);
}

int spec_format(const ModelSpec *spec) {
    for (Fact option = FIRST_OPTION; option < N_FACTS; option++)
        if (spec_needs(spec, option)) return 2;
    return spec->clamps ? 2 : 1;
}

static void write_mask(JsonWriter *json, const char *name, StringList mask) {
    if (mask.count == 1)
        json_string(json, name, mask.items[0]);
    else
        json_strings(json, name, mask);
}

void spec_write_json(Text *text, const ModelSpec *spec) {
    JsonWriter json = {.text = text};
    json_open_object(&json, NULL);
    for (Fact fact = 0; fact < N_FACTS; fact++) {
        if (fact >= FIRST_OPTION && !spec_needs(spec, fact)) continue;
        const char *name = FACTS[fact].name, *const *choices = FACTS[fact].choices;
        double value = fact_number(spec, fact);
        if (fact == FACT_MASK)
            write_mask(&json, name, spec_simplified(*spec).mask);
        else if (choices == BOOLEANS)
            json_bool(&json, name, value != 0);
        else if (choices)
            json_string(&json, name, choices[(int)value]);
        else if (FACTS[fact].real)
            json_number(&json, name, value);
        else
            json_integer(&json, name, (int64_t)value);
    }
    if (spec->clamps) clamps_write_json(&json, "clamp", spec);
    json_close_object(&json);
}
