/* A sweep in numbers: each run, and each setting over its seeds. */
#ifndef HEADLIGHT_HISTORY_SWEEP_SUMMARY_H
#define HEADLIGHT_HISTORY_SWEEP_SUMMARY_H

#include "analyze/history/run_summary.h"
#include "analyze/linalg/median.h"

enum { N_STATUSES = RUN_DAMAGED + 1 };

/* The runs of the grid that differ only in their seeds. */
typedef struct {
    const char *label;
    size_t *runs, n_runs, capacity;
    int by_status[N_STATUSES];
    int judged, with_transition, scored, with_role[N_MATCHED_ROLES]; /* of the finished runs */
    int learnt[EVIDENCE_YES + 1], formed[EVIDENCE_YES + 1];          /* likewise, by verdict */
    Median medians[N_MEASURES];
    Median *extra_medians; /* [extras.count] */
} Setting;

typedef struct {
    Arena *arena;
    const Milestone *milestone; /* may be NULL */
    SweepListing listing;
    RunSummary *runs;
    const char **labels; /* [n_runs]: each run's setting, or NULL outside the grid */
    Setting *settings;
    size_t n_settings;
    bool role_seen[N_MATCHED_ROLES]; /* in any run */
    StringList extras;               /* of any run */
} SweepSummary;

/* Whether a setting's runs may differ on that axis. */
bool is_seed(const char *axis);

/* Its value of extras.items[at]; NaN if it has none. */
double run_extra_at(const SweepSummary *sweep, const RunSummary *run, size_t at);

/* Of the sweep at request->path. The other arguments are as for summarise_runs. */
bool summarise_sweep(Arena *arena, const Request *request, const Questions *questions,
                     SweepSummary *sweep, Error *err);

#endif
