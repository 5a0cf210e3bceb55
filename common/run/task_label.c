#include "common/run/task_label.h"

#include <inttypes.h>
#include <string.h>

#include "common/config/phases.h"
#include "common/config/tasks.h"
#include "common/model/checkpoint.h"
#include "common/run/folder.h"

static const char HASH_KEY[] = "task.content_hash";

const char *task_label(Arena *arena, const Task *task) {
    Text text = text_new(arena);
    text_puts(&text, "[task]\n");
    section_write(&text, &(Section){"task", TASK_KEYS, &task->settings}, PATHS_HIDDEN);
    section_write(&text, &(Section){"task", task->kind->keys, task->settings.options},
                  PATHS_HIDDEN);
    if (task->content_hash)
        text_printf(&text, "content_hash = \"%016" PRIx64 "\"\n", task->content_hash);
    return arena->failed ? "" : text_string(&text);
}

/* The config beside a run's model, or above its checkpoints. NULL if there is neither. */
static const char *config_near(Arena *arena, const char *weights_path) {
    const char *folder = path_folder(arena, path_absolute(arena, weights_path));
    if (strcmp(path_name(folder), RUN_CHECKPOINTS) == 0) folder = path_folder(arena, folder);
    const char *path = path_join(arena, folder, RUN_CONFIG);
    return path_exists(path) ? path : NULL;
}

/* As an evaluation set is opened, so that the same keys give the same rows. */
static bool open_changed(Arena *arena, const Config *config, StringList overrides,
                         const Checkpoint *saved, int n_ctx, Task *task, Error *err) {
    Task vocabulary = {.d_vocab = saved->layout.spec.d_vocab,
                       .d_vocab_out = saved->layout.spec.d_vocab_out,
                       .token_names = saved->labels.token_names,
                       .output_names = saved->labels.output_names};
    EvalSet set;
    return eval_from_overrides(arena, config, overrides, &set, err) &&
           task_open_within(arena, &set.task, n_ctx, &vocabulary, task, err);
}

/* Opens the task in force at the step of the weights. Their label cannot tell which that is, since
 * two phases may have the same rows in other classes. */
static bool open_in_force(Arena *arena, const char *path, const char *weights_path,
                          StringList overrides, int n_ctx, Task *task, Error *err) {
    Config config;
    Checkpoint saved = {0};
    if (!config_load(arena, path, (StringList){0}, &config, err) ||
        ((config.n_phases || overrides.count) &&
         !checkpoint_read(arena, weights_path, &saved, err)))
        return false;
    size_t n = phases_begun(&config, saved.labels.step);
    if (overrides.count)
        return open_changed(arena, config_after(&config, n), overrides, &saved, n_ctx, task, err);
    config.task.settled = true;
    const Task **tasks = task_open(arena, &config.task, n_ctx, task, err)
                             ? phases_open_tasks(arena, &config, task, err)
                             : NULL;
    if (!tasks) return error_in(err, "%s: ", path);
    if (tasks[n] != task) *task = *tasks[n];
    return true;
}

static bool reopen_files(Arena *arena, const char *hash, const char *weights_path,
                         StringList overrides, int n_ctx, Task *task, Error *err) {
    const char *path = config_near(arena, weights_path);
    if (!arena_ok(arena, err)) return false;
    if (!path)
        return bad_input(err, "%s: trained on a data file, whose place only its run folder records",
                         weights_path);
    if (!open_in_force(arena, path, weights_path, overrides, n_ctx, task, err)) return false;
    const char *found = arena_format(arena, "%016" PRIx64, task->content_hash);
    return arena_ok(arena, err) &&
           (overrides.count > 0 || strcmp(found, hash) == 0 ||
            bad_input(err, "%s: the data that it names is not what %s was trained on", path,
                      weights_path));
}

bool task_reopen(Arena *arena, const char *label, const char *weights_path, StringList overrides,
                 int n_ctx, Task *task, Error *err) {
    const char *name = arena_format(arena, "%s (its task)", weights_path);
    Config *config = arena_new(arena, Config, 1);
    Source source;
    if (!arena_ok(arena, err) || !source_parse(arena, name, bytes_of(label), &source, err))
        return false;
    const Setting *hash = settings_find(&source.settings, HASH_KEY);
    if (!hash || hash->value->type != VALUE_STRING)
        return config_resolve(arena, &source, config, err) &&
               open_changed(arena, config, overrides, &(Checkpoint){0}, n_ctx, task, err);
    if (reopen_files(arena, hash->value->string, weights_path, overrides, n_ctx, task, err))
        return true;
    if (overrides.count > 0) return false;
    Error cause = *err;
    return cause.status == STATUS_BAD_INPUT &&
           bad_input(err, "%s; give the rows with --data FILE or --task CONFIG", cause.message);
}
