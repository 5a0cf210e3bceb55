#include <sys/stat.h>

#include "common/base/machine.h"
#include "common/cli/terminal.h"
#include "common/data/dataset.h"
#include "train/command/sample_output.h"

static bool gather(Arena *arena, const Sample *sample, unsigned extras, Dataset *data, Error *err) {
    const Task *task = &sample->task;
    size_t n_rows = (size_t)sample->n_rows, room = size_mul(n_rows, (size_t)task->n_ctx);
    bool with_probs = task->knows_true_probs && (extras & EXTRA_TRUE_PROBS);
    *data = (Dataset){.n_rows = n_rows,
                      .d_vocab = task->d_vocab,
                      .d_vocab_out = task->d_vocab_out,
                      .token_names = task->token_names,
                      .output_names = task->output_names,
                      .class_names = extras & EXTRA_CLASSES ? task->classes : (StringList){0},
                      .features = extras & EXTRA_FEATURES ? task->features : (FeatureList){0}};
    Arena dry = arena_dry_run();
    dataset_make_room(&dry, data, room, with_probs);
    /* Twice over, since the writer pads a copy. */
    if (!machine_fits(size_mul(dry.asked, 2), arena_format(arena, "a sample of %zu rows", n_rows),
                      err))
        return false;
    data->starts = arena_new(arena, size_t, n_rows + 1);
    dataset_make_room(arena, data, room, with_probs);
    if (!arena_ok(arena, err)) return false;
    for (size_t index = 0; index < n_rows; index++) {
        Sequence row = dataset_plain_row(data, index);
        sample_row(sample, (int)index, &row);
        data->starts[index + 1] = data->n_tokens += (size_t)row.length;
    }
    return true;
}

static bool same_file(const char *path, const char *other_path) {
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other_path, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static bool check_not_read(const TaskKind *kind, const void *options, const char *path,
                           Error *err) {
    for (const Key *key = kind->keys; key->name; key++) {
        const void *field = (const char *)options + key->offset;
        if (key->type == KEY_PATH && same_file(*(const char *const *)field, path))
            return bad_input(err, "%s is the task's own data (task.%s); save under another name",
                             path, key->name);
        const TaskParts *parts = key->type == KEY_TASKS ? field : NULL;
        for (size_t p = 0; parts && p < parts->count; p++)
            if (!check_not_read(parts->items[p].kind, parts->items[p].task.options, path, err))
                return false;
    }
    return true;
}

static bool check_no_phase_reads(const Config *config, const char *path, Error *err) {
    for (size_t n = 0; n <= config->n_phases; n++) {
        const Config *in_force = config_after(config, n);
        if (!check_not_read(in_force->task_kind, in_force->task.options, path, err)) return false;
    }
    return true;
}

bool sample_save(Arena *arena, const Sample *sample, Error *err) {
    const Task *task = &sample->task;
    unsigned kept = format_extras(sample->save);
    Dataset data;
    if (!check_no_phase_reads(&sample->config, sample->save, err) ||
        !gather(arena, sample, kept, &data, err) || !dataset_write(sample->save, &data, err))
        return false;
    print_note("saved %zu rows and %zu tokens%s to %s", data.n_rows, data.n_tokens,
               data.true_probs ? ", with true_probs," : "", sample->save);
    data.class_names = task->classes;
    data.features = task->features;
    unsigned lost = dataset_extras(&data) & ~kept;
    if (lost)
        print_warning("this format does not keep the %s; .jsonl and .safetensors do",
                      phrase_extras(lost).text);
    return true;
}
