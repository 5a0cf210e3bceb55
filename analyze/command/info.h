/* `info`: a model's settings, where it came from, and its tensors. */
#ifndef HEADLIGHT_COMMAND_INFO_H
#define HEADLIGHT_COMMAND_INFO_H

#include "analyze/command/command.h"

/* The subject must have been opened from a file. */
bool analyse_info(const Subject *subject, Findings *out, Error *err);

extern const Command INFO_COMMAND;

#endif
