#define _DARWIN_C_SOURCE /* F_FULLFSYNC */
#include "common/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/machine.h"
#include "common/base/text.h"

/* No file of a user's ends so, and folder_tidy removes those that do. */
#define TEMPORARY ".headlight-tmp"

static bool too_large(size_t limit, Error *err) {
    return bad_input(err, "the file is larger than the limit of %s",
                     phrase_bytes((double)limit).text);
}

static bool read_all(Arena *arena, int descriptor, size_t limit, Bytes *bytes, Error *err) {
    struct stat status;
    if (fstat(descriptor, &status) != 0) return run_failed(err, "%s", strerror(errno));
    if (S_ISDIR(status.st_mode)) return bad_input(err, "this is a folder, not a file");
    if ((size_t)status.st_size > limit) return too_large(limit, err);
    /* One byte for the NUL, and one so that the read that finds the end needs no more room. */
    size_t size = 0, capacity = (size_t)status.st_size + 2;
    char *data = arena_new(arena, char, capacity);
    for (;;) {
        data = arena_grow(arena, data, size + 1, &capacity, 1);
        if (!data) return out_of_memory(err);
        size_t room = capacity - size - 1;
        ssize_t got = read(descriptor, data + size, room < INT32_MAX ? room : INT32_MAX);
        if (got == 0) break;
        if (got < 0 && errno != EINTR) return run_failed(err, "cannot read: %s", strerror(errno));
        if (got > 0) size += (size_t)got;
        if (size > limit) return too_large(limit, err);
    }
    *bytes = (Bytes){data, size};
    return true;
}

bool file_read(Arena *arena, const char *path, size_t limit, Bytes *bytes, Error *err) {
    if (!arena_ok(arena, err)) return false; /* the path may be a failed path_join */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return bad_input(err, "%s: cannot open: %s", path, strerror(errno));
    bool ok = read_all(arena, descriptor, limit, bytes, err);
    close(descriptor);
    return ok || error_in(err, "%s: ", path);
}

bool file_read_input(Arena *arena, size_t limit, Bytes *bytes, Error *err) {
    return read_all(arena, STDIN_FILENO, limit, bytes, err) || error_in(err, STANDARD_INPUT ": ");
}

static bool cannot_write(const char *path, int failure, Error *err) {
    return run_failed(err, "%s: cannot write: %s", path, strerror(failure));
}

/* Where a chain of symbolic links ends, even if nothing is there yet; NULL if it never does. */
static const char *follow_links(Arena *arena, const char *path) {
    enum { MOST_LINKS = 40 };
    char target[PATH_MAX];
    for (int links = 0; links < MOST_LINKS; links++) {
        ssize_t size = path_is_stream(path) ? -1 : readlink(path, target, sizeof target - 1);
        if (size < 0) return path;
        target[size] = '\0';
        path = path_join(arena, path_folder(arena, path), target);
    }
    return NULL;
}

/* A rename would replace a link, or a stream such as /dev/null. So it is aimed at the link's
 * target, and a stream is written in place. */
bool writer_open(Arena *arena, const char *path, Writer *writer, Error *err) {
    const char *target = follow_links(arena, path);
    if (!target) return cannot_write(path, ELOOP, err);
    *writer = (Writer){
        .path = path, .target = target, .folder = path_folder(arena, target), .descriptor = -1};
    if (!path_is_stream(target))
        writer->temporary = arena_format(arena, "%s/.%s.%ld" TEMPORARY, writer->folder,
                                         path_name(target), (long)getpid());
    if (!arena_ok(arena, err)) return false;
    writer->descriptor = open(writer->temporary ? writer->temporary : target,
                              O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return writer->descriptor >= 0 || cannot_write(path, errno, err);
}

void writer_put(Writer *writer, const void *bytes, size_t size) {
    for (size_t done = 0; done < size && !writer->failure;) {
        size_t left = size - done < INT32_MAX ? size - done : INT32_MAX;
        ssize_t wrote = write(writer->descriptor, (const char *)bytes + done, left);
        if (wrote >= 0)
            done += (size_t)wrote;
        else if (errno != EINTR)
            writer->failure = errno;
    }
}

/* On macOS fsync leaves the bytes in the drive's cache. Not every file system can do better. */
static int sync_descriptor(int descriptor) {
#ifdef F_FULLFSYNC
    if (fcntl(descriptor, F_FULLFSYNC) != -1) return 0;
#endif
    return fsync(descriptor);
}

/* Makes a rename survive a power cut. Returns an errno, or 0. Some file systems cannot do it. */
static int sync_folder(const char *path) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return errno == EACCES ? 0 : errno;
    int failure = sync_descriptor(descriptor) == 0 || errno == EINVAL ? 0 : errno;
    close(descriptor);
    return failure;
}

bool writer_commit(Writer *writer, Error *err) {
    int failure = writer->failure;
    if (!failure && writer->temporary && sync_descriptor(writer->descriptor) != 0) failure = errno;
    if (close(writer->descriptor) != 0 && !failure) failure = errno;
    writer->descriptor = -1;
    if (!failure && writer->temporary)
        failure =
            rename(writer->temporary, writer->target) == 0 ? sync_folder(writer->folder) : errno;
    if (!failure) return true;
    writer_abandon(writer);
    return cannot_write(writer->path, failure, err);
}

void writer_abandon(Writer *writer) {
    if (writer->descriptor >= 0) close(writer->descriptor);
    writer->descriptor = -1;
    if (writer->temporary) unlink(writer->temporary);
}

bool file_publish(const char *path, const void *bytes, size_t size, Error *err) {
    Arena scratch = {0};
    Writer writer;
    bool ok = writer_open(&scratch, path, &writer, err);
    if (ok) writer_put(&writer, bytes, size);
    ok = ok && writer_commit(&writer, err);
    arena_free(&scratch);
    return ok;
}

static bool check_author(Arena *arena, const char *path, const Author *author, Error *err) {
    Bytes old;
    bool readable = file_read(arena, path, machine_memory(), &old, err);
    if (!readable && err->status != STATUS_BAD_INPUT) return false;
    bool replaceable = readable && (old.size == 0 || author->made(arena, old));
    return arena_ok(arena, err) &&
           (replaceable ||
            bad_input(err,
                      "%s exists and is not from an earlier %s; move it, or choose another name",
                      path, author->name));
}

bool file_check_writable(const char *path, const Author *author, Error *err) {
    if (path_is_folder(path) || path_is_stream(path))
        return bad_input(err, "%s is a %s; give a file's name", path,
                         path_is_folder(path) ? "folder" : "pipe or a device");
    Arena scratch = {0};
    Writer trial;
    bool ok = (!path_exists(path) || check_author(&scratch, path, author, err)) &&
              writer_open(&scratch, path, &trial, err);
    if (ok) writer_abandon(&trial);
    arena_free(&scratch);
    return ok;
}

bool file_append(const char *path, const void *bytes, size_t size, Error *err) {
    Writer writer = {.path = path, .descriptor = open(path, O_WRONLY | O_APPEND | O_CLOEXEC)};
    if (writer.descriptor < 0) return cannot_write(path, errno, err);
    writer_put(&writer, bytes, size);
    return writer_commit(&writer, err);
}

bool path_rename(const char *from, const char *to, Error *err) {
    Arena scratch = {0};
    const char *folder = path_folder(&scratch, to);
    bool ok = arena_ok(&scratch, err);
    int failure = !ok ? 0 : rename(from, to) == 0 ? sync_folder(folder) : errno;
    arena_free(&scratch);
    return failure ? run_failed(err, "%s: cannot rename to %s: %s", from, to, strerror(failure))
                   : ok;
}

bool folder_tidy(const char *path, Error *err) {
    Arena scratch = {0};
    const char **names = NULL;
    size_t count = 0;
    bool ok = folder_list(&scratch, path, &names, &count, err);
    for (size_t i = 0; ok && i < count; i++)
        if (fnmatch(".*" TEMPORARY, names[i], 0) == 0) unlink(path_join(&scratch, path, names[i]));
    ok = ok && arena_ok(&scratch, err);
    arena_free(&scratch);
    return ok;
}

bool folder_create(const char *path, Error *err) {
    if (path_is_folder(path)) return true;
    Arena scratch = {0};
    const char *parent = path_folder(&scratch, path);
    bool ok = arena_ok(&scratch, err) && (path_exists(parent) || folder_create(parent, err));
    if (ok) {
        int failure = mkdir(path, 0777) == 0 ? sync_folder(parent) : errno;
        if (failure && !(failure == EEXIST && path_is_folder(path)))
            ok = run_failed(err, "%s: cannot create the folder: %s", path, strerror(failure));
    }
    arena_free(&scratch);
    return ok;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool folder_list(Arena *arena, const char *path, const char ***names, size_t *count, Error *err) {
    if (!arena_ok(arena, err)) return false;
    DIR *folder = opendir(path);
    if (!folder) return bad_input(err, "%s: cannot list the folder: %s", path, strerror(errno));
    const char **list = NULL;
    size_t n = 0, capacity = 0;
    for (const struct dirent *entry; errno = 0, (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
        if (!(list = arena_grow(arena, list, n, &capacity, sizeof *list))) break;
        list[n++] = arena_format(arena, "%s", entry->d_name);
    }
    int failure = errno;
    closedir(folder);
    if (!arena_ok(arena, err)) return false;
    if (failure) return run_failed(err, "%s: cannot list the folder: %s", path, strerror(failure));
    if (list) qsort(list, n, sizeof *list, compare_names);
    *names = list;
    *count = n;
    return true;
}
