#define _GNU_SOURCE      /* sched_getaffinity */
#define _DARWIN_C_SOURCE /* the counts of processors and pages, and ru_maxrss */
#include "common/base/machine.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "common/base/text.h"

enum { LONGEST_LINE = 1024 };

int machine_cores(void) {
    long cores = 1;
#ifdef _SC_NPROCESSORS_ONLN
    cores = sysconf(_SC_NPROCESSORS_ONLN);
#endif
#ifdef __linux__
    cpu_set_t mask;
    if (sched_getaffinity(0, sizeof mask, &mask) == 0) cores = CPU_COUNT(&mask);
#endif
    const char *slurm = getenv("SLURM_CPUS_PER_TASK");
    long granted = slurm ? strtol(slurm, NULL, 10) : 0;
    if (granted > 0 && granted < cores) cores = granted;
    return cores < 1 ? 1 : (int)cores;
}

/* Copies what follows `prefix` on the first line that starts with it, or else "". */
static void read_line_after(const char *path, const char *prefix, char rest[LONGEST_LINE]) {
    char line[LONGEST_LINE];
    FILE *file = fopen(path, "r");
    bool found = false;
    while (file && !found && fgets(line, sizeof line, file))
        found = strncmp(line, prefix, strlen(prefix)) == 0;
    if (file) fclose(file);
    const char *start = found ? line + strlen(prefix) : "";
    snprintf(rest, LONGEST_LINE, "%.*s", (int)strcspn(start, "\n"), start);
}

size_t control_group_limit(const char *membership, const char *root) {
    char group[LONGEST_LINE], number[LONGEST_LINE], path[2 * LONGEST_LINE];
    read_line_after(membership, "0::", group);
    for (size_t least = SIZE_MAX;;) {
        snprintf(path, sizeof path, "%s%s/memory.max", root, group);
        read_line_after(path, "", number);
        size_t limit = strtoull(number, NULL, 10); /* 0 for "max" */
        if (limit && limit < least) least = limit;
        char *slash = strrchr(group, '/');
        if (!slash) return least;
        *slash = '\0';
    }
}

size_t machine_memory(void) {
    static atomic_size_t group_limit; /* read once: a sweep asks for each of its runs */
    if (!group_limit) group_limit = control_group_limit("/proc/self/cgroup", "/sys/fs/cgroup");
    size_t bytes = group_limit;
#ifdef _SC_PHYS_PAGES
    size_t physical = size_mul((size_t)sysconf(_SC_PHYS_PAGES), (size_t)sysconf(_SC_PAGESIZE));
    if (physical < bytes) bytes = physical;
#endif
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < bytes) bytes = limit.rlim_cur;
    return bytes;
}

bool machine_fits(size_t bytes, const char *what, Error *err) {
    if (bytes == SIZE_MAX) return bad_input(err, "%s needs more memory than any machine has", what);
    size_t available = machine_memory();
    if (bytes <= available) return true;
    return bad_input(err, "%s needs %s of memory, and this machine has %s", what,
                     phrase_bytes((double)bytes).text, phrase_bytes((double)available).text);
}

double machine_peak_memory(bool of_children) {
    struct rusage usage = {0};
    getrusage(of_children ? RUSAGE_CHILDREN : RUSAGE_SELF, &usage);
#ifdef __APPLE__
    return (double)usage.ru_maxrss;
#else
    return 1024 * (double)usage.ru_maxrss;
#endif
}

void machine_prefer_large_pages(void *start, size_t bytes) {
#ifdef MADV_HUGEPAGE
    size_t skipped = (LARGE_PAGE - (uintptr_t)start % LARGE_PAGE) % LARGE_PAGE;
    if (bytes >= skipped + LARGE_PAGE)
        madvise((char *)start + skipped, (bytes - skipped) / LARGE_PAGE * LARGE_PAGE,
                MADV_HUGEPAGE);
#else
    (void)start, (void)bytes;
#endif
}

double machine_seconds(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
