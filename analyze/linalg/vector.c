#include "analyze/linalg/vector.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

enum { PARTS = 8 };

#define UNROLLED _Pragma("GCC unroll 16")

static inline double add_parts(const double *p) {
    return ((p[0] + p[4]) + (p[2] + p[6])) + ((p[1] + p[5]) + (p[3] + p[7]));
}

#define KERNEL_SOURCE "analyze/linalg/vector_lanes.h"
#include "analyze/linalg/each_target.h"

int available_vectors(const VectorKernels *all[MAX_VECTOR_KERNELS]) {
    int n = 0;
    LIST_AVAILABLE(all, n, &KERNELS);
    return n;
}

const VectorKernels *vectors(void) {
    const VectorKernels *all[MAX_VECTOR_KERNELS];
    available_vectors(all);
    return all[0];
}
