/* TransformerLens 4's TransformerBridge, which keeps the same weights as torch.nn.Linear layers:
 * under other names, transposed, with the heads side by side and rotary pairs adjacent. */
#ifndef HEADLIGHT_MODEL_BRIDGE_H
#define HEADLIGHT_MODEL_BRIDGE_H

#include "common/format/tensor_file.h"
#include "common/model/tensors.h"

bool bridge_knows(const char *their_name);

/* Each renames and reshapes one tensor, and leaves alone one that it does not know. */
bool bridge_from_ours(Arena *arena, StoredTensor *tensor, Error *err);
bool bridge_to_ours(Arena *arena, StoredTensor *tensor, size_t n_heads, Error *err);

/* Reorders the coordinates of queries and keys between our rotary pairs (j, j + d_head/2) and
 * adjacent ones (2j, 2j + 1). Every score stays the same. */
bool reorder_rotary_pairs(const Layout *layout, double *weights, bool to_adjacent, Error *err);

#endif
