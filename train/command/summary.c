#include "train/command/summary.h"

#include <inttypes.h>

#include "common/base/words.h"
#include "common/cli/grid.h"
#include "common/cli/progress.h"
#include "common/format/json.h"

static const double SECONDS_OF_FILES = 0.005; /* what even the shortest run takes */

size_t count_status(Attempts attempts, RunStatus status) {
    size_t count = 0;
    for (size_t i = 0; i < attempts.count; i++) count += attempts.items[i].state.status == status;
    return count;
}

static void open_json(JsonWriter *json, const Roster *roster, Attempts attempts) {
    json_open_object(json, NULL);
    json_string(json, "out", roster->folder);
    json_open_object(json, "counts");
    for (RunStatus status = 0; RUN_STATUS_NAMES[status]; status++)
        json_integer(json, RUN_STATUS_NAMES[status], (int64_t)count_status(attempts, status));
    json_close_object(json);
    json_strings(json, "outside_grid", roster->outside);
}

static void open_run(JsonWriter *json, const Roster *roster, const Attempt *attempt) {
    json_open_object(json, NULL);
    json_string(json, "name", attempt->listed->name);
    json_string(json, "status", RUN_STATUS_NAMES[attempt->state.status]);
    json_integer(json, "step", attempt->state.step);
    json_open_object(json, "values");
    for (const Axis *axis = roster->axes.items; axis < roster->axes.items + roster->axes.count;
         axis++)
        json_value(json, axis->setting.name, axis_value(axis, attempt->listed->combination));
    json_close_object(json);
}

static void close_json(JsonWriter *json) {
    json_close_array(json);
    json_close_object(json);
    text_putc(json->text, '\n');
}

static void results_json(Text *text, const Roster *roster, Attempts attempts, double seconds) {
    int64_t steps_trained = 0;
    for (size_t i = 0; i < attempts.count; i++) steps_trained += attempts.items[i].steps_trained;
    JsonWriter json = {.text = text};
    open_json(&json, roster, attempts);
    json_integer(&json, "steps_trained", steps_trained);
    json_number(&json, "seconds", seconds);
    json_open_array(&json, "runs");
    for (size_t i = 0; i < attempts.count; i++) {
        open_run(&json, roster, &attempts.items[i]);
        json_bool(&json, "trained", attempts.items[i].trained);
        json_close_object(&json);
    }
    close_json(&json);
}

static void put_counts(Text *text, const Roster *roster, Attempts attempts) {
    text_escaped(text, roster->folder);
    text_printf(text, ": %zu run%s", attempts.count, plural((int64_t)attempts.count));
    if (attempts.count < roster->n_runs)
        text_printf(text, " in this shard, of %zu", roster->n_runs);
    const char *separator = ": ";
    for (RunStatus status = 0; RUN_STATUS_NAMES[status]; status++) {
        size_t count = count_status(attempts, status);
        if (!count) continue;
        text_printf(text, "%s%zu %s", separator, count, RUN_STATUS_NAMES[status]);
        separator = ", ";
    }
    text_putc(text, '\n');
}

static void put_outside(Text *text, const Roster *roster) {
    enum { MOST_NAMED = 5 };
    size_t count = roster->outside.count;
    if (count) text_printf(text, "%zu outside this grid, and left alone:", count);
    for (size_t i = 0; i < count && i < MOST_NAMED; i++) {
        text_putc(text, ' ');
        text_escaped(text, roster->outside.items[i]);
    }
    if (count) text_puts(text, count > MOST_NAMED ? " ...\n" : "\n");
}

void summarise_results(Text *text, const Roster *roster, Attempts attempts, double seconds,
                       bool json) {
    if (json) {
        results_json(text, roster, attempts, seconds);
        return;
    }
    size_t trained = 0;
    for (size_t i = 0; i < attempts.count; i++) trained += attempts.items[i].trained;
    put_counts(text, roster, attempts);
    put_outside(text, roster);
    if (trained)
        text_printf(text, "trained %zu in %s\n", trained, phrase_duration(seconds).text);
    else
        text_puts(text, "nothing was trained\n");
}

static double seconds_left(const Attempt *attempt, double speed) {
    const RosterRun *run = attempt->listed;
    if (attempt->state.status >= RUN_FINISHED) return 0;
    double share = 1 - (double)attempt->state.step / (double)(run->steps + 1);
    return share * run->work / speed + SECONDS_OF_FILES;
}

static void list_estimates(Text *text, Attempts attempts, double speed) {
    static const char *const headings[] = {"run", "status", "parameters", "steps", "time", "disk"};
    Grid grid = grid_new(text->arena, COUNT_OF(headings));
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        grid_add(&grid, i < 2 ? ALIGN_LEFT : ALIGN_RIGHT, STYLE_PLAIN, headings[i]);
    for (const Attempt *attempt = attempts.items; attempt < attempts.items + attempts.count;
         attempt++) {
        double seconds = seconds_left(attempt, speed);
        grid_add(&grid, ALIGN_LEFT, STYLE_PLAIN, attempt->listed->name);
        grid_add(&grid, ALIGN_LEFT, STYLE_PLAIN, RUN_STATUS_NAMES[attempt->state.status]);
        grid_printf(&grid, ALIGN_RIGHT, "%zu", attempt->listed->n_params);
        grid_printf(&grid, ALIGN_RIGHT, "%" PRId64, attempt->listed->steps);
        grid_add(&grid, ALIGN_RIGHT, STYLE_PLAIN, seconds > 0 ? phrase_duration(seconds).text : "");
        grid_add(&grid, ALIGN_RIGHT, STYLE_PLAIN, phrase_bytes(attempt->listed->disk).text);
    }
    grid_render(&grid, terminal_of(STREAM_OUT).colour, text);
}

void summarise_estimates(Text *text, const Roster *roster, Attempts attempts, double speed,
                         int threads, bool json) {
    double seconds = 0, disk = 0;
    for (size_t i = 0; i < attempts.count; i++) {
        seconds += seconds_left(&attempts.items[i], speed) / threads;
        disk += attempts.items[i].listed->disk;
    }
    if (!json) {
        list_estimates(text, attempts, speed);
        text_putc(text, '\n');
        put_counts(text, roster, attempts);
        put_outside(text, roster);
        text_printf(text, "estimated time %s on %d thread%s, and %s of disk\n",
                    phrase_duration(seconds).text, threads, plural(threads),
                    phrase_bytes(disk).text);
        return;
    }
    JsonWriter writer = {.text = text};
    open_json(&writer, roster, attempts);
    json_integer(&writer, "threads", threads);
    json_number(&writer, "estimated_seconds", seconds);
    json_number(&writer, "disk_bytes", disk);
    json_open_array(&writer, "runs");
    for (const Attempt *attempt = attempts.items; attempt < attempts.items + attempts.count;
         attempt++) {
        open_run(&writer, roster, attempt);
        json_integer(&writer, "parameters", (int64_t)attempt->listed->n_params);
        json_number(&writer, "estimated_seconds", seconds_left(attempt, speed));
        json_number(&writer, "disk_bytes", attempt->listed->disk);
        json_close_object(&writer);
    }
    close_json(&writer);
}
