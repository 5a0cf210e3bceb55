/* One row of data, as tasks and files yield it and as both forward passes read it. */
#ifndef HEADLIGHT_DATA_SEQUENCE_H
#define HEADLIGHT_DATA_SEQUENCE_H

#include <stdint.h>

enum { UNSCORED = -100 };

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
} Sequence;

#endif
