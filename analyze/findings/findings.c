#include "analyze/findings/findings.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/base/machine.h"

static const Cell UNDEFINED = {.kind = CELL_UNDEFINED, .number = NAN};

static const char *copy_of(Arena *arena, const char *string) {
    return string ? arena_format(arena, "%s", string) : NULL;
}

static Cell number_cell(CellKind kind, double x) {
    return isfinite(x) ? (Cell){.kind = kind, .number = x} : UNDEFINED;
}

static Cell text_cell(Arena *arena, const char *text) {
    return text ? (Cell){.kind = CELL_TEXT, .number = NAN, .text = copy_of(arena, text)}
                : UNDEFINED;
}

static Finding *add(Findings *out, FindingKind kind, const char *name, const char *title) {
    Finding *finding = arena_new(out->arena, Finding, 1);
    if (finding) {
        *(out->last ? &out->last->next : &out->first) = finding;
        out->last = finding;
    } else {
        finding = &out->discarded;
    }
    *finding = (Finding){.kind = kind,
                         .name = name ? copy_of(out->arena, name) : "",
                         .title = copy_of(out->arena, title),
                         .arena = out->arena};
    return finding;
}

void findings_number(Findings *out, const char *name, const char *label, double x, Show show) {
    Finding *scalar = add(out, FINDING_SCALAR, name, label);
    scalar->value = number_cell(CELL_NUMBER, x);
    scalar->show = show;
}

void findings_integer(Findings *out, const char *name, const char *label, int64_t n) {
    add(out, FINDING_SCALAR, name, label)->value = number_cell(CELL_INTEGER, (double)n);
}

void findings_bool(Findings *out, const char *name, const char *label, bool truth) {
    add(out, FINDING_SCALAR, name, label)->value = number_cell(CELL_BOOL, truth);
}

void findings_text(Findings *out, const char *name, const char *label, const char *text) {
    add(out, FINDING_SCALAR, name, label)->value = text_cell(out->arena, text);
}

Finding *findings_table(Findings *out, const char *name, const char *title, const Column *columns) {
    Finding *table = add(out, FINDING_TABLE, name, title);
    for (const Column *column = columns; column && column->name; column++)
        put_column(table, column->name, column->label, column->show);
    return table;
}

void put_column(Finding *table, const char *name, const char *label, Show show) {
    Column *columns = arena_grow(table->arena, table->columns, table->n_columns,
                                 &table->column_capacity, sizeof(Column));
    if (!columns) return;
    table->columns = columns;
    columns[table->n_columns++] =
        (Column){name ? copy_of(table->arena, name) : "", copy_of(table->arena, label), show};
}

void put_cell(Finding *table, Cell cell) {
    Cell *cells =
        arena_grow(table->arena, table->cells, table->n_cells, &table->cell_capacity, sizeof(Cell));
    if (!cells) return;
    table->cells = cells;
    if (cell.kind == CELL_TEXT)
        cells[table->n_cells++] = text_cell(table->arena, cell.text);
    else
        cells[table->n_cells++] =
            cell.kind == CELL_UNDEFINED ? UNDEFINED : number_cell(cell.kind, cell.number);
}

void put_number(Finding *table, double x) {
    put_cell(table, (Cell){.kind = CELL_NUMBER, .number = x});
}

void put_integer(Finding *table, int64_t n) {
    put_cell(table, (Cell){.kind = CELL_INTEGER, .number = (double)n});
}

void put_count(Finding *table, bool known, int64_t n) {
    put_cell(table, (Cell){.kind = CELL_INTEGER, .number = known ? (double)n : NAN});
}

void put_bool(Finding *table, bool truth) {
    put_cell(table, (Cell){.kind = CELL_BOOL, .number = truth});
}

void put_text(Finding *table, const char *text) {
    put_cell(table, (Cell){.kind = CELL_TEXT, .text = text});
}

PRINTF_LIKE(2, 0) static void set_title(Finding *finding, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, arguments);
    char *title = arena_alloc(finding->arena, length < 0 ? SIZE_MAX : (size_t)length + 1, 1);
    if (title) vsnprintf(title, (size_t)length + 1, format, again);
    va_end(again);
    finding->title = title ? title : "";
}

void findings_say(Findings *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set_title(add(out, FINDING_SENTENCE, "summary", NULL), format, arguments);
    va_end(arguments);
}

void findings_note(Findings *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set_title(add(out, FINDING_SENTENCE, "notes", NULL), format, arguments);
    va_end(arguments);
}

void findings_heading(Findings *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set_title(add(out, FINDING_HEADING, NULL, NULL), format, arguments);
    va_end(arguments);
}

void findings_sentence(Findings *out, const char *list, const char *sentence) {
    add(out, FINDING_SENTENCE, list, sentence);
}

static const char *const *copy_labels(Arena *arena, const char *const *labels, int count) {
    const char **copies = labels ? arena_new(arena, const char *, (size_t)count) : NULL;
    for (int i = 0; copies && i < count; i++) copies[i] = copy_of(arena, labels[i]);
    return copies;
}

void findings_heat_map(Findings *out, const char *name, const char *title, const HeatMap *map) {
    HeatMap *copy = &add(out, FINDING_HEAT_MAP, name, title)->map;
    *copy = *map;
    size_t count = (size_t)map->n_rows * (size_t)map->n_columns;
    copy->values = arena_copy(out->arena, map->values, size_mul(count, sizeof(double)));
    copy->row_labels = copy_labels(out->arena, map->row_labels, map->n_rows);
    copy->column_labels = copy_labels(out->arena, map->column_labels, map->n_columns);
    copy->row_axis = copy_of(out->arena, map->row_axis);
    copy->column_axis = copy_of(out->arena, map->column_axis);
}

Array *findings_tensor(Findings *out, const char *name, int rank, const size_t *shape) {
    Array *array = &add(out, FINDING_TENSOR, name, NULL)->array;
    size_t count = 1;
    for (array->rank = 0; array->rank < rank; array->rank++)
        count = size_mul(count, array->shape[array->rank] = shape[array->rank]);
    array->values = arena_new(out->arena, double, count);
    return array;
}

bool findings_can_keep(size_t n_numbers, const char *way_out, Error *err) {
    if (machine_fits(size_mul(n_numbers, sizeof(double)), "--save", err)) return true;
    Error cause = *err;
    return bad_input(err, "%s; %s", cause.message, way_out);
}

const Finding *findings_get(const Findings *findings, FindingKind kind, const char *name) {
    for (const Finding *finding = findings->first; finding; finding = finding->next)
        if (finding->kind == kind && strcmp(finding->name, name) == 0) return finding;
    return NULL;
}

double findings_value(const Findings *findings, const char *name) {
    const Finding *scalar = findings_get(findings, FINDING_SCALAR, name);
    return scalar ? scalar->value.number : NAN;
}

size_t finding_rows(const Finding *table) {
    return table && table->n_columns ? table->n_cells / table->n_columns : 0;
}

Cell finding_cell(const Finding *table, size_t row, const char *column) {
    if (row >= finding_rows(table)) return UNDEFINED;
    for (size_t c = 0; c < table->n_columns; c++)
        if (strcmp(table->columns[c].name, column) == 0)
            return table->cells[row * table->n_columns + c];
    return UNDEFINED;
}
