/* The [sweep] table of a config: its axes, and their combinations. See docs/sweeps.md. */
#ifndef HEADLIGHT_SWEEP_AXES_H
#define HEADLIGHT_SWEEP_AXES_H

#include "common/config/source.h"

enum { MAX_RUNS = 100000 };

#define SWEEP_ZIP "zip" /* the one key of the table that is no axis */

typedef struct {
    Setting setting; /* its value is the list or the range, as written */
    Value **values;  /* [count] */
    size_t count;
    size_t leader; /* the first of the axes that it is zipped with; itself if there are none */
    size_t stride; /* the combinations between one value and the next */
} Axis;

typedef struct {
    Axis *items;
    size_t count, n_combinations;
} Axes;

/* Refuses a sweep of over MAX_RUNS before it lists any values. The values are not yet checked
 * against their keys. */
bool axes_read(Arena *arena, const Source *source, Axes *axes, Error *err);

static inline const Value *axis_value(const Axis *axis, size_t combination) {
    return axis->values[combination / axis->stride % axis->count];
}

/* The settings of one combination. Failure is left in the arena. */
Source axes_source(Arena *arena, const Source *source, const Axes *axes, size_t combination);

/* Appends a config that gives the same sweep from any folder, with --set applied. */
void axes_freeze(Text *text, const Source *source, const Axes *axes);

#endif
