/* --slurm: an sbatch script that runs a sweep as a job array, a shard to a task. */
#ifndef HEADLIGHT_SWEEP_SLURM_H
#define HEADLIGHT_SWEEP_SLURM_H

#include "train/options.h"
#include "train/sweep/plan.h"

/* Freezes the config in the sweep's folder, and appends the script. `speed` is cost_speed's. */
bool slurm_script(Text *script, const Plan *plan, const TrainOptions *options, double speed,
                  Error *err);

#endif
