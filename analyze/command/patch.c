#include "analyze/command/patch.h"

#include <math.h>

#include "analyze/data/focus.h"
#include "analyze/linalg/matrix.h"
#include "analyze/linalg/ranking.h"
#include "analyze/model/graph.h"

enum { EVERY = -1, SITES_SHOWN = 10 };

/* Below this gap between the two inputs' measures, a share of it is rounding noise. */
static const double LEAST_GAP = 1e-9;

/* One patch: a writer's output, as one reader or EVERY reader hears it, at one or EVERY position.
 */
typedef struct {
    int writer, reader, position;
    double measure;
} Site;

typedef struct {
    Cache cache;
    bool *cut, *is_known;
    double **stand_ins, *mixed;
} Scratch;

/* Activations move from the donor's run into the host's. Both stop at the measured position. */
typedef struct {
    const Model *model;
    const int32_t *host_tokens;
    Cache host, donor;
    int target, versus; /* versus is negative for the loss */
    Site *sites;        /* whole writers, then writers by position, then edges */
    size_t n_writers, n_placed, n_sites;
    Scratch *scratch; /* one per thread */
} Job;

/* ---- Patching ---- */

static double measure(const Job *job, const Cache *run) {
    int n_outputs = job->model->spec.d_vocab_out;
    const double *logits = run->logits + (size_t)(run->length - 1) * (size_t)n_outputs;
    return job->versus < 0 ? cross_entropy(logits, n_outputs, job->target)
                           : logits[job->target] - logits[job->versus];
}

static void patch_site(void *context, int item, int thread) {
    const Job *job = context;
    const Model *model = job->model;
    Site *site = &job->sites[item];
    Scratch *scratch = &job->scratch[thread];
    int length = job->host.length, d_model = model->spec.d_model;

    /* Nothing upstream of the writer changes, so elsewhere its live output is the host's. */
    Matrix64 mixed = matrix_of(scratch->mixed, length, d_model);
    Matrix64 donated = matrix_of(job->donor.writes[site->writer], length, d_model);
    int first = site->position == EVERY ? 0 : site->position,
        count = site->position == EVERY ? length : 1;
    matrix_copy(mixed, matrix_of(job->host.writes[site->writer], length, d_model));
    matrix_copy(matrix_rows(mixed, first, count), matrix_rows(donated, first, count));
    scratch->stand_ins[site->writer] = mixed.data;

    for (size_t i = 0; i < edge_set_size(model); i++) scratch->cut[i] = false;
    if (site->reader == EVERY)
        edge_set_add_writer(model, scratch->cut, site->writer);
    else
        scratch->cut[edge_place(model, (Edge){site->writer, site->reader})] = true;
    find_untouched_heads(model, NULL, scratch->cut, scratch->is_known);
    Intervention change = {.cut = scratch->cut,
                           .stand_ins = scratch->stand_ins,
                           .known = &job->host,
                           .is_known = scratch->is_known};
    forward(model, job->host_tokens, length, &change, &scratch->cache);
    site->measure = measure(job, &scratch->cache);
}

/* The two inputs have the same positions, and the same activations before they first differ. */
static bool list_sites(Arena *arena, Job *job, int first_difference, Error *err) {
    int n_edges, n_writers = count_writers(job->model), length = job->host.length;
    const Edge *edges = graph_edges(arena, job->model, &n_edges);
    size_t room = (size_t)n_writers * ((size_t)length + 1) + (size_t)n_edges;
    Site *sites = job->sites = arena_new(arena, Site, room > INT32_MAX ? SIZE_MAX : room);
    if (!arena_ok(arena, err)) return false;
    size_t n = 0;
    for (int w = 0; w < n_writers; w++)
        if (w != WRITER_POSITIONS) sites[n++] = (Site){w, EVERY, EVERY, 0};
    job->n_writers = n;
    for (size_t w = 0; w < job->n_writers; w++)
        for (int i = first_difference; i < length; i++)
            sites[n++] = (Site){sites[w].writer, EVERY, i, 0};
    job->n_placed = n - job->n_writers;
    for (int e = 0; e < n_edges; e++)
        if (edges[e].writer != WRITER_POSITIONS)
            sites[n++] = (Site){edges[e].writer, edges[e].reader, EVERY, 0};
    job->n_sites = n;
    return true;
}

static bool patch_all(Arena *arena, const Subject *subject, Job *job, Error *err) {
    const Model *model = job->model;
    int threads = pool_threads(subject->pool), length = job->host.length;
    job->scratch = arena_new(arena, Scratch, (size_t)threads);
    for (int t = 0; job->scratch && t < threads; t++) {
        job->scratch[t] =
            (Scratch){.cut = arena_new(arena, bool, edge_set_size(model)),
                      .is_known = arena_new(arena, bool, (size_t)model->total_heads),
                      .stand_ins = arena_new(arena, double *, (size_t)count_writers(model)),
                      .mixed = matrix_new(arena, length, model->spec.d_model).data};
        cache_create(arena, model, length, &job->scratch[t].cache);
    }
    if (!arena_ok(arena, err)) return false;
    pool_run(subject->pool, (int)job->n_sites, patch_site, job);
    return true;
}

/* ---- Reporting ---- */

/* 0 if the patch changes nothing, and 1 if it does all that the donor's input does. */
static double effect(const Job *job, double patched) {
    double host = measure(job, &job->host), gap = measure(job, &job->donor) - host;
    return fabs(gap) < LEAST_GAP ? NAN : (patched - host) / gap + 0.0;
}

static void put_site(Finding *table, const Job *job, const Site *site, const char *const *tokens) {
    put_text(table, writer_name(job->model, site->writer));
    if (site->position != EVERY) {
        put_integer(table, site->position);
        put_text(table, tokens[site->position]);
    } else if (site->reader != EVERY) {
        put_text(table, reader_name(job->model, site->reader));
        put_text(table, reader_input(job->model, site->reader));
    }
    put_number(table, site->measure);
    put_number(table, effect(job, site->measure));
}

/* Long tables go from the largest effect down. */
static void fill_table(Finding *table, const Job *job, const Site *sites, size_t count,
                       const char *const *tokens) {
    put_column(table, "patched", job->versus < 0 ? "loss" : "logit difference", SHOW_FIXED);
    put_column(table, "effect", NULL, SHOW_BAR);
    Ranked *ranked = arena_new(table->arena, Ranked, count);
    if (!ranked) return;
    double host = measure(job, &job->host);
    for (size_t i = 0; i < count; i++)
        ranked[i] = (Ranked){table->text_rows ? fabs(sites[i].measure - host) : 0, {(int)i}};
    sort_ranked(ranked, count);
    for (size_t i = 0; i < count; i++) put_site(table, job, &sites[ranked[i].at[0]], tokens);
}

static void report_map(const Job *job, const char *const *tokens, Findings *out) {
    size_t shape[] = {job->n_writers, (size_t)job->host.length};
    double *values = findings_tensor(out, "effect", 2, shape)->values;
    const char **writers = arena_new(out->arena, const char *, job->n_writers);
    if (!values || !writers) return;
    size_t n_positions = job->n_placed / job->n_writers;
    for (size_t w = 0; w < job->n_writers; w++) {
        writers[w] = writer_name(job->model, job->sites[w].writer);
        const Site *site = job->sites + job->n_writers + w * n_positions;
        for (size_t i = 0; i < n_positions; i++, site++)
            values[w * shape[1] + (size_t)site->position] = effect(job, site->measure);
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
    findings_text(out, "measure", NULL, job->versus < 0 ? "loss" : "logit_difference");
    findings_number(out, "clean", job->versus < 0 ? "clean loss" : "clean logit difference",
                    measure(job, reverse ? &job->host : &job->donor), SHOW_FIXED);
    findings_number(out, "corrupt", "corrupted", measure(job, reverse ? &job->donor : &job->host),
                    SHOW_FIXED);
    findings_bool(out, "reverse", NULL, reverse);

    const Site *placed = job->sites + job->n_writers, *edges = placed + job->n_placed;
    const char *title = reverse ? "The corrupted run's outputs, patched into the clean run"
                                : "The clean run's outputs, patched into the corrupted run";
    fill_table(findings_table(out, "heads", title, WHOLE), job, job->sites, job->n_writers, tokens);
    if (isnan(effect(job, 0)))
        findings_say(out, "The two inputs score the same, so no effect is defined.");
    else
        findings_note(
            out, "An effect of 0 changes nothing, and 1 closes the whole gap between the inputs.");
    report_map(job, tokens, out);
    Finding *table = findings_table(out, "by_position", "At one position", PLACED);
    table->text_rows = SITES_SHOWN;
    fill_table(table, job, placed, job->n_placed, tokens);
    table = findings_table(out, "edges", "Along one edge", EDGES);
    table->text_rows = SITES_SHOWN;
    fill_table(table, job, edges, job->n_sites - job->n_writers - job->n_placed, tokens);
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

static bool patch(Arena *arena, const Subject *subject, const PatchOptions *options, Findings *out,
                  Error *err) {
    const Model *model = &subject->model;
    Focus clean;
    Dataset corrupt;
    if (!read_inputs(arena, subject, options, &clean, &corrupt, err)) return false;
    const int32_t *inputs[] = {clean.row.sequence.tokens, corrupt.tokens};
    int length = clean.position + 1, first_difference = 0;
    while (first_difference < length && inputs[0][first_difference] == inputs[1][first_difference])
        first_difference++;
    if (first_difference == length)
        return bad_input(
            err, "the two inputs are the same up to position %d; change a token of --corrupt",
            clean.position);

    Job job = {.model = model,
               .host_tokens = inputs[!options->reverse],
               .target = clean.target,
               .versus = -1};
    if (options->versus && !model_find_output(model, options->versus, &job.versus, err))
        return error_in(err, "--versus: ");
    if (!threads_fit(subject, 3 * cache_bytes(model, length), err)) return false;
    cache_create(arena, model, length, &job.host);
    cache_create(arena, model, length, &job.donor);
    const char **tokens = focus_token_names(arena, model, &clean);
    if (!arena_ok(arena, err)) return false;
    forward(model, job.host_tokens, length, NULL, &job.host);
    forward(model, inputs[options->reverse], length, NULL, &job.donor);
    if (!list_sites(arena, &job, first_difference, err) || !patch_all(arena, subject, &job, err))
        return false;
    focus_describe(model, &clean, out);
    if (options->versus)
        findings_text(out, "versus", "versus", model_output_name(arena, model, job.versus));
    report(&job, tokens, options->reverse, out);
    return arena_ok(arena, err) && findings_ok(out, err);
}

bool analyse_patch(const Subject *subject, const PatchOptions *options, Findings *out, Error *err) {
    Arena scratch = {0};
    bool ok = patch(&scratch, subject, options, out, err);
    arena_free(&scratch);
    return ok;
}

static bool analyse(const Subject *subject, const void *options, Findings *out, Error *err) {
    return analyse_patch(subject, options, out, err);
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
