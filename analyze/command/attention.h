/* `attention`: what does a head attend to on this input? */
#ifndef HEADLIGHT_COMMAND_ATTENTION_H
#define HEADLIGHT_COMMAND_ATTENTION_H

#include "analyze/command/command.h"

typedef struct {
    const char *heads;   /* NULL for all */
    bool value_weighted; /* draw and rank attention times the size of what the source offers */
    bool average;        /* over the data's rows, instead of showing the first */
} AttentionOptions;

extern const Command ATTENTION_COMMAND;

#endif
