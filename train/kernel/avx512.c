#ifdef __x86_64__
#include <immintrin.h>

#include "train/kernel/avx512_shape.h"
#define MASKED_MOVES
#define TARGET __attribute__((target("avx512f")))
#include "train/kernel/vector.h"

INLINE Vec vec_fma(Vec a, Vec b, Vec c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE Vec vec_max(Vec a, Vec b) {
    return _mm512_max_ps(a, b);
}

INLINE Vec vec_sqrt(Vec a) {
    return _mm512_sqrt_ps(a);
}

INLINE Vec load_first(const float *from, int count) {
    return _mm512_maskz_loadu_ps((__mmask16)((1 << count) - 1), from);
}

INLINE void store_first(float *to, Vec v, int count) {
    _mm512_mask_storeu_ps(to, (__mmask16)((1 << count) - 1), v);
}

/* Transposes each 4 x 4 block, and then the 4 x 4 grid of blocks. */
INLINE void vec_transpose(Vec rows[LANES]) {
    Vec pairs[LANES], fours[LANES];
    UNROLL for (int i = 0; i < LANES; i += 2) {
        pairs[i] = _mm512_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm512_unpackhi_ps(rows[i], rows[i + 1]);
    }
    UNROLL for (int i = 0; i < LANES; i += 2) {
        int from = i / 4 * 4 + i / 2 % 2;
        fours[i] = _mm512_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
        fours[i + 1] = _mm512_shuffle_ps(pairs[from], pairs[from + 2], 0xee);
    }
    UNROLL for (int i = 0; i < 4; i++) {
        Vec even = _mm512_shuffle_f32x4(fours[i], fours[i + 4], 0x88);
        Vec odd = _mm512_shuffle_f32x4(fours[i], fours[i + 4], 0xdd);
        Vec later_even = _mm512_shuffle_f32x4(fours[i + 8], fours[i + 12], 0x88);
        Vec later_odd = _mm512_shuffle_f32x4(fours[i + 8], fours[i + 12], 0xdd);
        rows[i] = _mm512_shuffle_f32x4(even, later_even, 0x88);
        rows[i + 4] = _mm512_shuffle_f32x4(odd, later_odd, 0x88);
        rows[i + 8] = _mm512_shuffle_f32x4(even, later_even, 0xdd);
        rows[i + 12] = _mm512_shuffle_f32x4(odd, later_odd, 0xdd);
    }
}

#include "train/kernel/variant.h"
DEFINE_KERNELS(KERNELS_AVX512, "avx512", true);
#endif
