#include "common/model/foreign_config.h"

#include <string.h>

#include "common/model/import.h"
#include "common/model/lens_config.h"

static const char *const HEAD_COUNTS[] = {"n_heads", "n_head", "num_heads", "nhead",
                                          "num_attention_heads"};

bool foreign_config_has_key(const char *key) {
    for (size_t i = 0; i < COUNT_OF(HEAD_COUNTS); i++)
        if (strcmp(key, HEAD_COUNTS[i]) == 0) return true;
    return lens_config_has_key(key);
}

bool foreign_config_is_name(const char *key) {
    return strstr(key, "cfg") || strstr(key, "config") || strstr(key, "args") ||
           strstr(key, "hparams") || strstr(key, "hyper");
}

void foreign_configs_add(Arena *arena, ForeignConfigs *configs, ForeignConfig config) {
    if (value_is(config.value, VALUE_STRING)) {
        Error ignored;
        Bytes text = {config.value->string, config.value->count};
        config.value = json_parse(arena, "", text, &ignored);
    }
    ForeignConfig *items =
        arena_grow(arena, configs->items, configs->count, &configs->capacity, sizeof config);
    if (!items) return;
    configs->items = items;
    items[configs->count++] = config;
}

static bool is_lens_config(const ForeignConfig *config) {
    for (size_t i = 0; value_is(config->value, VALUE_TABLE) && i < config->value->count; i++)
        if (lens_config_has_key(config->value->items[i]->key)) return true;
    return false;
}

/* The lower, the nearer to the model. */
static int distance_of(const ForeignConfig *config) {
    return config->is_file ? CONFIG_OF_OTHER : (int)config->place;
}

/* A trial must leave no trace. */
static Facts on_trial(const Facts *facts, bool with_settings) {
    Facts trial = *facts;
    if (!with_settings) trial = (Facts){facts->arena, .any_context = facts->any_context};
    trial.assumptions = NULL;
    trial.n_assumptions = trial.capacity = 0;
    return trial;
}

static bool has_its_sizes(const ForeignConfig *config, const TensorFile *file, const Facts *facts) {
    Error ignored;
    Facts trial = on_trial(facts, false);
    return lens_config_sizes(config->value, config->source, &trial, &ignored) &&
           import_sizes(file, &trial, &ignored);
}

static bool can_be_read(const ForeignConfig *config, Facts trial) {
    Error ignored;
    return lens_config_read(config->value, config->source, &trial, &ignored);
}

/* Only the tensors and the user rule a config out. One that we cannot honour may still be the
 * model's. */
static bool fits(const ForeignConfig *config, const TensorFile *file, const Facts *facts) {
    return has_its_sizes(config, file, facts) && (can_be_read(config, on_trial(facts, true)) ||
                                                  !can_be_read(config, on_trial(facts, false)));
}

/* If none fits, the first is read all the same, so that the refusal names the key. A file beside
 * the weights is spared that if the tensors alone rule it out. */
static void choose(ForeignConfigs *configs, const TensorFile *file, const Facts *facts) {
    ForeignConfig *first = NULL, *end = configs->items + configs->count;
    for (ForeignConfig *c = configs->items; c < end; c++)
        if (c->place != CONFIG_OF_OTHER && is_lens_config(c) &&
            (!first || distance_of(c) < distance_of(first)))
            first = c;
    bool any = false;
    for (ForeignConfig *c = first; first && c < end; c++) {
        c->is_read = c->place != CONFIG_OF_OTHER && distance_of(c) == distance_of(first) &&
                     is_lens_config(c) && fits(c, file, facts);
        any |= c->is_read;
    }
    if (first && !any) first->is_read = !first->is_file || has_its_sizes(first, file, facts);
}

/* Of any other config, the one thing that tensors side by side cannot show, if all agree on it.
 * Returns the source that it was taken from, or NULL. */
static const char *borrow_head_count(const ForeignConfigs *configs, Facts *facts) {
    const Value *count = NULL;
    const char *source = NULL;
    for (const ForeignConfig *c = configs->items; c < configs->items + configs->count; c++)
        for (size_t i = 0; i < COUNT_OF(HEAD_COUNTS) && c->place != CONFIG_OF_OTHER; i++) {
            const Value *said = value_get(c->value, HEAD_COUNTS[i]);
            if (!value_is(said, VALUE_INTEGER)) continue;
            if (said->integer < 1 || said->integer > MAX_HEADS ||
                (count && said->integer != count->integer))
                return NULL;
            count = said;
            source = c->source;
        }
    return count && facts_guess(facts, FACT_N_HEADS, (int)count->integer,
                                arena_format(facts->arena,
                                             "n_heads is %d, as %s has it (--set model.n_heads=N)",
                                             (int)count->integer, source))
               ? source
               : NULL;
}

static const char *why_unread(const ForeignConfig *config, bool any_read) {
    if (config->place == CONFIG_OF_OTHER) return "it goes with another of the file's models";
    if (!is_lens_config(config)) return "it is not TransformerLens's, as a dict or as JSON";
    return any_read ? "another config is nearer to this model, or fits it better"
                    : "its sizes are those of another model";
}

bool foreign_configs_read(Arena *arena, ForeignConfigs *configs, const TensorFile *file,
                          Facts *facts, Error *err) {
    if (configs->count == 0) return true;
    choose(configs, file, facts);
    size_t n_read = 0;
    const ForeignConfig *end = configs->items + configs->count;
    for (const ForeignConfig *c = configs->items; c < end; c++) {
        if (!c->is_read) continue;
        if (lens_config_read(c->value, c->source, facts, err)) {
            n_read++;
            continue;
        }
        Error cause = *err;
        return n_read > 0 && cause.status == STATUS_BAD_INPUT &&
               can_be_read(c, on_trial(facts, false)) &&
               bad_input(err, "%s; say which is this model's, with --set", cause.message);
    }
    const char *lender = import_find(file, "attn.W_Q") ? NULL : borrow_head_count(configs, facts);
    for (const ForeignConfig *c = configs->items; c < end; c++)
        if (!c->is_read && (c->is_named || is_lens_config(c)))
            facts_assume(facts, arena_format(facts->arena, "%s%s is not read, since %s",
                                             c->source == lender ? "the rest of " : "", c->source,
                                             why_unread(c, n_read > 0)));
    return arena_ok(arena, err) && arena_ok(facts->arena, err);
}

bool foreign_configs_check(const ForeignConfigs *configs, const ModelSpec *spec, Error *err) {
    for (size_t i = 0; i < configs->count; i++) {
        const ForeignConfig *c = &configs->items[i];
        if (c->is_read && !lens_config_check(c->value, c->source, spec, err)) return false;
    }
    return true;
}
