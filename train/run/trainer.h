/* The training loop: steps, with evaluations, checkpoints and commits between them. */
#ifndef HEADLIGHT_RUN_TRAINER_H
#define HEADLIGHT_RUN_TRAINER_H

#include "train/run/resume.h"

typedef struct {
    int64_t first_step, step; /* where this process took the run up, and where it is */
    double loss;              /* of the last training batch; NaN if there is none */
} RunProgress;

/* Called at the start and then some twenty times a second, on the thread that trains. */
typedef struct {
    void (*see)(void *context, RunProgress progress);
    void *context;
} Watcher;

typedef struct Trainer Trainer;

/* Allocates the weights and the optimizer. It writes nothing. */
Trainer *trainer_create(Arena *arena, const Setup *setup, Pool *pool, Error *err);

/* Trains from the history until the run finishes, diverges or is asked to stop, and sets `last` to
 * the commit that says which. The caller holds the folder's lock. */
bool trainer_run(Trainer *t, const char *folder, const Resume *resume, Watcher watcher,
                 Commit *last, Error *err);

#endif
