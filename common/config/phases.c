#include "common/config/phases.h"

#include <stdlib.h>
#include <string.h>

#include "common/config/tasks.h"

const Key FROM_STEP_KEY = {"from_step", KEY_INT64, offsetof(Phase, from_step),           NULL,
                           0,           1e12,      .help = "the first step of the phase"};

const char *name_in_phase(const char *name) {
    const char *rest = name_within(name, "phase");
    size_t digits = rest ? strspn(rest, "0123456789") : 0;
    bool plain = digits == 1 || (digits > 1 && digits < 6 && *rest != '0');
    return plain && rest[digits] == '.' ? rest + digits + 1 : NULL;
}

static size_t number_of(const Setting *setting) {
    return strtoul(name_within(setting->name, "phase"), NULL, 10);
}

bool key_is_of_whole_run(const char *name) {
    static const char *const KEYS[] = {"model.n_ctx",
                                       "model.init",
                                       "model.init_scale",
                                       "model.init_from",
                                       "model.reinit",
                                       "train.steps",
                                       "train.eval_every",
                                       "train.eval_rows",
                                       "train.checkpoint_every",
                                       "train.checkpoint_spacing",
                                       "train.max_checkpoints"};
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        if (strcmp(name, KEYS[i]) == 0) return true;
    return name_within(name, "eval") || name_within(name, "phase");
}

size_t phases_begun(const Config *config, int64_t step) {
    size_t count = 0;
    while (count < config->n_phases && config->phases[count].from_step <= step) count++;
    return count;
}

/* ---- Reading ---- */

static bool is_of_phases(const char *name) {
    return strcmp(name, "phase") == 0 || name_within(name, "phase");
}

static bool count_phases(const Settings *all, size_t *count, Error *err) {
    for (const Setting *s = all->items; s < all->items + all->count; s++) {
        if (!is_of_phases(s->name)) continue;
        const char *key = name_in_phase(s->name);
        if (!key)
            return bad_input(err,
                             "%s: %s names no phase's key: write each phase under [[phase]], "
                             "and change one as in phase.0.from_step",
                             s->place, s->name);
        if (key_is_of_whole_run(key))
            return bad_input(err, "%s: %s is of the whole run, so a phase cannot change it",
                             s->place, key);
        if (number_of(s) >= *count) *count = number_of(s) + 1;
    }
    return true;
}

/* Another kind of task keeps only the settings that it has keys for, and a new list of parts none
 * of the changes to the old one. */
static void forget_replaced(Arena *arena, const Setting *name, bool new_parts, Settings *so_far) {
    const Value *value = name ? setting_value(arena, name, KEY_STRING) : NULL;
    Error ignored; /* resolving reports it */
    const TaskKind *kind =
        value_is(value, VALUE_STRING) ? task_kind_named(value->string, &ignored) : NULL;
    for (size_t i = so_far->count; i-- > 0;) {
        const char *key = name_within(so_far->items[i].name, "task");
        bool unknown = key && kind && !key_find(TASK_KEYS, key) && !key_find(kind->keys, key) &&
                       !key_of_parts(kind->keys, key);
        if (unknown || (key && new_parts && name_within(key, "parts")))
            settings_remove(so_far, so_far->items[i].name);
    }
}

static const Setting *find_in_phase(const Settings *all, size_t i, const char *key) {
    return settings_find(all, phrase_format("phase.%zu.%s", i, key).text);
}

static bool read_from_step(Arena *arena, const Source *source, size_t i, Phase *phases,
                           Error *err) {
    const Setting *from = find_in_phase(&source->settings, i, FROM_STEP_KEY.name);
    if (!from)
        return bad_input(err, "%s: phase.%zu.from_step is missing (phases count from 0)",
                         source->name, i);
    if (!setting_store(arena, from, &FROM_STEP_KEY, &phases[i], err)) return false;
    return i == 0 || phases[i].from_step >= phases[i - 1].from_step ||
           bad_input(err, "%s: %s is before that of the phase above it; list them in order",
                     from->place, from->name);
}

static bool resolve_phase(Arena *arena, const Settings *all, size_t i, Source *so_far,
                          Config *config, Error *err) {
    forget_replaced(arena, find_in_phase(all, i, "task.name"),
                    find_in_phase(all, i, "task.parts") != NULL, &so_far->settings);
    for (size_t s = 0; s < all->count; s++) {
        Setting setting = all->items[s];
        if (!name_in_phase(setting.name) || number_of(&setting) != i) continue;
        setting.name = name_in_phase(setting.name);
        if (strcmp(setting.name, FROM_STEP_KEY.name) != 0)
            settings_put(arena, &so_far->settings, setting);
    }
    return (arena_ok(arena, err) && config_resolve(arena, so_far, config, err)) ||
           error_in(err, "phase.%zu: ", i);
}

bool phases_resolve(Arena *arena, const Source *source, Config *config, Error *err) {
    const Settings *all = &source->settings;
    size_t count = 0;
    if (!count_phases(all, &count, err)) return false;
    if (count == 0) return true;
    Phase *phases = arena_new(arena, Phase, count < all->count ? count : all->count);
    Source so_far = {.name = source->name};
    for (const Setting *s = all->items; s < all->items + all->count; s++)
        if (!is_of_phases(s->name) && !name_within(s->name, "eval"))
            settings_put(arena, &so_far.settings, *s);
    if (!arena_ok(arena, err)) return false;
    for (size_t i = 0; i < count; i++)
        if (!read_from_step(arena, source, i, phases, err) ||
            !resolve_phase(arena, all, i, &so_far, &phases[i].config, err))
            return false;
    config->phases = phases;
    config->n_phases = count;
    return true;
}

/* ---- What a phase changes ---- */

static bool differs(Arena *arena, const Key *key, const Section *before, const Section *after) {
    if (before->keys != after->keys) return true;
    Text old = text_new(arena), new = text_new(arena);
    key_write(&old, key, before->fields, PATHS_ABSOLUTE);
    key_write(&new, key, after->fields, PATHS_ABSOLUTE);
    return strcmp(text_string(&old), text_string(&new)) != 0;
}

void phase_write(Text *text, const Config *config, size_t i, PathStyle paths,
                 const char *separator) {
    Section before[N_SECTIONS], after[N_SECTIONS];
    config_sections(config_after(config, i), before);
    config_sections(config_after(config, i + 1), after);
    for (int s = 0; s < N_SECTIONS; s++)
        for (const Key *key = after[s].keys; key && key->name; key++) {
            const char *name = section_key_name(text->arena, &after[s], key);
            if (key_is_of_whole_run(name) || !differs(text->arena, key, &before[s], &after[s]))
                continue;
            text_printf(text, "%s = ", name);
            key_write(text, key, after[s].fields, paths);
            text_puts(text, separator);
        }
}

static bool changes_task(Arena *arena, const Config *config, size_t i) {
    Section before[N_SECTIONS], after[N_SECTIONS];
    config_sections(config_after(config, i), before);
    config_sections(config_after(config, i + 1), after);
    for (int s = SECTION_TASK; s <= SECTION_OWN_TASK; s++)
        for (const Key *key = after[s].keys; key && key->name; key++)
            if (differs(arena, key, &before[s], &after[s])) return true;
    return false;
}

const Task **phases_open_tasks(Arena *arena, const Config *config, const Task *own, Error *err) {
    const Task **tasks = arena_new(arena, const Task *, config->n_phases + 1);
    Task *opened = arena_new(arena, Task, config->n_phases);
    if (!arena_ok(arena, err)) return NULL;
    tasks[0] = own;
    for (size_t i = 0; i < config->n_phases; i++) {
        bool changes = changes_task(arena, config, i);
        tasks[i + 1] = changes ? &opened[i] : tasks[i];
        if (changes &&
            !task_open_fitting(arena, &config->phases[i].config.task, own, &opened[i], err)) {
            error_prepend(err, "phase.%zu: ", i);
            return NULL;
        }
    }
    return arena_ok(arena, err) ? tasks : NULL;
}
