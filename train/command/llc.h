/* headlight-train llc: local learning coefficients. */
#ifndef HEADLIGHT_COMMAND_LLC_H
#define HEADLIGHT_COMMAND_LLC_H

#include "common/base/arena.h"

bool llc_command(Arena *arena, int n_words, char *const *words, Error *err);

#endif
