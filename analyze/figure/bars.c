#include "analyze/figure/bars.h"

#include <math.h>

#include "analyze/figure/chart.h"

enum { LONGEST_LABEL = 28 };
static const double ROW_HEIGHT = 24, BAR_HEIGHT = 13, VALUE_ROOM = 52, PANEL_GAP = 18;

static double number_at(const Bars *bars, size_t row, const char *column) {
    return column ? finding_cell(bars->table, row, column).number : NAN;
}

static bool has_values(const Bars *bars, const BarPanel *panel) {
    for (size_t r = 0; r < bars->n_rows; r++)
        if (isfinite(number_at(bars, r, panel->column))) return true;
    return false;
}

static Scale scale_for(const Bars *bars, const BarPanel *panel) {
    Scale scale = scale_new(panel->label);
    scale.exact = !panel->null.name;
    scale_include(&scale, 0);
    /* What prints as 0.000 must not fill the panel. */
    scale_include(&scale, fmax(0.01, panel->null.centre + panel->null.reach));
    for (size_t r = 0; r < bars->n_rows; r++) {
        double x = number_at(bars, r, panel->column);
        double error = fmax(0, number_at(bars, r, panel->error_column));
        scale_include(&scale, x - error);
        scale_include(&scale, x + error);
    }
    return scale;
}

static void draw_mark(const Chart *chart, const Bars *bars, const BarPanel *panel, size_t row) {
    Figure *figure = chart->figure;
    double value = number_at(bars, row, panel->column);
    double error = number_at(bars, row, panel->error_column);
    if (!isfinite(value)) return;
    double x = chart_x(chart, value), base = chart_x(chart, panel->null.centre);
    double y = chart->box.y + ((double)row + 0.5) * ROW_HEIGHT;
    Ink ink = bars->inks ? bars->inks[row] : value < 0 ? INK_RED : INK_BLUE;
    if (panel->null.name) {
        draw_line(figure, base, y, x, y, (Pen){.ink = ink, .width = 1.5});
        draw_dot(figure, x, y, 4.5, ink);
    } else {
        draw_box(figure, (Box){fmin(x, base), y - BAR_HEIGHT / 2, fabs(x - base), BAR_HEIGHT}, ink,
                 1);
    }
    if (error > 0)
        draw_line(figure, chart_x(chart, value - error), y, chart_x(chart, value + error), y,
                  (Pen){.width = 1.2});
    draw_text(figure, box_right(chart->box) + VALUE_ROOM - 4, y,
              cell_typeset(figure->arena, (Cell){CELL_NUMBER, value, NULL}, SHOW_FIXED),
              (Font){INK_MUTED, SMALL_FONT_SIZE, .anchor = ANCHOR_END});
}

static void draw_panel(Figure *figure, const Bars *bars, const BarPanel *panel, Box box) {
    Chart chart = {figure, box, scale_for(bars, panel), {.high = 1, .silent = true}};
    chart_frame(&chart);
    double centre = panel->null.centre;
    if (panel->null.name) {
        chart_band(&chart, centre - panel->null.reach, centre + panel->null.reach);
        draw_text(figure, chart_x(&chart, centre), box.y - 9, panel->null.name,
                  (Font){INK_MUTED, SMALL_FONT_SIZE, .anchor = ANCHOR_MIDDLE});
    }
    chart_rule(&chart, centre, (Pen){.ink = INK_AXIS});
    for (size_t r = 0; r < bars->n_rows; r++) draw_mark(&chart, bars, panel, r);
}

static const char *row_tip(Arena *arena, const Bars *bars, size_t row) {
    Text tip = text_new(arena);
    text_puts(&tip, bars->labels[row]);
    for (const BarPanel *p = bars->panels; p < bars->panels + bars->n_panels; p++) {
        double value = number_at(bars, row, p->column),
               error = number_at(bars, row, p->error_column);
        if (isfinite(value)) text_printf(&tip, "\n%s\t%s", p->label, phrase_figure(value).text);
        if (isfinite(error)) text_printf(&tip, " ± %.2g", error);
    }
    return text_string(&tip);
}

Figure bars_figure(Arena *arena, const Bars *bars, double width) {
    Box box = {.y = bars->panels->null.name ? 20 : 4, .height = (double)bars->n_rows * ROW_HEIGHT};
    Figure figure = figure_new(arena, width, box_bottom(box) + 44);
    if (arena->failed) return figure;
    double n_drawn = 0;
    for (size_t p = 0; p < bars->n_panels; p++) n_drawn += has_values(bars, &bars->panels[p]);
    for (size_t r = 0; r < bars->n_rows; r++) {
        const char *label = label_shortened(arena, bars->labels[r], LONGEST_LABEL);
        Box row = {0, box.y + (double)r * ROW_HEIGHT, width, ROW_HEIGHT};
        if (r % 2 == 0) draw_box(&figure, row, INK_PANEL, 1);
        draw_text(&figure, 6, row.y + ROW_HEIGHT / 2, label, (Font){0});
        tip_region(&figure, row, row_tip(arena, bars, r));
        box.x = fmax(box.x, text_width(label, FONT_SIZE) + 20);
    }
    box.width = (width - box.x + PANEL_GAP) / fmax(n_drawn, 1) - VALUE_ROOM - PANEL_GAP;
    for (const BarPanel *p = bars->panels; p < bars->panels + bars->n_panels; p++) {
        if (!has_values(bars, p)) continue;
        draw_panel(&figure, bars, p, box);
        box.x += box.width + VALUE_ROOM + PANEL_GAP;
    }
    return figure;
}
