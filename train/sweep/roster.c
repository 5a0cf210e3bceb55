#include "train/sweep/roster.h"

#include <string.h>

#include "common/format/name_index.h"
#include "common/format/toml.h"
#include "common/run/folder.h"
#include "common/run/sweep_folder.h"
#include "train/run/cost.h"
#include "train/sweep/names.h"

static bool resolve(Arena *arena, const Roster *roster, size_t combination, Config *config,
                    Error *err) {
    Source source = axes_source(arena, roster->source, &roster->axes, combination);
    if (!arena_ok(arena, err) || !config_resolve(arena, &source, config, err)) return false;
    config->task.settled = roster->settled;
    return true;
}

/* The task points into its settings, so the cache resolves a copy of its own. */
static bool cache_task(Arena *arena, const Roster *roster, size_t combination, const Config *config,
                       TaskCache *cache, Error *err) {
    Section sections[N_SECTIONS];
    config_sections(config, sections);
    Text settings = text_new(arena);
    text_printf(&settings, "%d\n", config->model.n_ctx);
    section_write(&settings, &sections[SECTION_TASK], PATHS_ABSOLUTE);
    section_write(&settings, &sections[SECTION_OWN_TASK], PATHS_ABSOLUTE);
    if (!arena_ok(arena, err)) return false;
    if (cache->settings && strcmp(cache->settings, settings.data) == 0) return true;

    arena_free(&cache->arena);
    cache->settings = NULL;
    Config own;
    if (!resolve(&cache->arena, roster, combination, &own, err) ||
        !config_defaults(&cache->arena, own.task_kind, &cache->defaults, err) ||
        !setup_task(&cache->arena, &own, &cache->task, err))
        return false;
    cache->settings = arena_copy(&cache->arena, settings.data, settings.size);
    return arena_ok(&cache->arena, err);
}

static bool open_combination(Arena *arena, const Roster *roster, size_t combination,
                             TaskCache *cache, Setup *setup, Identity *identity, Error *err) {
    Config config;
    if (!resolve(arena, roster, combination, &config, err)) return false;
    if (!cache_task(arena, roster, combination, &config, cache, err) ||
        !setup_with_task(arena, &config, &cache->task, setup, err))
        return error_in(err, "%s: ", roster->source->name);
    *identity = identity_of(arena, &config, &cache->defaults, setup_data_hash(setup, false),
                            setup->start ? setup->start->hash : 0);
    return arena_ok(arena, err);
}

bool roster_setup(Arena *arena, const Roster *roster, const RosterRun *run, TaskCache *cache,
                  Setup *setup, Error *err) {
    Identity identity;
    if (!open_combination(arena, roster, run->combination, cache, setup, &identity, err))
        return false;
    return identity.id == run->identity.id ||
           bad_input(err, "%s: its input files changed after the sweep started", run->name);
}

static void name_the_run(Arena *arena, const Roster *roster, size_t combination, Error *err) {
    if (err->status != STATUS_BAD_INPUT || roster->axes.count == 0) return;
    Text values = text_new(arena);
    for (const Axis *axis = roster->axes.items; axis < roster->axes.items + roster->axes.count;
         axis++) {
        text_printf(&values, "%s%s = ", values.size ? ", " : "", axis->setting.name);
        toml_write_value(&values, axis_value(axis, combination));
    }
    Error cause = *err;
    if (arena_ok(arena, err)) bad_input(err, "%s (in the run with %s)", cause.message, values.data);
}

static bool check_run(Arena *arena, Roster *roster, size_t combination, TaskCache *cache,
                      RosterRun *run, Error *err) {
    Arena scratch = {0};
    Setup setup;
    *run = (RosterRun){.combination = combination};
    bool ok = open_combination(&scratch, roster, combination, cache, &setup, &run->identity, err);
    if (ok) {
        run->data_hashes[0] = setup_data_hash(&setup, false);
        run->data_hashes[1] = setup_data_hash(&setup, true);
        run->steps = setup.config.optimizer.steps;
        run->slips = slips_of(&setup);
        strings_add_all(arena, &roster->assumptions, assumptions_of(&setup));
        slips_add_data(arena, &setup, &roster->warnings);
        run->n_params = setup.layout.n_params;
        run->memory = setup_memory(&setup, 1);
        run->work = cost_work(&setup);
        run->disk = cost_disk(&setup);
    } else {
        name_the_run(&scratch, roster, combination, err);
    }
    arena_free(&scratch);
    return ok;
}

/* Combinations that come to the same settings are one run. */
static bool check_runs(Arena *arena, Roster *roster, Error *err) {
    roster->runs = arena_new(arena, RosterRun, roster->axes.n_combinations);
    TaskCache cache = {0};
    NameIndex seen = {0};
    bool ok = arena_ok(arena, err);
    for (size_t c = 0; ok && c < roster->axes.n_combinations; c++) {
        RosterRun *run = &roster->runs[roster->n_runs];
        const char *id = (const char *)&run->identity.id;
        ok = check_run(arena, roster, c, &cache, run, err);
        roster->n_runs += ok && name_index_add(arena, &seen, id, sizeof run->identity.id, 0);
    }
    arena_free(&cache.arena);
    return ok && arena_ok(arena, err);
}

static bool add_rows_of(Arena *arena, const RosterRun *run, NameIndex *known) {
    const uint64_t *hash = &run->data_hashes[0];
    return *hash && name_index_add(arena, known, (const char *)hash, sizeof *hash, 0);
}

/* Only a run that has a folder settles how its rows are read. Any other rows are read once more,
 * with the questions. */
static bool ask_of_new_rows(Arena *arena, const Roster *roster, Error *err) {
    if (!roster->settled) return true;
    const RosterRun *end = roster->runs + roster->n_runs;
    NameIndex known = {0};
    for (const RosterRun *run = roster->runs; run < end; run++)
        if (run->exists || run->forebear) add_rows_of(arena, run, &known);
    Roster asking = *roster;
    asking.settled = false;
    TaskCache cache = {0};
    bool ok = true;
    for (const RosterRun *run = roster->runs; ok && run < end; run++)
        ok = !add_rows_of(arena, run, &known) ||
             check_run(arena, &asking, run->combination, &cache, &(RosterRun){0}, err);
    arena_free(&cache.arena);
    return ok && arena_ok(arena, err);
}

static bool check_folder(Arena *arena, const char *folder, Error *err) {
    if (path_exists(folder) && !path_is_folder(folder))
        return bad_input(err, "%s is a file, and a sweep needs a folder; choose another --out",
                         folder);
    if (path_exists(path_join(arena, folder, RUN_RESUME)))
        return bad_input(err, "%s holds a single run; choose another --out for the sweep", folder);
    return arena_ok(arena, err);
}

bool roster_create(Arena *arena, const Source *source, const char *folder, Roster *roster,
                   Error *err) {
    *roster = (Roster){.source = source, .folder = folder, .settled = sweep_is_folder(folder)};
    return axes_read(arena, source, &roster->axes, err) && check_runs(arena, roster, err) &&
           check_folder(arena, folder, err) && names_assign(arena, roster, err) &&
           ask_of_new_rows(arena, roster, err);
}

static bool list_grid(Arena *arena, const Roster *roster, SweepListing *listing, Error *err) {
    size_t n_axes = roster->axes.count;
    const char **names = arena_new(arena, const char *, n_axes);
    const Value **values = arena_new(arena, const Value *, size_mul(roster->n_runs, n_axes));
    *listing =
        (SweepListing){{names, n_axes}, arena_new(arena, SweepRun, roster->n_runs), roster->n_runs};
    if (!arena_ok(arena, err)) return false;
    for (size_t a = 0; a < n_axes; a++) names[a] = roster->axes.items[a].setting.name;
    for (size_t r = 0; r < roster->n_runs; r++) {
        listing->runs[r] =
            (SweepRun){roster->runs[r].name, NULL, true, values, roster->runs[r].steps};
        for (size_t a = 0; a < n_axes; a++)
            *values++ = axis_value(&roster->axes.items[a], roster->runs[r].combination);
    }
    return true;
}

bool roster_publish(const Roster *roster, Error *err) {
    Arena scratch = {0};
    SweepListing listing;
    bool ok = list_grid(&scratch, roster, &listing, err) && folder_create(roster->folder, err) &&
              sweep_write_index(roster->folder, &listing, err);
    arena_free(&scratch);
    return ok;
}
