#include "common/run/metrics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/machine.h"
#include "common/base/words.h"
#include "common/format/utf8.h"
#include "common/run/commit.h"

static size_t count_of(const char *text, size_t size, char c) {
    size_t count = 0;
    for (size_t i = 0; i < size; i++) count += text[i] == c;
    return count;
}

/* Cuts the next cell out of the text, and says whether it ended its line. */
static char *next_cell(char **cursor, bool *ends_line) {
    char *cell = *cursor, *end = cell + strcspn(cell, ",\n");
    *ends_line = *end == '\n';
    *cursor = end + 1;
    if (end > cell && end[-1] == '\r') end--;
    *end = '\0';
    return cell;
}

static bool parse_row(char **cursor, Metrics *metrics, size_t row, Error *err) {
    for (size_t column = 0; column < metrics->n_columns; column++) {
        bool ends_line;
        char *cell = next_cell(cursor, &ends_line), *end;
        double value = strtod(cell, &end);
        if (ends_line != (column + 1 == metrics->n_columns))
            return bad_input(err, "this row does not have %zu cells", metrics->n_columns);
        if (*end) return bad_input(err, "%.40s is not a number", cell);
        metrics->values[column * metrics->n_rows + row] = *cell ? value : NAN;
    }
    const double *steps = metrics->values;
    return steps[row] > (row ? steps[row - 1] : -1) || bad_input(err, "the steps do not rise");
}

bool metrics_parse(Arena *arena, const char *name, Bytes text, Metrics *metrics, Error *err) {
    *metrics = (Metrics){0};
    text = utf8_without_mark(text);
    size_t n_lines = count_of(text.data, text.size, '\n');
    if (n_lines == 0) return true;
    char *cursor = arena_copy(arena, text.data, text.size);
    if (!cursor) return out_of_memory(err);
    size_t n_rows = n_lines - 1, n_columns = 1 + count_of(cursor, strcspn(cursor, "\n"), ',');
    if (!starts_with(cursor, "step,") || count_of(text.data, text.size, '\0') > 0 ||
        size_mul(n_rows, n_columns) > text.size)
        return bad_input(err, "%s: this is not a table of metrics as the trainer writes it", name);
    *metrics = (Metrics){n_rows, n_columns, arena_new(arena, const char *, n_columns),
                         arena_new(arena, double, size_mul(n_rows, n_columns))};
    if (!arena_ok(arena, err)) return false;
    bool ends_line;
    for (size_t i = 0; i < n_columns; i++) metrics->names[i] = next_cell(&cursor, &ends_line);
    for (size_t row = 0; row < n_rows; row++)
        if (!parse_row(&cursor, metrics, row, err)) return error_in(err, "%s:%zu: ", name, row + 2);
    return true;
}

/* The commit is read first, so that the file of a run in training is never behind it. */
static bool read_text(Arena *scratch, const char *folder, const char *path, Bytes *text,
                      Error *err) {
    Commit commit;
    bool committed = commit_read(scratch, folder, &commit, err);
    if (!committed && err->status != STATUS_BAD_INPUT) return false;
    *text = (Bytes){"", 0};
    if (path_exists(path) && !file_read(scratch, path, machine_memory() / 8, text, err))
        return false;
    if (committed && commit_outdates(&commit, *text)) *text = commit.metrics;
    return true;
}

bool metrics_read(Arena *arena, const char *folder, Metrics *metrics, Error *err) {
    Arena scratch = {0};
    const char *path = path_join(&scratch, folder, RUN_METRICS);
    Bytes text;
    *metrics = (Metrics){0};
    bool ok = arena_ok(&scratch, err) && read_text(&scratch, folder, path, &text, err) &&
              metrics_parse(arena, path, text, metrics, err);
    arena_free(&scratch);
    return ok;
}

const double *metrics_column(const Metrics *metrics, const char *name) {
    for (size_t i = 0; i < metrics->n_columns; i++)
        if (strcmp(metrics->names[i], name) == 0) return metrics->values + i * metrics->n_rows;
    return NULL;
}

double metrics_last(const Metrics *metrics, const char *name) {
    const double *column = metrics_column(metrics, name);
    return column && metrics->n_rows ? column[metrics->n_rows - 1] : NAN;
}
