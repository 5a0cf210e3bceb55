/* Sorting indices by a number, with ties in the order of the indices on every machine. */
#ifndef HEADLIGHT_ANALYZE_RANKED_H
#define HEADLIGHT_ANALYZE_RANKED_H

#include <stdlib.h>

typedef struct {
    double rank; /* the lowest comes first; never NaN */
    size_t index;
} Ranked;

static inline int compare_ranks(const void *left, const void *right) {
    const Ranked *a = left, *b = right;
    if (a->rank != b->rank) return a->rank < b->rank ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static inline void sort_ranked(Ranked *ranked, size_t count) {
    qsort(ranked, count, sizeof *ranked, compare_ranks);
}

#endif
