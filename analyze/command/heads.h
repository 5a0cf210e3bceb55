/* `heads`: what kind is each head? */
#ifndef HEADLIGHT_COMMAND_HEADS_H
#define HEADLIGHT_COMMAND_HEADS_H

#include "analyze/command/command.h"

extern const Command HEADS_COMMAND;

#endif
