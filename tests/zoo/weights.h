/* The zoo's own tables of the weights, multiplied out whole from docs/circuits.md. */
#ifndef HEADLIGHT_ZOO_WEIGHTS_H
#define HEADLIGHT_ZOO_WEIGHTS_H

#include "tests/zoo/witness.h"

/* The input token that an output is, or -1. */
int token_of_output(const Model *model, int output);
int count_shared_tokens(const Model *model);

double copying_of(const Model *model, int head);
double composition_of(const Model *model, int early, int late, int into);

/* The share of the rows that peak at their own token, in a head's qk through an earlier head. */
double composed_diagonal(const Model *model, int early, int late);

/* The share of the rows of its position table that peak `lag` back. */
double position_peaks(const Model *model, int head, int lag);

/* The first layer in an average context of the witness's rows, or of none. */
typedef struct Context Context;
const Context *average_context(const Witness *w);

/* Fills changes[d_vocab_out] with what one source adds to each output's probability. */
void trigram_changes(const Context *context, int source, int destination, double *changes);

#endif
