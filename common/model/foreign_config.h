/* Which of the configs in and beside a file are its model's. */
#ifndef HEADLIGHT_MODEL_FOREIGN_CONFIG_H
#define HEADLIGHT_MODEL_FOREIGN_CONFIG_H

#include "common/format/tensor_file.h"
#include "common/format/torch.h"
#include "common/model/facts.h"

typedef struct {
    const char *source; /* for messages: "the file's \"cfg\"", or a path */
    const Value *value; /* a table, or a string that may be JSON */
    ConfigPlace place;
    bool is_file;  /* it lies beside the weights, and may be meant for others */
    bool is_named; /* as a config is; so if it is not read, that is worth saying */
    bool is_read;
} ForeignConfig;

typedef struct {
    ForeignConfig *items;
    size_t count, capacity;
} ForeignConfigs;

/* For a TorchQuery. */
bool foreign_config_has_key(const char *key);
bool foreign_config_is_name(const char *key);

/* Failure is left in the arena. */
void foreign_configs_add(Arena *arena, ForeignConfigs *configs, ForeignConfig config);

/* Adds to the facts what the model's configs say, and an assumption for each that is not read. A
 * config inside the model comes first, then those in its file, then one beside the file. Of equals,
 * those count that fit the tensors and the user's settings, and they may not disagree. */
bool foreign_configs_read(Arena *arena, ForeignConfigs *configs, const TensorFile *file,
                          Facts *facts, Error *err);

/* Once the model is known: refuses, by name, a setting that Headlight cannot honour. */
bool foreign_configs_check(const ForeignConfigs *configs, const ModelSpec *spec, Error *err);

#endif
