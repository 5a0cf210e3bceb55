#include <math.h>

#include "common/cli/grid.h"
#include "common/data/dataset.h"
#include "common/format/utf8.h"
#include "train/command/sample_output.h"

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
        sample_row(sample, index, &row);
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

bool sample_show(Arena *arena, const Sample *sample, bool as_json, Error *err) {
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
