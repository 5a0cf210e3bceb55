/* Included ahead of arena.c and file.c, through which all allocation and writing goes, to build
 * programs whose machine fails on request. The shipped programs have none of this. */
#ifndef HEADLIGHT_FAULTS_INJECT_H
#define HEADLIGHT_FAULTS_INJECT_H

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The environment says what happens:
 *   FAIL_ALLOCATION=N  the Nth allocation fails, counting from 1; with "N+", so do all later ones
 *   FAIL_DISK=N        the same for writes, fsyncs and renames, counted together
 *   TRACE_DISK=1       each of those is logged on standard error
 * On exit, a line on standard error gives the counts, and the blocks that were never freed. */
#define FAULT_REPORT "faults: "

void *faulty_calloc(size_t count, size_t size);
void faulty_free(void *block);
ssize_t faulty_write(int descriptor, const void *bytes, size_t size);
int faulty_fsync(int descriptor);
int faulty_rename(const char *from, const char *to);

#ifdef INJECT_FAULTS
#define calloc faulty_calloc
#define free faulty_free
#define write faulty_write
#define fsync faulty_fsync
#define rename faulty_rename
#endif

#endif
