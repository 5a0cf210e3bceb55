#include "analyze/command/options.h"

#include <math.h>
#include <string.h>

#include "analyze/history/series.h"
#include "analyze/linalg/ranking.h"

enum { SHOWN_STEPS = 16, SHOWN_SERIES = 6 };

typedef struct {
    Arena *arena;
    bool has_data; /* without it, only copying and composition are measured */
    RunCheckpoint *checkpoints;
    size_t n_checkpoints;
    History history;
    Transitions transitions;
    Ranking parts; /* the circuit's series, earliest first; `at` is the series and a checkpoint */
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

static bool list_checkpoints(Timeline *t, const char *folder, size_t most, Error *err) {
    if (!check_is_run(folder, err) ||
        !run_checkpoints(t->arena, folder, &t->checkpoints, &t->n_checkpoints, err))
        return false;
    if (t->n_checkpoints == 0)
        return bad_input(err, "%s has no checkpoints in " RUN_CHECKPOINTS "/", folder);
    if (most == 0 || most >= t->n_checkpoints) return true;
    for (size_t i = 0; i < most; i++)
        t->checkpoints[i] = t->checkpoints[spread_index(i, most, t->n_checkpoints)];
    t->n_checkpoints = most;
    return true;
}

static const char *series_name(Arena *arena, const Series *series) {
    if (!series->from) return arena_format(arena, "%s %s", series->head, series->measure);
    return arena_format(arena, "%s>%s %s", series->from, series->head, series->measure);
}

/* A part has formed when it first makes half of its whole rise. */
static void order_parts(Timeline *t) {
    t->parts = ranking_new(t->arena, (int)t->history.n_series);
    for (size_t s = 0; s < t->history.n_series; s++) {
        const double *values = t->history.series[s].values;
        if (!t->history.series[s].in_circuit) continue;
        double half = (values[0] + values[t->n_checkpoints - 1]) / 2;
        size_t i = 1;
        while (!(values[i] >= half)) i++;
        double before = (double)t->checkpoints[i - 1].step, after = (double)t->checkpoints[i].step;
        double along =
            isnan(values[i - 1]) ? 1 : (half - values[i - 1]) / (values[i] - values[i - 1]);
        ranking_offer(&t->parts, (Ranked){-(before + along * (after - before)), {(int)s, (int)i}});
    }
    ranking_settle(&t->parts);
}

/* ---- Findings ---- */

static void add_long_table(const Timeline *t, Findings *out) {
    Finding *table = findings_list(out, "timeline", "step measure head from value");
    for (size_t c = 0; c < t->n_checkpoints; c++)
        for (size_t s = 0; s < t->history.n_series; s++) {
            const Series *series = &t->history.series[s];
            put_row(table, cell_integer(t->checkpoints[c].step), cell_text(series->measure),
                    cell_text(series->head), cell_text(series->from),
                    cell_number(series->values[c]));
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
        out, NULL, n_parts ? "The loss, and the first parts of the circuit to form" : "The loss",
        COLUMNS);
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

static void add_parts(const Timeline *t, Findings *out) {
    static const Column COLUMNS[] = {{"part", NULL, SHOW_FIXED},
                                     {"measure", NULL, SHOW_HIDDEN},
                                     {"head", NULL, SHOW_HIDDEN},
                                     {"from", NULL, SHOW_HIDDEN},
                                     {"first", NULL, SHOW_SHORT},
                                     {"last", NULL, SHOW_SHORT},
                                     {"halfway_step", "halfway near step", SHOW_FIXED},
                                     {"after_step", "between", SHOW_FIXED},
                                     {"by_step", "and", SHOW_FIXED},
                                     {0}};
    Finding *table = findings_table(
        out, "parts", t->parts.count ? "The order in which the circuit formed" : NULL, COLUMNS);
    for (const Ranked *part = t->parts.items; part < t->parts.items + t->parts.count; part++) {
        const Series *series = &t->history.series[part->at[0]];
        put_row(table, cell_text(series_name(t->arena, series)), cell_text(series->measure),
                cell_text(series->head), cell_text(series->from), cell_number(series->values[0]),
                cell_number(series->values[t->n_checkpoints - 1]),
                cell_integer(llround(-part->value)),
                cell_integer(t->checkpoints[part->at[1] - 1].step),
                cell_integer(t->checkpoints[part->at[1]].step));
    }
}

/* Parts that pass halfway between the same two checkpoints cannot be put in order. */
static void say_what_moved_first(const Timeline *t, Findings *out) {
    const Ranked *parts = t->parts.items;
    Text names = text_new(t->arena);
    int tied = 0;
    for (; tied < t->parts.count && parts[tied].at[1] == parts[0].at[1]; tied++)
        text_printf(&names, "%s%s", tied ? ", " : "",
                    series_name(t->arena, &t->history.series[parts[tied].at[0]]));
    findings_text(out, "first_to_move", NULL, tied == 1 ? names.data : NULL);
    if (tied == 0)
        findings_say(out, "No head gained %scopying or composition over these checkpoints.",
                     t->has_data ? "a role, " : "");
    else if (tied == 1)
        findings_say(out, "The first part to move was %s, halfway near step %.0f.",
                     text_string(&names), -parts[0].value);
    else
        findings_say(out,
                     "The first parts to move were %s. They passed halfway between the same two "
                     "checkpoints; a new run with a smaller train.checkpoint_every may order them.",
                     text_string(&names));
}

static void add_transitions(const Transitions *found, const char *metric, Findings *out) {
    Finding *table = findings_list(out, "transitions",
                                   "onset midpoint end width plateau loss_before loss_after");
    for (const Transition *t = found->items; t && t < found->items + found->count; t++) {
        put_row(table, cell_number(t->onset), cell_number(t->midpoint), cell_number(t->end),
                cell_number(t->end - t->onset), cell_number(t->plateau),
                cell_number(t->loss_before), cell_number(t->loss_after));
        findings_say(
            out,
            "A phase transition at step %.0f (onset %.0f, width %.0f): after a plateau of %.0f "
            "steps, %s falls from %.3f to %.3f.",
            t->midpoint, t->onset, t->end - t->onset, t->plateau, metric, t->loss_before,
            t->loss_after);
    }
    if (!found->judged)
        findings_say(out,
                     "There are too few evaluations to tell whether there is a phase transition: "
                     "that takes %d. Train a new run with a smaller train.eval_every.",
                     TRANSITION_MIN_POINTS);
    else if (!found->count)
        findings_say(out,
                     "There is no phase transition: %s has no plateau followed by an abrupt drop.",
                     metric);
    if (found->coarse && !found->count)
        findings_note(out,
                      "Most of its fall is within the first %d evaluations, where one could hide. "
                      "A new run with a smaller train.eval_every would show it.",
                      TRANSITION_MIN_POINTS);
    const Transition *largest = found->largest;
    findings_number(out, "transition_step", NULL, largest ? largest->midpoint : NAN, SHOW_FIXED);
    findings_number(out, "transition_onset", NULL, largest ? largest->onset : NAN, SHOW_FIXED);
    findings_number(out, "transition_end", NULL, largest ? largest->end : NAN, SHOW_FIXED);
    findings_number(out, "transition_width", NULL, largest ? largest->end - largest->onset : NAN,
                    SHOW_FIXED);
}

static bool run(Arena *arena, const Request *request, const void *chosen, Findings *out,
                Error *err) {
    const TimelineOptions *options = chosen;
    Request smaller = request_for_many(request);
    Subject subject;
    if (!check_is_run(request->path, err) ||
        !subject_open(arena, &smaller, DATA_OPTIONAL, &subject, err))
        return false;
    subject_describe(&subject, out);
    Timeline t = {.arena = arena, .has_data = subject.data.n_rows > 0};
    Metrics metrics;
    RunState state;
    if (!list_checkpoints(&t, subject.path, (size_t)options->checkpoints, err) ||
        !run_state(subject.path, &state, err) ||
        !metrics_read(arena, subject.path, &metrics, err) ||
        !transitions_in(arena, &metrics, &options->rule, &t.transitions, err) ||
        !history_measure(arena, &subject, t.checkpoints, t.n_checkpoints, &t.history, err))
        return false;
    order_parts(&t);
    findings_text(out, "status", state.status == RUN_FINISHED ? NULL : "status",
                  RUN_STATUS_NAMES[state.status]);
    findings_integer(out, "checkpoints", NULL, (int64_t)t.n_checkpoints);
    add_long_table(&t, out);
    add_digest(&t, out);
    add_parts(&t, out);
    add_transitions(&t.transitions, rule_metric(&options->rule), out);
    say_what_moved_first(&t, out);
    return true;
}

static const Flag FLAGS[] = {
    TRANSITION_FLAGS(offsetof(TimelineOptions, rule)),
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
        "run's metrics, and says which part of the circuit moved first.",
    .examples = "headlight-analyze timeline runs/induction\n"
                "headlight-analyze timeline runs/induction --csv > timeline.csv",
    .operand = "RUN",
    .flags = FLAGS,
    .options_size = sizeof(TimelineOptions),
    .data = DATA_OPTIONAL,
    .run = run,
};
