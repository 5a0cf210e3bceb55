/* Compiles the file that KERNEL_SOURCE names once for each instruction set, with:
 *
 *     NAMED(x)               x with the instruction set's suffix
 *     TARGET                 the attribute that enables it
 *     LANES                  doubles in a vector
 *     MULTIPLY_ADD(a, b, c)  a * b + c on vectors
 *     FUSED                  whether that rounds only once
 *     LARGER(a, b)           a > b ? a : b on vectors
 *
 * Then LIST_AVAILABLE(list, n, x) appends NAMED(x) to list[n++] for each that this machine can run,
 * the fastest first. No include guard: each file that has kernels includes this once. */

#define SELECT_LARGER(a, b)                                                                        \
    ((__typeof__(a))((((a) > (b)) & (__typeof__((a) > (b)))(a)) |                                  \
                     (~((a) > (b)) & (__typeof__((a) > (b)))(b))))

// NOLINTBEGIN(readability-duplicate-include)

/* For any machine, so it is not fused: without the instruction, libm's fma is many times slower. */
#define NAMED(x) x##_portable
#define TARGET
#define LANES 2
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#define FUSED false
#define LARGER SELECT_LARGER
#include KERNEL_SOURCE

#ifdef __x86_64__
#include <immintrin.h>

#define NAMED(x) x##_avx2
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 4
#define MULTIPLY_ADD _mm256_fmadd_pd
#define FUSED true
#define LARGER _mm256_max_pd
#include KERNEL_SOURCE

#define NAMED(x) x##_avx512
#define TARGET __attribute__((target("avx512f")))
#define LANES 8
#define MULTIPLY_ADD _mm512_fmadd_pd
#define FUSED true
#define LARGER _mm512_max_pd
#include KERNEL_SOURCE

#define LIST_AVAILABLE(list, n, x)                                                                 \
    if (__builtin_cpu_supports("avx512f")) (list)[(n)++] = x##_avx512;                             \
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) (list)[(n)++] = x##_avx2; \
    (list)[(n)++] = x##_portable

#elif defined(__aarch64__)
#include <arm_neon.h>

#define NAMED(x) x##_neon
#define TARGET
#define LANES 2
#define MULTIPLY_ADD(a, b, c) vfmaq_f64(c, a, b)
#define FUSED true
#define LARGER SELECT_LARGER
#include KERNEL_SOURCE

#define LIST_AVAILABLE(list, n, x)                                                                 \
    (list)[(n)++] = x##_neon;                                                                      \
    (list)[(n)++] = x##_portable

#else
#define LIST_AVAILABLE(list, n, x) (list)[(n)++] = x##_portable
#endif

// NOLINTEND(readability-duplicate-include)
