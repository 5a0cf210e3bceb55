/* One analysis over many models: every checkpoint of a run, or every run of a sweep. Its chosen
 * table is stacked into one, with columns in front that say which model each row is from. */
#ifndef HEADLIGHT_COMMAND_OVER_H
#define HEADLIGHT_COMMAND_OVER_H

#include "analyze/command/command.h"

/* Checkpoints of a sweep are those of all its runs. */
typedef enum { OVER_ONE, OVER_CHECKPOINTS, OVER_RUNS } Over;

/* The user's spellings, in the order of the enum and ending in NULL. */
extern const char *const OVER_NAMES[];

/* True of every analysis of one model, and of timeline. */
bool can_run_over(const Command *command);

/* `table` is as for choose_table. A model that cannot be analysed keeps a row, with the reason
 * under `problem` and in the list "warnings"; if none can be, that is the error. */
bool execute_over(Over over, const Command *command, const Request *request, const void *options,
                  const char *table, Findings *out, Error *err);

#endif
