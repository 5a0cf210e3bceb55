#include "train/run/resume.h"

#include <string.h>

#include "common/base/machine.h"
#include "common/base/words.h"
#include "common/cli/terminal.h"
#include "common/format/toml.h"
#include "common/run/sweep_folder.h"
#include "train/run/saver.h"

#define CONFIG_HEADING                                                                             \
    "# Every setting of this Headlight run. Training from this file gives the same run.\n"
#define START_AFRESH "choose another --out, or remove the folder to start again"

static bool check_settings(Arena *arena, const char *folder, const Config *before,
                           const Config *after, Error *err) {
    Change *changes;
    size_t count = config_compare(arena, before, after, &changes);
    Text refused = text_new(arena);
    const char *rule = "";
    for (const Change *change = changes; count--; change++) {
        if (config_is_about_reading(change->name)) continue; /* check_inputs has the rows */
        bool is_steps = strcmp(change->name, "train.steps") == 0;
        if (config_may_change(before, change->name) &&
            (!is_steps || after->optimizer.steps > before->optimizer.steps))
            continue;
        text_printf(&refused, "%s%s was %.100s and is now %.100s", refused.size ? ", " : "",
                    change->name, change->before, change->after);
        if (is_steps)
            rule = " (steps may only grow, and only under a constant rate; model.init_from "
                   "branches a new run from these weights)";
    }
    if (!arena_ok(arena, err)) return false;
    return !refused.size ||
           bad_input(err, "%s holds a run with other settings: %s%s; " START_AFRESH, folder,
                     refused.data, rule);
}

static bool check_inputs(const char *folder, const Setup *setup, const Commit *commit, Error *err) {
    if (commit->data_hash != setup_data_hash(setup, true) &&
        commit->data_hash != setup_data_hash(setup, false))
        return bad_input(err,
                         "%s was trained on other data: the rows in the task's files have "
                         "changed, or how they are read, or their classes, or the rows of an "
                         "evaluation set; point to "
                         "the original rows, " START_AFRESH,
                         folder);
    if (commit->start_hash != (setup->start ? setup->start->hash : 0))
        return bad_input(err,
                         "%s started from other weights than those now in %s; point "
                         "model.init_from to the original, " START_AFRESH,
                         folder, setup->config.init_from);
    return commit->n_params == setup->layout.n_params ||
           bad_input(err, "%s: " RUN_RESUME " does not fit its own model; " START_AFRESH, folder);
}

static bool read_started(Arena *arena, const Setup *setup, const char *folder, Resume *resume,
                         Error *err) {
    const Commit *commit = &resume->commit;
    if (!commit_read(arena, folder, &resume->commit, err)) {
        Error cause = *err;
        return cause.status == STATUS_BAD_INPUT &&
               bad_input(err,
                         "%s; without it the run cannot resume: restore it, or branch from a "
                         "checkpoint with model.init_from and another --out",
                         cause.message);
    }
    Config before;
    if (!config_parse(arena, path_join(arena, folder, RUN_RESUME), commit->config, &before, err) ||
        !check_settings(arena, folder, &before, &setup->config, err) ||
        !check_inputs(folder, setup, commit, err))
        return false;
    resume->started = true;
    resume->over = commit->state.status == RUN_DIVERGED ||
                   (commit->state.status == RUN_FINISHED &&
                    commit->state.step >= setup->config.optimizer.steps);
    if (resume->over) { /* only the places of its files may be news */
        resume->other_intervals = before.eval_every != setup->config.eval_every ||
                                  before.checkpoint_every != setup->config.checkpoint_every;
        resume->config.optimizer.steps = before.optimizer.steps;
        resume->config.eval_every = before.eval_every;
        resume->config.checkpoint_every = before.checkpoint_every;
    }
    return true;
}

/* A run writes its config first, so in a folder without that config no file is a run's. */
static bool check_foreign(Arena *arena, const char *folder, Error *err) {
    static const char *const names[] = {RUN_CONFIG, RUN_METRICS, RUN_MODEL, SWEEP_INDEX};
    RunCheckpoint *checkpoints;
    size_t count;
    if (!run_checkpoints(arena, folder, &checkpoints, &count, err)) return false;
    const char *found = count ? path_name(checkpoints[0].path) : NULL;
    for (size_t i = COUNT_OF(names); i-- > 0;)
        if (path_exists(path_join(arena, folder, names[i]))) found = names[i];
    return arena_ok(arena, err) &&
           (!found || bad_input(err,
                                "%s already holds a %s, and no " RUN_RESUME " to show that it is "
                                "this run's; choose another --out",
                                folder, found));
}

static bool check_unstarted(Arena *arena, const Setup *setup, const char *folder, Error *err) {
    const char *path = path_join(arena, folder, RUN_CONFIG);
    Bytes text = {"", 0};
    if (path_exists(path) && !file_read(arena, path, MAX_TOML_BYTES, &text, err)) return false;
    if (!starts_with(text.data, CONFIG_HEADING)) return check_foreign(arena, folder, err);
    bool trained;
    if (!run_has_trained(arena, folder, &trained, err)) return false;
    if (trained)
        return bad_input(err,
                         "%s holds trained weights but no " RUN_RESUME ", so it cannot resume; "
                         "restore that file, " START_AFRESH,
                         folder);
    Config before;
    return config_parse(arena, path, text.data, &before, err) &&
           check_settings(arena, folder, &before, &setup->config, err);
}

bool resume_read(Arena *arena, const Setup *setup, const char *folder, Resume *resume, Error *err) {
    *resume = (Resume){.config = setup->config};
    if (!path_exists(folder)) return true;
    if (!path_is_folder(folder))
        return bad_input(err, "%s is a file, and a run needs a folder; choose another --out",
                         folder);
    if (path_exists(path_join(arena, folder, RUN_RESUME)))
        return read_started(arena, setup, folder, resume, err);
    return check_unstarted(arena, setup, folder, err);
}

/* Whether a file that failed to load is merely wrong, and the machine is well. */
static bool only_wrong(const Error *err) {
    return err->status == STATUS_BAD_INPUT;
}

/* Sets `text` to what the config file should hold, or leaves it empty if the file says the same. */
static bool stale_config(Arena *arena, const char *folder, const Config *config, Text *text,
                         Error *err) {
    const char *path = path_join(arena, folder, RUN_CONFIG);
    Text present = text_new(arena);
    Config loaded;
    text_puts(&present, CONFIG_HEADING);
    if (config_load(arena, path, (StringList){0}, &loaded, err))
        config_write(&present, &loaded, PATHS_ABSOLUTE);
    else if (!only_wrong(err))
        return false;
    text_puts(text, CONFIG_HEADING);
    config_write(text, config, PATHS_ABSOLUTE);
    if (strcmp(text_string(text), text_string(&present)) == 0) text->size = 0;
    return arena_ok(arena, err);
}

bool resume_write_config(const char *folder, const Config *config, Error *err) {
    Arena scratch = {0};
    Text text = text_new(&scratch);
    const char *path = path_join(&scratch, folder, RUN_CONFIG);
    bool ok = stale_config(&scratch, folder, config, &text, err) &&
              (!text.size || file_publish(path, text.data, text.size, err));
    arena_free(&scratch);
    return ok;
}

typedef struct {
    bool config, metrics, model;
} Damage;

static bool is_committed(const Checkpoint *model, const Commit *commit) {
    const char *stored = commit->arrays[COMMIT_WEIGHTS];
    for (size_t i = 0; i < commit->n_params; i++) {
        float weight;
        memcpy(&weight, stored + i * sizeof weight, sizeof weight);
        if (model->weights[i] != weight) return false;
    }
    return model->labels.step == commit->state.step;
}

static bool find_damage(Arena *arena, const Setup *setup, const char *folder, const Resume *resume,
                        Damage *damage, Error *err) {
    const Commit *commit = &resume->commit;
    Text config = text_new(arena);
    if (!stale_config(arena, folder, &resume->config, &config, err)) return false;
    damage->config = config.size > 0;

    Bytes metrics = {"", 0};
    const char *path = path_join(arena, folder, RUN_METRICS);
    if (!file_read(arena, path, machine_memory(), &metrics, err) && !only_wrong(err)) return false;
    damage->metrics = commit_outdates(commit, metrics);

    Checkpoint model;
    path = path_join(arena, folder, RUN_MODEL);
    bool opens = checkpoint_read_as(arena, path, &setup_at(setup, commit->state.step)->layout.spec,
                                    &model, err);
    damage->model = !opens || !is_committed(&model, commit);
    return opens || only_wrong(err);
}

bool resume_is_whole(const Setup *setup, const char *folder, const Resume *resume, bool *whole,
                     Error *err) {
    Arena scratch = {0};
    Damage damage = {0};
    bool ok = find_damage(&scratch, setup, folder, resume, &damage, err);
    arena_free(&scratch);
    *whole = !damage.config && !damage.metrics && !damage.model;
    return ok;
}

static bool repair(Arena *arena, const Setup *setup, const char *folder, const Resume *resume,
                   Error *err) {
    const Commit *commit = &resume->commit;
    const char *metrics = path_join(arena, folder, RUN_METRICS);
    const char *model = path_join(arena, folder, RUN_MODEL);
    const float *weights =
        arena_copy(arena, commit->arrays[COMMIT_WEIGHTS], commit->n_params * sizeof(float));
    Damage damage;
    if (!arena_ok(arena, err) || !find_damage(arena, setup, folder, resume, &damage, err))
        return false;
    if (damage.model)
        print_warning("%s is missing or is not this run's last model; rebuilding it", model);
    return resume_write_config(folder, &resume->config, err) &&
           (!damage.metrics ||
            file_publish(metrics, commit->metrics.data, commit->metrics.size, err)) &&
           (!damage.model || save_weights(setup, model, commit->state.step, weights, err));
}

bool resume_repair(const Setup *setup, const char *folder, const Resume *resume, Error *err) {
    Arena scratch = {0};
    bool ok = repair(&scratch, setup, folder, resume, err);
    arena_free(&scratch);
    return ok;
}
