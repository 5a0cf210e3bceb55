/* Files and paths. Every write of the programs goes through here. */
#ifndef HEADLIGHT_BASE_FILE_H
#define HEADLIGHT_BASE_FILE_H

#include <string.h>

#include "common/base/arena.h"

typedef struct {
    const char *data;
    size_t size;
} Bytes;

static inline Bytes bytes_of(const char *string) {
    return (Bytes){string, strlen(string)};
}

/* Reads a whole file or pipe, and puts a NUL after it. A file that is missing, unreadable or over
 * `limit` bytes is bad input. */
bool file_read(Arena *arena, const char *path, size_t limit, Bytes *bytes, Error *err);

/* The same for all of standard input. */
#define STANDARD_INPUT "standard input"
bool file_read_input(Arena *arena, size_t limit, Bytes *bytes, Error *err);

/* A command that writes a file under a name that the user chose. */
typedef struct {
    const char *name;                      /* "export" */
    bool (*made)(Arena *arena, Bytes old); /* whether these contents are of its own making */
} Author;

/* The one rule about what may be replaced: an empty file, or one that the same author made. It also
 * tries the place, so ask before the work. A run's or a sweep's folder is checked as a whole
 * instead, before its first file is written. */
bool file_check_writable(const char *path, const Author *author, Error *err);

/* A file being written under a temporary name, through any symbolic link. Write failures are
 * sticky, and are reported by writer_commit. End every opened writer with writer_commit or
 * writer_abandon. */
typedef struct {
    const char *path, *target, *temporary, *folder; /* the target is where the links end */
    int descriptor, failure;
} Writer;

bool writer_open(Arena *arena, const char *path, Writer *writer, Error *err);
void writer_put(Writer *writer, const void *bytes, size_t size);

/* Publishes by fsync and rename: after any failure or crash, `path` is the old file or the whole
 * new one. */
bool writer_commit(Writer *writer, Error *err);
void writer_abandon(Writer *writer);

/* All three steps at once. */
bool file_publish(const char *path, const void *bytes, size_t size, Error *err);

/* Adds to the end of a file that exists, without fsync: for a copy of what is safe elsewhere. */
bool file_append(const char *path, const void *bytes, size_t size, Error *err);

/* Gives a file or folder a new name, durably. */
bool path_rename(const char *from, const char *to, Error *err);

/* Removes what killed writers left in a folder. No other process may be writing there. */
bool folder_tidy(const char *path, Error *err);

/* Creates a folder and its missing parents. */
bool folder_create(const char *path, Error *err);

/* The names in a folder, sorted, without "." and "..". */
bool folder_list(Arena *arena, const char *path, const char ***names, size_t *count, Error *err);

bool path_exists(const char *path);
bool path_is_folder(const char *path);
bool path_is_file(const char *path); /* and not a pipe or a device */

/* A pipe or a device; also /dev/stdout and its like, even when the shell points them at a file. */
bool path_is_stream(const char *path);

/* `name` inside `folder`; an absolute name stands as it is. Like arena_format, "" on failure. */
const char *path_join(Arena *arena, const char *folder, const char *name);

/* The same place, named from the root. Like arena_format, "" on failure. */
const char *path_absolute(Arena *arena, const char *path);

/* What comes before and after the last slash. A bare name's folder is ".". */
const char *path_folder(Arena *arena, const char *path);
const char *path_name(const char *path);

/* Whatever the letter case. */
bool path_ends_in(const char *path, const char *ending);

#endif
