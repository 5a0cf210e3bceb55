/* `scores`: each head's attention scores, split exactly by what feeds the query and the key. */
#ifndef HEADLIGHT_COMMAND_SCORES_H
#define HEADLIGHT_COMMAND_SCORES_H

#include "analyze/command/command.h"

typedef struct {
    const char *heads; /* NULL for all */
} ScoresOptions;

extern const Command SCORES_COMMAND;

#endif
