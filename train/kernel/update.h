/* The optimizer's arithmetic. Weights and moments that decay towards zero are flushed to it. */
#ifndef HEADLIGHT_KERNEL_UPDATE_H
#define HEADLIGHT_KERNEL_UPDATE_H

#include "train/kernel/vector.h"

/* Updates `count` weights from `at`. Returns -1 in each lane that is not finite. */
INLINE IntVec update_vector(const Update *u, size_t at, int count) {
    const float tiny = 0x1p-56F; /* its square, times any usual gain2, is still normal */
    const int32_t exponent = 0x7f800000;
    Vec weight = load_first(u->w + at, count), second = {0};
    Vec g = flush_below(tiny, load_first(u->gradient + at, count) * u->gradient_scale +
                                  weight * u->coupled_decay);
    Vec first = flush_below(tiny, load_first(u->m + at, count) * u->beta1 + g * u->gain1),
        direction = first;
    if (u->adaptive) {
        second = flush_below(0x1p-124F, load_first(u->v + at, count) * u->beta2 + g * g * u->gain2);
        direction = zero_where(first == 0, first / (vec_sqrt(second) * u->root_scale + u->eps));
        store_first(u->v + at, second, count);
    }
    weight = flush_below(tiny, weight * u->shrink - direction * u->rate);
    store_first(u->m + at, first, count);
    store_first(u->w + at, weight, count);
    return (((IntVec)weight & exponent) == exponent) | (((IntVec)second & exponent) == exponent);
}

KERNEL bool update(const Update *update) {
    const Update u = *update;
    IntVec broken = {0};
    size_t at = 0;
    for (; at + LANES <= u.count; at += LANES) broken |= update_vector(&u, at, LANES);
    if (at < u.count) broken |= update_vector(&u, at, (int)(u.count - at));
    for (int lane = 0; lane < LANES; lane++)
        if (broken[lane]) return false;
    return true;
}

#endif
