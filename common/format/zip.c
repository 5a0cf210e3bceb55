#include "common/format/zip.h"

#include <string.h>

#include "common/format/tensor_file.h"
#include "common/format/utf8.h"

/* The sizes of the records' fixed parts. */
enum { LOCAL = 30, CENTRAL = 46, END = 22, LOCATOR = 20, END64 = 56, LONGEST_COMMENT = 65535 };
enum { MAX_ENTRIES = 500000 };

static uint32_t crc_of(Bytes bytes, Mapping *file) {
    enum { PIECE = 1 << 20 };
    uint32_t table[256];
    for (uint32_t i = 0; i < 256; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++) table[i] = table[i] >> 1 ^ (table[i] & 1) * 0xedb88320U;
    }
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < bytes.size; i++) {
        crc = crc >> 8 ^ table[(crc ^ (unsigned char)bytes.data[i]) & 255];
        if (i % PIECE == PIECE - 1 && file) mapping_advance(file, PIECE);
    }
    return ~crc;
}

uint32_t zip_crc(Bytes bytes) {
    return crc_of(bytes, NULL);
}

static bool holds(Bytes bytes, uint64_t offset, uint64_t size) {
    return offset <= bytes.size && size <= bytes.size - offset;
}

/* NULL unless a whole record with that signature is there. */
static const char *record_at(Bytes bytes, uint64_t offset, size_t size, const char *signature) {
    bool there = holds(bytes, offset, size) && memcmp(bytes.data + offset, signature, 4) == 0;
    return there ? bytes.data + offset : NULL;
}

bool zip_recognise(Bytes bytes) {
    return record_at(bytes, 0, 4, "PK\3\4") != NULL;
}

static bool damaged(Error *err) {
    return bad_input(err, "the zip archive is truncated or damaged; copy it again");
}

static bool find_directory(Bytes bytes, uint64_t *offset, uint64_t *count) {
    for (size_t back = END; back <= bytes.size && back <= END + LONGEST_COMMENT; back++) {
        const char *end = record_at(bytes, bytes.size - back, END, "PK\5\6");
        if (!end) continue;
        const char *locator = record_at(bytes, bytes.size - back - LOCATOR, LOCATOR, "PK\6\7");
        if (locator) end = record_at(bytes, little_endian(locator + 8, 8), END64, "PK\6\6");
        if (!end) return false;
        *count = locator ? little_endian(end + 32, 8) : little_endian(end + 10, 2);
        *offset = locator ? little_endian(end + 48, 8) : little_endian(end + 16, 4);
        return true;
    }
    return false;
}

/* Numbers too large for 32 bits go on, in order, in the extra field with the tag 1. */
static void widen(const char *extra, size_t size, uint64_t numbers[3]) {
    for (size_t at = 0; at + 4 <= size; at += 4 + little_endian(extra + at + 2, 2)) {
        if (little_endian(extra + at, 2) != 1) continue;
        for (size_t i = 0, next = at + 4; i < 3 && next + 8 <= size; i++) {
            if (numbers[i] != UINT32_MAX) continue;
            numbers[i] = little_endian(extra + next, 8);
            next += 8;
        }
        return;
    }
}

/* Adds the directory's entry at `offset`, and moves past it. */
static bool add_entry(Arena *arena, Zip *zip, uint64_t *offset, Error *err) {
    const char *record = record_at(zip->bytes, *offset, CENTRAL, "PK\1\2");
    if (!record) return damaged(err);
    size_t name_size = little_endian(record + 28, 2), extra_size = little_endian(record + 30, 2);
    size_t size = CENTRAL + name_size + extra_size + little_endian(record + 32, 2);
    if (!holds(zip->bytes, *offset, size)) return damaged(err);
    *offset += size;

    uint64_t numbers[] = {little_endian(record + 24, 4), little_endian(record + 20, 4),
                          little_endian(record + 42, 4)};
    widen(record + CENTRAL + name_size, extra_size, numbers);
    const char *name = arena_copy(arena, record + CENTRAL, name_size);
    if (!name) return out_of_memory(err);
    if (!name_index_add(arena, &zip->index, name, strlen(name), zip->n_entries))
        return damaged(err);
    zip->entries[zip->n_entries++] = (ZipEntry){.name = name,
                                                .size = numbers[0],
                                                .offset = numbers[2],
                                                .crc = (uint32_t)little_endian(record + 16, 4),
                                                .compressed = little_endian(record + 10, 2) != 0};
    return arena_ok(arena, err);
}

bool zip_open(Arena *arena, Bytes bytes, Zip *zip, Error *err) {
    uint64_t offset, count;
    if (!find_directory(bytes, &offset, &count) || count > bytes.size / CENTRAL)
        return damaged(err);
    if (count > MAX_ENTRIES)
        return bad_input(err, "the archive has more than the limit of %d entries", MAX_ENTRIES);
    *zip = (Zip){.bytes = bytes, .entries = arena_new(arena, ZipEntry, count)};
    if (!zip->entries) return out_of_memory(err);
    for (uint64_t i = 0; i < count; i++)
        if (!add_entry(arena, zip, &offset, err)) return false;
    return true;
}

ZipEntry *zip_find(const Zip *zip, const char *name) {
    size_t number = name_index_find(&zip->index, name, strlen(name));
    return number == NAME_ABSENT ? NULL : &zip->entries[number];
}

bool zip_contents(Zip *zip, ZipEntry *entry, Bytes *contents, Error *err) {
    Phrase name = phrase_shown(entry->name);
    if (entry->compressed)
        return bad_input(err,
                         "the entry %s is compressed, which torch.save never does; load the "
                         "file in PyTorch and save it again",
                         name.text);
    const char *local = record_at(zip->bytes, entry->offset, LOCAL, "PK\3\4");
    if (!local) return damaged(err);
    uint64_t start =
        entry->offset + LOCAL + little_endian(local + 26, 2) + little_endian(local + 28, 2);
    if (!holds(zip->bytes, start, entry->size)) return damaged(err);
    *contents = (Bytes){zip->bytes.data + start, entry->size};
    if (entry->checked) return true;
    /* Only entries that overlap can add up to more than the archive. */
    if ((zip->checked_bytes += entry->size) > zip->bytes.size) return damaged(err);
    entry->checked = entry->crc == 0 || entry->crc == crc_of(*contents, zip->file);
    return entry->checked ||
           bad_input(err,
                     "the checksum of the entry %s does not match, so the file is damaged; "
                     "copy it again",
                     name.text);
}
