/* For a head that follows no short rule: its average pattern by positions alone, or by tokens
 * alone. */
#ifndef HEADLIGHT_RULES_AVERAGES_H
#define HEADLIGHT_RULES_AVERAGES_H

#include "analyze/measure/guide.h"
#include "analyze/rules/sample.h"

/* The mean attention at each destination and source. Check the arena afterwards. */
Guide average_by_position(Arena *arena, const Sample *sample, int max_length);

/* The softmax of the mean score of each destination's token and source's token. Likewise. */
Guide average_by_tokens(Arena *arena, const Sample *sample, int d_vocab);

#endif
