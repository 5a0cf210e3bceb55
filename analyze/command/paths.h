/* `paths`: which routes make the prediction? */
#ifndef HEADLIGHT_COMMAND_PATHS_H
#define HEADLIGHT_COMMAND_PATHS_H

#include "analyze/command/command.h"

/* All are for data of a single row; see focus_choose. */
typedef struct {
    int position;
    const char *target;
    bool each_position;
} PathsOptions;

extern const PathsOptions PATHS_DEFAULTS;
extern const Command PATHS_COMMAND;

#endif
