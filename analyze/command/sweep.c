#include "analyze/command/sweep.h"

#include <math.h>
#include <string.h>

#include "analyze/history/run_summary.h"
#include "analyze/linalg/median.h"
#include "common/format/name_index.h"
#include "common/format/toml.h"

enum { SHOWN_RUNS = 40, SHOWN_PROBLEMS = 3, N_STATUSES = RUN_DAMAGED + 1 };

/* The runs of the grid that differ only in their seeds. */
typedef struct {
    const char *label;
    size_t *runs, n_runs, capacity;
} Setting;

typedef struct {
    Arena *arena;
    SweepListing listing;
    RunSummary *runs;
    const char **labels; /* [n_runs]: each run's setting, or NULL outside the grid */
    Setting *settings;
    size_t n_settings;
    bool role_seen[N_MATCHED_ROLES]; /* in any run: the text leaves out the others */
} Sweep;

static bool is_seed(const char *axis) {
    return strcmp(axis, "seed") == 0 || strcmp(axis, "task.seed") == 0;
}

static const char *setting_label(const Sweep *sweep, const SweepRun *run) {
    Text label = text_new(sweep->arena);
    for (size_t a = 0; a < sweep->listing.axes.count; a++) {
        const Value *value = run->values[a];
        if (is_seed(sweep->listing.axes.items[a]) || !value) continue;
        text_printf(&label, "%s%s=", label.size ? " " : "", sweep->listing.axes.items[a]);
        if (value->type == VALUE_STRING)
            text_puts(&label, value->string);
        else
            toml_write_value(&label, value);
    }
    return label.data ? label.data : "all";
}

static bool group_runs(Sweep *sweep, Error *err) {
    NameIndex index = {0};
    for (size_t r = 0; r < sweep->listing.n_runs; r++) {
        for (int role = 0; role < N_MATCHED_ROLES; role++)
            sweep->role_seen[role] |= sweep->runs[r].n_with_role[role] > 0;
        if (!sweep->listing.runs[r].in_grid) continue;
        const char *label = sweep->labels[r] = setting_label(sweep, &sweep->listing.runs[r]);
        size_t s = name_index_find(&index, label, strlen(label));
        if (s == NAME_ABSENT)
            name_index_add(sweep->arena, &index, label, strlen(label), s = sweep->n_settings++);
        Setting *setting = &sweep->settings[s];
        setting->label = label;
        setting->runs = arena_grow(sweep->arena, setting->runs, setting->n_runs, &setting->capacity,
                                   sizeof(size_t));
        if (!arena_ok(sweep->arena, err)) return false;
        setting->runs[setting->n_runs++] = r;
    }
    return true;
}

/* ---- A row for each run ---- */

static const char *transition_shown(Arena *arena, const RunSummary *run) {
    if (run->n_transitions > 0)
        return arena_format(arena, "step %.0f", run->measures[MEASURE_TRANSITION_STEP]);
    if (run->n_transitions < 0) return run->state.status == RUN_FINISHED ? "cannot tell" : NULL;
    return run->state.status == RUN_FINISHED || run->state.status == RUN_DIVERGED ? "none"
                                                                                  : "none yet";
}

static void add_run_columns(const Sweep *sweep, Finding *table) {
    put_column(table, "name", NULL, SHOW_HIDDEN);
    for (size_t a = 0; a < sweep->listing.axes.count; a++)
        put_column(table, sweep->listing.axes.items[a], sweep->listing.axes.items[a], SHOW_GENERAL);
    put_column(table, "setting", NULL, SHOW_HIDDEN),
        put_column(table, "in_grid", NULL, SHOW_HIDDEN);
    put_column(table, "status", NULL, SHOW_HIDDEN), put_column(table, "", "status", SHOW_FIXED);
    put_column(table, "step", NULL, SHOW_FIXED);
    for (int m = 0; m < MEASURE_ROLES; m++)
        put_column(table, measure_name(m), NULL,
                   m <= MEASURE_EXCESS_LOSS ? SHOW_FIXED : SHOW_HIDDEN);
    put_column(table, "transitions", NULL, SHOW_HIDDEN),
        put_column(table, "", "transition", SHOW_FIXED);
    for (int role = 0; role < N_MATCHED_ROLES; role++) {
        put_column(table, ROLE_NAMES[role], NULL,
                   sweep->role_seen[role] ? SHOW_SHORT : SHOW_HIDDEN);
        put_column(table, arena_format(sweep->arena, "%s_head", ROLE_NAMES[role]), NULL,
                   SHOW_HIDDEN);
        put_column(table, arena_format(sweep->arena, "%s_count", ROLE_NAMES[role]), NULL,
                   SHOW_HIDDEN);
    }
    put_column(table, "problem", NULL, SHOW_HIDDEN);
}

static void add_runs(const Sweep *sweep, Findings *out) {
    Arena *arena = sweep->arena;
    Finding *table =
        findings_table(out, "runs", "Each run, with its best head for each role", NULL);
    table->text_rows = SHOWN_RUNS;
    add_run_columns(sweep, table);
    for (size_t r = 0; r < sweep->listing.n_runs; r++) {
        const SweepRun *listed = &sweep->listing.runs[r];
        const RunSummary *run = &sweep->runs[r];
        const char *status = RUN_STATUS_NAMES[run->state.status];
        put_text(table, listed->name);
        for (size_t a = 0; a < sweep->listing.axes.count; a++)
            put_cell(table, axis_cell(arena, listed->values[a]));
        put_text(table, sweep->labels[r]), put_bool(table, listed->in_grid),
            put_text(table, status);
        put_text(table, listed->in_grid ? status
                                        : arena_format(arena, "%s, outside the grid: %s", status,
                                                       listed->name));
        put_integer(table,
                    run->state.status == RUN_DIVERGED ? run->state.diverged_at : run->state.step);
        for (int m = 0; m < MEASURE_ROLES; m++) put_number(table, run->measures[m]);
        put_count(table, run->n_transitions >= 0, run->n_transitions);
        put_text(table, transition_shown(arena, run));
        for (int role = 0; role < N_MATCHED_ROLES; role++) {
            put_number(table, run->measures[MEASURE_ROLES + role]);
            put_text(table, *run->best_head[role] ? run->best_head[role] : NULL);
            put_count(table, run->heads_scored, run->n_with_role[role]);
        }
        put_text(table, run->problem);
    }
    out->main_table = "runs";
}

/* ---- A row for each setting ---- */

typedef struct {
    int by_status[N_STATUSES];
    int judged, with_transition, scored, with_role[N_MATCHED_ROLES]; /* of the finished runs */
    Median medians[N_MEASURES];
} Pooled;

/* A finished run with no transition counts as later than any: leaving it out would flatter. */
static Pooled pool_setting(const Sweep *sweep, const Setting *setting, double *room) {
    Pooled pooled = {0};
    for (size_t i = 0; i < setting->n_runs; i++) {
        const RunSummary *run = &sweep->runs[setting->runs[i]];
        pooled.by_status[run->state.status]++;
        if (run->state.status != RUN_FINISHED) continue;
        pooled.judged += run->n_transitions >= 0, pooled.with_transition += run->n_transitions > 0;
        pooled.scored += run->heads_scored;
        for (int role = 0; role < N_MATCHED_ROLES; role++)
            pooled.with_role[role] += run->n_with_role[role] > 0;
    }
    for (int m = 0; m < N_MEASURES; m++) {
        size_t count = 0;
        for (size_t i = 0; i < setting->n_runs; i++) {
            const RunSummary *run = &sweep->runs[setting->runs[i]];
            bool never = run->n_transitions == 0 &&
                         (m == MEASURE_TRANSITION_STEP || m == MEASURE_TRANSITION_ONSET);
            if (run->state.status == RUN_FINISHED && (never || !isnan(run->measures[m])))
                room[count++] = never ? INFINITY : run->measures[m];
        }
        pooled.medians[m] = median_of(room, count);
    }
    return pooled;
}

static void add_setting_columns(const Sweep *sweep, Finding *table) {
    static const char *const PARTS[] = {"median", "low", "high"};
    put_column(table, "setting", NULL, SHOW_FIXED);
    for (size_t a = 0; a < sweep->listing.axes.count; a++)
        if (!is_seed(sweep->listing.axes.items[a]))
            put_column(table, sweep->listing.axes.items[a], NULL, SHOW_FIXED);
    put_column(table, "runs", NULL, SHOW_FIXED);
    for (int status = 0; status < N_STATUSES; status++)
        put_column(table, RUN_STATUS_NAMES[status], NULL, SHOW_FIXED);
    put_column(table, "with_transition", NULL, SHOW_FIXED),
        put_column(table, "without_transition", NULL, SHOW_FIXED);
    for (int role = 0; role < N_MATCHED_ROLES; role++)
        put_column(table, arena_format(sweep->arena, "with_%s", ROLE_NAMES[role]), NULL,
                   SHOW_FIXED);
    put_column(table, "confidence", NULL, SHOW_FIXED);
    for (int m = 0; m < N_MEASURES; m++)
        for (size_t p = 0; p < COUNT_OF(PARTS); p++)
            put_column(table, arena_format(sweep->arena, "%s_%s", measure_name(m), PARTS[p]), NULL,
                       SHOW_FIXED);
}

static void put_setting(const Sweep *sweep, const Setting *setting, const Pooled *pooled,
                        Finding *table) {
    const SweepRun *first = &sweep->listing.runs[setting->runs[0]];
    put_text(table, setting->label);
    for (size_t a = 0; a < sweep->listing.axes.count; a++)
        if (!is_seed(sweep->listing.axes.items[a]))
            put_cell(table, axis_cell(sweep->arena, first->values[a]));
    put_integer(table, (int64_t)setting->n_runs);
    for (int status = 0; status < N_STATUSES; status++)
        put_integer(table, pooled->by_status[status]);
    put_integer(table, pooled->with_transition),
        put_integer(table, pooled->judged - pooled->with_transition);
    for (int role = 0; role < N_MATCHED_ROLES; role++)
        put_count(table, pooled->scored > 0, pooled->with_role[role]);
    put_number(table, pooled->medians[MEASURE_FINAL_LOSS].confidence);
    for (const Median *m = pooled->medians; m < pooled->medians + N_MEASURES; m++)
        put_number(table, m->median), put_number(table, m->low), put_number(table, m->high);
}

static const char *bound_shown(Arena *arena, double x, int digits) {
    return isinf(x) ? "never" : arena_format(arena, "%.*f", digits, x);
}

static const char *median_shown(Arena *arena, Median m, int digits) {
    if (isnan(m.median)) return NULL;
    if (m.low == m.high) return bound_shown(arena, m.median, digits);
    return arena_format(arena, "%s (%s to %s)", bound_shown(arena, m.median, digits),
                        bound_shown(arena, m.low, digits), bound_shown(arena, m.high, digits));
}

static const char *share_shown(Arena *arena, int count, int total) {
    return total ? arena_format(arena, "%d of %d", count, total) : NULL;
}

static const char *statuses_shown(Arena *arena, const int *by_status) {
    Text text = text_new(arena);
    for (int status = 0; status < N_STATUSES; status++)
        if (by_status[status])
            text_printf(&text, "%s%d %s", text.size ? ", " : "", by_status[status],
                        RUN_STATUS_NAMES[status]);
    return text.data;
}

static void digest_setting(const Sweep *sweep, const Setting *setting, const Pooled *pooled,
                           Finding *losses, Finding *roles) {
    Arena *arena = sweep->arena;
    const Median *medians = pooled->medians;
    bool has_excess = !isnan(medians[MEASURE_EXCESS_LOSS].median);
    put_text(losses, setting->label), put_text(losses, statuses_shown(arena, pooled->by_status));
    put_text(losses, has_excess ? NULL : median_shown(arena, medians[MEASURE_FINAL_LOSS], 3));
    put_text(losses, median_shown(arena, medians[MEASURE_EXCESS_LOSS], 3));
    put_text(losses, share_shown(arena, pooled->with_transition, pooled->judged));
    put_text(losses, median_shown(arena, medians[MEASURE_TRANSITION_STEP], 0));
    put_text(roles, setting->label);
    for (int role = 0; role < N_MATCHED_ROLES; role++) {
        if (!sweep->role_seen[role]) continue;
        put_text(roles, share_shown(arena, pooled->with_role[role], pooled->scored));
        put_text(roles, median_shown(arena, medians[MEASURE_ROLES + role], 2));
    }
}

static bool add_settings(const Sweep *sweep, Findings *out, Error *err) {
    static const Column COLUMNS[] = {{.name = "setting"},
                                     {.name = "runs"},
                                     {.name = "final_loss"},
                                     {.name = "excess_loss"},
                                     {.name = "transitions"},
                                     {.name = "at_step"},
                                     {0}};
    double *room = arena_new(sweep->arena, double, sweep->listing.n_runs);
    if (!arena_ok(sweep->arena, err)) return false;
    Finding *table = findings_table(out, "settings", NULL, NULL);
    Finding *losses = findings_table(out, NULL, "Each setting, over its seeds", COLUMNS);
    findings_note(out,
                  "Medians of the finished runs, with 95%% intervals (under six runs, the range). "
                  "A run with no transition counts as never.");
    Finding *roles = findings_table(out, NULL, NULL, NULL);
    losses->text_rows = roles->text_rows = SHOWN_RUNS;
    add_setting_columns(sweep, table);
    put_column(roles, "setting", NULL, SHOW_FIXED);
    for (int role = 0; role < N_MATCHED_ROLES; role++) {
        if (!sweep->role_seen[role]) continue;
        roles->title = "Runs that have a head in each role";
        put_column(roles, ROLE_NAMES[role], NULL, SHOW_FIXED),
            put_column(roles, "best_score", NULL, SHOW_FIXED);
    }
    for (const Setting *s = sweep->settings; s < sweep->settings + sweep->n_settings; s++) {
        Pooled pooled = pool_setting(sweep, s, room);
        put_setting(sweep, s, &pooled, table);
        digest_setting(sweep, s, &pooled, losses, roles);
    }
    return true;
}

/* ---- The command ---- */

static void add_overview(const Sweep *sweep, const char *path, Findings *out) {
    int by_status[N_STATUSES] = {0}, outside = 0;
    for (size_t r = 0; r < sweep->listing.n_runs; r++) {
        by_status[sweep->runs[r].state.status] += sweep->listing.runs[r].in_grid;
        outside += !sweep->listing.runs[r].in_grid;
    }
    findings_text(out, "sweep", "sweep", path);
    findings_text(out, NULL, "runs", statuses_shown(sweep->arena, by_status));
    for (int status = 0; status < N_STATUSES; status++)
        findings_integer(out, RUN_STATUS_NAMES[status], NULL, by_status[status]);
    findings_integer(out, "outside_grid", outside ? "outside the grid, not pooled" : NULL, outside);
}

static void add_problems(const Sweep *sweep, Findings *out) {
    size_t count = 0, coarse = 0;
    for (size_t r = 0; r < sweep->listing.n_runs; r++) coarse += sweep->runs[r].may_hide_transition;
    if (coarse)
        findings_note(
            out,
            "In %zu of the runs with no transition, most of the fall is within the first %d "
            "evaluations, where one could hide. A new sweep with a smaller train.eval_every would "
            "show it.",
            coarse, TRANSITION_MIN_POINTS);
    for (size_t r = 0; r < sweep->listing.n_runs; r++)
        if (sweep->runs[r].problem && count++ < SHOWN_PROBLEMS)
            findings_sentence(out, "warnings",
                              arena_format(sweep->arena, "%s could not be read in full: %s",
                                           sweep->listing.runs[r].name, sweep->runs[r].problem));
    if (count > SHOWN_PROBLEMS)
        findings_sentence(out, "warnings",
                          arena_format(sweep->arena,
                                       "Nor could %zu more runs: see the column named problem.",
                                       count - SHOWN_PROBLEMS));
}

/* A problem that every started run shares and that names none, such as a misspelt --metric, is in
 * the request. */
static bool check_request(const Sweep *sweep, Error *err) {
    const char *shared = NULL;
    for (size_t r = 0; r < sweep->listing.n_runs; r++) {
        const char *problem = sweep->runs[r].problem;
        if (sweep->runs[r].state.status == RUN_PENDING) continue;
        if (!problem || strstr(problem, sweep->listing.runs[r].name) ||
            (shared && strcmp(shared, problem) != 0))
            return true;
        shared = problem;
    }
    return !shared || bad_input(err, "%s", shared);
}

static bool analyse(Sweep *sweep, const Request *request, const SweepOptions *options,
                    Findings *out, Error *err) {
    if (!sweep_is_folder(request->path))
        return bad_input(err,
                         "%s is not a sweep folder: it has no " SWEEP_INDEX
                         ". For one run, use the timeline command",
                         request->path);
    if (!sweep_list(sweep->arena, request->path, &sweep->listing, err)) return false;
    sweep->runs = arena_new(sweep->arena, RunSummary, sweep->listing.n_runs);
    sweep->labels = arena_new(sweep->arena, const char *, sweep->listing.n_runs);
    sweep->settings = arena_new(sweep->arena, Setting, sweep->listing.n_runs);
    if (!arena_ok(sweep->arena, err) ||
        !summarise_runs(sweep->arena, &sweep->listing, request, &options->rule,
                        !options->metrics_only, sweep->runs, err) ||
        !group_runs(sweep, err))
        return false;
    if (!check_request(sweep, err)) return false;
    add_overview(sweep, request->path, out);
    add_runs(sweep, out);
    if (!add_settings(sweep, out, err)) return false;
    add_problems(sweep, out);
    return arena_ok(sweep->arena, err) && findings_ok(out, err);
}

bool analyse_sweep(const Request *request, const SweepOptions *options, Findings *out, Error *err) {
    Arena scratch = {0};
    bool ok = analyse(&(Sweep){.arena = &scratch}, request, options, out, err);
    arena_free(&scratch);
    return ok;
}

static bool run(const Request *request, const void *options, Findings *out, Error *err) {
    return analyse_sweep(request, options, out, err);
}

static const Flag FLAGS[] = {
    TRANSITION_FLAGS(offsetof(SweepOptions, rule)),
    {"--metrics-only", NULL, FLAG_SWITCH, offsetof(SweepOptions, metrics_only),
     .help = "open no model, and so score no head"},
    {0},
};

const Command SWEEP_COMMAND = {
    .name = "sweep",
    .summary = "what varies across runs?",
    .about =
        "Lists every run of a sweep with its status, loss, phase transition and best head scores "
        "(on 128 rows of its task), then summarises each setting over its seeds. It can be run "
        "while the sweep trains.",
    .examples = "headlight-analyze sweep runs/phase_change\n"
                "headlight-analyze sweep runs/phase_change --csv > runs.csv\n"
                "headlight-analyze sweep runs/phase_change --table settings",
    .operand = "SWEEP",
    .flags = FLAGS,
    .options_size = sizeof(SweepOptions),
    .data = DATA_REQUIRED,
    .run = run,
};
