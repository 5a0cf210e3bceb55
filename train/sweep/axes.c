#include "train/sweep/axes.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/portable_math.h"
#include "common/config/config.h"

#define RANGE_FORMS "{from = 0, to = 9} or {from = 1e-4, to = 1e-2, count = 5, spacing = \"log\"}"

/* Either whole numbers a step apart, or a count of evenly spaced values. Both include the ends. */
typedef struct {
    double from, to;
    int64_t step, count;
    int logarithmic; /* the index into SPACINGS */
} Range;

static const char *const SPACINGS[] = {"linear", "log", NULL};

#define FIELD(key, field, kind) .name = (key), .offset = offsetof(Range, field), .type = (kind)

static const Key RANGE_KEYS[] = {
    {FIELD("from", from, KEY_REAL), .least = -1e15, .most = 1e15},
    {FIELD("to", to, KEY_REAL), .least = -1e15, .most = 1e15},
    {FIELD("step", step, KEY_INT64), .least = 1, .most = 1e15},
    {FIELD("count", count, KEY_INT64), .least = 2, .most = 1e15},
    {FIELD("spacing", logarithmic, KEY_CHOICE), .choices = SPACINGS},
    {0},
};

static bool read_range(Arena *arena, const Value *table, Range *range, Error *err) {
    for (size_t i = 0; i < table->count; i++) {
        const Key *key = key_find(RANGE_KEYS, table->items[i]->key);
        if (!key)
            return bad_input(err, "a range has no key %s; write " RANGE_FORMS,
                             table->items[i]->key);
        if (!key_store(arena, key, table->items[i], ".", range, err))
            return error_in(err, "%s ", key->name);
    }
    if (!value_get(table, "from") || !value_get(table, "to"))
        return bad_input(err, "a range needs from and to, as in " RANGE_FORMS);
    if (range->count && range->step) return bad_input(err, "give a count or a step, not both");
    if (range->logarithmic && (range->from <= 0 || range->to <= 0))
        return bad_input(err, "log spacing needs from and to above 0");
    if (range->count) return true;
    if (range->logarithmic || range->from != floor(range->from) || range->to != floor(range->to))
        return bad_input(err, "give the number of values, as in " RANGE_FORMS);
    if (range->to < range->from) return bad_input(err, "to is below from");
    if (!range->step) range->step = 1;
    range->count = (int64_t)(range->to - range->from) / range->step + 1;
    return true;
}

/* Rounded to 12 digits, so that the middle of 1e-4 and 1e-2 is the 1e-3 that a list would hold. */
static double range_value(const Range *range, size_t i) {
    if (range->step) return range->from + (double)i * (double)range->step;
    double u = (double)i / (double)(range->count - 1), x = range->from * (1 - u) + range->to * u;
    if (range->logarithmic)
        x = portable_exp(portable_log(range->from) * (1 - u) + portable_log(range->to) * u);
    char digits[32];
    snprintf(digits, sizeof digits, "%.12g", x);
    return strtod(digits, NULL);
}

static void list_range(Arena *arena, const Range *range, Axis *axis) {
    const Key *key = config_key(axis->setting.name);
    bool whole = key && (key->type == KEY_INT || key->type == KEY_INT64);
    Value *values = arena_new(arena, Value, axis->count);
    axis->values = arena_new(arena, Value *, axis->count);
    for (size_t i = 0; axis->values && i < axis->count; i++) {
        double x = whole ? round(range_value(range, i)) : range_value(range, i);
        values[i] = (Value){
            .type = whole ? VALUE_INTEGER : VALUE_FLOAT, .integer = (int64_t)x, .number = x};
        axis->values[i] = &values[i];
    }
}

static bool read_axis(Arena *arena, Axis *axis, Range *range, Error *err) {
    const Value *value = axis->setting.value;
    if (value->type == VALUE_TABLE) {
        if (!read_range(arena, value, range, err)) return false;
        axis->count = (size_t)range->count;
        return true;
    }
    if (value->type != VALUE_ARRAY)
        return bad_input(err, "an axis is a list such as [1, 2], or a range: " RANGE_FORMS);
    axis->values = value->items;
    axis->count = value->count;
    return axis->count > 0 || bad_input(err, "the list is empty, so there would be no runs");
}

/* NULL without an error for an axis that --set has fixed at one value. */
static bool find_axis(const Source *source, Axes *axes, const Value *name, Axis **found,
                      Error *err) {
    if (name->type != VALUE_STRING)
        return bad_input(err, "it lists axes by name: [\"model.d_model\", \"model.d_head\"]");
    Nearest nearest = {.word = name->string};
    for (*found = axes->items; *found < axes->items + axes->count; ++*found) {
        if (strcmp((*found)->setting.name, name->string) == 0) return true;
        nearest_offer(&nearest, (*found)->setting.name);
    }
    *found = NULL;
    const Setting *fixed = settings_find(&source->settings, name->string);
    return (fixed && fixed->typed) ||
           bad_input(err, "%s is not an axis%s", name->string, nearest_hint(&nearest).text);
}

static bool zip_group(const Source *source, Axes *axes, const Value *group, Error *err) {
    Axis *first = NULL, *axis;
    for (size_t i = 0; i < group->count; i++) {
        if (!find_axis(source, axes, group->items[i], &axis, err)) return false;
        if (!axis) continue;
        if (!first) first = axis;
        if (axis->count != first->count)
            return bad_input(err, "%s has %zu values and %s has %zu; zipped axes need as many each",
                             first->setting.name, first->count, axis->setting.name, axis->count);
        size_t kept = first->leader < axis->leader ? first->leader : axis->leader;
        size_t merged = first->leader + axis->leader - kept;
        for (size_t a = 0; a < axes->count; a++)
            if (axes->items[a].leader == merged) axes->items[a].leader = kept;
    }
    return true;
}

/* One list of names, or a list of such lists. */
static bool zip_axes(const Source *source, Axes *axes, const Value *zip, Error *err) {
    if (zip->type != VALUE_ARRAY) return bad_input(err, "it must be a list of the axes' names");
    for (size_t i = 0; i < zip->count; i++)
        if (zip->items[i]->type != VALUE_ARRAY) return zip_group(source, axes, zip, err);
    for (size_t i = 0; i < zip->count; i++)
        if (!zip_group(source, axes, zip->items[i], err)) return false;
    return true;
}

static bool count_combinations(const Source *source, Axes *axes, Error *err) {
    double total = 1;
    for (size_t a = axes->count; a-- > 0;) {
        if (axes->items[a].leader != a) continue;
        axes->items[a].stride = total <= (double)MAX_RUNS ? (size_t)total : 0;
        total *= (double)axes->items[a].count;
    }
    if (total > (double)MAX_RUNS)
        return bad_input(err,
                         "%s: this sweep has %.15g runs, and the limit is %d; shorten an axis, "
                         "or zip those that vary together",
                         source->name, total, MAX_RUNS);
    for (size_t a = 0; a < axes->count; a++)
        axes->items[a].stride = axes->items[axes->items[a].leader].stride;
    axes->n_combinations = (size_t)total;
    return true;
}

bool axes_read(Arena *arena, const Source *source, Axes *axes, Error *err) {
    *axes = (Axes){.items = arena_new(arena, Axis, source->axes.count)};
    Range *ranges = arena_new(arena, Range, source->axes.count);
    Setting zip = {0};
    for (size_t i = 0; i < source->axes.count; i++) {
        Setting setting = source->axes.items[i];
        setting.value = setting_value(arena, &setting, KEY_VALUE);
        setting.typed = NULL;
        if (!arena_ok(arena, err)) return false;
        if (strcmp(setting.name, SWEEP_ZIP) == 0) {
            zip = setting;
            continue;
        }
        size_t a = axes->count++;
        axes->items[a] = (Axis){.setting = setting, .leader = a};
        if (!read_axis(arena, &axes->items[a], &ranges[a], err))
            return error_in(err, "%s: sweep.%s: ", setting.place, setting.name);
    }
    if (zip.value && !zip_axes(source, axes, zip.value, err))
        return error_in(err, "%s: sweep.zip: ", zip.place);
    if (!count_combinations(source, axes, err)) return false;
    for (size_t a = 0; a < axes->count; a++)
        if (!axes->items[a].values) list_range(arena, &ranges[a], &axes->items[a]);
    return arena_ok(arena, err);
}

Source axes_source(Arena *arena, const Source *source, const Axes *axes, size_t combination) {
    Source one = {.name = source->name};
    for (size_t i = 0; i < source->settings.count; i++)
        settings_put(arena, &one.settings, source->settings.items[i]);
    for (size_t a = 0; a < axes->count; a++) {
        Setting setting = axes->items[a].setting;
        setting.value = axis_value(&axes->items[a], combination);
        settings_put(arena, &one.settings, setting);
    }
    return one;
}
