/* A run folder, as both programs see it. All of it may be read while the run trains.
 * docs/training.md describes the files. */
#ifndef HEADLIGHT_RUN_FOLDER_H
#define HEADLIGHT_RUN_FOLDER_H

#include "common/base/file.h"

#define RUN_CONFIG "config.toml"
#define RUN_METRICS "metrics.csv"
#define RUN_MODEL "model.safetensors"
#define RUN_RESUME "resume.safetensors"
#define RUN_CHECKPOINTS "checkpoints"
#define RUN_LOCK ".lock"

typedef struct {
    int64_t step;
    const char *path;
} RunCheckpoint;

/* Like arena_format, "" on failure. */
const char *run_checkpoint_path(Arena *arena, const char *folder, int64_t step);

/* The run that holds these weights as its model or as a checkpoint; NULL if they lie elsewhere. */
const char *run_folder_of(Arena *arena, const char *weights_path);

/* In order of step. A run that has not started has none. */
bool run_checkpoints(Arena *arena, const char *folder, RunCheckpoint **list, size_t *count,
                     Error *err);

void run_checkpoints_sort(RunCheckpoint *list, size_t count);

/* Whether the folder holds any weights but those of step 0. */
bool run_has_trained(Arena *arena, const char *folder, bool *trained, Error *err);

typedef enum {
    RUN_PENDING,    /* not started */
    RUN_RUNNING,    /* another process holds its lock */
    RUN_UNFINISHED, /* stopped or killed; the same command resumes it */
    RUN_FINISHED,
    RUN_DIVERGED,
    RUN_DAMAGED, /* its resume file is unreadable, or gone from beside trained weights */
} RunStatus;

/* "pending", "running", ... in the order of the enum and ending in NULL. */
extern const char *const RUN_STATUS_NAMES[];

typedef struct {
    RunStatus status;
    int64_t step;        /* of the committed weights; 0 if there are none */
    int64_t diverged_at; /* the step whose loss or weights were not finite, if it diverged */
} RunState;

/* A folder that does not exist is pending. Fails only if the machine does. */
bool run_state(const char *folder, RunState *state, Error *err);

#endif
