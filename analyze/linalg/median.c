#include "analyze/linalg/median.h"

#include <math.h>
#include <stdlib.h>

static int rising(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The number B of values below the true median is binomial: P(B = t) = C(n, t) / 2^n. With t values
 * trimmed from each end, the rest span it with probability 1 - 2 P(B <= t). */
Median median_of(double *values, size_t count) {
    if (count == 0) return (Median){NAN, NAN, NAN, NAN};
    qsort(values, count, sizeof(double), rising);
    double log_chance = -(double)count * log(2), tail = exp(log_chance);
    size_t trimmed = 0;
    for (; 2 * trimmed + 3 < count; trimmed++) {
        log_chance += log((double)(count - trimmed) / (double)(trimmed + 1));
        if (tail + exp(log_chance) > 0.025) break;
        tail += exp(log_chance);
    }
    return (Median){.median = (values[(count - 1) / 2] + values[count / 2]) / 2,
                    .low = values[trimmed],
                    .high = values[count - 1 - trimmed],
                    .confidence = 1 - 2 * tail};
}
