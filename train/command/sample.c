#include "train/command/sample.h"

#include <limits.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/machine.h"
#include "common/cli/flags.h"
#include "common/cli/grid.h"
#include "common/config/config.h"
#include "common/data/dataset.h"
#include "common/format/json.h"
#include "common/format/utf8.h"

enum { ROWS_SHOWN = 4, ROWS_SAVED = 1000 };

typedef struct {
    StringList overrides;
    const char *save;
    int n_rows;
    bool held_out, json, with_json;
    Config config;
    Task task;
} Sample;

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

static void fill_row(const Sample *sample, int index, Sequence *row) {
    int size = sample->config.batch_size;
    Batch batch = {(uint64_t)sample->config.seed, index / size, size};
    if (sample->held_out)
        task_held_out_row(&sample->task, index, row);
    else
        task_train_row(&sample->task, batch, index % size, row);
}

static double target_prob(const Task *task, const Sequence *row, int i) {
    if (row->targets[i] == UNSCORED) return NAN;
    return row->true_probs[(size_t)i * (size_t)task->d_vocab_out + (size_t)row->targets[i]];
}

/* ---- As text: a column for each position ---- */

enum { LINE_TOKEN, LINE_TARGET, LINE_PROB, LINE_CLASS, N_LINES };
static const char *const LINE_NAMES[] = {"token", "target", "true p", "class"};
enum { MARGIN = 8 }; /* the indent and the longest of those names */

static const char *name_of(Arena *arena, const char *const *names, int32_t id) {
    return names ? string_visible(arena, names[id]) : arena_format(arena, "%d", id);
}

/* NULL where the task has no such line. */
static const char *cell(Arena *arena, const Task *task, const Sequence *row, int line, int i) {
    bool scored = row->targets[i] != UNSCORED;
    if (line == LINE_TOKEN) return name_of(arena, task->token_names, row->tokens[i]);
    if (line == LINE_TARGET)
        return scored ? name_of(arena, task->output_names, row->targets[i]) : ".";
    if (line == LINE_CLASS) return row->classes ? arena_format(arena, "%d", row->classes[i]) : NULL;
    if (!row->true_probs) return NULL;
    if (!scored) return ".";
    const char *prob = arena_format(arena, "%.2f", target_prob(task, row, i));
    return prob[0] == '1' ? "1" : prob + (prob[0] == '0');
}

static int column_width(Arena *arena, const Task *task, const Sequence *row, int i) {
    int widest = 0;
    for (int line = 0; line < N_LINES; line++) {
        const char *contents = cell(arena, task, row, line, i);
        if (contents && display_width(contents) > widest) widest = display_width(contents);
    }
    return 2 + widest;
}

static void render_row(Text *text, const Task *task, const Sequence *row, Terminal terminal) {
    for (int first = 0, end = 0; first < row->length; first = end) {
        for (int width = MARGIN; end < row->length; end++) {
            width += column_width(text->arena, task, row, end);
            if (width > terminal.width && end > first) break;
        }
        Grid grid = grid_new(text->arena, (size_t)(end - first) + 1);
        grid.headless = true;
        grid.indent = 2;
        for (int line = 0; line < N_LINES; line++) {
            if (!cell(text->arena, task, row, line, first)) continue;
            grid_add(&grid, ALIGN_LEFT, STYLE_DIM, LINE_NAMES[line]);
            for (int i = first; i < end; i++)
                grid_add(&grid, ALIGN_RIGHT, line == LINE_TOKEN ? STYLE_BOLD : STYLE_PLAIN,
                         cell(text->arena, task, row, line, i));
        }
        if (first > 0) text_putc(text, '\n');
        grid_render(&grid, terminal.colour, text);
    }
}

static void render_task(Text *text, const Task *task) {
    text_printf(text, "%s: %s\n%d tokens, %d outputs\n", task->kind->name, task->kind->summary,
                task->d_vocab, task->d_vocab_out);
    for (size_t i = 0; i < task->facts.count; i++) {
        text_escaped(text, task->facts.items[i]);
        text_putc(text, '\n');
    }
    for (size_t i = 0; i < task->classes.count; i++) {
        text_printf(text, "%s%zu ", i ? ", " : "classes: ", i);
        text_escaped(text, task->classes.items[i]);
    }
    if (task->classes.count) text_putc(text, '\n');
    for (size_t i = 0; i < task->features.count; i++) {
        text_puts(text, i ? ", " : "features: ");
        text_escaped(text, task->features.items[i].name);
    }
    if (task->features.count) text_putc(text, '\n');
}

/* ---- As JSON ---- */

static void json_names(JsonWriter *json, const char *key, const char *const *names, int count) {
    if (names)
        json_strings(json, key, (StringList){names, (size_t)count});
    else
        json_null(json, key);
}

static void json_task(JsonWriter *json, const Sample *sample) {
    const Task *task = &sample->task;
    json_string(json, "task", task->kind->name);
    json_integer(json, "d_vocab", task->d_vocab);
    json_integer(json, "d_vocab_out", task->d_vocab_out);
    json_names(json, "token_names", task->token_names, task->d_vocab);
    json_names(json, "output_names", task->output_names, task->d_vocab_out);
    json_strings(json, "class_names", task->classes);
    json_strings(json, "facts", task->facts);
    json_integer(json, "n_rows", sample->n_rows);
}

static void json_row(JsonWriter *json, const Task *task, const Sequence *row) {
    static const char *const KEYS[] = {"tokens", "targets", "target_probs", "classes"};
    json_open_object(json, NULL);
    for (int line = 0; line < N_LINES; line++) {
        if ((line == LINE_PROB && !row->true_probs) || (line == LINE_CLASS && !row->classes))
            continue;
        json_open_array(json, KEYS[line]);
        for (int i = 0; i < row->length; i++) {
            if (line == LINE_TOKEN) json_integer(json, NULL, row->tokens[i]);
            if (line == LINE_TARGET) json_integer(json, NULL, row->targets[i]);
            if (line == LINE_PROB) json_number(json, NULL, target_prob(task, row, i));
            if (line == LINE_CLASS) json_integer(json, NULL, row->classes[i]);
        }
        json_close_array(json);
    }
    if (row->features) json_features(json, task->features, row);
    json_close_object(json);
}

/* Prints a row at a time, so that memory does not grow with --rows. */
static bool show_rows(Arena *arena, const Sample *sample, bool as_json, Error *err) {
    Sequence row = task_new_row(arena, &sample->task, true);
    Terminal terminal = terminal_of(STREAM_OUT);
    bool ok = arena_ok(arena, err);
    for (int index = 0; ok && index < sample->n_rows; index++) {
        Arena scratch = {0};
        Text text = text_new(&scratch);
        fill_row(sample, index, &row);
        if (as_json) {
            json_row(&(JsonWriter){.text = &text, .needs_comma = index > 0}, &sample->task, &row);
        } else {
            text_printf(&text, "\nrow %d\n", index);
            render_row(&text, &sample->task, &row, terminal);
        }
        ok = output_if_whole(&text, err);
        arena_free(&scratch);
    }
    return ok;
}

static bool show(Arena *arena, const Sample *sample, bool as_json, Error *err) {
    Text text = text_new(arena);
    JsonWriter json = {.text = &text};
    if (as_json) {
        json_open_object(&json, NULL);
        json_task(&json, sample);
        if (sample->save)
            json_string(&json, "saved", sample->save);
        else
            json_open_array(&json, "rows");
    } else {
        render_task(&text, &sample->task);
    }
    if (!output_if_whole(&text, err)) return false;
    if (!sample->save && !show_rows(arena, sample, as_json, err)) return false;
    if (as_json) output_printf("%s}\n", sample->save ? "" : "]");
    return true;
}

/* ---- As a data file ---- */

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
        fill_row(sample, (int)index, &row);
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

static bool save(Arena *arena, const Sample *sample, Error *err) {
    const Task *task = &sample->task;
    unsigned kept = format_extras(sample->save);
    Dataset data;
    if (!check_not_read(task->kind, task->settings.options, sample->save, err) ||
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
    if (!task_open(arena, &sample.config.task, sample.config.model.n_ctx, &sample.task, err))
        return error_in(err, "%s: ", path);
    print_each_warning(sample.task.warnings);
    if (!sample.held_out && sample.task.stored.plain_training_rows) {
        sample.task.classes = (StringList){0};
        sample.task.features = (FeatureList){0};
    }
    return count_rows(&sample, err) && (!sample.save || save(arena, &sample, err)) &&
           (!(sample.json || sample.with_json) || show(arena, &sample, true, err)) &&
           (sample.json || show(arena, &sample, false, err));
}
