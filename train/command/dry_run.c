#include "train/command/dry_run.h"

#include "common/cli/grid.h"
#include "common/cli/terminal.h"
#include "common/format/json.h"
#include "common/format/tensor_file.h"
#include "common/format/toml.h"
#include "train/run/cost.h"
#include "train/run/run.h"

static size_t count_trainable(const Setup *setup) {
    size_t count = 0;
    for (size_t t = 0; t < setup->layout.n_tensors; t++)
        count += setup->rules[t].frozen ? 0 : setup->layout.tensors[t].count;
    return count;
}

static void write_tensors(Text *text, const Setup *setup) {
    Grid grid = grid_new(text->arena, 4);
    grid.headless = true;
    for (size_t t = 0; t < setup->layout.n_tensors; t++) {
        const TensorInfo *tensor = &setup->layout.tensors[t];
        TensorRule rule = setup->rules[t];
        grid_printf(&grid, ALIGN_LEFT, "# %s", tensor->name);
        grid_add(&grid, ALIGN_LEFT, STYLE_PLAIN, phrase_shape(tensor->rank, tensor->shape).text);
        grid_printf(&grid, ALIGN_RIGHT, "%zu", tensor->count);
        grid_add(&grid, ALIGN_LEFT, STYLE_PLAIN,
                 rule.frozen   ? "frozen"
                 : rule.decays ? ""
                               : "no decay");
    }
    grid_render(&grid, false, text);
}

static void write_comments(Text *text, const Setup *setup, const char *out, int threads) {
    text_putc(text, '\n');
    write_tensors(text, setup);
    text_printf(text, "#\n# parameters  %zu (%zu trainable)\n", setup->layout.n_params,
                count_trainable(setup));
    text_printf(text, "# memory      about %s on %d thread%s\n",
                phrase_bytes((double)setup_memory(setup, threads)).text, threads,
                threads == 1 ? "" : "s");
    text_printf(text, "# disk        about %s in ", phrase_bytes(cost_disk(setup)).text);
    text_escaped(text, out);
    text_putc(text, '\n');
}

/* Replaces the config's TOML in `text`. */
static bool write_json(Text *text, const Setup *setup, const char *out, int threads, Error *err) {
    const Value *settings =
        toml_parse(text->arena, "the settings", (Bytes){text->data, text->size}, err);
    if (!settings) return false;
    *text = text_new(text->arena);
    JsonWriter json = {.text = text};
    json_open_object(&json, NULL);
    json_value(&json, "config", settings);
    json_string(&json, "out", out);
    json_integer(&json, "parameters", (int64_t)setup->layout.n_params);
    json_integer(&json, "trainable_parameters", (int64_t)count_trainable(setup));
    json_integer(&json, "threads", threads);
    json_integer(&json, "memory_bytes", (int64_t)setup_memory(setup, threads));
    json_number(&json, "disk_bytes", cost_disk(setup));
    json_close_object(&json);
    text_putc(text, '\n');
    return true;
}

/* Only a warning: the settings are worth seeing whatever the default folder holds. */
static bool check_folder(Arena *arena, const Setup *setup, const char *folder, Error *err) {
    RunResult ignored;
    if (run_look(arena, setup, folder, &ignored, err)) return true;
    if (err->status == STATUS_BAD_INPUT) print_warning("training would refuse: %s", err->message);
    return err->status == STATUS_BAD_INPUT;
}

bool dry_run(Arena *arena, const Setup *setup, const TrainOptions *options, int threads,
             Error *err) {
    Text text = text_new(arena);
    config_write(&text, &setup->config, PATHS_ABSOLUTE);
    if (!arena_ok(arena, err) || !check_folder(arena, setup, options->out, err)) return false;
    if (!options->json)
        write_comments(&text, setup, options->out, threads);
    else if (!write_json(&text, setup, options->out, threads, err))
        return false;
    return output_if_whole(&text, err);
}
