/* Phase transitions in a loss curve: a plateau, and then an abrupt drop. docs/timeline.md states
 * the rule. A curve that only ever slows down has none. */
#ifndef HEADLIGHT_HISTORY_TRANSITION_H
#define HEADLIGHT_HISTORY_TRANSITION_H

#include "common/base/arena.h"

#define DEFAULT_MIN_DROP 0.1 /* nats */

enum { TRANSITION_MIN_POINTS = 5 };

typedef struct {
    double onset, midpoint, end; /* the steps by which 10%, 50% and 90% of the drop was made */
    double loss_before, loss_after;
    double plateau; /* its length in steps */
} Transition;

typedef struct {
    Transition *items; /* [count], in order of step */
    int count;
    const Transition *largest; /* NULL if there is none */
    bool judged;               /* false if the curve has too few points to tell */
    bool coarse; /* most of the fall is within the first few points, where one could hide */
} Transitions;

/* `steps` rise. A loss that is not finite is skipped. */
bool find_transitions(Arena *arena, const double *steps, const double *losses, size_t n_points,
                      double min_drop, Transitions *found, Error *err);

#endif
