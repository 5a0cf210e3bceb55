/* headlight-train CONFIG, for a config with a [sweep] table. */
#ifndef HEADLIGHT_COMMAND_SWEEP_H
#define HEADLIGHT_COMMAND_SWEEP_H

#include "common/config/source.h"
#include "train/command/options.h"

bool sweep_train(Arena *arena, const Source *source, const TrainOptions *options, Error *err);

#endif
