#include "common/config/source.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/base/words.h"
#include "common/config/phases.h"
#include "common/format/toml.h"

enum { MAX_SETTINGS = 500 }; /* ten times as many as there are keys */

static const char SWEEP_PREFIX[] = "sweep.";

const Setting *settings_find(const Settings *settings, const char *name) {
    for (size_t i = 0; i < settings->count; i++)
        if (strcmp(settings->items[i].name, name) == 0) return &settings->items[i];
    return NULL;
}

void settings_put(Arena *arena, Settings *settings, Setting setting) {
    const Setting *old = settings_find(settings, setting.name);
    size_t at = old ? (size_t)(old - settings->items) : settings->count;
    Setting *items = arena_grow(arena, settings->items, at, &settings->capacity, sizeof setting);
    if (!items) return;
    items[at] = setting;
    settings->items = items;
    settings->count += !old;
}

void settings_remove(Settings *settings, const char *name) {
    size_t kept = 0;
    for (size_t i = 0; i < settings->count; i++)
        if (strcmp(settings->items[i].name, name) != 0)
            settings->items[kept++] = settings->items[i];
    settings->count = kept;
}

static size_t count_dots(const char *name) {
    size_t count = 0;
    for (; *name; name++) count += *name == '.';
    return count;
}

typedef struct {
    Arena *arena;
    Source *source;
    const Value *root;
    const char *folder;
} Reading;

/* Whether a table of this dotted name holds keys, and is not itself the value of one. */
static bool holds_keys(const char *name) {
    static const char *const SHAPES[] = {"eval.*",     "eval.*.parts", "eval.*.parts.*",
                                         "task.parts", "task.parts.*", "phase.*"};
    if (name_in_phase(name)) return holds_keys(name_in_phase(name));
    size_t n_dots = count_dots(name);
    for (size_t i = 0; i < COUNT_OF(SHAPES); i++)
        if (n_dots == count_dots(SHAPES[i]) && fnmatch(SHAPES[i], name, 0) == 0) return true;
    return n_dots == 0 && strcmp(name, "seed") != 0 && strcmp(name, FROM_STEP_KEY.name) != 0;
}

static bool add_members(Reading *reading, Settings *settings, const char *prefix,
                        const Value *table, Error *err);

/* Turns the first [[phase]]'s from_step into "phase.0.from_step". */
static bool add_phases(Reading *reading, const Value *list, const char *place, Error *err) {
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i]->type != VALUE_TABLE || list->items[i]->count == 0)
            return bad_input(err, "%s: phase.%zu must be a table with from_step, under [[phase]]",
                             place, i);
        if (!add_members(reading, &reading->source->settings,
                         arena_format(reading->arena, "phase.%zu.", i), list->items[i], err))
            return false;
    }
    return true;
}

/* Turns [model]'s d_model into "model.d_model". What lies deeper is a key's own value, and so is a
 * range such as seed = {from = 0, to = 9}. */
static bool add_members(Reading *reading, Settings *settings, const char *prefix,
                        const Value *table, Error *err) {
    Arena *arena = reading->arena;
    for (size_t i = 0; i < table->count; i++) {
        const Value *member = table->items[i];
        const char *name = arena_format(arena, "%s%s", prefix, member->key);
        const char *place = arena_format(arena, "%s:%d", reading->source->name, member->line);
        if (!arena_ok(arena, err)) return false;
        bool opens = member->type == VALUE_TABLE && holds_keys(name);
        bool is_sweep = table == reading->root && strcmp(name, "sweep") == 0;
        if (strlen(member->key) != member->key_size)
            return bad_input(err, "%s: the key %s holds a NUL character", place, name);
        if (is_sweep && !opens) return bad_input(err, "%s: sweep must be a table: [sweep]", place);
        if (opens && member->count == 0 && starts_with(name, "eval."))
            return bad_input(err, "%s: [%s] is empty; give the task's keys that differ", place,
                             name);
        if (table == reading->root && strcmp(name, "phase") == 0 && member->type == VALUE_ARRAY) {
            if (!add_phases(reading, member, place, err)) return false;
            continue;
        }
        if (opens) {
            reading->source->is_sweep |= is_sweep;
            const char *inner = is_sweep ? "" : arena_format(arena, "%s.", name);
            if (!add_members(reading, is_sweep ? &reading->source->axes : settings, inner, member,
                             err))
                return false;
            continue;
        }
        if (settings_find(settings, name))
            return bad_input(err, "%s: %s is given twice; keep one", place, name);
        if (settings->count == MAX_SETTINGS)
            return bad_input(err, "%s: over %d keys; is this a config?", place, MAX_SETTINGS);
        settings_put(arena, settings, (Setting){name, member, place, reading->folder, NULL, false});
    }
    return arena_ok(arena, err);
}

static bool flatten(Arena *arena, const char *name, const char *folder, const Value *root,
                    Source *source, Error *err) {
    *source = (Source){.name = name};
    Reading reading = {arena, source, root, folder};
    return root && add_members(&reading, &source->settings, "", root, err);
}

static const char *trimmed(Arena *arena, const char *start, size_t size) {
    for (; size && isspace((unsigned char)*start); size--) start++;
    while (size && isspace((unsigned char)start[size - 1])) size--;
    return arena_format(arena, "%.*s", (int)size, start);
}

/* TOML, or else what a shell leaves of it and what other programs take: a bare word, .5, True. */
static Value *loose_scalar(Arena *arena, const char *text) {
    Error ignored;
    Value *value =
        strchr(text, '#') && !strpbrk(text, "\"'") ? NULL : toml_parse_value(arena, text, &ignored);
    if (value) return value;
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
        return toml_parse_value(arena, strlen(text) == 4 ? "true" : "false", &ignored);
    char *end;
    double number = strtod(text, &end);
    if (!*text || *end) return value_string(arena, text);
    if ((value = value_new(arena, VALUE_FLOAT))) value->number = number;
    return value;
}

/* Up to a comma that is outside parentheses, as that of min(a, b) is not. */
static size_t item_length(const char *item) {
    size_t length = 0;
    for (int depth = 0; item[length] && (item[length] != ',' || depth > 0); length++)
        depth += (item[length] == '(') - (item[length] == ')');
    return length;
}

static Value *loose_list(Arena *arena, const char *items, size_t size) {
    Value *list = value_new(arena, VALUE_ARRAY);
    for (size_t at = 0, length; at < size; at += length + 1) {
        length = item_length(items + at);
        if (length > size - at) length = size - at;
        value_append(arena, list, loose_scalar(arena, trimmed(arena, items + at, length)));
    }
    return list;
}

const Value *setting_value(Arena *arena, const Setting *setting, KeyType type) {
    const char *typed = setting->typed;
    if (!typed) return setting->value;
    Value *value = loose_scalar(arena, typed);
    if (!value || (value->type == VALUE_STRING && strcmp(value->string, typed) != 0)) return value;
    if (type == KEY_STRING || type == KEY_PATH || type == KEY_CHOICE)
        return value_string(arena, typed);
    bool is_list = type == KEY_PAIR || type == KEY_STRINGS || type == KEY_VALUE;
    if (!is_list || value->type != VALUE_STRING || strchr(typed, '{')) return value;
    size_t size = strlen(typed), bracket = size >= 2 && typed[0] == '[' && typed[size - 1] == ']';
    return loose_list(arena, typed + bracket, size - 2 * bracket);
}

bool setting_store(Arena *arena, const Setting *setting, const Key *key, void *fields, Error *err) {
    const Value *value = setting_value(arena, setting, key->type);
    if (!arena_ok(arena, err)) return false;
    return key_store(arena, key, value, setting->folder, fields, err) ||
           error_in(err, "%s: %s ", setting->place, setting->name);
}

static bool override(Arena *arena, Source *source, const char *assignment, Error *err) {
    const char *equals = strchr(assignment, '=');
    if (!equals || equals == assignment)
        return bad_input(err, "--set takes KEY=VALUE, as in --set train.lr=0.01, not %s",
                         assignment);
    Setting setting = {.name = trimmed(arena, assignment, (size_t)(equals - assignment)),
                       .typed = trimmed(arena, equals + 1, strlen(equals + 1)),
                       .place = "--set",
                       .folder = "."};
    if (starts_with(setting.name, SWEEP_PREFIX)) {
        setting.name += strlen(SWEEP_PREFIX);
        size_t size = strlen(setting.name); /* in quotes, as a [sweep] table may have it */
        if (size > 2 && *setting.name == '"' && setting.name[size - 1] == '"')
            setting.name = trimmed(arena, setting.name + 1, size - 2);
        settings_put(arena, &source->axes, setting);
        source->is_sweep = true;
    } else {
        settings_remove(&source->axes, setting.name);
        settings_put(arena, &source->settings, setting);
    }
    return arena_ok(arena, err);
}

bool source_override(Arena *arena, Source *source, StringList overrides, Error *err) {
    for (size_t i = 0; i < overrides.count; i++)
        if (!override(arena, source, overrides.items[i], err)) return false;
    return true;
}

bool source_read(Arena *arena, const char *path, StringList overrides, Source *source, Error *err) {
    const char *folder = path_is_stream(path) ? "." : path_folder(arena, path);
    return flatten(arena, path, folder, toml_read(arena, path, err), source, err) &&
           source_override(arena, source, overrides, err);
}

bool source_parse(Arena *arena, const char *name, Bytes text, Source *source, Error *err) {
    return flatten(arena, name, ".", toml_parse(arena, name, text, err), source, err);
}
