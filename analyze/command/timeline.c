#include "analyze/command/options.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analyze/data/readings.h"
#include "analyze/history/curve_findings.h"
#include "analyze/history/eval_sets.h"
#include "analyze/history/records.h"
#include "analyze/linalg/ranking.h"
#include "analyze/rules/wording.h"
#include "common/base/words.h"

enum { SHOWN_STEPS = 16, SHOWN_SERIES = 6, NAMED_PARTS = 3 };

typedef struct {
    Arena *arena;
    bool has_data; /* without it, only copying and composition are measured */
    RunCheckpoint *checkpoints;
    size_t n_checkpoints;
    bool is_numbered; /* another tool's run, which has no metrics but those measured here */
    bool thinned;     /* the run has more */
    History history;
    Metrics metrics;
    Breaks breaks;
    EvalSets sets;
    Formation formation;
    Transitions transitions;
    Ranking
        formed;    /* the series that formed, earliest first; `at` is the series and a checkpoint */
    Ranking parts; /* those less the compositions that were not shown to matter */
} Timeline;

/* The i-th of `wanted` indices spread evenly below `count`, both ends included. */
static size_t spread_index(size_t i, size_t wanted, size_t count) {
    return wanted < 2 ? count - 1 : (i * (count - 1) + (wanted - 1) / 2) / (wanted - 1);
}

static bool check_is_run(const char *path, Error *err) {
    if (sweep_is_folder(path))
        return bad_input(err, "%s is a sweep: name one of its runs, or use the sweep command",
                         path);
    return path_is_folder(path) ||
           bad_input(err, "%s is not a run folder, and a timeline needs a run's checkpoints", path);
}

static bool list_checkpoints(Timeline *t, const Subject *subject, size_t most, Error *err) {
    const char *folder = subject->path;
    t->checkpoints = subject->numbered.items;
    t->n_checkpoints = subject->numbered.count;
    if (!t->is_numbered &&
        !run_checkpoints(t->arena, folder, &t->checkpoints, &t->n_checkpoints, err))
        return false;
    if (t->n_checkpoints == 0)
        return bad_input(err, "%s has no checkpoints in " RUN_CHECKPOINTS "/", folder);
    if (most == 0 || most >= t->n_checkpoints) return true;
    for (size_t i = 0; i < most; i++)
        t->checkpoints[i] = t->checkpoints[spread_index(i, most, t->n_checkpoints)];
    t->n_checkpoints = most;
    t->thinned = true;
    return true;
}

static const char *series_name(Arena *arena, const Series *series) {
    if (!series->from) return arena_format(arena, "%s %s", series->head, series->measure);
    return arena_format(arena, "%s>%s %s", series->from, series->head, series->measure);
}

/* A part has formed when it first makes half of its whole rise. */
static Ranking order_parts(const Timeline *t, bool all) {
    Ranking parts = ranking_new(t->arena, (int)t->history.n_series);
    for (size_t s = 0; s < t->history.n_series; s++) {
        const Series *series = &t->history.series[s];
        const double *values = series->values;
        if (!series->formed || (!all && series->cut && series->matters != EVIDENCE_YES)) continue;
        double half = (series_start(series) + values[t->n_checkpoints - 1]) / 2;
        size_t i = 1;
        while (!(values[i] >= half)) i++;
        double before = (double)t->checkpoints[i - 1].step, after = (double)t->checkpoints[i].step;
        double along =
            isnan(values[i - 1]) ? 1 : (half - values[i - 1]) / (values[i] - values[i - 1]);
        ranking_offer(&parts, (Ranked){-(before + along * (after - before)), {(int)s, (int)i}});
    }
    ranking_settle(&parts);
    return parts;
}

/* ---- Findings ---- */

static bool find_evaluation(const Timeline *t, size_t checkpoint, size_t *row) {
    const double *steps = metrics_column(&t->metrics, "step");
    for (*row = 0; steps && *row < t->metrics.n_rows; ++*row)
        if (steps[*row] == (double)t->checkpoints[checkpoint].step) return true;
    return false;
}

/* NaN if the run was not evaluated at the checkpoint's step. */
static double set_at(const Timeline *t, size_t set, int measure, size_t checkpoint) {
    size_t row;
    return find_evaluation(t, checkpoint, &row) ? set_measure(&t->sets.items[set], measure, row)
                                                : NAN;
}

/* A coefficient is of its own step's task, so a loss on the last task does not belong beside it. */
static bool add_llc(const Timeline *t, const char *folder, Findings *out, Error *err) {
    const double *evaluated = metrics_column(&t->metrics, "eval_loss");
    bool tasks_differ = t->breaks.worst == BREAK_TASK;
    double *own = arena_new(t->arena, double, t->n_checkpoints);
    if (!arena_ok(t->arena, err)) return false;
    for (size_t c = 0, row; c < t->n_checkpoints; c++)
        own[c] = evaluated && find_evaluation(t, c, &row) ? evaluated[row] : NAN;
    return add_coefficients(folder, t->checkpoints,
                            tasks_differ ? own : t->history.series[0].values, t->n_checkpoints,
                            tasks_differ, out, err);
}

static void put_sets(const Timeline *t, size_t checkpoint, Finding *table) {
    for (size_t s = 0; s < t->sets.count; s++)
        for (int m = 0; m < N_SET_MEASURES; m++)
            put_row(table, cell_integer(t->checkpoints[checkpoint].step),
                    cell_text(set_measure_name(t->arena, t->sets.items[s].name, m)),
                    cell_text(NULL), cell_text(NULL), cell_number(set_at(t, s, m, checkpoint)));
}

static void add_long_table(const Timeline *t, Findings *out) {
    Finding *table = findings_list(out, "timeline", "step measure head from value");
    for (size_t c = 0; c < t->n_checkpoints; c++) {
        for (size_t s = 0; s < t->history.n_series; s++) {
            const Series *series = &t->history.series[s];
            put_row(table, cell_integer(t->checkpoints[c].step), cell_text(series->measure),
                    cell_text(series->head), cell_text(series->from),
                    cell_number(series->values[c]));
        }
        put_sets(t, c, table);
    }
    out->main_table = "timeline";
}

/* Evenly spaced along the loss curve, so that a drop gets its share of the lines. */
static bool *choose_steps(const Timeline *t) {
    size_t n = t->n_checkpoints;
    const double *loss = t->history.series[0].values;
    bool *shown = arena_new(t->arena, bool, n);
    double *along = arena_new(t->arena, double, n), moved = 0;
    if (!along) return NULL;
    for (size_t c = 1; c < n; c++) moved += fmax(fabs(loss[c] - loss[c - 1]), 0);
    for (size_t c = 1; c < n; c++)
        along[c] = along[c - 1] + 1.0 / (double)n + fmax(fabs(loss[c] - loss[c - 1]) / moved, 0);
    for (size_t c = 0; c < n; c++)
        shown[c] = n <= SHOWN_STEPS || c == 0 || c == n - 1 ||
                   floor(along[c] / along[n - 1] * (double)SHOWN_STEPS) >
                       floor(along[c - 1] / along[n - 1] * (double)SHOWN_STEPS);
    return shown;
}

static const char *short_name(Arena *arena, const Series *series) {
    if (series->from)
        return arena_format(arena, "%s>%s.%s", series->from, series->head,
                            strrchr(series->measure, '_') + 1);
    return arena_format(arena, "%s %.*s", series->head, (int)strcspn(series->measure, "_"),
                        series->measure);
}

static void add_digest(const Timeline *t, Findings *out) {
    static const Column COLUMNS[] = {{.name = "step"}, {.name = "loss"}, {0}};
    const bool *shown = choose_steps(t);
    int n_parts = t->parts.count < SHOWN_SERIES ? t->parts.count : SHOWN_SERIES;
    Finding *table = findings_table(
        out, NULL, n_parts ? "The loss, and the first parts to form" : "The loss", COLUMNS);
    for (int p = 0; p < n_parts; p++)
        put_column(table, "", short_name(t->arena, &t->history.series[t->parts.items[p].at[0]]),
                   SHOW_SHORT);
    for (size_t c = 0; shown && c < t->n_checkpoints; c++) {
        if (!shown[c]) continue;
        put_cells(table, cell_integer(t->checkpoints[c].step),
                  cell_number(t->history.series[0].values[c]));
        for (int p = 0; p < n_parts; p++)
            put_cells(table, cell_number(t->history.series[t->parts.items[p].at[0]].values[c]));
        end_row(table);
    }
    findings_note(out, "%s --csv gives every measure at all %zu checkpoints.",
                  t->has_data ? "Measured on the data above, not read from the run's metrics."
                              : "With no data, the loss and the heads' roles were not measured.",
                  t->n_checkpoints);
}

static void add_parts(const Timeline *t, const Ranking *parts, const char *name, const char *title,
                      Findings *out) {
    static const Column COLUMNS[] = {{"part", NULL, SHOW_FIXED},
                                     {"measure", NULL, SHOW_HIDDEN},
                                     {"head", NULL, SHOW_HIDDEN},
                                     {"from", NULL, SHOW_HIDDEN},
                                     {"first", NULL, SHOW_SHORT},
                                     {"last", NULL, SHOW_SHORT},
                                     {"halfway_step", "halfway near step", SHOW_FIXED},
                                     {"after_step", "between", SHOW_FIXED},
                                     {"by_step", "and", SHOW_FIXED},
                                     {"matters", NULL, SHOW_HIDDEN},
                                     {0}};
    Finding *table = findings_table(out, name, title, COLUMNS);
    for (const Ranked *part = parts->items; part < parts->items + parts->count; part++) {
        const Series *series = &t->history.series[part->at[0]];
        put_row(table, cell_text(series_name(t->arena, series)), cell_text(series->measure),
                cell_text(series->head), cell_text(series->from), cell_number(series->values[0]),
                cell_number(series->values[t->n_checkpoints - 1]),
                cell_integer(llround(-part->value)),
                cell_integer(t->checkpoints[part->at[1] - 1].step),
                cell_integer(t->checkpoints[part->at[1]].step),
                cell_text(series->cut ? EVIDENCE_NAMES[series->matters] : NULL));
    }
}

static void note_links(const History *history, Findings *out) {
    int idle = 0, open = 0;
    for (const Series *s = history->series; s < history->series + history->n_series; s++) {
        idle += s->cut && s->matters == EVIDENCE_NO;
        open += s->cut && s->matters == EVIDENCE_TOO_LITTLE;
    }
    if (idle)
        findings_note(out,
                      "Left out: %d composition score%s that rose, where cutting the edge costs "
                      "under %g nats.",
                      idle, plural(idle), NOTABLE_LOSS);
    if (open)
        findings_note(out,
                      "Left out: %d composition score%s that rose, with too little evidence that "
                      "the edge matters; more --rows may settle it.",
                      open, plural(open));
}

/* Parts that pass halfway between the same two checkpoints cannot be put in order. */
static void say_what_moved_first(const Timeline *t, Findings *out) {
    const Ranked *parts = t->parts.items;
    List names = list_new(t->arena);
    int tied = 0;
    for (; tied < t->parts.count && parts[tied].at[1] == parts[0].at[1]; tied++)
        list_add(&names, series_name(t->arena, &t->history.series[parts[tied].at[0]]));
    findings_text(out, "first_to_move", NULL, tied == 1 ? list_text(&names) : NULL);
    if (t->n_checkpoints < 2)
        findings_say(out, "One checkpoint is too little evidence of what formed.");
    else if (tied == 0)
        findings_say(out,
                     "No part is listed: from the first checkpoint to the last, no head gained "
                     "%scopying by a rise of %g in its score, and no new composition %s.",
                     t->has_data ? "a role or " : "", SCORE_ROSE,
                     t->has_data ? "was shown to matter" : "stands out");
    else if (tied == 1)
        findings_say(out, "The first part to move was %s, halfway near step %.0f.",
                     list_text(&names), -parts[0].value);
    else
        findings_say(out,
                     "There is too little evidence of which part moved first: %s passed halfway "
                     "between steps %" PRId64 " and %" PRId64 ". %s may order them.",
                     tied <= NAMED_PARTS ? list_text(&names) : phrase_format("%d parts", tied).text,
                     t->checkpoints[parts[0].at[1] - 1].step, t->checkpoints[parts[0].at[1]].step,
                     t->thinned       ? "More --checkpoints"
                     : t->is_numbered ? "Checkpoints between those"
                                      : "A new run with a smaller train.checkpoint_every");
}

static bool find_formation(Timeline *t, Milestone milestone, Error *err) {
    if (is_series_measure(milestone.measure))
        return formation_in_history(t->arena, &t->history, t->checkpoints, t->n_checkpoints,
                                    milestone, &t->formation, err);
    return formation_in_metrics(t->arena, &t->metrics, milestone, &t->formation, err);
}

static bool metrics_from_history(Timeline *t, Error *err) {
    static const char *names[] = {"step", "eval_loss"};
    size_t n = t->has_data ? t->n_checkpoints : 0;
    t->metrics = (Metrics){n, COUNT_OF(names), names, arena_new(t->arena, double, 2 * n)};
    for (size_t c = 0; t->metrics.values && c < n; c++) {
        t->metrics.values[c] = (double)t->checkpoints[c].step;
        t->metrics.values[n + c] = t->history.series[0].values[c];
    }
    return arena_ok(t->arena, err);
}

static bool measure_own_run(Timeline *t, const Subject *subject, const TransitionRule *rule,
                            Findings *out, Error *err) {
    RunState state;
    if (!run_state(subject->path, &state, err)) return false;
    findings_text(out, "status", state.status == RUN_FINISHED ? NULL : "status",
                  RUN_STATUS_NAMES[state.status]);
    return metrics_read(t->arena, subject->path, &t->metrics, err) &&
           breaks_read(t->arena, subject->path, &t->metrics, &t->breaks, err) &&
           transitions_in(t->arena, &t->metrics, t->breaks, rule, &t->transitions, err) &&
           history_measure(t->arena, subject, t->checkpoints, t->n_checkpoints, NULL, &t->history,
                           err);
}

static bool measure_numbered(Timeline *t, const Subject *subject, const TransitionRule *rule,
                             Findings *out, Error *err) {
    const RunCheckpoint *last = &t->checkpoints[t->n_checkpoints - 1];
    const Numbered *numbered = &subject->numbered;
    findings_sentence(out, "assumptions",
                      arena_format(out->arena,
                                   "each file's name tells its step, as %" PRId64 " for %s",
                                   last->step, path_name(last->path)));
    if (numbered->left_out)
        findings_note(out, "%s%s not in the series, and so not measured.", numbered->left_out,
                      numbered->n_left_out > 1 ? " and others are" : " is");
    if (rule->metric && strcmp(rule->metric, "eval_loss") != 0)
        return bad_input(err, "--metric: a folder of checkpoints has only eval_loss, which is "
                              "measured on the data");
    bool ok = history_measure(t->arena, subject, t->checkpoints, t->n_checkpoints, NULL,
                              &t->history, err) &&
              metrics_from_history(t, err) &&
              transitions_in(t->arena, &t->metrics, t->breaks, rule, &t->transitions, err);
    t->transitions.from_checkpoints = true;
    return ok;
}

static bool run(Arena *arena, const Request *request, const void *chosen, Findings *out,
                Error *err) {
    const TimelineOptions *options = chosen;
    Request smaller = request_for_many(request);
    Subject subject;
    Milestone milestone;
    if (options->formed && !milestone_parse(arena, options->formed, &milestone, err))
        return error_in(err, "--formed: ");
    if (!check_is_run(request->path, err) ||
        !subject_open(arena, &smaller, DATA_OPTIONAL, &subject, err) ||
        !readings_compare(arena, &subject, err))
        return false;
    subject_describe(&subject, out);
    Timeline t = {.arena = arena,
                  .has_data = subject.data.n_rows > 0,
                  .is_numbered = subject.numbered.count > 0};
    if (!list_checkpoints(&t, &subject, (size_t)options->checkpoints, err) ||
        !(t.is_numbered ? measure_numbered : measure_own_run)(&t, &subject, &options->rule, out,
                                                              err) ||
        !history_test_links(arena, &subject, &t.history, err) ||
        (options->formed && !find_formation(&t, milestone, err)))
        return false;
    t.sets = eval_sets_in(arena, &t.metrics);
    t.formed = order_parts(&t, true);
    t.parts = order_parts(&t, false);
    findings_integer(out, "checkpoints", NULL, (int64_t)t.n_checkpoints);
    add_long_table(&t, out);
    add_digest(&t, out);
    if (!add_eval_sets(arena, &t.metrics, t.breaks, options->rule, out, err)) return false;
    if (!add_llc(&t, subject.path, out, err) || !add_phases(subject.path, out, err)) return false;
    add_parts(&t, &t.formed, "parts", NULL, out);
    add_parts(&t, &t.parts, "_parts", t.parts.count ? "When each part formed" : NULL, out);
    note_links(&t.history, out);
    add_transitions(&t.transitions, &options->rule, out);
    add_formation(options->formed ? &milestone : NULL, &t.formation, out);
    say_what_moved_first(&t, out);
    return true;
}

static const Flag FLAGS[] = {
    TRANSITION_FLAGS(offsetof(TimelineOptions, rule)),
    FORMED_FLAG(offsetof(TimelineOptions, formed)),
    {"--checkpoints", "N", FLAG_INT, offsetof(TimelineOptions, checkpoints), .least = 2,
     .most = 1e9, .help = "measure at most N checkpoints, evenly chosen"},
    {0},
};

const Command TIMELINE_COMMAND = {
    .name = "timeline",
    .summary = "when did it form?",
    .about =
        "Measures the loss, every head's scores, copying and composition at each checkpoint of a "
        "run, on 128 rows of its task unless told otherwise. It finds phase transitions in the "
        "run's metrics, and says which part moved first. RUN may also be a folder of another "
        "tool's numbered checkpoints.",
    .examples = "headlight-analyze timeline runs/induction\n"
                "headlight-analyze timeline runs/induction --formed 'induction>0.6'\n"
                "headlight-analyze timeline runs/induction --csv > timeline.csv",
    .operand = "RUN",
    .flags = FLAGS,
    .options_size = sizeof(TimelineOptions),
    .data = DATA_OPTIONAL,
    .run = run,
};
