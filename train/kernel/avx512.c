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

/* Interleaving row i with row i + 8 rotates an element's eight index bits by one. */
INLINE void vec_transpose(Vec rows[LANES]) {
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i high = (__m512i)((IntVec)low + 8);
    UNROLL for (int round = 0; round < 4; round++) {
        Vec mixed[LANES];
        UNROLL for (int i = 0; i < 8; i++) {
            mixed[2 * i] = _mm512_permutex2var_ps(rows[i], low, rows[i + 8]);
            mixed[2 * i + 1] = _mm512_permutex2var_ps(rows[i], high, rows[i + 8]);
        }
        UNROLL for (int i = 0; i < LANES; i++) rows[i] = mixed[i];
    }
}

#include "train/kernel/variant.h"
DEFINE_KERNELS(KERNELS_AVX512, "avx512", true);
#endif
