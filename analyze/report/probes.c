/* The data's features: where a probe reads each, since when, and for a belief over three states the
 * triangle. */
#include <math.h>
#include <string.h>

#include "analyze/command/options.h"
#include "analyze/figure/bars.h"
#include "analyze/figure/chart.h"
#include "analyze/figure/triangle.h"
#include "analyze/report/sections.h"

enum { MOST_FEATURES = 3, MOST_POSITIONS = 8192, LEAST_ROWS = 32, MOST_POINTS = 2500 };
enum { MOST_STEPS = 12, LEAST_STEPS = 4, SVD_SWEEPS = 40 };
#define MOST_WORK 3e9 /* for each feature, in the units of pass_cost */

typedef struct {
    Page *page;
    Request request;
    Subject subject;
    size_t number; /* of the feature */
    ProbeOptions options;
    Analysis probe;
    const char *score; /* its column: "r2" or "accuracy" */
} Job;

static const char *score_label(const Job *job) {
    return strcmp(job->score, "r2") == 0 ? "R²" : "accuracy";
}

/* A feature's own name may not suit a file. */
static Caption caption_for(const Job *job, const char *ending, const char *title, const char *words,
                           const char *flags) {
    Arena *arena = job->page->arena;
    return (Caption){arena_format(arena, "probe-%zu%s", job->number, ending),
                     arena_format(arena, "%s: %s", job->options.feature, title), words,
                     .command =
                         *flags ? command_with(arena, &job->probe, flags) : job->probe.command};
}

/* ---- Where ---- */

static void add_bars(const Job *job) {
    Arena *arena = job->page->arena;
    const Finding *probes = table_of(&job->probe, "probes");
    size_t count = 2 * finding_rows(probes);
    const char **labels = arena_new(arena, const char *, count);
    Ink *inks = arena_new(arena, Ink, count);
    Findings drawn = findings_new(arena);
    Finding *table = findings_list(&drawn, "bars", "score error");
    for (size_t r = 0; !arena->failed && r < count; r++) {
        const char *column = r % 2 ? "control" : job->score;
        labels[r] = r % 2 ? "its control" : text_in(probes, r / 2, "hook");
        inks[r] = r % 2 ? INK_AXIS : INK_BLUE;
        put_row(table, finding_cell(probes, r / 2, column),
                finding_cell(probes, r / 2, arena_format(arena, "%s_error", column)));
    }
    BarPanel panel = {"score", "error", .label = score_label(job)};
    Figure figure = bars_figure(arena, &(Bars){table, count, labels, inks, &panel, 1}, HALF_WIDTH);
    page_figure(job->page, &figure,
                caption_for(job, "", "where it can be read",
                            "Scores on rows that the probe was not fitted on, with standard "
                            "errors. The control has the feature shuffled between rows.",
                            ""));
}

/* ---- The triangle, for three numbers that are always a distribution ---- */

static void add_triangle(const Job *job) {
    Arena *arena = job->page->arena;
    const Finding *table = findings_find(&job->probe.found, FINDING_TABLE, "points");
    size_t count = finding_rows(table);
    TrianglePoint *points = arena_new(arena, TrianglePoint, count);
    if (!points || count == 0) return;
    for (size_t r = 0; r < count; r++) {
        double *truth = points[r].truth;
        for (int k = 0; k < 3; k++) {
            truth[k] = number_in(table, r, phrase_format("true_%d", k).text);
            points[r].read[k] = number_in(table, r, phrase_format("read_%d", k).text);
            if (truth[k] < -1e-9) return;
        }
        if (fabs(truth[0] + truth[1] + truth[2] - 1) > 1e-3) return;
    }
    Figure figure = triangles_figure(arena, points, count, HALF_WIDTH);
    const char *words = arena_format(
        arena,
        "Each of %zu tested positions is a point, coloured by its true value. The probe is at %s.",
        count, findings_get(&job->probe.found, FINDING_SCALAR, "best_hook")->value.text);
    page_figure(job->page, &figure,
                caption_for(job, "-triangle", "in its triangle", words,
                            phrase_format("--points %d --table points", MOST_POINTS).text));
}

/* ---- Since when ---- */

/* Fills number `at` of each curve. The last curve is the highest control. */
static bool probe_checkpoint(const Job *job, const char *path, size_t at, double *scores,
                             size_t n_hooks, Error *err) {
    Arena scratch = {0};
    Findings found = findings_new(&scratch);
    Subject earlier;
    bool ok = subject_with_weights(&scratch, &job->subject, path, &earlier, err) &&
              command_run(&PROBE_COMMAND, NULL, &earlier, &job->options, &found, err);
    const Finding *probes = ok ? findings_get(&found, FINDING_TABLE, "probes") : NULL;
    double *control = &scores[n_hooks * MOST_STEPS + at];
    *control = NAN;
    for (size_t h = 0; h < n_hooks; h++) {
        scores[h * MOST_STEPS + at] = number_in(probes, h, job->score);
        *control = fmax(*control, number_in(probes, h, "control"));
    }
    arena_free(&scratch);
    return ok;
}

static const char *short_hook(Arena *arena, const char *hook) {
    if (strncmp(hook, "ln_final", strlen("ln_final")) == 0) return "final norm";
    if (strstr(hook, "resid_pre")) return "embedding";
    hook += strlen("blocks.");
    return arena_format(arena, "after layer %.*s", (int)strcspn(hook, "."), hook);
}

static void draw_history(const Job *job, const double *steps, size_t count, const double *scores) {
    Arena *arena = job->page->arena;
    const Finding *probes = table_of(&job->probe, "probes");
    size_t n_hooks = finding_rows(probes);
    Curve *curves = arena_new(arena, Curve, n_hooks + 1);
    if (!curves) return;
    Figure figure = figure_new(arena, HALF_WIDTH, 240);
    Chart chart = {
        &figure, {58, 10, HALF_WIDTH - 168, 186}, scale_new("step"), scale_new(score_label(job))};
    for (size_t h = 0; h <= n_hooks; h++) {
        curves[h] =
            (Curve){h < n_hooks ? short_hook(arena, text_in(probes, h, "hook")) : "control", count,
                    steps, scores + h * MOST_STEPS, h < n_hooks ? series_pen(h) : REFERENCE_PEN};
        chart_include(&chart, &curves[h]);
    }
    chart.x.whole = chart.x.exact = true;
    chart_frame(&chart);
    chart_lines(&chart, curves, n_hooks + 1, "step");
    page_figure(job->page, &figure,
                caption_for(job, "-training", "since when",
                            arena_format(arena,
                                         "A new probe at each of %zu checkpoints. The control is "
                                         "the highest of any place's.",
                                         count),
                            "--over checkpoints"));
}

/* Where they must be thinned, checkpoints are spaced as the squares: most changes come early. */
static bool add_history(const Job *job, size_t most, Error *err) {
    Arena *arena = job->page->arena;
    RunCheckpoint *checkpoints;
    size_t total, n_hooks = finding_rows(table_of(&job->probe, "probes"));
    double steps[MOST_STEPS], *scores = arena_new(arena, double, (n_hooks + 1) * MOST_STEPS);
    if (!arena_ok(arena, err) ||
        !run_checkpoints(arena, job->subject.path, &checkpoints, &total, err))
        return false;
    size_t count = total < most ? total : most;
    if (count < 2) return true;
    for (size_t i = 0; i < count; i++) {
        const RunCheckpoint *chosen =
            &checkpoints[i + (total - count) * i * i / ((count - 1) * (count - 1))];
        steps[i] = (double)chosen->step;
        if (!probe_checkpoint(job, chosen->path, i, scores, n_hooks, err)) return false;
    }
    draw_history(job, steps, count, scores);
    return true;
}

/* ---- The section ---- */

/* Of one probe at each stream: the forward passes, the QR factorisations and the SVDs. */
static double probe_cost(const Subject *subject, int n_outputs) {
    const ModelSpec *spec = &subject->model.spec;
    double rows = (double)subject->data.n_rows, width = spec->d_model;
    double each = 2 * rows * subject->data.max_length * width * (width + 2.0 * n_outputs) +
                  SVD_SWEEPS * width * width * width;
    return rows * pass_cost(spec, subject->data.max_length) + (spec->n_layers + 2) * each;
}

static bool add_feature(Job *job, const Feature *feature, bool has_history, Error *err) {
    Page *page = job->page;
    ProbeTarget target;
    job->options = (ProbeOptions){.feature = feature->name};
    job->score = feature->is_category ? "accuracy" : "r2";
    job->probe = (Analysis){findings_new(page->arena), command_line(page->arena, &PROBE_COMMAND,
                                                                    &job->request, &job->options)};
    if (!probe_target(page->arena, &job->subject, feature->name, READ_AUTO, &target, err))
        return false;
    double affordable = MOST_WORK / probe_cost(&job->subject, target.n_outputs);
    if (affordable < 1) return bad_input(err, "it would be slow; run %s", job->probe.command);
    ProbeOptions options = {.feature = feature->name,
                            .points = feature->width == 3 ? MOST_POINTS : 0};
    if (!command_run(&PROBE_COMMAND, NULL, &job->subject, &options, &job->probe.found, err))
        return false;
    page_sentences(page, &job->probe.found, "summary");
    page_sentences(page, &job->probe.found, "warnings");
    page_open(page, "columns");
    add_triangle(job);
    add_bars(job);
    bool ok = !has_history || affordable < LEAST_STEPS + 1 ||
              add_history(job, (size_t)fmin(MOST_STEPS, affordable - 1), err);
    page_close(page);
    return ok;
}

bool section_probes(Page *page, const Study *study, Error *err) {
    Job job = {page, study->request, .subject = study->subject};
    Data *data = &job.subject.data;
    if (data->n_rows < 2 || data_features(data).count == 0) return true;
    FeatureList features = data_features(data);
    int rows = (int)fmax(LEAST_ROWS, (double)MOST_POSITIONS / data->max_length);
    if (rows < data->n_rows) data->n_rows = job.request.rows = rows;
    page_section(page, "probes", "Probes", "What its streams hold");
    for (; job.number < features.count && job.number < MOST_FEATURES; job.number++) {
        const Feature *feature = &features.items[job.number];
        if (add_feature(&job, feature, study->timeline.command != NULL, err)) continue;
        if (err->status != STATUS_BAD_INPUT) return false;
        page_cut(page, "The probe for %s is left out: %s", feature->name, err->message);
    }
    if (features.count > MOST_FEATURES)
        page_cut(page, "Probes are for the first %d of the data's %zu features.", MOST_FEATURES,
                 features.count);
    return true;
}
