/* For any machine. Without a fused multiply-add its last bits differ from the other variants'. */
#define LANES 4
#define BLOCK_ROWS 2
#define BLOCK_VECTORS 4
#define TARGET
#include "train/kernel/plain_vector.h"

INLINE Vec vec_fma(Vec a, Vec b, Vec c) {
    return a * b + c;
}

#include "train/kernel/variant.h"
DEFINE_KERNELS(KERNELS_PORTABLE, "portable", false);
