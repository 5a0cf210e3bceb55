/* `timeline`: the loss, the head scores, copying and composition at every checkpoint of a run, and
 * its phase transitions. docs/timeline.md lists the findings. */
#ifndef HEADLIGHT_COMMAND_TIMELINE_H
#define HEADLIGHT_COMMAND_TIMELINE_H

#include "analyze/command/command.h"
#include "analyze/history/reading.h"

/* Zero is the default of every field. */
typedef struct {
    TransitionRule rule;
    int checkpoints; /* at most this many, evenly chosen; 0 for all */
} TimelineOptions;

/* The flags that fill in a TransitionRule which lies at `at` in a command's options. */
#define TRANSITION_FLAGS(at)                                                                       \
    {"--metric", "COLUMN", FLAG_TEXT, (at) + offsetof(TransitionRule, metric),                     \
     .help = "the loss in metrics.csv that transitions are sought in (default: eval_loss)"},       \
    {                                                                                              \
        "--min-drop", "NATS", FLAG_REAL, (at) + offsetof(TransitionRule, min_drop),                \
            .least = 1e-9, .most = 100,                                                            \
            .help = "the least drop that counts as a transition (default: 0.1)"                    \
    }

extern const Command TIMELINE_COMMAND;

#endif
