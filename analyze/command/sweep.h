/* `sweep`: a row for each run of a sweep, and a summary of each setting over its seeds.
 * docs/timeline.md lists the findings. */
#ifndef HEADLIGHT_COMMAND_SWEEP_H
#define HEADLIGHT_COMMAND_SWEEP_H

#include "analyze/command/command.h"
#include "analyze/history/reading.h"

/* Zero is the default of every field. */
typedef struct {
    TransitionRule rule;
    bool metrics_only; /* open no model, and so score no head */
} SweepOptions;

extern const Command SWEEP_COMMAND;

#endif
