/* What a probe is to read: a feature at every position of the data, which rows test it, and the
 * shuffle behind its control. */
#ifndef HEADLIGHT_MEASURE_PROBE_TARGET_H
#define HEADLIGHT_MEASURE_PROBE_TARGET_H

#include "analyze/data/row_loop.h"

typedef enum { READ_AUTO, READ_CATEGORY, READ_NUMBER } ReadAs;

/* The user's spellings, in the order of the enum and ending in NULL. */
extern const char *const READ_AS_CHOICES[];

/* Position i of row r is place r * max_length + i. */
typedef struct {
    Feature feature;
    int n_outputs;  /* its width; for a category, how many different ones occur */
    double *kinds;  /* of a category: [n_outputs], rising */
    double *values; /* [places, width]: NaN where it is undefined or the position does not count */
    bool *is_test;  /* [rows] */

    /* [places]: the same position of another row in the same half. The control reads its value. */
    size_t *shuffled;

    int64_t n_fit, n_test; /* positions */
    bool all_scored;       /* each of them has a target */
} ProbeTarget;

/* `name` is one of the data's features, `target`, `class`, or a rule of d and tok; NULL for the
 * data's first feature. */
bool probe_target(Arena *arena, const Subject *subject, const char *name, ReadAs as,
                  ProbeTarget *target, Error *err);

bool target_is_defined(const ProbeTarget *target, size_t place);

/* Writes what is to be predicted there, [n_outputs]: a category becomes one 1 among zeros. */
void target_outputs(const ProbeTarget *target, size_t place, double *outputs);

#endif
