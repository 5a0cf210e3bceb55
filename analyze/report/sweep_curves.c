/* A sweep's curves: each setting's median and band, every run, and the runs aligned. */
#include <math.h>
#include <string.h>

#include "analyze/history/formation.h"
#include "analyze/linalg/median.h"
#include "analyze/report/sweep_page.h"

static const PanelRoom ROOM = {.left = 62, .right = 20, .height = 220, .columns = 3};

typedef struct {
    size_t setting;
    size_t row;               /* of a run; NOT_SHOWN for a median */
    Curve curve;              /* its name is its tip */
    const double *low, *high; /* of a median's band */
} Trace;

typedef struct {
    Trace *items;
    size_t count, capacity;
} Traces;

typedef struct {
    Grid *grid;
    const Axis *coloured;
    const char *column;
    Traces runs, medians;
    bool pooled; /* some median is of several runs */
} Curves;

static void add_trace(Arena *arena, Traces *traces, Trace trace) {
    Trace *items = arena_grow(arena, traces->items, traces->count, &traces->capacity, sizeof trace);
    if (!items || arena->failed) return;
    items[traces->count++] = trace;
    traces->items = items;
}

/* ---- Reading ---- */

/* It has no points if the run is damaged, of which the sweep's own findings tell. */
static bool read_curve(Arena *arena, const Curves *c, size_t row, Curve *curve, Error *err) {
    Arena scratch = {0};
    Metrics metrics;
    const char *folder = path_join(&scratch, c->grid->folder, text_in(c->grid->runs, row, "name"));
    bool ok = metrics_read(&scratch, folder, &metrics, err);
    const double *y = ok && metrics.n_rows ? metrics_measure(&scratch, &metrics, c->column) : NULL;
    *curve = (Curve){0};
    if (y) {
        curve->x = arena_copy(arena, metrics_column(&metrics, "step"), metrics.n_rows * sizeof *y);
        curve->y = arena_copy(arena, y, metrics.n_rows * sizeof *y);
        curve->count = metrics.n_rows;
    }
    ok = (ok || err->status == STATUS_BAD_INPUT) && arena_ok(&scratch, err) && arena_ok(arena, err);
    arena_free(&scratch);
    return ok;
}

/* At each step of the first curve, over those that were evaluated at that step. */
static void pool_curves(Arena *scratch, Curves *c, const Curve *curves, size_t count,
                        Trace median) {
    Arena *arena = c->grid->page->arena;
    size_t n = curves[0].count, *next = arena_new(scratch, size_t, count);
    double *room = arena_new(scratch, double, count), *y = arena_new(arena, double, 3 * n);
    if (!next || !room || !y) return;
    for (size_t i = 0; i < n; i++) {
        size_t known = 0;
        for (size_t k = 0; k < count; k++) {
            const Curve *run = &curves[k];
            while (next[k] + 1 < run->count && run->x[next[k]] < curves[0].x[i]) next[k]++;
            if (run->x[next[k]] == curves[0].x[i] && isfinite(run->y[next[k]]))
                room[known++] = run->y[next[k]];
        }
        Median m = median_of(room, known);
        y[i] = m.median;
        y[n + i] = m.low;
        y[2 * n + i] = m.high;
    }
    median.curve.name = arena_format(arena, "%s\nfinished runs\t%zu",
                                     text_in(c->grid->settings, median.setting, "setting"), count);
    median.curve.count = n;
    median.curve.x = arena_copy(arena, curves[0].x, n * sizeof *y);
    median.curve.y = y;
    median.low = y + n;
    median.high = y + 2 * n;
    add_trace(arena, &c->medians, median);
    c->pooled |= count > 1;
}

/* The median is of all the finished runs, however few of them are drawn. */
static bool read_setting(Arena *scratch, Curves *c, size_t setting, Pen pen, size_t stride,
                         Error *err) {
    Arena *arena = c->grid->page->arena;
    const Members *members = &c->grid->members[setting];
    Curve *finished = arena_new(scratch, Curve, members->count);
    size_t count = 0;
    if (!arena_ok(scratch, err)) return false;
    for (size_t i = 0; i < members->count; i++) {
        size_t row = members->rows[i];
        Curve curve;
        if (!read_curve(i % stride ? scratch : arena, c, row, &curve, err)) return false;
        if (curve.count && run_finished(c->grid, row)) finished[count++] = curve;
        if (curve.count == 0 || i % stride) continue;
        curve.name = run_tip(c->grid, row);
        curve.pen = (Pen){pen.ink, members->count > 1 ? 1.1 : pen.width, 0.85, pen.dash};
        add_trace(arena, &c->runs, (Trace){setting, row, .curve = curve});
    }
    if (count)
        pool_curves(scratch, c, finished, count, (Trace){setting, NOT_SHOWN, .curve.pen = pen});
    return arena_ok(scratch, err) && arena_ok(arena, err);
}

static Panels panels_for(const Curves *c) {
    return panels_new(c->grid, c->coloured, &c->grid->no_axis, ROOM);
}

static bool read_curves(Curves *c, Error *err) {
    Panels panels = panels_for(c);
    bool ok = arena_ok(c->grid->page->arena, err);
    for (size_t s = 0; ok && s < c->grid->n_settings; s++) {
        Arena scratch = {0};
        Pen pen;
        if (panels.of_setting[s] != NOT_SHOWN && setting_pen(c->grid, c->coloured, s, &pen))
            ok = read_setting(&scratch, c, s, pen, run_stride(&panels, c->coloured, s), err);
        arena_free(&scratch);
    }
    return ok;
}

/* ---- Scales ---- */

/* Logarithmic where a setting is half learnt within the first thirtieth of the steps. */
static Scale step_scale(const Curves *c) {
    Scale x = scale_new("step");
    double first = INFINITY, soonest = INFINITY;
    for (const Trace *t = c->runs.items; t < c->runs.items + c->runs.count; t++) {
        scale_include(&x, t->curve.x[0]);
        scale_include(&x, t->curve.x[t->curve.count - 1]);
        if (t->curve.count < 2) continue;
        double learnt = number_in(c->grid->settings, t->setting, "learnt_step_median");
        first = fmin(first, t->curve.x[1]);
        if (learnt >= t->curve.x[1]) soonest = fmin(soonest, learnt);
    }
    x.log = first > 0 && 30 * soonest < x.high;
    if (x.log) x.low = first;
    x.whole = x.exact = true;
    return x;
}

/* The highest start, or the median peak if that is higher, as after a change of task. */
static double usual_top(Arena *arena, Traces traces) {
    double *peaks = arena_new(arena, double, traces.count), highest_start = 0;
    if (!peaks) return 0;
    for (size_t t = 0; t < traces.count; t++) {
        const Curve *curve = &traces.items[t].curve;
        highest_start = fmax(highest_start, curve->y[0]);
        for (size_t i = 0; i < curve->count; i++) peaks[t] = fmax(peaks[t], curve->y[i]);
    }
    return fmax(highest_start, median_of(peaks, traces.count).median);
}

static Scale value_scale(const Curves *c, Traces traces, Scale x, bool *capped) {
    Scale y = scale_new(measure_label(c->grid->page->arena, c->column));
    double usual = usual_top(c->grid->page->arena, traces);
    for (const Trace *t = traces.items; t < traces.items + traces.count; t++) {
        for (size_t i = 0; i < t->curve.count; i++) {
            if (t->curve.x[i] < x.low || t->curve.x[i] > x.high) continue;
            scale_include(&y, t->low ? t->low[i] : t->curve.y[i]);
            scale_include(&y, t->high ? t->high[i] : t->curve.y[i]);
        }
    }
    /* A loss that blows up would flatten the rest. */
    *capped = strstr(c->column, "loss") && usual > 0 && y.high > 2 * usual && y.low < usual;
    if (*capped) y.high = 1.25 * usual;
    choose_scale(c->grid->page->arena, &y, false);
    return y;
}

/* A copy that breaks off where it leaves by the top, and so shows no plateau there. */
static Curve within_top(const Chart *chart, Curve curve) {
    const double *y = curve.y, top = chart->y.high;
    double *kept = arena_new(chart->figure->arena, double, curve.count);
    if (!kept) return curve;
    for (size_t i = 0; i < curve.count; i++) {
        bool near =
            y[i] <= top || (i > 0 && y[i - 1] <= top) || (i + 1 < curve.count && y[i + 1] <= top);
        kept[i] = near ? y[i] : NAN;
    }
    curve.y = kept;
    return curve;
}

/* ---- Figures ---- */

static void draw_traces(const Chart *chart, const Panels *panels, size_t panel, Traces traces) {
    bool empty = true;
    for (const Trace *t = traces.items; t < traces.items + traces.count; t++)
        if (panels->of_setting[t->setting] == panel && t->low)
            chart_area(chart, &t->curve, t->low, t->high);
    for (const Trace *t = traces.items; t < traces.items + traces.count; t++) {
        if (panels->of_setting[t->setting] != panel) continue;
        tip_begin(chart->figure, t->curve.name);
        Curve line = within_top(chart, t->curve);
        chart_line(chart, &line);
        tip_end(chart->figure);
        empty = false;
    }
    if (empty)
        draw_text(chart->figure, chart->box.x + 6, chart->box.y + 10, "no runs",
                  (Font){INK_MUTED, .size = SMALL_FONT_SIZE});
}

static void add_figure(const Curves *c, Traces traces, Scale x, Caption caption) {
    bool capped;
    Scale y = value_scale(c, traces, x, &capped);
    if (!(x.low < x.high) || y.low > y.high) return;
    Panels panels = panels_for(c);
    if (!panels.of_setting) return;
    for (size_t p = 0; p < panels.count; p++) {
        Chart chart = panel_chart(&panels, p, x, y);
        if (x.low < 0) chart_rule(&chart, 0, (Pen){.ink = INK_MUTED, .width = 0.75});
        draw_traces(&chart, &panels, p, traces);
    }
    panels_finish(&panels, x.label, y.label, c->coloured);
    caption.caption =
        arena_format(panels.figure.arena, "%s%s%s", caption.caption ? caption.caption : "",
                     capped ? " Losses that blow up leave the scale." : "",
                     x.log ? " Steps are on a log scale, without step 0." : "");
    page_figure(c->grid->page, &panels.figure, caption);
}

static void add_aligned(const Curves *c, Caption caption) {
    Arena *arena = c->grid->page->arena;
    Traces aligned = {0};
    Scale x = scale_new("steps after the run's transition");
    double widest = 0;
    for (size_t r = 0; r < c->runs.count; r++) {
        Trace t = c->runs.items[r];
        double midpoint = number_in(c->grid->runs, t.row, "transition_step");
        double *steps = isfinite(midpoint) ? arena_new(arena, double, t.curve.count) : NULL;
        if (!steps) continue;
        for (size_t i = 0; i < t.curve.count; i++)
            scale_include(&x, steps[i] = t.curve.x[i] - midpoint);
        t.curve.x = steps;
        add_trace(arena, &aligned, t);
        widest = fmax(widest, number_in(c->grid->runs, t.row, "transition_width"));
    }
    x = (Scale){x.label, fmax(x.low, -3 * widest), fmin(x.high, 3 * widest), .whole = true,
                .exact = true};
    add_figure(c, aligned, x, caption);
}

bool add_curves(Grid *grid, const char *column, bool is_loss, Error *err) {
    Arena *arena = grid->page->arena;
    Curves c = {grid, grid_other_axis(grid, NULL), .column = column};
    if (!read_curves(&c, err)) return false;
    Text command = text_new(arena);
    text_puts(&command, "cat ");
    text_shell_word(&command, grid->folder);
    text_puts(&command, "/*/metrics.csv");
    const char *name = is_loss ? "curves" : arena_format(arena, "curves-%s", column);
    const char *of = is_loss ? "" : arena_format(arena, ": %s", measure_label(arena, column));
    Caption caption = {arena_format(arena, "%s-median", name),
                       arena_format(arena, "Each setting over its seeds%s", of),
                       "A line is the median of the finished runs. Its band is a 95% interval for "
                       "that median, or with under six runs their range.",
                       .command = arena_format(arena, "%s", text_string(&command))};
    if (c.pooled) add_figure(&c, c.medians, step_scale(&c), caption);
    add_figure(&c, c.runs, step_scale(&c),
               (Caption){name, arena_format(arena, "Every run%s", of), .command = caption.command});
    text_printf(&command, "\n%s --csv", grid->sweep.command);
    if (is_loss)
        add_aligned(&c, (Caption){"curves-aligned", "Aligned on their transitions",
                                  "Runs without a transition are left out.",
                                  .command = text_string(&command)});
    return arena_ok(arena, err);
}
