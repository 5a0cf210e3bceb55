/* The vector operations that the kernels are written in. A variant's file defines
 *
 *     LANES                       floats in a register: 4, 8 or 16
 *     BLOCK_ROWS, BLOCK_VECTORS   the block of a product that stays in registers
 *     TARGET                      the attribute that enables its instructions
 *     MASKED_MOVES                if it has its own load_first and store_first
 *
 * includes this file, defines the four functions declared below, and includes variant.h. */
#ifndef HEADLIGHT_KERNEL_VECTOR_H
#define HEADLIGHT_KERNEL_VECTOR_H

#include <math.h>
#include <string.h>

#include "train/kernel/kernel.h"

#define KERNEL static TARGET
/* Inlining turns sizes into constants, and unrolling then turns arrays into registers. A build
 * that is only for testing compiles much sooner without them. */
#ifdef KERNELS_UNTUNED
#define INLINE static inline TARGET
#define UNROLL
#else
#define INLINE static inline TARGET __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#endif

typedef float Vec __attribute__((vector_size(4 * LANES)));
typedef int32_t IntVec __attribute__((vector_size(4 * LANES))); /* comparisons give 0 or -1 */

INLINE Vec vec_fma(Vec a, Vec b, Vec c); /* a b + c */
INLINE Vec vec_max(Vec a, Vec b);
INLINE Vec vec_sqrt(Vec a);
INLINE void vec_transpose(Vec rows[LANES]);

INLINE Vec splat(float x) {
    return x - (Vec){0}; /* unlike a sum, this keeps the sign of zero and compiles to nothing */
}

INLINE Vec load(const float *from) {
    Vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE IntVec load_ints(const int32_t *from) {
    IntVec v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void store(float *to, Vec v) {
    typedef float Unaligned __attribute__((vector_size(4 * LANES), aligned(4)));
    *(Unaligned *)to = v; /* typed, so that the compiler knows that no pointer or size changed */
}

/* The first `count` lanes, 1 to LANES, and no memory past them. The others load as zero. */
INLINE Vec load_first(const float *from, int count);
INLINE void store_first(float *to, Vec v, int count);

#ifndef MASKED_MOVES
INLINE Vec load_first(const float *from, int count) {
    if (count == LANES) return load(from);
    Vec v = {0};
    memcpy(&v, from, (size_t)count * sizeof(float));
    return v;
}

INLINE void store_first(float *to, Vec v, int count) {
    if (count == LANES)
        store(to, v);
    else
        memcpy(to, &v, (size_t)count * sizeof(float));
}
#endif

INLINE Vec zero_where(IntVec mask, Vec x) {
    return (Vec)(~mask & (IntVec)x);
}

INLINE Vec choose(IntVec mask, Vec yes, Vec no) {
    return (Vec)((mask & (IntVec)yes) | (~mask & (IntVec)no));
}

/* Arithmetic on denormals can be a hundred times slower, and the hardware's own flushing differs
 * between architectures. So values that could lead to them are set to zero here. NaN stays. */
INLINE Vec flush_below(float least, Vec x) {
    return zero_where((Vec)((IntVec)x & INT32_MAX) < least, x);
}

#define LOG2_E 1.44269504F

/* 2^(x scale) for x <= 0 < scale, within 2e-7 of its value, and 0 below 2^-48. */
INLINE Vec vec_exp2(Vec x, float scale) {
    const float rounder = 0x1.8p23F + 127; /* adding it leaves n + 127 in the lowest bits */
    Vec shifted = vec_fma(x, splat(scale), splat(rounder));
    Vec minus_n = rounder - shifted, r = vec_fma(x, splat(scale), minus_n);
    /* a minimax fit to 2^r on [-1/2, 1/2] that is exact at 0 */
    Vec p = vec_fma(r, splat(0.00132647273F), splat(0.00967151299F));
    p = vec_fma(p, r, splat(0.0555073358F));
    p = vec_fma(p, r, splat(0.240222424F));
    p = vec_fma(p, r, splat(0.693147004F));
    p = vec_fma(p, r, splat(1));
    typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));
    return zero_where(minus_n > 48.0F, p * (Vec)((Bits)shifted << 23));
}

/* log(1 + x) for x > -1/4, keeping the digits of a tiny x. */
INLINE Vec vec_log1p(Vec x) {
    const int32_t root_half = 0x3f3504f3, one_octave = 1 << 23;
    IntVec bits = (IntVec)(x + 1.0F) & INT32_MAX, exponent = (bits - root_half) >> 23;
    Vec f = choose(exponent == 0, x, (Vec)(bits - exponent * one_octave) - 1.0F);
    Vec s = f / (f + 2.0F), square = s * s; /* log(1 + f) = 2 (s + s^3/3 + s^5/5 + ...) */
    Vec p = vec_fma(square, splat(2.0F / 9), splat(2.0F / 7));
    p = vec_fma(p, square, splat(2.0F / 5));
    p = vec_fma(p, square, splat(2.0F / 3));
    p = vec_fma(p, square, splat(2));
    Vec log = vec_fma(__builtin_convertvector(exponent, Vec), splat(0.693147181F), p * s);
    return log + (x - x) /* NOLINT(misc-redundant-expression): passes NaN on */;
}

/* Down a column, terms go to four sums in turn, so that each does not wait for the one before.
 * `shift` may be NULL. */
INLINE Vec column_dot(const float *a, const float *b, const float *shift, int rows) {
    Vec sum[4] = {{0}};
    for (int row = 0; row < rows; row += 4) {
        UNROLL for (int i = 0; i < 4; i++) {
            int at = (row + i) * TILE;
            if (row + i >= rows) break;
            Vec factor = !b ? splat(1) : shift ? load(b + at) - load(shift + at) : load(b + at);
            sum[i] = vec_fma(load(a + at), factor, sum[i]);
        }
    }
    return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}

INLINE Vec column_sum(const float *a, int rows) {
    return column_dot(a, NULL, NULL, rows);
}

INLINE Vec column_max(const float *a, int rows) {
    Vec most[4] = {load(a), load(a), load(a), load(a)};
    int row = 0;
    for (; row + 4 <= rows; row += 4) {
        UNROLL for (int i = 0; i < 4; i++) most[i] = vec_max(most[i], load(a + (row + i) * TILE));
    }
    for (; row < rows; row++) most[0] = vec_max(most[0], load(a + row * TILE));
    return vec_max(vec_max(most[0], most[1]), vec_max(most[2], most[3]));
}

/* Replaces a column by 2^((a - most) scale), and returns its sum. */
INLINE Vec column_exp2(float *a, int rows, Vec most, float scale) {
    Vec sum = {0};
    for (int row = 0; row < rows; row++) {
        Vec e = vec_exp2(load(a + row * TILE) - most, scale);
        store(a + row * TILE, e);
        sum += e;
    }
    return sum;
}

/* out = a * factor, down a column. */
INLINE void column_scale(float *out, const float *a, int rows, Vec factor) {
    for (int row = 0; row < rows; row++) store(out + row * TILE, load(a + row * TILE) * factor);
}

#endif
