#include "common/run/lineage.h"

#include "common/config/phases.h"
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
              checkpoint_read(&scratch, path, &start, err) &&
              ((start.labels.task && start.hash == commit.start_hash) ||
               bad_input(err, "%s is not what %s started from", path, run->folder)) &&
              task_reopen(arena, start.labels.task, path, (StringList){0}, start.layout.spec.n_ctx,
                          task, err);
    if (ok) *run = (Generation){folder, task, start.labels.step};
    arena_free(&scratch);
    return ok;
}

typedef struct {
    Training *items;
    size_t count, capacity;
} Trainings;

/* One for each phase that the run trained in. */
static bool add_trainings(Arena *arena, Generation run, const Config *config, Trainings *all,
                          Error *err) {
    Task *own = arena_new(arena, Task, 1);
    if (!arena_ok(arena, err) ||
        (config->n_phases && !task_open(arena, &config->task, config->model.n_ctx, own, err)))
        return false;
    const Task **tasks = phases_open_tasks(arena, config, config->n_phases ? own : run.task, err);
    for (size_t n = 0, begun = phases_begun(config, run.step); tasks && n <= begun; n++) {
        const Config *in_force = config_after(config, n);
        int64_t end = n < begun ? config->phases[n].from_step : run.step;
        all->items = arena_grow(arena, all->items, all->count, &all->capacity, sizeof(Training));
        if (!arena_ok(arena, err)) return false;
        all->items[all->count++] = (Training){tasks[n],
                                              {(uint64_t)in_force->seed, end, in_force->batch_size},
                                              n ? config->phases[n - 1].from_step : 0};
    }
    return tasks != NULL;
}

/* Bad input means that the line is lost beyond those listed. */
static bool list_trainings(Arena *arena, Generation run, Trainings *all, Error *err) {
    for (int generation = 0; generation < MOST_GENERATIONS; generation++) {
        Config config;
        const char *path = path_join(arena, run.folder, RUN_CONFIG);
        if (!config_load(arena, path, (StringList){0}, &config, err) ||
            !add_trainings(arena, run, &config, all, err))
            return false;
        if (!*config.init_from) return true;
        if (!find_parent(arena, config.init_from, &run, err)) return false;
    }
    return bad_input(err, "%s has too many ancestors", run.folder);
}

bool run_overlap(const char *folder, const Task *task, int64_t step, int64_t n_rows,
                 Overlap *overlap, Error *err) {
    Arena scratch = {0};
    Trainings all = {0};
    bool traced = list_trainings(&scratch, (Generation){folder, task, step}, &all, err);
    bool ok = (traced || err->status == STATUS_BAD_INPUT) && arena_ok(&scratch, err) &&
              task_overlap(task, n_rows, all.items, all.count, overlap, err);
    if (ok && !traced && overlap->share < 1) overlap->complete = false;
    arena_free(&scratch);
    return ok;
}
