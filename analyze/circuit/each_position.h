/* What the model predicts at every position of one input, and the paths that make it. */
#ifndef HEADLIGHT_CIRCUIT_EACH_POSITION_H
#define HEADLIGHT_CIRCUIT_EACH_POSITION_H

#include "analyze/data/subject.h"

enum { TOP_OUTPUTS = 5 };

/* For the data's first row. The table `positions` has a row for each position; `outputs` has the
 * likeliest outputs of each, and `paths` every term's part in the logit of its target (or, where it
 * has none, of the prediction), less the term's mean over outputs. */
bool paths_at_each_position(Arena *arena, const Subject *subject, Findings *out, Error *err);

#endif
