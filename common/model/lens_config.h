/* TransformerLens's config, in both directions. */
#ifndef HEADLIGHT_MODEL_LENS_CONFIG_H
#define HEADLIGHT_MODEL_LENS_CONFIG_H

#include "common/model/facts.h"
#include "common/model/tensors.h"

/* Whether a table with this key is such a config, and not just any table of settings. */
bool lens_config_has_key(const char *key);

/* Adds what the config says to `facts`. `source` names it in messages. */
bool lens_config_read(const Value *config, const char *source, Facts *facts, Error *err);

/* The same for its sizes alone. */
bool lens_config_sizes(const Value *config, const char *source, Facts *facts, Error *err);

/* Once the model is known: refuses, by name, a setting that Headlight cannot honour. */
bool lens_config_check(const Value *config, const char *source, const ModelSpec *spec, Error *err);

/* The masks that the config has words for. */
typedef enum { LENS_CAUSAL, LENS_BIDIRECTIONAL, LENS_LOCAL, LENS_INEXPRESSIBLE } LensMask;

/* Local attention has one `window`, in some or all of the layers. */
LensMask lens_mask(const Layout *layout, int *window);

/* Appends a JSON object of the arguments that make this model, which must have learned,
 * shortformer or rotary positions, and a mask that can be expressed. */
void lens_config_write(Text *text, const Layout *layout, bool adjacent_pairs);

#endif
