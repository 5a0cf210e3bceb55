/* The loss over training, with the heads' scores beneath it on the same axis. */
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "analyze/figure/chart.h"
#include "analyze/history/records.h"
#include "analyze/report/sections.h"

enum { MOST_CURVES = 8, LEFT = 58, RIGHT = 128, LOSS_HEIGHT = 180, PANEL_HEIGHT = 96, GAP = 20 };
enum { MOST_LINKS = 4, MOST_PARTS_UNFOLDED = 6 };
enum { PANEL_LOSS, PANEL_LLC, PANEL_ATTENTION, PANEL_COPYING, PANEL_COMPOSITION, N_PANELS };

/* A transition that ends within this share of a run gets a closer view too. */
#define EARLY 0.25

typedef struct {
    Curve curves[MOST_CURVES];
    size_t count;
} Panel;

typedef struct {
    Arena *arena;
    const Study *study;
    Panel panels[N_PANELS];
    size_t left_out;
    double last_step, onset, midpoint, end;
} Plot;

static void add_curve(Plot *plot, int panel, Curve curve) {
    Panel *to = &plot->panels[panel];
    if (to->count < MOST_CURVES)
        to->curves[to->count++] = curve;
    else
        plot->left_out++;
}

static void add_losses(Plot *plot, const Metrics *metrics) {
    static const char REFERENCE[] = "reference_loss_";
    const double *steps = metrics_column(metrics, "step");
    const struct {
        const char *column, *name;
        Pen pen;
    } losses[] = {{"eval_loss", "evaluation", {.ink = INK_TEXT, .width = 2}},
                  {"train_loss", "training", {.ink = INK_AXIS, .width = 1.2}},
                  {"optimal_loss", "optimal", OPTIMAL_PEN}};
    for (size_t i = 0; i < COUNT_OF(losses); i++) {
        const double *values = metrics_column(metrics, losses[i].column);
        Curve curve = {losses[i].name, metrics->n_rows, steps, values, losses[i].pen};
        if (values && curve_leaves_zero(&curve)) add_curve(plot, PANEL_LOSS, curve);
    }
    for (size_t c = 0; c < metrics->n_columns; c++) {
        if (strncmp(metrics->names[c], REFERENCE, strlen(REFERENCE)) != 0) continue;
        const char *name = in_words(plot->arena, metrics->names[c] + strlen(REFERENCE));
        add_curve(plot, PANEL_LOSS,
                  (Curve){name, metrics->n_rows, steps, metrics_column(metrics, metrics->names[c]),
                          .pen = REFERENCE_PEN});
    }
    plot->last_step = steps[metrics->n_rows - 1];
}

/* A head has one colour in every panel. */
static Pen head_pen(const Study *study, const char *head) {
    int place = 0;
    while (place < study->n_shown &&
           strcmp(study->subject.model.heads[study->shown[place]].name, head) != 0)
        place++;
    return series_pen((size_t)place);
}

static void add_measure(Plot *plot, const char *measure, const char *head, const char *from) {
    Arena *arena = plot->arena;
    const Finding *table = table_of(&plot->study->timeline, "timeline");
    size_t room = (size_t)value_of(&plot->study->timeline, "checkpoints"), count = 0;
    double *steps = arena_new(arena, double, room), *values = arena_new(arena, double, room);
    for (size_t r = 0; values && r < finding_rows(table) && count < room; r++) {
        if (strcmp(text_in(table, r, "measure"), measure) != 0 ||
            strcmp(text_in(table, r, "head"), head) != 0 ||
            strcmp(text_in(table, r, "from"), from) != 0)
            continue;
        steps[count] = number_in(table, r, "step");
        values[count++] = number_in(table, r, "value");
    }
    Curve curve = {head, count, steps, values, head_pen(plot->study, head)};
    int panel = *from                                   ? PANEL_COMPOSITION
                : strcmp(measure, "copying_score") == 0 ? PANEL_COPYING
                                                        : PANEL_ATTENTION;
    if (panel == PANEL_ATTENTION)
        curve.name = arena_format(arena, "%s %.*s", head, (int)strcspn(measure, "_"), measure);
    if (panel == PANEL_COMPOSITION) {
        static const char *const DASHES[MOST_LINKS] = {NULL, "6 3", "2 2", "8 3 2 3"};
        curve.pen.dash = DASHES[plot->panels[panel].count % MOST_LINKS];
        curve.name =
            arena_format(arena, "%s → %s %c", from, head, toupper(strrchr(measure, '_')[1]));
    }
    if (count) add_curve(plot, panel, curve);
}

/* Estimates that came with a warning are gaps in their line. */
static void add_coefficient(Plot *plot, const Finding *table, size_t first) {
    const char *tensors = text_in(table, first, "tensors"), *name = text_in(table, first, "class");
    double *steps = arena_new(plot->arena, double, finding_rows(table));
    double *values = arena_new(plot->arena, double, finding_rows(table));
    size_t count = 0;
    for (size_t r = 0; values && r < finding_rows(table); r++) {
        if (strcmp(text_in(table, r, "tensors"), tensors) != 0 ||
            strcmp(text_in(table, r, "class"), name) != 0)
            continue;
        if (r < first) return;
        steps[count] = number_in(table, r, "step");
        values[count++] = number_in(table, r, "doubted") > 0 ? NAN : number_in(table, r, "llc");
    }
    Pen pen = *tensors ? head_pen(plot->study, tensors) : (Pen){.ink = INK_TEXT, .width = 2};
    if (*name) pen.dash = "4 2";
    add_curve(plot, PANEL_LLC,
              (Curve){coefficient_name(plot->arena, tensors, name), count, steps, values, pen});
}

/* How many other links between heads grew more than this one. */
static int links_ahead(const Finding *parts, size_t row) {
    double rise = number_in(parts, row, "last") - number_in(parts, row, "first");
    int ahead = 0;
    for (size_t r = 0; r < finding_rows(parts); r++)
        ahead += *text_in(parts, r, "from") &&
                 number_in(parts, r, "last") - number_in(parts, r, "first") > rise;
    return ahead;
}

/* The parts of the final circuit. */
static void add_scores(Plot *plot) {
    const Study *study = plot->study;
    const Finding *llc = table_of(&study->timeline, "llc");
    for (size_t r = 0; r < finding_rows(llc); r++) add_coefficient(plot, llc, r);
    const Finding *parts = table_of(&study->timeline, "_parts");
    for (size_t r = 0; r < finding_rows(parts); r++) {
        const char *from = text_in(parts, r, "from");
        if (*from && links_ahead(parts, r) >= MOST_LINKS)
            plot->left_out++;
        else
            add_measure(plot, text_in(parts, r, "measure"), text_in(parts, r, "head"), from);
    }
}

static Scale y_scale(const Panel *panel, int kind, double last_step) {
    static const char *const LABELS[N_PANELS] = {"loss (nats)", "learning coefficient", "attention",
                                                 "copying", "composition"};
    Scale y = scale_new(LABELS[kind]);
    for (const Curve *c = panel->curves; c < panel->curves + panel->count; c++)
        for (size_t i = 0; i < c->count && (i == 0 || c->x[i - 1] < last_step); i++)
            scale_include(&y, c->y[i]);
    if (kind == PANEL_LOSS) scale_choose_log(&y);
    if (kind != PANEL_LOSS) scale_include(&y, 0);
    if (kind == PANEL_ATTENTION || kind == PANEL_COPYING) scale_include(&y, 1);
    return y;
}

static void mark_transition(const Chart *chart, const Plot *plot, bool named) {
    if (!isfinite(plot->midpoint)) return;
    chart_band(chart, plot->onset, plot->end);
    chart_rule(chart, plot->midpoint, (Pen){.ink = INK_MUTED, .width = 0.75});
    const char *name = arena_format(plot->arena, "transition, step %.0f", plot->midpoint);
    double x = chart_x(chart, plot->midpoint) - text_width(name, SMALL_FONT_SIZE) / 2;
    if (named)
        draw_text(chart->figure, fmax(x, chart->box.x + 4), chart->box.y - 10, name,
                  (Font){.ink = INK_MUTED, .size = SMALL_FONT_SIZE});
}

static void mark_phases(const Chart *chart, const Plot *plot, bool named) {
    const Finding *phases = table_of(&plot->study->timeline, "phases");
    double free_from = 0;
    for (size_t r = 0; r < finding_rows(phases); r++) {
        double step = number_in(phases, r, "from_step"), x = chart_x(chart, step) + 4;
        const char *name = arena_format(plot->arena, "phase %zu", r);
        if (step > chart->x.high) return;
        chart_rule(chart, step, (Pen){.ink = INK_RED, .dash = "3 3"});
        if (!named || x < free_from) continue;
        draw_text(chart->figure, x, chart->box.y + 8, name,
                  (Font){.ink = INK_RED, .size = SMALL_FONT_SIZE});
        free_from = x + text_width(name, SMALL_FONT_SIZE) + 4;
    }
}

static Figure plot_figure(const Plot *plot, double last_step) {
    Figure figure = figure_new(plot->arena, HALF_WIDTH, 0);
    Box box = {LEFT, 22, HALF_WIDTH - LEFT - RIGHT, LOSS_HEIGHT};
    int last = N_PANELS - 1;
    while (last > 0 && plot->panels[last].count == 0) last--;
    for (int p = 0; p <= last; p++) {
        const Panel *panel = &plot->panels[p];
        if (panel->count == 0) continue;
        Scale x = {p == last ? "step" : NULL, 0, last_step, .whole = true, .exact = true,
                   .silent = p != last};
        Chart chart = {&figure, box, x, y_scale(panel, p, last_step)};
        chart_frame(&chart);
        mark_transition(&chart, plot, p == PANEL_LOSS);
        mark_phases(&chart, plot, p == PANEL_LOSS);
        chart_lines(&chart, panel->curves, panel->count, "step");
        figure.height = box_bottom(box) + 44;
        box.y = box_bottom(box) + (double)GAP;
        box.height = PANEL_HEIGHT;
    }
    return figure;
}

static bool is_early(const Plot *plot) {
    return plot->end < EARLY * plot->last_step;
}

static void add_figures(Page *page, const Plot *plot) {
    const Study *study = plot->study;
    Text command = text_new(page->arena);
    text_puts(&command, metrics_command(page->arena, study));
    if (study->timeline.command) text_printf(&command, "\n%s --csv", study->timeline.command);
    Figure whole = plot_figure(plot, plot->last_step);
    page_figure(page, &whole,
                (Caption){"training", "The whole run",
                          plot->panels[PANEL_ATTENTION].count + plot->panels[PANEL_COPYING].count +
                                  plot->panels[PANEL_COMPOSITION].count
                              ? "The loss on the run's own evaluation rows, and beneath it the "
                                "heads' scores at each checkpoint."
                              : "The loss on the run's own evaluation rows.",
                          .command = text_string(&command)});
    if (!is_early(plot)) return;
    Figure close = plot_figure(plot, 2 * plot->end);
    page_figure(page, &close,
                (Caption){"transition", "Around the transition",
                          "The band runs from the onset of the drop to its end.",
                          .command = text_string(&command)});
}

void section_training(Page *page, const Study *study) {
    const Analysis *timeline = &study->timeline;
    if (study->metrics.n_rows < 2) return;
    Plot plot = {page->arena, study, .onset = value_of(timeline, "transition_onset"),
                 .midpoint = value_of(timeline, "transition_step"),
                 .end = value_of(timeline, "transition_end")};
    add_losses(&plot, &study->metrics);
    if (timeline->command) add_scores(&plot);
    page_section(page, "training", "Training", "How it was learnt");
    page_open(page, "columns");
    page_open(page, is_early(&plot) ? "wide" : "");
    page_sentences(page, &timeline->found, "summary");
    const Finding *parts = table_of(timeline, "_parts");
    bool folded = is_early(&plot) || finding_rows(parts) > MOST_PARTS_UNFOLDED;
    (folded ? page_folded_table : page_table)(page, parts, "When each part formed");
    const Finding *phases = table_of(timeline, "phases");
    page_table(page, phases, NULL);
    page_sentences_from(page, phases, "notes"); /* earlier ones are of tables in the text alone */
    page_sentences_from(page, table_of(timeline, "eval_sets"), "warnings");
    page_close(page);
    add_figures(page, &plot);
    page_close(page);
    if (plot.left_out)
        page_cut(page,
                 "A training panel shows at most %d curves, and of composition the %d that grew "
                 "most; %zu are left out.",
                 MOST_CURVES, MOST_LINKS, plot.left_out);
}
