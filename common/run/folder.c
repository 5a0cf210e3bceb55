#include "common/run/folder.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/words.h"
#include "common/model/checkpoint.h"
#include "common/run/commit.h"
#include "common/run/lock.h"

#define STEP_PREFIX "step-"
#define STEP_SUFFIX ".safetensors"

const char *const RUN_STATUS_NAMES[] = {"pending",  "running", "unfinished", "finished",
                                        "diverged", "damaged", NULL};

const char *run_checkpoint_path(Arena *arena, const char *folder, int64_t step) {
    return path_join(
        arena, folder,
        arena_format(arena, RUN_CHECKPOINTS "/" STEP_PREFIX "%08" PRId64 STEP_SUFFIX, step));
}

/* -1 for the name of any other file. */
static int64_t step_named(const char *name) {
    if (!starts_with(name, STEP_PREFIX)) return -1;
    const char *digits = name + strlen(STEP_PREFIX);
    size_t length = strspn(digits, "0123456789");
    if (length == 0 || length > 18 || strcmp(digits + length, STEP_SUFFIX) != 0) return -1;
    return strtoll(digits, NULL, 10);
}

static int compare_steps(const void *a, const void *b) {
    int64_t first = ((const RunCheckpoint *)a)->step, second = ((const RunCheckpoint *)b)->step;
    return (first > second) - (first < second);
}

void run_checkpoints_sort(RunCheckpoint *list, size_t count) {
    qsort(list, count, sizeof *list, compare_steps);
}

const char *run_folder_of(Arena *arena, const char *weights_path) {
    const char *path = path_absolute(arena, weights_path), *folder = path_folder(arena, path);
    if (strcmp(path_name(folder), RUN_CHECKPOINTS) == 0) return path_folder(arena, folder);
    return strcmp(path_name(path), RUN_MODEL) == 0 ? folder : NULL;
}

bool run_checkpoints(Arena *arena, const char *folder, RunCheckpoint **list, size_t *count,
                     Error *err) {
    const char *inner = path_join(arena, folder, RUN_CHECKPOINTS), **names = NULL;
    size_t n_names = 0;
    if (path_exists(inner) && !folder_list(arena, inner, &names, &n_names, err)) return false;
    *list = arena_new(arena, RunCheckpoint, n_names);
    *count = 0;
    if (!arena_ok(arena, err)) return false;
    for (size_t i = 0; i < n_names; i++) {
        int64_t step = step_named(names[i]);
        if (step >= 0)
            (*list)[(*count)++] = (RunCheckpoint){step, path_join(arena, inner, names[i])};
    }
    run_checkpoints_sort(*list, *count);
    return arena_ok(arena, err);
}

bool run_has_trained(Arena *arena, const char *folder, bool *trained, Error *err) {
    const char *model = path_join(arena, folder, RUN_MODEL);
    RunCheckpoint *list;
    size_t count;
    if (!run_checkpoints(arena, folder, &list, &count, err)) return false;
    *trained = count > 0 && list[count - 1].step > 0;
    if (*trained || !path_exists(model)) return true;
    Checkpoint checkpoint;
    bool opens = checkpoint_read(arena, model, &checkpoint, err);
    *trained = !opens || checkpoint.labels.step != 0;
    return opens || err->status == STATUS_BAD_INPUT;
}

static bool read_state(Arena *arena, const char *folder, RunState *state, Error *err) {
    const char *resume = path_join(arena, folder, RUN_RESUME);
    bool trained = false;
    if (!path_exists(resume) && !run_has_trained(arena, folder, &trained, err)) return false;
    state->status = trained ? RUN_DAMAGED : RUN_PENDING;
    if (path_exists(resume)) { /* asked again, for a run that started meanwhile */
        Commit commit;
        if (!commit_read(arena, folder, &commit, err)) return false;
        *state = commit.state;
    }
    bool open = state->status == RUN_PENDING || state->status == RUN_UNFINISHED;
    if (open && lock_is_taken(arena, folder)) state->status = RUN_RUNNING;
    return arena_ok(arena, err);
}

bool run_state(const char *folder, RunState *state, Error *err) {
    Arena scratch = {0};
    *state = (RunState){0};
    bool ok = read_state(&scratch, folder, state, err);
    arena_free(&scratch);
    if (!ok) *state = (RunState){.status = RUN_DAMAGED};
    return ok || err->status == STATUS_BAD_INPUT;
}
