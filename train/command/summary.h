/* What a sweep prints on standard output, as text or as JSON. */
#ifndef HEADLIGHT_COMMAND_SUMMARY_H
#define HEADLIGHT_COMMAND_SUMMARY_H

#include "train/sweep/execute.h"

/* The attempts that ended in a status. */
size_t count_status(Attempts attempts, RunStatus status);

/* After training. */
void summarise_results(Text *text, const Roster *roster, Attempts attempts, double seconds,
                       bool json);

/* For --dry-run: each run with the time that it still needs. `speed` is cost_speed's. */
void summarise_estimates(Text *text, const Roster *roster, Attempts attempts, double speed,
                         int threads, bool json);

#endif
