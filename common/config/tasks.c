#include "common/config/tasks.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_EVAL_SETS = 64 };

const char *name_within(const char *name, const char *prefix) {
    size_t length = strlen(prefix);
    return strncmp(name, prefix, length) == 0 && name[length] == '.' ? name + length + 1 : NULL;
}

const char *nested_key_name(const char *name) {
    const char *rest = name_within(name, "eval");
    if (!rest) rest = name_within(name, "task.parts");
    return rest && strchr(rest, '.') ? strrchr(rest, '.') + 1 : NULL;
}

/* ---- One task, from the settings under a prefix ---- */

typedef struct {
    const char *prefix, *place;
    Settings settings; /* with their whole names */
    const TaskKind *kind;
    bool is_part;
} Nested;

static const Setting *nested_find(Arena *arena, const Nested *nested, const char *key) {
    return settings_find(&nested->settings, arena_format(arena, "%s.%s", nested->prefix, key));
}

/* Adds a setting under the prefix, unless the task has its own. */
static void offer(Arena *arena, Nested *nested, const char *key, Setting setting) {
    setting.name = arena_format(arena, "%s.%s", nested->prefix, key);
    if (!settings_find(&nested->settings, setting.name))
        settings_put(arena, &nested->settings, setting);
}

static Nested nested_gather(Arena *arena, const Settings *all, const char *prefix) {
    Nested nested = {.prefix = prefix, .place = ""};
    for (size_t i = 0; i < all->count; i++) {
        if (!name_within(all->items[i].name, prefix)) continue;
        settings_put(arena, &nested.settings, all->items[i]);
        nested.place = all->items[i].place;
    }
    return nested;
}

static bool choose_kind(Arena *arena, Nested *nested, Error *err) {
    const Setting *setting = nested_find(arena, nested, "name");
    const Value *name = setting ? setting_value(arena, setting, KEY_STRING) : NULL;
    if (!arena_ok(arena, err)) return false;
    if (!name || name->type != VALUE_STRING)
        return bad_input(err, "%s: %s.name must name a task, as in name = \"induction\"",
                         nested->place, nested->prefix);
    nested->kind = task_kind_named(name->string, err);
    return nested->kind || error_in(err, "%s: ", setting->place);
}

static bool unknown_key(const Nested *nested, const Setting *setting, Error *err) {
    const Key *tables[] = {nested->kind->keys, TASK_KEYS, nested->is_part ? PART_KEYS : NULL};
    Nearest nearest = {.word = name_within(setting->name, nested->prefix)};
    for (size_t t = 0; t < COUNT_OF(tables); t++)
        for (const Key *key = tables[t]; key && key->name; key++)
            nearest_offer(&nearest, key->name);
    return bad_input(err, "%s: unknown key %s: it must be a key of the %s task%s", setting->place,
                     setting->name, nested->kind->name, nearest_hint(&nearest).text);
}

static bool apply(Arena *arena, const Nested *nested, const Setting *setting, TaskPart *to,
                  Error *err) {
    const char *name = name_within(setting->name, nested->prefix);
    const Section sections[] = {{.keys = TASK_KEYS, .fields = &to->task},
                                {.keys = nested->kind->keys, .fields = to->task.options},
                                {.keys = nested->is_part ? PART_KEYS : NULL, .fields = to}};
    if (key_of_parts(nested->kind->keys, name)) return true;
    for (size_t s = 0; s < COUNT_OF(sections); s++) {
        const Key *key = key_find(sections[s].keys, name);
        if (key) return setting_store(arena, setting, key, (void *)sections[s].fields, err);
    }
    return unknown_key(nested, setting, err);
}

static bool set_gives(Arena *arena, const Nested *nested, const char *key) {
    const Setting *setting = nested_find(arena, nested, key);
    return setting && setting->of_set;
}

/* A file that a set names, for itself or for a part, is evaluated whole unless the set splits it:
 * what the task holds out was chosen for another file. */
static void take_whole_files(Arena *arena, Nested *nested) {
    static const char *const UNSPLIT[][2] = {
        {"held_out", "0"}, {"held_out_path", "\"\""}, {"train_rows", "0"}};
    bool own_file = false;
    for (const Key *key = nested->kind->keys; key->name; key++)
        own_file |= key->type == KEY_PATH && set_gives(arena, nested, key->name);
    for (size_t i = 0; own_file && i < COUNT_OF(UNSPLIT); i++) {
        const char *key = UNSPLIT[i][0];
        if (set_gives(arena, nested, key) ||
            !(key_find(nested->kind->keys, key) || key_find(TASK_KEYS, key)))
            continue;
        settings_put(arena, &nested->settings,
                     (Setting){.name = arena_format(arena, "%s.%s", nested->prefix, key),
                               .typed = UNSPLIT[i][1],
                               .place = nested->place,
                               .folder = "."});
    }
}

static bool resolve(Arena *arena, Nested *nested, int64_t seed, TaskPart *to, Error *err) {
    take_whole_files(arena, nested);
    const TaskKind *kind = nested->kind;
    char *options = arena_alloc(arena, 1, kind->options_size);
    if (!arena_ok(arena, err) || !keys_default(arena, TASK_KEYS, &to->task, err) ||
        !keys_default(arena, kind->keys, options, err) || !keys_default(arena, PART_KEYS, to, err))
        return false;
    to->task.options = options;
    to->task.seed = seed;
    to->kind = kind;
    for (size_t i = 0; i < nested->settings.count; i++)
        if (!apply(arena, nested, &nested->settings.items[i], to, err)) return false;
    to->task.name = kind->name;
    for (const Key *key = kind->keys; key->name; key++) {
        const char *name = arena_format(arena, "%s.%s", nested->prefix, key->name);
        if (!arena_ok(arena, err)) return false;
        if (key->type == KEY_TASKS && nested->is_part)
            return bad_input(err, "%s: a part cannot be a mixture; list its parts with the others",
                             nested->place);
        if (!key->fallback && !settings_find(&nested->settings, name))
            return bad_input(err, "%s: %s is missing (%s)", nested->place, name, key->help);
        if (key->type == KEY_TASKS && !parts_resolve(arena, &nested->settings, name, to->task.seed,
                                                     (void *)(options + key->offset), err))
            return false;
    }
    return true;
}

static void write_keys(Text *text, const Key *keys, const void *fields, PathStyle paths,
                       const char *separator) {
    for (const Key *key = keys; key->name; key++) {
        text_printf(text, "%s = ", key->name);
        key_write(text, key, fields, paths);
        text_puts(text, separator);
    }
}

/* ---- The parts of a mixture ---- */

static bool check_numbers(const Settings *settings, const char *list, size_t count, Error *err) {
    for (const Setting *s = settings->items; s < settings->items + settings->count; s++) {
        const char *rest = name_within(s->name, list);
        bool found = !rest;
        for (size_t p = 0; !found && p < count; p++)
            found = name_within(rest, phrase_format("%zu", p).text) != NULL;
        if (!found)
            return bad_input(err,
                             "%s: %s names no part's key: write each part under [[%s]], and "
                             "change one as in %s.0.weight (there are %zu, counted from 0)",
                             s->place, s->name, list, list, count);
    }
    return true;
}

bool parts_resolve(Arena *arena, const Settings *settings, const char *list, int64_t seed,
                   TaskParts *parts, Error *err) {
    const Setting *whole = settings_find(settings, list);
    const Value *tables = whole ? setting_value(arena, whole, KEY_VALUE) : NULL;
    size_t count = value_is(tables, VALUE_ARRAY) ? tables->count : 0;
    TaskPart *items = arena_new(arena, TaskPart, count);
    if (!arena_ok(arena, err) || !check_numbers(settings, list, count, err)) return false;
    if (!whole) return true; /* it is required, and reported as any such key is */
    for (size_t p = 0; p < count; p++)
        if (tables->items[p]->type != VALUE_TABLE) count = 0;
    if (count == 0 || count > MAX_CLASSES)
        return bad_input(err, "%s: %s must be from 1 to %d tables, each under [[%s]]", whole->place,
                         list, MAX_CLASSES, list);
    for (size_t p = 0; p < count; p++) {
        Nested part = nested_gather(arena, settings, arena_format(arena, "%s.%zu", list, p));
        part.place = whole->place;
        part.is_part = true;
        for (size_t k = 0; k < tables->items[p]->count; k++) {
            const Value *value = tables->items[p]->items[k];
            offer(arena, &part, value->key,
                  (Setting){.value = value,
                            .place = whole->place,
                            .folder = whole->folder,
                            .of_set = whole->of_set});
        }
        if (!choose_kind(arena, &part, err) || !resolve(arena, &part, seed, &items[p], err))
            return false;
    }
    *parts = (TaskParts){items, count};
    return true;
}

void parts_write(Text *text, TaskParts parts, PathStyle paths) {
    text_putc(text, '[');
    for (const TaskPart *part = parts.items; part < parts.items + parts.count; part++) {
        Text keys = text_new(text->arena);
        write_keys(&keys, TASK_KEYS, &part->task, paths, ", ");
        write_keys(&keys, part->kind->keys, part->task.options, paths, ", ");
        write_keys(&keys, PART_KEYS, part, paths, ", ");
        text_printf(text, "%s{%.*s}", part > parts.items ? ", " : "",
                    keys.size > 2 ? (int)keys.size - 2 : 0, text_string(&keys));
    }
    text_putc(text, ']');
}

/* ---- Evaluation sets ---- */

/* The set takes every setting of [task] that its own kind of task has a key for. */
static void inherit(Arena *arena, const Settings *all, Nested *set) {
    bool own_parts = nested_find(arena, set, "parts") != NULL;
    for (const Setting *s = all->items; s < all->items + all->count; s++) {
        const char *key = name_within(s->name, "task");
        if (key && (key_of_parts(set->kind->keys, key)
                        ? !own_parts
                        : key_find(TASK_KEYS, key) || key_find(set->kind->keys, key)))
            offer(arena, set, key, *s);
    }
}

/* The task of `all`, changed by the settings of `own` that are under `prefix`. */
static bool resolve_set(Arena *arena, const Settings *all, const Settings *own, const char *prefix,
                        EvalSet *to, Error *err) {
    Nested set = nested_gather(arena, own, prefix);
    for (size_t i = 0; i < set.settings.count; i++) set.settings.items[i].of_set = true;
    offer(arena, &set, "name", *settings_find(all, "task.name"));
    if (!choose_kind(arena, &set, err)) return false;
    inherit(arena, all, &set);
    TaskPart resolved = {0};
    if (!resolve(arena, &set, 0, &resolved, err)) return false;
    to->task = resolved.task;
    to->kind = resolved.kind;
    return true;
}

bool eval_from_overrides(Arena *arena, const Config *config, StringList overrides, EvalSet *set,
                         Error *err) {
    Text text = text_new(arena);
    text_puts(&text, "[task]\n");
    eval_write(&text, &(EvalSet){.task = config->task, .kind = config->task_kind}, PATHS_ABSOLUTE,
               "\n");
    Source task, changes = {0};
    return arena_ok(arena, err) &&
           source_parse(arena, "the model's task", bytes_of(text_string(&text)), &task, err) &&
           source_override(arena, &changes, overrides, err) &&
           resolve_set(arena, &task.settings, &changes.settings, "task", set, err);
}

static int compare_sets(const void *a, const void *b) {
    return strcmp(((const EvalSet *)a)->name, ((const EvalSet *)b)->name);
}

/* The names become part of columns' names, so they are held to what a bare TOML key may be. */
static bool list_sets(Arena *arena, const Settings *all, EvalSet *sets, size_t *count, Error *err) {
    static const char PLAIN[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    size_t n_sets = 0;
    for (const Setting *s = all->items; s < all->items + all->count; s++) {
        const char *rest = name_within(s->name, "eval");
        if (!rest) continue;
        size_t length = strspn(rest, PLAIN), known = 0;
        if (length == 0 || *rest == '-' || rest[length] != '.')
            return bad_input(err,
                             "%s: %s is not a key of a set: write [eval.NAME], with a name of "
                             "letters, digits, _ and -, and under it the task's keys that differ",
                             s->place, s->name);
        const char *name = arena_format(arena, "%.*s", (int)length, rest);
        while (known < n_sets && strcmp(sets[known].name, name) != 0) known++;
        if (known == MAX_EVAL_SETS)
            return bad_input(err, "%s: more than %d evaluation sets", s->place, MAX_EVAL_SETS);
        if (known == n_sets) sets[n_sets++].name = name;
    }
    *count = n_sets;
    qsort(sets, n_sets, sizeof *sets, compare_sets);
    return arena_ok(arena, err);
}

bool evals_resolve(Arena *arena, const Settings *settings, Config *config, Error *err) {
    EvalSet listed[MAX_EVAL_SETS] = {0};
    if (!list_sets(arena, settings, listed, &config->n_evals, err)) return false;
    for (size_t i = 0; i < config->n_evals; i++)
        if (!resolve_set(arena, settings, settings, arena_format(arena, "eval.%s", listed[i].name),
                         &listed[i], err))
            return false;
    config->evals = arena_copy(arena, listed, config->n_evals * sizeof *listed);
    return arena_ok(arena, err);
}

void eval_write(Text *text, const EvalSet *set, PathStyle paths, const char *separator) {
    write_keys(text, TASK_KEYS, &set->task, paths, separator);
    write_keys(text, set->kind->keys, set->task.options, paths, separator);
}
