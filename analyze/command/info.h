/* `info`: a model's settings, where it came from, and its tensors. */
#ifndef HEADLIGHT_COMMAND_INFO_H
#define HEADLIGHT_COMMAND_INFO_H

#include "analyze/command/command.h"

extern const Command INFO_COMMAND;

#endif
