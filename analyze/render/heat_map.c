#include <math.h>

#include "analyze/render/render.h"
#include "common/cli/grid.h"

enum { CELL_WIDTH = 7 };

static void put_label(Grid *grid, const char *const *labels, int index) {
    grid_add(grid, ALIGN_RIGHT, STYLE_DIM,
             labels ? labels[index] : arena_format(grid->arena, "%d", index));
}

void render_heat_map(Text *text, const HeatMap *map, Terminal terminal) {
    if ((map->n_columns + 1) * CELL_WIDTH > terminal.width) {
        text_printf(text, "  %d by %d numbers: see --json\n", map->n_rows, map->n_columns);
        return;
    }
    Grid grid = grid_new(text->arena, (size_t)map->n_columns + 1);
    grid.indent = 2;
    grid_add(&grid, ALIGN_RIGHT, STYLE_DIM, "");
    for (int c = 0; c < map->n_columns; c++) put_label(&grid, map->column_labels, c);
    const double *value = map->values;
    for (int r = 0; r < map->n_rows; r++) {
        put_label(&grid, map->row_labels, r);
        for (int c = 0; c < map->n_columns; c++, value++) {
            Cell cell = {.kind = isfinite(*value) ? CELL_NUMBER : CELL_UNDEFINED, .number = *value};
            grid_add(&grid, ALIGN_RIGHT, STYLE_PLAIN,
                     cell_shown(text->arena, cell, SHOW_SHORT, terminal.unicode));
        }
    }
    grid_render(&grid, terminal.colour, text);
}
