#include "common/format/cells.h"

#include <stdlib.h>
#include <string.h>

#include "common/format/scanner.h"

static bool is_separator(char c) {
    return c == ' ' || c == '\t' || c == ',' || c == ';';
}

static void read_number(TextCell *cell) {
    uint64_t whole = 0;
    size_t n = 0;
    for (; n < cell->size && n < 15 && is_digit(cell->text[n]); n++)
        whole = 10 * whole + (uint64_t)(cell->text[n] - '0');
    cell->number = (double)whole;
    cell->is_number = cell->is_plain = n == cell->size;

    char copy[64], *rest;
    if (cell->is_number || cell->size >= sizeof copy) return;
    memcpy(copy, cell->text, cell->size);
    copy[cell->size] = '\0';
    if (strspn(copy, "0123456789+-.eE") != cell->size) return; /* not "nan" or "0x1f" */
    cell->number = strtod(copy, &rest);
    cell->is_number = *rest == '\0';
}

/* At the opening quote. Two quotes inside stand for one. */
static bool take_quoted(CellReader *r, TextCell *cell) {
    r->unquoted->size = 0;
    for (r->at++; r->at < r->end; r->at++) {
        if (*r->at == '"' && (++r->at == r->end || *r->at != '"')) {
            if (r->at < r->end && !is_separator(*r->at)) break;
            cell->text = text_string(r->unquoted);
            cell->size = r->unquoted->size;
            return true;
        }
        text_putc(r->unquoted, *r->at);
    }
    r->problem = "a quoted cell must end with a quote, then a separator";
    return false;
}

bool cells_take(CellReader *r, TextCell *cell) {
    *cell = (TextCell){0};
    while (cell->size == 0) {
        const char *gap = r->at;
        size_t n_marks = r->count == 0; /* the start of a line counts as one */
        for (; r->at < r->end && is_separator(*r->at); r->at++)
            n_marks += *r->at == ',' || *r->at == ';';
        if (r->at == r->end) return false;
        r->saw_comment = *r->at == '#' && !r->hash_is_name;
        if (r->saw_comment) return false;
        cell->after_comma = r->at == gap + 1 && *gap == ',';
        cell->after_empty |= n_marks > 1;
        if (*r->at == '"') {
            if (!take_quoted(r, cell)) return false;
            cell->after_empty |= cell->size == 0;
            continue;
        }
        for (cell->text = r->at; r->at < r->end && !is_separator(*r->at);) r->at++;
        cell->size = (size_t)(r->at - cell->text);
    }
    r->count++;
    read_number(cell);
    return true;
}
