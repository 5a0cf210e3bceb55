#include "train/run/init.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/base/portable_math.h"

static const double SINUSOID_BASE = 10000;

static const char *const INIT_NAMES[] = {"normal",   "uniform",  "zero", "constant",
                                         "identity", "sinusoid", NULL};

typedef struct {
    StringList tensors;
    Init init;
} InitRule;

static const Key RULE_KEYS[] = {
    {.name = "tensors", .type = KEY_STRINGS, .offset = offsetof(InitRule, tensors)},
    {.name = "with",
     .type = KEY_CHOICE,
     .offset = offsetof(InitRule, init.kind),
     .choices = INIT_NAMES},
    {.name = "scale",
     .type = KEY_REAL,
     .offset = offsetof(InitRule, init.scale),
     .least = -1e6,
     .most = 1e6},
    {0},
};

/* The name after its next dot, or NULL. */
static const char *after_dot(const char *name) {
    const char *dot = strchr(name, '.');
    return dot ? dot + 1 : NULL;
}

static bool matches(const char *pattern, const char *name) {
    for (; name; name = after_dot(name))
        if (fnmatch(pattern, name, 0) == 0) return true;
    return false;
}

static bool no_match(const Layout *layout, const char *pattern, Error *err) {
    Nearest nearest = {.word = pattern};
    for (size_t t = 0; t < layout->n_tensors; t++)
        for (const char *name = layout->tensors[t].name; name; name = after_dot(name))
            nearest_offer(&nearest, name);
    return bad_input(err, "\"%s\" matches no tensor of this model%s", pattern,
                     nearest.best ? nearest_hint(&nearest).text
                                  : "; their names are like embed.W_E and blocks.0.attn.W_Q, and "
                                    "--dry-run lists them");
}

/* Sets `chosen` [n_tensors] to whether any of the patterns matches. */
static bool choose(const Layout *layout, StringList patterns, bool *chosen, Error *err) {
    memset(chosen, 0, layout->n_tensors * sizeof *chosen);
    for (size_t p = 0; p < patterns.count; p++) {
        bool any = false;
        for (size_t t = 0; t < layout->n_tensors; t++)
            if (matches(patterns.items[p], layout->tensors[t].name)) any = chosen[t] = true;
        if (!any) return no_match(layout, patterns.items[p], err);
    }
    return true;
}

static bool read_rule(Arena *arena, const Value *table, double deviation, InitRule *rule,
                      Error *err) {
    if (table->type != VALUE_TABLE)
        return bad_input(err, "it must be a table such as {tensors = \"W_O\", with = \"zero\"}");
    *rule = (InitRule){.init.scale = NAN};
    for (size_t i = 0; i < table->count; i++) {
        const Value *member = table->items[i];
        const Key *key = key_find(RULE_KEYS, member->key);
        if (!key)
            return bad_input(err, "unknown key %s; a rule has tensors, with and scale",
                             member->key);
        if (!key_store(arena, key, member, ".", rule, err)) return error_in(err, "%s ", key->name);
    }
    if (!value_get(table, "tensors") || !value_get(table, "with"))
        return bad_input(err, "it needs both tensors = PATTERN and with = KIND");
    if (isnan(rule->init.scale)) rule->init.scale = rule->init.kind <= INIT_UNIFORM ? deviation : 1;
    return true;
}

static bool apply_rule(const Layout *layout, const InitRule *rule, bool *chosen, Init *inits,
                       Error *err) {
    if (!choose(layout, rule->tensors, chosen, err)) return false;
    for (size_t t = 0; t < layout->n_tensors; t++) {
        if (!chosen[t]) continue;
        if (rule->init.kind >= INIT_IDENTITY && layout->tensors[t].rank < 2)
            return bad_input(err, "%s is for matrices, and %s is a vector; narrow the pattern",
                             INIT_NAMES[rule->init.kind], layout->tensors[t].name);
        inits[t] = rule->init;
    }
    return true;
}

bool init_plan(Arena *arena, const Config *config, const Layout *layout, Init *inits,
               TensorRule *rules, Error *err) {
    bool *chosen = arena_new(arena, bool, layout->n_tensors);
    if (!arena_ok(arena, err)) return false;
    if (!choose(layout, config->freeze, chosen, err)) return error_in(err, "model.freeze: ");
    for (size_t t = 0; t < layout->n_tensors; t++) rules[t].frozen = chosen[t];
    if (!choose(layout, config->no_decay, chosen, err)) return error_in(err, "train.no_decay: ");
    for (size_t t = 0; t < layout->n_tensors; t++) rules[t].decays = !chosen[t];

    double deviation = config->init_scale / sqrt(layout->spec.d_model);
    const Init defaults[] = {[STARTS_RANDOM] = {INIT_NORMAL, deviation},
                             [STARTS_ZERO] = {INIT_ZERO, 0},
                             [STARTS_ONE] = {INIT_CONSTANT, 1}};
    for (size_t t = 0; t < layout->n_tensors; t++) inits[t] = defaults[layout->tensors[t].start];
    if (config->init->type != VALUE_ARRAY)
        return bad_input(err, "model.init must be a list of rules, such as "
                              "[{tensors = \"W_O\", with = \"zero\"}]");
    for (size_t i = 0; i < config->init->count; i++) {
        InitRule rule;
        if (!read_rule(arena, config->init->items[i], deviation, &rule, err) ||
            !apply_rule(layout, &rule, chosen, inits, err))
            return error_in(err, "model.init, rule %zu: ", i + 1);
    }
    return true;
}

/* Element i of a tensor, seen as a stack of matrices. */
typedef struct {
    size_t head, row, column, rows, columns;
} Place;

static Place place_of(const TensorInfo *tensor, size_t i) {
    size_t rows = tensor->shape[tensor->rank - 2], columns = tensor->shape[tensor->rank - 1];
    return (Place){i / columns / rows, i / columns % rows, i % columns, rows, columns};
}

/* Heads take consecutive blocks of the stream, starting over when they run out of it. */
static bool on_diagonal(const TensorInfo *tensor, Place at) {
    if (tensor->rank == 2 || tensor->kind == TENSOR_W_REL) return at.row == at.column;
    if (tensor->kind == TENSOR_W_O) return at.column == (at.head * at.rows + at.row) % at.columns;
    return at.row == (at.head * at.columns + at.column) % at.rows;
}

static double sinusoid(Place at) {
    double exponent = (double)(at.column - at.column % 2) / (double)at.columns;
    double angle = fmod((double)at.row / portable_pow(SINUSOID_BASE, exponent), 2 * PI);
    return at.column % 2 ? portable_cos(angle) : portable_sin(angle);
}

static double draw(const TensorInfo *tensor, InitKind kind, size_t i, Random *random) {
    switch (kind) {
    case INIT_NORMAL: return random_normal(random);
    case INIT_UNIFORM: return 2 * random_uniform(random) - 1;
    case INIT_CONSTANT: return 1;
    case INIT_IDENTITY: return on_diagonal(tensor, place_of(tensor, i));
    case INIT_SINUSOID: return sinusoid(place_of(tensor, i));
    default: return 0;
    }
}

void init_weights(const Layout *layout, const Init *inits, uint64_t seed, float *weights) {
    for (size_t t = 0; t < layout->n_tensors; t++) {
        const TensorInfo *tensor = &layout->tensors[t];
        Random random =
            random_stream(seed, RANDOM_INIT, 0, hash_bytes(tensor->name, strlen(tensor->name), 0));
        for (size_t i = 0; i < tensor->count; i++)
            weights[tensor->offset + i] =
                (float)(inits[t].scale * draw(tensor, inits[t].kind, i, &random));
    }
}
