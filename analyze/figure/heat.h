/* A heat map with labelled axes and a colour bar. */
#ifndef HEADLIGHT_FIGURE_HEAT_H
#define HEADLIGHT_FIGURE_HEAT_H

#include "analyze/figure/figure.h"
#include "analyze/findings.h"

/* The longer side of the cells is `side` pixels. `quantity` labels the colour bar, which is centred
 * on zero for a signed map, and otherwise runs from 0 to at least 1. */
Figure heat_figure(Arena *arena, const HeatMap *map, const char *quantity, double side);

/* The first `most` rows and columns. Check the arena before the values are used. */
HeatMap heat_map_corner(Arena *arena, const HeatMap *map, int most);

#endif
