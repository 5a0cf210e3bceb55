/* The tokens that some data has most of, so that tables over them stay small. */
#ifndef HEADLIGHT_RULES_COMMON_TOKENS_H
#define HEADLIGHT_RULES_COMMON_TOKENS_H

#include "analyze/data/row_loop.h"

enum { MOST_COMMON = 128 };

typedef struct {
    int ids[MOST_COMMON]; /* in rising order */
    int count;
    int *place;     /* [vocabulary]: of each id among those, or -1 */
    double *counts; /* [vocabulary] */
} CommonTokens;

/* Of the inputs, or of the scored targets. */
bool common_tokens_find(Arena *arena, const Subject *subject, bool of_targets, CommonTokens *common,
                        Error *err);

#endif
