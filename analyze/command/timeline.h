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

/* The subject must have been opened from a run folder. Its data is used at every checkpoint. */
bool analyse_timeline(const Subject *subject, const TimelineOptions *options, Findings *out,
                      Error *err);

extern const Command TIMELINE_COMMAND;

#endif
