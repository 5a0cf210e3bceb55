/* `circuits`: each head's QK and OV circuits as tables over tokens and positions, from the weights
 * alone. docs/circuits.md lists the findings. */
#ifndef HEADLIGHT_COMMAND_CIRCUITS_H
#define HEADLIGHT_COMMAND_CIRCUITS_H

#include "analyze/command/command.h"

/* Zero is the default of every field. */
typedef struct {
    const char *heads;
    const char *sources, *destinations, *outputs; /* lists of tokens */
    StringList sums, trigrams, draw;
    int top, shortlist;
    bool raw;
} CircuitsOptions;

extern const Command CIRCUITS_COMMAND;

#endif
