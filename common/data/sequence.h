/* One row of data, as tasks and files yield it and as both forward passes read it. */
#ifndef HEADLIGHT_DATA_SEQUENCE_H
#define HEADLIGHT_DATA_SEQUENCE_H

#include <stdbool.h>
#include <stdint.h>

#include "common/base/key.h"

enum { UNSCORED = -100 };
enum { MAX_CLASSES = 256, MAX_FEATURES = 256, MAX_FEATURE_WIDTH = 4096 };

/* Something known of each position, for a probe to look for: a number, a vector or a category. */
typedef struct {
    const char *name;
    int width;             /* numbers at each position */
    bool is_category;      /* its one number is whole, and only tells kinds apart */
    StringList categories; /* their names, if they have any */
} Feature;

typedef struct {
    const Feature *items;
    size_t count;
} FeatureList;

/* At each position the features lie side by side, so this is also where the next would start. */
static inline size_t features_width(FeatureList features) {
    size_t width = 0;
    for (size_t f = 0; f < features.count; f++) width += (size_t)features.items[f].width;
    return width;
}

/* The caller owns the arrays, each with room for n_ctx positions. The optional ones are filled
 * only where they are not NULL, so training does not pay for them. */
typedef struct {
    int length;       /* 1 .. n_ctx */
    int32_t *tokens;  /* [length] */
    int32_t *targets; /* [length]: what each position should predict, or UNSCORED */
    int64_t file_row; /* its number among the rows of its data file, from 0; -1 if it was drawn */

    uint8_t *classes;   /* optional [length]: an index into the task's class names */
    double *true_probs; /* optional [length, d_vocab_out]: p(target | the visible prefix) */
    double *references; /* optional [length, n_references]: each reference predictor's p(target) */
    double *features;   /* optional [length, features_width]: NaN where one is undefined */
    double *scratch;    /* optional: what the task needs to work those out */
} Sequence;

#endif
