/* A pattern that a head is given in place of its own attention. */
#ifndef HEADLIGHT_MEASURE_GUIDE_H
#define HEADLIGHT_MEASURE_GUIDE_H

#include "analyze/model/forward.h"
#include "common/rule/rule.h"

/* A zeroed Guide leaves the head its own attention. */
typedef struct {
    /* pattern is [length, length], and zero where the mask hides. It may be called from any thread.
     */
    void (*fill)(const void *context, const int32_t *tokens, int length, Mask mask,
                 double *pattern);
    const void *context;
} Guide;

/* A score that is not finite gives a pattern of NaN. */
Guide guide_of_rule(const Rule *rule);

/* One thread's room for the patterns of a row. */
typedef struct {
    const double **patterns; /* [total_heads], for Intervention.patterns */
    double **room;
} Guided;

/* Check the arena afterwards. */
Guided guided_new(Arena *arena, const Model *model, int max_length);

/* Sets guided->patterns for guides[total_heads]. */
void guided_fill(const Guided *guided, const Model *model, const Guide *guides,
                 const int32_t *tokens, int length);

#endif
