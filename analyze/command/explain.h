/* `explain`: what is the circuit? */
#ifndef HEADLIGHT_COMMAND_EXPLAIN_H
#define HEADLIGHT_COMMAND_EXPLAIN_H

#include "analyze/command/command.h"

typedef struct {
    double threshold;    /* in nats an edge; NaN to let the search choose */
    const char *circuit; /* edges to test instead of searching */
} ExplainOptions;

extern const ExplainOptions EXPLAIN_DEFAULTS;
extern const Command EXPLAIN_COMMAND;

#endif
