#ifdef __aarch64__
#include <arm_neon.h>

#define LANES 4
#define BLOCK_ROWS 4
#define BLOCK_VECTORS 4
#define TARGET
#include "train/kernel/vector.h"

INLINE Vec vec_fma(Vec a, Vec b, Vec c) {
    return vfmaq_f32(c, a, b);
}

INLINE Vec vec_max(Vec a, Vec b) {
    return vmaxq_f32(a, b);
}

INLINE Vec vec_sqrt(Vec a) {
    return vsqrtq_f32(a);
}

INLINE void vec_transpose(Vec rows[LANES]) {
    float32x4x2_t even = vzipq_f32(rows[0], rows[2]), odd = vzipq_f32(rows[1], rows[3]);
    for (int i = 0; i < 2; i++) {
        rows[2 * i] = vzip1q_f32(even.val[i], odd.val[i]);
        rows[2 * i + 1] = vzip2q_f32(even.val[i], odd.val[i]);
    }
}

#include "train/kernel/variant.h"
DEFINE_KERNELS(KERNELS_NEON, "neon", true);
#endif
