/* The zoo's own reading of a run's metrics: the evaluations as they are, with no smoothing. */
#ifndef HEADLIGHT_ZOO_CURVES_H
#define HEADLIGHT_ZOO_CURVES_H

#include "tests/zoo/witness.h"

typedef struct {
    int count;
    const double *steps, *values;
} Curve;

/* A column of metrics.csv, or excess_loss, less its empty cells. */
Curve curve_in(const char *folder, const char *column);

/* Along straight lines between the evaluations, and level beyond them. */
double curve_at(Curve curve, double step);

/* Over the evaluations from one step to another, both included. NaN if there are none. */
double curve_lowest(Curve curve, double from, double to);
double curve_highest(Curve curve, double from, double to);

/* A drop that nobody could deny: at least `least`, after a plateau twice as long and level to
 * within a tenth of it, and never undone. Returns the step at which it starts, or NaN. */
double plain_drop(Curve curve, double least);

/* The share of the way from the untrained loss to the optimal one that a run ends at. */
double share_learnt(const char *folder, int n_outputs);

#endif
