/* Trains what is missing of a sweep, several runs at once, under one display of progress. */
#ifndef HEADLIGHT_SWEEP_EXECUTE_H
#define HEADLIGHT_SWEEP_EXECUTE_H

#include "common/run/folder.h"
#include "train/sweep/roster.h"

/* A run of this process's share, and what came of it. */
typedef struct {
    const RosterRun *listed;
    RunState state; /* pending if it was not reached; damaged if its folder was refused */
    int64_t steps_trained;
    bool trained, other_intervals; /* as in RunResult */
} Attempt;

typedef struct {
    Attempt *items;
    size_t count;
} Attempts;

/* A run that diverges, is busy or is refused is reported, and the others go on. After a signal or a
 * failure of the machine no more are started; only the failure makes this false. */
bool sweep_execute(Arena *arena, const Roster *roster, Attempts attempts, int threads, bool quiet,
                   Error *err);

#endif
