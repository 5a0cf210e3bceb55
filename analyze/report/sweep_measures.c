/* Where a sweep's runs ended: a measure over two axes, and against one. */
#include <math.h>
#include <string.h>

#include "analyze/report/sweep_page.h"

enum { BAR_WIDTH = 10, NONE_ROW = 22 };

typedef struct {
    Grid *grid;
    const char *name, *label;
    const char *median, *never; /* columns of `settings` */
    const char *known;          /* of `runs`: defined where a run has it, or is known to lack it */
    const char *lacking;        /* the word for that */
} Measure;

static Measure measure_named(Grid *grid, const char *name) {
    Arena *arena = grid->page->arena;
    Measure m = {grid,
                 name,
                 measure_label(arena, name),
                 arena_format(arena, "%s_median", name),
                 arena_format(arena, "_%s_never", name),
                 .known = name,
                 .lacking = "never"};
    if (strcmp(name, "learnt_step") == 0) m.known = "learnt";
    if (strcmp(name, "formation_step") == 0 && grid->formed) {
        m.known = "formed";
        m.label = arena_format(arena, "step at which %s", grid->formed);
    }
    if (strncmp(name, "transition_", strlen("transition_")) == 0) {
        m.known = "transitions";
        m.lacking = "none";
    }
    return m;
}

static bool is_known(const Measure *m, size_t row) {
    return run_finished(m->grid, row) && isfinite(number_in(m->grid->runs, row, m->known));
}

static double median_at(const Measure *m, size_t setting) {
    return number_in(m->grid->settings, setting, m->median);
}

/* ---- A phase diagram ---- */

typedef struct {
    size_t runs, known, with_value;
} Counts;

static Counts count_runs(const Measure *m, size_t setting) {
    const Members *members = &m->grid->members[setting];
    Counts counts = {.runs = members->count};
    for (const size_t *row = members->rows; row < members->rows + members->count; row++) {
        counts.known += is_known(m, *row);
        counts.with_value += is_known(m, *row) && isfinite(number_in(m->grid->runs, *row, m->name));
    }
    return counts;
}

/* On a linear scale all have the same decimals: three digits of the largest. */
static const char *cell_words(const Measure *m, size_t setting, Counts counts, const Scale *scale) {
    const Finding *settings = m->grid->settings;
    Arena *arena = m->grid->page->arena;
    double median = median_at(m, setting), largest = fmax(scale->high, -scale->low);
    if (fabs(median) < 0.01)
        return arena_format(arena, "%s%.*g", median < 0 ? "−" : "", largest < 0.1 ? 2 : 1,
                            fabs(median));
    if (isfinite(median) && (scale->log || fabs(median) < largest / 50 || largest > 1e7))
        return arena_format(arena, "%s", phrase_figure(median).text);
    if (isfinite(median))
        return arena_format(arena, "%s%.*f", median < 0 ? "−" : "",
                            (int)fmax(0, 2 - floor(log10(largest))), fabs(median));
    if (number_in(settings, setting, m->never) > 0) return "never";
    if (counts.known) return m->lacking;
    return number_in(settings, setting, "diverged") == (double)counts.runs ? "diverged" : "?";
}

static void draw_cell(Figure *figure, const Measure *m, size_t setting, Box box, const Chart *bar) {
    Counts counts = count_runs(m, setting);
    const char *words = cell_words(m, setting, counts, &bar->y);
    double median = median_at(m, setting), right = box_right(box), bottom = box_bottom(box);
    double share = (box_bottom(bar->box) - chart_y(bar, median)) / bar->box.height;
    double size = fmin(fmin(SMALL_FONT_SIZE, box.height), (box.width - 3) / text_width(words, 1));
    Ink ink = !isfinite(median) ? INK_MUTED : share > 0.55 ? INK_PAPER : INK_TEXT;
    tip_begin(figure, arena_format(figure->arena, "%s\n%s\t%s\nruns with a value\t%zu of %zu",
                                   text_in(m->grid->settings, setting, "setting"), m->label, words,
                                   counts.with_value, counts.runs));
    draw_box(figure, box, isfinite(median) ? shade_ink(share) : INK_PAPER, 1);
    if (size >= 7)
        draw_text(figure, box.x + box.width / 2, box.y + box.height / 2, words,
                  (Font){ink, size, .anchor = ANCHOR_MIDDLE});
    else if (!isfinite(median))
        draw_line(figure, box.x, bottom, right, box.y, (Pen){.ink = INK_AXIS});
    double corner = fmin(7, fmin(box.width, box.height) / 2);
    if (isfinite(median) && counts.with_value < counts.runs)
        draw_line(figure, right - corner, box.y, right, box.y + corner, (Pen){ink, .width = 1.2});
    tip_end(figure);
}

/* The chart that it returns places each value along the bar. */
static Chart draw_bar(Panels *panels, Scale scale) {
    Figure *figure = &panels->figure;
    Box box = {HALF_WIDTH - 34, panels->first.y, BAR_WIDTH, panels->first.height};
    double middle = box.y + box.height / 2;
    draw_text(figure, HALF_WIDTH - 11, fmax(middle, text_width(scale.label, FONT_SIZE) / 2),
              scale.label, (Font){.anchor = ANCHOR_MIDDLE, .turned = true});
    scale.label = NULL;
    Chart bar = {figure, box, {.high = 1, .silent = true}, scale};
    chart_frame(&bar);
    double step = box.height / RAMP_STEPS;
    for (int i = 0; i < RAMP_STEPS; i++)
        draw_box(figure, (Box){box.x, box.y + i * step, box.width, step + 0.3},
                 shade_ink(1 - (i + 0.5) / RAMP_STEPS), 1);
    return bar;
}

static void name_rows(Figure *figure, Box box, const Axis *axis) {
    double height = box.height / (double)axis->count;
    for (size_t v = 0; v < axis->count; v += (size_t)ceil(SMALL_FONT_SIZE / height))
        draw_text(figure, box.x - 6, box_bottom(box) - ((double)v + 0.5) * height, axis->marks[v],
                  (Font){INK_MUTED, SMALL_FONT_SIZE, .anchor = ANCHOR_END});
}

static void draw_diagram(Panels *panels, size_t panel, const Measure *m, const Chart *bar) {
    const Axis *across = panels->within[0], *up = panels->within[1];
    Box box = panel_box(panels, panel);
    double width = box.width / (double)across->count, height = box.height / (double)up->count;
    double *x = arena_new(panels->figure.arena, double, across->count);
    if (!x) return;
    for (size_t v = 0; v < across->count; v++) x[v] = box.x + ((double)v + 0.5) * width;
    for (size_t s = 0; s < m->grid->n_settings; s++)
        if (panels->of_setting[s] == panel)
            draw_cell(&panels->figure, m, s,
                      (Box){x[across->of_setting[s]] - width / 2,
                            box_bottom(box) - (double)(up->of_setting[s] + 1) * height, width,
                            height},
                      bar);
    Text outline = text_new(panels->figure.arena);
    markup(&outline, "M%g %gH%gV%gH%gz", box.x, box.y, box_right(box), box_bottom(box), box.x);
    draw_path(&panels->figure, &outline, (Pen){.ink = INK_AXIS});
    panel_name_values(panels, box, across, x);
    if (panel % panels->columns == 0) name_rows(&panels->figure, box, up);
}

void add_phase_diagram(Grid *grid, const char *measure) {
    Arena *arena = grid->page->arena;
    const Axis *across = &grid->axes[0], *up = &grid->axes[1];
    Measure m = measure_named(grid, measure);
    Scale scale = scale_new(m.label);
    for (size_t s = 0; s < grid->n_settings; s++) scale_include(&scale, median_at(&m, s));
    if (scale.low > scale.high) return;
    const char *note = choose_scale(arena, &scale, true);
    double widest = 20;
    for (size_t v = 0; v < up->count; v++)
        widest = fmax(widest, text_width(up->marks[v], SMALL_FONT_SIZE));
    Panels panels =
        panels_new(grid, across, up, (PanelRoom){widest + 30, 88, .height = 220, .columns = 2});
    if (!panels.of_setting) return;
    Chart bar = draw_bar(&panels, scale);
    for (size_t p = 0; p < panels.count; p++) draw_diagram(&panels, p, &m, &bar);
    panels_finish(&panels, across->label, up->label, &grid->no_axis);
    page_figure(grid->page, &panels.figure,
                (Caption){arena_format(arena, "%s-diagram", measure),
                          arena_format(arena, "The %s", m.label), note,
                          .command = command_with(arena, &grid->sweep, "--table settings"),
                          .field = m.median});
}

/* ---- Against one axis ---- */

typedef struct {
    Measure measure;
    const Axis *axis, *coloured;
    Panels panels;
    double *x;    /* [axis->count]: in the panel being drawn */
    size_t *at;   /* [axis->count]: the settings of one colour in it, or NOT_SHOWN */
    double share; /* of the width around a value, for one colour */
} Against;

/* Colours stand side by side over a name, and in the row above the scale. */
static double place_of(const Against *a, size_t setting, bool lacking) {
    double slot = (double)a->coloured->of_setting[setting] - (double)(a->coloured->count - 1) / 2;
    double width = !a->axis->numeric ? a->share : lacking ? fmin(a->share, 14) : 0;
    return a->x[a->axis->of_setting[setting]] + slot * width;
}

/* Runs without the measure stand in a row of their own, above the scale. */
static void draw_runs(Against *a, const Chart *chart, size_t setting, Pen pen) {
    const Grid *grid = a->measure.grid;
    const Members *members = &grid->members[setting];
    size_t stride = run_stride(&a->panels, a->coloured, setting);
    double spread = a->axis->numeric ? fmin(a->share, 8) : fmin(0.6 * a->share, 40);
    for (size_t i = 0; i < members->count; i += stride) {
        if (!is_known(&a->measure, members->rows[i])) continue;
        double value = number_in(grid->runs, members->rows[i], a->measure.name);
        double y = isfinite(value) ? chart_y(chart, value) : chart->box.y - NONE_ROW + 6;
        double dot_x = place_of(a, setting, isnan(value)) +
                       spread * (((double)i + 0.5) / (double)members->count - 0.5);
        tip_begin(chart->figure, run_tip(grid, members->rows[i]));
        draw_dot(chart->figure, dot_x, y, 3, pen.ink);
        if (pen.dash) draw_dot(chart->figure, dot_x, y, 1.1, INK_PAPER);
        tip_end(chart->figure);
    }
}

/* Medians are joined along numbers, and are bars over names. */
static void draw_colour(Against *a, const Chart *chart, Pen pen) {
    Text line = text_new(chart->figure->arena);
    double half = fmin(0.45 * a->share, 28);
    bool drawing = false;
    for (size_t v = 0; v < a->axis->count; v++) {
        double median = a->at[v] == NOT_SHOWN ? NAN : median_at(&a->measure, a->at[v]);
        double x = isfinite(median) ? place_of(a, a->at[v], false) : 0, y = chart_y(chart, median);
        if (isfinite(median) && a->axis->numeric)
            markup(&line, drawing ? "L%g %g" : "M%g %g", x, y);
        if (isfinite(median) && !a->axis->numeric)
            markup(&line, "M%g %gh%g", x - half, y, 2 * half);
        drawing = isfinite(median);
    }
    if (line.size) draw_path(chart->figure, &line, pen);
    for (size_t v = 0; v < a->axis->count; v++)
        if (a->at[v] != NOT_SHOWN) draw_runs(a, chart, a->at[v], pen);
}

static void draw_against(Against *a, const Chart *chart, size_t panel) {
    Grid *grid = a->measure.grid;
    double n = (double)a->axis->count, colours = (double)a->coloured->count;
    double margin = chart->box.width * (a->axis->numeric && n > 2 ? fmin(0.08, 0.5 / n) : 0.5 / n);
    for (size_t v = 0; v < a->axis->count; v++)
        a->x[v] = chart->box.x + margin + (chart->box.width - 2 * margin) * a->axis->places[v];
    panel_name_values(&a->panels, chart->box, a->axis, a->x);
    a->share = 0.75 * chart->box.width / n / colours;
    for (size_t colour = 0; colour < a->coloured->count; colour++) {
        Pen pen = {0};
        for (size_t v = 0; v < a->axis->count; v++) a->at[v] = NOT_SHOWN;
        for (size_t s = 0; s < grid->n_settings; s++)
            if (a->panels.of_setting[s] == panel && a->coloured->of_setting[s] == colour &&
                setting_pen(grid, a->coloured, s, &pen))
                a->at[a->axis->of_setting[s]] = s;
        draw_colour(a, chart, pen);
    }
}

static void draw_none_row(const Chart *chart, const char *word) {
    Box row = {chart->box.x, chart->box.y - NONE_ROW - 2, chart->box.width, 16};
    draw_box(chart->figure, row, INK_PANEL, 1);
    if (!chart->y.shared)
        draw_text(chart->figure, row.x - 7, row.y + row.height / 2, word,
                  (Font){INK_MUTED, SMALL_FONT_SIZE, .anchor = ANCHOR_END});
}

void add_against(Grid *grid, const Axis *axis, const char *measure) {
    Arena *arena = grid->page->arena;
    Against a = {measure_named(grid, measure), axis, grid_other_axis(grid, axis),
                 .x = arena_new(arena, double, axis->count),
                 .at = arena_new(arena, size_t, axis->count)};
    Scale y = scale_new(a.measure.label);
    bool some_lack = false;
    for (size_t r = 0; r < finding_rows(grid->runs); r++) {
        if (!*text_in(grid->runs, r, "setting") || !is_known(&a.measure, r)) continue;
        scale_include(&y, number_in(grid->runs, r, measure));
        some_lack |= isnan(number_in(grid->runs, r, measure));
    }
    if (y.low > y.high) return;
    const char *note = choose_scale(arena, &y, true);
    a.panels =
        panels_new(grid, axis, a.coloured, (PanelRoom){62, 20, some_lack ? NONE_ROW : 0, 190, 3});
    if (arena->failed) return;
    for (size_t p = 0; p < a.panels.count; p++) {
        Chart chart = panel_chart(&a.panels, p, (Scale){.high = 1, .silent = true}, y);
        if (some_lack) draw_none_row(&chart, a.measure.lacking);
        draw_against(&a, &chart, p);
    }
    panels_finish(&a.panels, arena_format(arena, axis->log ? "%s (log scale)" : "%s", axis->label),
                  y.label, a.coloured);
    page_figure(grid->page, &a.panels.figure,
                (Caption){arena_format(arena, "%s-by-%s", measure, axis->key),
                          arena_format(arena, "The %s against %s", y.label, axis->label), note,
                          .command = command_with(arena, &grid->sweep, "--csv"), .field = measure});
}
