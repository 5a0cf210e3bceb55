#include "analyze/command/options.h"

#include <inttypes.h>
#include <math.h>

#include "analyze/data/focus.h"
#include "analyze/linalg/ranking.h"
#include "analyze/measure/patching.h"
#include "analyze/model/graph.h"

enum { SITES_SHOWN = 10 };

/* ---- Reporting. `tokens` is NULL for many pairs. ---- */

static void put_site(Finding *table, const Model *model, const Site *site,
                     const char *const *tokens) {
    put_cells(table, cell_text(writer_name(model, site->writer)));
    if (site->position != EVERY)
        put_cells(table, cell_integer(site->position),
                  cell_text(tokens ? tokens[site->position] : NULL));
    else if (site->reader != EVERY)
        put_cells(table, cell_text(reader_name(model, site->reader)),
                  cell_text(reader_input(model, site->reader)));
    Estimate effect = patching_effect(site);
    put_row(table, cell_number(tally_mean(&site->value)), cell_number(effect.mean),
            cell_number(effect.error), cell_number(tally_error(&site->value)));
}

/* Long tables go from the largest effect down. */
static void fill_table(Finding *table, const Patching *found, const Site *sites, size_t count,
                       const char *const *tokens) {
    put_column(table, "patched", CRITERION_WORDS[found->criterion.kind], SHOW_FIXED);
    put_column(table, "effect", NULL, SHOW_BAR);
    put_column(table, "effect_error", NULL, SHOW_ERROR);
    put_column(table, "patched_error", NULL, SHOW_HIDDEN);
    Ranked *ranked = arena_new(table->arena, Ranked, count);
    if (!ranked) return;
    for (size_t i = 0; i < count; i++)
        ranked[i] = (Ranked){table->text_rows ? fabs(sites[i].effect.sum) : 0, {(int)i}};
    sort_ranked(ranked, count);
    for (size_t i = 0; i < count; i++)
        put_site(table, found->model, &sites[ranked[i].at[0]], tokens);
}

static void report_map(const Patching *found, const char *const *tokens, Findings *out) {
    const Site *site = found->sites + found->n_writers, *end = site + found->n_placed;
    size_t shape[] = {found->n_writers, (size_t)end[-1].position + 1};
    double *values = findings_tensor(out, "effect", 2, shape)->values;
    const char **writers = arena_new(out->arena, const char *, found->n_writers);
    if (!values || !writers) return;
    for (size_t w = 0; w < found->n_writers; w++) {
        writers[w] = writer_name(found->model, found->sites[w].writer);
        for (; site < end && site->writer == found->sites[w].writer; site++)
            values[w * shape[1] + (size_t)site->position] = patching_effect(site).mean;
    }
    HeatMap map = {(int)shape[0], (int)shape[1], values,     writers,
                   tokens,        "writer",      "position", true};
    findings_heat_map(out, "effect_map", "Effect by writer and position", &map);
}

static void report(const Patching *found, const char *const *tokens, Findings *out) {
    static const Column WHOLE[] = {{"name", "writer", SHOW_FIXED}, {0}};
    static const Column PLACED[] = {
        {"name", "writer", SHOW_FIXED}, {.name = "position"}, {.name = "token"}, {0}};
    static const Column EDGES[] = {{.name = "from"}, {.name = "to"}, {.name = "into"}, {0}};
    Criterion criterion = found->criterion;
    if (criterion.has_rival)
        findings_text(out, "versus", "versus",
                      model_output_name(out->arena, found->model, criterion.rival));
    findings_text(out, "measure", NULL, CRITERION_NAMES[criterion.kind]);
    findings_number(out, "clean",
                    arena_format(out->arena, "clean %s", CRITERION_WORDS[criterion.kind]),
                    tally_mean(&found->clean), SHOW_FIXED);
    findings_number(out, "clean_error", NULL, tally_error(&found->clean), SHOW_ERROR);
    findings_number(out, "corrupt", "corrupted", tally_mean(&found->corrupt), SHOW_FIXED);
    findings_number(out, "corrupt_error", NULL, tally_error(&found->corrupt), SHOW_ERROR);
    findings_integer(out, "pairs", tokens ? NULL : "pairs", (int64_t)found->clean.rows);
    findings_bool(out, "reverse", NULL, found->reverse);

    const Site *placed = found->sites + found->n_writers, *edges = placed + found->n_placed;
    const char *title = found->reverse ? "The corrupted run's outputs, patched into the clean run"
                                       : "The clean run's outputs, patched into the corrupted run";
    fill_table(findings_table(out, "heads", title, WHOLE), found, found->sites, found->n_writers,
               tokens);
    if (isnan(patching_effect(found->sites).mean))
        findings_say(out, "The two inputs score the same, so no effect is defined.");
    else
        findings_note(
            out, "An effect of 0 changes nothing, and 1 closes the whole gap between the inputs.");
    report_map(found, tokens, out);
    Finding *table = findings_table(out, "by_position", "At one position", PLACED);
    table->text_rows = SITES_SHOWN;
    fill_table(table, found, placed, found->n_placed, tokens);
    table = findings_table(out, "edges", "Along one edge", EDGES);
    table->text_rows = SITES_SHOWN;
    fill_table(table, found, edges, found->n_sites - found->n_writers - found->n_placed, tokens);
}

/* ---- The command ---- */

static int first_difference(const int32_t *a, const int32_t *b, int length) {
    int first = 0;
    while (first < length && a[first] == b[first]) first++;
    return first;
}

static bool patch_one(Arena *arena, const Subject *subject, const PatchOptions *options,
                      Patching *found, Findings *out, Error *err) {
    Focus clean;
    Dataset corrupt;
    if (!focus_run(arena, subject, &subject->data, KEEP_STREAM, &clean, err) ||
        !focus_choose(subject, options->position, options->target, &clean, err) ||
        !parse_typed_tokens(arena, subject, "--corrupt", options->corrupt, &corrupt, err))
        return false;
    if (corrupt.n_rows != 1 || corrupt.longest != clean.cache.length)
        return bad_input(err,
                         "--corrupt has %zu tokens and the clean input %d; make them one row each, "
                         "of the same length",
                         corrupt.n_tokens, clean.cache.length);
    Data other = data_of_dataset(&corrupt);
    Row row = data_new_row(arena, &other, false);
    const char **tokens = focus_token_names(arena, &subject->model, &clean);
    if (!arena_ok(arena, err)) return false;
    data_row(&other, 0, &row);
    InputPair pair = {clean.row.sequence.tokens, row.sequence.tokens, row.sequence.targets,
                      .length = model_sees_future(&subject->model) ? clean.cache.length
                                                                   : clean.position + 1};
    for (int i = 0; i < pair.length; i++)
        row.sequence.targets[i] = i == clean.position ? clean.target : UNSCORED;
    int first = first_difference(pair.clean, pair.corrupt, pair.length);
    if (first == pair.length)
        return bad_input(
            err, "the two inputs are the same up to position %d; change a token of --corrupt",
            pair.length - 1);
    if (!patching_begin(arena, subject, 1, first, pair.length, found, err)) return false;
    patching_add(found, &pair);
    focus_describe(&subject->model, &clean, out);
    report(found, tokens, out);
    return true;
}

/* Row r of the clean data goes with the row that has its number in the other file. Returns the
 * first position at which any pair differs, or -1 on an error. */
static int check_pairs(const Data *clean, const Data *corrupt, Row rows[2], Error *err) {
    int first = clean->max_length;
    for (int64_t r = 0; r < clean->n_rows; r++) {
        data_row(clean, r, &rows[0]);
        data_row(corrupt, r, &rows[1]);
        int length = rows[0].sequence.length;
        if (rows[1].sequence.length != length) {
            error_set(err, STATUS_BAD_INPUT,
                      "row %" PRId64 " has %d tokens in the clean data and %d in --corrupt-data; a "
                      "pair must have one length",
                      clean->first + r, length, rows[1].sequence.length);
            return -1;
        }
        int differs = first_difference(rows[0].sequence.tokens, rows[1].sequence.tokens, length);
        if (differs < length && differs < first) first = differs;
    }
    if (first < clean->max_length) return first;
    error_set(err, STATUS_BAD_INPUT, "--corrupt-data has the same rows as the clean data");
    return -1;
}

static bool patch_many(Arena *arena, const Subject *subject, const char *path, Patching *found,
                       Findings *out, Error *err) {
    const Data *clean = &subject->data;
    Dataset file;
    if (!clean->dataset)
        return bad_input(
            err, "--corrupt-data pairs the rows of two files; give the clean one with --data");
    if (!subject_read_rows(arena, subject, path, &file, err)) return false;
    if (file.warning) findings_warn(out, "%s", file.warning);
    if (file.n_rows != clean->dataset->n_rows)
        return bad_input(err,
                         "%s has %zu rows and the clean data %zu; they must pair off, row by row",
                         path, file.n_rows, clean->dataset->n_rows);
    Data whole = data_of_dataset(&file), corrupt = data_slice(&whole, clean->first, clean->n_rows);
    Row rows[] = {data_new_row(arena, clean, false), data_new_row(arena, &corrupt, false)};
    int first = arena_ok(arena, err) ? check_pairs(clean, &corrupt, rows, err) : -1;
    if (first < 0 ||
        !patching_begin(arena, subject, clean->n_rows, first, clean->max_length, found, err))
        return false;
    for (int64_t r = 0; r < clean->n_rows; r++) {
        data_row(clean, r, &rows[0]);
        data_row(&corrupt, r, &rows[1]);
        const Sequence *a = &rows[0].sequence, *b = &rows[1].sequence;
        patching_add(found, &(InputPair){a->tokens, b->tokens, a->targets, b->targets, a->length});
    }
    if (!check_loss(&found->clean, err)) return false;
    findings_text(out, "corrupt_data", "corrupted data", path);
    report(found, NULL, out);
    return true;
}

static bool analyse(Arena *arena, const Subject *subject, const void *chosen, Findings *out,
                    Error *err) {
    const PatchOptions *options = chosen;
    Patching found = {.reverse = options->reverse};
    if (options->corrupt_data ? options->corrupt != NULL
                              : subject->data.n_rows != 1 || !options->corrupt)
        return bad_input(err, "patch takes two inputs: a clean one with --tokens or --row, and "
                              "--corrupt; or two files of them, with --data and --corrupt-data");
    if (options->corrupt_data && (options->position >= 0 || options->target))
        return bad_input(err, "--position and --target are for one pair; the files' own targets "
                              "count, and --positions narrows them");
    return read_criterion(&subject->model, options->criterion, &found.criterion, err) &&
           (options->corrupt_data
                ? patch_many(arena, subject, options->corrupt_data, &found, out, err)
                : patch_one(arena, subject, options, &found, out, err));
}

const PatchOptions PATCH_DEFAULTS = {.position = -1};

static const Flag FLAGS[] = {
    {"--corrupt", "\"3 7 4\"", FLAG_TEXT, offsetof(PatchOptions, corrupt),
     .help = "the corrupted input; --tokens or --row gives the clean one, or --text, and then this "
             "is text too"},
    {"--corrupt-data", "FILE", FLAG_TEXT, offsetof(PatchOptions, corrupt_data),
     .help = "a corrupted row for each row of --data, in the same order"},
    {"--position", "I", FLAG_INT, offsetof(PatchOptions, position), .least = 0, .most = MAX_CONTEXT,
     .help = "the position whose prediction is measured (the last)"},
    {"--target", "TOKEN", FLAG_TEXT, offsetof(PatchOptions, target),
     .help = "the right output (the clean input's target, or else the model's prediction)"},
    CRITERION_FLAGS(offsetof(PatchOptions, criterion)),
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
        "--target 7 --versus 9\n"
        "headlight-analyze patch runs/induction --data clean.txt --corrupt-data corrupt.txt "
        "--positions last --measure kl",
    .flags = FLAGS,
    .options_size = sizeof(PatchOptions),
    .defaults = &PATCH_DEFAULTS,
    .data = DATA_REQUIRED,
    .analyse = analyse,
};
