/* The lock on a run folder. The kernel holds it, so a dead process blocks nothing. It keeps other
 * processes out, not other threads. */
#ifndef HEADLIGHT_RUN_LOCK_H
#define HEADLIGHT_RUN_LOCK_H

#include "common/base/arena.h"

typedef enum {
    LOCK_NONE,
    LOCK_HELD,
    LOCK_BUSY,        /* another process has it */
    LOCK_UNSUPPORTED, /* the file system has no locks */
} LockState;

typedef struct {
    LockState state;
    int descriptor;
} Lock;

/* Does not wait. Follow it with lock_release, whatever came of it. */
bool lock_take(Arena *arena, const char *folder, Lock *lock, Error *err);
void lock_release(Lock *lock);

/* Whether another process holds it. Asking would release this process's own lock on that folder. */
bool lock_is_taken(Arena *arena, const char *folder);

#endif
