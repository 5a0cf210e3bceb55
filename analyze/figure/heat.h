/* A heat map with labelled axes and a colour bar. */
#ifndef HEADLIGHT_FIGURE_HEAT_H
#define HEADLIGHT_FIGURE_HEAT_H

#include "analyze/figure/figure.h"
#include "analyze/findings/findings.h"

typedef struct {
    const char *quantity; /* labels the colour bar */
    double side;          /* the longer, in pixels */
    bool marks_peaks;     /* with a dot on each row's largest value */
    bool is_sequence;     /* where not every label fits, the axes count positions instead */
} HeatStyle;

/* Colours are centred on zero for a signed map, and otherwise run from 0 to at least 1. */
Figure heat_figure(Arena *arena, const HeatMap *map, HeatStyle style);

/* The first `most` rows and columns. Check the arena before the values are used. */
HeatMap heat_map_corner(Arena *arena, const HeatMap *map, int most);

#endif
