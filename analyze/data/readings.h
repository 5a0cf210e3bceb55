/* A file from elsewhere may leave its positions, mask or scale to a guess. A trained model has a
 * much lower loss under the right reading than under a wrong one, so data can expose the guess. */
#ifndef HEADLIGHT_DATA_READINGS_H
#define HEADLIGHT_DATA_READINGS_H

#include "analyze/data/subject.h"

/* Tries each of the checkpoint's alternatives on the first rows of the data, and sets
 * `better_reading` if one fits far better. The subject keeps the reading that it has. */
bool readings_compare(Arena *arena, Subject *subject, Error *err);

#endif
