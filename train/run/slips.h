/* Settings that are allowed, but that probably do not do what their author thinks. */
#ifndef HEADLIGHT_RUN_SLIPS_H
#define HEADLIGHT_RUN_SLIPS_H

#include "train/run/setup.h"

/* A bit for each kind, so that a sweep can gather its runs' slips and warn of each kind once. */
typedef unsigned Slips;

Slips slips_of(const Setup *setup);
void slips_warn(Slips slips);

/* What was assumed of init_from's file, if there is one. */
StringList assumptions_of(const Setup *setup);
void assumptions_print(StringList assumptions);

#endif
