#include "common/model/clamp.h"

#include <string.h>

#include "common/base/words.h"
#include "common/model/patterns.h"

#define EXAMPLE "{heads = \"L0H0\", pattern = \"s == d - 1\"}"

static bool check_keys(const Value *entry, Error *err) {
    if (entry->type != VALUE_TABLE) return bad_input(err, "it must be a table such as " EXAMPLE);
    for (size_t i = 0; i < entry->count; i++) {
        const char *key = entry->items[i]->key;
        if (strcmp(key, "heads") != 0 && strcmp(key, "pattern") != 0 && strcmp(key, "silence") != 0)
            return bad_input(err, "unknown key %s; a clamp has heads, and pattern or silence", key);
    }
    return true;
}

static bool read_clamp(Arena *arena, const Value *entry, const char *const *token_names,
                       const ModelSpec *spec, Clamp *clamp, Error *err) {
    const Value *pattern = value_get(entry, "pattern"), *silence = value_get(entry, "silence");
    if (silence && silence->type != VALUE_BOOL)
        return bad_input(err, "silence must be true or false");
    *clamp = (Clamp){.silent = silence && silence->boolean};
    if (pattern ? clamp->silent : !silence)
        return bad_input(err, "it needs either pattern = RULE or silence = true");
    if (!pattern) return true;
    if (!value_is_text(pattern))
        return bad_input(err, "pattern must be a rule in quotes, as in " EXAMPLE);
    clamp->pattern = rule_parse(arena, pattern->string, token_names, spec->d_vocab, err);
    if (!clamp->pattern) return error_in(err, "pattern, ");
    return rule_is_surely_finite(clamp->pattern, spec->n_ctx, spec->d_vocab) ||
           bad_input(err,
                     "the pattern's score may not be finite: keep its numbers small, and write "
                     "a divisor that could be zero as max(1, ...)");
}

static bool impose(const char *list, Clamp clamp, const ModelSpec *spec, Clamp *clamps,
                   Error *err) {
    if (count_words(list) == 0) return no_such_head(spec, list, err);
    for (Phrase word; next_word(&list, &word);) {
        bool any = false;
        for (int h = 0; h < spec->n_layers * spec->n_heads; h++) {
            if (!head_matches(word.text, h / spec->n_heads, h % spec->n_heads)) continue;
            clamps[h] = clamp;
            any = true;
        }
        if (!any) return no_such_head(spec, word.text, err);
    }
    return true;
}

static bool impose_on(const Value *heads, Clamp clamp, const ModelSpec *spec, Clamp *clamps,
                      Error *err) {
    bool many = value_is(heads, VALUE_ARRAY) && heads->count > 0;
    for (size_t i = 0; i < (many ? heads->count : 1); i++) {
        const Value *list = many ? heads->items[i] : heads;
        if (!value_is_text(list)) return bad_input(err, "heads must name some, as in " EXAMPLE);
        if (!impose(list->string, clamp, spec, clamps, err)) return false;
    }
    return true;
}

bool clamps_read(Arena *arena, const Value *list, const char *const *token_names, ModelSpec *spec,
                 Error *err) {
    if (list->type != VALUE_ARRAY)
        return bad_input(err, "model.clamp must be a list, such as [" EXAMPLE "]");
    size_t n_heads = list->count ? (size_t)spec->n_layers * (size_t)spec->n_heads : 0;
    Clamp *clamps = arena_new(arena, Clamp, n_heads);
    if (!arena_ok(arena, err)) return false;
    for (size_t i = 0; i < list->count; i++) {
        const Value *entry = list->items[i];
        Clamp clamp;
        if (!check_keys(entry, err) || !read_clamp(arena, entry, token_names, spec, &clamp, err) ||
            !impose_on(value_get(entry, "heads"), clamp, spec, clamps, err))
            return error_in(err, "model.clamp, entry %zu: ", i + 1);
    }
    spec->clamps = NULL;
    for (size_t h = 0; h < n_heads; h++)
        if (is_clamped(clamps[h])) spec->clamps = clamps;
    return true;
}

static Phrase head_name(const ModelSpec *spec, int h) {
    return phrase_format("L%dH%d", h / spec->n_heads, h % spec->n_heads);
}

void clamps_write_json(JsonWriter *json, const char *key, const ModelSpec *spec) {
    json_open_array(json, key);
    for (int h = 0; spec->clamps && h < spec->n_layers * spec->n_heads; h++) {
        if (!is_clamped(spec->clamps[h])) continue;
        json_open_object(json, NULL);
        json_string(json, "heads", head_name(spec, h).text);
        if (spec->clamps[h].silent)
            json_bool(json, "silence", true);
        else
            json_string(json, "pattern", rule_with_ids(spec->clamps[h].pattern));
        json_close_object(json);
    }
    json_close_array(json);
}

const char *clamps_describe(Arena *arena, const ModelSpec *spec) {
    Text text = text_new(arena);
    for (int h = 0; spec->clamps && h < spec->n_layers * spec->n_heads; h++) {
        Clamp clamp = spec->clamps[h];
        if (is_clamped(clamp))
            text_printf(&text, "%s%s %s%s", text.size ? "; " : "", head_name(spec, h).text,
                        clamp.silent ? "is silent" : "attends by ",
                        clamp.silent ? "" : rule_with_ids(clamp.pattern));
    }
    return text_string(&text);
}
