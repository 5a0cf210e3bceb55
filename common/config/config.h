/* A run's settings, with every default filled in. docs/config.md is the reference.
 *
 *     Config config;
 *     Task task;
 *     config_load(arena, path, overrides, &config, err) &&
 *         task_open(arena, &config.task, config.model.n_ctx, &task, err) */
#ifndef HEADLIGHT_CONFIG_CONFIG_H
#define HEADLIGHT_CONFIG_CONFIG_H

#include "common/config/optimizer_options.h"
#include "common/config/source.h"
#include "common/model/spec.h"
#include "common/task/task.h"

typedef enum { SPACING_EVEN, SPACING_LOG } Spacing;

/* [eval.NAME]: another task to evaluate on, which changes no weight. */
typedef struct {
    const char *name;
    TaskSettings task;
    const TaskKind *kind;
} EvalSet;

typedef struct {
    int64_t seed;

    ModelSpec model; /* d_vocab and d_vocab_out are 0: they are the open task's to give */
    const char *init_from;
    double init_scale;
    const Value *init, *clamp;
    StringList reinit, freeze;

    TaskSettings task;
    const TaskKind *task_kind;
    const EvalSet *evals; /* [n_evals], in order of name */
    size_t n_evals;

    OptimizerOptions optimizer;
    StringList no_decay;
    int batch_size, eval_rows, max_checkpoints;
    int64_t eval_every;
    int64_t checkpoint_every; /* 0 if the checkpoints are log-spaced and no more */
    Spacing checkpoint_spacing;

    const struct Phase *phases; /* [n_phases], in order of step; see phases.h */
    size_t n_phases;
} Config;

/* Checks every setting against its key, and fills in the rest. */
bool config_resolve(Arena *arena, const Source *source, Config *config, Error *err);

/* source_read, then config_resolve. `overrides` are the KEY=VALUE strings of --set. Of a sweep,
 * this gives the settings outside [sweep]. */
bool config_load(Arena *arena, const char *path, StringList overrides, Config *config, Error *err);

/* The same for text in memory. `name` stands for it in messages. */
bool config_parse(Arena *arena, const char *name, const char *text, Config *config, Error *err);

/* The defaults alone, with "auto" left as 0. */
bool config_defaults(Arena *arena, const TaskKind *task_kind, Config *config, Error *err);

/* A table of keys, and the struct that it fills. [task] has two: all tasks' keys, and its own. */
typedef struct {
    const char *name; /* "model"; "" for the top level */
    const Key *keys;
    const void *fields;
} Section;

enum { SECTION_TOP, SECTION_MODEL, SECTION_TASK, SECTION_OWN_TASK, SECTION_TRAIN, N_SECTIONS };

/* In the order in which they are written. */
void config_sections(const Config *config, Section sections[N_SECTIONS]);

/* From a dotted name to the section's key (NULL if it has none), and back. */
const Key *section_key(const Section *section, const char *name);
const char *section_key_name(Arena *arena, const Section *section, const Key *key);

/* The key with this dotted name, under any task. NULL if there is none. */
const Key *config_key(const char *name);

/* Every key: those of all configs, and then each task's own. NULL if the arena fails. */
ListedKey *config_list_keys(Arena *arena);

/* Appends "name = value" lines, but none for a quiet key at its default. */
void section_write(Text *text, const Section *section, PathStyle paths);

/* Appends the config as TOML that resolves to the same settings. */
void config_write(Text *text, const Config *config, PathStyle paths);

/* Whether a run can go on with another value for this key: how often it is evaluated and saved, and
 * under a rate that is constant in every phase its steps. */
bool config_may_change(const Config *config, const char *name);

/* Whether the key says only how a file is read. It too may change, if the rows do not. */
bool config_is_about_reading(const char *name);

typedef struct {
    const char *name, *before, *after; /* the dotted key, and its values as TOML */
} Change;

/* Lists the keys that differ, taking no notice of where files are. If the tasks differ, their own
 * keys are left out. Returns the count; failure is left in the arena. */
size_t config_compare(Arena *arena, const Config *before, const Config *after, Change **changes);

#endif
