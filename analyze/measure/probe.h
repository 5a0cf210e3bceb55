/* Linear probes: least squares with an intercept from a site to a feature, fitted on half of the
 * rows and tested on the others. The control is the same for the feature shuffled between rows. */
#ifndef HEADLIGHT_MEASURE_PROBE_H
#define HEADLIGHT_MEASURE_PROBE_H

#include "analyze/linalg/least_squares.h"
#include "analyze/measure/probe_site.h"
#include "analyze/measure/probe_target.h"

/* A score is an accuracy for a category, and otherwise R^2 = 1 - sum |y - read|^2 / sum |y - mean
 * y|^2, over the positions tested. */
typedef struct {
    LinearFit fit;                 /* to the feature's outputs, and beside them to the control's */
    Estimate score, control, gain; /* the gain is the score less the control, row by row */
} Probe;

/* Whether it reads the feature. An R^2 below 0 is worse than the mean, even if the control is worse
 * still. `n_rows` counts the rows of both halves. */
Judgement probe_judge(const Probe *probe, int64_t n_rows);

/* Fills probes [sites.count]. */
bool probes_measure(Arena *arena, const Subject *subject, const ProbeTarget *target, Sites sites,
                    Probe *probes, Error *err);

/* What a probe reads from activations [length, width]: `read` is [length, 2 n_outputs]. */
void probe_read(const Probe *probe, const double *activations, int length, double *read);

#endif
