/* What a run's curves show, as findings and in sentences. */
#ifndef HEADLIGHT_HISTORY_CURVE_FINDINGS_H
#define HEADLIGHT_HISTORY_CURVE_FINDINGS_H

#include "analyze/history/formation.h"
#include "analyze/history/reading.h"

void add_transitions(const Transitions *found, const TransitionRule *rule, Findings *out);

/* With no milestone (NULL), `formation_step` is undefined and nothing is said. */
void add_formation(const Milestone *milestone, const Formation *formation, Findings *out);

#endif
