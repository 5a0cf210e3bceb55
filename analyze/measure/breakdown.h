/* Where an ablation's effect lies: in which classes or targets, and at which single predictions. */
#ifndef HEADLIGHT_MEASURE_BREAKDOWN_H
#define HEADLIGHT_MEASURE_BREAKDOWN_H

#include "analyze/measure/ablation.h"

typedef enum { GROUP_BY_NOTHING, GROUP_BY_CLASS, GROUP_BY_TARGET } GroupBy;

/* In the order of the enum, and ending in NULL. */
extern const char *const GROUP_BY_NAMES[];

/* These take an ablation of cuts alone, and its trials' `names`. */

/* Adds the table `breakdown`: each trial's effect on each class or target that is scored. */
bool breakdown_report(const Subject *subject, Ablation ablation, const char *const *names,
                      GroupBy by, Findings *out, Error *err);

/* Adds the table `contexts`: the predictions that each trial harms most, up to `most` of them. */
bool contexts_report(const Subject *subject, const Ablation *ablation, const char *const *names,
                     int most, Findings *out, Error *err);

#endif
