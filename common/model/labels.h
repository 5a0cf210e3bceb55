/* The metadata of our own weights files, in both directions. */
#ifndef HEADLIGHT_MODEL_LABELS_H
#define HEADLIGHT_MODEL_LABELS_H

#include "common/format/tensor_file.h"
#include "common/model/checkpoint.h"
#include "common/model/facts.h"

/* The key in an export's metadata that keeps Checkpoint.from_tokenizer. */
#define FROM_TOKENIZER "from_tokenizer"

/* Sets the file's metadata. */
bool labels_write(Arena *arena, const ModelSpec *spec, const CheckpointLabels *labels,
                  TensorFile *file, Error *err);

/* Adds the model's settings to `facts`. The labels live in facts->arena, and do not point into
 * `file`. */
bool labels_read(Arena *scratch, const TensorFile *file, Facts *facts, CheckpointLabels *labels,
                 Error *err);

/* The names alone, which an export has too. */
bool labels_read_names(Arena *scratch, const TensorFile *file, Facts *facts,
                       CheckpointLabels *labels, Error *err);

/* NULL without names. Past the JSON reader's limit they are left out, and tokens go by id. */
const char *labels_names_json(Arena *arena, const char *const *names, int count);

#endif
