#include "train/command/single.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "common/base/machine.h"
#include "common/base/words.h"
#include "common/cli/loss_curve.h"
#include "common/cli/progress.h"
#include "common/format/json.h"
#include "common/run/lineage.h"
#include "common/run/metrics.h"
#include "train/command/dry_run.h"
#include "train/run/evaluator.h"
#include "train/run/run.h"
#include "train/run/signals.h"
#include "train/run/slips.h"

typedef struct {
    const Setup *setup;
    const TrainOptions *options;
    int threads;
    bool begun;
    Progress progress;
} Display;

static void announce(const Display *display, int64_t first_step) {
    const Setup *setup = display->setup;
    const ModelSpec *spec = &setup->layout.spec;
    print_note("%s: %d layer%s of %d head%s, %zu parameters, %d thread%s", setup->task->kind->name,
               spec->n_layers, plural(spec->n_layers), spec->n_heads, plural(spec->n_heads),
               setup->layout.n_params, display->threads, plural(display->threads));
    if (first_step > 0)
        print_note("resuming %s at step %" PRId64, display->options->out, first_step);
}

static void show_progress(void *context, RunProgress at) {
    Display *display = context;
    if (!display->begun) {
        if (!display->options->quiet) announce(display, at.first_step);
        display->progress = progress_begin(
            "step", at.first_step, display->setup->config.optimizer.steps, display->options->quiet);
        display->begun = true;
    }
    char detail[48] = "";
    if (isfinite(at.loss)) snprintf(detail, sizeof detail, "loss %.4f", at.loss);
    progress_show(&display->progress, (double)at.step, detail);
}

typedef struct {
    RunResult result;
    Metrics metrics;
    Overlap overlap; /* of the evaluation sample with the training rows */
    double seconds;
} Summary;

static void write_json(Text *text, const Display *display, const Summary *summary) {
    const RunResult *result = &summary->result;
    const RunState *state = &result->state;
    bool diverged = state->status == RUN_DIVERGED;
    JsonWriter json = {.text = text};
    json_open_object(&json, NULL);
    json_string(&json, "status", RUN_STATUS_NAMES[state->status]);
    json_string(&json, "out", display->options->out);
    json_integer(&json, "step", state->step);
    json_integer(&json, "steps", display->setup->config.optimizer.steps);
    json_integer(&json, "steps_trained", run_steps_trained(result));
    json_number(&json, "diverged_at", diverged ? (double)state->diverged_at : NAN);
    json_integer(&json, "parameters", (int64_t)display->setup->layout.n_params);
    json_number(&json, "seconds", summary->seconds);
    /* The last row of an unfinished run is not that of its weights. */
    for (size_t i = 1; i < summary->metrics.n_columns; i++) {
        const char *name = summary->metrics.names[i];
        bool current = metrics_last(&summary->metrics, "step") == (double)state->step;
        json_number(&json, name, current ? metrics_last(&summary->metrics, name) : NAN);
    }
    json_number(&json, "eval_overlap", summary->overlap.share);
    json_close_object(&json);
    text_putc(text, '\n');
}

static void write_figures(Text *text, const Summary *summary) {
    double loss = metrics_last(&summary->metrics, "eval_loss");
    double optimal = metrics_last(&summary->metrics, "optimal_loss");
    Overlap overlap = summary->overlap;
    if (isnan(loss)) return;
    text_printf(text, "%s loss %.4f", is_held_out(overlap) ? "held-out" : "evaluation", loss);
    if (!isnan(optimal)) text_printf(text, ", optimal %.4f (%+.4f)", optimal, loss - optimal);
    text_printf(text, ", accuracy %.2f%%\n", 100 * metrics_last(&summary->metrics, "accuracy"));
    if (overlap.share > 0)
        text_printf(text, "%s%.3g%% of the evaluation rows are also training rows\n",
                    overlap.complete ? "" : "at least ", 100 * overlap.share);
}

static void write_text(Text *text, const Display *display, const Summary *summary) {
    const RunResult *result = &summary->result;
    const Metrics *metrics = &summary->metrics;
    const double *losses = metrics_column(metrics, "eval_loss");
    Terminal terminal = terminal_of(STREAM_OUT);
    if (terminal.interactive && losses)
        loss_curve_draw(text, metrics_column(metrics, "step"), losses, metrics->n_rows,
                        metrics_last(metrics, "optimal_loss"), terminal);
    text_escaped(text, display->options->out);
    if (result->trained)
        text_printf(text, ": finished at step %" PRId64 " in %s\n", result->state.step,
                    phrase_duration(summary->seconds).text);
    else
        text_printf(text, ": already finished, at step %" PRId64 "\n", result->state.step);
    write_figures(text, summary);
}

/* Replaying every fresh row would add percents to a short run, so that is done only where a glance
 * at the first batches shows the task to be small. Otherwise the share stays unknown. */
static bool find_overlap(const Setup *setup, const char *folder, int64_t step, Overlap *overlap,
                         Error *err) {
    enum { GLANCE_ROWS = 8192 };
    const Task *task = setup_at(setup, step)->task;
    int rows = evaluator_rows(task, setup->config.eval_rows);
    int64_t first_steps = 1 + GLANCE_ROWS / setup->config.batch_size;
    Overlap found;
    if (!task->n_train && first_steps < step) {
        if (!run_overlap(folder, task, first_steps, rows, &found, err)) return false;
        if (found.share == 0) return true;
    }
    if (!run_overlap(folder, task, step, rows, &found, err)) return false;
    if (found.complete || found.share > 0) *overlap = found;
    return true;
}

static bool report(Arena *arena, const Display *display, Summary *summary, Error *err) {
    const Setup *setup = display->setup;
    const TrainOptions *options = display->options;
    bool finished = summary->result.state.status == RUN_FINISHED;
    bool as_json = options->json || options->with_json;
    bool as_text = !options->json && !options->quiet && finished;
    if (!as_json && !as_text) return true;
    summary->overlap.share = NAN;
    if (!metrics_parse(arena, RUN_METRICS, summary->result.metrics, &summary->metrics, err) ||
        (finished &&
         !find_overlap(setup, options->out, summary->result.state.step, &summary->overlap, err)))
        return false;
    Text text = text_new(arena);
    if (as_json) write_json(&text, display, summary);
    if (as_text) write_text(&text, display, summary);
    return output_if_whole(&text, err);
}

/* Anything but a finished run is an exit status and a message. */
static bool conclude(const char *out, const RunState *state, Error *err) {
    if (state->status == RUN_DIVERGED)
        return run_failed(
            err,
            "%s: training diverged at step %" PRId64 ": the loss or the weights "
            "stopped being finite. The model is the last good checkpoint, of step %" PRId64
            "; lower train.lr or set train.grad_clip, with another --out",
            out, state->diverged_at, state->step);
    if (state->status == RUN_UNFINISHED)
        error_set(err, STATUS_STOPPED,
                  "%s: stopped by %s and saved at step %" PRId64 "; the same command resumes it",
                  out, signals_stop(), state->step);
    return state->status == RUN_FINISHED;
}

bool single_command(Arena *arena, const Source *source, const TrainOptions *options, Error *err) {
    Config config;
    Setup setup;
    if (!config_resolve(arena, source, &config, err)) return false;
    config.task.settled = path_exists(path_join(arena, options->out, RUN_RESUME));
    if (!setup_open(arena, &config, &setup, err)) return error_in(err, "%s: ", source->name);
    Display display = {.setup = &setup,
                       .options = options,
                       .threads = options->threads ? options->threads : machine_cores()};
    slips_warn(slips_of(&setup));
    assumptions_print(assumptions_of(&setup));
    StringList warnings = {0};
    slips_add_data(arena, &setup, &warnings);
    if (!arena_ok(arena, err)) return false;
    print_each_warning(warnings);
    for (size_t i = 0; !options->quiet && i < setup.task->facts.count; i++)
        print_note("%s", setup.task->facts.items[i]);
    if (options->dry_run) return dry_run(arena, &setup, options, display.threads, err);

    signals_catch();
    Summary summary = {.seconds = -machine_seconds()};
    bool ok = run_train(arena, &setup, options->out, display.threads,
                        (Watcher){show_progress, &display}, &summary.result, err);
    summary.seconds += machine_seconds();
    progress_end(&display.progress);
    if (ok && summary.result.other_intervals)
        print_warning("%s was already over: " INTERVALS_KEPT, options->out);
    if (ok && summary.result.state.status == RUN_RUNNING)
        return run_failed(err,
                          "%s is locked: another process is training it; wait for that, or "
                          "choose another --out",
                          options->out);
    return ok && report(arena, &display, &summary, err) &&
           conclude(options->out, &summary.result.state, err);
}
