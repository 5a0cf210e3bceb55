/* The optimizer's arithmetic. Weights and moments that decay towards zero are flushed on the way.
 */
#ifndef HEADLIGHT_KERNEL_UPDATE_H
#define HEADLIGHT_KERNEL_UPDATE_H

#include "train/kernel/vector.h"

/* Returns -1 in each lane that is not finite. */
INLINE IntVec update_vector(const Update *u, float *w, float *m, float *v, const float *gradient) {
    const float tiny = 0x1p-56F; /* its square, times any usual gain2, is still normal */
    const int32_t exponent = 0x7f800000;
    Vec weight = load(w), second = {0};
    Vec g = flush_below(tiny, load(gradient) * u->gradient_scale + weight * u->coupled_decay);
    Vec first = flush_below(tiny, load(m) * u->beta1 + g * u->gain1), direction = first;
    if (u->adaptive) {
        second = flush_below(0x1p-124F, load(v) * u->beta2 + g * g * u->gain2);
        direction = zero_where(first == 0, first / (vec_sqrt(second) * u->root_scale + u->eps));
        store(v, second);
    }
    weight = flush_below(tiny, weight * u->shrink - direction * u->rate);
    store(m, first);
    store(w, weight);
    return (((IntVec)weight & exponent) == exponent) | (((IntVec)second & exponent) == exponent);
}

KERNEL bool update(const Update *update) {
    const Update u = *update;
    IntVec broken = {0};
    size_t at = 0;
    for (; at + LANES <= u.count; at += LANES)
        broken |= update_vector(&u, u.w + at, u.m + at, u.v + at, u.gradient + at);

    float *arrays[] = {u.w + at, u.m + at, u.v + at}, tail[4][LANES] = {{0}};
    size_t bytes = (u.count - at) * sizeof(float);
    for (int i = 0; i < 3; i++) memcpy(tail[i], arrays[i], bytes);
    memcpy(tail[3], u.gradient + at, bytes);
    broken |= update_vector(&u, tail[0], tail[1], tail[2], tail[3]);
    for (int i = 0; i < 3; i++) memcpy(arrays[i], tail[i], bytes);

    for (int lane = 0; lane < LANES; lane++)
        if (broken[lane]) return false;
    return true;
}

#endif
