/* A loop ends when its items are done, not when every thread has seen it. A thread that the system
 * has put aside therefore holds nobody up, and more threads than cores do little harm. */
#include "common/base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "common/base/machine.h"

/* The loops of a training step follow each other within microseconds, sooner than a sleeping
 * thread wakes. So a thread spins, then offers its core to others, and only then sleeps. */
enum { SPINS = 2000, YIELDS = 2000 };

typedef struct {
    Pool *pool;
    pthread_t handle;
    int index;
} Worker;

struct Pool {
    Worker *workers;
    int n_workers, spins;
    PoolWork *work;
    void *context;
    int n_items;
    bool from_both_ends;
    atomic_int taken_from_back;
    atomic_int unclaimed, unfinished, sleepers;
    atomic_bool closing;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
};

static bool has_work(Pool *pool) {
    return pool->unclaimed > 0 || pool->closing;
}

static bool has_finished(Pool *pool) {
    return pool->unfinished == 0;
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
}

static void wait_until(Pool *pool, bool (*ready)(Pool *)) {
    for (int i = 0; i < pool->spins + YIELDS; i++) {
        if (ready(pool)) return;
        if (i < pool->spins)
            relax();
        else
            sched_yield();
    }
    pthread_mutex_lock(&pool->mutex);
    pool->sleepers++;
    while (!ready(pool)) pthread_cond_wait(&pool->changed, &pool->mutex);
    pool->sleepers--;
    pthread_mutex_unlock(&pool->mutex);
}

static void wake_sleepers(Pool *pool) {
    if (pool->sleepers == 0) return;
    pthread_mutex_lock(&pool->mutex);
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->mutex);
}

/* The loop's fields are read only while holding one of its items, when they cannot change. */
static void run_items(Pool *pool, int thread) {
    for (int left = pool->unclaimed, front = 0; left > 0;) {
        if (!atomic_compare_exchange_weak(&pool->unclaimed, &left, left - 1)) continue;
        int item = pool->n_items - left;
        if (pool->from_both_ends)
            item = thread == 0 ? front++ : pool->n_items - ++pool->taken_from_back;
        pool->work(pool->context, item, thread);
        if (--pool->unfinished == 0 && thread != 0) wake_sleepers(pool);
        left = pool->unclaimed;
    }
}

static void *worker_main(void *argument) {
    const Worker *worker = argument;
    while (!worker->pool->closing) {
        run_items(worker->pool, worker->index);
        wait_until(worker->pool, has_work);
    }
    return NULL;
}

/* Workers block signals, so that handlers run on the program's own threads. */
static int start_workers(Pool *pool, int count) {
    /* Task generators keep scratch on the stack, and some systems give a thread very little. */
    pthread_attr_t attributes;
    int failure = pthread_attr_init(&attributes);
    if (failure) return failure;
    failure = pthread_attr_setstacksize(&attributes, 4 << 20);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (!failure && pool->n_workers < count) {
        Worker *worker = &pool->workers[pool->n_workers];
        *worker = (Worker){.pool = pool, .index = pool->n_workers + 1};
        failure = pthread_create(&worker->handle, &attributes, worker_main, worker);
        pool->n_workers += !failure;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return failure;
}

Pool *pool_create(Arena *arena, int threads, Error *err) {
    Pool *pool = arena_new(arena, Pool, 1);
    Worker *workers = arena_new(arena, Worker, (size_t)threads);
    if (!arena_ok(arena, err)) return NULL;
    pool->workers = workers;
    pool->spins = threads <= machine_cores() ? SPINS : 0;
    int failure = pthread_mutex_init(&pool->mutex, NULL);
    if (!failure && (failure = pthread_cond_init(&pool->changed, NULL)))
        pthread_mutex_destroy(&pool->mutex);
    if (!failure && (failure = start_workers(pool, threads - 1))) pool_destroy(pool);
    if (!failure) return pool;
    run_failed(err, "cannot start %d threads: %s; ask for fewer with --threads", threads,
               strerror(failure));
    return NULL;
}

void pool_destroy(Pool *pool) {
    if (!pool) return;
    pool->closing = true;
    wake_sleepers(pool);
    for (int i = 0; i < pool->n_workers; i++) pthread_join(pool->workers[i].handle, NULL);
    pthread_cond_destroy(&pool->changed);
    pthread_mutex_destroy(&pool->mutex);
}

int pool_threads(const Pool *pool) {
    return pool ? pool->n_workers + 1 : 1;
}

static void run_loop(Pool *pool, int n_items, PoolWork *work, void *context, bool from_both_ends) {
    if (pool_threads(pool) == 1 || n_items <= 1) {
        for (int item = 0; item < n_items; item++) work(context, item, 0);
        return;
    }
    pool->work = work;
    pool->context = context;
    pool->n_items = n_items;
    pool->from_both_ends = from_both_ends;
    pool->taken_from_back = 0;
    pool->unfinished = n_items;
    pool->unclaimed = n_items;
    wake_sleepers(pool);
    run_items(pool, 0);
    wait_until(pool, has_finished);
}

void pool_run(Pool *pool, int n_items, PoolWork *work, void *context) {
    run_loop(pool, n_items, work, context, false);
}

void pool_split(Pool *pool, int n_items, PoolWork *work, void *context) {
    run_loop(pool, n_items, work, context, true);
}
