/* A head's pattern has detail that the predictions ignore, and slight errors that they do not. So
 * rules that were fitted to patterns are then shortened and tuned by what the model predicts on
 * them: see cost.h. */
#ifndef HEADLIGHT_RULES_REFINE_H
#define HEADLIGHT_RULES_REFINE_H

#include "analyze/rules/formula.h"
#include "analyze/rules/sample.h"

/* Changes formulas[total_heads] of the heads marked in `fitted`; the others keep their own
 * attention. What saves less than `negligible` nats goes. Leaves the weights rounded. */
bool formulas_refine(const Subject *subject, const Sample *samples, const bool *fitted,
                     double negligible, Formula *formulas, Error *err);

#endif
