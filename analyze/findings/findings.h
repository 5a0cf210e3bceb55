/* What an analysis returns: named scalars, tables, heat maps, tensors and sentences, in order.
 * Text, JSON, CSV, saved tensors and the report are renderings of them (render/render.h).
 *
 *     static const Column COLUMNS[] = {{.name = "head"}, {"loss", "without it", SHOW_FIXED}, {0}};
 *     Finding *table = findings_table(out, "heads", "Each head removed in turn", COLUMNS);
 *     put_row(table, cell_text("L0H0"), cell_number(loss));
 *     findings_say(out, "L0H0 matters most.");
 *     return findings_ok(out, err);
 *
 * Adding never reports failure and never returns a NULL Finding: check once, at the end. Strings
 * are copied. A finding or a column whose name is NULL or "" is shown in text alone, and a finding
 * with a NULL title everywhere but there. A name that starts with '_' is the same, but lets the
 * report find it. A number that is not finite is undefined: JSON null, or
 * an empty cell. */
#ifndef HEADLIGHT_FINDINGS_FINDINGS_H
#define HEADLIGHT_FINDINGS_FINDINGS_H

#include "common/base/arena.h"

typedef enum { CELL_UNDEFINED, CELL_NUMBER, CELL_INTEGER, CELL_BOOL, CELL_TEXT } CellKind;

typedef struct {
    CellKind kind;
    double number; /* of a number, an integer or a bool; otherwise NaN */
    const char *text;
} Cell;

Cell cell_number(double x);
Cell cell_integer(int64_t n);
Cell cell_count(bool known, int64_t n); /* undefined unless it is known */
Cell cell_bool(bool truth);
Cell cell_text(const char *text); /* NULL is undefined */

static inline bool is_public(const char *name) {
    return *name && *name != '_';
}

/* How the text rendering rounds a number. JSON and CSV always give every digit. */
typedef enum {
    SHOW_FIXED,      /* 2.345 */
    SHOW_SHORT,      /* 0.93 */
    SHOW_SIGNED,     /* +0.120 */
    SHOW_BAR,        /* +0.120, then a bar in proportion to the column's largest */
    SHOW_ERROR,      /* a standard error, shown as ±0.004 after the column or scalar before it */
    SHOW_PERCENT,    /* 93.1% for 0.931 */
    SHOW_SCIENTIFIC, /* 3.6e-15 */
    SHOW_GENERAL,    /* four significant digits */
    SHOW_HIDDEN,     /* left out of the text rendering */
} Show;

typedef struct {
    const char *name;  /* in JSON and CSV; NULL ends a list of columns */
    const char *label; /* in text; NULL for the name with spaces for underscores */
    Show show;
} Column;

/* A matrix to draw. NaN marks a cell that does not exist, such as a masked score. */
typedef struct {
    int n_rows, n_columns;
    const double *values;                                 /* [n_rows, n_columns] */
    const char *const *row_labels, *const *column_labels; /* NULL to count from 0 */
    const char *row_axis, *column_axis;                   /* "destination", "source" */
    bool is_signed;                                       /* on a scale centred on zero */
} HeatMap;

enum { TENSOR_MAX_RANK = 4 };

typedef struct {
    int rank;
    size_t shape[TENSOR_MAX_RANK];
    double *values;
    bool is_integer; /* saved as int64 */
} Array;

typedef enum {
    FINDING_SCALAR,
    FINDING_TABLE,
    FINDING_HEAT_MAP,
    FINDING_TENSOR,
    FINDING_SENTENCE, /* its name is the JSON list that it joins: "summary", "notes", ... */
    FINDING_HEADING,  /* in text alone */
} FindingKind;

typedef struct Finding Finding;
struct Finding {
    FindingKind kind;
    const char *name;  /* its JSON field or saved name */
    const char *title; /* in text: a scalar's label, a caption, the sentence. NULL hides it there */
    Finding *next;

    Cell value; /* of a scalar */
    Show show;

    Column *columns; /* of a table */
    Cell *cells;     /* [rows, n_columns] */
    size_t n_rows, n_columns, n_cells, column_capacity, cell_capacity;
    size_t text_rows; /* if not 0, text shows this many rows and counts the rest */

    HeatMap map;
    bool terminal_only; /* an extra, which text leaves out of a pipe */
    Array array;
    Arena *arena;
};

typedef struct {
    Arena *arena;
    bool wants_tensors;     /* analyses build their large tensors only if this is set */
    const char *main_table; /* what --csv prints; NULL for the first table */
    Finding *first, *last;
    Finding discarded; /* takes the place of a finding for which there was no memory */
} Findings;

static inline Findings findings_new(Arena *arena) {
    return (Findings){.arena = arena};
}

/* Whether memory lasted, every row had a cell for each column, and no look-up missed. */
bool findings_ok(const Findings *findings, Error *err);

/* ---- Scalars. In text, neighbours are set as one aligned block. ---- */

void findings_number(Findings *out, const char *name, const char *label, double x, Show show);
void findings_integer(Findings *out, const char *name, const char *label, int64_t n);
void findings_bool(Findings *out, const char *name, const char *label, bool truth);
void findings_text(Findings *out, const char *name, const char *label, const char *text);

/* ---- Tables: in JSON, a list with an object per row. ---- */

/* `columns` may be NULL. Add any further ones before the first cell. */
Finding *findings_table(Findings *out, const char *name, const char *title, const Column *columns);
void put_column(Finding *table, const char *name, const char *label, Show show);

/* A table for programs alone, with plain columns: "head position token". */
Finding *findings_list(Findings *out, const char *name, const char *columns);

/* Another table with the same columns and rows. */
Finding *findings_copy(Findings *out, const char *name, const char *title, const Finding *table);

/* put_row adds a row's cells, from left to right; or its last ones, after put_cells. */
#define CELL_LIST(...)                                                                             \
    (const Cell[]){__VA_ARGS__}, sizeof((const Cell[]){__VA_ARGS__}) / sizeof(Cell)
#define put_cells(table, ...) table_append(table, CELL_LIST(__VA_ARGS__))
#define put_row(table, ...) end_row(put_cells(table, __VA_ARGS__))
Finding *table_append(Finding *table, const Cell *cells, size_t count);
void end_row(Finding *table);

/* ---- Sentences ---- */

/* A conclusion; JSON lists them under "summary". */
#define findings_say(out, ...)                                                                     \
    findings_sentence(out, "summary", arena_format((out)->arena, __VA_ARGS__))

/* A caveat, or how to read the table above; dim in text, and under "notes" in JSON. */
#define findings_note(out, ...)                                                                    \
    findings_sentence(out, "notes", arena_format((out)->arena, __VA_ARGS__))

/* What the user must not miss, even with --csv. */
#define findings_warn(out, ...)                                                                    \
    findings_sentence(out, "warnings", arena_format((out)->arena, __VA_ARGS__))

/* A sentence for any other JSON list, such as "assumptions". */
void findings_sentence(Findings *out, const char *list, const char *sentence);

/* An empty heading is a blank line between two blocks of scalars. */
void findings_heading(Findings *out, const char *heading);

/* ---- Matrices and tensors ---- */

/* Copies the map. In JSON it is an object with `rows`, `columns` and `values`. */
void findings_heat_map(Findings *out, const char *name, const char *title, const HeatMap *map);

/* A zeroed tensor for --save, to be filled in by the caller. Its values are NULL if memory ran
 * out, so check findings_ok first. Rank 0 holds one number. */
Array *findings_tensor(Findings *out, const char *name, int rank, const size_t *shape);

/* Call before the work, with the count of all the numbers to be kept: refuses, as bad input, what
 * memory cannot hold. */
bool findings_can_keep(size_t n_numbers, Error *err);

/* ---- Reading ----
 * An analysis that did not run has no findings, and all that is looked up in them is undefined.
 * Anywhere else an unknown name is a slip of ours: it fails the findings' arena (arena_fault). */

/* For one that need not be there: NULL if it is not. */
const Finding *findings_find(const Findings *findings, FindingKind kind, const char *name);
const Finding *findings_get(const Findings *findings, FindingKind kind, const char *name);

/* The number of a scalar, or NaN. */
double findings_value(const Findings *findings, const char *name);

/* `table` may be NULL, and then has no rows. A cell past the last row is undefined. */
size_t finding_rows(const Finding *table);
bool finding_has_column(const Finding *table, const char *column);
Cell finding_cell(const Finding *table, size_t row, const char *column);

#endif
