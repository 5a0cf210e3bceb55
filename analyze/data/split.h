/* Some rows to search on, and others to test what was found. */
#ifndef HEADLIGHT_DATA_SPLIT_H
#define HEADLIGHT_DATA_SPLIT_H

#include "analyze/data/subject.h"

/* Each part is its own reference. */
typedef struct {
    Subject search, test;
    Subject
        further; /* the search rows and, of a task, more after them: for a search that needs them */
} Split;

/* The search gets the last half of the rows, or `most` if that is fewer. A file may be sorted, so
 * its rows first go through a fixed shuffle. */
bool subject_split(Arena *arena, const Subject *subject, int64_t most, Split *split, Error *err);

/* The same subject on its first rows. */
Subject subject_on_first(const Subject *subject, int64_t most_rows);

#endif
