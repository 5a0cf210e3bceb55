/* Some rows to search on, and others to test what was found. */
#ifndef HEADLIGHT_DATA_SPLIT_H
#define HEADLIGHT_DATA_SPLIT_H

#include "analyze/data/subject.h"
#include "analyze/findings/thresholds.h"

/* Each part is its own reference. */
typedef struct {
    Subject search, test;
    Subject
        further; /* the search rows and, of a task, more after them: for a search that needs them */
} Split;

/* The search gets the last half of the rows, or `most` if that is fewer. A file may be sorted, so
 * its rows first go through a fixed shuffle. */
bool subject_split(Arena *arena, const Subject *subject, int64_t most, Split *split, Error *err);

/* Of a judgement on the test rows: the rows that a user must ask for, half of which go to the
 * search. */
static inline Shortfall too_few_test_rows(Judgement judgement) {
    return too_little_evidence((Judgement){judgement.evidence, 2 * judgement.rows_needed});
}

/* The same subject on its first rows. */
Subject subject_on_first(const Subject *subject, int64_t most_rows);

#endif
