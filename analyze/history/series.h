/* Measures of a model and its heads at each checkpoint of a run. */
#ifndef HEADLIGHT_HISTORY_SERIES_H
#define HEADLIGHT_HISTORY_SERIES_H

#include "analyze/data/subject.h"
#include "analyze/findings/thresholds.h"
#include "analyze/model/graph.h"
#include "common/run/folder.h"

typedef struct {
    const char *measure; /* "loss", "induction", "copying_score", "composition_k", ... */
    const char *head;    /* NULL for the loss */
    const char *from;    /* of a composition score, the earlier head; otherwise NULL */
    Edge edge;           /* of a composition score */
    double *values;      /* [n_checkpoints] */

    /* Whether the last checkpoint has it and the first lacked it: the score of a head's role, the
     * copying of a head that copies, or composition that stands above its null. */
    bool formed;
    bool cut;         /* whether history_test_links tried its edge, */
    Evidence matters; /* and with what result */
} Series;

/* What a rise is counted from: the first value, or 0 where that is undefined, as a silent head's
 * is. */
double series_start(const Series *series);

typedef struct {
    Series *series; /* the loss comes first */
    size_t n_series;
} History;

/* The names of the measures, ending in NULL. */
const char *series_measure(int index);
bool is_series_measure(const char *name);

/* Without data, only the measures that come from the weights are defined. If `only` names a
 * measure, others may be left undefined to save time. */
bool history_measure(Arena *arena, const Subject *subject, const RunCheckpoint *checkpoints,
                     size_t n_checkpoints, const char *only, History *history, Error *err);

/* Many composition scores rise by the way. Of each that formed, this tests whether cutting its edge
 * costs the subject NOTABLE_LOSS, if it has the data for that. */
bool history_test_links(Arena *arena, const Subject *subject, History *history, Error *err);

#endif
