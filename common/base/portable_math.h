/* Elementary functions built from IEEE arithmetic alone, so that they give the same bits on every
 * machine; libm's do not. Everything that can reach a run folder uses these. (sqrt is exact
 * everywhere.) exp, log, sin and cos are good to a few units in the last place. */
#ifndef HEADLIGHT_BASE_PORTABLE_MATH_H
#define HEADLIGHT_BASE_PORTABLE_MATH_H

#define PI 3.14159265358979323846

double portable_exp(double x);
double portable_log(double x);

/* For base >= 0. The relative error grows with |exponent * log(base)|. */
double portable_pow(double base, double exponent);

/* For |x| < 1e6. */
double portable_sin(double x);
double portable_cos(double x);

#endif
