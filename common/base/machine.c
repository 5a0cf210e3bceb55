#define _GNU_SOURCE      /* sched_getaffinity */
#define _DARWIN_C_SOURCE /* the counts of processors and pages, and ru_maxrss */
#include "common/base/machine.h"

#include <limits.h>
#include <math.h>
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

static const ControlGroups OWN_GROUPS = {"/proc/self/cgroup", "/sys/fs/cgroup"};

/* The first two numbers in a group's file. What is absent, "max" or -1 is not over 0. */
static void read_numbers(const char *folder, const char *name, double numbers[2]) {
    char path[3 * LONGEST_LINE], line[LONGEST_LINE], *rest;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "r");
    if (!file || !fgets(line, sizeof line, file)) *line = '\0';
    if (file) fclose(file);
    numbers[0] = strtod(line, &rest);
    numbers[1] = strtod(rest, NULL);
}

static double memory_limit(const char *folder, bool version_1) {
    double bytes[2];
    read_numbers(folder, version_1 ? "memory.limit_in_bytes" : "memory.max", bytes);
    return bytes[0];
}

/* A quota is microseconds of CPU time in each period. */
static double cpu_limit(const char *folder, bool version_1) {
    double quota[2], period[2];
    read_numbers(folder, version_1 ? "cpu.cfs_quota_us" : "cpu.max", quota);
    if (version_1) read_numbers(folder, "cpu.cfs_period_us", period);
    double length = version_1 ? period[0] : quota[1];
    return length > 0 ? quota[0] / length : 0;
}

/* Each line is "NUMBER:CONTROLLERS:GROUP", where version 2 lists no controllers. */
static void find_group(const char *membership, const char *controller, char group[LONGEST_LINE]) {
    char line[LONGEST_LINE], listed[LONGEST_LINE + 2];
    Phrase wanted = phrase_format(",%s,", controller);
    FILE *file = fopen(membership, "r");
    *group = '\0';
    while (file && fgets(line, sizeof line, file)) {
        const char *first = strchr(line, ':'), *second = first ? strchr(first + 1, ':') : NULL;
        if (!second) continue;
        snprintf(listed, sizeof listed, ",%.*s,", (int)(second - first - 1), first + 1);
        if (strstr(listed, wanted.text))
            snprintf(group, LONGEST_LINE, "%.*s", (int)strcspn(second + 1, "\n"), second + 1);
    }
    if (file) fclose(file);
}

/* Version 1 has a tree for each controller, in a folder of that name. A container sees its own
 * group as the top of the tree, so the walk goes on past folders that are not there. */
static double least_limit(ControlGroups groups, const char *controller,
                          double (*limit_of)(const char *folder, bool version_1)) {
    char group[LONGEST_LINE], folder[2 * LONGEST_LINE];
    double least = INFINITY;
    for (int version = 1; version <= 2; version++) {
        const char *tree = version == 1 ? controller : "";
        find_group(groups.membership, tree, group);
        for (char *slash = group; slash;) {
            snprintf(folder, sizeof folder, "%s/%s%s", groups.root, tree, group);
            double limit = limit_of(folder, version == 1);
            if (limit > 0 && limit < least) least = limit;
            slash = strrchr(group, '/');
            if (slash) *slash = '\0';
        }
    }
    return least;
}

size_t control_group_memory(ControlGroups groups) {
    double bytes = least_limit(groups, "memory", memory_limit);
    return bytes < (double)SIZE_MAX ? (size_t)bytes : SIZE_MAX;
}

int control_group_cores(ControlGroups groups) {
    return (int)fmin(ceil(least_limit(groups, "cpu", cpu_limit)), INT_MAX);
}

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
    long granted = slurm ? strtol(slurm, NULL, 10) : 0, quota = control_group_cores(OWN_GROUPS);
    if (granted > 0 && granted < cores) cores = granted;
    if (quota < cores) cores = quota;
    return cores < 1 ? 1 : (int)cores;
}

size_t machine_memory(void) {
    static atomic_size_t group_limit; /* read once: a sweep asks for each of its runs */
    if (!group_limit) group_limit = control_group_memory(OWN_GROUPS);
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
