#define _GNU_SOURCE      /* sched_getaffinity */
#define _DARWIN_C_SOURCE /* the counts of processors and pages */
#include "common/base/machine.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "common/base/text.h"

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

static size_t control_group_limit(void) {
    char line[32];
    FILE *file = fopen("/sys/fs/cgroup/memory.max", "r");
    if (!file) return SIZE_MAX;
    size_t limit = fgets(line, sizeof line, file) ? strtoull(line, NULL, 10) : 0;
    fclose(file);
    return limit ? limit : SIZE_MAX;
}

size_t machine_memory(void) {
    size_t bytes = control_group_limit();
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
