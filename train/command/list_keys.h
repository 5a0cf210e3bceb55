/* headlight-train keys: the config's keys, from their tables. */
#ifndef HEADLIGHT_COMMAND_LIST_KEYS_H
#define HEADLIGHT_COMMAND_LIST_KEYS_H

#include "common/base/arena.h"

/* `words` are those that follow the command's name. */
bool keys_command(Arena *arena, int n_words, char *const *words, Error *err);

#endif
