/* How often skip-trigrams occur in data. One occurs at a scored position that holds its destination
 * and has its output as the target, if its source stands anywhere before. */
#ifndef HEADLIGHT_CIRCUIT_OCCURRENCES_H
#define HEADLIGHT_CIRCUIT_OCCURRENCES_H

#include "analyze/data/data.h"

enum { SOURCE, DESTINATION, OUTPUT, TRIGRAM_PARTS };
enum { ANY_TOKEN = -1 };

typedef struct {
    int tokens[TRIGRAM_PARTS];
    int count, first_row;
} Occurrence;

typedef struct {
    Occurrence *slots; /* a hash table; a slot is free while its count is 0 */
    size_t n_slots, n_used;
    int n_rows;       /* that were counted: the first of the data's, if it is large */
    double positions; /* scored in those, and not first in their rows */
} Occurrences;

/* For data that has rows. */
bool occurrences_count(Arena *arena, const Data *data, int d_vocab, Occurrences *all, Error *err);

/* The output may be ANY_TOKEN, and then so may the source. The count is 0 if it never occurs. */
const Occurrence *occurrences_of(const Occurrences *all, int source, int destination, int output);

/* In a row where it occurs: the first position at which it does, and its source's latest before. */
void occurrence_locate(const Occurrence *found, const Sequence *row, int *source, int *destination);

#endif
