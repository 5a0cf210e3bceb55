/* Clamps, as a config and a weights file list them:
 *
 *     [{heads = "L0H0", pattern = "s == d - 1"}, {heads = "L1H1", silence = true}] */
#ifndef HEADLIGHT_MODEL_CLAMP_H
#define HEADLIGHT_MODEL_CLAMP_H

#include "common/format/json.h"
#include "common/model/spec.h"
#include "common/rule/rule.h"

/* Sets spec->clamps. Where two entries name a head, the later wins. rule_pattern cannot fail on a
 * rule that this accepts. `token_names` may be NULL. */
bool clamps_read(Arena *arena, const Value *list, const char *const *token_names, ModelSpec *spec,
                 Error *err);

/* Writes the list, with an entry for each clamped head and ids for tokens. */
void clamps_write_json(JsonWriter *json, const char *key, const ModelSpec *spec);

/* "L0H0 attends by s == d - 1; L1H1 is silent", or "" for none. Equal clamps give equal text. */
const char *clamps_describe(Arena *arena, const ModelSpec *spec);

#endif
