/* A sweep folder: a run folder for each combination, named "VALUES-ID", and an index of the grid
 * that the sweep was last started with. docs/sweeps.md describes it. */
#ifndef HEADLIGHT_RUN_SWEEP_FOLDER_H
#define HEADLIGHT_RUN_SWEEP_FOLDER_H

#include "common/base/key.h"
#include "common/format/value.h"
#include "common/run/folder.h"

#define SWEEP_INDEX "sweep.json"

typedef struct {
    const char *name, *folder; /* the folder of a pending run may not exist yet */
    bool in_grid;              /* if not, an earlier grid left it: show it, but never pool it */
    const Value **values;      /* [axes.count]; an entry may be NULL outside the grid */
    int64_t steps;             /* that the grid asks of it */
} SweepRun;

typedef struct {
    StringList axes; /* dotted keys: "seed", "model.n_layers" */
    SweepRun *runs;  /* those of the grid in its order, last axis fastest; then the others */
    size_t n_runs;
} SweepListing;

bool sweep_is_folder(const char *path);

enum { RUN_ID_DIGITS = 12 };

/* The hexadecimal ID that ends a run's name; NULL for any other name. */
const char *sweep_run_id(const char *name);

/* Publishes the index of the listing's grid. */
bool sweep_write_index(const char *folder, const SweepListing *listing, Error *err);

/* Lists the runs. Ask sweep_run_state and metrics_read about each. */
bool sweep_list(Arena *arena, const char *folder, SweepListing *listing, Error *err);

/* The run's state as the grid sees it. One that finished a shorter grid is unfinished, and one that
 * was extended on its own leaves the grid. */
bool sweep_run_state(SweepRun *run, RunState *state, Error *err);

#endif
