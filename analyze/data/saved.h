/* Tensors for --save that have a slice per row of the data. Short rows are padded with zeros. */
#ifndef HEADLIGHT_DATA_SAVED_H
#define HEADLIGHT_DATA_SAVED_H

#include "analyze/data/subject.h"
#include "analyze/linalg/matrix.h"

/* Refuses, before the work, `per_position` numbers at every position of the data if they cannot
 * fit. Then adds `tokens`, `targets` and `lengths`.  */
bool saved_begin(const Data *data, size_t per_position, Findings *out, Error *err);

/* [rows, positions, width]. */
Array *saved_by_position(const Data *data, const char *name, int width, Findings *out);

/* [rows, heads, positions, positions]. */
Array *saved_patterns(const Data *data, const char *name, int n_heads, Findings *out);

/* The place of one row in the first kind, and of one of its heads in the second. */
Matrix64 saved_row(const Array *array, int64_t row, int length);
Matrix64 saved_pattern(const Array *array, int64_t row, int head, int length);

#endif
