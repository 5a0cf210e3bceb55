/* Which sources each destination sees. A zeroed Mask is causal. */
#ifndef HEADLIGHT_RULE_MASK_H
#define HEADLIGHT_RULE_MASK_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    bool sees_future;    /* some destination sees a later source */
    const bool *visible; /* [destination, source]; NULL if all before mask_end are */
    size_t stride;
} Mask;

static inline bool mask_is_causal(Mask mask) {
    return !mask.sees_future && !mask.visible;
}

/* A row of one token has nothing else to look at, so it sees itself under any mask. */
static inline Mask mask_in_row(Mask mask, int length) {
    return length > 1 ? mask : (Mask){0};
}

/* In a row of this length, d sees no source from here on. */
static inline int mask_end(Mask mask, int d, int length) {
    return mask.sees_future ? length : d + 1;
}

static inline bool mask_shows(Mask mask, int d, int s) {
    if (mask.visible) return mask.visible[(size_t)d * mask.stride + (size_t)s];
    return s <= d || mask.sees_future;
}

/* How many sources d sees. */
static inline int mask_count(Mask mask, int d, int length) {
    int end = mask_end(mask, d, length), count = end;
    for (int s = 0; mask.visible && s < end; s++) count -= !mask_shows(mask, d, s);
    return count;
}

#endif
