/* Training curves apart from the main one: by class of position, and on each further set. */
#include <math.h>
#include <string.h>

#include "analyze/figure/chart.h"
#include "analyze/history/eval_sets.h"
#include "analyze/report/sections.h"

enum { LEFT = 58, RIGHT = 128, HEIGHT = 190, LONGEST_NAME = 18 };

typedef struct {
    Page *page;
    const Metrics *metrics;
    const char *command;
} Source;

static bool has_optimum(const Source *source, const SetCurves *set) {
    return curve_leaves_zero(&(Curve){.count = source->metrics->n_rows, .y = set->optimal});
}

/* The optimal losses are dashed, in their curves' colours. */
static Figure curves_figure(const Source *source, EvalSets sets, bool of_accuracy) {
    Arena *arena = source->page->arena;
    const double *steps = metrics_column(source->metrics, "step");
    Figure figure = figure_new(arena, HALF_WIDTH, HEIGHT + 54);
    Chart chart = {&figure,
                   {LEFT, 10, HALF_WIDTH - LEFT - RIGHT, HEIGHT},
                   scale_new("step"),
                   scale_new(of_accuracy ? "accuracy" : "loss (nats)")};
    Curve curves[N_SERIES_INKS], optima[N_SERIES_INKS];
    for (size_t s = 0; s < sets.count; s++) {
        const SetCurves *set = &sets.items[s];
        curves[s] =
            (Curve){label_shortened(arena, set->name, LONGEST_NAME), source->metrics->n_rows, steps,
                    of_accuracy ? set->accuracy : set->loss, series_pen(s)};
        optima[s] = (Curve){NULL, !of_accuracy && has_optimum(source, set) ? curves[s].count : 0,
                            steps, set->optimal, .pen = OPTIMAL_PEN};
        optima[s].pen.ink = curves[s].pen.ink;
        chart_include(&chart, &curves[s]);
        chart_include(&chart, &optima[s]);
    }
    chart.x.whole = chart.x.exact = true;
    if (!of_accuracy) scale_choose_log(&chart.y);
    chart_frame(&chart);
    for (size_t s = 0; s < sets.count; s++) chart_line(&chart, &optima[s]);
    chart_lines(&chart, curves, sets.count, "step");
    return figure;
}

/* `kind` is "class" or "set". */
static void add_figures(const Source *source, EvalSets sets, const char *kind) {
    Page *page = source->page;
    if (sets.count < 2) return;
    if (sets.count > N_SERIES_INKS) {
        page_cut(page, "The figures by %s show the first %d of %zu curves.", kind, N_SERIES_INKS,
                 sets.count);
        sets.count = N_SERIES_INKS;
    }
    bool any_optimum = false;
    for (size_t s = 0; s < sets.count; s++) any_optimum |= has_optimum(source, &sets.items[s]);
    Figure loss = curves_figure(source, sets, false), accuracy = curves_figure(source, sets, true);
    page_open(page, "columns");
    page_figure(page, &loss,
                (Caption){arena_format(page->arena, "loss-by-%s", kind),
                          arena_format(page->arena, "Loss by %s", kind),
                          any_optimum ? "A dashed line is the optimal loss there." : NULL,
                          .command = source->command});
    page_figure(page, &accuracy,
                (Caption){arena_format(page->arena, "accuracy-by-%s", kind),
                          arena_format(page->arena, "Accuracy by %s", kind),
                          .command = source->command});
    page_close(page);
}

/* Adds the curves of the columns eval_loss, optimal_loss and accuracy that have this ending, unless
 * nothing is scored there. */
static void add_columns(Arena *arena, const Metrics *metrics, const char *name, const char *ending,
                        EvalSets *sets) {
    SetCurves set = {name, metrics_column(metrics, arena_format(arena, "eval_loss%s", ending)),
                     metrics_column(metrics, arena_format(arena, "optimal_loss%s", ending)),
                     metrics_column(metrics, arena_format(arena, "accuracy%s", ending))};
    if (set.loss && set.optimal && set.accuracy && !isnan(set.loss[0]))
        sets->items[sets->count++] = set;
}

void section_sets(Page *page, const Study *study) {
    static const char OF_CLASS[] = "eval_loss_";
    Arena *arena = page->arena;
    const Metrics *metrics = &study->metrics;
    if (metrics->n_rows < 2 || !metrics_column(metrics, "step")) return;
    EvalSets further = eval_sets_in(arena, metrics);
    EvalSets classes = {.items = arena_new(arena, SetCurves, metrics->n_columns)};
    EvalSets sets = {.items = arena_new(arena, SetCurves, further.count + 1)};
    if (arena->failed) return;
    for (size_t c = 0; c < metrics->n_columns; c++) {
        const char *column = metrics->names[c];
        if (strncmp(column, OF_CLASS, strlen(OF_CLASS)) == 0 && !strchr(column, '.'))
            add_columns(arena, metrics, column + strlen(OF_CLASS), column + strlen("eval_loss"),
                        &classes);
    }
    add_columns(arena, metrics, "its own task", "", &sets);
    for (size_t s = 0; s < further.count; s++) sets.items[sets.count++] = further.items[s];
    if (classes.count < 2 && sets.count < 2) return;

    Source source = {page, metrics, metrics_command(arena, study)};
    page_section(page, "sets", further.count ? "Sets" : "Classes", "What was learnt when");
    add_figures(&source, sets, "set");
    page_table(page, table_of(&study->timeline, "eval_sets"), NULL);
    add_figures(&source, classes, "class");
}
