/* A file's bytes without a copy of them: its pages come in as they are read, and are let go again,
 * so that going through a file of any size takes a few megabytes. */
#ifndef HEADLIGHT_BASE_MAPPING_H
#define HEADLIGHT_BASE_MAPPING_H

#include "common/base/file.h"

typedef struct {
    Bytes bytes; /* with no NUL after them */
    bool mapped; /* if not, they are in memory and are never let go */
    size_t recently_read;
} Mapping;

/* Maps a file for as long as `arena` lives. A pipe cannot be mapped, and is read into `scratch`. */
bool mapping_open(Arena *arena, Arena *scratch, const char *path, Mapping *mapping, Error *err);

/* Tells of `size` more bytes read; SIZE_MAX lets every page go now. All stay readable. */
void mapping_advance(Mapping *mapping, size_t size);

#endif
