/* One run, from a checked config to a run folder: started, resumed, extended or left alone. */
#ifndef HEADLIGHT_RUN_RUN_H
#define HEADLIGHT_RUN_RUN_H

#include "train/run/trainer.h"

typedef struct {
    RunState state;       /* running if another process has it; unfinished if a signal stopped it */
    bool trained;         /* by this call; if not, it was busy or already over */
    int64_t first_step;   /* where this call found it */
    bool other_intervals; /* as in Resume; tell the user INTERVALS_KEPT */
    Bytes metrics;
} RunResult;

#define INTERVALS_KEPT                                                                             \
    "a new train.eval_every or train.checkpoint_every applies only to steps still to come; for a " \
    "new history, train into another --out"

static inline int64_t run_steps_trained(const RunResult *result) {
    const RunState *state = &result->state;
    int64_t reached = state->status == RUN_DIVERGED ? state->diverged_at : state->step;
    return result->trained ? reached - result->first_step : 0;
}

/* Finds what run_train would, without the lock and without writing. A run is pending or unfinished
 * if there is anything to do, be it only a file to rebuild. */
bool run_look(Arena *arena, const Setup *setup, const char *folder, RunResult *result, Error *err);

/* Fails only for bad input or a failing machine. A run that diverges, is stopped or is busy has
 * a result. */
bool run_train(Arena *arena, const Setup *setup, const char *folder, int threads, Watcher watcher,
               RunResult *result, Error *err);

#endif
