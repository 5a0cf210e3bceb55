/* A pool of threads that share out the items of one loop at a time. */
#ifndef HEADLIGHT_BASE_POOL_H
#define HEADLIGHT_BASE_POOL_H

#include "common/base/arena.h"

enum { POOL_MAX_THREADS = 1024 };

typedef struct Pool Pool;

/* `thread` is below pool_threads(), and no two items run with the same one at once: use it to
 * pick scratch memory. Which thread gets which item varies, so no result may depend on it. */
typedef void PoolWork(void *context, int item, int thread);

/* The caller counts as one of `threads`. Destroy the pool before its arena is freed. */
Pool *pool_create(Arena *arena, int threads, Error *err);
void pool_destroy(Pool *pool);

/* A NULL pool is valid everywhere, and means the calling thread alone. */
int pool_threads(const Pool *pool);

/* Runs items 0 .. n_items - 1, starting them in that order, and returns when all are done.
 * Work must not call pool_run on the same pool. */
void pool_run(Pool *pool, int n_items, PoolWork *work, void *context);

/* The same, but the caller, thread 0, takes items 0, 1, 2 ... while the others take theirs from the
 * far end. So loops over the same data mostly find it in the cache that last held it. */
void pool_split(Pool *pool, int n_items, PoolWork *work, void *context);

#endif
