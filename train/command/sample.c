#include "train/command/sample.h"

#include <limits.h>

#include "common/cli/flags.h"
#include "common/cli/terminal.h"
#include "train/command/sample_output.h"

enum { ROWS_SHOWN = 4, ROWS_SAVED = 1000 };

static const Flag FLAGS[] = {
    {.name = "--rows",
     .alias = "-n",
     .value = "N",
     .type = FLAG_INT,
     .offset = offsetof(Sample, n_rows),
     .least = 1,
     .most = INT_MAX,
     .help = "how many rows (default: show 4; save 1000, or all of a fixed set)"},
    {.name = "--held-out",
     .type = FLAG_SWITCH,
     .offset = offsetof(Sample, held_out),
     .help = "take the rows that are evaluated on instead"},
    {.name = "--save",
     .alias = "-o",
     .value = "FILE",
     .type = FLAG_TEXT,
     .offset = offsetof(Sample, save),
     .help = "write a .safetensors (which keeps everything), .jsonl (all but true_probs), or the "
             "ids alone as .npy, .txt, .csv or .tsv"},
    {.name = "--set",
     .value = "KEY=VALUE",
     .type = FLAG_TEXTS,
     .offset = offsetof(Sample, overrides),
     .help = "change a setting of the config"},
    {.name = "--json",
     .type = FLAG_SWITCH,
     .offset = offsetof(Sample, json),
     .help = "print one JSON object"},
    WITH_JSON_FLAG(offsetof(Sample, with_json)),
    {0},
};

static bool count_rows(Sample *sample, Error *err) {
    int64_t available = sample->held_out ? sample->task.n_held_out : sample->task.n_train;
    bool endless = available == 0 || available == INT64_MAX;
    if (sample->n_rows == 0) {
        sample->n_rows = sample->save ? ROWS_SAVED : ROWS_SHOWN;
        if (!endless && (sample->save || available < ROWS_SHOWN)) sample->n_rows = (int)available;
    }
    if (sample->held_out && sample->task.stored.read && sample->task.stored.n_held_out == 0)
        return bad_input(err,
                         "the task holds no rows out; set task.held_out or task.held_out_path");
    if (sample->held_out && sample->n_rows > available)
        return bad_input(err, "--rows is %d, but only %lld rows are held out", sample->n_rows,
                         (long long)available);
    return true;
}

static bool open_first_task(Arena *arena, Sample *sample, Error *err) {
    const Config *config = &sample->config;
    Task own;
    if (!task_open(arena, &config->task, config->model.n_ctx, &own, err)) return false;
    const Task **tasks = phases_open_tasks(arena, config, &own, err);
    if (!tasks) return false;
    size_t first = phases_begun(config, 0);
    sample->first = config_after(config, first);
    sample->task = *tasks[first];
    for (size_t i = first; i < phases_begun(config, config->optimizer.steps); i++)
        if (tasks[i + 1] != tasks[i])
            print_note("these rows are of the task at step 0; phase.%zu changes it at step %lld", i,
                       (long long)config->phases[i].from_step);
    return true;
}

bool sample_command(Arena *arena, int n_words, char *const *words, Error *err) {
    Sample sample = {0};
    const Usage usage = {
        .command = "headlight-train sample",
        .operands = "CONFIG",
        .about = "Shows the rows that a config trains on, in the order that it meets them, or "
                 "saves them as a data file. "
                 "Under each token are its target (a dot if it is not scored), the probability "
                 "that the best possible predictor gives that target, and the position's class.",
        .examples =
            "headlight-train sample configs/induction.toml\n"
            "headlight-train sample configs/sort.toml --set model.n_ctx=9 --rows 10\n"
            "headlight-train sample configs/induction.toml --held-out --save rows.safetensors",
        .groups = {{FLAGS, &sample}},
        .list_keys = config_list_keys,
    };
    Arguments arguments;
    if (!flags_parse(arena, &usage, n_words, words, &arguments, err)) return false;
    if (arguments.answered) return true;
    const char *path = arguments.operands.items[0];
    if (!config_load(arena, path, sample.overrides, &sample.config, err)) return false;
    if (!open_first_task(arena, &sample, err)) return error_in(err, "%s: ", path);
    print_each_warning(sample.task.warnings);
    if (!sample.held_out && sample.task.stored.plain_training_rows) {
        sample.task.classes = (StringList){0};
        sample.task.features = (FeatureList){0};
    }
    return count_rows(&sample, err) && (!sample.save || sample_save(arena, &sample, err)) &&
           (!(sample.json || sample.with_json) || sample_show(arena, &sample, true, err)) &&
           (sample.json || sample_show(arena, &sample, false, err));
}
