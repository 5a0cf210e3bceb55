/* Estimates of what a run will take, for --dry-run and for a cluster's time limits. */
#ifndef HEADLIGHT_RUN_COST_H
#define HEADLIGHT_RUN_COST_H

#include "train/run/setup.h"

/* The bytes of the finished run folder. */
double cost_disk(const Setup *setup);

/* The arithmetic of the whole run, in units that only cost_speed gives a meaning to. */
double cost_work(const Setup *setup);

/* Trains this run for a moment, and gives the work that one thread does in a second. */
bool cost_speed(const Setup *setup, double *speed, Error *err);

#endif
