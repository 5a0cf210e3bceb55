/* Splits a line of a text data file into cells. Spaces, tabs, commas and semicolons separate
 * them, double quotes protect them, and # starts a comment. */
#ifndef HEADLIGHT_DATA_CELLS_H
#define HEADLIGHT_DATA_CELLS_H

#include "common/base/file.h"
#include "common/base/text.h"

typedef struct {
    const char *text; /* without its quotes; valid until the next cell is taken */
    size_t size;
    bool is_number;
    double number;
    bool after_empty; /* an empty cell comes before it */
    size_t n_tabs;    /* before it */
    bool after_comma; /* a comma, and nothing else, comes before it */
} TextCell;

typedef struct {
    const char *at, *end;
    Text *unquoted;      /* scratch */
    bool hash_is_name;   /* a cell may start with #, so there are no comments after cells */
    size_t count;        /* of the cells taken so far */
    bool saw_comment;    /* set with the end of the line */
    const char *problem; /* set with the end of the line, if it is malformed */
} CellReader;

/* False at the end of the line. Empty cells are skipped. */
bool cells_take(CellReader *reader, TextCell *cell);

#endif
