/* How two configs differ, and in what a run may go on all the same. */
#include <inttypes.h>
#include <string.h>

#include "common/config/phases.h"
#include "common/config/tasks.h"

static bool has_constant_rate(const Config *config) {
    for (size_t n = 0; n <= config->n_phases; n++)
        if (config_after(config, n)->optimizer.schedule != SCHEDULE_CONSTANT) return false;
    return true;
}

bool config_may_change(const Config *config, const char *name) {
    return strcmp(name, "train.eval_every") == 0 || strcmp(name, "train.checkpoint_every") == 0 ||
           (strcmp(name, "train.steps") == 0 && has_constant_rate(config));
}

bool config_is_about_reading(const char *name) {
    static const char *const KEYS[] = {"task.header", "task.index", "task.cells", "task.separator"};
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        if (strcmp(name, KEYS[i]) == 0) return true;
    return false;
}

static const char *written(Arena *arena, const Key *key, const Section *section) {
    Text text = text_new(arena);
    key_write(&text, key, section->fields, PATHS_HIDDEN);
    return text_string(&text);
}

typedef struct {
    Arena *arena;
    Change *items;
    size_t count, capacity;
} Changes;

static void add_change(Changes *changes, Change change) {
    Change *items = arena_grow(changes->arena, changes->items, changes->count, &changes->capacity,
                               sizeof change);
    if (!items) return;
    items[changes->count++] = change;
    changes->items = items;
}

static void compare_sections(Changes *changes, Section old, Section new) {
    Arena *arena = changes->arena;
    for (const Key *key = old.keys; old.keys == new.keys &&key && key->name; key++)
        if (!key_equal(arena, key, old.fields, new.fields))
            add_change(changes, (Change){section_key_name(arena, &new, key),
                                         written(arena, key, &old), written(arena, key, &new)});
}

static const EvalSet *eval_named(const Config *config, const char *name) {
    for (size_t i = 0; i < config->n_evals; i++)
        if (strcmp(config->evals[i].name, name) == 0) return &config->evals[i];
    return NULL;
}

static void compare_evals(Changes *changes, const Config *before, const Config *after) {
    for (size_t i = 0; i < before->n_evals + after->n_evals; i++) {
        bool is_old = i < before->n_evals;
        const char *name = (is_old ? before->evals[i] : after->evals[i - before->n_evals]).name;
        const EvalSet *old = eval_named(before, name), *new = eval_named(after, name);
        const char *table = arena_format(changes->arena, "eval.%s", name);
        if (!old || !new) {
            add_change(changes, (Change){table, old ? "set" : "unset", new ? "set" : "unset"});
        } else if (is_old) {
            compare_sections(changes, (Section){table, TASK_KEYS, &old->task},
                             (Section){table, TASK_KEYS, &new->task});
            compare_sections(changes, (Section){table, old->kind->keys, old->task.options},
                             (Section){table, new->kind->keys, new->task.options});
        }
    }
}

static const char *start_of(Arena *arena, const Config *config, size_t i) {
    return i < config->n_phases ? arena_format(arena, "%" PRId64, config->phases[i].from_step)
                                : "unset";
}

static bool has_change(const Change *changes, size_t count, const Change *change) {
    for (const Change *c = changes; count--; c++)
        if (!strcmp(c->name, change->name) && !strcmp(c->before, change->before) &&
            !strcmp(c->after, change->after))
            return true;
    return false;
}

/* A difference that a phase merely inherits is listed once, where it arises. */
static void compare_phase(Changes *changes, const Config *before, const Config *after, size_t i) {
    Arena *arena = changes->arena;
    Change start = {arena_format(arena, "phase.%zu.from_step", i), start_of(arena, before, i),
                    start_of(arena, after, i)};
    if (strcmp(start.before, start.after) != 0) add_change(changes, start);
    if (i >= before->n_phases || i >= after->n_phases) return;
    Config old = *config_after(before, i), new = *config_after(after, i);
    old.n_phases = new.n_phases = 0;
    Change *inherited, *own;
    size_t n_inherited = config_compare(arena, &old, &new, &inherited);
    size_t n_own = config_compare(arena, &before->phases[i].config, &after->phases[i].config, &own);
    for (size_t c = 0; c < n_own; c++)
        if (!key_is_of_whole_run(own[c].name) && !has_change(inherited, n_inherited, &own[c]))
            add_change(changes, (Change){arena_format(arena, "phase.%zu.%s", i, own[c].name),
                                         own[c].before, own[c].after});
}

size_t config_compare(Arena *arena, const Config *before, const Config *after, Change **changes) {
    Section old[N_SECTIONS], new[N_SECTIONS];
    config_sections(before, old);
    config_sections(after, new);
    Changes found = {.arena = arena};
    for (int s = 0; s < N_SECTIONS; s++) compare_sections(&found, old[s], new[s]);
    compare_evals(&found, before, after);
    for (size_t i = 0; i < before->n_phases || i < after->n_phases; i++)
        compare_phase(&found, before, after, i);
    *changes = found.items;
    return found.count;
}
