#ifdef __x86_64__
#include <immintrin.h>

#define LANES 8
#define BLOCK_ROWS 6
#define BLOCK_VECTORS 2
#define TARGET __attribute__((target("avx2,fma")))
#include "train/kernel/vector.h"

INLINE Vec vec_fma(Vec a, Vec b, Vec c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE Vec vec_max(Vec a, Vec b) {
    return _mm256_max_ps(a, b);
}

INLINE Vec vec_sqrt(Vec a) {
    return _mm256_sqrt_ps(a);
}

/* Transposes each 4 x 4 quarter, then swaps the two off the diagonal. */
INLINE void vec_transpose(Vec rows[LANES]) {
    Vec pairs[LANES], fours[LANES];
    UNROLL for (int i = 0; i < LANES; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    UNROLL for (int i = 0; i < LANES; i += 2) {
        int from = i / 4 * 4 + i / 2 % 2;
        fours[i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
        fours[i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xee);
    }
    UNROLL for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x31);
    }
}

#include "train/kernel/variant.h"
DEFINE_KERNELS(KERNELS_AVX2, "avx2", true);
#endif
