#include "train/command/dry_run.h"

#include <string.h>

#include "common/base/words.h"
#include "common/cli/grid.h"
#include "common/cli/terminal.h"
#include "common/format/json.h"
#include "common/format/tensor_file.h"
#include "common/format/toml.h"
#include "train/run/cost.h"
#include "train/run/run.h"

static size_t count_trainable(const Setup *setup) {
    size_t count = 0;
    for (size_t p = 0; p < setup->layout.n_portions; p++)
        count += setup->rules[p].frozen ? 0 : setup->layout.portions[p].count;
    return count;
}

static const char *rule_name(TensorRule rule) {
    return rule.frozen ? "frozen" : rule.decays ? "" : "no decay";
}

/* Of the tensor whose portions start at `first`: "frozen", or "H0 frozen, H2 no decay". */
static const char *rules_of(Arena *arena, const Setup *setup, size_t first) {
    const Portion *portion = &setup->layout.portions[first];
    const TensorRule *rules = &setup->rules[first];
    Text by_head = text_new(arena);
    bool alike = true;
    for (size_t h = 0; h < portion->tensor->count / portion->count; h++) {
        const char *name = rule_name(rules[h]);
        alike &= strcmp(name, rule_name(rules[0])) == 0;
        if (*name) text_printf(&by_head, "%sH%zu %s", by_head.size ? ", " : "", h, name);
    }
    return alike ? rule_name(rules[0]) : text_string(&by_head);
}

static void write_tensors(Text *text, const Setup *setup) {
    Grid grid = grid_new(text->arena, 4);
    grid.headless = true;
    for (size_t p = 0; p < setup->layout.n_portions; p++) {
        const TensorInfo *tensor = setup->layout.portions[p].tensor;
        if (setup->layout.portions[p].head > 0) continue;
        grid_printf(&grid, ALIGN_LEFT, "# %s", tensor->name);
        grid_add(&grid, ALIGN_LEFT, STYLE_PLAIN, phrase_shape(tensor->rank, tensor->shape).text);
        grid_printf(&grid, ALIGN_RIGHT, "%zu", tensor->count);
        grid_add(&grid, ALIGN_LEFT, STYLE_PLAIN, rules_of(text->arena, setup, p));
    }
    grid_render(&grid, false, text);
}

static void write_comments(Text *text, const Setup *setup, const char *out, int threads) {
    text_putc(text, '\n');
    write_tensors(text, setup);
    text_printf(text, "#\n# parameters  %zu (%zu trainable)\n", setup->layout.n_params,
                count_trainable(setup));
    text_printf(text, "# memory      about %s on %d thread%s\n",
                phrase_bytes((double)setup_memory(setup, threads)).text, threads, plural(threads));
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
    Text json = text;
    if ((options->json || options->with_json) &&
        !(write_json(&json, setup, options->out, threads, err) && output_if_whole(&json, err)))
        return false;
    if (options->json) return true;
    write_comments(&text, setup, options->out, threads);
    return output_if_whole(&text, err);
}
