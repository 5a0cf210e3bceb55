#include "tests/faults/inject.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/stat.h>

static atomic_long allocations, disk_calls, failures, live_blocks;

static bool fails(atomic_long *calls, const char *variable) {
    long call = ++*calls;
    const char *setting = getenv(variable);
    if (!setting) return false;
    char *end;
    long nth = strtol(setting, &end, 10);
    bool failing = call == nth || (call > nth && *end == '+');
    failures += failing;
    return failing;
}

static bool disk_fails(const char *call, const char *object, int cause) {
    if (getenv("TRACE_DISK")) fprintf(stderr, "%s %s\n", call, object);
    if (!fails(&disk_calls, "FAIL_DISK")) return false;
    errno = cause;
    return true;
}

void *faulty_calloc(size_t count, size_t size) {
    void *block = fails(&allocations, "FAIL_ALLOCATION") ? NULL : calloc(count, size);
    live_blocks += block != NULL;
    return block;
}

void faulty_free(void *block) {
    live_blocks -= block != NULL;
    free(block);
}

/* A disk that fills takes part of the write. */
ssize_t faulty_write(int descriptor, const void *bytes, size_t size) {
    if (!disk_fails("write", "file", ENOSPC)) return write(descriptor, bytes, size);
    errno = write(descriptor, bytes, size / 2) < 0 ? errno : ENOSPC;
    return -1;
}

/* Nothing is really synced: these tests cannot see the difference, and run thousands of times. */
int faulty_fsync(int descriptor) {
    struct stat status;
    bool folder = fstat(descriptor, &status) == 0 && S_ISDIR(status.st_mode);
    return disk_fails("fsync", folder ? "folder" : "file", EIO) ? -1 : 0;
}

int faulty_rename(const char *from, const char *to) {
    return disk_fails("rename", to, EIO) ? -1 : rename(from, to);
}

__attribute__((destructor)) static void report(void) {
    fprintf(stderr, FAULT_REPORT "allocations %ld disk %ld failed %ld leaked %ld\n",
            (long)allocations, (long)disk_calls, (long)failures, (long)live_blocks);
}
