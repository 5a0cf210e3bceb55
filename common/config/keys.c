#include "common/config/keys.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "common/config/tasks.h"
#include "common/format/toml.h"

const Key *key_find(const Key *keys, const char *name) {
    for (const Key *key = keys; key && key->name; key++)
        if (strcmp(key->name, name) == 0) return key;
    return NULL;
}

const Key *key_of_parts(const Key *keys, const char *name) {
    for (const Key *key = keys; key && key->name; key++)
        if (key->type == KEY_TASKS && (!strcmp(name, key->name) || name_within(name, key->name)))
            return key;
    return NULL;
}

static bool takes_auto(const Key *key) {
    bool numeric = key->type == KEY_INT || key->type == KEY_INT64 || key->type == KEY_REAL;
    return numeric && key->fallback && strcmp(key->fallback, KEY_AUTO) == 0;
}

static void describe_range(Text *text, const Key *key) {
    if (key->most >= 1e18)
        text_printf(text, " from %.15g up", key->least);
    else
        text_printf(text, " from %.15g to %.15g", key->least, key->most);
}

void key_describe(Text *text, const Key *key) {
    static const char *const names[] = {[KEY_BOOL] = "true or false",
                                        [KEY_INT] = "an integer",
                                        [KEY_INT64] = "an integer",
                                        [KEY_REAL] = "a number",
                                        [KEY_PAIR] = "two numbers",
                                        [KEY_CHOICE] = "one of",
                                        [KEY_STRING] = "a string",
                                        [KEY_PATH] = "a path",
                                        [KEY_STRINGS] = "a list of strings",
                                        [KEY_TASKS] = "a list of tables",
                                        [KEY_VALUE] = "a list"};
    text_puts(text, names[key->type]);
    if (key->type >= KEY_INT && key->type <= KEY_PAIR) describe_range(text, key);
    for (size_t i = 0; key->type == KEY_CHOICE && key->choices[i]; i++)
        text_printf(text, "%s %s", i ? "," : "", key->choices[i]);
    if (takes_auto(key)) text_puts(text, ", or auto");
}

static bool in_range(const Key *key, const Value *value) {
    return value_is_number(value) && isfinite(value->number) && value->number >= key->least &&
           value->number <= key->most;
}

/* 1e4 counts as an integer, up to where floats stop being exact. */
static bool store_number(const Key *key, const Value *value, void *field) {
    bool automatic =
        takes_auto(key) && value_is_text(value) && strcasecmp(value->string, "auto") == 0;
    if (!automatic && !in_range(key, value)) return false;
    double number = automatic ? 0 : value->number + 0.0; /* -0 becomes 0 */
    if (key->type == KEY_REAL) {
        *(double *)field = number;
        return true;
    }
    if (value->type == VALUE_FLOAT && (number != floor(number) || fabs(number) > 0x1p53))
        return false;
    int64_t integer = value->type == VALUE_INTEGER ? value->integer : (int64_t)number;
    if (key->type == KEY_INT64)
        *(int64_t *)field = integer;
    else
        *(int *)field = (int)integer;
    return key->type == KEY_INT64 || integer == (int)integer;
}

static bool store_pair(const Key *key, const Value *value, double *pair) {
    if (value->type != VALUE_ARRAY || value->count != 2) return false;
    for (int i = 0; i < 2; i++) pair[i] = value->items[i]->number + 0.0;
    return in_range(key, value->items[0]) && in_range(key, value->items[1]);
}

static bool store_choice(const Key *key, const Value *value, int *choice) {
    for (*choice = 0; value_is_text(value) && key->choices[*choice]; ++*choice)
        if (strcasecmp(key->choices[*choice], value->string) == 0) return true;
    return false;
}

/* A string alone stands for a list of one. */
static bool store_strings(Arena *arena, const Value *value, StringList *list) {
    bool many = value->type == VALUE_ARRAY;
    size_t count = many ? value->count : 1;
    const char **items = arena_new(arena, const char *, count);
    for (size_t i = 0; items && i < count; i++) {
        const Value *item = many ? value->items[i] : value;
        if (!value_is_text(item)) return false;
        items[i] = item->string;
    }
    *list = (StringList){items, items ? count : 0};
    return true;
}

static bool store(Arena *arena, const Key *key, const Value *value, const char *folder,
                  void *field) {
    switch (key->type) {
    case KEY_BOOL: *(bool *)field = value->boolean; return value->type == VALUE_BOOL;
    case KEY_PAIR: return store_pair(key, value, field);
    case KEY_CHOICE: return store_choice(key, value, field);
    case KEY_STRINGS: return store_strings(arena, value, field);
    case KEY_TASKS: return false; /* see parts_resolve */
    case KEY_VALUE: *(const Value **)field = value; return true;
    case KEY_STRING:
    case KEY_PATH:
        if (!value_is_text(value)) return false;
        bool joins = key->type == KEY_PATH && value->count > 0;
        *(const char **)field = joins ? path_join(arena, folder, value->string) : value->string;
        return true;
    default: return store_number(key, value, field);
    }
}

/* What the user probably meant by a value that the key does not take. */
static Phrase hint_for(Arena *arena, const Key *key, const Value *value) {
    bool single_number = key->type >= KEY_INT && key->type <= KEY_REAL;
    if (key->type == KEY_CHOICE && value_is_text(value)) {
        Nearest nearest = {.word = value->string};
        for (size_t i = 0; key->choices[i]; i++) nearest_offer(&nearest, key->choices[i]);
        return nearest_hint(&nearest);
    }
    if (value_is_text(value) && (single_number || key->type == KEY_BOOL)) {
        Error ignored;
        const Value *inner = toml_parse_value(arena, value->string, &ignored);
        if (inner && (single_number ? value_is_number(inner) : inner->type == VALUE_BOOL))
            return (Phrase){"; remove the quotes"};
        if (single_number && strchr(value->string, ','))
            return (Phrase){"; write a decimal point, and no commas"};
    }
    if (value->type == VALUE_ARRAY && key->type != KEY_PAIR && key->type != KEY_STRINGS)
        return (Phrase){"; to try several values, list them under [sweep]"};
    return (Phrase){""};
}

bool key_store(Arena *arena, const Key *key, const Value *value, const char *folder, void *fields,
               Error *err) {
    if (store(arena, key, value, folder, (char *)fields + key->offset)) return arena_ok(arena, err);
    Text wanted = text_new(arena), given = text_new(arena);
    key_describe(&wanted, key);
    toml_write_value(&given, value);
    Phrase hint = hint_for(arena, key, value);
    return arena_ok(arena, err) && bad_input(err, "must be %s, not %.200s%s", text_string(&wanted),
                                             text_string(&given), hint.text);
}

bool keys_default(Arena *arena, const Key *keys, void *fields, Error *err) {
    for (const Key *key = keys; key && key->name; key++) {
        if (!key->fallback) continue;
        const Value *value = toml_parse_value(arena, key->fallback, err);
        if (!value || !key_store(arena, key, value, ".", fields, err))
            return err->status == STATUS_BAD_INPUT &&
                   error_in(err, "the default of %s: ", key->name);
    }
    return true;
}

static void write_number(Text *text, const Key *key, const void *field) {
    int64_t integer = key->type == KEY_INT     ? *(const int *)field
                      : key->type == KEY_INT64 ? *(const int64_t *)field
                                               : *(const double *)field != 0;
    if (integer == 0 && takes_auto(key))
        text_puts(text, KEY_AUTO);
    else if (key->type == KEY_REAL)
        toml_write_float(text, *(const double *)field);
    else
        text_printf(text, "%" PRId64, integer);
}

static void write_list(Text *text, const Key *key, const void *field) {
    const StringList *strings = key->type == KEY_STRINGS ? field : NULL;
    text_putc(text, '[');
    for (size_t i = 0; i < (strings ? strings->count : 2); i++) {
        if (i) text_puts(text, ", ");
        if (strings)
            toml_write_string(text, strings->items[i]);
        else
            toml_write_float(text, ((const double *)field)[i]);
    }
    text_putc(text, ']');
}

static void write_path(Text *text, const char *path, PathStyle paths) {
    if (*path) path = paths == PATHS_HIDDEN ? "file" : path_absolute(text->arena, path);
    toml_write_string(text, path);
}

void key_write(Text *text, const Key *key, const void *fields, PathStyle paths) {
    const void *field = (const char *)fields + key->offset;
    switch (key->type) {
    case KEY_BOOL: text_puts(text, *(const bool *)field ? "true" : "false"); break;
    case KEY_CHOICE: toml_write_string(text, key->choices[*(const int *)field]); break;
    case KEY_STRING: toml_write_string(text, *(const char *const *)field); break;
    case KEY_PATH: write_path(text, *(const char *const *)field, paths); break;
    case KEY_TASKS: parts_write(text, *(const TaskParts *)field, paths); break;
    case KEY_VALUE: toml_write_value(text, *(const Value *const *)field); break;
    case KEY_PAIR:
    case KEY_STRINGS: write_list(text, key, field); break;
    default: write_number(text, key, field);
    }
}

bool key_equal(Arena *arena, const Key *key, const void *fields, const void *other_fields) {
    static const size_t plain_sizes[KEY_VALUE + 1] = {
        [KEY_BOOL] = sizeof(bool),   [KEY_INT] = sizeof(int),         [KEY_INT64] = sizeof(int64_t),
        [KEY_REAL] = sizeof(double), [KEY_PAIR] = 2 * sizeof(double), [KEY_CHOICE] = sizeof(int)};
    if (plain_sizes[key->type])
        return memcmp((const char *)fields + key->offset, (const char *)other_fields + key->offset,
                      plain_sizes[key->type]) == 0;
    Text one = text_new(arena), other = text_new(arena);
    key_write(&one, key, fields, PATHS_HIDDEN);
    key_write(&other, key, other_fields, PATHS_HIDDEN);
    return strcmp(text_string(&one), text_string(&other)) == 0;
}
