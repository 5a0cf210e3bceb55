/* The analyses behind a model's page, each run once with the options of a command that the page
 * can print. The sections draw these findings and compute nothing of their own. */
#ifndef HEADLIGHT_REPORT_STUDY_H
#define HEADLIGHT_REPORT_STUDY_H

#include "analyze/command/command.h"
#include "analyze/model/forward.h"
#include "analyze/report/page.h"
#include "common/run/metrics.h"

/* Heat maps on a page hold about this many cells in all, at some 20 bytes each. */
enum { MOST_CELLS = 240000, MOST_CARDS = 16 };

/* One that was not run has no findings, and a NULL command. */
typedef struct {
    Findings found;
    const char *command; /* "headlight-analyze heads runs/induction" */
} Analysis;

typedef struct {
    Request request; /* the user's, with fewer rows if the model is large */
    Subject subject;
    Metrics metrics;           /* no rows, unless the subject is a run */
    bool searches, cuts_edges; /* whether there is time for `explain`, and for composition's cuts */
    Analysis info, eval, heads, explain, timeline, paths, composition, ablate, circuits;
    Analysis maps; /* `circuits` again, if its tables had to be narrowed to be drawn */

    int *shown; /* [n_shown]: the heads that get a card, in order */
    int n_shown;
    const char *shown_list; /* their names, or NULL if they are all the heads */
    int map_side;           /* the most rows or columns of a card's heat map */
} Study;

/* The first step of study_model, given the request. It takes fewer rows to save time, but never so
 * few that the verdict of `explain` turns on it. */
bool study_open(Page *page, Study *study, Error *err);

/* An analysis that refuses this model or data is left out, and the page says why. */
bool study_model(Page *page, const Request *request, Study *study, Error *err);

/* ---- Reading findings ---- */

static inline const Finding *table_of(const Analysis *analysis, const char *name) {
    return findings_get(&analysis->found, FINDING_TABLE, name);
}

static inline double value_of(const Analysis *analysis, const char *name) {
    return findings_value(&analysis->found, name);
}

static inline double number_in(const Finding *table, size_t row, const char *column) {
    return finding_cell(table, row, column).number;
}

/* "" unless the cell holds text. */
const char *text_in(const Finding *table, size_t row, const char *column);

/* The first row whose cell in that column is `text`, or else one past the last row. */
size_t row_where(const Finding *table, const char *column, const char *text);

/* The row with that `name`, which a table that exists must have. */
size_t row_named(const Finding *table, const char *name);

/* "previous token" for "previous_token". */
const char *in_words(Arena *arena, const char *name);

/* The head's role in words; "" if it has none, or was not measured. */
const char *role_of(Arena *arena, const Study *study, const char *head);

/* What `explain` found of a head. All is NULL if it sought no rule for it. */
typedef struct {
    const char *rule, *named; /* with tokens as ids, and by name; NULL unless it is faithful */
    const char *sentence;
} HeadRule;

HeadRule rule_of(const Study *study, const char *head);

/* The analysis's command with more flags after it. */
const char *command_with(Arena *arena, const Analysis *analysis, const char *flags);

/* The command that gives the run's metrics. */
const char *metrics_command(Arena *arena, const Study *study);

/* `circuits` leaves them out where the first layer does not allow them. */
bool has_trigrams(const Study *study);

#endif
