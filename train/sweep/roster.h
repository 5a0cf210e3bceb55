/* A sweep with every run checked and given a folder. Planning writes nothing. */
#ifndef HEADLIGHT_SWEEP_ROSTER_H
#define HEADLIGHT_SWEEP_ROSTER_H

#include "train/run/slips.h"
#include "train/sweep/axes.h"
#include "train/sweep/identity.h"

typedef struct {
    size_t combination;
    Identity identity;
    uint64_t data_hashes[2]; /* without the classes and with them: a commit may hold either */
    const char *name;        /* of its folder */
    bool exists;             /* whether that folder does */
    const char *forebear;    /* a folder outside the grid that it carries on from, or NULL */
    int64_t steps;
    Slips slips;
    size_t n_params, memory;
    double work, disk; /* as cost.h reckons them */
} RosterRun;

typedef struct {
    const Source *source;
    const char *folder;
    bool settled; /* the folder is a sweep's already; see TaskSettings */
    Axes axes;
    RosterRun *runs; /* in the order of the grid, each once */
    size_t n_runs;
    StringList outside;     /* the names of other runs in the folder */
    StringList warnings;    /* about the runs' data files */
    StringList assumptions; /* of their init_from */
} Roster;

bool roster_create(Arena *arena, const Source *source, const char *folder, Roster *roster,
                   Error *err);

/* Which of `n_shards` has the run. Editing the sweep or extending the run does not move it. */
static inline int roster_shard(const RosterRun *run, int n_shards) {
    return (int)(run->identity.lineage % (uint64_t)n_shards);
}

/* Keeps the task that was opened last, since most neighbouring runs share theirs. It starts as {0},
 * belongs to one thread, and is freed by freeing its arena. */
typedef struct {
    Arena arena;
    const char *settings; /* NULL while it is empty */
    Config defaults;
    Task task;
} TaskCache;

/* The setup of a planned run. It lasts until the cache is used again. */
bool roster_setup(Arena *arena, const Roster *roster, const RosterRun *run, TaskCache *cache,
                  Setup *setup, Error *err);

/* Creates the sweep's folder and publishes its index. */
bool roster_publish(const Roster *roster, Error *err);

#endif
