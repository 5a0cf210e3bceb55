/* Phase transitions in a loss curve: a plateau, and then an abrupt drop. docs/timeline.md states
 * the rule. A curve that only ever slows down has none. */
#ifndef HEADLIGHT_HISTORY_TRANSITION_H
#define HEADLIGHT_HISTORY_TRANSITION_H

#include "analyze/history/curve.h"

enum { TRANSITION_MIN_POINTS = 5 };

/* The first test that a drop failed, in the order in which they are made. */
typedef enum {
    FLAW_NONE,
    FLAW_EARLY,    /* it sets in less than a width into the run */
    FLAW_GRADUAL,  /* it is not much faster than what came before */
    FLAW_SMALL,    /* it is under `least_drop` */
    FLAW_RECOVERY, /* it does not get that far below where the loss was before it rose */
    FLAW_NOISY,    /* the curve wavers too much to tell */
} Flaw;

typedef struct {
    double onset, midpoint, end; /* the steps by which 10%, 50% and 90% of the drop was made */
    double loss_before, loss_after;
    double plateau;  /* its length in steps */
    bool after_rise; /* the loss rose during that plateau */
    bool unfinished; /* the curve ends within the drop */
    bool cut_short;  /* and it is a phase that ends it */
    Flaw flaw;
    double least_drop, speed_up; /* what it was held to, and its rate over that before it */
} Transition;

/* A lasting rise of the loss, and the fall from its peak. */
typedef struct {
    double start, peak; /* steps */
    double loss_before, loss_at_peak, loss_after;
    double fall_onset, fall_end; /* as of a transition; NaN if the loss does not come down */
} Rise;

typedef struct {
    Transition *items; /* [count], in order of step */
    int count;
    const Transition *largest; /* NULL if there is none */
    Transition nearest_miss;   /* the largest drop with a flaw; FLAW_NONE if there is none */
    bool judged;               /* false if the curve has too few points to tell */
    double coarse_until;   /* most of the fall is in the first few points, up to this step; or 0 */
    double lost_in_noise;  /* a smaller drop would be; 0 if it would be too small anyway */
    bool from_checkpoints; /* set by a caller whose points are those, and no run's evaluations */
    bool broken;           /* it was searched in stretches: see breaks.h */
    bool rose;
    Rise rise;
} Transitions;

/* `min_drop` is in the loss's own units; 0 takes a share of the loss instead. */
bool find_transitions(Arena *arena, Losses losses, double min_drop, Transitions *found, Error *err);

static inline double transition_fall(const Transition *t) {
    return t->loss_before - t->loss_after;
}

/* Unless it overlaps one that is known, or there are `most` already. */
void transitions_add(Transitions *found, size_t most, Transition t);

/* Sorts them, and sets `largest`. */
void transitions_order(Transitions *found);

/* Whether there are enough points, and no drop was set aside for the noise alone. */
static inline bool transitions_are_settled(const Transitions *found) {
    return found->count > 0 || (found->judged && found->nearest_miss.flaw != FLAW_NOISY);
}

#endif
