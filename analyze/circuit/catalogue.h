/* All the circuits that `circuits` examined, and their summary as findings. */
#ifndef HEADLIGHT_CIRCUIT_CATALOGUE_H
#define HEADLIGHT_CIRCUIT_CATALOGUE_H

#include "analyze/circuit/position_table.h"
#include "analyze/circuit/tables.h"

typedef struct {
    const Head *head;
    Examined qk, ov, W_QK, W_OV;
    Survey bias;             /* the sources that b_Q prefers */
    PositionTable positions; /* without its scores */
} HeadCircuits;

/* A later head reading an earlier one: qk with its keys composed, and the virtual head's ov. */
typedef struct {
    const HeadCircuits *reader;
    const Head *writer;
    Examined qk, ov;
} PairCircuits;

typedef struct {
    const char *name;
    Examined ov;
} GroupCircuits;

typedef struct {
    Examined direct;
    HeadCircuits *heads;
    PairCircuits *pairs;
    GroupCircuits *groups;
    int n_heads, n_pairs, n_groups;
} Catalogue;

/* Examines the direct path, the heads marked in `chosen` [total_heads], the largest of their
 * tables composed with earlier heads, and the sum over each list of heads in `sums`. */
bool catalogue_examine(const Tables *tables, const bool *chosen, StringList sums,
                       Catalogue *catalogue, Error *err);

/* Adds the tables `heads`, `composed` and `groups`, and their digests for the text rendering. */
void catalogue_describe(const Catalogue *catalogue, const Tables *tables);

/* Adds a sentence for each table whose rows peak alike. Where the subject has data, it checks the
 * position tables against the heads' attention. */
bool catalogue_conclude(const Catalogue *catalogue, const Tables *tables, const Subject *subject,
                        Error *err);

#endif
