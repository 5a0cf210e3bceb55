/* Heat maps in text. A small one shows its numbers, and one alone has a label on each row and
 * column. Several, or a large one, are thumbnails set side by side. */
#include <math.h>
#include <string.h>

#include "analyze/render/render.h"

#include "common/format/utf8.h"

enum { LEVELS = 7, MASKED = LEVELS + 1 }; /* a level runs from -LEVELS to LEVELS */
enum { NUMBER_WIDTH = 7, MOST_NUMBERS = 12, MOST_LABELLED = 64, THUMBNAIL_SIDE = 48 };
enum { LONGEST_LABEL = 12, INDENT = 2, GAP = 3, MOST_LINES = MOST_LABELLED + 8 };

/* One map, as lines that can stand beside another's. */
typedef struct {
    Text lines[MOST_LINES];
    int widths[MOST_LINES], n_lines, width;
} Block;

typedef struct {
    Arena *arena;
    const HeatMap *map;
    Terminal terminal;
    double limit;   /* of the colours */
    int cell_width; /* NUMBER_WIDTH, 2, or 1 for a thumbnail */
    int pooled;     /* a cell stands for a square of this side */
    int n_rows, n_columns, margin;
    Block *block;
} Drawing;

/* ---- Lines ---- */

static void new_line(const Drawing *d) {
    d->block->lines[d->block->n_lines++] = text_new(d->arena);
}

static void put_raw(const Drawing *d, const char *bytes, int width) {
    Block *block = d->block;
    int line = block->n_lines - 1;
    text_puts(&block->lines[line], bytes);
    block->widths[line] += width;
    if (block->widths[line] > block->width) block->width = block->widths[line];
}

/* Starting at that column, or where the line has got to. The words are already escaped. */
static void put_words(const Drawing *d, int column, const char *words, Style style) {
    while (d->block->widths[d->block->n_lines - 1] < column) put_raw(d, " ", 1);
    Text styled = text_new(d->arena);
    text_styled(&styled, words, style, d->terminal.colour);
    put_raw(d, text_string(&styled), display_width(words));
}

static const char *escaped(Arena *arena, const char *string, int most) {
    Text text = text_new(arena);
    text_puts(&text, string_visible(arena, string));
    if (display_width(text_string(&text)) <= most) return text_string(&text);
    while (display_width(text.data) >= most) {
        do text.size--;
        while ((text.data[text.size] & 0xc0) == 0x80);
        text.data[text.size] = '\0';
    }
    return arena_format(arena, "%s~", text.data);
}

/* A thumbnail counts its rows and columns. */
static const char *label(const Drawing *d, const char *const *labels, int index, int most) {
    return labels && d->cell_width > 1 ? escaped(d->arena, labels[index], most)
                                       : arena_format(d->arena, "%d", index * d->pooled);
}

/* ---- Cells ---- */

/* Of the value of largest magnitude that the cell stands for. */
static int level_at(const Drawing *d, int row, int column) {
    const HeatMap *map = d->map;
    double largest = NAN;
    for (int r = row * d->pooled; r < (row + 1) * d->pooled && r < map->n_rows; r++)
        for (int c = column * d->pooled; c < (column + 1) * d->pooled && c < map->n_columns; c++) {
            double x = map->values[(size_t)r * (size_t)map->n_columns + (size_t)c];
            if (isfinite(x) && !(fabs(x) <= fabs(largest))) largest = x;
        }
    return isnan(largest) ? MASKED : (int)lround((double)LEVELS * (largest / d->limit));
}

/* Of xterm's 256: from orange through dark grey to blue. */
static int colour_of(int level) {
    static const int COLOURS[] = {220, 214, 208, 166, 131, 95, 237, 235,
                                  237, 60,  25,  32,  39,  81, 159};
    return COLOURS[LEVELS + level];
}

static void put_cell_of(const Drawing *d, int level, int width) {
    static const char *const SHADES[] = {"=", "=", "=", "=", "-", "-", "·", "·",
                                         "·", "░", "░", "▒", "▒", "▓", "█"};
    static const char PLAIN[] = "====--...::++*#";
    if (level != MASKED && d->terminal.colour) {
        put_raw(d, arena_format(d->arena, "\033[48;5;%dm%*s\033[0m", colour_of(level), width, ""),
                width);
        return;
    }
    for (int i = 0; i < width; i++)
        put_raw(d,
                level == MASKED       ? " "
                : d->terminal.unicode ? SHADES[LEVELS + level]
                                      : (char[]){PLAIN[LEVELS + level], '\0'},
                1);
}

/* Two cells in one character, one above the other. */
static void put_halves(const Drawing *d, int upper, int lower) {
    if (upper == lower)
        put_cell_of(d, upper, 1);
    else if (upper == MASKED || lower == MASKED)
        put_raw(d,
                arena_format(d->arena, "\033[38;5;%dm%s\033[0m",
                             colour_of(upper == MASKED ? lower : upper),
                             upper == MASKED ? "▄" : "▀"),
                1);
    else
        put_raw(d,
                arena_format(d->arena, "\033[38;5;%d;48;5;%dm▀\033[0m", colour_of(upper),
                             colour_of(lower)),
                1);
}

static void put_number_at(const Drawing *d, int row, int column) {
    double x = d->map->values[row * d->n_columns + column];
    const char *digits = cell_shown(d->arena, (Cell){CELL_NUMBER, x, NULL}, SHOW_SHORT, false);
    if (strlen(digits) >= NUMBER_WIDTH) digits = arena_format(d->arena, "%.0e", x);
    put_words(d, d->margin + (column + 1) * NUMBER_WIDTH - (int)strlen(digits), digits,
              fabs(x) >= d->limit / 2         ? STYLE_BOLD
              : level_at(d, row, column) == 0 ? STYLE_DIM
                                              : STYLE_PLAIN);
}

static void put_rows(const Drawing *d) {
    bool halves = d->cell_width == 1 && d->terminal.colour && d->terminal.unicode;
    for (int r = 0; r < d->n_rows; r += halves ? 2 : 1) {
        const char *name =
            d->cell_width > 1 || r % 8 == 0 ? label(d, d->map->row_labels, r, LONGEST_LABEL) : "";
        new_line(d);
        put_words(d, d->margin - 1 - display_width(name), name, STYLE_DIM);
        put_raw(d, " ", 1);
        int end = d->n_columns;
        while (end > 0 && level_at(d, r, end - 1) == MASKED &&
               (!halves || level_at(d, r + 1, end - 1) == MASKED))
            end--;
        for (int c = 0; c < end; c++) {
            if (d->cell_width == NUMBER_WIDTH && level_at(d, r, c) != MASKED)
                put_number_at(d, r, c);
            if (d->cell_width != NUMBER_WIDTH && halves)
                put_halves(d, level_at(d, r, c), level_at(d, r + 1, c));
            if (d->cell_width != NUMBER_WIDTH && !halves)
                put_cell_of(d, level_at(d, r, c), d->cell_width);
        }
    }
}

/* ---- Axes ---- */

/* Narrow columns take turns on several lines, so that each label has room. */
static void put_column_labels(const Drawing *d) {
    int widest = 1;
    for (int c = 0; c < d->n_columns; c++)
        widest =
            (int)fmax(widest, display_width(label(d, d->map->column_labels, c, NUMBER_WIDTH - 1)));
    int n_lines = d->cell_width == 2 ? widest / 2 + 1 : 1;
    for (int line = 0; line < n_lines; line++) {
        new_line(d);
        for (int c = line; c < d->n_columns; c += d->cell_width == 1 ? 8 : n_lines) {
            const char *name = label(d, d->map->column_labels, c, NUMBER_WIDTH - 1);
            int inset = d->cell_width == NUMBER_WIDTH ? NUMBER_WIDTH - display_width(name) : 0;
            put_words(d, d->margin + c * d->cell_width + inset, name, STYLE_DIM);
        }
    }
}

static void put_scale(const Drawing *d) {
    new_line(d);
    put_words(d, d->margin, arena_format(d->arena, "%.3g ", d->map->is_signed ? -d->limit : 0),
              STYLE_DIM);
    for (int level = d->map->is_signed ? -LEVELS : 0; level <= LEVELS; level++)
        put_cell_of(d, level, 1);
    put_words(d, 0, arena_format(d->arena, " %.3g", d->limit), STYLE_DIM);
    if (d->pooled == 1) return;
    new_line(d);
    put_words(d, d->margin,
              arena_format(d->arena, "each the largest of %d by %d", d->pooled, d->pooled),
              STYLE_DIM);
}

/* ---- Layout ---- */

/* Counts the rows and columns for cells of that side, and makes room for the rows' labels. */
static void pool_cells(Drawing *d, int side) {
    d->pooled = side;
    d->n_rows = (d->map->n_rows + side - 1) / side;
    d->n_columns = (d->map->n_columns + side - 1) / side;
    d->margin = 0;
    for (int r = 0; r < d->n_rows; r++)
        d->margin =
            (int)fmax(d->margin, 1 + display_width(label(d, d->map->row_labels, r, LONGEST_LABEL)));
}

static void choose_cells(Drawing *d, bool alone) {
    const HeatMap *map = d->map;
    d->cell_width = 2;
    if (map->n_rows <= MOST_LABELLED) {
        pool_cells(d, 1);
        int room = d->terminal.width - INDENT - d->margin - NUMBER_WIDTH / 2;
        if (map->n_columns <= MOST_NUMBERS && map->n_columns * NUMBER_WIDTH <= room)
            d->cell_width = NUMBER_WIDTH;
        if (d->cell_width == NUMBER_WIDTH || (alone && map->n_columns * 2 <= room)) return;
    }
    double side = fmin(THUMBNAIL_SIDE, d->terminal.width - INDENT - NUMBER_WIDTH);
    d->cell_width = 1;
    pool_cells(d, (int)ceil(fmax(map->n_rows, map->n_columns) / side));
}

static void draw(Arena *arena, const Finding *finding, bool alone, Terminal terminal,
                 Block *block) {
    const HeatMap *map = &finding->map;
    Drawing d = {arena, map, terminal, heat_map_limit(map), .block = block};
    choose_cells(&d, alone);
    new_line(&d);
    put_words(&d, 0, escaped(arena, finding->title, terminal.width - INDENT), STYLE_BOLD);
    new_line(&d);
    put_words(&d, 0, arena_format(arena, "%s by %s", map->row_axis, map->column_axis), STYLE_DIM);
    put_column_labels(&d);
    put_rows(&d);
    if (d.cell_width != NUMBER_WIDTH) put_scale(&d);
}

static void put_blocks(Text *text, const Block *blocks, size_t count) {
    int n_lines = 0;
    for (size_t b = 0; b < count; b++) n_lines = (int)fmax(n_lines, blocks[b].n_lines);
    for (int line = 0; line < n_lines; line++) {
        int owed = 0;
        for (const Block *block = blocks; block < blocks + count; block++) {
            if (line < block->n_lines) {
                text_printf(text, "%*s%s", owed, "", text_string(&block->lines[line]));
                owed = 0;
            }
            owed += block->width - block->widths[line] + GAP;
        }
        text_putc(text, '\n');
    }
}

const Finding *render_heat_maps(Text *text, const Finding *first, Terminal terminal) {
    size_t count = 1, start = 0;
    const Finding *last = first;
    for (; last->next && last->next->kind == FINDING_HEAT_MAP && last->next->title; count++)
        last = last->next;
    Block *blocks = arena_new(text->arena, Block, count);
    const Finding *f = first;
    for (size_t b = 0, used = 0; blocks && b < count; b++, f = f->next) {
        draw(text->arena, f, count == 1, terminal, &blocks[b]);
        if (b > start && used + (size_t)blocks[b].width > (size_t)terminal.width) {
            put_blocks(text, blocks + start, b - start);
            text_putc(text, '\n');
            start = b;
            used = 0;
        }
        used += (size_t)blocks[b].width + GAP;
    }
    if (blocks) put_blocks(text, blocks + start, count - start);
    return last;
}
