/* One prediction, looked at closely: a row, a position in it, and an output. */
#ifndef HEADLIGHT_DATA_FOCUS_H
#define HEADLIGHT_DATA_FOCUS_H

#include "analyze/data/row_loop.h"

typedef struct {
    Row row;
    Cache cache; /* the intact model on it */
    Readout readout;
    int position, target;
    double probability; /* of the target */
    bool is_prediction; /* the target is the model's own favourite, for want of another */
} Focus;

/* Runs the data's first row. The cache does without the logits, and what `omit` names. */
bool focus_run(Arena *arena, const Subject *subject, const Data *data, int omit, Focus *focus,
               Error *err);

/* A negative `position` means the last that counts; in a row with targets of its own, the last
 * that has one.
 * Without `target` (a name or an id), it is the row's own, or else the model's prediction. */
bool focus_choose(const Subject *subject, int position, const char *target, Focus *focus,
                  Error *err);

/* Adds the scalars `position`, `target` and `probability`. */
void focus_describe(const Model *model, const Focus *focus, Findings *out);

/* The names of the row's tokens, or NULL if the arena fails. */
const char **focus_token_names(Arena *arena, const Model *model, const Focus *focus);

#endif
