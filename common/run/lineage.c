#include "common/run/lineage.h"

#include "common/config/config.h"
#include "common/model/checkpoint.h"
#include "common/run/commit.h"
#include "common/run/task_label.h"

enum { MOST_GENERATIONS = 64 };

typedef struct {
    const char *folder;
    const Task *task;
    int64_t step;
} Generation;

/* Steps from a run to the one that it started from, if the weights at `path` are still those. */
static bool find_parent(Arena *arena, const char *path, Generation *run, Error *err) {
    Arena scratch = {0};
    Commit commit;
    Checkpoint start;
    Task *task = arena_new(arena, Task, 1);
    if (path_is_folder(path)) path = path_join(arena, path, RUN_MODEL);
    const char *folder = run_folder_of(arena, path);
    bool ok = arena_ok(arena, err) &&
              ((folder && path_is_file(path)) || bad_input(err, "%s is not in a run", path)) &&
              commit_read(&scratch, run->folder, &commit, err) &&
              checkpoint_read(&scratch, path, NULL, 0, &start, err) &&
              ((start.labels.task && start.hash == commit.start_hash) ||
               bad_input(err, "%s is not what %s started from", path, run->folder)) &&
              task_reopen(arena, start.labels.task, path, (StringList){0}, start.layout.spec.n_ctx,
                          task, err);
    if (ok) *run = (Generation){folder, task, start.labels.step};
    arena_free(&scratch);
    return ok;
}

/* Newest first. Bad input means that the line is lost beyond those listed. */
static bool list_trainings(Arena *arena, Generation run, Training *trainings, size_t *count,
                           Error *err) {
    for (*count = 0; *count < MOST_GENERATIONS;) {
        Config config;
        const char *path = path_join(arena, run.folder, RUN_CONFIG);
        if (!config_load(arena, path, (StringList){0}, &config, err)) return false;
        trainings[(*count)++] =
            (Training){run.task, {(uint64_t)config.seed, run.step, config.batch_size}};
        if (!*config.init_from) return true;
        if (!find_parent(arena, config.init_from, &run, err)) return false;
    }
    return bad_input(err, "%s has too many ancestors", run.folder);
}

bool run_overlap(const char *folder, const Task *task, int64_t step, int64_t n_rows,
                 Overlap *overlap, Error *err) {
    Arena scratch = {0};
    Training trainings[MOST_GENERATIONS];
    size_t count;
    bool traced =
        list_trainings(&scratch, (Generation){folder, task, step}, trainings, &count, err);
    bool ok = (traced || err->status == STATUS_BAD_INPUT) && arena_ok(&scratch, err) &&
              task_overlap(task, n_rows, trainings, count, overlap, err);
    if (ok && !traced && overlap->share < 1) overlap->complete = false;
    arena_free(&scratch);
    return ok;
}
