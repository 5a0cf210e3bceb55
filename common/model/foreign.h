/* Brings another tool's file to our tensor names and shapes, and reads its configs. */
#ifndef HEADLIGHT_MODEL_FOREIGN_H
#define HEADLIGHT_MODEL_FOREIGN_H

#include "common/model/checkpoint.h"
#include "common/model/foreign_config.h"
#include "common/model/name_map.h"

typedef struct {
    const char *path;   /* NULL for a file in memory, which has nothing beside it */
    const NameMap *map; /* the user's, or NULL */
    TensorFile file;
    ForeignConfigs configs;
} Foreign;

/* Each fills in `configs`, and the first also `file`, which the second finds there. */
bool foreign_from_torch(Arena *scratch, Bytes bytes, Facts *facts, Foreign *foreign, Error *err);
bool foreign_from_safetensors(Arena *scratch, Facts *facts, Foreign *foreign, Error *err);

/* Takes the tokens' names from an export's metadata, or from a tokenizer.json beside the file. */
bool foreign_names(Arena *scratch, const Foreign *foreign, Facts *facts, Checkpoint *checkpoint,
                   Error *err);

/* What a file that is neither seems to be, with the way out. NULL if we cannot tell. */
const char *foreign_other_format(Bytes bytes);

#endif
