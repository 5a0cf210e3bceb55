/* What the names in someone's own PyTorch module say of its parts. */
#ifndef HEADLIGHT_MODEL_MODULE_PARTS_H
#define HEADLIGHT_MODEL_MODULE_PARTS_H

#include "common/format/tensor_file.h"

/* As bits, since a name such as `out` leaves a choice. */
enum {
    PART_Q = 1 << 0,
    PART_K = 1 << 1,
    PART_V = 1 << 2,
    PART_QKV = 1 << 3,
    PART_O = 1 << 4,
    PART_TOKENS = 1 << 5,
    PART_POSITIONS = 1 << 6,
    PART_UNEMBEDDING = 1 << 7,
    PART_NORM = 1 << 8,
    PART_FINAL_NORM = 1 << 9,
};

/* A weight with its bias: a Linear, an Embedding or a norm; or a bare parameter. */
typedef struct {
    const StoredTensor *weight, *bias;
    bool is_layer;     /* it is not a bare parameter */
    unsigned roles;    /* that its name allows */
    const char *scope; /* the same for the parts of one attention layer: "blocks.0.attn." */
    int head;          /* in a list of heads, or -1 */
    bool taken;
} ModulePart;

/* Every tensor but the buffers is in one of the parts, which are in order of their names, with
 * numbers by their value. Returns the count; failure is left in the arena. */
size_t module_parts(Arena *arena, const TensorFile *file, ModulePart **parts);

/* Whether two names differ in nothing but their digits. */
bool alike_but_for_digits(const char *a, const char *b);

#endif
