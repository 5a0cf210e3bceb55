/* `patch`: where does the difference between two inputs travel? */
#ifndef HEADLIGHT_COMMAND_PATCH_H
#define HEADLIGHT_COMMAND_PATCH_H

#include "analyze/command/command.h"

/* The clean input is the subject's one row. */
typedef struct {
    const char *corrupt; /* the other input, as typed */
    int position;        /* and `target`: see focus_choose */
    const char *target;
    const char *versus; /* if not NULL, the measure is the target's logit less this output's */
    bool reverse;       /* patch the corrupted run into the clean one */
} PatchOptions;

extern const PatchOptions PATCH_DEFAULTS;
extern const Command PATCH_COMMAND;

#endif
