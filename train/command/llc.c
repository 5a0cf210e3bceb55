#include "train/command/llc.h"

#include <limits.h>

#include "common/base/machine.h"
#include "common/base/words.h"
#include "common/cli/flags.h"
#include "common/cli/progress.h"
#include "common/run/sweep_folder.h"
#include "train/command/llc_output.h"

enum { OVER_NOTHING = -1, MOST_STEPS = 1000000000 };
static const char *const OVER_NAMES[] = {"checkpoints", NULL};
static const Sampling UNCHOSEN = {-1, -1, -1, -1, -1, -1, -1};

typedef struct {
    const char *tensors, *class_name;
    int over, seed, threads;
    bool by_head, json, with_json, quiet;
} Options;

#define SETTING(name) offsetof(Sampling, name)
#define OPTION(name) offsetof(Options, name)

static const Flag SAMPLING_FLAGS[] = {
    {"--nbeta", "X", FLAG_REAL, SETTING(nbeta), "the inverse temperature, on the mean loss",
     .least = 1e-9, .most = 1e12},
    {"--localization", "X", FLAG_REAL, SETTING(localization), "the pull back to the start",
     .least = 0, .most = 1e12},
    {"--step-size", "X", FLAG_REAL, SETTING(step_size), "the variance of a step's noise",
     .least = 1e-18, .most = 1e6},
    {"--chains", "N", FLAG_INT, SETTING(chains), "chains for each estimate (default: 4)",
     .least = 1, .most = 1024},
    {"--burn-in", "N", FLAG_INT, SETTING(burn_in), "steps before the first draw", .least = 0,
     .most = MOST_STEPS},
    {"--draws", "N", FLAG_INT, SETTING(draws), "steps after those", .least = CHAIN_BLOCKS,
     .most = MOST_STEPS},
    {"--batch-size", "N", FLAG_INT, SETTING(batch_size), "rows in a batch", .least = 1,
     .most = 1 << 24},
    {0},
};

static const Flag FLAGS[] = {
    {"--tensors", "PATTERNS", FLAG_TEXT, OPTION(tensors),
     .help = "move only these weights, as in L0H1 or W_E,W_U"},
    {"--by-head", NULL, FLAG_SWITCH, OPTION(by_head), .help = "also move each head on its own"},
    {"--class", "NAME", FLAG_TEXT, OPTION(class_name),
     .help = "take the loss at this class of positions alone"},
    {"--over", "WHAT", FLAG_CHOICE, OPTION(over), "measure every checkpoint",
     .choices = OVER_NAMES},
    {"--seed", "N", FLAG_INT, OPTION(seed), "of the chains (default: 0)", .least = 0,
     .most = INT_MAX},
    {"--threads", "N", FLAG_INT, OPTION(threads),
     "threads to use (default: the cores); the result is the same for any number", .least = 1,
     .most = POOL_MAX_THREADS},
    {"--json", NULL, FLAG_SWITCH, OPTION(json), .help = "print one JSON object"},
    WITH_JSON_FLAG(OPTION(with_json)),
    {"--quiet", NULL, FLAG_SWITCH, OPTION(quiet), .help = "print no progress"},
    {0},
};

/* ---- What to measure ---- */

typedef struct {
    Arena *arena;
    Place *items;
    size_t count, capacity;
} Places;

static bool add_place(Places *places, Place place, Error *err) {
    places->items =
        arena_grow(places->arena, places->items, places->count, &places->capacity, sizeof place);
    if (!arena_ok(places->arena, err)) return false;
    places->items[places->count++] = place;
    return true;
}

/* What would stop the results from being kept is found before the work. */
static bool check_record(const char *folder, Error *err) {
    Arena scratch = {0};
    Coefficients old;
    bool ok = coefficients_read(&scratch, folder, &old, err);
    arena_free(&scratch);
    return ok;
}

static bool add_run(Places *places, const char *folder, const char *name, bool over, Error *err) {
    const char *model = path_join(places->arena, folder, RUN_MODEL);
    RunCheckpoint *list;
    size_t count;
    if (!arena_ok(places->arena, err) || !check_record(folder, err)) return false;
    if (!path_exists(model))
        return bad_input(err, "%s has no " RUN_MODEL ": name a run, a sweep or a weights file",
                         folder);
    if (!over) return add_place(places, (Place){model, folder, name}, err);
    if (!run_checkpoints(places->arena, folder, &list, &count, err)) return false;
    for (size_t i = 0; i < count; i++)
        if (!add_place(places, (Place){list[i].path, folder, name}, err)) return false;
    return count > 0 || bad_input(err, "%s has no checkpoints", folder);
}

static bool add_sweep(Places *places, const char *folder, bool over, Error *err) {
    SweepListing listing;
    int64_t left_out = 0;
    if (!sweep_list(places->arena, folder, &listing, err)) return false;
    for (SweepRun *run = listing.runs; run < listing.runs + listing.n_runs; run++) {
        RunState state;
        if (!sweep_run_state(run, &state, err)) return false;
        if (!run->in_grid) continue;
        if (state.status != RUN_FINISHED)
            left_out++;
        else if (!add_run(places, run->folder, run->name, over, err))
            return false;
    }
    if (places->count == 0) return bad_input(err, "no run of %s has finished", folder);
    if (left_out)
        print_warning("leaving out %lld run%s that did not finish", (long long)left_out,
                      plural(left_out));
    return true;
}

static bool list_places(Places *places, const char *path, bool over, Error *err) {
    if (sweep_is_folder(path)) return add_sweep(places, path, over, err);
    if (path_is_folder(path)) return add_run(places, path, NULL, over, err);
    if (over)
        return bad_input(err, "--over checkpoints needs a run or a sweep, and %s is neither", path);
    const char *folder = run_folder_of(places->arena, path);
    if (folder && !path_exists(path_join(places->arena, folder, RUN_CONFIG))) folder = NULL;
    return (!folder || check_record(folder, err)) &&
           add_place(places, (Place){path, folder, NULL}, err);
}

/* ---- The command ---- */

typedef struct {
    Progress progress;
    const char *detail;
    Odometer odometer;
} Display;

static void show_progress(void *context, int64_t done, int64_t total) {
    Display *display = context;
    display->progress.total = total;
    progress_show(&display->progress, (double)done, display->detail);
}

static Odometer *begin_display(Display *display, const char *detail, bool quiet) {
    *display = (Display){
        progress_begin("step", 0, 0, quiet), detail, {.show = show_progress, .context = display}};
    return &display->odometer;
}

static bool measure(Arena *arena, const Options *options, Survey *survey, Error *err) {
    Display display;
    survey->odometer = begin_display(&display, "or more, to choose the settings", options->quiet);
    bool ok = survey_prepare(survey, err);
    progress_end(&display.progress);
    if (!ok) return false;
    Text text = text_new(arena);
    if (!options->json) {
        text_puts(&text, "settings:");
        flags_spell(&text, SAMPLING_FLAGS, &survey->sampling, &UNCHOSEN);
        text_puts(&text, "\n\n");
    }
    if (!options->with_json) { /* the settings are worth seeing before the wait */
        if (!output_if_whole(&text, err)) return false;
        output_flush();
        text = text_new(arena);
    }
    survey->odometer = begin_display(&display, "", options->quiet);
    ok = survey_run(arena, survey, err);
    progress_end(&display.progress);
    if (!ok) return false;
    Text json = text_new(arena);
    if (options->json || options->with_json) llc_write_json(&json, survey);
    if (!options->json) llc_write_text(&text, survey);
    return output_if_whole(&json, err) && output_if_whole(&text, err);
}

bool llc_command(Arena *arena, int n_words, char *const *words, Error *err) {
    Options options = {.tensors = "", .over = OVER_NOTHING, .threads = machine_cores()};
    Sampling sampling = UNCHOSEN;
    const Usage usage = {
        .command = "headlight-train llc",
        .operands = "RUN",
        .about = "Estimates the local learning coefficient of a run, a checkpoint or each run of a "
                 "sweep, by Langevin dynamics on its training loss. The sampler's settings that "
                 "are not given are chosen from the model, and printed; estimates compare only "
                 "under the same --nbeta and --localization. Results are also kept in each "
                 "run's " RUN_COEFFICIENTS ", where headlight-analyze finds them.",
        .examples = "headlight-train llc runs/bigram\n"
                    "headlight-train llc runs/induction --tensors L0H0 --class seen\n"
                    "headlight-train llc runs/induction --over checkpoints --by-head",
        .groups = {{FLAGS, &options}, {SAMPLING_FLAGS, &sampling}},
    };
    Arguments arguments;
    Places places = {.arena = arena};
    if (!flags_parse(arena, &usage, n_words, words, &arguments, err)) return false;
    if (arguments.answered) return true;
    if (*options.tensors && count_words(options.tensors) == 0)
        return bad_input(err, "--tensors: name some, as in L0H1 or W_E,W_U");
    if (!list_places(&places, arguments.operands.items[0], options.over != OVER_NOTHING, err))
        return false;
    Survey survey = {places.items,       places.count,
                     options.tensors,    options.by_head,
                     options.class_name, (uint64_t)options.seed,
                     sampling,           .pool = pool_create(arena, options.threads, err)};
    bool ok = survey.pool && measure(arena, &options, &survey, err);
    pool_destroy(survey.pool);
    return ok;
}
