/* The sections that weigh parts of the model: paths, composition and ablation, and the loss. */

#include "analyze/circuit/composition.h"
#include "analyze/figure/bars.h"
#include "analyze/figure/chart.h"
#include "analyze/figure/diagram.h"
#include "analyze/report/sections.h"

enum { MOST_BARS = 24 };

/* The table's first rows, labelled by its column `name` if it has one. */
static Bars bars_of(Page *page, const Finding *table, const char *what, const char ***labels) {
    Bars bars = {table, .n_rows = finding_rows(table)};
    if (bars.n_rows > MOST_BARS) {
        page_cut(page, "The figure of %s shows the first %d of %zu.", what, MOST_BARS, bars.n_rows);
        bars.n_rows = MOST_BARS;
    }
    bars.labels = *labels = arena_new(page->arena, const char *, bars.n_rows);
    if (!*labels) bars.n_rows = 0;
    for (size_t r = 0; r < bars.n_rows && finding_has_column(table, "name"); r++) {
        Text label = text_new(page->arena);
        for (const char *at = text_in(table, r, "name"); *at; at++)
            *at == '>' ? text_puts(&label, " → ") : text_putc(&label, *at);
        (*labels)[r] = text_string(&label);
    }
    return bars;
}

void section_paths(Page *page, const Study *study) {
    static const BarPanel PANELS[] = {{"logit", "logit_error", .label = "adds to the right logit"},
                                      {"change", "change_error", .label = "extra loss without it"}};
    const Analysis *paths = &study->paths;
    if (!finding_rows(table_of(paths, "paths"))) return;
    page_section(page, "paths", "Paths", "Which routes make the prediction");
    page_paragraph(page, "summary",
                   "With attention held fixed, the logits are exactly a sum of paths. Each was "
                   "computed by its own route, and their sum differs from the model's logits by at "
                   "most %s: the reconstruction error.",
                   cell_typeset(page->arena, cell_number(value_of(paths, "reconstruction_error")),
                                SHOW_SCIENTIFIC));
    const char **labels;
    Bars bars = bars_of(page, table_of(paths, "paths"), "paths", &labels);
    bars.panels = PANELS;
    bars.n_panels = COUNT_OF(PANELS);
    Figure figure = bars_figure(page->arena, &bars, HALF_WIDTH);
    page_open(page, "columns");
    page_figure(page, &figure,
                (Caption){"paths", "Each path's contribution",
                          "Means over the scored positions, with standard errors. A logit is taken "
                          "less its mean over the outputs.",
                          .command = paths->command});
    page_open(page, "");
    page_table(page, table_of(paths, "heads"), NULL);
    page_sentences(page, &paths->found, "notes");
    if (study->subject.model.total_heads) page_table(page, table_of(paths, "orders"), NULL);
    page_close(page);
    page_close(page);
}

static void add_composition(Page *page, const Analysis *composition) {
    const Finding *table = table_of(composition, "composition");
    const char **labels;
    Bars bars = bars_of(page, table, "composition", &labels);
    Ink *inks = arena_new(page->arena, Ink, bars.n_rows);
    for (size_t r = 0; inks && r < bars.n_rows; r++) {
        Port port = port_named(text_in(table, r, "into"));
        inks[r] = port_ink(port);
        labels[r] = arena_format(page->arena, "%s → %s %c", text_in(table, r, "from"),
                                 text_in(table, r, "to"), "QKV"[port]);
    }
    BarPanel panels[] = {{"score", .label = "composition score",
                          .null = {"random weights", value_of(composition, "null_mean"),
                                   COMPOSITION_STANDS_OUT * value_of(composition, "null_spread")}},
                         {"loss_change", "loss_change_error", .label = "extra loss if cut"}};
    bars.inks = inks;
    bars.panels = panels;
    bars.n_panels = COUNT_OF(panels);
    Figure figure = bars_figure(page->arena, &bars, HALF_WIDTH);
    const char *caption =
        arena_format(page->arena,
                     "The band is the mean score of random weights, ± %g standard "
                     "deviations. A high score does not show that a link matters.",
                     COMPOSITION_STANDS_OUT);
    page_figure(page, &figure,
                (Caption){"composition", "Composition against its null", caption,
                          .command = composition->command});
}

/* The page shows the table, which has bars of its own; the figure is for --figures. */
static void add_ablation(Page *page, const Analysis *ablate) {
    static const BarPanel PANEL = {"change", "change_error",
                                   .label = "extra loss if mean-ablated (nats)"};
    const Finding *table = table_of(ablate, "ablations");
    page_open(page, "");
    if (finding_rows(table) <= MOST_BARS) {
        const char **labels;
        Bars bars = bars_of(page, table, "ablations", &labels);
        bars.panels = &PANEL;
        bars.n_panels = 1;
        Figure figure = bars_figure(page->arena, &bars, HALF_WIDTH);
        page_keep_figure(page, &figure, "ablation", "Each head removed in turn");
    }
    page_table(page, table, "Each head removed in turn");
    page_paragraph(page, "notes", "The intact model's loss is %.3f.",
                   value_of(ablate, "baseline_loss"));
    page_sentences(page, &ablate->found, "notes");
    page_command(page, ablate->command, NULL);
    page_close(page);
}

void section_composition(Page *page, const Study *study) {
    bool composes = finding_rows(table_of(&study->composition, "composition")) > 0;
    if (!composes && !study->ablate.command) return;
    page_section(page, "composition", composes ? "Composition" : "Ablation",
                 !composes               ? "Which heads matter"
                 : study->ablate.command ? "Which heads read which, and which matter"
                                         : "Which heads read which");
    page_sentences(page, &study->composition.found, "summary");
    page_open(page, "columns");
    if (composes) add_composition(page, &study->composition);
    if (study->ablate.command) add_ablation(page, &study->ablate);
    page_close(page);
}

static const double *column_values(Arena *arena, const Finding *table, const char *column) {
    double *values = arena_new(arena, double, finding_rows(table));
    for (size_t r = 0; values && r < finding_rows(table); r++)
        values[r] = number_in(table, r, column);
    return values;
}

void section_loss(Page *page, const Study *study) {
    Arena *arena = page->arena;
    const Finding *table = table_of(&study->eval, "by_position");
    size_t count = finding_rows(table);
    const double *x = column_values(arena, table, "position");
    Curve curves[] = {
        {"model", count, x, column_values(arena, table, "loss"), {.width = 2}},
        {"optimal", count, x, column_values(arena, table, "optimal_loss"), .pen = OPTIMAL_PEN}};
    if (count < 2 || arena->failed) return;
    Figure figure = figure_new(arena, HALF_WIDTH, 240);
    Chart chart = {
        &figure, {58, 10, HALF_WIDTH - 128, 186}, scale_new("position"), scale_new("loss (nats)")};
    chart.x.whole = chart.x.exact = true;
    for (size_t i = 0; i < COUNT_OF(curves); i++) chart_include(&chart, &curves[i]);
    chart_frame(&chart);
    chart_lines(&chart, curves, COUNT_OF(curves), "position");
    page_section(page, "loss", "Loss", "Where the loss is");
    page_open(page, "columns");
    page_figure(page, &figure,
                (Caption){"loss-by-position", "Loss along the context",
                          .command = command_with(arena, &study->eval, "--table by_position")});
    page_open(page, "");
    page_table(page, table_of(&study->eval, "by_class"), NULL);
    page_table(page, table_of(&study->eval, "references"), NULL);
    page_close(page);
    page_close(page);
    page_table(page, table_of(&study->eval, "worst"), NULL);
    page_command(page, study->eval.command, NULL);
}
