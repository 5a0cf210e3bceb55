#include "common/config/config.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "common/config/phases.h"
#include "common/config/tasks.h"

bool config_defaults(Arena *arena, const TaskKind *task_kind, Config *config, Error *err) {
    *config = (Config){.task_kind = task_kind,
                       .task.options = arena_alloc(arena, 1, task_kind->options_size)};
    if (!arena_ok(arena, err)) return false;
    Section sections[N_SECTIONS];
    config_sections(config, sections);
    for (int s = 0; s < N_SECTIONS; s++)
        if (!keys_default(arena, sections[s].keys, (void *)sections[s].fields, err)) return false;
    config->task.name = task_kind->name;
    return true;
}

/* The same word in another table is the best guess, and after that the nearest spelling. */
static Phrase hint_for(Arena *arena, const Section *sections, const char *name) {
    const char *dot = strrchr(name, '.'), *word = dot ? dot + 1 : name;
    Nearest nearest = {.word = word};
    const char *best = NULL;
    for (int pass = 0; pass < 2; pass++) { /* its own table first, to win a tie */
        for (const Section *section = sections; section < sections + N_SECTIONS; section++) {
            size_t length = dot ? (size_t)(dot - name) : 0;
            bool own = strlen(section->name) == length && strncmp(section->name, name, length) == 0;
            for (const Key *key = section->keys; own == !pass && key && key->name; key++) {
                Nearest before = nearest;
                nearest_offer(&nearest, key->name);
                if (!before.best ? nearest.best != NULL : nearest.distance < before.distance)
                    best = section_key_name(arena, section, key);
            }
        }
    }
    if (strcasecmp(word, "learning_rate") == 0) best = "train.lr";
    return nearest_hint(&(Nearest){.best = best});
}

static bool unknown_key(Arena *arena, const Config *config, const Setting *setting, Error *err) {
    Section sections[N_SECTIONS];
    config_sections(config, sections);
    Phrase hint = hint_for(arena, sections, setting->name);
    if (!arena_ok(arena, err)) return false;
    if (config_key(setting->name))
        return bad_input(err,
                         "%s: the %s task has no key %s; headlight-train keys %s lists its own",
                         setting->place, config->task.name, setting->name, config->task.name);
    for (int s = 0; s < N_SECTIONS; s++)
        if (strcmp(setting->name, sections[s].name) == 0 && *setting->name)
            return bad_input(err, "%s: %s is a table, with keys such as %s.%s", setting->place,
                             setting->name, setting->name, sections[s].keys->name);
    return bad_input(err, "%s: unknown key %s%s", setting->place, setting->name,
                     *hint.text ? hint.text : "; headlight-train keys lists them all");
}

static bool apply(Arena *arena, const Setting *setting, Config *config, Error *err) {
    const char *task_key = name_within(setting->name, "task");
    if (name_within(setting->name, "eval") || name_within(setting->name, "phase") ||
        strcmp(setting->name, "phase") == 0 ||
        (task_key && key_of_parts(config->task_kind->keys, task_key)))
        return true; /* see resolve_other_tasks and phases_resolve */
    Section sections[N_SECTIONS];
    config_sections(config, sections);
    for (int s = 0; s < N_SECTIONS; s++) {
        const Key *key = section_key(&sections[s], setting->name);
        if (key) return setting_store(arena, setting, key, (void *)sections[s].fields, err);
    }
    return unknown_key(arena, config, setting, err);
}

/* A misspelt [task] or name is the likeliest reason for having no task. */
static bool no_task(const Source *source, Error *err) {
    for (size_t i = 0; i < source->settings.count; i++) {
        const Setting *setting = &source->settings.items[i];
        Nearest nearest = {.word = setting->name};
        nearest_offer(&nearest, "task.name");
        if (nearest.best && !config_key(setting->name))
            return bad_input(err, "%s: unknown key %s%s", setting->place, setting->name,
                             nearest_hint(&nearest).text);
    }
    return bad_input(err,
                     "%s: task.name is missing; add a [task] table with, for instance, name = "
                     "\"induction\" (headlight-train keys lists the tasks)",
                     source->name);
}

/* Starts the config at the defaults of the task that it names. */
static bool choose_task(Arena *arena, const Source *source, Config *config, Error *err) {
    const Setting *setting = settings_find(&source->settings, "task.name");
    if (!setting) return no_task(source, err);
    const Value *name = setting_value(arena, setting, KEY_STRING);
    if (!arena_ok(arena, err)) return false;
    if (name->type != VALUE_STRING)
        return bad_input(err, "%s: task.name must be a string, not %s", setting->place,
                         value_type_name(name->type));
    const TaskKind *kind = task_kind_named(name->string, err);
    return kind ? config_defaults(arena, kind, config, err) : error_in(err, "%s: ", setting->place);
}

static bool check_required(Arena *arena, const Source *source, const Config *config, Error *err) {
    Section sections[N_SECTIONS];
    config_sections(config, sections);
    for (int s = 0; s < N_SECTIONS; s++) {
        for (const Key *key = sections[s].keys; key && key->name; key++) {
            if (key->fallback) continue;
            const char *name = section_key_name(arena, &sections[s], key);
            if (!arena_ok(arena, err)) return false;
            if (!settings_find(&source->settings, name))
                return bad_input(err, "%s: %s is missing (%s)", source->name, name, key->help);
        }
    }
    return true;
}

/* The first of 1, 2, 5, 10, 20, 25, 50, 100, ... that is at least `least`. */
static int64_t round_spacing(int64_t least) {
    static const int64_t tenths[] = {10, 20, 25, 50};
    for (int64_t power = 1;; power *= 10)
        for (size_t i = 0; i < COUNT_OF(tenths); i++)
            if (power * tenths[i] / 10 >= least) return power * tenths[i] / 10;
}

static int64_t divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* A value filled in here is no longer the default, and so enters every run's ID. Any further key
 * must keep its "auto" as 0, and be worked out where it is used.
 *
 * A forward pass costs a third of a training step, so an evaluation for every 12 samples' worth of
 * training adds under 3%. A short run gets its FEWEST_ROWS whatever they cost. */
static void fill_automatic(Config *config) {
    enum { SAMPLES_BETWEEN = 12, MOST_ROWS = 200, FEWEST_ROWS = 20, CLOSEST_CHECKPOINTS = 10 };
    int64_t steps = config->optimizer.steps;
    if (!config->model.d_head)
        config->model.d_head = (int)divide_up(config->model.d_model, config->model.n_heads);
    if (!config->eval_every) {
        int64_t cheap = divide_up((int64_t)SAMPLES_BETWEEN * config->eval_rows, config->batch_size);
        if (cheap > steps / FEWEST_ROWS) cheap = steps / FEWEST_ROWS;
        config->eval_every = round_spacing(larger(cheap, divide_up(steps, MOST_ROWS)));
    }
    if (!config->checkpoint_every && config->checkpoint_spacing == SPACING_EVEN)
        config->checkpoint_every = round_spacing(
            larger(CLOSEST_CHECKPOINTS, divide_up(steps, config->max_checkpoints - 1)));
}

static const char *place_of(const Source *source, const char *name) {
    const Setting *setting = settings_find(&source->settings, name);
    return setting ? setting->place : source->name;
}

static bool check_together(const Source *source, const Config *config, Error *err) {
    if (config->optimizer.betas[0] == 1 || config->optimizer.betas[1] == 1)
        return bad_input(err, "%s: train.betas must both be below 1",
                         place_of(source, "train.betas"));
    ModelSpec spec = config->model;
    spec.d_vocab = spec.d_vocab_out = 1;
    return spec_check(&spec, err) || error_in(err, "%s: ", place_of(source, "model.d_head"));
}

static bool resolve_other_tasks(Arena *arena, const Source *source, Config *config, Error *err) {
    for (const Key *key = config->task_kind->keys; key->name; key++)
        if (key->type == KEY_TASKS &&
            !parts_resolve(arena, &source->settings, arena_format(arena, "task.%s", key->name),
                           config->task.seed, (void *)((char *)config->task.options + key->offset),
                           err))
            return false;
    return check_required(arena, source, config, err) &&
           evals_resolve(arena, &source->settings, config, err);
}

bool config_resolve(Arena *arena, const Source *source, Config *config, Error *err) {
    *config = (Config){0};
    if (!choose_task(arena, source, config, err)) return false;
    const char *spelling = config->task.name;
    for (size_t i = 0; i < source->settings.count; i++)
        if (!apply(arena, &source->settings.items[i], config, err)) return false;
    config->task.name = spelling;
    fill_automatic(config);
    return resolve_other_tasks(arena, source, config, err) && check_together(source, config, err) &&
           phases_resolve(arena, source, config, err);
}

bool config_load(Arena *arena, const char *path, StringList overrides, Config *config, Error *err) {
    Source source;
    return source_read(arena, path, overrides, &source, err) &&
           config_resolve(arena, &source, config, err);
}

bool config_parse(Arena *arena, const char *name, const char *text, Config *config, Error *err) {
    Source source;
    return source_parse(arena, name, bytes_of(text), &source, err) &&
           config_resolve(arena, &source, config, err);
}

void section_write(Text *text, const Section *section, PathStyle paths) {
    for (const Key *key = section->keys; key && key->name; key++) {
        Text value = text_new(text->arena);
        key_write(&value, key, section->fields, paths);
        if (!key->quiet || strcmp(text_string(&value), key->fallback) != 0)
            text_printf(text, "%s = %s\n", key->name, text_string(&value));
    }
}

void config_write(Text *text, const Config *config, PathStyle paths) {
    Section sections[N_SECTIONS];
    config_sections(config, sections);
    for (int s = 0; s < N_SECTIONS; s++) {
        if (s > 0 && strcmp(sections[s].name, sections[s - 1].name) != 0)
            text_printf(text, "\n[%s]\n", sections[s].name);
        section_write(text, &sections[s], paths);
    }
    for (size_t i = 0; i < config->n_evals; i++) {
        text_printf(text, "\n[eval.%s]\n", config->evals[i].name);
        eval_write(text, &config->evals[i], paths, "\n");
    }
    for (size_t i = 0; i < config->n_phases; i++) {
        text_printf(text, "\n[[phase]]\nfrom_step = %" PRId64 "\n", config->phases[i].from_step);
        phase_write(text, config, i, paths, "\n");
    }
}
