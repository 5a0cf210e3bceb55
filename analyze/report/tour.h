/* The inputs and checkpoints that the attention explorer offers. */
#ifndef HEADLIGHT_REPORT_TOUR_H
#define HEADLIGHT_REPORT_TOUR_H

#include "analyze/report/study.h"
#include "common/run/folder.h"

enum { MOST_EXAMPLES = 4 };

typedef struct {
    Dataset examples; /* a long row keeps its start, which nothing later can change */
    const char *names[MOST_EXAMPLES];
    Request requests[MOST_EXAMPLES]; /* by which a user gets each */

    RunCheckpoint *frames; /* the last is the model itself */
    size_t n_frames;
} Tour;

/* The data's first rows, after one made of repeated tokens if the model has an induction head; and
 * as many checkpoints as the page can afford. */
bool tour_plan(Page *page, const Study *study, Tour *tour, Error *err);

#endif
