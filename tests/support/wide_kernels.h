#ifndef HEADLIGHT_TESTS_WIDE_KERNELS_H
#define HEADLIGHT_TESTS_WIDE_KERNELS_H

#include "train/kernel/kernel.h"

/* Every variant that this machine runs, and the AVX-512 layout in plain C. Ends in NULL. */
const Kernels *const *test_variants(void);

#endif
