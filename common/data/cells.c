#include "common/data/cells.h"

#include <stdlib.h>
#include <string.h>

#include "common/format/scanner.h"

static bool is_separator(const CellReader *r, char c) {
    char mark = r->dialect.mark;
    if (!mark) return c == ' ' || c == '\t' || c == ',' || c == ';';
    return c == mark || (mark == ' ' && c == '\t');
}

bool is_separator_note(Bytes line) {
    return line.size == 5 && memcmp(line.data, "sep=", 4) == 0;
}

static void read_number(TextCell *cell) {
    uint64_t whole = 0;
    size_t n = 0;
    for (; n < cell->size && n < 15 && is_digit(cell->text[n]); n++)
        whole = 10 * whole + (uint64_t)(cell->text[n] - '0');
    cell->number = (double)whole;
    cell->is_number = n == cell->size;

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
            if (r->at < r->end && !is_separator(r, *r->at)) break;
            cell->text = text_string(r->unquoted);
            cell->size = r->unquoted->size;
            return true;
        }
        text_putc(r->unquoted, *r->at);
    }
    r->problem = "a quoted cell must end on its line with a quote, then a separator (running text "
                 "is not rows of cells: train on it with task.name = \"text\")";
    return false;
}

/* Spreadsheets write a failed formula as #N/A, #DIV/0! or the like. That must not pass for a
 * comment, which would cut the row short in silence. */
static bool is_spreadsheet_error(const TextCell *cell) {
    const char *text = cell->text;
    size_t n = 1;
    while (n < cell->size && ((text[n] >= 'A' && text[n] <= 'Z') || strchr("/0", text[n]))) n++;
    if (n == cell->size) return n == 4 && memcmp(text, "#N/A", 4) == 0;
    return n > 1 && n + 1 == cell->size && strchr("!?", text[n]);
}

static bool has_invisible(const TextCell *cell) {
    for (const char *at = cell->text, *end = at + cell->size; at < end; at++)
        if ((unsigned char)*at < ' ' || (at + 1 < end && memcmp(at, "\xc2\xa0", 2) == 0))
            return true;
    return false;
}

static bool take_bare(CellReader *r, TextCell *cell) {
    for (cell->text = r->at; r->at < r->end && !is_separator(r, *r->at);) r->at++;
    cell->size = (size_t)(r->at - cell->text);
    while (r->dialect.trims && cell->text[cell->size - 1] == ' ') cell->size--;
    if (r->dialect.mark) return true;
    bool has_hash = *cell->text == '#' && !r->hash_is_name;
    if (has_hash && is_spreadsheet_error(cell))
        r->problem = "a cell holds a spreadsheet's error, such as #N/A; mend its formula";
    else if (has_hash)
        r->saw_comment = true;
    else if (has_invisible(cell))
        r->problem = "a cell holds a non-breaking space or a control character; use plain spaces, "
                     "or put the name in double quotes";
    return !r->problem && !r->saw_comment;
}

/* Of a line with a mark: nothing but spaces, or a comment. */
static bool has_no_cells(const CellReader *r) {
    const char *at = r->at;
    while (at < r->end && *at == ' ') at++;
    return at == r->end || (!r->hash_is_name && *at == '#' && at + 1 < r->end && at[1] == ' ');
}

bool cells_take(CellReader *r, TextCell *cell) {
    *cell = (TextCell){0};
    if (r->count == 0 && r->dialect.mark && has_no_cells(r)) return false;
    while (cell->size == 0) {
        const char *gap = r->at;
        size_t n_marks = r->count == 0; /* the start of a line counts as one */
        for (; r->at < r->end && (is_separator(r, *r->at) || (r->dialect.trims && *r->at == ' '));
             r->at++) {
            n_marks += *r->at == ',' || *r->at == ';';
            cell->n_tabs += *r->at == '\t';
        }
        if (r->at == r->end) return false;
        cell->start = r->at;
        cell->after_comma = r->at == gap + 1 && *gap == ',';
        if (!(*r->at == '"' ? take_quoted(r, cell) : take_bare(r, cell))) return false;
        cell->after_empty |= n_marks > 1 || cell->size == 0;
    }
    r->count++;
    read_number(cell);
    return true;
}
