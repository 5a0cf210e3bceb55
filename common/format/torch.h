/* Files from torch.save: a zip archive of a pickle and its tensors' storages. Nothing in them is
 * executed. The model may be a state dict or a whole module, alone or inside other things. */
#ifndef HEADLIGHT_FORMAT_TORCH_H
#define HEADLIGHT_FORMAT_TORCH_H

#include "common/base/file.h"
#include "common/format/tensor_file.h"
#include "common/format/value.h"

/* How the caller knows its model and its config among whatever else was saved. */
typedef struct {
    bool (*marks_model)(const char *tensor_name);
    bool (*marks_config)(const char *key);
} TorchQuery;

typedef struct {
    TensorFile file;     /* named as in a state dict; none if no model was found */
    const char *key;     /* under which the model was saved; "" at the top */
    size_t n_models;     /* that were found */
    const Value *config; /* a table, or NULL. What is not a scalar is an empty array. */
} TorchModel;

/* The tensors may point into `bytes`. Of several models, the outermost is taken; between equals,
 * the one under a usual key such as "model", and otherwise the file is refused. */
bool torch_parse(Arena *arena, Bytes bytes, const TorchQuery *query, TorchModel *model, Error *err);

#endif
