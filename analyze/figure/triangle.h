/* Distributions over three states, as points of a triangle with a state at each corner. */
#ifndef HEADLIGHT_FIGURE_TRIANGLE_H
#define HEADLIGHT_FIGURE_TRIANGLE_H

#include "analyze/figure/figure.h"

typedef struct {
    double truth[3]; /* a distribution, which also gives the point its colour */
    double read[3];  /* sums to 1, but may be negative and so fall outside */
} TrianglePoint;

/* Two triangles side by side: the truth, and what was read. */
Figure triangles_figure(Arena *arena, const TrianglePoint *points, size_t count, double width);

#endif
