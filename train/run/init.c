#include "train/run/init.h"

#include <math.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/base/portable_math.h"
#include "common/model/patterns.h"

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
    if (!portions_choose(layout, rule->tensors, chosen, err)) return false;
    for (size_t p = 0; p < layout->n_portions; p++) {
        const TensorInfo *tensor = layout->portions[p].tensor;
        if (!chosen[p]) continue;
        if (rule->init.kind >= INIT_IDENTITY && tensor->rank < 2)
            return bad_input(err, "%s is for matrices, and %s is a vector; narrow the pattern",
                             INIT_NAMES[rule->init.kind], tensor->name);
        inits[p] = rule->init;
    }
    return true;
}

static bool plan_inits(Arena *arena, const Config *config, const Layout *layout, bool *chosen,
                       Init *inits, Error *err) {
    double deviation = config->init_scale / sqrt(layout->spec.d_model);
    const Init defaults[] = {[STARTS_RANDOM] = {INIT_NORMAL, deviation},
                             [STARTS_ZERO] = {INIT_ZERO, 0},
                             [STARTS_ONE] = {INIT_CONSTANT, 1}};
    for (size_t p = 0; p < layout->n_portions; p++)
        inits[p] = defaults[layout->portions[p].tensor->start];
    if (config->init->type != VALUE_ARRAY)
        return bad_input(err, "model.init must be a list of rules, such as "
                              "[{tensors = \"W_O\", with = \"zero\"}]");
    for (size_t i = 0; i < config->init->count; i++) {
        InitRule rule;
        if (!read_rule(arena, config->init->items[i], deviation, &rule, err) ||
            !apply_rule(layout, &rule, chosen, inits, err))
            return error_in(err, "model.init, rule %zu: ", i + 1);
    }
    if (!portions_choose(layout, config->reinit, chosen, err))
        return error_in(err, "model.reinit: ");
    for (size_t p = 0; p < layout->n_portions; p++)
        if (*config->init_from && !chosen[p]) inits[p].kind = INIT_INHERITED;
    return true;
}

bool init_plan(Arena *arena, const Config *config, const Layout *layout, Init *inits,
               TensorRule *rules, Error *err) {
    bool *chosen = arena_new(arena, bool, layout->n_portions);
    if (!arena_ok(arena, err)) return false;
    if (!portions_choose(layout, config->freeze, chosen, err))
        return error_in(err, "model.freeze: ");
    for (size_t p = 0; p < layout->n_portions; p++) rules[p].frozen = chosen[p];
    if (!portions_choose(layout, config->no_decay, chosen, err))
        return error_in(err, "train.no_decay: ");
    for (size_t p = 0; p < layout->n_portions; p++) rules[p].decays = !chosen[p];
    return plan_inits(arena, config, layout, chosen, inits, err);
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

/* A tensor has a stream for each kind, and `drawn` counts what each has given. So a head gets the
 * values that it would if its whole tensor started in the same way. */
typedef struct {
    Random random;
    size_t drawn;
} Stream;

static void fill_portion(const Portion *portion, Init init, Stream *stream, float *weights) {
    const TensorInfo *tensor = portion->tensor;
    size_t first = portion->offset - tensor->offset;
    for (; stream->drawn < first + portion->count; stream->drawn++) {
        double value = init.scale * draw(tensor, init.kind, stream->drawn, &stream->random);
        if (stream->drawn >= first) weights[tensor->offset + stream->drawn] = (float)value;
    }
}

void init_weights(const Layout *layout, const Init *inits, uint64_t seed, const double *inherited,
                  float *weights) {
    Stream streams[INIT_INHERITED] = {0};
    for (size_t p = 0; p < layout->n_portions; p++) {
        const Portion *portion = &layout->portions[p];
        const char *name = portion->tensor->name;
        for (size_t kind = 0; portion->head <= 0 && kind < COUNT_OF(streams); kind++)
            streams[kind] =
                (Stream){random_stream(seed, RANDOM_INIT, 0, hash_bytes(name, strlen(name), 0)), 0};
        if (inits[p].kind != INIT_INHERITED)
            fill_portion(portion, inits[p], &streams[inits[p].kind], weights);
        else
            for (size_t i = portion->offset; i < portion->offset + portion->count; i++)
                weights[i] = (float)inherited[i];
    }
}
