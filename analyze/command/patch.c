#include "analyze/command/options.h"

#include <math.h>
#include <string.h>

#include "analyze/data/focus.h"
#include "analyze/linalg/ranking.h"
#include "analyze/measure/patching.h"
#include "analyze/model/graph.h"

enum { SITES_SHOWN = 10 };

typedef struct {
    const Model *model;
    InputPair pair;
    Patching found;
} Job;

/* ---- Reporting ---- */

static void put_site(Finding *table, const Job *job, const Site *site, const char *const *tokens) {
    put_cells(table, cell_text(writer_name(job->model, site->writer)));
    if (site->position != EVERY) {
        put_cells(table, cell_integer(site->position), cell_text(tokens[site->position]));
    } else if (site->reader != EVERY)
        put_cells(table, cell_text(reader_name(job->model, site->reader)),
                  cell_text(reader_input(job->model, site->reader)));
    put_row(table, cell_number(site->measure),
            cell_number(patching_effect(&job->found, site->measure)));
}

/* Long tables go from the largest effect down. */
static void fill_table(Finding *table, const Job *job, const Site *sites, size_t count,
                       const char *const *tokens) {
    put_column(table, "patched", job->pair.versus < 0 ? "loss" : "logit difference", SHOW_FIXED);
    put_column(table, "effect", NULL, SHOW_BAR);
    Ranked *ranked = arena_new(table->arena, Ranked, count);
    if (!ranked) return;

    for (size_t i = 0; i < count; i++)
        ranked[i] =
            (Ranked){table->text_rows ? fabs(sites[i].measure - job->found.host) : 0, {(int)i}};
    sort_ranked(ranked, count);
    for (size_t i = 0; i < count; i++) put_site(table, job, &sites[ranked[i].at[0]], tokens);
}

static void report_map(const Job *job, const char *const *tokens, Findings *out) {
    size_t shape[] = {job->found.n_writers, (size_t)job->pair.length};
    double *values = findings_tensor(out, "effect", 2, shape)->values;
    const char **writers = arena_new(out->arena, const char *, job->found.n_writers);
    if (!values || !writers) return;
    size_t n_positions = job->found.n_placed / job->found.n_writers;
    for (size_t w = 0; w < job->found.n_writers; w++) {
        writers[w] = writer_name(job->model, job->found.sites[w].writer);
        const Site *site = job->found.sites + job->found.n_writers + w * n_positions;
        for (size_t i = 0; i < n_positions; i++, site++)
            values[w * shape[1] + (size_t)site->position] =
                patching_effect(&job->found, site->measure);
    }
    HeatMap map = {(int)shape[0], (int)shape[1], values,     writers,
                   tokens,        "writer",      "position", true};
    findings_heat_map(out, "effect_map", "Effect by writer and position", &map);
}

static void report(const Job *job, const char *const *tokens, bool reverse, Findings *out) {
    static const Column WHOLE[] = {{"name", "writer", SHOW_FIXED}, {0}};
    static const Column PLACED[] = {
        {"name", "writer", SHOW_FIXED}, {.name = "position"}, {.name = "token"}, {0}};
    static const Column EDGES[] = {{.name = "from"}, {.name = "to"}, {.name = "into"}, {0}};
    findings_text(out, "measure", NULL, job->pair.versus < 0 ? "loss" : "logit_difference");
    findings_number(out, "clean", job->pair.versus < 0 ? "clean loss" : "clean logit difference",
                    reverse ? job->found.host : job->found.donor, SHOW_FIXED);
    findings_number(out, "corrupt", "corrupted", reverse ? job->found.donor : job->found.host,
                    SHOW_FIXED);
    findings_bool(out, "reverse", NULL, reverse);

    const Site *placed = job->found.sites + job->found.n_writers,
               *edges = placed + job->found.n_placed;
    const char *title = reverse ? "The corrupted run's outputs, patched into the clean run"
                                : "The clean run's outputs, patched into the corrupted run";
    fill_table(findings_table(out, "heads", title, WHOLE), job, job->found.sites,
               job->found.n_writers, tokens);
    if (isnan(patching_effect(&job->found, 0)))
        findings_say(out, "The two inputs score the same, so no effect is defined.");
    else
        findings_note(
            out, "An effect of 0 changes nothing, and 1 closes the whole gap between the inputs.");
    report_map(job, tokens, out);
    Finding *table = findings_table(out, "by_position", "At one position", PLACED);
    table->text_rows = SITES_SHOWN;
    fill_table(table, job, placed, job->found.n_placed, tokens);
    table = findings_table(out, "edges", "Along one edge", EDGES);
    table->text_rows = SITES_SHOWN;
    fill_table(table, job, edges, job->found.n_sites - job->found.n_writers - job->found.n_placed,
               tokens);
}

/* ---- The command ---- */

static bool read_inputs(Arena *arena, const Subject *subject, const PatchOptions *options,
                        Focus *clean, Dataset *corrupt, Error *err) {
    if (subject->data.n_rows != 1 || !options->corrupt)
        return bad_input(
            err, "patch takes two inputs: a clean one with --tokens or --row, and --corrupt");
    if (!focus_run(arena, subject, &subject->data, clean, err) ||
        !focus_choose(subject, options->position, options->target, clean, err) ||
        !parse_typed_tokens(arena, subject, "--corrupt", options->corrupt, corrupt, err))
        return false;
    if (corrupt->n_rows != 1 || corrupt->longest != clean->cache.length)
        return bad_input(err,
                         "--corrupt has %zu tokens and the clean input %d; make them one row each, "
                         "of the same length",
                         corrupt->n_tokens, clean->cache.length);
    return true;
}

static bool analyse(Arena *arena, const Subject *subject, const void *chosen, Findings *out,
                    Error *err) {
    const PatchOptions *options = chosen;
    const Model *model = &subject->model;
    Focus clean;
    Dataset corrupt;
    if (!read_inputs(arena, subject, options, &clean, &corrupt, err)) return false;
    const int32_t *inputs[] = {clean.row.sequence.tokens, corrupt.tokens};
    int length = model_sees_future(model) ? clean.cache.length : clean.position + 1;
    if (memcmp(inputs[0], inputs[1], sizeof(int32_t) * (size_t)length) == 0)
        return bad_input(
            err, "the two inputs are the same up to position %d; change a token of --corrupt", length - 1);

    Job job = {model, .pair = {inputs[!options->reverse], inputs[options->reverse], length,
                               clean.position, clean.target, -1}};
    if (options->versus && !model_find_output(model, options->versus, &job.pair.versus, err))
        return error_in(err, "--versus: ");
    const char **tokens = focus_token_names(arena, model, &clean);
    if (!arena_ok(arena, err) || !patching_measure(arena, subject, &job.pair, &job.found, err))
        return false;
    focus_describe(model, &clean, out);
    if (options->versus)
        findings_text(out, "versus", "versus", model_output_name(arena, model, job.pair.versus));
    report(&job, tokens, options->reverse, out);
    return true;
}

const PatchOptions PATCH_DEFAULTS = {.position = -1};

static const Flag FLAGS[] = {
    {"--corrupt", "\"3 7 4\"", FLAG_TEXT, offsetof(PatchOptions, corrupt),
     .help = "the corrupted input; --tokens or --row gives the clean one"},
    {"--position", "I", FLAG_INT, offsetof(PatchOptions, position), .least = 0, .most = MAX_CONTEXT,
     .help = "the position whose prediction is measured (the last)"},
    {"--target", "TOKEN", FLAG_TEXT, offsetof(PatchOptions, target),
     .help = "the right output (the clean input's target, or else the model's prediction)"},
    {"--versus", "TOKEN", FLAG_TEXT, offsetof(PatchOptions, versus),
     .help = "measure the target's logit less this one's, instead of the loss"},
    {"--reverse", NULL, FLAG_SWITCH, offsetof(PatchOptions, reverse),
     .help = "patch the corrupted run into the clean one, to see what breaks it"},
    {0},
};

const Command PATCH_COMMAND = {
    .name = "patch",
    .summary = "where does the difference between two inputs travel?",
    .about =
        "Runs a corrupted input with one activation taken from the clean input's run: each "
        "head, each head at each position, and each edge. Everything downstream is recomputed. "
        "The effect is (patched - corrupted) / (clean - corrupted).",
    .examples =
        "headlight-analyze patch runs/induction --tokens \"3 7 5 3\" --corrupt \"4 7 5 3\"\n"
        "headlight-analyze patch runs/induction --tokens \"3 7 5 3\" --corrupt \"3 9 5 3\" "
        "--target 7 --versus 9",
    .flags = FLAGS,
    .options_size = sizeof(PatchOptions),
    .defaults = &PATCH_DEFAULTS,
    .data = DATA_REQUIRED,
    .analyse = analyse,
};
