#include "common/cli/grid.h"

#include <stdarg.h>
#include <stdio.h>

enum { GAP = 2, LONGEST_CELL = 1024 };

typedef struct GridCell {
    const char *text;
    int width;
    Align align;
    Style style;
} GridCell;

void grid_add(Grid *grid, Align align, Style style, const char *cell) {
    GridCell *cells =
        arena_grow(grid->arena, grid->cells, grid->n_cells, &grid->capacity, sizeof *cells);
    if (!cells) return;
    const char *text = string_escaped(grid->arena, cell);
    if (!grid->headless && grid->n_cells < grid->n_columns) style = STYLE_BOLD;
    cells[grid->n_cells++] = (GridCell){text, display_width(text), align, style};
    grid->cells = cells;
}

void grid_printf(Grid *grid, Align align, const char *format, ...) {
    char cell[LONGEST_CELL];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cell, sizeof cell, format, arguments);
    va_end(arguments);
    grid_add(grid, align, STYLE_PLAIN, cell);
}

void grid_render(const Grid *grid, bool colour, Text *text) {
    int *widths = arena_new(grid->arena, int, grid->n_columns);
    if (!widths) return;
    for (size_t i = 0; i < grid->n_cells; i++) {
        int *width = &widths[i % grid->n_columns];
        if (grid->cells[i].width > *width) *width = grid->cells[i].width;
    }
    int owed = 0; /* spaces, written only once something follows them */
    for (size_t i = 0; i < grid->n_cells; i++) {
        const GridCell *cell = &grid->cells[i];
        size_t column = i % grid->n_columns;
        int slack = widths[column] - cell->width;
        owed = column == 0 ? grid->indent : owed + GAP;
        if (cell->align == ALIGN_RIGHT) owed += slack;
        if (*cell->text) {
            text_printf(text, "%*s", owed, "");
            text_styled(text, cell->text, cell->style, colour);
            owed = 0;
        }
        if (cell->align == ALIGN_LEFT) owed += slack;
        if (column + 1 == grid->n_columns || i + 1 == grid->n_cells) text_putc(text, '\n');
    }
}
