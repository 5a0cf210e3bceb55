/* Findings as text, JSON, CSV and saved tensors. Like a Text, the first three leave failure in
 * their arena. */
#ifndef HEADLIGHT_RENDER_RENDER_H
#define HEADLIGHT_RENDER_RENDER_H

#include "analyze/findings/shown.h"
#include "common/cli/grid.h"
#include "common/cli/terminal.h"
#include "common/format/json.h"

/* Every finding that has a title. Control characters are escaped. */
void render_text(Text *text, const Findings *findings, Terminal terminal);

/* How a column is shown to a reader, going by its first `n_rows`. An empty one is hidden. */
typedef struct {
    bool hidden;
    Align align;
    double largest; /* magnitude */
} Look;

Look column_look(const Finding *table, size_t column, size_t n_rows);
const char *column_label(Arena *arena, const Column *column);

/* The column whose bar is drawn after column c, or SIZE_MAX: a bar follows its standard error. */
size_t bar_after(const Finding *table, const Look *looks, size_t c);

/* A heat map and those with titles that directly follow it. Returns the last. */
const Finding *render_heat_maps(Text *text, const Finding *first, Terminal terminal);

/* One object, with all but the tensors. It always has "summary", "notes" and "assumptions". */
void render_json(JsonWriter *json, const char *key, const Findings *findings);

/* Text that a spreadsheet would take for a formula gets an apostrophe before it. With `escape`,
 * control characters are spelt out, for a terminal. */
void render_csv(Text *text, const Finding *table, bool escape);

/* Call before the work: refuses a place that cannot be written, and any existing file but one that
 * an earlier save_tensors wrote. */
bool save_check(const char *path, Error *err);
bool save_tensors(const char *path, const char *command, const Findings *findings, Error *err);

#endif
