/* From model.mask, which is text, to each layer's Mask. */
#ifndef HEADLIGHT_MODEL_MASKS_H
#define HEADLIGHT_MODEL_MASKS_H

#include "common/base/arena.h"
#include "common/model/spec.h"
#include "common/rule/mask.h"

enum { MAX_MASKED_CONTEXT = 4096 }; /* a condition becomes a table of n_ctx squared */

/* Returns [n_layers], or NULL. Under these masks every destination sees some source, in a row of
 * any length. */
const Mask *masks_create(Arena *arena, const ModelSpec *spec, Error *err);

bool masks_see_future(const Mask *masks, int n_layers);

/* Returns [n_ctx]: whether a later token can reach each position's logits, through any of the
 * layers. NULL if the arena fails. */
const bool *masks_hear_future(Arena *arena, const Mask *masks, const ModelSpec *spec);

/* The w of a mask that is "s <= d and d - s < w", which is n_ctx if it is causal; or else 0. */
int mask_window(Mask mask, int n_ctx);

/* "bidirectional", or for a list "L0: causal; L1: s == d". */
const char *mask_describe(Arena *arena, const ModelSpec *spec);

#endif
