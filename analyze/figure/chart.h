/* Charts with two axes: scales, ticks, lines and their labels. */
#ifndef HEADLIGHT_FIGURE_CHART_H
#define HEADLIGHT_FIGURE_CHART_H

#include "analyze/figure/figure.h"

typedef struct {
    const char *label; /* or NULL */
    double low, high;
    bool log;
    bool whole;  /* ticks only at whole numbers */
    bool exact;  /* the ends are not widened to ticks */
    bool silent; /* no numbers: another chart's serve, or the caller draws names */
    bool shared; /* of y: a grid, whose numbers are those of the chart to its left */
} Scale;

/* An empty range, which scale_include widens to hold finite values. */
Scale scale_new(const char *label);
void scale_include(Scale *scale, double x);

/* Makes it logarithmic if its values are positive and differ by a large factor. */
void scale_choose_log(Scale *scale);

/* 1, 2 or 5 times a power of ten, and at least `least`. */
double round_step(double least);

typedef struct {
    Figure *figure;
    Box box; /* inside the axes */
    Scale x, y;
} Chart;

/* Settles the scales, and draws the grid, the axes and their labels. Call it before the rest. */
void chart_frame(Chart *chart);

/* Places in the figure, kept within the box. */
double chart_x(const Chart *chart, double x);
double chart_y(const Chart *chart, double y);

/* Shades the x from `from` to `to`. */
void chart_band(const Chart *chart, double from, double to);

/* A line across the chart at that x. */
void chart_rule(const Chart *chart, double x, Pen pen);

typedef struct {
    const char *name;
    size_t count;
    const double *x, *y; /* in rising x; the line breaks where y is not finite */
    Pen pen;
} Curve;

#define OPTIMAL_PEN ((Pen){.ink = INK_MUTED, .width = 1.2, .dash = "5 3"})
#define REFERENCE_PEN ((Pen){.ink = INK_MUTED, .width = 1.2, .dash = "1.5 3"})

/* A pen that differs from those of the 23 indices after it. */
Pen series_pen(size_t index);

/* False if it has no value but 0. Such a loss is not worth its line, which forbids a log scale. */
bool curve_leaves_zero(const Curve *curve);

void chart_include(Chart *chart, const Curve *curve);

/* A curve with more points than pixels keeps the highest and lowest of each. */
void chart_line(const Chart *chart, const Curve *curve);

/* Shades from `low` to `high`, [curve->count], in the curve's ink, wherever its line is drawn. */
void chart_area(const Chart *chart, const Curve *curve, const double *low, const double *high);

/* Draws each curve, names it beside its end in the margin to the right, and shows the values
 * under the pointer, headed by `x_name`. Those are at the x of the first. */
void chart_lines(const Chart *chart, const Curve *curve, size_t count, const char *x_name);

#endif
