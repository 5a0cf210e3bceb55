/* A loss curve, made ready for the search for transitions: on a clock that discounts warm-up, and
 * never rising. */
#ifndef HEADLIGHT_HISTORY_CURVE_H
#define HEADLIGHT_HISTORY_CURVE_H

#include "common/base/arena.h"

/* `steps` rise. A loss that is not finite is skipped. */
typedef struct {
    const double *steps, *losses;
    const double *rates; /* the learning rate at each step; NULL for a constant one */
    size_t count;
} Losses;

typedef struct {
    size_t n;
    double *step, *loss;
    double *clock;  /* steps at the full learning rate */
    double *best;   /* the best loss so far; see `lift` */
    double *excess; /* how far the real loss is above that */
    double noise;   /* the standard deviation of a point about its neighbours */

    /* Where the loss rises for long, as before grokking, the best so far starts afresh from the
     * peak. So that it still never rises, all before the peak is lifted by the height of the rise.
     * Without such a rise, all three are 0. */
    size_t trough, peak;
    double lift;
} Descent;

/* A curve of under three points gets its steps and nothing more. */
bool descent_of(Arena *arena, Losses losses, Descent *curve, Error *err);

/* The noise among the points from `first` to `last`. `room` is [n]. */
double descent_noise(const Descent *curve, size_t first, size_t last, double *room);

/* y at x, along straight lines between the curve's points. `xs` rise. */
double descent_between(const Descent *curve, const double *xs, const double *ys, double x);

/* The time on the clock by which a share of the fall between two points was made. */
double descent_time_at(const Descent *curve, size_t from, size_t to, double share);

#endif
