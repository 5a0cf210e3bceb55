/* Small panels on shared scales. A figure is as wide as a page's text, so that its lettering can be
 * read in print. */
#include <math.h>

#include "analyze/report/sweep_page.h"

enum { GAP = 24, LINE = 14, UNDER = 32, LONGEST_NAME = 72 };

/* Its place among `most` that are evenly chosen from `count`, with both ends; or NOT_SHOWN. */
static size_t chosen_as(size_t index, size_t count, size_t most) {
    if (count <= most) return index;
    double step = (double)(count - 1) / (double)(most - 1), place = round((double)index / step);
    return (size_t)round(place * step) == index ? (size_t)place : NOT_SHOWN;
}

static bool is_between(const Panels *panels, const Axis *axis) {
    return axis != panels->within[0] && axis != panels->within[1];
}

/* Each combination of the other axes is a panel, with the first of them changing fastest. */
static void assign_panels(Panels *panels) {
    Grid *grid = panels->grid;
    size_t total = 1;
    for (const Axis *axis = grid->axes; axis < grid->axes + grid->n_axes; axis++) {
        if (!is_between(panels, axis)) continue;
        for (size_t s = 0; s < grid->n_settings; s++)
            panels->of_setting[s] += total * axis->of_setting[s];
        /* A row of panels then holds one value of each later axis. */
        if (total == 1 && axis->count < panels->columns) panels->columns = axis->count;
        total *= axis->count;
    }
    for (size_t s = 0; s < grid->n_settings; s++)
        panels->of_setting[s] = chosen_as(panels->of_setting[s], total, MOST_PANELS);
    grid->thinned |= total > MOST_PANELS;
    panels->count = total < MOST_PANELS ? total : MOST_PANELS;
    if (total == 1 || total == 4) panels->columns = total == 1 ? 1 : 2;
}

static void draw_title(Panels *panels, size_t panel, double above) {
    const Grid *grid = panels->grid;
    Arena *arena = grid->page->arena;
    Box box = panel_box(panels, panel);
    double y = box.y - above - 10;
    size_t s = 0;
    while (s < grid->n_settings && panels->of_setting[s] != panel) s++;
    for (size_t a = grid->n_axes; s < grid->n_settings && a-- > 0;) {
        const Axis *axis = &grid->axes[a];
        if (!is_between(panels, axis)) continue;
        const char *title =
            arena_format(arena, "%s: %s", axis->label, axis->marks[axis->of_setting[s]]);
        double shrink = fmin(1, (box.width + GAP - 6) / text_width(title, SMALL_FONT_SIZE));
        draw_text(&panels->figure, box.x + box.width / 2, y, title,
                  (Font){.size = shrink * SMALL_FONT_SIZE, .anchor = ANCHOR_MIDDLE});
        y -= LINE;
    }
}

Panels panels_new(Grid *grid, const Axis *one, const Axis *other, PanelRoom room) {
    Arena *arena = grid->page->arena;
    Panels panels = {grid,
                     {one, other},
                     figure_new(arena, HALF_WIDTH, 0),
                     .columns = room.columns,
                     .of_setting = arena_new(arena, size_t, grid->n_settings)};
    if (!panels.of_setting) return panels;
    assign_panels(&panels);
    double top = room.above, columns = (double)panels.columns;
    for (size_t a = 0; a < grid->n_axes; a++) top += LINE * is_between(&panels, &grid->axes[a]);
    panels.pitch_x = (HALF_WIDTH - room.left - room.right + GAP) / columns;
    panels.first = (Box){room.left, top + 10, panels.pitch_x - GAP,
                         room.height * (columns == 1                     ? 1
                                        : panels.count == panels.columns ? 0.8
                                                                         : 0.6)};
    panels.pitch_y = top + panels.first.height + UNDER;
    for (size_t p = 0; p < panels.count; p++) draw_title(&panels, p, room.above);
    return panels;
}

Box panel_box(const Panels *panels, size_t panel) {
    Box box = panels->first;
    size_t row = panel / panels->columns, column = panel % panels->columns;
    box.x += panels->pitch_x * (double)column;
    box.y += panels->pitch_y * (double)row;
    return box;
}

Chart panel_chart(Panels *panels, size_t panel, Scale x, Scale y) {
    x.label = y.label = NULL;
    y.shared = panel % panels->columns > 0;
    Chart chart = {&panels->figure, panel_box(panels, panel), x, y};
    chart_frame(&chart);
    return chart;
}

void panel_name_values(Panels *panels, Box box, const Axis *axis, const double *x) {
    double free_from = -INFINITY, bottom = box_bottom(box);
    for (size_t v = 0; v < axis->count; v++) {
        double half = text_width(axis->marks[v], SMALL_FONT_SIZE) / 2;
        /* A name cannot be told from its neighbours', so it shrinks where a number is skipped. */
        double shrink = axis->numeric ? 1 : fmin(1, box.width / (double)axis->count / (2 * half));
        shrink = fmax(shrink, 0.65);
        if (x[v] - shrink * half < free_from - 0.01) continue;
        free_from = x[v] + shrink * half + (axis->numeric ? 3 : 0);
        draw_line(&panels->figure, x[v], bottom, x[v], bottom + 4, (Pen){.ink = INK_AXIS});
        draw_text(&panels->figure, x[v], bottom + 14, axis->marks[v],
                  (Font){INK_MUTED, shrink * SMALL_FONT_SIZE, .anchor = ANCHOR_MIDDLE});
    }
}

/* ---- Colours and legends ---- */

static bool value_pen(const Axis *axis, size_t value, Pen *pen) {
    size_t place = chosen_as(value, axis->count, MOST_COLOURS);
    *pen = series_pen(place);
    if (axis->numeric)
        *pen = (Pen){ordered_ink((double)value / (double)(axis->count - 1)), .width = 1.8};
    return place != NOT_SHOWN;
}

bool setting_pen(Grid *grid, const Axis *coloured, size_t setting, Pen *pen) {
    grid->thinned |= coloured->count > MOST_COLOURS;
    return value_pen(coloured, coloured->of_setting[setting], pen);
}

size_t run_stride(const Panels *panels, const Axis *coloured, size_t setting) {
    const Axis *along = panels->within[panels->within[0] == coloured];
    size_t shown = panels->count * along->count *
                   (coloured->count < MOST_COLOURS ? coloured->count : MOST_COLOURS);
    size_t each = shown < MOST_RUNS ? MOST_RUNS / shown : 1;
    size_t stride = (panels->grid->members[setting].count + each - 1) / each;
    panels->grid->thinned |= stride > 1;
    return stride;
}

/* These return the y of their last line. */
static double add_legend(Figure *figure, const Axis *axis, double left, double y) {
    Legend legend = legend_at(left, HALF_WIDTH, y);
    draw_text(figure, left, y, axis->label, (Font){.size = SMALL_FONT_SIZE, .bold = true});
    legend.x += text_width(axis->label, SMALL_FONT_SIZE) + 14;
    if (axis->marks != axis->names) legend.right = left; /* a line for each */
    Pen pen;
    for (size_t v = 0; v < axis->count; v++)
        if (value_pen(axis, v, &pen))
            legend_add(figure, &legend,
                       label_shortened(figure->arena, axis->names[v], LONGEST_NAME),
                       (Pen){pen.ink, 2.5, .dash = pen.dash});
    return legend.y;
}

static double explain_letters(Figure *figure, const Axis *axis, double left, double y) {
    draw_text(figure, left, y, axis->label, (Font){.size = SMALL_FONT_SIZE, .bold = true});
    for (size_t v = 0; v < axis->count; v++) {
        y += LINE + 1;
        draw_text(figure, left, y, axis->marks[v], (Font){INK_MUTED, .size = SMALL_FONT_SIZE});
        draw_text(figure, left + 22, y,
                  label_shortened(figure->arena, axis->names[v], LONGEST_NAME),
                  (Font){.size = SMALL_FONT_SIZE});
    }
    return y;
}

void panels_finish(Panels *panels, const char *x_label, const char *y_label, const Axis *coloured) {
    const Grid *grid = panels->grid;
    Figure *figure = &panels->figure;
    Box first = panels->first;
    double right = box_right(panel_box(panels, panels->columns - 1));
    double bottom = box_bottom(panel_box(panels, panels->count - 1)), y = bottom + 33;
    double shrink = fmin(1, (bottom + first.y) / text_width(y_label, FONT_SIZE));
    draw_text(figure, (first.x + right) / 2, y, x_label, (Font){.anchor = ANCHOR_MIDDLE});
    draw_text(figure, 10, (first.y + bottom) / 2, y_label,
              (Font){.size = shrink * FONT_SIZE, .anchor = ANCHOR_MIDDLE, .turned = true});
    if (coloured->key) y = add_legend(figure, coloured, first.x, y + 23);
    for (const Axis *axis = grid->axes; axis < grid->axes + grid->n_axes; axis++)
        if (axis != coloured && axis->marks != axis->names)
            y = explain_letters(figure, axis, first.x, y + 23);
    figure->height = y + 12;
}

const char *choose_scale(Arena *arena, Scale *scale, bool may_floor) {
    bool dips = scale->low < 0 && scale->high > -10 * scale->low;
    bool floored = dips && may_floor && scale->high > -200 * scale->low;
    if (floored) scale->low = fmax(-scale->low, 1e-6 * scale->high);
    scale->log = scale->low > 0 && scale->high > 20 * scale->low;
    scale->exact = dips && !scale->log;
    return floored
               ? arena_format(arena, "Values under %.2g are at the foot of the scale.", scale->low)
               : NULL;
}
