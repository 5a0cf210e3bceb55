/* A sweep's page: its curves, its phase diagrams, and each measure against each axis. */
#include "analyze/report/sweep_page.h"

#include <math.h>
#include <string.h>

#include "analyze/command/options.h"
#include "analyze/history/formation.h"
#include "analyze/report/sections.h"
#include "common/base/words.h"

enum { MOST_RUNS_SCORED = 1000 };

/* ---- What is drawn ---- */

/* Raw losses of different tasks do not compare, so the excess is drawn if every run has one. */
static bool knows_optimum(const Grid *grid, const char *loss, const char *excess) {
    size_t known = 0;
    for (size_t r = 0; r < finding_rows(grid->runs); r++) {
        if (!*text_in(grid->runs, r, "setting") || isnan(number_in(grid->runs, r, loss))) continue;
        if (isnan(number_in(grid->runs, r, excess))) return false;
        known++;
    }
    return known > 0;
}

static bool has_induction(const Grid *grid) {
    for (size_t s = 0; s < grid->n_settings; s++)
        if (number_in(grid->settings, s, "with_induction") > 0) return true;
    return false;
}

static const char *usual_measures(const Grid *grid) {
    Arena *arena = grid->page->arena;
    Text list = text_new(arena);
    text_printf(&list, "%s formation_step transition_step learnt_step%s%s",
                knows_optimum(grid, "final_loss", "excess_loss") ? "excess_loss" : "final_loss",
                has_induction(grid) ? " induction" : "",
                finding_has_column(grid->runs, "llc") ? " llc" : "");
    for (size_t c = 0; c < grid->runs->n_columns; c++) {
        const char *loss = grid->runs->columns[c].name, *dot = strrchr(loss, '.');
        if (!dot || strcmp(dot, ".eval_loss") != 0) continue;
        const char *excess = arena_format(arena, "%.*s.excess_loss", (int)(dot - loss), loss);
        text_printf(&list, " %s", knows_optimum(grid, loss, excess) ? excess : loss);
    }
    return text_string(&list);
}

/* Those of a list that some finished run has, each once. */
static StringList drawable(const Grid *grid, const char *list, bool asked) {
    Arena *arena = grid->page->arena;
    const char **names = arena_new(arena, const char *, (size_t)count_words(list));
    size_t count = 0;
    for (Phrase name; names && next_word(&list, &name);) {
        bool pooled =
            finding_has_column(grid->settings, arena_format(arena, "%s_median", name.text));
        size_t n_runs = pooled ? finding_rows(grid->runs) : 0;
        bool some = false, again = false;
        for (size_t r = 0; r < n_runs; r++)
            some |= run_finished(grid, r) && isfinite(number_in(grid->runs, r, name.text));
        for (size_t i = 0; i < count; i++) again |= strcmp(names[i], name.text) == 0;
        if (some && !again) names[count++] = arena_format(arena, "%s", name.text);
        if (!some && asked) page_cut(grid->page, "No finished run has a value of %s.", name.text);
    }
    return (StringList){names, count};
}

/* ---- The page ---- */

static void add_header(const Grid *grid, StringList axes) {
    Page *page = grid->page;
    Text names = text_new(page->arena);
    for (size_t a = 0; a < axes.count; a++)
        text_printf(&names, "%s%s", a ? ", " : "", axes.items[a]);
    markup(&page->body, "<header><div><h1>%s</h1>\n", page->title);
    page_paragraph(page, "about", "A sweep over %s", text_string(&names));
    page_close(page);
    page_open(page, "tiles");
    for (const Finding *f = grid->sweep.found.first; f; f = f->next)
        if (f->kind == FINDING_SCALAR && f->value.number > 0)
            page_tile(page, arena_format(page->arena, "runs %s", in_words(page->arena, f->name)),
                      f->value.number, SHOW_GENERAL);
    page_close(page);
    markup(&page->body, "</header>\n");
    page_sentences(page, &grid->sweep.found, "warnings");
    page_sentences(page, &page->cuts, "cuts");
}

static bool section_curves(Grid *grid, StringList asked, Error *err) {
    const char *loss =
        knows_optimum(grid, "final_loss", "excess_loss") ? "excess_loss" : "eval_loss";
    page_section(grid->page, "curves", "Curves", "How the runs learnt");
    page_open(grid->page, "columns");
    bool ok = add_curves(grid, loss, true, err);
    for (size_t m = 0; ok && m < asked.count; m++)
        ok = strcmp(asked.items[m], loss) == 0 || add_curves(grid, asked.items[m], false, err);
    page_close(grid->page);
    return ok;
}

static void section_diagrams(Grid *grid, StringList measures) {
    Page *page = grid->page;
    if (grid->n_axes < 2 || measures.count == 0) return;
    page_section(page, "diagrams", "Diagrams", "Phase diagrams");
    page_paragraph(
        page, "notes",
        "A cell is the median of a setting's finished runs. Its corner is marked if some "
        "of its runs have no value, and ? stands for too little evidence.");
    page_open(page, "columns");
    for (size_t m = 0; m < measures.count; m++) add_phase_diagram(grid, measures.items[m]);
    page_close(page);
}

static void section_settings(const Grid *grid) {
    static const char *const OPTIONAL[] = {"_formed", "_roles", "_sets", "_extras"};
    Page *page = grid->page;
    page_section(page, "settings", "Settings", "What varies across runs");
    page_sentences(page, &grid->sweep.found, "summary");
    page_table(page, table_of(&grid->sweep, "_losses"), NULL);
    page_sentences(page, &grid->sweep.found, "notes");
    for (size_t t = 0; t < COUNT_OF(OPTIONAL); t++) {
        const Finding *table = table_of(&grid->sweep, OPTIONAL[t]);
        if (table && table->title) page_table(page, table, NULL);
    }
    page_command(page, grid->sweep.command, NULL);
}

static void section_axes(Grid *grid, StringList measures) {
    Page *page = grid->page;
    if (grid->n_axes == 0 || measures.count == 0) return;
    page_section(page, "axes", "Axes", "Against each axis");
    page_paragraph(page, "notes",
                   "A dot is a finished run, and a line or bar the median of a setting's seeds.");
    page_open(page, "columns");
    for (size_t m = 0; m < measures.count; m++)
        for (size_t a = 0; a < grid->n_axes; a++)
            add_against(grid, &grid->axes[a], measures.items[m]);
    page_close(page);
}

static bool asks_for_heads(Arena *arena, SweepChoices choices) {
    Milestone milestone;
    Error ignored; /* `sweep` reports it */
    for (Phrase name; choices.measures && next_word(&choices.measures, &name);)
        if (is_series_measure(name.text)) return true;
    return choices.formed && milestone_parse(arena, choices.formed, &milestone, &ignored) &&
           is_series_measure(milestone.measure);
}

bool sections_of_sweep(Page *page, const Request *request, SweepChoices choices, Error *err) {
    SweepListing listing;
    if (!sweep_list(page->arena, request->path, &listing, err)) return false;
    SweepOptions options = {.formed = choices.formed, .measures = choices.measures};
    options.metrics_only =
        listing.n_runs > MOST_RUNS_SCORED && !asks_for_heads(page->arena, choices);
    if (options.metrics_only)
        page_cut(page, "With over %d runs, heads are not scored.", MOST_RUNS_SCORED);
    Grid grid = {page, request->path, choices.formed,
                 .sweep = {.found = findings_new(page->arena)}};
    grid.sweep.command = command_line(page->arena, &SWEEP_COMMAND, request, &options);
    if (!command_run(&SWEEP_COMMAND, request, NULL, &options, &grid.sweep.found, err) ||
        !grid_read(&grid, listing.axes, choices.axes, err))
        return false;
    StringList measures =
        drawable(&grid, choices.measures ? choices.measures : usual_measures(&grid),
                 choices.measures != NULL);
    add_header(&grid, listing.axes);
    if (!section_curves(&grid, choices.measures ? measures : (StringList){0}, err)) return false;
    section_diagrams(&grid, measures);
    section_settings(&grid);
    section_axes(&grid, measures);
    if (grid.thinned)
        page_cut(page,
                 "A figure shows at most %d panels, %d colours and about %d runs, evenly "
                 "chosen. Medians are of all a setting's runs.",
                 MOST_PANELS, MOST_COLOURS, MOST_RUNS);
    page_section(page, "runs", "Runs", "Every run");
    page_table(page, grid.runs, NULL);
    page_command(page, command_with(page->arena, &grid.sweep, "--csv"), NULL);
    return true;
}
