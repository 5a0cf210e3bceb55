#include <math.h>
#include <string.h>

#include "analyze/render/render.h"
#include "common/cli/flags.h"
#include "common/cli/grid.h"

enum { INDENT = 2, BAR_WIDTH = 12, PROSE_WIDTH = 100 };

/* A table that sets no limit of its own shows this many rows; and once tables and maps have taken
 * this many lines, the rest are left out. */
enum { MOST_ROWS = 300, MOST_LINES = 600 };

/* Wraps, and styles each line on its own so that a pager can start anywhere. */
static void put_prose(Text *text, const char *prose, Style style, Terminal terminal) {
    Text wrapped = text_new(text->arena);
    text_wrap(&wrapped, string_escaped(text->arena, prose), 0,
              terminal.width < PROSE_WIDTH ? terminal.width : PROSE_WIDTH);
    for (char *line = wrapped.data, *end; line && (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        text_styled(text, line, style, terminal.colour);
        text_putc(text, '\n');
    }
}

/* ---- Scalars ---- */

static bool is_shown(const Finding *finding) {
    if (finding->kind == FINDING_SCALAR)
        return finding->title && finding->show != SHOW_HIDDEN && finding->show != SHOW_ERROR;
    return finding->title && finding->kind != FINDING_TENSOR;
}

static const char *scalar_shown(Arena *arena, const Finding *scalar, bool unicode) {
    if (scalar->value.kind == CELL_UNDEFINED) return "undefined";
    const char *value = cell_shown(arena, scalar->value, scalar->show, unicode);
    const Finding *next = scalar->next;
    if (!next || next->show != SHOW_ERROR || next->value.kind == CELL_UNDEFINED) return value;
    return arena_format(arena, "%s %s", value, cell_shown(arena, next->value, SHOW_ERROR, unicode));
}

/* Sets a run of scalars, and returns the last of them. */
static const Finding *put_scalars(Text *text, const Finding *first, Terminal terminal) {
    Grid grid = grid_new(text->arena, 2);
    grid.headless = true;
    const Finding *last = first;
    for (const Finding *f = first; f && (f->kind == FINDING_SCALAR || !is_shown(f)); f = f->next) {
        last = f;
        if (!is_shown(f)) continue;
        grid_add(&grid, ALIGN_LEFT, STYLE_DIM, f->title);
        grid_add(&grid, ALIGN_LEFT, STYLE_PLAIN, scalar_shown(text->arena, f, terminal.unicode));
    }
    grid_render(&grid, terminal.colour, text);
    return last;
}

/* ---- Tables ---- */

Look column_look(const Finding *table, size_t column, size_t n_rows) {
    Look look = {.hidden = true, .align = ALIGN_RIGHT};
    for (size_t r = 0; r < n_rows; r++) {
        Cell cell = table->cells[r * table->n_columns + column];
        if (cell.kind != CELL_UNDEFINED) look.hidden = table->columns[column].show == SHOW_HIDDEN;
        if (cell.kind == CELL_TEXT || cell.kind == CELL_BOOL) look.align = ALIGN_LEFT;
        look.largest = fmax(look.largest, fabs(cell.number));
    }
    return look;
}

const char *column_label(Arena *arena, const Column *column) {
    if (column->show == SHOW_ERROR) return "";
    if (column->label) return column->label;
    char *label = arena_copy(arena, column->name, strlen(column->name));
    for (char *at = label; at && (at = strchr(at, '_'));) *at = ' ';
    return label ? label : "";
}

static void put_bar(Grid *grid, double x, double largest, bool unicode) {
    static const char *const EIGHTHS[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    /* A column that rounds to zero throughout has nothing to draw. */
    int eighths = fabs(x) >= 0.0005 ? (int)lround(8 * BAR_WIDTH * (fabs(x) / largest)) : 0;
    bool fine = unicode && x > 0;
    const char *whole = x < 0 ? (unicode ? "░" : "-") : (unicode ? "█" : "#");
    Text bar = text_new(grid->arena);
    for (int i = 0; i < (fine ? eighths : eighths + 4) / 8; i++) text_puts(&bar, whole);
    if (fine) text_puts(&bar, EIGHTHS[eighths % 8]);
    grid_add(grid, ALIGN_LEFT, x < 0 ? STYLE_RED : STYLE_GREEN, text_string(&bar));
}

size_t bar_after(const Finding *table, const Look *looks, size_t c) {
    const Column *columns = table->columns;
    bool error_follows =
        c + 1 < table->n_columns && columns[c + 1].show == SHOW_ERROR && !looks[c + 1].hidden;
    if (columns[c].show == SHOW_BAR && !error_follows) return c;
    bool ends_bar = c > 0 && columns[c].show == SHOW_ERROR && columns[c - 1].show == SHOW_BAR;
    return ends_bar ? c - 1 : SIZE_MAX;
}

/* With no cells, the headings. */
static void write_row(Grid *grid, const Finding *table, const Look *looks, const Cell *cells,
                      bool unicode) {
    for (size_t c = 0; c < table->n_columns; c++) {
        if (looks[c].hidden) continue;
        const Column *column = &table->columns[c];
        grid_add(grid, looks[c].align,
                 !cells || column->show == SHOW_ERROR ? STYLE_DIM : STYLE_PLAIN,
                 cells ? cell_shown(grid->arena, cells[c], column->show, unicode)
                       : column_label(grid->arena, column));
        size_t bar = bar_after(table, looks, c);
        if (bar != SIZE_MAX)
            put_bar(grid, cells ? cells[bar].number : 0, looks[bar].largest, unicode);
    }
}

static void put_table(Text *text, const Finding *table, Terminal terminal) {
    size_t n_rows = finding_rows(table), n_shown = n_rows;
    size_t most = table->text_rows ? table->text_rows : MOST_ROWS;
    if (most < n_rows) n_shown = most;
    Look *looks = arena_new(text->arena, Look, table->n_columns);
    if (!looks) return;
    Grid grid = grid_new(text->arena, 0);
    grid.indent = INDENT;
    for (size_t c = 0; c < table->n_columns; c++) looks[c] = column_look(table, c, n_shown);
    for (size_t c = 0; c < table->n_columns; c++)
        if (!looks[c].hidden) grid.n_columns += bar_after(table, looks, c) == SIZE_MAX ? 1 : 2;
    if (grid.n_columns == 0) {
        text_printf(text, "%*snone\n", INDENT, "");
        return;
    }
    write_row(&grid, table, looks, NULL, terminal.unicode);
    for (size_t r = 0; r < n_shown; r++)
        write_row(&grid, table, looks, table->cells + r * table->n_columns, terminal.unicode);
    grid_render(&grid, terminal.colour, text);
    if (n_shown == n_rows) return;
    text_styled(text,
                arena_format(text->arena, "%*sand %zu more%s%s", INDENT, "", n_rows - n_shown,
                             is_public(table->name) ? ": see --csv --table " : ": see --json",
                             is_public(table->name) ? table->name : ""),
                STYLE_DIM, terminal.colour);
    text_putc(text, '\n');
}

/* ---- The page ---- */

static bool is_note(const Finding *finding) {
    return finding->kind == FINDING_SENTENCE && strcmp(finding->name, "notes") == 0;
}

static bool needs_gap(const Finding *before, const Finding *finding) {
    if (!before || before->kind == FINDING_HEADING || is_note(finding)) return false;
    return finding->kind != FINDING_SENTENCE || before->kind != FINDING_SENTENCE ||
           strcmp(before->name, finding->name) != 0;
}

static void put_sentence(Text *text, const Finding *sentence, Terminal terminal) {
    if (strcmp(sentence->name, "assumptions") == 0)
        put_prose(text, arena_format(text->arena, "Assumed: %s", sentence->title), STYLE_YELLOW,
                  terminal);
    else
        put_prose(text, sentence->title, is_note(sentence) ? STYLE_DIM : STYLE_PLAIN, terminal);
}

static bool is_bulky(const Finding *finding) {
    return finding->kind == FINDING_TABLE || finding->kind == FINDING_HEAT_MAP;
}

static size_t lines_since(const Text *text, size_t start) {
    size_t count = 0;
    for (size_t i = start; i < text->size; i++) count += text->data[i] == '\n';
    return count;
}

void render_text(Text *text, const Findings *findings, Terminal terminal) {
    const Finding *before = NULL;
    size_t n_lines = 0, n_left_out = 0;
    for (const Finding *f = findings->first; f; f = f->next) {
        if (!is_shown(f) || (f->terminal_only && !terminal.interactive)) continue;
        n_left_out += is_bulky(f) && n_lines >= MOST_LINES;
        if (is_bulky(f) && n_lines >= MOST_LINES) continue;
        size_t start = text->size;
        if (needs_gap(before, f)) text_putc(text, '\n');
        before = f;
        if (f->kind == FINDING_SCALAR)
            f = put_scalars(text, f, terminal);
        else if (f->kind == FINDING_SENTENCE)
            put_sentence(text, f, terminal);
        else if (f->kind == FINDING_HEAT_MAP)
            f = render_heat_maps(text, f, terminal);
        else if (*f->title)
            put_prose(text, f->title, STYLE_BOLD, terminal);
        if (f == before && f->kind == FINDING_TABLE) put_table(text, f, terminal);
        if (is_bulky(f) && f->text_rows <= MOST_ROWS) n_lines += lines_since(text, start);
    }
    if (n_left_out)
        put_prose(text,
                  arena_format(text->arena,
                               "Left out for length: %zu more tables and maps; see --json.",
                               n_left_out),
                  STYLE_DIM, terminal);
}
