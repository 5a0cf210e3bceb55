/* Aligned tables of text. Add cells row by row, starting with the headings. */
#ifndef HEADLIGHT_CLI_GRID_H
#define HEADLIGHT_CLI_GRID_H

#include "common/cli/terminal.h"

typedef enum { ALIGN_LEFT, ALIGN_RIGHT } Align;

typedef struct {
    Arena *arena;
    size_t n_columns;
    bool headless; /* the first row is not headings */
    int indent;
    struct GridCell *cells;
    size_t n_cells, capacity;
} Grid;

static inline Grid grid_new(Arena *arena, size_t n_columns) {
    return (Grid){.arena = arena, .n_columns = n_columns};
}

/* The cell is copied and escaped. Like a Text, a grid leaves failure in its arena. */
void grid_add(Grid *grid, Align align, Style style, const char *cell);
void grid_printf(Grid *grid, Align align, const char *format, ...) PRINTF_LIKE(3, 4);

/* Appends the rows, with two spaces between columns and none at the end of a line. */
void grid_render(const Grid *grid, bool colour, Text *text);

#endif
