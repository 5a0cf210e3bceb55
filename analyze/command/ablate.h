/* `ablate`: does a head, or an edge, matter? */
#ifndef HEADLIGHT_COMMAND_ABLATE_H
#define HEADLIGHT_COMMAND_ABLATE_H

#include "analyze/command/command.h"
#include "analyze/measure/ablation.h"

/* With no heads or edges named, each head is removed in turn. */
typedef struct {
    const char *heads;      /* removed; may name "tokens" and "positions" too */
    const char *keep;       /* all other heads are removed */
    const char *edges;      /* cut; "all" for every edge */
    const char *keep_edges; /* all other edges are cut */
    bool each;              /* one at a time instead of together */
    AblateWith with;
    bool hold;
} AblateOptions;

extern const Command ABLATE_COMMAND;

#endif
