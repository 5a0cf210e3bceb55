#include "analyze/linalg/ranking.h"

#include <math.h>
#include <stdlib.h>

Ranking ranking_new(Arena *arena, int wanted) {
    Ranked *items = arena_new(arena, Ranked, 2 * (size_t)wanted);
    return (Ranking){items, 0, wanted, items && wanted > 0 ? -INFINITY : INFINITY};
}

static int by_falling_value(const void *left, const void *right) {
    const Ranked *a = left, *b = right;
    if (a->value != b->value) return a->value < b->value ? 1 : -1;
    for (size_t i = 0; i < COUNT_OF(a->at); i++)
        if (a->at[i] != b->at[i]) return a->at[i] - b->at[i];
    return 0;
}

void sort_ranked(Ranked *items, size_t count) {
    qsort(items, count, sizeof *items, by_falling_value);
}

void ranking_settle(Ranking *ranking) {
    if (ranking->count == 0) return;
    sort_ranked(ranking->items, (size_t)ranking->count);
    if (ranking->count < ranking->wanted) return;
    ranking->count = ranking->wanted;
    ranking->bar = ranking->items[ranking->count - 1].value;
}
