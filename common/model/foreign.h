/* Brings another tool's file to our tensor names and shapes, and reads any config in it. */
#ifndef HEADLIGHT_MODEL_FOREIGN_H
#define HEADLIGHT_MODEL_FOREIGN_H

#include "common/format/tensor_file.h"
#include "common/model/facts.h"

/* Each sets `config` to TransformerLens's config, or to NULL if the file has none. */
bool foreign_from_torch(Arena *scratch, Bytes bytes, Facts *facts, TensorFile *file,
                        const Value **config, Error *err);
bool foreign_from_safetensors(Arena *scratch, Facts *facts, TensorFile *file, const Value **config,
                              Error *err);

/* What a file that is neither seems to be, with the way out. NULL if we cannot tell. */
const char *foreign_other_format(Bytes bytes);

#endif
