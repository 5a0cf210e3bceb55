/* What this process may use of the machine. */
#ifndef HEADLIGHT_BASE_MACHINE_H
#define HEADLIGHT_BASE_MACHINE_H

#include <stddef.h>

#include "common/base/error.h"

/* The cores in the affinity mask, capped by SLURM_CPUS_PER_TASK and a CPU quota. At least 1. */
int machine_cores(void);

/* Physical memory in bytes, capped by the address-space and control-group limits. */
size_t machine_memory(void);

/* Linux's control groups, of version 1 or 2: the file that names a process's, and their folder. */
typedef struct {
    const char *membership, *root;
} ControlGroups;

/* The least limit of its groups and of those above them, since Slurm limits a job and runs it in a
 * group within. A quota is rounded up to whole cores. SIZE_MAX or INT_MAX if there is none. */
size_t control_group_memory(ControlGroups groups);
int control_group_cores(ControlGroups groups);

/* Refuses, as bad input, work that needs more memory than machine_memory. `what` starts the
 * message. */
bool machine_fits(size_t bytes, const char *what, Error *err);

/* The most bytes that this process has held at once, or the largest of its finished children. */
double machine_peak_memory(bool of_children);

/* Asks for large pages behind memory that is used all over, again and again. Only a hint. */
enum { LARGE_PAGE = 2 << 20 };
void machine_prefer_large_pages(void *start, size_t bytes);

/* Seconds on a clock that only goes forward. */
double machine_seconds(void);

#endif
