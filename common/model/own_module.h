/* Someone's own PyTorch module, in one of the usual layouts: nn.MultiheadAttention, a fused QKV
 * Linear, three Linears, or Linears for each head. */
#ifndef HEADLIGHT_MODEL_OWN_MODULE_H
#define HEADLIGHT_MODEL_OWN_MODULE_H

#include "common/model/name_map.h"

/* Makes the map, and records it among the assumptions. If anything is in doubt, the refusal says
 * what, and holds a map to fill in. */
bool own_module_map(Arena *arena, const TensorFile *file, Facts *facts, NameMap *map, Error *err);

#endif
