/* `export`: weights that load into TransformerLens as they are, with their config. */
#ifndef HEADLIGHT_COMMAND_EXPORT_H
#define HEADLIGHT_COMMAND_EXPORT_H

#include "analyze/command/command.h"

extern const Command EXPORT_COMMAND;

#endif
