/* headlight-train bench: times a config's training step, beside what the cores could do at best. */
#ifndef HEADLIGHT_COMMAND_BENCH_H
#define HEADLIGHT_COMMAND_BENCH_H

#include "common/base/arena.h"

/* `words` are those that follow the command's name. */
bool bench_command(Arena *arena, int n_words, char *const *words, Error *err);

#endif
