#include "train/command/llc_output.h"

#include <inttypes.h>
#include <math.h>

#include "common/cli/grid.h"

static const struct {
    const char *mark, *warning;
} DOUBTS[N_DOUBTS] = {
    [DOUBT_DIVERGED] = {"diverged", "a chain diverged, so there is no estimate; lower --step-size"},
    [DOUBT_BELOW_START] = {"below its start",
                           "a chain fell below its start: it is training the model, and the "
                           "estimate is too low; lower --nbeta or raise --localization"},
    [DOUBT_NOT_LEVEL] = {"not level",
                         "the chains have not levelled off, so the estimate depends on their "
                         "length; raise --burn-in, --step-size or --localization"},
};

/* One sentence for all the results with this doubt, or NULL if none has it. */
static const char *warning_of(Arena *arena, const Survey *survey, int doubt) {
    size_t count = 0;
    for (size_t i = 0; i < survey->n_results; i++)
        count += survey->results[i].estimate.doubts[doubt];
    if (count == 0) return NULL;
    if (survey->n_results == 1) return DOUBTS[doubt].warning;
    return arena_format(arena, "in %zu of %zu estimates %s", count, survey->n_results,
                        DOUBTS[doubt].warning);
}

static void print_warnings(Arena *arena, const Survey *survey) {
    for (int doubt = 0; doubt < N_DOUBTS; doubt++) {
        const char *warning = warning_of(arena, survey, doubt);
        if (warning) print_warning("%s", warning);
    }
}

static void add_number(Grid *grid, double x) {
    grid_add(grid, ALIGN_RIGHT, STYLE_PLAIN,
             isfinite(x) ? phrase_format("%.2f", fabs(x) < 0.005 ? 0 : x).text : "-");
}

static void add_row(Grid *grid, const Measurement *m) {
    Text marks = text_new(grid->arena);
    for (int doubt = 0; doubt < N_DOUBTS; doubt++)
        if (m->estimate.doubts[doubt])
            text_printf(&marks, "%s%s", marks.size ? ", " : "", DOUBTS[doubt].mark);
    if (m->place->run) grid_add(grid, ALIGN_LEFT, STYLE_PLAIN, m->place->run);
    grid_printf(grid, ALIGN_RIGHT, "%" PRId64, m->step);
    grid_add(grid, ALIGN_LEFT, STYLE_PLAIN, *m->tensors ? m->tensors : "all");
    grid_printf(grid, ALIGN_RIGHT, "%zu", m->n_weights);
    add_number(grid, m->estimate.llc);
    add_number(grid, m->estimate.error);
    add_number(grid, m->estimate.early);
    add_number(grid, m->estimate.late);
    grid_add(grid, ALIGN_LEFT, STYLE_YELLOW, text_string(&marks));
}

void llc_write_text(Text *text, const Survey *survey) {
    static const char *const HEADINGS[] = {"run",   "step",       "tensors",     "weights", "llc",
                                           "error", "first half", "second half", ""};
    size_t first = survey->places[0].run ? 0 : 1;
    Grid grid = grid_new(text->arena, COUNT_OF(HEADINGS) - first);
    for (size_t i = first; i < COUNT_OF(HEADINGS); i++)
        grid_add(&grid, i == 0 || i == 2 ? ALIGN_LEFT : ALIGN_RIGHT, STYLE_BOLD, HEADINGS[i]);
    for (size_t i = 0; i < survey->n_results; i++) add_row(&grid, &survey->results[i]);
    grid_render(&grid, terminal_of(STREAM_OUT).colour, text);
    print_warnings(text->arena, survey);
}

static void write_estimate(JsonWriter *json, const Survey *survey, const Measurement *m) {
    if (m->place->run) json_string(json, "run", m->place->run);
    json_integer(json, "step", m->step);
    json_string(json, "tensors", m->tensors);
    json_integer(json, "weights", (int64_t)m->n_weights);
    json_number(json, "llc", m->estimate.llc);
    json_number(json, "llc_error", m->estimate.error);
    json_number(json, "first_half", m->estimate.early);
    json_number(json, "second_half", m->estimate.late);
    json_open_array(json, "chains");
    for (int c = 0; c < survey->sampling.chains; c++)
        json_number(json, NULL, chain_mean(&m->chains[c]));
    json_close_array(json);
}

void llc_write_json(Text *text, const Survey *survey) {
    JsonWriter json = {.text = text};
    json_open_object(&json, NULL);
    const Measurement *last = &survey->results[survey->n_results - 1];
    while (last > survey->results && last[-1].place == last->place) last--;
    if (!last->place->run) write_estimate(&json, survey, last);
    json_string(&json, "class", survey->class_name);
    sampling_write_json(&json, &survey->sampling);
    json_open_array(&json, "estimates");
    for (const Measurement *m = survey->results; m < survey->results + survey->n_results; m++) {
        json_open_object(&json, NULL);
        write_estimate(&json, survey, m);
        json_open_array(&json, "warnings");
        for (int doubt = 0; doubt < N_DOUBTS; doubt++)
            if (m->estimate.doubts[doubt]) json_string(&json, NULL, DOUBTS[doubt].warning);
        json_close_array(&json);
        json_close_object(&json);
    }
    json_close_array(&json);
    json_open_array(&json, "warnings");
    for (int doubt = 0; doubt < N_DOUBTS; doubt++) {
        const char *warning = warning_of(text->arena, survey, doubt);
        if (warning) json_string(&json, NULL, warning);
    }
    json_close_array(&json);
    json_close_object(&json);
    text_putc(text, '\n');
    print_warnings(text->arena, survey);
}
