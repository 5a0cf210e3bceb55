#include "analyze/measure/guide.h"

#include <math.h>

#include "analyze/linalg/matrix.h"

static void fill_by_rule(const void *rule, const int32_t *tokens, int length, Mask mask,
                         double *pattern) {
    if (!rule_pattern(rule, tokens, length, &mask, pattern, (size_t)length))
        matrix_fill(matrix_of(pattern, length, length), NAN);
}

Guide guide_of_rule(const Rule *rule) {
    return (Guide){fill_by_rule, rule};
}

Guided guided_new(Arena *arena, const Model *model, int max_length) {
    size_t n_heads = (size_t)model->total_heads;
    Guided guided = {arena_new(arena, const double *, n_heads),
                     arena_new(arena, double *, n_heads)};
    for (size_t h = 0; h < n_heads; h++) {
        double *room = matrix_new(arena, max_length, max_length).data;
        if (guided.room) guided.room[h] = room;
    }
    return guided;
}

void guided_fill(const Guided *guided, const Model *model, const Guide *guides,
                 const int32_t *tokens, int length) {
    for (int h = 0; h < model->total_heads; h++) {
        guided->patterns[h] = guides[h].fill ? guided->room[h] : NULL;
        if (guides[h].fill)
            guides[h].fill(guides[h].context, tokens, length, head_mask(model, h, length),
                           guided->room[h]);
    }
}
