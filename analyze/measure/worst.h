/* The predictions at which a model does worst. Where the true probabilities are known that means
 * furthest from them, since the highest losses there are only unlucky draws. */
#ifndef HEADLIGHT_MEASURE_WORST_H
#define HEADLIGHT_MEASURE_WORST_H

#include "analyze/data/row_loop.h"

typedef struct {
    const Subject *subject;
    int most;
    struct Miss *lists; /* [threads, most + 1], each from the worst down */
} Worst;

/* Check the arena afterwards. */
Worst worst_new(Arena *arena, const Subject *subject, int most);

/* Offers a scored position of a described row. */
void worst_offer(const Worst *worst, const Visit *visit, int position, Prediction made);

/* Adds the table `worst`. */
void worst_report(const Worst *worst, Findings *out);

/* Adds two cells with the last `most` tokens up to a position: as they are, and made visible.
 * Where heads see the future, the second goes on as far after a bar. */
void put_context(Finding *table, const Model *model, const Sequence *row, int position, int most);

#endif
