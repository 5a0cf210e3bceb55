#include "common/run/coefficients.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum { MOST_BYTES = 1 << 26 };

void sampling_write_json(JsonWriter *json, const Sampling *sampling) {
    json_number(json, "nbeta", sampling->nbeta);
    json_number(json, "localization", sampling->localization);
    json_number(json, "step_size", sampling->step_size);
    json_integer(json, "n_chains", sampling->chains);
    json_integer(json, "draws", sampling->draws);
    json_integer(json, "burn_in", sampling->burn_in);
    json_integer(json, "batch_size", sampling->batch_size);
}

static void write_entry(JsonWriter *json, const Coefficient *c) {
    json_open_object(json, NULL);
    json_integer(json, "step", c->step);
    json_string(json, "tensors", c->tensors);
    json_string(json, "class", c->class_name);
    json_number(json, "llc", c->llc);
    json_number(json, "llc_error", c->error);
    json_bool(json, "doubted", c->doubted);
    sampling_write_json(json, &c->sampling);
    json_close_object(json);
}

static double number_in(const Value *entry, const char *key) {
    const Value *value = value_get(entry, key);
    return value_is_number(value) ? value->number : NAN;
}

static int count_in(const Value *entry, const char *key) {
    double count = number_in(entry, key);
    return count >= 0 && count <= INT_MAX ? (int)count : 0;
}

static bool read_entry(const Value *entry, Coefficient *c) {
    const Value *step = value_get(entry, "step"), *doubted = value_get(entry, "doubted");
    const Value *tensors = value_get(entry, "tensors"), *class_name = value_get(entry, "class");
    if (!value_is(step, VALUE_INTEGER) || !value_is(doubted, VALUE_BOOL) ||
        !value_is(tensors, VALUE_STRING) || !value_is(class_name, VALUE_STRING))
        return false;
    *c = (Coefficient){step->integer,
                       tensors->string,
                       class_name->string,
                       number_in(entry, "llc"),
                       number_in(entry, "llc_error"),
                       doubted->boolean,
                       {number_in(entry, "nbeta"), number_in(entry, "localization"),
                        number_in(entry, "step_size"), count_in(entry, "n_chains"),
                        count_in(entry, "draws"), count_in(entry, "burn_in"),
                        count_in(entry, "batch_size")}};
    return c->sampling.nbeta > 0 && c->sampling.localization >= 0;
}

bool coefficients_parse(Arena *arena, const char *name, Bytes text, Coefficients *all, Error *err) {
    const Value *list = json_parse(arena, name, text, err);
    if (!list) return false;
    bool ok = list->type == VALUE_ARRAY;
    Coefficient *items = arena_new(arena, Coefficient, ok ? list->count : 0);
    if (!arena_ok(arena, err)) return false;
    for (size_t i = 0; ok && i < list->count; i++) ok = read_entry(list->items[i], &items[i]);
    if (ok) *all = (Coefficients){items, list->count};
    return ok || bad_input(err, "%s is not a list of learning coefficients; move it away", name);
}

bool coefficients_read(Arena *arena, const char *folder, Coefficients *all, Error *err) {
    const char *path = path_join(arena, folder, RUN_COEFFICIENTS);
    *all = (Coefficients){0};
    if (!arena_ok(arena, err)) return false;
    Bytes text;
    return !path_exists(path) || (file_read(arena, path, MOST_BYTES, &text, err) &&
                                  coefficients_parse(arena, path, text, all, err));
}

bool coefficients_compare(const Coefficient *a, const Coefficient *b) {
    return strcmp(a->tensors, b->tensors) == 0 && strcmp(a->class_name, b->class_name) == 0 &&
           a->sampling.nbeta == b->sampling.nbeta &&
           a->sampling.localization == b->sampling.localization;
}

static bool is_replaced(const Coefficient *old, Coefficients more) {
    for (size_t i = 0; i < more.count; i++)
        if (more.items[i].step == old->step && coefficients_compare(&more.items[i], old))
            return true;
    return false;
}

bool coefficients_add(const char *folder, Coefficients more, Error *err) {
    Arena scratch = {0};
    Coefficients old;
    Text text = text_new(&scratch);
    JsonWriter json = {.text = &text};
    bool ok = coefficients_read(&scratch, folder, &old, err);
    json_open_array(&json, NULL);
    for (size_t i = 0; i < old.count; i++)
        if (!is_replaced(&old.items[i], more)) write_entry(&json, &old.items[i]);
    for (size_t i = 0; i < more.count; i++) write_entry(&json, &more.items[i]);
    json_close_array(&json);
    text_putc(&text, '\n');
    const char *path = path_join(&scratch, folder, RUN_COEFFICIENTS);
    ok = ok && arena_ok(&scratch, err) && file_publish(path, text.data, text.size, err);
    arena_free(&scratch);
    return ok;
}
