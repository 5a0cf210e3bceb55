/* headlight-train CONFIG, for a config with a [sweep] table. */
#ifndef HEADLIGHT_SWEEP_SWEEP_H
#define HEADLIGHT_SWEEP_SWEEP_H

#include "common/config/source.h"
#include "train/options.h"

bool sweep_train(Arena *arena, const Source *source, const TrainOptions *options, Error *err);

#endif
