#include "common/base/portable_math.h"

#include <math.h>

/* Those flags reorder sums, and turn every test for a value that is not finite into a pass. */
#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error "Headlight's results are wrong under -Ofast and -ffast-math; take them out of CFLAGS"
#endif

/* Each constant is split so that its high part times a small integer is exact. */
static const double LN2_HIGH = 0x1.62e42feep-1, LN2_LOW = 0x1.a39ef35793c76p-33;
static const double HALF_PI_HIGH = 0x1.921fb544p+0, HALF_PI_LOW = 0x1.0b4611a626331p-34;

double portable_exp(double x) {
    if (isnan(x)) return x;
    if (x > 710) return INFINITY;
    if (x < -746) return 0;
    double n = floor(x / (LN2_HIGH + LN2_LOW) + 0.5), r = x - n * LN2_HIGH - n * LN2_LOW;
    double series = 1;
    for (int k = 14; k >= 1; k--) series = 1 + series * r / k;
    return ldexp(series, (int)n);
}

double portable_log(double x) {
    if (x == 0) return -INFINITY;
    if (!(x > 0)) return NAN;
    if (isinf(x)) return x;
    int exponent;
    double m = frexp(x, &exponent);
    if (m < 0.7071067811865476) {
        m *= 2;
        exponent--;
    }
    /* log m = 2 (s + s^3/3 + s^5/5 + ...), with |s| < 0.172 */
    static const double odd[] = {1. / 21, 1. / 19, 1. / 17, 1. / 15, 1. / 13,
                                 1. / 11, 1. / 9,  1. / 7,  1. / 5,  1. / 3};
    double s = (m - 1) / (m + 1), tail = 0;
    for (int k = 0; k < 10; k++) tail = (tail + odd[k]) * (s * s);
    return exponent * LN2_HIGH + (2 * s + (2 * s * tail + exponent * LN2_LOW));
}

double portable_pow(double base, double exponent) {
    return exponent == 0 ? 1 : portable_exp(exponent * portable_log(base));
}

/* sin(x + quarters * pi/2) */
static double shifted_sine(double x, int quarters) {
    if (!isfinite(x)) return NAN;
    double n = floor(x / (PI / 2) + 0.5), r = x - n * HALF_PI_HIGH - n * HALF_PI_LOW;
    int quadrant = ((int)fmod(n, 4) + 4 + quarters) % 4;
    int is_sine = quadrant % 2 == 0;
    double series = 1;
    for (int k = 18 + is_sine; k >= 2; k -= 2) series = 1 - series * r * r / (k * (k - 1));
    if (is_sine) series *= r;
    return quadrant < 2 ? series : -series;
}

double portable_sin(double x) {
    return shifted_sine(x, 0);
}

double portable_cos(double x) {
    return shifted_sine(x, 1);
}
