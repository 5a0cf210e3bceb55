/* A sweep's page: every run's curve, the curves aligned on their transitions, and each axis. */
#include <math.h>
#include <string.h>

#include "analyze/command/options.h"
#include "analyze/figure/chart.h"
#include "analyze/history/sweep_summary.h"
#include "analyze/render/render.h"
#include "analyze/report/sections.h"
#include "common/format/name_index.h"
#include "common/run/metrics.h"
#include "common/run/sweep_folder.h"

enum {
    MOST_RUNS = 400,
    MOST_RUNS_SCORED = 1000,
    MOST_IN_LEGEND = 24,
    LEFT = 62,
    PLOT_HEIGHT = 220
};

typedef struct {
    size_t row, setting; /* in the tables `runs` and `settings` */
    Curve loss;
    double optimal;
} Drawn;

typedef struct {
    Page *page;
    Analysis sweep;
    const Finding *runs, *settings;
    Drawn *drawn;
    size_t n_drawn;
} SweepPage;

/* ---- Choosing runs ---- */

static bool read_curve(SweepPage *s, const char *folder, Drawn *run, Error *err) {
    Arena *arena = s->page->arena, scratch = {0};
    Metrics metrics;
    const char *name = text_in(s->runs, run->row, "name");
    bool ok = metrics_read(&scratch, path_join(&scratch, folder, name), &metrics, err);
    const double *loss = ok ? metrics_column(&metrics, "eval_loss") : NULL;
    run->loss = (Curve){name, .pen = series_pen(run->setting)};
    run->loss.pen.width = 1.3;
    run->loss.pen.opacity = 0.8;
    run->optimal = loss ? metrics_last(&metrics, "optimal_loss") : NAN;
    if (loss) {
        size_t size = metrics.n_rows * sizeof(double);
        run->loss.x = arena_copy(arena, metrics_column(&metrics, "step"), size);
        run->loss.y = arena_copy(arena, loss, size);
        run->loss.count = metrics.n_rows;
    }
    arena_free(&scratch);
    /* The sweep's own findings say what is wrong with a damaged run. */
    return (ok || err->status == STATUS_BAD_INPUT) && arena_ok(arena, err);
}

/* The same number from each setting, as far as they go. */
static bool choose_runs(SweepPage *s, const char *folder, Error *err) {
    Arena *arena = s->page->arena;
    size_t n_settings = finding_rows(s->settings), in_grid = 0;
    size_t *taken = arena_new(arena, size_t, n_settings);
    NameIndex settings = {0};
    for (size_t r = 0; r < n_settings; r++) {
        const char *label = text_in(s->settings, r, "setting");
        name_index_add(arena, &settings, label, strlen(label), r);
    }
    s->drawn = arena_new(arena, Drawn, MOST_RUNS);
    if (!arena_ok(arena, err)) return false;
    for (size_t r = 0; r < finding_rows(s->runs); r++) {
        const char *label = text_in(s->runs, r, "setting");
        size_t setting = name_index_find(&settings, label, strlen(label));
        if (setting == NAME_ABSENT) continue;
        in_grid++;
        if (s->n_drawn == MOST_RUNS ||
            (taken[setting] && (taken[setting] + 1) * n_settings > MOST_RUNS))
            continue;
        taken[setting]++;
        s->drawn[s->n_drawn] = (Drawn){.row = r, .setting = setting};
        if (!read_curve(s, folder, &s->drawn[s->n_drawn++], err)) return false;
    }
    if (n_settings > MOST_IN_LEGEND)
        page_cut(
            s->page,
            "With %zu settings, colours repeat and there is no legend; point at a run to name it.",
            n_settings);
    if (s->n_drawn < in_grid)
        page_cut(s->page, "The figures show %zu of the %zu runs; the medians are of all.",
                 s->n_drawn, in_grid);
    return true;
}

/* ---- Curves ---- */

static const char *run_tip(const SweepPage *s, const Drawn *run) {
    static const char *const COLUMNS[] = {"status", "final_loss", "excess_loss", "transition_step"};
    Arena *arena = s->page->arena;
    Text tip = text_new(arena);
    text_puts(&tip, run->loss.name);
    for (size_t c = 0; c < COUNT_OF(COLUMNS); c++) {
        Cell cell = finding_cell(s->runs, run->row, COLUMNS[c]);
        if (cell.kind != CELL_UNDEFINED)
            text_printf(&tip, "\n%s\t%s", in_words(arena, COLUMNS[c]),
                        cell_shown(arena, cell, SHOW_GENERAL, true));
    }
    return text_string(&tip);
}

/* Ends the figure, below the chart's own axis. */
static void add_legend(const SweepPage *s, const Chart *chart) {
    Figure *figure = chart->figure;
    size_t count = finding_rows(s->settings);
    Legend legend = legend_at(LEFT, HALF_WIDTH, box_bottom(chart->box) + 56);
    figure->height = legend.y - 12;
    if (count < 2 || count > MOST_IN_LEGEND) return;
    for (size_t r = 0; r < count; r++)
        legend_add(figure, &legend,
                   label_shortened(figure->arena, text_in(s->settings, r, "setting"), 72),
                   series_pen(r));
    figure->height = legend.y + 10;
}

static void draw_optimum(const SweepPage *s, const Chart *chart) {
    Scale range = scale_new(NULL);
    for (size_t i = 0; i < s->n_drawn; i++) scale_include(&range, s->drawn[i].optimal);
    double y = chart_y(chart, range.low);
    if (!(range.low >= chart->y.low) || !isfinite(range.low) || y - chart_y(chart, range.high) > 3)
        return;
    draw_line(chart->figure, chart->box.x, y, box_right(chart->box), y, OPTIMAL_PEN);
    draw_text(chart->figure, chart->box.x + 6, y - 8, "optimal",
              (Font){.ink = INK_MUTED, .size = SMALL_FONT_SIZE});
}

/* A copy with its transition at step 0; it has no points if there is none. */
static Curve aligned_curve(const SweepPage *s, const Drawn *run) {
    Curve curve = run->loss;
    double midpoint = number_in(s->runs, run->row, "transition_step");
    double *x = arena_new(s->page->arena, double, curve.count);
    if (!x || !isfinite(midpoint)) curve.count = 0;
    for (size_t i = 0; i < curve.count; i++) x[i] = curve.x[i] - midpoint;
    curve.x = x;
    return curve;
}

static void add_curves(const SweepPage *s, bool aligned, Caption caption) {
    Figure figure = figure_new(s->page->arena, HALF_WIDTH, 0);
    Chart chart = {&figure,
                   {LEFT, 10, HALF_WIDTH - LEFT - 20, PLOT_HEIGHT},
                   scale_new(aligned ? "steps after the run's transition" : "step"),
                   scale_new("evaluation loss (nats)")};
    Curve curves[MOST_RUNS];
    double widest = 0, highest_start = 0;
    for (size_t i = 0; i < s->n_drawn; i++) {
        curves[i] = aligned ? aligned_curve(s, &s->drawn[i]) : s->drawn[i].loss;
        if (curves[i].count == 0) continue;
        chart_include(&chart, &curves[i]);
        scale_include(&chart.y, s->drawn[i].optimal);
        widest = fmax(widest, number_in(s->runs, s->drawn[i].row, "transition_width"));
        highest_start = fmax(highest_start, curves[i].y[0]);
    }
    if (!(chart.x.low < chart.x.high)) return;
    if (aligned) {
        chart.x.low = fmax(chart.x.low, -3 * widest);
        chart.x.high = fmin(chart.x.high, 3 * widest);
    }
    chart.x.whole = chart.x.exact = true;
    scale_choose_log(&chart.y);
    /* On a linear scale, a run that blows up would flatten the rest. */
    if (chart.y.low > 0 && chart.y.high > 5 * highest_start) chart.y.log = true;
    chart_frame(&chart);
    draw_optimum(s, &chart);
    if (aligned) chart_rule(&chart, 0, (Pen){.ink = INK_MUTED, .width = 0.75});
    for (size_t i = 0; i < s->n_drawn; i++) {
        if (curves[i].count == 0) continue;
        tip_begin(&figure, run_tip(s, &s->drawn[i]));
        chart_line(&chart, &curves[i]);
        tip_end(&figure);
    }
    add_legend(s, &chart);
    page_figure(s->page, &figure, caption);
}

/* ---- A measure against an axis ---- */

/* The axis's values stand side by side in the order of the grid, and within each the settings. */
typedef struct {
    const char *names[MOST_RUNS];
    size_t count;
    double x[MOST_RUNS];   /* of each drawn run */
    bool leads[MOST_RUNS]; /* whether it is the first of its setting at its value */
} Places;

static void place_runs(const SweepPage *s, const char *axis, Places *places) {
    size_t value[MOST_RUNS], slot[MOST_RUNS], n_slots[MOST_RUNS] = {0};
    for (size_t i = 0; i < s->n_drawn; i++) {
        const char *name = cell_shown(s->page->arena, finding_cell(s->runs, s->drawn[i].row, axis),
                                      SHOW_GENERAL, true);
        for (value[i] = 0; value[i] < places->count; value[i]++)
            if (strcmp(places->names[value[i]], name) == 0) break;
        if (value[i] == places->count) places->names[places->count++] = name;
        size_t like = 0;
        while (value[like] != value[i] || s->drawn[like].setting != s->drawn[i].setting) like++;
        places->leads[i] = like == i;
        slot[i] = like == i ? n_slots[value[i]]++ : slot[like];
    }
    for (size_t i = 0; i < s->n_drawn; i++)
        places->x[i] =
            (double)value[i] + 0.15 + 0.7 * ((double)slot[i] + 0.5) / (double)n_slots[value[i]];
}

static void name_places(const Chart *chart, const Places *places) {
    double widest = 0;
    for (size_t v = 0; v < places->count; v++)
        widest =
            fmax(widest, text_width(label_shortened(chart->figure->arena, places->names[v], 16),
                                    SMALL_FONT_SIZE));
    size_t stride = (size_t)ceil((widest + 8) * (double)places->count / chart->box.width);
    for (size_t v = 0; v < places->count; v += stride)
        draw_text(chart->figure, chart_x(chart, (double)v + 0.5), box_bottom(chart->box) + 14,
                  label_shortened(chart->figure->arena, places->names[v], 16),
                  (Font){INK_MUTED, SMALL_FONT_SIZE, .anchor = ANCHOR_MIDDLE});
}

static void draw_median(const SweepPage *s, const Chart *chart, const char *measure, size_t setting,
                        double x, double width) {
    Arena *arena = s->page->arena;
    double median = number_in(s->settings, setting, arena_format(arena, "%s_median", measure));
    if (isfinite(median))
        draw_line(chart->figure, x - width / 2, chart_y(chart, median), x + width / 2,
                  chart_y(chart, median), (Pen){.width = 2});
}

/* The dots are the finished runs that have the measure or are known to lack it. */
static bool has_dot(const SweepPage *s, const Drawn *run, const char *measure) {
    const char *known = measure;
    if (strcmp(measure, "transition_step") == 0) known = "transitions";
    if (strcmp(measure, "learnt_step") == 0) known = "learnt";
    return strcmp(text_in(s->runs, run->row, "status"), "finished") == 0 &&
           isfinite(number_in(s->runs, run->row, known));
}

/* Runs without the measure stand in a row of their own, above the scale. */
static void draw_runs(const SweepPage *s, const Chart *chart, const char *axis, const char *measure,
                      const Places *places) {
    bool pooled = !is_seed(axis), any_without = false;
    double none_y = chart->box.y - 24;
    double spread = fmin(56, 0.4 * chart->box.width / (double)finding_rows(s->settings));
    for (size_t i = 0; i < s->n_drawn; i++) {
        const Drawn *run = &s->drawn[i];
        double value = number_in(s->runs, run->row, measure), x = chart_x(chart, places->x[i]);
        if (pooled && places->leads[i])
            draw_median(s, chart, measure, run->setting, x, spread + 16);
        if (!has_dot(s, run, measure)) continue;
        if (!isfinite(value) && !any_without) {
            draw_box(chart->figure, (Box){chart->box.x, none_y - 9, chart->box.width, 18},
                     INK_PANEL, 1);
            draw_text(chart->figure, chart->box.x - 7, none_y, "none",
                      (Font){INK_MUTED, SMALL_FONT_SIZE, .anchor = ANCHOR_END});
            any_without = true;
        }
        double scatter = pooled ? spread * (fmod((double)i * 0.618034, 1) - 0.5) : 0;
        tip_begin(chart->figure, run_tip(s, run));
        double y = isfinite(value) ? chart_y(chart, value) : none_y;
        draw_dot(chart->figure, x + scatter, y, 3.5, run->loss.pen.ink);
        if (run->loss.pen.dash) draw_dot(chart->figure, x + scatter, y, 1.2, INK_PAPER);
        tip_end(chart->figure);
    }
}

static void add_against(const SweepPage *s, const char *axis, const char *measure) {
    Arena *arena = s->page->arena;
    Places *places = arena_new(arena, Places, 1);
    if (!places) return;
    place_runs(s, axis, places);
    Figure figure = figure_new(arena, HALF_WIDTH, 0);
    const char *label =
        strcmp(measure, "learnt_step") == 0 ? "half-learnt step" : in_words(arena, measure);
    Chart chart = {&figure,
                   {LEFT, 36, HALF_WIDTH - LEFT - 20, 180},
                   {axis, 0, (double)places->count, .exact = true, .silent = true},
                   scale_new(label)};
    for (size_t i = 0; i < s->n_drawn; i++)
        if (has_dot(s, &s->drawn[i], measure))
            scale_include(&chart.y, number_in(s->runs, s->drawn[i].row, measure));
    if (chart.y.low > chart.y.high) return;
    scale_choose_log(&chart.y);
    chart_frame(&chart);
    name_places(&chart, places);
    draw_runs(s, &chart, axis, measure, places);
    add_legend(s, &chart);
    page_figure(s->page, &figure,
                (Caption){arena_format(arena, "%s-by-%s", measure, axis),
                          arena_format(arena, "The %s against %s", label, axis),
                          .command = command_with(arena, &s->sweep, "--csv")});
}

/* ---- The page ---- */

static void add_header(const SweepPage *s, StringList axes) {
    Page *page = s->page;
    Text names = text_new(page->arena);
    for (size_t a = 0; a < axes.count; a++)
        text_printf(&names, "%s%s", a ? ", " : "", axes.items[a]);
    markup(&page->body, "<header><div><h1>%s</h1>\n", page->title);
    page_paragraph(page, "about", "A sweep over %s", text_string(&names));
    page_close(page);
    page_open(page, "tiles");
    for (const Finding *f = s->sweep.found.first; f; f = f->next)
        if (f->kind == FINDING_SCALAR && f->value.number > 0)
            page_tile(page, arena_format(page->arena, "runs %s", in_words(page->arena, f->name)),
                      f->value.number, SHOW_GENERAL);
    page_close(page);
    markup(&page->body, "</header>\n");
    page_sentences(page, &s->sweep.found, "warnings");
    page_sentences(page, &page->cuts, "cuts");
}

static void add_sections(const SweepPage *s, const char *folder, StringList axes) {
    Page *page = s->page;
    Text curves = text_new(page->arena);
    text_puts(&curves, "cat ");
    text_shell_word(&curves, folder);
    text_puts(&curves, "/*/metrics.csv");
    page_section(page, "curves", "Curves", "How the runs learnt");
    page_open(page, "columns");
    add_curves(s, false, (Caption){"curves", "Every run", .command = text_string(&curves)});
    text_printf(&curves, "\n%s --csv", s->sweep.command);
    add_curves(s, true,
               (Caption){"curves-aligned", "Aligned on their transitions",
                         "Runs without a transition are left out.",
                         .command = text_string(&curves)});
    page_close(page);
    page_section(page, "settings", "Settings", "What varies across runs");
    page_sentences(page, &s->sweep.found, "summary");
    page_table(page, table_of(&s->sweep, "_losses"), NULL);
    page_sentences(page, &s->sweep.found, "notes");
    const Finding *roles = table_of(&s->sweep, "_roles");
    if (roles && roles->title) page_table(page, roles, NULL);
    page_table(page, table_of(&s->sweep, "_sets"), NULL);
    page_command(page, s->sweep.command, NULL);
    page_section(page, "axes", "Axes", "Against each axis");
    page_paragraph(page, "notes",
                   "A dot is a finished run, and a bar the median of a setting's seeds.%s",
                   finding_rows(s->settings) > N_SERIES_INKS
                       ? " Hollow dots are of the settings with dashed lines."
                       : "");
    page_open(page, "columns");
    for (size_t a = 0; a < axes.count; a++) {
        add_against(s, axes.items[a], "transition_step");
        add_against(s, axes.items[a], "learnt_step");
        add_against(s, axes.items[a], "final_loss");
        for (size_t c = 0; c < s->runs->n_columns; c++)
            if (strstr(s->runs->columns[c].name, ".eval_loss"))
                add_against(s, axes.items[a], s->runs->columns[c].name);
    }
    page_close(page);
    page_section(page, "runs", "Runs", "Every run");
    page_table(page, s->runs, NULL);
    page_command(page, command_with(page->arena, &s->sweep, "--csv"), NULL);
}

bool sections_of_sweep(Page *page, const Request *request, Error *err) {
    SweepListing listing;
    if (!sweep_list(page->arena, request->path, &listing, err)) return false;
    SweepOptions options = {.metrics_only = listing.n_runs > MOST_RUNS_SCORED};
    if (options.metrics_only)
        page_cut(page, "With over %d runs, heads are not scored.", MOST_RUNS_SCORED);
    SweepPage s = {page, .sweep = {.found = findings_new(page->arena)}};
    s.sweep.command = command_line(page->arena, &SWEEP_COMMAND, request, &options);
    if (!command_run(&SWEEP_COMMAND, request, NULL, &options, &s.sweep.found, err)) return false;
    s.runs = table_of(&s.sweep, "runs");
    s.settings = table_of(&s.sweep, "settings");
    if (!choose_runs(&s, request->path, err)) return false;
    add_header(&s, listing.axes);
    add_sections(&s, request->path, listing.axes);
    return true;
}
