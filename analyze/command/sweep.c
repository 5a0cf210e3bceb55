#include "analyze/command/options.h"

#include <math.h>
#include <string.h>

#include "analyze/history/sweep_summary.h"

enum { SHOWN_RUNS = 40, SHOWN_PROBLEMS = 3, SHOWN_SETS = 2 };

/* ---- A row for each run ---- */

/* `none` stands for a run that is known to have no such step, and is not later than the others. */
static const char *step_shown(Arena *arena, const RunSummary *run, int measure, bool none) {
    bool over = run->state.status == RUN_FINISHED || run->state.status == RUN_DIVERGED;
    if (!isnan(run->measures[measure]))
        return arena_format(arena, "step %.0f", run->measures[measure]);
    if (run_never_reached(run, measure)) return over ? "never" : "not yet";
    if (none) return over ? "none" : "none yet";
    return run->state.status == RUN_FINISHED ? "cannot tell" : NULL;
}

static Cell verdict_cell(Evidence evidence) {
    return evidence == EVIDENCE_TOO_LITTLE ? cell_number(NAN) : cell_bool(evidence == EVIDENCE_YES);
}

/* The name of the set whose measures start at that extra, or NULL. */
static const char *set_at(const SweepSummary *sweep, size_t at) {
    const char *name = sweep->extras.items[at], *dot = strrchr(name, '.');
    return dot && strcmp(dot, ".eval_loss") == 0 && at + N_SET_MEASURES <= sweep->extras.count
               ? arena_format(sweep->arena, "%.*s", (int)(dot - name), name)
               : NULL;
}

static size_t count_sets(const SweepSummary *sweep) {
    size_t count = 0;
    for (size_t at = 0; at < sweep->extras.count; at++) count += set_at(sweep, at) != NULL;
    return count;
}

static bool is_of_set(const SweepSummary *sweep, size_t at) {
    for (size_t back = 0; back < N_SET_MEASURES && back <= at; back++)
        if (set_at(sweep, at - back)) return true;
    return false;
}

static void add_run_columns(const SweepSummary *sweep, Finding *table) {
    put_column(table, "name", NULL, SHOW_HIDDEN);
    for (size_t a = 0; a < sweep->listing.axes.count; a++)
        put_column(table, sweep->listing.axes.items[a], sweep->listing.axes.items[a], SHOW_GENERAL);
    put_column(table, "setting", NULL, SHOW_HIDDEN);
    put_column(table, "in_grid", NULL, SHOW_HIDDEN);
    put_column(table, "status", NULL, SHOW_HIDDEN);
    put_column(table, "", "status", SHOW_FIXED);
    put_column(table, "step", NULL, SHOW_FIXED);
    for (int m = 0; m < MEASURE_ROLES; m++)
        put_column(table, measure_name(m), NULL,
                   m <= MEASURE_EXCESS_LOSS ? SHOW_FIXED : SHOW_HIDDEN);
    put_column(table, "transitions", NULL, SHOW_HIDDEN);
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
    put_column(table, "learnt", NULL, SHOW_HIDDEN);
    put_column(table, "learnt_step", NULL, SHOW_HIDDEN);
    put_column(table, "formed", NULL, SHOW_HIDDEN);
    put_column(table, "formation_step", NULL, SHOW_HIDDEN);
    put_column(table, "", "formed", sweep->milestone ? SHOW_FIXED : SHOW_HIDDEN);
    for (size_t at = 0; at < sweep->extras.count; at++)
        put_column(table, sweep->extras.items[at], sweep->extras.items[at],
                   !is_of_set(sweep, at) || (set_at(sweep, at) && count_sets(sweep) <= SHOWN_SETS)
                       ? SHOW_FIXED
                       : SHOW_HIDDEN);
}

static void add_runs(const SweepSummary *sweep, Findings *out) {
    Arena *arena = sweep->arena;
    Finding *table =
        findings_table(out, "runs", "Each run, with its best head for each role", NULL);
    table->text_rows = SHOWN_RUNS;
    add_run_columns(sweep, table);
    for (size_t r = 0; r < sweep->listing.n_runs; r++) {
        const SweepRun *listed = &sweep->listing.runs[r];
        const RunSummary *run = &sweep->runs[r];
        const char *status = RUN_STATUS_NAMES[run->state.status];
        put_cells(table, cell_text(listed->name));
        for (size_t a = 0; a < sweep->listing.axes.count; a++)
            put_cells(table, axis_cell(arena, listed->values[a]));
        put_cells(table, cell_text(sweep->labels[r]), cell_bool(listed->in_grid), cell_text(status),
                  cell_text(listed->in_grid ? status
                                            : arena_format(arena, "%s, outside the grid: %s",
                                                           status, listed->name)),
                  cell_integer(run->state.status == RUN_DIVERGED ? run->state.diverged_at
                                                                 : run->state.step));
        for (int m = 0; m < MEASURE_ROLES; m++) put_cells(table, cell_number(run->measures[m]));
        put_cells(
            table, cell_count(run->n_transitions >= 0, run->n_transitions),
            cell_text(step_shown(arena, run, MEASURE_TRANSITION_STEP, run->n_transitions == 0)));
        for (int role = 0; role < N_MATCHED_ROLES; role++)
            put_cells(table, cell_number(run->measures[MEASURE_ROLES + role]),
                      cell_text(*run->best_head[role] ? run->best_head[role] : NULL),
                      cell_count(run->heads_scored, run->n_with_role[role]));
        put_cells(table, cell_text(run->problem), verdict_cell(run->learnt),
                  cell_number(run->measures[MEASURE_LEARNT_STEP]), verdict_cell(run->formed),
                  cell_number(run->measures[MEASURE_FORMATION_STEP]),
                  cell_text(step_shown(arena, run, MEASURE_FORMATION_STEP, false)));
        for (size_t at = 0; at < sweep->extras.count; at++)
            put_cells(table, cell_number(run_extra_at(sweep, run, at)));
        end_row(table);
    }
    out->main_table = "runs";
}

/* ---- A row for each setting ---- */

static void put_median_columns(Finding *table, const char *measure) {
    static const char *const PARTS[] = {"median", "low", "high"};
    for (size_t p = 0; p < COUNT_OF(PARTS); p++)
        put_column(table, arena_format(table->arena, "%s_%s", measure, PARTS[p]), NULL, SHOW_FIXED);
    put_column(table, arena_format(table->arena, "_%s_never", measure), NULL, SHOW_HIDDEN);
}

static void put_medians(Finding *table, const Median *medians, size_t count) {
    for (const Median *m = medians; m < medians + count; m++)
        put_cells(table, cell_number(m->median), cell_number(m->low), cell_number(m->high),
                  cell_bool(isinf(m->median)));
}

static void add_setting_columns(const SweepSummary *sweep, Finding *table) {
    put_column(table, "setting", NULL, SHOW_FIXED);
    for (size_t a = 0; a < sweep->listing.axes.count; a++) {
        const char *key = sweep->listing.axes.items[a];
        if (is_seed(key)) continue;
        put_column(table, key, NULL, SHOW_FIXED);
        put_column(table, arena_format(sweep->arena, "_%s", key), NULL, SHOW_HIDDEN);
    }
    put_column(table, "runs", NULL, SHOW_FIXED);
    for (int status = 0; status < N_STATUSES; status++)
        put_column(table, RUN_STATUS_NAMES[status], NULL, SHOW_FIXED);
    put_column(table, "with_transition", NULL, SHOW_FIXED);
    put_column(table, "without_transition", NULL, SHOW_FIXED);
    for (int role = 0; role < N_MATCHED_ROLES; role++)
        put_column(table, arena_format(sweep->arena, "with_%s", ROLE_NAMES[role]), NULL,
                   SHOW_FIXED);
    put_column(table, "confidence", NULL, SHOW_FIXED);
    for (int m = 0; m < N_MEASURES; m++) put_median_columns(table, measure_name(m));
    put_column(table, "learnt", NULL, SHOW_FIXED);
    put_column(table, "formed", NULL, SHOW_FIXED);
    for (size_t at = 0; at < sweep->extras.count; at++)
        put_median_columns(table, sweep->extras.items[at]);
}

static void put_setting(const SweepSummary *sweep, const Setting *setting, Finding *table) {
    const SweepRun *first = &sweep->listing.runs[setting->runs[0]];
    put_cells(table, cell_text(setting->label));
    for (size_t a = 0; a < sweep->listing.axes.count; a++)
        if (!is_seed(sweep->listing.axes.items[a]))
            put_cells(table, axis_cell(sweep->arena, first->values[a]),
                      cell_text(axis_words(sweep->arena, first->values[a])));
    put_cells(table, cell_integer((int64_t)setting->n_runs));
    for (int status = 0; status < N_STATUSES; status++)
        put_cells(table, cell_integer(setting->by_status[status]));
    put_cells(table, cell_integer(setting->with_transition),
              cell_integer(setting->judged - setting->with_transition));
    for (int role = 0; role < N_MATCHED_ROLES; role++)
        put_cells(table, cell_count(setting->scored > 0, setting->with_role[role]));
    put_cells(table, cell_number(setting->medians[MEASURE_FINAL_LOSS].confidence));
    put_medians(table, setting->medians, N_MEASURES);
    put_cells(table, cell_integer(setting->learnt[EVIDENCE_YES]),
              cell_count(sweep->milestone != NULL, setting->formed[EVIDENCE_YES]));
    put_medians(table, setting->extra_medians, sweep->extras.count);
    end_row(table);
}

static const char *bound_shown(Arena *arena, double x, int digits) {
    return isinf(x) ? "never" : arena_format(arena, "%.*f", digits, x);
}

static const char *median_shown(Arena *arena, Median m, int digits) {
    if (isnan(m.median)) return NULL;
    const char *low = bound_shown(arena, m.low, digits), *high = bound_shown(arena, m.high, digits);
    if (strcmp(low, high) == 0) return low;
    return arena_format(arena, "%s (%s to %s)", bound_shown(arena, m.median, digits), low, high);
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

/* Of a step that each run has, never reaches, or leaves in doubt. */
static const char *crossing_shown(Arena *arena, const Setting *setting, int measure) {
    const char *shown = median_shown(arena, setting->medians[measure], 0);
    return shown || !setting->by_status[RUN_FINISHED] ? shown : "cannot tell";
}

static void digest_setting(const SweepSummary *sweep, const Setting *setting, Finding *losses,
                           Finding *formed, Finding *roles) {
    Arena *arena = sweep->arena;
    const Median *medians = setting->medians;
    const char *at_step = median_shown(arena, medians[MEASURE_TRANSITION_STEP], 0);
    bool has_excess = !isnan(medians[MEASURE_EXCESS_LOSS].median);
    put_row(losses, cell_text(setting->label), cell_text(statuses_shown(arena, setting->by_status)),
            cell_text(has_excess ? NULL : median_shown(arena, medians[MEASURE_FINAL_LOSS], 3)),
            cell_text(median_shown(arena, medians[MEASURE_EXCESS_LOSS], 3)),
            cell_text(share_shown(arena, setting->with_transition, setting->judged)),
            cell_text(at_step           ? at_step
                      : setting->judged ? "none"
                                        : NULL),
            cell_text(crossing_shown(arena, setting, MEASURE_LEARNT_STEP)));
    put_row(formed, cell_text(setting->label),
            cell_text(share_shown(arena, setting->formed[EVIDENCE_YES],
                                  setting->formed[EVIDENCE_YES] + setting->formed[EVIDENCE_NO])),
            cell_text(crossing_shown(arena, setting, MEASURE_FORMATION_STEP)));
    put_cells(roles, cell_text(setting->label));
    for (int role = 0; role < N_MATCHED_ROLES; role++) {
        if (!sweep->role_seen[role]) continue;
        put_cells(roles, cell_text(share_shown(arena, setting->with_role[role], setting->scored)),
                  cell_text(median_shown(arena, medians[MEASURE_ROLES + role], 2)));
    }
    end_row(roles);
}

static void add_settings(const SweepSummary *sweep, Findings *out) {
    static const Column COLUMNS[] = {{.name = "setting"},        {.name = "runs"},
                                     {.name = "final_loss"},     {.name = "excess_loss"},
                                     {.name = "transitions"},    {.name = "at_step"},
                                     {.name = "half_learnt_at"}, {0}};
    static const Column FORMED[] = {
        {.name = "setting"}, {.name = "formed"}, {.name = "at_step"}, {0}};
    Finding *table = findings_table(out, "settings", NULL, NULL);
    Finding *losses = findings_table(out, "_losses", "Each setting, over its seeds", COLUMNS);
    findings_note(
        out,
        "Medians of the finished runs, with 95%% intervals (under six runs, the range). "
        "On the way from the untrained loss to the optimal one, half learnt is %g%%. A run "
        "with no transition counts as never if it ends short of %g%%, and is otherwise "
        "left out of that step's median.",
        100 * LEARNT_SHARE, 100 * STALLED_SHARE);
    const Milestone *milestone = sweep->milestone;
    Finding *formed = findings_table(
        out, "_formed",
        milestone ? arena_format(sweep->arena, "When %s goes %s %g for good", milestone->measure,
                                 milestone->above ? "above" : "below", milestone->value)
                  : NULL,
        FORMED);
    Finding *roles = findings_table(out, "_roles", NULL, NULL);
    losses->text_rows = formed->text_rows = roles->text_rows = SHOWN_RUNS;
    add_setting_columns(sweep, table);
    put_column(roles, "setting", NULL, SHOW_FIXED);
    for (int role = 0; role < N_MATCHED_ROLES; role++) {
        if (!sweep->role_seen[role]) continue;
        roles->title = "Runs that have a head in each role";
        put_column(roles, ROLE_NAMES[role], NULL, SHOW_FIXED);
        put_column(roles, "best_score", NULL, SHOW_FIXED);
    }
    for (const Setting *s = sweep->settings; s < sweep->settings + sweep->n_settings; s++) {
        put_setting(sweep, s, table);
        digest_setting(sweep, s, losses, formed, roles);
    }
}

static void digest_sets(const SweepSummary *sweep, Findings *out) {
    static const Column COLUMNS[] = {{.name = "set"},        {.name = "setting"},
                                     {.name = "final_loss"}, {.name = "excess_loss"},
                                     {.name = "accuracy"},   {0}};
    Finding *table = findings_table(
        out, "_sets", count_sets(sweep) ? "On the other evaluation sets" : NULL, COLUMNS);
    table->text_rows = SHOWN_RUNS;
    for (size_t first = 0; first < sweep->extras.count; first++)
        for (size_t s = 0; set_at(sweep, first) && s < sweep->n_settings; s++) {
            const Setting *setting = &sweep->settings[s];
            put_cells(table, cell_text(set_at(sweep, first)), cell_text(setting->label));
            for (size_t at = first; at < first + N_SET_MEASURES; at++)
                put_cells(table,
                          cell_text(median_shown(sweep->arena, setting->extra_medians[at], 3)));
            end_row(table);
        }
}

static void digest_extras(const SweepSummary *sweep, Findings *out) {
    Finding *table = findings_table(out, "_extras", NULL, NULL);
    table->text_rows = SHOWN_RUNS;
    put_column(table, "setting", NULL, SHOW_FIXED);
    for (size_t at = 0; at < sweep->extras.count; at++) {
        if (is_of_set(sweep, at)) continue;
        table->title = "At the end of training";
        put_column(table, "", sweep->extras.items[at], SHOW_FIXED);
    }
    for (const Setting *s = sweep->settings; s < sweep->settings + sweep->n_settings; s++) {
        put_cells(table, cell_text(s->label));
        for (size_t at = 0; at < sweep->extras.count; at++)
            if (!is_of_set(sweep, at))
                put_cells(table, cell_text(median_shown(sweep->arena, s->extra_medians[at], 3)));
        end_row(table);
    }
}

/* ---- The command ---- */

static void check_coefficients(const SweepSummary *sweep, Findings *out) {
    const RunSummary *first = NULL;
    size_t doubted = 0;
    bool alike = true;
    for (size_t r = 0; r < sweep->listing.n_runs; r++) {
        const RunSummary *run = &sweep->runs[r];
        if (!run_extra(run, "llc") || !sweep->listing.runs[r].in_grid) continue;
        if (!first) first = run;
        alike &= run->nbeta == first->nbeta && run->localization == first->localization;
        doubted += isnan(run_extra(run, "llc")->value) != 0;
    }
    if (doubted)
        findings_warn(out, "In %zu of the runs, llc came with a warning and is left out.", doubted);
    if (!alike)
        findings_warn(out, "The runs' llc were measured with different settings, and do not "
                           "compare. Run headlight-train llc on the whole sweep.");
}

static void add_overview(const SweepSummary *sweep, const char *path, Findings *out) {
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

static void note_breaks(const SweepSummary *sweep, Findings *out) {
    size_t count[BREAK_TASK + 1] = {0};
    for (size_t r = 0; r < sweep->listing.n_runs; r++) count[sweep->runs[r].worst_break]++;
    if (count[BREAK_TASK])
        findings_note(out,
                      "In %zu of the runs a phase changes the task, so the loss can jump with "
                      "nothing learnt. Transitions are sought on each task alone, and half learnt "
                      "cannot be told: use --formed on an evaluation set, which keeps its task.",
                      count[BREAK_TASK]);
    if (count[BREAK_MODEL])
        findings_note(out,
                      "In %zu of the runs a phase changes the model at a stroke. The loss's jump "
                      "there is no transition, and half learnt cannot be told if it rests on that.",
                      count[BREAK_MODEL]);
}

static void add_problems(const SweepSummary *sweep, Findings *out) {
    size_t count = 0, coarse = 0;
    for (size_t r = 0; r < sweep->listing.n_runs; r++) coarse += sweep->runs[r].may_hide_transition;
    if (coarse)
        findings_note(
            out,
            "In %zu of the runs with no transition, most of the fall is within the first %d "
            "evaluations, which is too little evidence about those steps. A new sweep with a "
            "smaller train.eval_every would settle it.",
            coarse, TRANSITION_MIN_POINTS);
    for (size_t r = 0; r < sweep->listing.n_runs; r++)
        if (sweep->runs[r].problem && count++ < SHOWN_PROBLEMS)
            findings_warn(out, "%s could not be read in full: %s", sweep->listing.runs[r].name,
                          sweep->runs[r].problem);
    if (count > SHOWN_PROBLEMS)
        findings_warn(out, "Nor could %zu more runs: see the column named problem.",
                      count - SHOWN_PROBLEMS);
}

static bool run(Arena *arena, const Request *request, const void *chosen, Findings *out,
                Error *err) {
    const SweepOptions *options = chosen;
    if (!sweep_is_folder(request->path))
        return bad_input(err,
                         "%s is not a sweep folder: it has no " SWEEP_INDEX
                         ". For one run, use the timeline command",
                         request->path);
    SweepSummary sweep;
    Milestone milestone;
    Questions questions = {options->rule, options->formed ? &milestone : NULL,
                           !options->metrics_only, options->measures};
    if (options->formed && !milestone_parse(arena, options->formed, &milestone, err))
        return error_in(err, "--formed: ");
    if (options->formed && options->metrics_only && is_series_measure(milestone.measure))
        return bad_input(err, "--formed: %s is measured on checkpoints; leave out --metrics-only",
                         milestone.measure);
    if (!summarise_sweep(arena, request, &questions, &sweep, err)) return false;
    add_overview(&sweep, request->path, out);
    add_runs(&sweep, out);
    add_settings(&sweep, out);
    note_breaks(&sweep, out);
    add_problems(&sweep, out);
    digest_sets(&sweep, out);
    digest_extras(&sweep, out);
    check_coefficients(&sweep, out);
    return true;
}

static const Flag FLAGS[] = {
    TRANSITION_FLAGS(offsetof(SweepOptions, rule)),
    FORMED_FLAG(offsetof(SweepOptions, formed)),
    {"--measure", "NAMES", FLAG_TEXT, offsetof(SweepOptions, measures),
     .help = "add the last value of these columns of metrics.csv: weight_norm,excess_loss_seen"},
    {"--metrics-only", NULL, FLAG_SWITCH, offsetof(SweepOptions, metrics_only),
     .help = "run no model, and so score no head"},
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
                "headlight-analyze sweep runs/phase_change --formed 'excess_loss<0.3'\n"
                "headlight-analyze sweep runs/phase_change --csv > runs.csv\n"
                "headlight-analyze sweep runs/phase_change --table settings",
    .operand = "SWEEP",
    .flags = FLAGS,
    .options_size = sizeof(SweepOptions),
    .data = DATA_REQUIRED,
    .run = run,
};
