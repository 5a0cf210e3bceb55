/* The top and the bottom of a model's page: what it is, its circuit, and its config. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "analyze/figure/diagram.h"
#include "analyze/linalg/ranking.h"
#include "analyze/render/render.h"
#include "analyze/report/sections.h"
#include "analyze/rules/moves.h"
#include "common/model/masks.h"
#include "common/run/folder.h"

enum {
    MOST_EDGES = 20,
    MOST_TRIGRAMS = 8,
    MOST_IDLE_HEADS = 4,
    LARGEST_CONFIG = 1 << 24,
    LONGEST_CONFIG_SHOWN = 20000
};

static const char *describe_model(Arena *arena, const Subject *subject) {
    const ModelSpec *spec = &subject->model.spec;
    Text line = text_new(arena);
    text_printf(&line, "%d layer%s", spec->n_layers, spec->n_layers == 1 ? "" : "s");
    if (spec->n_layers)
        text_printf(&line, " of %d head%s", spec->n_heads, spec->n_heads == 1 ? "" : "s");
    if (!model_is_causal(&subject->model))
        text_printf(&line, " · mask %s", mask_describe(arena, spec));
    text_printf(&line, " · d_model %d · %d tokens · context %d · %zu parameters", spec->d_model,
                spec->d_vocab, spec->n_ctx, subject->checkpoint.layout.n_params);
    if (subject->checkpoint.labels.step >= 0)
        text_printf(&line, " · step %.0f", (double)subject->checkpoint.labels.step);
    return text_string(&line);
}

void section_header(Page *page, const Study *study, const Findings *described) {
    const Subject *subject = &study->subject;
    const Finding *status = findings_find(&study->info.found, FINDING_SCALAR, "status");
    const Finding *clamps = findings_find(described, FINDING_SCALAR, "clamps");
    markup(&page->body, "<header><div><h1>%s</h1>\n", page->title);
    page_paragraph(page, "about", "%s", describe_model(page->arena, subject));
    if (clamps) page_paragraph(page, "about", "Clamped: %s", clamps->value.text);
    if (subject->data.n_rows) page_paragraph(page, "about", "On %s", subject->data.description);
    page_close(page);
    page_open(page, "tiles");
    page_tile(page, "loss, in nats", value_of(&study->eval, "loss"), SHOW_FIXED);
    page_tile(page, "optimal loss", value_of(&study->eval, "optimal_loss"), SHOW_FIXED);
    page_tile(page, "accuracy", value_of(&study->eval, "accuracy"), SHOW_PERCENT);
    page_tile(page, "transition step", round(value_of(&study->timeline, "transition_step")),
              SHOW_GENERAL);
    page_close(page);
    markup(&page->body, "</header>\n");
    if (status && strcmp(status->value.text, RUN_STATUS_NAMES[RUN_FINISHED]) != 0)
        page_paragraph(page, "warnings", "The run's status is “%s”.", status->value.text);
    for (const Finding *f = described->first; f; f = f->next)
        if (f->kind == FINDING_SENTENCE && strcmp(f->name, "assumptions") == 0)
            page_paragraph(page, "warnings", "Assumed: %s", f->title);
    page_sentences(page, described, "warnings");
    page_sentences(page, &study->heads.found, "warnings");
    page_sentences(page, described, "notes");
    page_sentences(page, &page->cuts, "cuts");
}

/* ---- The circuit ---- */

static const char *rule_in_words(const Study *study, const char *head) {
    HeadRule found = rule_of(study, head);
    if (!found.named) return found.sentence ? "no proven rule" : NULL;
    return strcmp(found.named, "0") == 0 ? "even attention" : found.named;
}

static void add_rules(Page *page, const Study *study) {
    const Finding *heads = table_of(&study->explain, "heads");
    Text rows = text_new(page->arena);
    for (size_t r = 0; r < finding_rows(heads); r++) {
        const char *head = text_in(heads, r, "name"), *rule = rule_of(study, head).named;
        if (rule) markup(&rows, "<tr><th>%s</th><td><code>%s</code></td></tr>\n", head, rule);
    }
    if (rows.size == 0) return;
    markup(&page->body, "<table class=\"rules\" aria-label=\"The faithful rules\">\n");
    markup_include(&page->body, &rows);
    markup(&page->body, "</table>\n");
    page_paragraph(page, "notes",
                   "A rule scores the source s for the destination d; tok[s] is the token there.");
}

static int node_named(const Diagram *diagram, const char *name) {
    int n = 0;
    while (n + 1 < diagram->n_nodes && strcmp(diagram->nodes[n].name, name) != 0) n++;
    return n;
}

static bool is_touched(const Finding *edges, const Ranking *drawn, const char *name) {
    for (int i = 0; i < drawn->count; i++) {
        size_t row = (size_t)drawn->items[i].at[0];
        if (strcmp(text_in(edges, row, "from"), name) == 0 ||
            strcmp(text_in(edges, row, "to"), name) == 0)
            return true;
    }
    return false;
}

/* Heads outside the circuit are drawn only where a layer has few. */
static void add_nodes(Arena *arena, const Study *study, const Ranking *drawn, Diagram *diagram) {
    const Model *model = &study->subject.model;
    DiagramNode *node = diagram->nodes;
    if (spec_has_positions(&model->spec)) *node++ = (DiagramNode){.name = "positions"};
    *node++ = (DiagramNode){.name = "tokens"};
    int row = 0, layer = -1;
    for (const Head *head = model->heads; head < model->heads + model->total_heads; head++) {
        if (model->spec.n_heads > MOST_IDLE_HEADS &&
            !is_touched(table_of(&study->explain, "edges"), drawn, head->name))
            continue;
        row += head->layer != layer;
        layer = head->layer;
        *node++ = (DiagramNode){head->name, role_of(arena, study, head->name),
                                rule_in_words(study, head->name), .row = row};
    }
    *node++ = (DiagramNode){.name = "logits", .row = row + 1};
    diagram->n_nodes = (int)(node - diagram->nodes);
}

static Ranked ranked_edge(const Finding *edges, size_t row) {
    return (Ranked){fmax(number_in(edges, row, "change"), -DBL_MAX), {(int)row}};
}

/* The strongest edge whose `end`, "from" or "to", is that box; or one past the last. */
static size_t strongest_at(const Finding *edges, const char *end, const char *box) {
    size_t best = row_where(edges, end, box);
    for (size_t r = best; r < finding_rows(edges); r++)
        if (strcmp(text_in(edges, r, end), box) == 0 &&
            number_in(edges, r, "change") > number_in(edges, best, "change"))
            best = r;
    return best;
}

/* Adds an edge, and those that lead on from its end `far`. False if there is no room. */
static bool add_route(const Finding *edges, size_t row, const char *near, const char *far,
                      Ranking *drawn) {
    for (; row < finding_rows(edges); row = strongest_at(edges, near, text_in(edges, row, far))) {
        int at = 0;
        while (at < drawn->count && drawn->items[at].at[0] != (int)row) at++;
        if (at == MOST_EDGES) return false;
        drawn->items[at] = ranked_edge(edges, row);
        drawn->count += at == drawn->count;
    }
    return true;
}

/* Each edge comes with a route from an input to the logits, so that no head is a dead end. */
static Ranking choose_edges(Arena *arena, const Finding *edges) {
    Ranking tried = ranking_new(arena, 10 * MOST_EDGES), drawn = ranking_new(arena, MOST_EDGES);
    for (size_t r = 0; r < finding_rows(edges); r++) ranking_offer(&tried, ranked_edge(edges, r));
    ranking_settle(&tried);
    for (int i = 0; !arena->failed && i < tried.count; i++) {
        size_t row = (size_t)tried.items[i].at[0];
        int before = drawn.count;
        if (!add_route(edges, row, "to", "from", &drawn) ||
            !add_route(edges, row, "from", "to", &drawn))
            drawn.count = before;
    }
    if (drawn.count) sort_ranked(drawn.items, (size_t)drawn.count);
    return drawn;
}

static void add_diagram(Page *page, const Study *study) {
    Arena *arena = page->arena;
    const Finding *edges = table_of(&study->explain, "edges");
    Ranking drawn = choose_edges(arena, edges);
    Diagram diagram = {arena_new(arena, DiagramNode, (size_t)study->subject.model.total_heads + 3),
                       arena_new(arena, DiagramEdge, MOST_EDGES), .n_edges = drawn.count};
    if (arena->failed || drawn.count == 0) return;
    add_nodes(arena, study, &drawn, &diagram);
    for (int i = 0; i < drawn.count; i++) {
        size_t row = (size_t)drawn.items[i].at[0];
        diagram.edges[i] =
            (DiagramEdge){node_named(&diagram, text_in(edges, row, "from")),
                          node_named(&diagram, text_in(edges, row, "to")),
                          port_named(text_in(edges, row, "into")), number_in(edges, row, "change")};
    }
    Figure figure = diagram_figure(arena, &diagram);
    page_open(page, figure.width > 1.2 * (double)HALF_WIDTH ? "wide" : "");
    const char *caption = arena_format(
        arena, "An edge's width shows how far the loss rises when it is cut from the circuit.%s",
        study->subject.model.spec.n_layers > 1 ? " Edges from the inputs are paler." : "");
    page_figure(page, &figure,
                (Caption){"circuit", "The circuit, read upwards", caption,
                          .command = study->explain.command});
    if ((size_t)drawn.count < finding_rows(edges))
        page_cut(page,
                 "The diagram shows %d of the circuit's %zu edges: the strongest that fit, each "
                 "with its strongest route towards the inputs and the logits.",
                 drawn.count, finding_rows(edges));
    page_close(page);
}

/* They are not if the model's attention was not shown to matter. */
static bool were_rules_judged(const Study *study) {
    if (!(value_of(&study->explain, "_has_rules") > 0)) return false;
    const Finding *rules = table_of(&study->explain, "rules");
    for (size_t r = 0; r < finding_rows(rules); r++)
        if (number_in(rules, r, "faithful") > 0 || isfinite(number_in(rules, r, "position_loss")))
            return true;
    return false;
}

static bool is_told_by_rules(const Study *study) {
    if (!(value_of(&study->explain, "_has_rules") > 0)) return false;
    const Finding *rules = table_of(&study->explain, "rules");
    for (size_t r = 0; r < finding_rows(rules); r++)
        if (!(number_in(rules, r, "faithful") > 0) ||
            strcmp(text_in(rules, r, "moves"), MOVEMENT_NAMES[MOVES_COPY]) != 0)
            return false;
    return true;
}

/* They are all that a model of one layer can do, and say more than its rules unless it only copies.
 */
static void add_trigrams(Page *page, const Study *study) {
    if (study->subject.model.spec.n_layers != 1 || !has_trigrams(study) || is_told_by_rules(study))
        return;
    const Finding *all = table_of(&study->circuits, "skip_trigrams");
    if (!all || !all->title) return;
    Finding notable = *all;
    notable.n_rows = all->text_rows < MOST_TRIGRAMS ? all->text_rows : MOST_TRIGRAMS;
    page_table(page, &notable, NULL);
    page_command(page, command_with(page->arena, &study->circuits, "--table skip_trigrams"), NULL);
}

void section_circuit(Page *page, const Study *study) {
    const Analysis *explain = &study->explain;
    if (!explain->command) return;
    page_section(page, "circuit", "Circuit", "What the model does");
    page_open(page, "columns");
    page_open(page, "finding");
    page_sentences(page, &explain->found, "summary");
    page_sentences(page, &explain->found, "warnings");
    add_rules(page, study);
    page_open(page, "tiles");
    if (were_rules_judged(study))
        page_tile(page, "recovered by the rules", value_of(explain, "recovered"), SHOW_SHORT);
    page_tile(page, "faithfulness of the circuit", value_of(explain, "faithfulness"), SHOW_SHORT);
    page_close(page);
    page_open(page, "tiles");
    page_tile(page, "loss of the model", value_of(explain, "full_loss"), SHOW_FIXED);
    page_tile(page, "of the circuit alone", value_of(explain, "circuit_loss"), SHOW_FIXED);
    page_tile(page, "with all ablated", value_of(explain, "floor_loss"), SHOW_FIXED);
    page_close(page);
    page_sentences(page, &explain->found, "notes");
    page_folded_table(page, table_of(explain, "edges"), "Every edge of the circuit");
    add_trigrams(page, study);
    page_close(page);
    add_diagram(page, study);
    page_close(page);
}

/* ---- The config ---- */

static void add_settings(Page *page, const Findings *info) {
    markup(&page->body, "<h4>The model</h4><dl>\n");
    for (const Finding *f = info->first; f; f = f->next)
        if (f->kind == FINDING_SCALAR && f->title)
            markup(&page->body, "<div><dt>%s</dt><dd>%s</dd></div>\n", f->title,
                   cell_shown(page->arena, f->value, f->show, true));
    markup(&page->body, "</dl>\n");
}

bool section_config(Page *page, const Study *study, Error *err) {
    const char *path = path_join(page->arena, study->subject.path, RUN_CONFIG);
    const char *config = study->subject.checkpoint.labels.task, *title = "Its task";
    if (path_exists(path)) {
        Bytes file;
        if (!file_read(page->arena, path, LARGEST_CONFIG, &file, err)) return false;
        config = file.data;
        title = RUN_CONFIG;
    }
    page_section(page, "config", "Config", "Config");
    page_open(page, "columns");
    page_open(page, "");
    add_settings(page, &study->info.found);
    page_folded_table(page, table_of(&study->info, "tensors"), "Its tensors");
    if (study->info.command) page_command(page, study->info.command, NULL);
    page_close(page);
    if (config) {
        markup(&page->body, "<div><h4>%s</h4><pre tabindex=\"0\">", title);
        markup_lines(&page->body, arena_format(page->arena, "%.*s", LONGEST_CONFIG_SHOWN, config));
        markup(&page->body, "</pre></div>\n");
    }
    page_close(page);
    if (config && strlen(config) > LONGEST_CONFIG_SHOWN)
        page_cut(page, "The config is cut after %d bytes.", LONGEST_CONFIG_SHOWN);
    return true;
}
