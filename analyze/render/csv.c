#include <string.h>

#include "analyze/render/render.h"

static void write_string(Text *text, const char *string, bool escape) {
    if (escape) string = string_escaped(text->arena, string);
    bool quoted = strpbrk(string, ",\"\r\n") != NULL;
    if (quoted) text_putc(text, '"');
    if (*string && strchr("=+-@\t\r", *string)) text_putc(text, '\'');
    for (; *string; string++) {
        if (*string == '"') text_putc(text, '"');
        text_putc(text, *string);
    }
    if (quoted) text_putc(text, '"');
}

static void write_cell(Text *text, Cell cell, bool escape) {
    switch (cell.kind) {
    case CELL_UNDEFINED: break;
    case CELL_NUMBER: text_double(text, cell.number); break;
    case CELL_INTEGER: text_printf(text, "%.0f", cell.number); break;
    case CELL_BOOL: text_puts(text, cell.number != 0 ? "true" : "false"); break;
    case CELL_TEXT: write_string(text, cell.text, escape); break;
    }
}

/* With no cells, the names. */
static void write_line(Text *text, const Finding *table, const Cell *cells, bool escape) {
    const char *separator = "";
    for (size_t c = 0; c < table->n_columns; c++) {
        if (!is_public(table->columns[c].name)) continue;
        text_puts(text, separator);
        separator = ",";
        if (cells)
            write_cell(text, cells[c], escape);
        else
            write_string(text, table->columns[c].name, escape);
    }
    text_putc(text, '\n');
}

void render_csv(Text *text, const Finding *table, bool escape) {
    write_line(text, table, NULL, escape);
    for (size_t r = 0; r < finding_rows(table); r++)
        write_line(text, table, table->cells + r * table->n_columns, escape);
}
