#include "train/command/sweep.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/machine.h"
#include "common/cli/terminal.h"
#include "common/format/json.h"
#include "common/run/sweep_folder.h"
#include "train/command/slurm.h"
#include "train/command/summary.h"
#include "train/run/cost.h"
#include "train/run/run.h"
#include "train/run/signals.h"

typedef struct {
    int index, count;
} Shard;

static bool read_shard(const char *text, Shard *shard, Error *err) {
    enum { MOST_DIGITS = 9 };
    *shard = (Shard){0, 1};
    if (!text) return true;
    size_t before = strspn(text, "0123456789");
    size_t after = text[before] == '/' ? strspn(text + before + 1, "0123456789") : 0;
    if (!before || !after || before > MOST_DIGITS || after > MOST_DIGITS ||
        text[before + 1 + after])
        return bad_input(err, "--shard takes I/N, as in --shard 0/4, not %s", text);
    *shard = (Shard){(int)strtol(text, NULL, 10), (int)strtol(text + before + 1, NULL, 10)};
    return shard->index < shard->count ||
           bad_input(err, "--shard %s: I counts from 0, so it must be below N", text);
}

static bool check_flags(const TrainOptions *options, Error *err) {
    if (options->slurm && (options->shard || options->dry_run))
        return bad_input(err, "--slurm does not go with %s; leave one out",
                         options->shard ? "--shard, which its script sets" : "--dry-run");
    return options->slurm || !options->array || bad_input(err, "--array needs --slurm");
}

static Attempts share_of(Arena *arena, const Roster *roster, Shard shard) {
    Attempts share = {arena_new(arena, Attempt, roster->n_runs), 0};
    for (size_t r = 0; share.items && r < roster->n_runs; r++)
        if (roster_shard(&roster->runs[r], shard.count) == shard.index)
            share.items[share.count++].listed = &roster->runs[r];
    return share;
}

/* Timed on the run that will take longest. */
static bool measure_speed(Arena *arena, const Roster *roster, double *speed, Error *err) {
    const RosterRun *longest = roster->runs;
    for (size_t r = 1; r < roster->n_runs; r++)
        if (roster->runs[r].work > longest->work) longest = &roster->runs[r];
    TaskCache cache = {0};
    Setup setup;
    bool ok =
        roster_setup(arena, roster, longest, &cache, &setup, err) && cost_speed(&setup, speed, err);
    arena_free(&cache.arena);
    return ok;
}

static bool write_script(Text *text, const Roster *roster, const TrainOptions *options,
                         Error *err) {
    double speed;
    Text script = text_new(text->arena);
    if (!measure_speed(text->arena, roster, &speed, err) ||
        !slurm_script(&script, roster, options, speed, err))
        return false;
    if (options->json || options->with_json) {
        JsonWriter json = {.text = text};
        json_open_object(&json, NULL);
        json_string(&json, "script", text_string(&script));
        json_close_object(&json);
        text_putc(text, '\n');
    }
    if (!options->json) text_puts(text, text_string(&script));
    return true;
}

static bool write_estimates(Text *text, const Roster *roster, Attempts share, int threads,
                            const TrainOptions *options, Error *err) {
    double speed;
    if (!measure_speed(text->arena, roster, &speed, err)) return false;
    for (Attempt *attempt = share.items; attempt < share.items + share.count; attempt++) {
        const RosterRun *run = attempt->listed;
        if (!run->exists && !run->forebear) continue;
        const char *folder =
            path_join(text->arena, roster->folder, run->exists ? run->name : run->forebear);
        SweepRun listed = {.folder = folder, .steps = run->steps};
        if (!arena_ok(text->arena, err) || !sweep_run_state(&listed, &attempt->state, err))
            return false;
    }
    if (options->json || options->with_json)
        summarise_estimates(text, roster, share, speed, threads, true);
    if (!options->json) summarise_estimates(text, roster, share, speed, threads, false);
    return true;
}

static void warn_of_roster(const Roster *roster) {
    if (roster->n_runs < roster->axes.n_combinations)
        print_warning("%zu of the combinations repeat another's settings, and are left out",
                      roster->axes.n_combinations - roster->n_runs);
    Slips slips = 0;
    for (size_t r = 0; r < roster->n_runs; r++) slips |= roster->runs[r].slips;
    slips_warn(slips);
    assumptions_print(roster->assumptions);
    print_each_warning(roster->warnings);
}

static void report_exceptions(Attempts share) {
    size_t with_other_intervals = 0;
    for (const Attempt *attempt = share.items; attempt < share.items + share.count; attempt++) {
        const char *name = attempt->listed->name;
        if (attempt->state.status == RUN_RUNNING)
            print_warning("%s is busy: another process is training it, so it was skipped", name);
        if (attempt->state.status == RUN_DIVERGED && attempt->trained)
            print_warning("%s diverged at step %" PRId64, name, attempt->state.diverged_at);
        with_other_intervals += attempt->other_intervals;
    }
    if (with_other_intervals)
        print_warning("%zu of the runs were already over: " INTERVALS_KEPT, with_other_intervals);
}

/* A run that diverged is a result of the sweep, not a failure of it. */
static bool conclude(const Roster *roster, Attempts share, Error *err) {
    size_t left = count_status(share, RUN_PENDING) + count_status(share, RUN_UNFINISHED);
    size_t refused = count_status(share, RUN_DAMAGED);
    if (left)
        error_set(err, STATUS_STOPPED,
                  "%s: stopped by %s and saved, with %zu to go; the same command resumes the sweep",
                  roster->folder, signals_stop(), left);
    else if (refused)
        error_set(err, STATUS_BAD_INPUT, "%s: %zu of the runs could not go on, as the warnings say",
                  roster->folder, refused);
    return !left && !refused;
}

bool sweep_train(Arena *arena, const Source *source, const TrainOptions *options, Error *err) {
    bool trains = !options->slurm && !options->dry_run;
    double started = machine_seconds();
    Shard shard;
    Roster roster;
    if (trains) signals_catch();
    if (!check_flags(options, err) || !read_shard(options->shard, &shard, err) ||
        !roster_create(arena, source, options->out, &roster, err))
        return false;
    warn_of_roster(&roster);
    Attempts share = share_of(arena, &roster, shard);
    int threads = options->threads ? options->threads : machine_cores();
    Text text = text_new(arena);
    if (!arena_ok(arena, err) || (options->slurm && !write_script(&text, &roster, options, err)) ||
        (options->dry_run && !write_estimates(&text, &roster, share, threads, options, err)))
        return false;
    if (trains) {
        if (!roster_publish(&roster, err) ||
            !sweep_execute(arena, &roster, share, threads, options->quiet, err))
            return false;
        report_exceptions(share);
        double seconds = machine_seconds() - started;
        if (options->json || options->with_json)
            summarise_results(&text, &roster, share, seconds, true);
        if (!options->json && !options->quiet)
            summarise_results(&text, &roster, share, seconds, false);
    }
    return output_if_whole(&text, err) && (!trains || conclude(&roster, share, err));
}
