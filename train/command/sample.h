/* headlight-train sample: shows a task's rows, or saves them as a data file. */
#ifndef HEADLIGHT_COMMAND_SAMPLE_H
#define HEADLIGHT_COMMAND_SAMPLE_H

#include "common/base/arena.h"

/* `words` are those that follow the command's name. */
bool sample_command(Arena *arena, int n_words, char *const *words, Error *err);

#endif
