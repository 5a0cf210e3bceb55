/* Which terms might bring a rule's attention q nearer to the head's own, p. The gains are rough,
 * and only make a shortlist: a fit then decides. */
#ifndef HEADLIGHT_RULES_CANDIDATES_H
#define HEADLIGHT_RULES_CANDIDATES_H

#include "analyze/rules/formula.h"
#include "analyze/rules/sample.h"

enum { SHORTLIST = 10 };

/* The quantities' values on one sample. */
typedef struct Candidates Candidates;

/* wp [n_cells] is p times its destination's weight, and must last. NULL if the arena fails. */
Candidates *candidates_new(Arena *arena, const Sample *sample, const double *wp,
                           Quantities quantities);

/* wq is the same of q, and `most` the divergence that is left to gain. Returns how many terms, with
 * no weights yet, it put in shortlist[SHORTLIST]. */
int candidates_shortlist(Candidates *all, const double *wq, double most, RuleTerm *shortlist);

#endif
