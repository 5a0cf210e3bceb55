/* Reads the uncompressed entries of a zip archive in memory: torch.save's, or np.savez's. */
#ifndef HEADLIGHT_FORMAT_ZIP_H
#define HEADLIGHT_FORMAT_ZIP_H

#include "common/base/mapping.h"
#include "common/format/name_index.h"

typedef struct {
    const char *name;
    uint64_t size, offset; /* the offset of its local header */
    uint32_t crc;
    bool compressed, checked;
} ZipEntry;

typedef struct {
    Bytes bytes;
    ZipEntry *entries;
    size_t n_entries;
    NameIndex index;
    size_t checked_bytes;
    Mapping *file; /* of the bytes, for the caller to set if checksums are to let its pages go */
} Zip;

bool zip_recognise(Bytes bytes);
bool zip_open(Arena *arena, Bytes bytes, Zip *zip, Error *err);

/* NULL if there is none of that name. */
ZipEntry *zip_find(const Zip *zip, const char *name);

/* Points at an entry's bytes, and checks its CRC unless the writer left that as 0. */
bool zip_contents(Zip *zip, ZipEntry *entry, Bytes *contents, Error *err);

uint32_t zip_crc(Bytes bytes);

#endif
