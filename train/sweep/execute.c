#include "train/sweep/execute.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/machine.h"
#include "common/cli/progress.h"
#include "common/run/lock.h"
#include "train/run/run.h"
#include "train/run/signals.h"

typedef struct {
    const Roster *roster;
    Attempt **queue;
    size_t n_queued, n_runs;
    TaskCache *caches; /* one for each thread */
    int workers, threads;
    atomic_bool failed;

    pthread_mutex_t mutex; /* guards what follows */
    Error error;
    Progress progress;
    int64_t steps_done;
    size_t runs_done;
} Crew;

/* One thread's work on one run. */
typedef struct {
    Crew *crew;
    Attempt *attempt;
    Arena arena;
    Setup setup;
    const char *folder;
    int64_t counted; /* the steps of it that the display has been told of */
} Turn;

/* Steps that turn out to need no training count as done earlier, and so not towards the speed. */
static void count_steps(Turn *turn, int64_t step, bool trained, bool ends_run) {
    Crew *crew = turn->crew;
    pthread_mutex_lock(&crew->mutex);
    crew->steps_done += step - turn->counted;
    if (!trained) crew->progress.first += step - turn->counted;
    turn->counted = step;
    crew->runs_done += ends_run;
    char detail[64];
    snprintf(detail, sizeof detail, "%zu/%zu runs", crew->runs_done, crew->n_runs);
    progress_show(&crew->progress, (double)crew->steps_done, detail);
    pthread_mutex_unlock(&crew->mutex);
}

static void see_progress(void *context, RunProgress at) {
    count_steps(context, at.step, at.step > at.first_step, false);
}

static bool begin_turn(Turn *turn, int thread, Error *err) {
    const Roster *roster = turn->crew->roster;
    const RosterRun *run = turn->attempt->listed;
    turn->folder = path_join(&turn->arena, roster->folder, run->name);
    return roster_setup(&turn->arena, roster, run, &turn->crew->caches[thread], &turn->setup, err);
}

static void end_turn(Turn *turn, bool ok, const Error *err) {
    Crew *crew = turn->crew;
    arena_free(&turn->arena);
    if (ok) return;
    if (err->status == STATUS_BAD_INPUT) {
        turn->attempt->state.status = RUN_DAMAGED;
        print_warning("%s", err->message);
        return;
    }
    pthread_mutex_lock(&crew->mutex);
    if (!crew->failed) crew->error = *err;
    crew->failed = true;
    pthread_mutex_unlock(&crew->mutex);
}

static void look_at(void *context, int item, int thread) {
    Crew *crew = context;
    Turn turn = {.crew = crew, .attempt = crew->queue[item]};
    if (!turn.attempt->listed->exists || crew->failed || signals_stop()) return;
    Error err;
    RunResult result = {0};
    bool ok = begin_turn(&turn, thread, &err) &&
              run_look(&turn.arena, &turn.setup, turn.folder, &result, &err);
    turn.attempt->state = result.state;
    turn.attempt->other_intervals = result.other_intervals;
    end_turn(&turn, ok, &err);
}

/* Renames the forebear's folder to the run's, unless another process is training it or has been
 * quicker. */
static bool take_over(Turn *turn, bool *busy, Error *err) {
    const char *forebear = turn->attempt->listed->forebear;
    if (!forebear) return true;
    const char *old = path_join(&turn->arena, turn->crew->roster->folder, forebear);
    Lock lock;
    bool ok = lock_take(&turn->arena, old, &lock, err);
    *busy = lock.state == LOCK_BUSY;
    ok = ok && (*busy || path_rename(old, turn->folder, err));
    lock_release(&lock);
    return ok || (!turn->arena.failed && !path_exists(old));
}

static void train_one(void *context, int item, int thread) {
    Crew *crew = context;
    Attempt *attempt = crew->queue[item];
    if (crew->failed || signals_stop()) return;
    Turn turn = {.crew = crew, .attempt = attempt};
    int threads = crew->threads / crew->workers + (thread < crew->threads % crew->workers);
    Error err;
    RunResult result = {.state.status = RUN_RUNNING};
    bool busy = false;
    bool ok = begin_turn(&turn, thread, &err) && take_over(&turn, &busy, &err) &&
              (busy || run_train(&turn.arena, &turn.setup, turn.folder, threads,
                                 (Watcher){see_progress, &turn}, &result, &err));
    *attempt = (Attempt){attempt->listed, result.state, run_steps_trained(&result), result.trained,
                         result.other_intervals};
    if (ok && result.state.status != RUN_UNFINISHED)
        count_steps(&turn, attempt->listed->steps,
                    result.trained && result.state.status == RUN_FINISHED, true);
    end_turn(&turn, ok, &err);
}

static bool run_pass(Arena *arena, Crew *crew, PoolWork *work, Error *err) {
    Pool *pool = pool_create(arena, crew->workers, err);
    if (!pool) return false;
    pool_run(pool, (int)crew->n_queued, work, crew);
    pool_destroy(pool);
    for (int i = 0; i < crew->workers; i++) {
        arena_free(&crew->caches[i].arena);
        crew->caches[i].settings = NULL;
    }
    if (crew->failed) *err = crew->error;
    return !crew->failed;
}

/* The longest first, so that no core waits long for the last. */
static int compare_work(const void *a, const void *b) {
    const RosterRun *one = (*(Attempt *const *)a)->listed, *other = (*(Attempt *const *)b)->listed;
    if (one->work != other->work) return one->work > other->work ? -1 : 1;
    return (one > other) - (one < other);
}

/* A worker a run, as far as the threads and the memory go. Spare threads go to the runs. */
static void hire(Crew *crew) {
    size_t largest = 1, workers = (size_t)crew->threads;
    for (size_t i = 0; i < crew->n_queued; i++)
        if (crew->queue[i]->listed->memory > largest) largest = crew->queue[i]->listed->memory;
    if (workers > crew->n_queued) workers = crew->n_queued;
    if (workers > machine_memory() / largest) workers = machine_memory() / largest;
    crew->workers = workers ? (int)workers : 1;
}

/* Keeps the runs that have work left, and returns their steps. */
static int64_t requeue(Crew *crew) {
    size_t kept = 0;
    int64_t steps = 0;
    for (size_t i = 0; i < crew->n_queued; i++) {
        if (crew->queue[i]->state.status >= RUN_FINISHED) continue;
        steps += crew->queue[i]->listed->steps;
        crew->queue[kept++] = crew->queue[i];
    }
    crew->runs_done = crew->n_queued - kept;
    crew->n_queued = kept;
    qsort(crew->queue, kept, sizeof(Attempt *), compare_work);
    return steps;
}

bool sweep_execute(Arena *arena, const Roster *roster, Attempts attempts, int threads, bool quiet,
                   Error *err) {
    Crew crew = {.roster = roster,
                 .queue = arena_new(arena, Attempt *, attempts.count),
                 .n_queued = attempts.count,
                 .n_runs = attempts.count,
                 .caches = arena_new(arena, TaskCache, (size_t)threads),
                 .threads = threads,
                 .mutex = PTHREAD_MUTEX_INITIALIZER};
    if (!arena_ok(arena, err)) return false;
    for (size_t i = 0; i < attempts.count; i++) crew.queue[i] = &attempts.items[i];
    hire(&crew);
    if (!run_pass(arena, &crew, look_at, err)) return false;

    int64_t steps = requeue(&crew);
    hire(&crew);
    if (!quiet && crew.n_queued)
        print_note("%zu of %zu runs to train, %d at a time", crew.n_queued, crew.n_runs,
                   crew.workers);
    crew.progress = progress_begin("step", 0, steps, quiet);
    bool ok = run_pass(arena, &crew, train_one, err);
    progress_end(&crew.progress);
    return ok;
}
