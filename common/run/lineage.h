/* What a run's weights were trained on: its own rows in each phase, and through init_from its
 * ancestors'. */
#ifndef HEADLIGHT_RUN_LINEAGE_H
#define HEADLIGHT_RUN_LINEAGE_H

#include "common/task/task.h"

/* Compares the first `n_rows` held-out rows of the task of the run in `folder` with all that its
 * weights of `step` have seen. The result is incomplete where the line cannot be followed: to
 * someone else's weights, or to a run whose files have moved or changed. */
bool run_overlap(const char *folder, const Task *task, int64_t step, int64_t n_rows,
                 Overlap *overlap, Error *err);

#endif
