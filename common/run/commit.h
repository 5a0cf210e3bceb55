/* resume.safetensors: the one file that commits a step. The rest of a run folder, less its
 * checkpoints, can be rebuilt from it. */
#ifndef HEADLIGHT_RUN_COMMIT_H
#define HEADLIGHT_RUN_COMMIT_H

#include "common/run/folder.h"

enum { COMMIT_WEIGHTS, COMMIT_FIRST_MOMENT, COMMIT_SECOND_MOMENT, N_COMMIT_ARRAYS };

typedef struct {
    RunState state;     /* unfinished, finished or diverged */
    int64_t updates;    /* the optimizer's count */
    int64_t last_row;   /* the step of the last row of the metrics; -1 if there is none */
    const char *config; /* resolved, with paths hidden */
    uint64_t data_hash, start_hash; /* of the task's files, and of init_from; 0 for none */
    Bytes metrics;                  /* the whole of metrics.csv */
    size_t n_params;
    const void *arrays[N_COMMIT_ARRAYS]; /* float [n_params] each; unaligned once read */
} Commit;

bool commit_write(const char *folder, const Commit *commit, Error *err);

/* A file that is missing, altered or from a newer version is bad input. */
bool commit_read(Arena *arena, const char *folder, Commit *commit, Error *err);

/* Whether the text of metrics.csv is the commit's, but cut short or, in a run that is over, running
 * on because an extension has begun. Metrics that the user has edited are neither. */
bool commit_outdates(const Commit *commit, Bytes metrics);

#endif
