/* Rows of a table as horizontal bars or dots, in panels side by side. */
#ifndef HEADLIGHT_FIGURE_BARS_H
#define HEADLIGHT_FIGURE_BARS_H

#include "analyze/figure/figure.h"
#include "analyze/findings/findings.h"

typedef struct {
    const char *column, *error_column; /* of the table; the second may be NULL */
    const char *label;                 /* of the axis */

    /* With a name, values are dots, to be read against a band that is `reach` either side. */
    struct {
        const char *name;
        double centre, reach;
    } null;
} BarPanel;

typedef struct {
    const Finding *table;
    size_t n_rows;             /* the first so many are drawn */
    const char *const *labels; /* [n_rows] */
    const Ink *inks;           /* [n_rows]; NULL for blue, and red below zero */
    const BarPanel *panels;    /* one without any value is left out */
    size_t n_panels;
} Bars;

Figure bars_figure(Arena *arena, const Bars *bars, double width);

#endif
