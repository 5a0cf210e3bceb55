/* Medians over seeds, with an interval that assumes nothing about the distribution. */
#ifndef HEADLIGHT_LINALG_MEDIAN_H
#define HEADLIGHT_LINALG_MEDIAN_H

#include <stddef.h>

/* low and high are the closest pair of order statistics that hold the true median with probability
 * 95% or more. Under six values no pair does, and they are the whole range. */
typedef struct {
    double median, low, high;
    double confidence;
} Median;

/* Sorts the values, of which none is NaN; infinity stands for "never". All is NaN for no values. */
Median median_of(double *values, size_t count);

#endif
