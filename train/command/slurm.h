/* --slurm: an sbatch script that runs a sweep as a job array, a shard to a task. */
#ifndef HEADLIGHT_COMMAND_SLURM_H
#define HEADLIGHT_COMMAND_SLURM_H

#include "train/command/options.h"
#include "train/sweep/roster.h"

/* Freezes the config in the sweep's folder, and appends the script. `speed` is cost_speed's. */
bool slurm_script(Text *script, const Roster *roster, const TrainOptions *options, double speed,
                  Error *err);

#endif
