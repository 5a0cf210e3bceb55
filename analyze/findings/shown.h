/* How findings are rounded and scaled for a reader, the same in a terminal and in a figure. */
#ifndef HEADLIGHT_FINDINGS_SHOWN_H
#define HEADLIGHT_FINDINGS_SHOWN_H

#include "analyze/findings/findings.h"

/* A cell as visible text, not yet escaped for markup; "" if it is undefined. */
const char *cell_shown(Arena *arena, Cell cell, Show show, bool unicode);

/* Where a map's colours end: its largest magnitude, rounded up to two digits; at least 1 if it is
 * unsigned. */
double heat_map_limit(const HeatMap *map);

#endif
