/* What a run folder records of experiments on it: its phases, and its learning coefficients. */
#ifndef HEADLIGHT_HISTORY_RECORDS_H
#define HEADLIGHT_HISTORY_RECORDS_H

#include "analyze/findings/findings.h"
#include "common/run/folder.h"

/* Adds the table `phases`. A record that cannot be read costs only a warning, here and below. */
bool add_phases(const char *folder, Findings *out, Error *err);

/* Adds the table `llc`: for each set of tensors and class, the settings with the most steps, in
 * order of step. Text shows them beside the checkpoints' losses, which if `tasks_differ` must be
 * those of the run's metrics. */
bool add_coefficients(const char *folder, const RunCheckpoint *checkpoints, const double *losses,
                      size_t n_checkpoints, bool tasks_differ, Findings *out, Error *err);

/* "L0H1", "all" or "all (seen)". */
const char *coefficient_name(Arena *arena, const char *tensors, const char *class_name);

#endif
