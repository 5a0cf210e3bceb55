/* Files from torch.save: a zip archive of a pickle and its tensors' storages. Nothing in them is
 * executed. The model may be a state dict or a whole module, alone or inside other things. */
#ifndef HEADLIGHT_FORMAT_TORCH_H
#define HEADLIGHT_FORMAT_TORCH_H

#include "common/base/file.h"
#include "common/format/tensor_file.h"
#include "common/format/value.h"

/* How the caller knows its model and its configs among whatever else was saved. Any may be NULL. */
typedef struct {
    bool (*marks_model)(const char *tensor_name);
    bool (*marks_config)(const char *key); /* one of its own keys */
    bool (*names_config)(const char *key); /* the key that it is saved under */
    /* Of a tensor that no state dict lists: a module's plain attribute, or one beside the model. */
    bool (*wants_loose)(const char *key);
} TorchQuery;

typedef enum {
    CONFIG_INSIDE, /* it is an attribute of the model, or of a part of it */
    CONFIG_BESIDE,
    CONFIG_OF_OTHER, /* it lies with another of the file's models, or is named after one */
} ConfigPlace;

typedef struct {
    const char *key;
    ConfigPlace place;
    /* A string as it is, or a table. In that, what is neither a scalar nor a list of them is an
     * empty array. */
    const Value *value;
} TorchConfig;

typedef struct {
    TensorFile file;   /* named as in a state dict; a tensor that was saved alone is named "" */
    const bool *loose; /* [file.n_tensors]: it is there by wants_loose */
    const char *key;   /* under which the model was saved; "" at the top */
    size_t n_models;   /* that were found */
    const TorchConfig *configs;
    size_t n_configs;
} TorchModel;

/* The tensors may point into `bytes`. The models are the sets of tensors that are marked, or if
 * none is, the largest. Of several, the outermost is taken; between equals, the one under a usual
 * key such as "model", and otherwise the file is refused. */
bool torch_parse(Arena *arena, Bytes bytes, const TorchQuery *query, TorchModel *model, Error *err);

#endif
