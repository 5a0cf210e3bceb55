/* What the tasks made of Markov chains share. */
#ifndef HEADLIGHT_TASK_CHAIN_H
#define HEADLIGHT_TASK_CHAIN_H

#include <stdbool.h>

enum { MAX_STATES = 128 };

/* to = from table, for a distribution [n] and a table [n, n]. Returns the sum of `to`. */
double chain_step(const double *from, const double *table, int n, double *to);

/* Sets stationary [n] to where the chain spends its time after a uniform start. Returns whether
 * that is the same from every start. `work` is scratch, [2, n, n]. */
bool chain_stationary(const double *table, int n, double *work, double *stationary);

#endif
