/* Splits a line of a text data file into cells. Double quotes protect a cell. */
#ifndef HEADLIGHT_DATA_CELLS_H
#define HEADLIGHT_DATA_CELLS_H

#include "common/base/file.h"
#include "common/base/text.h"

/* With no mark, spaces, tabs, commas and semicolons all separate cells, and # starts a comment.
 * With one, it alone does (a space stands for tabs too), and a comment is a line that starts "# ".
 */
typedef struct {
    char mark;
    bool trims; /* spaces around a cell are not part of it */
} Dialect;

typedef struct {
    const char *start; /* in the line */
    const char *text;  /* without its quotes; valid until the next cell is taken */
    size_t size;
    bool is_number;
    double number;
    bool after_empty; /* an empty cell comes before it */
    size_t n_tabs;    /* before it */
    bool after_comma; /* a comma, and nothing else, comes before it */
} TextCell;

typedef struct {
    const char *at, *end;
    Dialect dialect;
    Text *unquoted;      /* scratch */
    bool hash_is_name;   /* a cell may start with #, so there are no comments after cells */
    size_t count;        /* of the cells taken so far */
    bool saw_comment;    /* set with the end of the line */
    const char *problem; /* set with the end of the line, if it is malformed */
} CellReader;

/* False at the end of the line. Empty cells are skipped. */
bool cells_take(CellReader *reader, TextCell *cell);

/* Whether a first line is Excel's note of its separator, such as "sep=;". */
bool is_separator_note(Bytes line);

#endif
