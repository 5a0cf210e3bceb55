/* Which folder each run of a sweep has. A folder is known by the ID that ends its name, so it keeps
 * that name when axes come and go. */
#ifndef HEADLIGHT_SWEEP_NAMES_H
#define HEADLIGHT_SWEEP_NAMES_H

#include "train/sweep/roster.h"

/* Sets each run's name, exists and forebear, and the plan's outside. */
bool names_assign(Arena *arena, Roster *roster, Error *err);

#endif
