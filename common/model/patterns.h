/* Choosing heads and weights by name. docs/config.md describes the patterns. */
#ifndef HEADLIGHT_MODEL_PATTERNS_H
#define HEADLIGHT_MODEL_PATTERNS_H

#include "common/base/key.h"
#include "common/model/tensors.h"

/* Whether a glob such as "L0H1", "L*H0" or "L1" (a layer's heads) names this head. Letter case
 * does not matter. */
bool head_matches(const char *pattern, int layer, int head);

/* The refusal of a pattern that names no head of the model. */
bool no_such_head(const ModelSpec *spec, const char *pattern, Error *err);

/* Sets chosen [n_portions] to whether any pattern matches. A pattern is a glob for a tensor's whole
 * name or for what follows one of its dots ("W_E", "blocks.0.*.W_[QK]"), or else heads with an
 * optional tensor ("L0H1", "L1H*.W_Q"). One that matches nothing is refused. */
bool portions_choose(const Layout *layout, StringList patterns, bool *chosen, Error *err);

#endif
