/* A task as a weights file records it: its settings as TOML, with a hash of the rows in place of
 * the paths of any data files. */
#ifndef HEADLIGHT_RUN_TASK_LABEL_H
#define HEADLIGHT_RUN_TASK_LABEL_H

#include "common/task/task.h"

/* The text for CheckpointLabels.task. Like arena_format, "" on failure. */
const char *task_label(Arena *arena, const Task *task);

/* Opens the task of the weights file at `weights_path` from its label. Data files are found
 * through the config of the run folder that holds the weights, and refused if they have changed.
 * With `overrides`, the task.KEY=VALUE strings of --set, it is the evaluation set with those
 * keys. */
bool task_reopen(Arena *arena, const char *label, const char *weights_path, StringList overrides,
                 int n_ctx, Task *task, Error *err);

#endif
