/* Every edge's share of what resampling them all costs, by integrated gradients (EAP-IG: Hanna et
 * al. 2024), for the price of a few passes. All edges but the positions' are cut together by a
 * share m, which goes from 0 to 1:
 *
 *     score[writer, reader] = integral over m of (stand-in - writer's output) . d cost / d input
 *
 * where the input is that reader's alone. The gradient at m = 0 would not do, since it vanishes
 * where attention is saturated. The scores add up to the whole cost, as the steps grow finer. */
#ifndef HEADLIGHT_MEASURE_ATTRIBUTION_H
#define HEADLIGHT_MEASURE_ATTRIBUTION_H

#include "analyze/measure/ablation.h"

/* Fills scores[edge_set_size], by the midpoint rule. The positions' edges get 0. */
bool attribute_edges(const Subject *subject, Criterion criterion, int n_steps, double *scores,
                     Error *err);

#endif
