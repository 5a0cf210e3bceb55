/* Fits a rule to a head's own attention p, by the weighted KL divergence of the rule's, q, from it.
 */
#ifndef HEADLIGHT_RULES_FIT_H
#define HEADLIGHT_RULES_FIT_H

#include "analyze/rules/formula.h"
#include "analyze/rules/sample.h"

/* Adds terms greedily, up to `most_terms`, and then gives each a chance to be replaced. The formula
 * points into the quantities. */
bool formula_fit(const Sample *sample, Quantities quantities, int most_terms, Formula *formula,
                 Error *err);

/* Fits the weights alone, starting from those that it has. */
bool formula_refit(const Sample *sample, Formula *formula, Error *err);

#endif
