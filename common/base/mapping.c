#define _DEFAULT_SOURCE /* madvise */
#define _DARWIN_C_SOURCE
#include "common/base/mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/machine.h"

enum { MOST_RESIDENT = 2 << 20 };

static bool map(Arena *arena, int descriptor, Mapping *mapping, Error *err) {
    struct stat status;
    if (fstat(descriptor, &status) != 0) return run_failed(err, "%s", strerror(errno));
    size_t size = (size_t)status.st_size;
    if (size == 0) return true;
    void *start = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (start == MAP_FAILED) return run_failed(err, "cannot map the file: %s", strerror(errno));
    *mapping = (Mapping){.bytes = {start, size}, .mapped = true};
    arena_own_mapping(arena, start, size);
    return arena_ok(arena, err);
}

bool mapping_open(Arena *arena, Arena *scratch, const char *path, Mapping *mapping, Error *err) {
    *mapping = (Mapping){.bytes = {"", 0}};
    if (!arena_ok(arena, err)) return false; /* the path may be a failed path_join */
    if (!path_is_file(path))
        return file_read(scratch, path, machine_memory() / 2, &mapping->bytes, err);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return bad_input(err, "%s: cannot open: %s", path, strerror(errno));
    bool ok = map(arena, descriptor, mapping, err);
    close(descriptor);
    return ok || error_in(err, "%s: ", path);
}

void mapping_advance(Mapping *mapping, size_t size) {
    mapping->recently_read = size_add(mapping->recently_read, size);
    if (!mapping->mapped || mapping->recently_read < MOST_RESIDENT) return;
    mapping->recently_read = 0;
    madvise((void *)mapping->bytes.data, mapping->bytes.size, MADV_DONTNEED);
}
