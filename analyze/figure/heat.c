#include "analyze/figure/heat.h"

#include <math.h>
#include <string.h>

#include "analyze/figure/chart.h"
#include "analyze/findings/shown.h"
#include "common/format/json.h"

enum { LONGEST_LABEL = 10, LARGEST_CELL = 40, SHORTEST_BAR = 96, BAR_WIDTH = 9, BAR_ROOM = 45 };
static const double SMALLEST_FONT = 7;

/* How the rows, or the columns, are labelled. */
typedef struct {
    const char **labels; /* [count] */
    int count, stride;
    double size, widest;
} Side;

static Side side_new(Arena *arena, const char *const *labels, int count, double cell) {
    Side side = {.labels = arena_new(arena, const char *, (size_t)count)};
    bool counts_up = true;
    for (; side.labels && side.count < count; side.count++) {
        const char *number = arena_format(arena, "%d", side.count);
        const char *label = labels ? labels[side.count] : number;
        counts_up = counts_up && strcmp(label, number) == 0;
        side.labels[side.count] = label_shortened(arena, label, LONGEST_LABEL);
    }
    /* Numbers in order can be skipped without loss. Names shrink first. */
    side.size = SMALL_FONT_SIZE;
    if (!counts_up) side.size = fmax(SMALLEST_FONT, fmin(side.size, 0.9 * cell));
    side.stride = (int)(counts_up ? round_step(fmax(1, 22 / cell)) : ceil(side.size / cell));
    for (int i = 0; i < side.count; i += side.stride)
        side.widest = fmax(side.widest, text_width(side.labels[i], side.size));
    return side;
}

static void open_cells(Text *svg, Box box, double cell) {
    markup(svg, "<g transform=\"translate(%g %g) scale(%g)\"", box.x, box.y, cell);
}

/* One path for each colour, in units of a cell, with equal neighbours joined. */
static void draw_cells(Figure *figure, const HeatMap *map, Box box, double cell, double limit) {
    Text paths[N_INKS];
    for (Ink ink = 0; ink < N_INKS; ink++) paths[ink] = text_new(figure->arena);
    for (int r = 0; r < map->n_rows; r++) {
        const double *row = map->values + (size_t)r * (size_t)map->n_columns;
        for (int c = 0, run; c < map->n_columns; c += run) {
            run = 1;
            if (!isfinite(row[c])) continue;
            Ink ink = ramp_ink(row[c] / limit);
            while (c + run < map->n_columns && isfinite(row[c + run]) &&
                   ramp_ink(row[c + run] / limit) == ink)
                run++;
            markup(&paths[ink], "M%d %dh%dv1h-%dz", c, r, run, run);
        }
    }
    open_cells(&figure->body, box, cell);
    markup(&figure->body, " class=\"cells\" shape-rendering=\"crispEdges\">\n");
    for (Ink ink = INK_RAMP; ink < N_INKS; ink++)
        if (paths[ink].size)
            markup(&figure->body, "<path fill=\"%s\" d=\"%s\"/>\n", ink_colour(ink, false).text,
                   paths[ink].data);
    markup(&figure->body, "</g>\n");
}

static void draw_colour_bar(Figure *figure, Box bar, double low, double high, const char *label) {
    int first = low < 0 ? -RAMP_STEPS : 0;
    double step = bar.height / (RAMP_STEPS - first + 1);
    markup(&figure->body, "<g shape-rendering=\"crispEdges\">");
    for (int level = RAMP_STEPS; level >= first; level--)
        draw_box(figure, (Box){bar.x, bar.y + (RAMP_STEPS - level) * step, bar.width, step + 0.3},
                 (Ink)(INK_ZERO + level), 1);
    markup(&figure->body, "</g>");
    for (int i = 0; i < 3; i++)
        draw_text(figure, box_right(bar) + 4, bar.y + 4 + (bar.height - 8) * i / 2,
                  phrase_figure(high + (low - high) * i / 2).text,
                  (Font){.ink = INK_MUTED, .size = SMALL_FONT_SIZE});
    draw_text(figure, box_right(bar) + 36, bar.y + bar.height / 2, label,
              (Font){INK_MUTED, SMALL_FONT_SIZE, ANCHOR_MIDDLE, .turned = true});
}

static void write_labels(JsonWriter *json, const char *key, const char *const *labels, int count) {
    json_open_array(json, key);
    for (int i = 0; labels && i < count; i++)
        json_string(json, NULL, label_shortened(json->text->arena, labels[i], 4 * LONGEST_LABEL));
    json_close_array(json);
}

/* What the page needs to show the value under the pointer. A masked cell's value is empty. */
static void add_values(Figure *figure, const HeatMap *map, Box box, double cell,
                       const char *quantity) {
    Text about = text_new(figure->arena), *svg = &figure->overlay;
    JsonWriter json = {.text = &about};
    json_open_object(&json, NULL);
    json_string(&json, "quantity", quantity);
    json_string(&json, "rowAxis", map->row_axis);
    json_string(&json, "columnAxis", map->column_axis);
    json_integer(&json, "height", map->n_rows);
    json_integer(&json, "width", map->n_columns);
    write_labels(&json, "rows", map->row_labels, map->n_rows);
    write_labels(&json, "columns", map->column_labels, map->n_columns);
    json_close_object(&json);
    open_cells(svg, box, cell);
    markup(svg, " data-map=\"%s\" data-values=\"", text_string(&about));
    for (int i = 0; i < map->n_rows * map->n_columns; i++) {
        if (isfinite(map->values[i])) text_printf(svg, "%.3g", map->values[i]);
        text_putc(svg, ',');
    }
    markup(svg, "\"><rect class=\"field\" width=\"%d\" height=\"%d\"/></g>", map->n_columns,
           map->n_rows);
}

/* A row that is too faint to see has no peak worth a mark. */
static void mark_peaks(Figure *figure, const HeatMap *map, Box box, double cell, double limit) {
    for (int r = 0; r < map->n_rows; r++) {
        const double *row = map->values + (size_t)r * (size_t)map->n_columns;
        int peak = 0;
        for (int c = 1; c < map->n_columns; c++)
            if (row[c] > row[peak]) peak = c;
        if (row[peak] >= limit / 200)
            draw_dot(figure, box.x + (peak + 0.5) * cell, box.y + (r + 0.5) * cell,
                     fmax(1.2, fmin(3, 0.28 * cell)), INK_TEXT);
    }
}

/* Upright if a smaller size lets them be. */
static bool must_turn(Side *columns, double cell) {
    double shrink = fmin(1, (cell * columns->stride - 3.8) / fmax(columns->widest, 1));
    if (shrink < 1 && columns->size * shrink <= SMALLEST_FONT + 1) return true;
    columns->size *= shrink;
    return false;
}

Figure heat_figure(Arena *arena, const HeatMap *map, HeatStyle style) {
    double cell =
        floor(100 * fmin(LARGEST_CELL, style.side / fmax(map->n_rows, map->n_columns))) / 100;
    bool counts = style.is_sequence && cell < SMALLEST_FONT;
    Side rows = side_new(arena, counts ? NULL : map->row_labels, map->n_rows, cell);
    Side columns = side_new(arena, counts ? NULL : map->column_labels, map->n_columns, cell);
    bool turned = must_turn(&columns, cell);
    Box box = {fmax(rows.widest, 14) + 26, 6, cell * map->n_columns, cell * map->n_rows};
    Box bar = {box_right(box) + 12, box.y, BAR_WIDTH, fmax(box.height, SHORTEST_BAR)};
    double foot = box_bottom(box) + (turned ? fmax(columns.widest, 12) : 12) + 18;
    double limit = heat_map_limit(map), low = map->is_signed ? -limit : 0;
    double bar_room =
        fmax(BAR_ROOM, 6 + text_width(phrase_figure(low < 0 ? low : limit).text, SMALL_FONT_SIZE));
    Figure figure = figure_new(arena, box_right(bar) + bar_room, fmax(foot, box_bottom(bar)) + 10);
    if (arena->failed) return figure;

    draw_cells(&figure, map, box, cell, limit);
    if (style.marks_peaks) mark_peaks(&figure, map, box, cell, limit);
    for (int r = 0; r < rows.count; r += rows.stride)
        draw_text(&figure, box.x - 5, box.y + (r + 0.5) * cell, rows.labels[r],
                  (Font){INK_MUTED, rows.size, .anchor = ANCHOR_END});
    for (int c = 0; c < columns.count; c += columns.stride)
        draw_text(
            &figure, box.x + (c + 0.5) * cell, box_bottom(box) + (turned ? 4 : 10),
            columns.labels[c],
            (Font){INK_MUTED, columns.size, turned ? ANCHOR_END : ANCHOR_MIDDLE, .turned = turned});
    draw_text(&figure, 8, box.y + fmax(box.height, text_width(map->row_axis, FONT_SIZE)) / 2,
              map->row_axis, (Font){.anchor = ANCHOR_MIDDLE, .turned = true});
    draw_text(&figure, box.x + box.width / 2, foot, map->column_axis,
              (Font){.anchor = ANCHOR_MIDDLE});
    draw_colour_bar(&figure, bar, low, limit, style.quantity);
    add_values(&figure, map, box, cell, style.quantity);
    return figure;
}

HeatMap heat_map_corner(Arena *arena, const HeatMap *map, int most) {
    HeatMap corner = *map;
    if (corner.n_rows > most) corner.n_rows = most;
    if (corner.n_columns > most) corner.n_columns = most;
    size_t width = (size_t)corner.n_columns;
    double *values = arena_new(arena, double, (size_t)corner.n_rows *width);
    for (size_t r = 0; values && r < (size_t)corner.n_rows; r++)
        memcpy(values + r * width, map->values + r * (size_t)map->n_columns,
               width * sizeof *values);
    corner.values = values;
    return corner;
}
