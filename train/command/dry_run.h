/* --dry-run for one run: its settings as TOML, then its tensors and costs as comments. */
#ifndef HEADLIGHT_COMMAND_DRY_RUN_H
#define HEADLIGHT_COMMAND_DRY_RUN_H

#include "train/command/options.h"
#include "train/run/setup.h"

bool dry_run(Arena *arena, const Setup *setup, const TrainOptions *options, int threads,
             Error *err);

#endif
