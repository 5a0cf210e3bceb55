#include "common/model/facts.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "common/format/toml.h"
#include "common/format/utf8.h"

static const char *const BOOLEANS[] = {"false", "true", NULL};

static const struct {
    const char *name;
    const char *const *choices; /* NULL for a size */
} FACTS[N_FACTS] = {
    [FACT_N_LAYERS] = {"n_layers", NULL},
    [FACT_N_HEADS] = {"n_heads", NULL},
    [FACT_D_MODEL] = {"d_model", NULL},
    [FACT_D_HEAD] = {"d_head", NULL},
    [FACT_N_CTX] = {"n_ctx", NULL},
    [FACT_D_VOCAB] = {"d_vocab", NULL},
    [FACT_D_VOCAB_OUT] = {"d_vocab_out", NULL},
    [FACT_NORMALIZATION] = {"normalization", NORMALIZATION_NAMES},
    [FACT_POSITIONS] = {"positions", POSITIONS_NAMES},
    [FACT_SMEARED_KEYS] = {"smeared_keys", BOOLEANS},
    [FACT_BIASES] = {"biases", BOOLEANS},
};

const char *fact_name(Fact fact) {
    return FACTS[fact].name;
}

static Phrase phrase_fact(Fact fact, int64_t value) {
    if (FACTS[fact].choices) return phrase_format("%s", FACTS[fact].choices[value]);
    return phrase_format("%" PRId64, value);
}

bool facts_learn(Facts *facts, Fact fact, int64_t value, const char *source, Error *err) {
    if (value < 0 || value > INT_MAX)
        return bad_input(err, "%s is out of range: %" PRId64 " according to %s", FACTS[fact].name,
                         value, source);
    if (!facts->sources[fact]) {
        facts->values[fact] = (int)value;
        facts->sources[fact] = source;
    }
    if (facts->values[fact] == value || (fact == FACT_N_CTX && facts->any_context)) return true;
    return bad_input(err, "model.%s is %s according to %s, but %s according to %s",
                     FACTS[fact].name, phrase_fact(fact, facts->values[fact]).text,
                     facts->sources[fact], phrase_fact(fact, value).text, source);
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
                     text_string(&list), phrase_excerpt(word, strlen(word)).text,
                     nearest_hint(&nearest).text);
}

bool facts_learn_value(Facts *facts, const char *key, const Value *value, const char *source,
                       Error *err) {
    Nearest nearest = {.word = key};
    for (Fact fact = 0; fact < N_FACTS; fact++) {
        if (strcmp(key, FACTS[fact].name) != 0) continue;
        if (FACTS[fact].choices) return learn_choice(facts, fact, value, source, err);
        bool is_size = value_is_number(value) && value->number >= 0 && value->number <= INT_MAX &&
                       value->number == (int)value->number;
        if (!is_size) return bad_input(err, "%s: model.%s must be a whole number", source, key);
        return facts_learn(facts, fact, (int)value->number, source, err);
    }
    for (Fact fact = 0; fact < N_FACTS; fact++) nearest_offer(&nearest, FACTS[fact].name);
    return bad_input(err, "%s: model.%s does not describe a saved model%s", source,
                     phrase_excerpt(key, strlen(key)).text, nearest_hint(&nearest).text);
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
    if (!equals || strncmp(setting, prefix, strlen(prefix)) != 0)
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

void facts_guess(Facts *facts, Fact fact, int value, const char *assumption) {
    if (facts->sources[fact]) return;
    facts->values[fact] = value;
    facts->sources[fact] = "the tensors";
    if (assumption) facts_assume(facts, assumption);
}

void facts_from_spec(Facts *facts, const ModelSpec *spec, const char *source) {
    const int values[N_FACTS] = {
        spec->n_layers,       spec->n_heads,      spec->d_model,     spec->d_head,
        spec->n_ctx,          spec->d_vocab,      spec->d_vocab_out, (int)spec->normalization,
        (int)spec->positions, spec->smeared_keys, spec->biases,
    };
    for (Fact fact = 0; fact < N_FACTS; fact++) {
        facts->values[fact] = values[fact];
        facts->sources[fact] = source;
    }
}

ModelSpec facts_to_spec(const Facts *facts) {
    const int *v = facts->values;
    return (ModelSpec){.n_layers = v[FACT_N_LAYERS],
                       .n_heads = v[FACT_N_HEADS],
                       .d_model = v[FACT_D_MODEL],
                       .d_head = v[FACT_D_HEAD],
                       .n_ctx = v[FACT_N_CTX],
                       .d_vocab = v[FACT_D_VOCAB],
                       .d_vocab_out = v[FACT_D_VOCAB_OUT],
                       .normalization = (Normalization)v[FACT_NORMALIZATION],
                       .positions = (Positions)v[FACT_POSITIONS],
                       .smeared_keys = v[FACT_SMEARED_KEYS],
                       .biases = v[FACT_BIASES]};
}

void spec_write_json(Text *text, const ModelSpec *spec) {
    Facts facts = {0};
    facts_from_spec(&facts, spec, NULL);
    JsonWriter json = {.text = text};
    json_open_object(&json, NULL);
    for (Fact fact = 0; fact < N_FACTS; fact++) {
        const char *const *choices = FACTS[fact].choices;
        if (choices == BOOLEANS)
            json_bool(&json, FACTS[fact].name, facts.values[fact]);
        else if (choices)
            json_string(&json, FACTS[fact].name, choices[facts.values[fact]]);
        else
            json_integer(&json, FACTS[fact].name, facts.values[fact]);
    }
    json_close_object(&json);
}
