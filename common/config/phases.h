/* [[phase]]: from its from_step on, some keys have other values. Its keys have dotted names like
 * any other: phase.0.from_step, phase.0.train.lr. */
#ifndef HEADLIGHT_CONFIG_PHASES_H
#define HEADLIGHT_CONFIG_PHASES_H

#include "common/config/config.h"

typedef struct Phase {
    int64_t from_step;
    Config config; /* with this phase and those before it applied; it has no phases or sets */
} Phase;

extern const Key FROM_STEP_KEY;

/* What follows "phase.N." in a dotted name, or NULL if it does not start so. */
const char *name_in_phase(const char *name);

/* Reads every phase.N.KEY into config->phases. */
bool phases_resolve(Arena *arena, const Source *source, Config *config, Error *err);

/* Whether a key describes the whole run, so that no phase may change it. Read such a key from the
 * run's own config. */
bool key_is_of_whole_run(const char *name);

/* How many phases have begun by this step. */
size_t phases_begun(const Config *config, int64_t step);

/* The settings after that many phases; the run's own after none. */
static inline const Config *config_after(const Config *config, size_t n_phases) {
    return n_phases ? &config->phases[n_phases - 1].config : config;
}

/* Appends "key = value" and `separator` for each key that phase i changes. */
void phase_write(Text *text, const Config *config, size_t i, PathStyle paths,
                 const char *separator);

/* Returns [n_phases + 1] tasks: `own`, and then each phase's, in the vocabulary of `own`. A phase
 * that keeps the task has the same pointer. */
const Task **phases_open_tasks(Arena *arena, const Config *config, const Task *own, Error *err);

#endif
