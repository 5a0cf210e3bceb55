#include "analyze/findings/findings.h"

#include <math.h>
#include <string.h>

#include "common/base/machine.h"
#include "common/base/words.h"

static const Cell UNDEFINED = {.kind = CELL_UNDEFINED, .number = NAN};

static const char *copy_of(Arena *arena, const char *string) {
    return string ? arena_format(arena, "%s", string) : NULL;
}

static Cell number_cell(CellKind kind, double x) {
    return isfinite(x) ? (Cell){.kind = kind, .number = x} : UNDEFINED;
}

Cell cell_number(double x) {
    return number_cell(CELL_NUMBER, x);
}

Cell cell_integer(int64_t n) {
    return number_cell(CELL_INTEGER, (double)n);
}

Cell cell_count(bool known, int64_t n) {
    return known ? cell_integer(n) : UNDEFINED;
}

Cell cell_bool(bool truth) {
    return number_cell(CELL_BOOL, truth);
}

Cell cell_text(const char *text) {
    return text ? (Cell){CELL_TEXT, NAN, text} : UNDEFINED;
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
    scalar->value = cell_number(x);
    scalar->show = show;
}

void findings_integer(Findings *out, const char *name, const char *label, int64_t n) {
    add(out, FINDING_SCALAR, name, label)->value = cell_integer(n);
}

void findings_bool(Findings *out, const char *name, const char *label, bool truth) {
    add(out, FINDING_SCALAR, name, label)->value = cell_bool(truth);
}

void findings_text(Findings *out, const char *name, const char *label, const char *text) {
    add(out, FINDING_SCALAR, name, label)->value = cell_text(copy_of(out->arena, text));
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

Finding *findings_list(Findings *out, const char *name, const char *columns) {
    Finding *table = add(out, FINDING_TABLE, name, NULL);
    for (Phrase word; next_word(&columns, &word);) put_column(table, word.text, NULL, SHOW_FIXED);
    return table;
}

Finding *findings_copy(Findings *out, const char *name, const char *title, const Finding *table) {
    Finding *copy = add(out, FINDING_TABLE, name, title);
    for (const Column *c = table->columns; c < table->columns + table->n_columns; c++)
        put_column(copy, c->name, c->label, c->show);
    copy->n_rows =
        table_append(copy, table->cells, table->n_cells)->arena->failed ? 0 : table->n_rows;
    return copy;
}

Finding *table_append(Finding *table, const Cell *cells, size_t count) {
    for (size_t c = 0; c < count; c++) {
        Cell *all = arena_grow(table->arena, table->cells, table->n_cells, &table->cell_capacity,
                               sizeof(Cell));
        if (!all) break;
        table->cells = all;
        all[table->n_cells] = cells[c];
        all[table->n_cells++].text = copy_of(table->arena, cells[c].text);
    }
    return table;
}

static void check_rows(const Finding *table, size_t n_rows) {
    if (table->n_cells != n_rows * table->n_columns)
        arena_fault(table->arena,
                    arena_format(table->arena,
                                 "a row of the table %s does not have a cell for each column",
                                 table->name));
}

void end_row(Finding *table) {
    check_rows(table, table->n_rows + 1);
    table->n_rows += !table->arena->failed;
}

bool findings_ok(const Findings *findings, Error *err) {
    for (const Finding *f = findings->first; f; f = f->next) check_rows(f, f->n_rows);
    return arena_ok(findings->arena, err);
}

void findings_heading(Findings *out, const char *heading) {
    add(out, FINDING_HEADING, NULL, heading);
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

bool findings_can_keep(size_t n_numbers, Error *err) {
    return machine_fits(size_mul(n_numbers, sizeof(double)), "saving these tensors", err) ||
           error_remedy(err, REMEDY_SAVE_LESS);
}

const Finding *findings_find(const Findings *findings, FindingKind kind, const char *name) {
    for (const Finding *finding = findings->first; finding; finding = finding->next)
        if (finding->kind == kind && strcmp(finding->name, name) == 0) return finding;
    return NULL;
}

const Finding *findings_get(const Findings *findings, FindingKind kind, const char *name) {
    const Finding *found = findings_find(findings, kind, name);
    if (!found && findings->first)
        arena_fault(findings->arena, arena_format(findings->arena, "no finding is named %s", name));
    return found;
}

double findings_value(const Findings *findings, const char *name) {
    const Finding *scalar = findings_get(findings, FINDING_SCALAR, name);
    return scalar ? scalar->value.number : NAN;
}

size_t finding_rows(const Finding *table) {
    return table ? table->n_rows : 0;
}

static size_t column_named(const Finding *table, const char *name) {
    size_t c = 0;
    while (c < table->n_columns && strcmp(table->columns[c].name, name) != 0) c++;
    return c;
}

bool finding_has_column(const Finding *table, const char *column) {
    return table && column_named(table, column) < table->n_columns;
}

Cell finding_cell(const Finding *table, size_t row, const char *column) {
    if (!table) return UNDEFINED;
    size_t c = column_named(table, column);
    if (c < table->n_columns)
        return row < table->n_rows ? table->cells[row * table->n_columns + c] : UNDEFINED;
    arena_fault(table->arena,
                arena_format(table->arena, "the table %s has no column %s", table->name, column));
    return UNDEFINED;
}
