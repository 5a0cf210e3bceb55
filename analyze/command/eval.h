/* `eval`: how good is the model, and where does it fail? */
#ifndef HEADLIGHT_COMMAND_EVAL_H
#define HEADLIGHT_COMMAND_EVAL_H

#include "analyze/command/command.h"

typedef struct {
    int worst;         /* how many of the worst predictions to list */
    const char *hooks; /* the saved names must hold one of these words; NULL for all */
} EvalOptions;

extern const EvalOptions EVAL_DEFAULTS;
extern const Command EVAL_COMMAND;

#endif
