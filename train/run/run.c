#include "train/run/run.h"

#include <stdatomic.h>

#include "common/base/machine.h"
#include "common/cli/terminal.h"
#include "common/run/lock.h"
#include "train/kernel/kernel.h"

static void take_result(const Commit *commit, RunResult *result) {
    result->state = commit->state;
    result->metrics = commit->metrics;
}

bool run_look(Arena *arena, const Setup *setup, const char *folder, RunResult *result, Error *err) {
    Arena scratch = {0};
    Resume resume;
    bool whole = false;
    bool ok = resume_read(&scratch, setup, folder, &resume, err) &&
              (!resume.over || resume_is_whole(setup, folder, &resume, &whole, err));
    *result = (RunResult){.other_intervals = resume.other_intervals};
    if (ok && whole) {
        take_result(&resume.commit, result);
        result->metrics.data = arena_copy(arena, result->metrics.data, result->metrics.size);
    } else if ((ok || err->status == STATUS_BAD_INPUT) && lock_is_taken(&scratch, folder)) {
        /* What looked wrong may be another process between two of its writes. */
        result->state.status = RUN_RUNNING;
        ok = true;
    } else if (ok && resume.started) {
        result->state = (RunState){.status = RUN_UNFINISHED, .step = resume.commit.state.step};
    }
    ok = arena_ok(&scratch, err) && arena_ok(arena, err) && ok;
    arena_free(&scratch);
    return ok;
}

static bool train_locked(Arena *arena, const Setup *setup, const char *folder, Trainer *trainer,
                         Watcher watcher, RunResult *result, Error *err) {
    const char *checkpoints = path_join(arena, folder, RUN_CHECKPOINTS);
    Resume resume;
    if (!arena_ok(arena, err) || !resume_read(arena, setup, folder, &resume, err)) return false;
    result->first_step = resume.commit.state.step;
    if (resume.over) {
        take_result(&resume.commit, result);
        return resume_repair(setup, folder, &resume, err);
    }
    Commit last;
    result->trained = resume_write_config(folder, &resume.config, err) &&
                      folder_create(checkpoints, err) && folder_tidy(folder, err) &&
                      folder_tidy(checkpoints, err) &&
                      trainer_run(trainer, folder, &resume, watcher, &last, err);
    if (result->trained) take_result(&last, result);
    return result->trained;
}

bool run_train(Arena *arena, const Setup *setup, const char *folder, int threads, Watcher watcher,
               RunResult *result, Error *err) {
    if (!run_look(arena, setup, folder, result, err)) return false;
    if (result->state.status != RUN_PENDING && result->state.status != RUN_UNFINISHED) return true;

    while (threads > 1 && setup_memory(setup, threads) > machine_memory()) threads /= 2;
    if (!kernels_choose(err)) return false; /* before any file is written */
    Pool *pool = pool_create(arena, threads, err);
    Trainer *trainer = pool ? trainer_create(arena, setup, pool, err) : NULL;
    Lock lock = {0};
    bool ok = trainer && folder_create(folder, err) && lock_take(arena, folder, &lock, err);
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (lock.state == LOCK_UNSUPPORTED && !atomic_flag_test_and_set(&warned))
        print_warning("%s: this file system has no locks, so nothing stops two processes from "
                      "training the same run; start only one, or give each its own --shard",
                      folder);
    if (lock.state == LOCK_BUSY)
        result->state.status = RUN_RUNNING;
    else
        ok = ok && train_locked(arena, setup, folder, trainer, watcher, result, err);
    lock_release(&lock);
    pool_destroy(pool);
    return ok;
}
