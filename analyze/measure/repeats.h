/* Whether the data's tokens repeat at fixed places, as in rows of one period. */
#ifndef HEADLIGHT_MEASURE_REPEATS_H
#define HEADLIGHT_MEASURE_REPEATS_H

#include "analyze/data/data.h"
#include "analyze/findings/thresholds.h"

/* For each position, one earlier place is chosen on half of the rows, and tried on the other half.
 * It must hold the same token FIXED_PLACES of the way from how often any earlier place does to
 * always: among few tokens, any place often does. */
bool judge_fixed_repeats(Arena *arena, const Data *data, Judgement *fixed, Error *err);

#endif
