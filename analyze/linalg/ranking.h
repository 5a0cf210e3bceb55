/* Values in order: all of them, or the largest few of a stream, in time that barely depends on how
 * many are kept. */
#ifndef HEADLIGHT_LINALG_RANKING_H
#define HEADLIGHT_LINALG_RANKING_H

#include "common/base/arena.h"

typedef struct {
    double value;
    int at[3]; /* whatever identifies it; this also breaks ties */
} Ranked;

/* Largest first, with ties in the order of `at` on every machine. No value may be NaN. */
void sort_ranked(Ranked *items, size_t count);

typedef struct {
    Ranked *items; /* [count] */
    int count, wanted;
    double bar; /* what a value must beat to have a chance */
} Ranking;

/* If the arena fails, the ranking keeps nothing. */
Ranking ranking_new(Arena *arena, int wanted);

/* Leaves at most `wanted` items, largest first. Call it before reading them. */
void ranking_settle(Ranking *ranking);

static inline void ranking_offer(Ranking *ranking, Ranked item) {
    if (!(item.value > ranking->bar)) return;
    ranking->items[ranking->count++] = item;
    if (ranking->count == 2 * ranking->wanted) ranking_settle(ranking);
}

#endif
