/* Another tool's training run: a folder of weights files, each with its step in its name. */
#ifndef HEADLIGHT_RUN_NUMBERED_H
#define HEADLIGHT_RUN_NUMBERED_H

#include "common/run/folder.h"

typedef struct {
    RunCheckpoint *items; /* in order of step */
    size_t count;
    const char *final;    /* the one weights file that is named as the final model, or NULL */
    const char *left_out; /* the name of the first other weights file that has no step, or NULL */
    size_t n_left_out;
} Numbered;

/* Looks in the folder's checkpoints/ if it has one, and otherwise in the folder. The step is the
 * number in which the names differ; if several do, the one after "step" or "iter". Names that leave
 * it in doubt are refused. One of our own runs has no such files. */
bool numbered_list(Arena *arena, const char *folder, Numbered *list, Error *err);

#endif
