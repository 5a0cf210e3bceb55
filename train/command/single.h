/* headlight-train CONFIG, for a config that is not a sweep. */
#ifndef HEADLIGHT_COMMAND_SINGLE_H
#define HEADLIGHT_COMMAND_SINGLE_H

#include "common/config/source.h"
#include "train/command/options.h"

bool single_command(Arena *arena, const Source *source, const TrainOptions *options, Error *err);

#endif
