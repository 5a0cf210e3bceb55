/* Measures of a model and its heads at each checkpoint of a run. */
#ifndef HEADLIGHT_HISTORY_SERIES_H
#define HEADLIGHT_HISTORY_SERIES_H

#include "analyze/data/subject.h"
#include "common/run/folder.h"

typedef struct {
    const char *measure; /* "loss", "induction", "copying_score", "composition_k", ... */
    const char *head;    /* NULL for the loss */
    const char *from;    /* of a composition score, the earlier head; otherwise NULL */
    double *values;      /* [n_checkpoints] */

    /* Whether it is part of the last checkpoint's circuit: the score of a head's role, the copying
     * of a head that copies, or composition that stands above its null; and it rose to get there.
     */
    bool in_circuit;
} Series;

typedef struct {
    Series *series; /* the loss comes first */
    size_t n_series;
} History;

/* Without data, only the measures that come from the weights are defined. */
bool history_measure(Arena *arena, const Subject *subject, const RunCheckpoint *checkpoints,
                     size_t n_checkpoints, History *history, Error *err);

#endif
