/* Where a run's phases change what its losses measure. A jump across such a break is not learning.
 */
#ifndef HEADLIGHT_HISTORY_BREAKS_H
#define HEADLIGHT_HISTORY_BREAKS_H

#include "analyze/history/transition.h"
#include "common/run/metrics.h"

/* Between an evaluation and the one before it. A break of both is one of the task. */
typedef enum { BREAK_NONE, BREAK_MODEL, BREAK_TASK } Break;

typedef struct {
    /* [metrics->n_rows], or NULL for none. A further evaluation set keeps its task. */
    Break *of_run, *of_sets;
    Break worst;
} Breaks;

/* A run whose config is lost or cannot be read has none. */
bool breaks_read(Arena *arena, const char *folder, const Metrics *metrics, Breaks *breaks,
                 Error *err);

/* find_transitions, in each stretch between two breaks. `before` is [losses.count], or NULL. */
bool find_transitions_between(Arena *arena, Losses losses, const Break *before, double min_drop,
                              Transitions *found, Error *err);

#endif
