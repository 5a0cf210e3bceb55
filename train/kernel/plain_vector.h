/* vec_max, vec_sqrt and vec_transpose for any number of lanes, in plain C. */
#ifndef HEADLIGHT_KERNEL_PLAIN_VECTOR_H
#define HEADLIGHT_KERNEL_PLAIN_VECTOR_H

#include "train/kernel/vector.h"

INLINE Vec vec_max(Vec a, Vec b) {
    return choose(a > b, a, b);
}

INLINE Vec vec_sqrt(Vec a) {
    for (int i = 0; i < LANES; i++) a[i] = sqrtf(a[i]);
    return a;
}

INLINE void vec_transpose(Vec rows[LANES]) {
    float square[LANES][LANES];
    memcpy(square, rows, sizeof square);
    for (int i = 0; i < LANES; i++)
        for (int j = 0; j < LANES; j++) rows[i][j] = square[j][i];
}

#endif
