/* The tasks of a config beside its own: the parts of a mixture, and the sets [eval.NAME]. Their
 * keys have dotted names like any other: task.parts.0.weight, eval.new.n_chains. */
#ifndef HEADLIGHT_CONFIG_TASKS_H
#define HEADLIGHT_CONFIG_TASKS_H

#include "common/config/config.h"

/* What follows "prefix." in a dotted name, or NULL if it does not start so. */
const char *name_within(const char *name, const char *prefix);

/* The key that ends a name such as eval.new.n_chains or task.parts.0.weight; otherwise NULL. */
const char *nested_key_name(const char *name);

/* Reads the list under the dotted name `list`, as changed by any "list.0.KEY". A part that gives no
 * seed takes `seed`. */
bool parts_resolve(Arena *arena, const Settings *settings, const char *list, int64_t seed,
                   TaskParts *parts, Error *err);

/* Appends them as a list of inline tables. */
void parts_write(Text *text, TaskParts parts, PathStyle paths);

/* Reads every eval.NAME.KEY into config->evals. */
bool evals_resolve(Arena *arena, const Settings *settings, Config *config, Error *err);

/* The set that has the keys of `overrides`, the task.KEY=VALUE strings of --set. */
bool eval_from_overrides(Arena *arena, const Config *config, StringList overrides, EvalSet *set,
                         Error *err);

/* Appends every key of the set's task, with `separator` after each. */
void eval_write(Text *text, const EvalSet *set, PathStyle paths, const char *separator);

#endif
