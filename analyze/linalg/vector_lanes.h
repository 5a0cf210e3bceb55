/* The loops of vector.h, compiled once per instruction set: see each_target.h. */

#define Vector NAMED(Vector)
#define Bits NAMED(Bits)
#define VECTOR_AT(x) (*(Vector *)(x))
#define SPREAD(x) ((x) - (Vector){0})
#define EACH_PART UNROLLED for (int p = 0; p < PARTS; p += LANES)
typedef double Vector __attribute__((vector_size(8 * LANES), aligned(8), may_alias));
typedef uint64_t Bits __attribute__((vector_size(8 * LANES)));

TARGET static void NAMED(mix)(double *to, double a, const double *x, double b, const double *y,
                              int n) {
    int i = 0;
    for (; i + LANES <= n; i += LANES)
        VECTOR_AT(to + i) = a * VECTOR_AT(x + i) + b * VECTOR_AT(y + i);
    for (; i < n; i++) to[i] = a * x[i] + b * y[i];
}

TARGET static void NAMED(stretch)(double *to, const double *x, double shift, double scale,
                                  const double *gains, int n) {
    int i = 0;
    for (; i + LANES <= n; i += LANES) {
        Vector scaled = (VECTOR_AT(x + i) - shift) * scale;
        if (gains) scaled *= VECTOR_AT(gains + i);
        VECTOR_AT(to + i) = scaled;
    }
    for (; i < n; i++) to[i] = (x[i] - shift) * scale * (gains ? gains[i] : 1);
}

TARGET static double NAMED(sum)(const double *x, int n) {
    Vector parts[PARTS / LANES] = {0};
    int i = 0;
    for (; i + PARTS <= n; i += PARTS) {
        EACH_PART parts[p / LANES] += VECTOR_AT(x + i + p);
    }
    double sum = add_parts((const double *)parts);
    for (; i < n; i++) sum += x[i];
    return sum;
}

TARGET static double NAMED(dot)(const double *x, const double *y, double centre, int n) {
    Vector parts[PARTS / LANES] = {0};
    int i = 0;
    for (; i + PARTS <= n; i += PARTS) {
        EACH_PART {
            parts[p / LANES] += (VECTOR_AT(x + i + p) - centre) * (VECTOR_AT(y + i + p) - centre);
        }
    }
    double sum = add_parts((const double *)parts);
    for (; i < n; i++) sum += (x[i] - centre) * (y[i] - centre);
    return sum;
}

TARGET static double NAMED(largest)(const double *x, int n) {
    Vector best = SPREAD(-(double)INFINITY), other = best;
    int i = 0;
    for (; i + 2 * LANES <= n; i += 2 * LANES) {
        best = LARGER(VECTOR_AT(x + i), best);
        other = LARGER(VECTOR_AT(x + i + LANES), other);
    }
    best = LARGER(other, best);
    double largest = best[0];
    UNROLLED for (int lane = 1; lane < LANES; lane++) {
        largest = best[lane] > largest ? best[lane] : largest;
    }
    for (; i < n; i++) largest = x[i] > largest ? x[i] : largest;
    return largest;
}

/* exp x = 2^k exp r, with k the integer nearest x / log 2 and r = x - k log 2, by Taylor's series.
 * Adding ROUND leaves k + 1023 in the lowest bits, whence a shift makes 2^k; at LEAST that is 0. */
TARGET static inline Vector NAMED(exponential)(Vector x) {
    static const double LEAST = -709, ROUND = 0x1.8p52 + 1023, LOG2_E = 0x1.71547652b82fep0;
    static const double LN2_HIGH = 0x1.62e42feep-1, LN2_LOW = 0x1.a39ef35793c76p-33;
    static const double SERIES[] = {1. / 39916800, 1. / 3628800, 1. / 362880, 1. / 40320,
                                    1. / 5040,     1. / 720,     1. / 120,    1. / 24,
                                    1. / 6,        1. / 2,       1,           1};
    x = LARGER(SPREAD(LEAST), x);
    Vector rounded = MULTIPLY_ADD(x, SPREAD(LOG2_E), SPREAD(ROUND)), k = rounded - ROUND;
    Vector r = MULTIPLY_ADD(k, SPREAD(-LN2_LOW), MULTIPLY_ADD(k, SPREAD(-LN2_HIGH), x));
    Vector series = SPREAD(1. / 479001600);
    UNROLLED for (int i = 0; i < 12; i++) series = MULTIPLY_ADD(series, r, SPREAD(SERIES[i]));
    return series * (Vector)((Bits)rounded << 52);
}

TARGET static double NAMED(exponentials)(const double *x, double shift, int n, double *each) {
    Vector parts[PARTS / LANES] = {0};
    int whole = n - n % PARTS;
    double rest[PARTS];
    UNROLLED for (int i = 0; i < PARTS; i++) rest[i] = whole + i < n ? x[whole + i] : -INFINITY;
    for (int i = 0; i < n; i += PARTS) {
        const double *from = i < whole ? x + i : rest;
        double *to = i < whole && each ? each + i : NULL;
        EACH_PART {
            Vector term = NAMED(exponential)(VECTOR_AT(from + p) - shift);
            parts[p / LANES] += term;
            if (to || i == whole) VECTOR_AT((to ? to : rest) + p) = term;
        }
    }
    UNROLLED for (int i = 0; i < PARTS; i++) {
        if (each && whole + i < n) each[whole + i] = rest[i];
    }
    return add_parts((const double *)parts);
}

TARGET static double NAMED(sum_below)(const double *x, double limit, int n) {
    Vector parts[PARTS / LANES] = {0};
    int i = 0;
    for (; i + PARTS <= n; i += PARTS) {
        EACH_PART parts[p / LANES] -= LARGER(-VECTOR_AT(x + i + p), SPREAD(-limit));
    }
    double sum = add_parts((const double *)parts);
    for (; i < n; i++) sum += x[i] < limit ? x[i] : limit;
    return sum;
}

/* x = 2^k m with m between sqrt(1/2) and sqrt(2), and log m = 2 (s + s^3/3 + s^5/5 + ...) with
 * s = (m - 1) / (m + 1). Zero gives a finite number. */
TARGET static inline Vector NAMED(logarithm)(Vector x) {
    static const uint64_t ROOT_HALF = 0x3fe6a09e667f3bcd, ONE = 0x3ff0000000000000;
    static const uint64_t TWO_TO_52 = 0x4330000000000000;
    static const double SERIES[] = {2. / 19, 2. / 17, 2. / 15, 2. / 13, 2. / 11,
                                    2. / 9,  2. / 7,  2. / 5,  2. / 3,  2};
    Bits exponent = ((Bits)x + (ONE - ROOT_HALF)) >> 52;
    Vector m = (Vector)((Bits)x - (exponent << 52) + ONE), s = (m - 1) / (m + 1);
    Vector k = (Vector)(exponent | TWO_TO_52) - (0x1p52 + 1023), series = SPREAD(2. / 21);
    UNROLLED for (int i = 0; i < 10; i++) series = MULTIPLY_ADD(series, s * s, SPREAD(SERIES[i]));
    return MULTIPLY_ADD(k, SPREAD(0x1.62e42fefa39efp-1), series * s);
}

TARGET static double NAMED(entropy)(const double *x, int n) {
    Vector parts[PARTS / LANES] = {0};
    int whole = n - n % PARTS;
    double rest[PARTS];
    UNROLLED for (int i = 0; i < PARTS; i++) rest[i] = whole + i < n ? x[whole + i] : 0;
    for (int i = 0; i < n; i += PARTS) {
        const double *from = i < whole ? x + i : rest;
        EACH_PART parts[p / LANES] -= VECTOR_AT(from + p) * NAMED(logarithm)(VECTOR_AT(from + p));
    }
    return add_parts((const double *)parts);
}

static const VectorKernels NAMED(KERNELS) = {NAMED(mix),       NAMED(stretch), NAMED(sum),
                                             NAMED(dot),       NAMED(largest), NAMED(exponentials),
                                             NAMED(sum_below), NAMED(entropy)};

#undef Vector
#undef Bits
#undef VECTOR_AT
#undef SPREAD
#undef EACH_PART
#undef NAMED
#undef TARGET
#undef LANES
#undef MULTIPLY_ADD
#undef FUSED
#undef LARGER
