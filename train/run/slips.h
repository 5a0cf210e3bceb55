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

/* Adds the warnings about the run's data files to a list, which has each once. */
void slips_add_data(Arena *arena, const Setup *setup, StringList *warnings);

#endif
