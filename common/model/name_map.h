/* Which of a file's tensors stands for each of ours: a user's --map, or a layout that was
 * recognised. A source is written as in Python: a tensor's name or `identity`, then perhaps a slice
 * of its first or second axis, then perhaps .T. docs/other-tools.md has the rules. */
#ifndef HEADLIGHT_MODEL_NAME_MAP_H
#define HEADLIGHT_MODEL_NAME_MAP_H

#include "common/format/tensor_file.h"
#include "common/model/facts.h"

typedef struct {
    const char *ours;   /* "blocks.0.attn.W_Q" */
    StringList sources; /* "layers.0.qkv.weight[0:64].T" */
    bool by_head;       /* there is a source for each head */
} MapEntry;

typedef struct {
    MapEntry *entries;
    size_t count, capacity;
    const Value *ignored; /* a list of the file's tensors that are no part of the model; or NULL */
} NameMap;

/* Failure is left in the arena. */
void name_map_add(Arena *arena, NameMap *map, MapEntry entry);

/* Reads a map's TOML, and adds its [model] to the facts. */
bool name_map_read(Arena *arena, const Value *root, Facts *facts, NameMap *map, Error *err);

/* Replaces the tensors that the map names by ours, and leaves the others as they are. */
bool name_map_apply(Arena *arena, const NameMap *map, Facts *facts, TensorFile *file, Error *err);

/* Appends a map for the user to fill in, with the entries that are known and the file's tensors. */
void name_map_write_form(Text *text, const NameMap *known, int n_layers, const TensorFile *file);

/* Appends an entry's sources as a TOML value. */
void map_entry_write(Text *text, const MapEntry *entry);

#endif
