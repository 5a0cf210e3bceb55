#include <string.h>

#include "analyze/command/options.h"
#include "analyze/report/sections.h"
#include "common/run/sweep_folder.h"

#define DEFAULT_PAGE "report.html"
enum { MARK_WITHIN = 100 };

typedef struct {
    const char *out, *figures;
    SweepChoices sweep;
} ReportOptions;

/* ---- Files ---- */

static bool is_reported(Arena *arena, Bytes old) {
    (void)arena;
    const char *mark = strstr(old.data, REPORT_MARK);
    return mark && mark - old.data < MARK_WITHIN;
}

static const Author REPORT = {"report", is_reported};

/* Before the work, so that a slip costs nothing. */
static bool check_places(const ReportOptions *options, Error *err) {
    if (options->figures && path_exists(options->figures) && !path_is_folder(options->figures))
        return bad_input(err, "--figures: %s is not a folder", options->figures);
    return !options->out || file_check_writable(options->out, &REPORT, err);
}

static const char *figure_path(const Page *page, const char *folder, size_t i) {
    return path_join(page->arena, folder,
                     arena_format(page->arena, "%s.svg", page->figures[i].name));
}

static bool write_figures(const Page *page, const char *folder, Findings *out, Error *err) {
    if (!folder_create(folder, err)) return false;
    for (size_t i = 0; i < page->n_figures; i++) {
        const char *path = figure_path(page, folder, i);
        if (!arena_ok(page->arena, err) || !file_check_writable(path, &REPORT, err)) return false;
    }
    Finding *table = findings_list(out, "figures", "path title");
    for (size_t i = 0; i < page->n_figures; i++) {
        const char *path = figure_path(page, folder, i);
        Text svg = text_new(page->arena);
        figure_standalone(&svg, &page->figures[i].figure, page->figures[i].title);
        if (!arena_ok(page->arena, err) || !file_publish(path, svg.data, svg.size, err))
            return false;
        put_row(table, cell_text(path), cell_text(page->figures[i].title));
    }
    findings_text(out, NULL, "figures",
                  arena_format(page->arena, "%zu in %s", page->n_figures, folder));
    return true;
}

static bool write_page(const Page *page, const char *path, Findings *out, Error *err) {
    Text html = text_new(page->arena);
    page_write(page, &html);
    if (!arena_ok(page->arena, err) || !file_publish(path, html.data, html.size, err)) return false;
    findings_text(out, "report", "report", path);
    findings_integer(out, "bytes", NULL, (int64_t)html.size);
    return true;
}

/* ---- The command ---- */

static bool sections_of_model(Page *page, const Request *request, Findings *out, Error *err) {
    Study study;
    FirstPatterns patterns;
    if (!study_model(page, request, &study, err)) return false;
    subject_describe(&study.subject, out);
    section_header(page, &study, out);
    section_circuit(page, &study);
    section_training(page, &study);
    section_sets(page, &study);
    if (!section_attention(page, &study, &patterns, err)) return false;
    section_paths(page, &study);
    section_heads(page, &study, &patterns);
    section_composition(page, &study);
    if (!section_probes(page, &study, err)) return false;
    section_loss(page, &study);
    return section_config(page, &study, err);
}

static bool run(Arena *arena, const Request *request, const void *chosen, Findings *out,
                Error *err) {
    ReportOptions options = *(const ReportOptions *)chosen;
    Page blank = page_new(arena, request->path), *page = &blank;
    if (out->wants_tensors)
        return bad_input(err, "--save: a report has no tensors; -o names the page, and --figures "
                              "a folder for its figures");
    if ((options.sweep.measures || options.sweep.axes || options.sweep.formed) &&
        !sweep_is_folder(request->path))
        return bad_input(err, "--measure, --axes and --formed are for a sweep, and %s is not one",
                         request->path);
    if (!options.out && !options.figures) options.out = DEFAULT_PAGE;
    if (!check_places(&options, err) ||
        !(sweep_is_folder(request->path) ? sections_of_sweep(page, request, options.sweep, err)
                                         : sections_of_model(page, request, out, err)) ||
        !arena_ok(page->arena, err))
        return false;
    for (const Finding *cut = page->cuts.first; cut; cut = cut->next)
        findings_sentence(out, "cuts", cut->title);
    return (!options.figures || write_figures(page, options.figures, out, err)) &&
           (!options.out || write_page(page, options.out, out, err));
}

static const Flag FLAGS[] = {
    {"--out", "FILE", FLAG_TEXT, offsetof(ReportOptions, out), .alias = "-o",
     .help = "write the page here (" DEFAULT_PAGE ", unless --figures is given)"},
    {"--figures", "DIR", FLAG_TEXT, offsetof(ReportOptions, figures),
     .help = "write each figure into this folder, as an SVG file of its own"},
    {"--measure", "NAMES", FLAG_TEXT, offsetof(ReportOptions, sweep.measures),
     .help = "for a sweep, draw these measures of `sweep` or columns of metrics.csv: "
             "accuracy,weight_norm"},
    {"--axes", "KEYS", FLAG_TEXT, offsetof(ReportOptions, sweep.axes),
     .help = "for a sweep, the keys across and up a phase diagram; the first also colours curves"},
    FORMED_FLAG(offsetof(ReportOptions, sweep.formed)),
    {0},
};

const Command REPORT_COMMAND = {
    .name = "report",
    .summary = "all of it, as one page",
    .about =
        "Runs the other analyses and draws their results on one self-contained HTML page: the "
        "circuit, training, an attention explorer, paths, each head, composition and ablation. "
        "For a sweep folder it compares the runs. Under each figure stands the command that "
        "gives its numbers.",
    .examples =
        "headlight-analyze report runs/induction -o report.html\n"
        "headlight-analyze report runs/phase_change -o sweep.html\n"
        "headlight-analyze report runs/grid --measure accuracy --axes train.lr,model.d_model\n"
        "headlight-analyze report model.pt --data rows.txt --figures figures",
    .flags = FLAGS,
    .options_size = sizeof(ReportOptions),
    .data = DATA_OPTIONAL,
    .run = run,
};
