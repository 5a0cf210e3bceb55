/* The kernels' source with the lanes and blocks of AVX-512, compiled for whatever the host has. */
#include "tests/support/wide_kernels.h"

#include "train/kernel/avx512_shape.h"
#define TARGET
#define KERNELS_UNTUNED 1
#include "train/kernel/plain_vector.h"

INLINE Vec vec_fma(Vec a, Vec b, Vec c) {
    for (int i = 0; i < LANES; i++) c[i] = fmaf(a[i], b[i], c[i]);
    return c;
}

#include "train/kernel/variant.h"
static DEFINE_KERNELS(WIDE, "avx512 layout", true);

const Kernels *const *test_variants(void) {
    static const Kernels *variants[1 + MAX_VARIANTS] = {&WIDE};
    kernels_available(variants + 1);
    return variants;
}
