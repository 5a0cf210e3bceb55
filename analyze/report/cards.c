/* A card for each head, and one for the direct path. */
#include <math.h>
#include <string.h>

#include "analyze/figure/chart.h"
#include "analyze/figure/heat.h"
#include "analyze/measure/head_scores.h"
#include "analyze/report/sections.h"
#include "common/format/utf8.h"

enum { MAP_SIDE = 240, TRIGRAMS_SHOWN = 8, SUMS_SHOWN = 2 };

typedef struct {
    Page *page;
    const Study *study;
    const char *owner; /* "L0H1" */
    bool cropped;      /* whether any map has been */
} Card;

/* `caption.field` names the map, and `caption.name` ends the name of its file. */
static void add_map(Card *card, const Analysis *analysis, const char *quantity, Caption caption) {
    Arena *arena = card->page->arena;
    if (analysis == &card->study->maps && !(value_of(analysis, "_has_maps") > 0)) return;
    const Finding *found = findings_get(&analysis->found, FINDING_HEAT_MAP, caption.field);
    if (!found) return;
    HeatMap map = heat_map_corner(arena, &found->map, card->study->map_side);
    if (arena->failed) return;
    card->cropped |= map.n_rows < found->map.n_rows;
    bool by_position = map.is_signed && !map.row_labels;
    Figure figure = heat_figure(
        arena, &map, (HeatStyle){quantity, MAP_SIDE, by_position, .is_sequence = !map.is_signed});
    caption.name = arena_format(arena, "%s-%s", card->owner, caption.name);
    caption.command = command_with(arena, analysis, "--json");
    page_figure(card->page, &figure, caption);
}

static const char *part(const Card *card, const char *name) {
    return arena_format(card->page->arena, "%s.%s", card->owner, name);
}

/* With the earlier head whose output its keys read most: the table lists pairs strongest first. */
static void add_composed_map(Card *card) {
    Arena *arena = card->page->arena;
    const Finding *pairs = table_of(&card->study->circuits, "composed");
    const char *through = text_in(pairs, row_where(pairs, "head", card->owner), "through");
    if (!*through) return;
    add_map(card, &card->study->maps, "score",
            (Caption){"qk-composed", arena_format(arena, "QK through %s", through),
                      arena_format(arena, "The source is the token that %s attended to.", through),
                      .field = arena_format(arena, "%s>%s.qk", through, card->owner)});
}

static void add_eigenvalues(const Card *card) {
    Arena *arena = card->page->arena;
    const Finding *table = table_of(&card->study->circuits, "centred_eigenvalues");
    const char *name = part(card, "ov");
    size_t first = row_where(table, "table", name), end = first;
    double reach = 0;
    for (; strcmp(text_in(table, end, "table"), name) == 0 && end < finding_rows(table); end++)
        reach =
            fmax(reach, hypot(number_in(table, end, "real"), number_in(table, end, "imaginary")));
    if (!(reach > 0)) return;
    Figure figure = figure_new(arena, MAP_SIDE + 106, MAP_SIDE + 50);
    Scale scale = {"real part", -1.12 * reach, 1.12 * reach, .exact = true};
    Chart chart = {&figure, {58, 6, MAP_SIDE, MAP_SIDE}, scale, scale};
    chart.y.label = "imaginary part";
    chart_frame(&chart);
    chart_rule(&chart, 0, (Pen){.ink = INK_AXIS});
    for (size_t r = first; r < end; r++) {
        double real = number_in(table, r, "real"), imaginary = number_in(table, r, "imaginary");
        tip_begin(&figure, arena_format(arena, "eigenvalue %zu\nreal\t%s\nimaginary\t%s", r - first,
                                        phrase_figure(real).text, phrase_figure(imaginary).text));
        draw_dot(&figure, chart_x(&chart, real), chart_y(&chart, imaginary), 4,
                 real < 0 ? INK_RED : INK_BLUE);
        tip_end(&figure);
    }
    page_figure(
        card->page, &figure,
        (Caption){arena_format(arena, "%s-eigenvalues", card->owner), "Eigenvalues of OV",
                  "A head that copies has them all to the right.",
                  command_with(arena, &card->study->circuits, "--table centred_eigenvalues"),
                  name});
}

/* Those of the first layer's listed skip-trigrams that this head helps to carry. */
static void add_trigrams(const Card *card) {
    static const Column COLUMNS[] = {{"trigram", "source … destination → output", SHOW_FIXED},
                                     {"change", "Δp", SHOW_BAR},
                                     {"observed", NULL, SHOW_SIGNED},
                                     {.name = "count"},
                                     {0}};
    Page *page = card->page;
    const Analysis *circuits = &card->study->circuits;
    const Finding *all = table_of(circuits, "skip_trigrams");
    Findings scratch = findings_new(page->arena);
    Finding *own = findings_table(&scratch, NULL, "Top skip-trigrams", COLUMNS);
    const Finding *carriers = table_of(circuits, "_carriers");
    for (size_t c = 0; c < finding_rows(carriers) && finding_rows(own) < TRIGRAMS_SHOWN; c++) {
        size_t r = (size_t)number_in(carriers, c, "rank");
        if (strcmp(text_in(carriers, c, "head"), card->owner) != 0 || r >= all->text_rows) continue;
        put_row(own,
                cell_text(arena_format(page->arena, "%s … %s → %s",
                                       string_visible(page->arena, text_in(all, r, "source")),
                                       string_visible(page->arena, text_in(all, r, "destination")),
                                       string_visible(page->arena, text_in(all, r, "output")))),
                cell_number(number_in(all, r, "change")), finding_cell(all, r, "observed_change"),
                finding_cell(all, r, "count"));
    }
    if (page->arena->failed) return;
    page_open(page, "");
    page_table(page, own, NULL);
    if (finding_rows(own) == 0) {
        markup(&page->body, "<h4>%s</h4>", own->title);
        page_paragraph(page, "notes",
                       "It carries none of those listed for the layer, which must add %g to a "
                       "probability, and occur in any data given.",
                       NOTABLE_CHANGE);
    } else
        page_paragraph(page, "notes",
                       "Δp is what one such source adds to the output's probability in an average "
                       "context. With data, observed is the model's real difference there.");
    page_command(page, command_with(page->arena, circuits, "--table skip_trigrams"), NULL);
    page_close(page);
}

static void open_card(const Card *card, const char *heading, const char *role) {
    Page *page = card->page;
    markup(&page->body, "<article id=\"card-%s\"><div class=\"heading\"><h3>%s", card->owner,
           heading);
    if (*role) markup(&page->body, " <span class=\"role\">%s</span>", role);
    markup(&page->body, "</h3>");
    page_open(page, "tiles");
}

static void add_scores(const Card *card) {
    const Study *study = card->study;
    const Finding *heads = table_of(&study->heads, "heads");
    const Finding *circuits = table_of(&study->circuits, "heads");
    const Finding *ablations = table_of(&study->ablate, "ablations");
    size_t row = row_named(heads, card->owner);
    for (int role = 0; role < N_HEAD_SCORES; role++)
        if (role <= ROLE_INDUCTION || strcmp(text_in(heads, row, "role"), ROLE_NAMES[role]) == 0)
            page_tile(card->page, in_words(card->page->arena, ROLE_NAMES[role]),
                      number_in(heads, row, ROLE_NAMES[role]), SHOW_SHORT);
    page_tile(card->page, "copying",
              number_in(circuits, row_named(circuits, card->owner), "copying_score"), SHOW_SHORT);
    page_tile(card->page, "extra loss if ablated",
              number_in(ablations, row_named(ablations, card->owner), "change"), SHOW_SIGNED);
}

static void begin_panels(const Card *card, HeadRule found) {
    Page *page = card->page;
    page_close(page);
    page_close(page);
    if (found.sentence) page_paragraph(page, "summary", "%s", found.sentence);
    if (found.named) markup(&page->body, "<p class=\"rules\"><code>%s</code></p>\n", found.named);
    page_open(page, "panels");
}

static void close_card(Page *page) {
    markup(&page->body, "</div></article>\n");
}

static void add_head(Card *card, const Head *head, const Analysis *attention,
                     const Analysis *ruled) {
    const Analysis *maps = &card->study->maps;
    card->owner = head->name;
    open_card(card, head->name, role_of(card->page->arena, card->study, head->name));
    add_scores(card);
    begin_panels(card, rule_of(card->study, head->name));
    add_map(card, attention, "attention",
            (Caption){"attention", "Attention", "On the explorer's first example.",
                      .field = head->name});
    if (ruled->command)
        add_map(card, ruled, "attention",
                (Caption){"rule", "Attention by its rule", "On the same example.",
                          .field = head->name});
    add_map(card, maps, "score",
            (Caption){"qk", "QK by token", "The score that a token gives each source.",
                      .field = part(card, "qk")});
    if (head->layer > 0) add_composed_map(card);
    const Finding *heads = table_of(&card->study->circuits, "heads");
    if (!isnan(number_in(heads, row_named(heads, head->name), "position_lag")))
        add_map(card, maps, "score",
                (Caption){"qk-positions", "QK by position",
                          "The scores among average tokens. Dots mark the peaks.",
                          .field = part(card, "positions")});
    add_map(card, maps, "logit",
            (Caption){"ov", "OV", "What attending to a source adds to each logit.",
                      .field = part(card, "ov")});
    add_eigenvalues(card);
    if (head->layer == 0 && has_trigrams(card->study)) add_trigrams(card);
    close_card(card->page);
}

/* The direct path, and the OV of the last layers' heads together. */
static void add_sums(Card *card) {
    Page *page = card->page;
    const Analysis *maps = &card->study->maps;
    const Finding *groups = table_of(&card->study->circuits, "groups");
    size_t n_groups = finding_rows(groups);
    card->owner = "direct";
    open_card(card, n_groups ? "The direct path, and whole layers" : "The direct path", "");
    begin_panels(card, (HeadRule){0});
    add_map(card, maps, "logit",
            (Caption){"path", "Embedding to logits", "What a token predicts alone.",
                      .field = "direct"});
    for (size_t g = n_groups > SUMS_SHOWN ? n_groups - SUMS_SHOWN : 0; g < n_groups; g++) {
        card->owner = text_in(groups, g, "name");
        add_map(card, maps, "logit",
                (Caption){"ov",
                          arena_format(page->arena, "OV of %s, summed over its heads", card->owner),
                          "Heads that attend alike may share one job.", .field = part(card, "ov")});
    }
    close_card(page);
}

static void add_introduction(Page *page, const Study *study) {
    const ModelSpec *spec = &study->subject.model.spec;
    page_sentences(page, &study->circuits.found, "summary");
    page_sentences(page, &study->heads.found, "summary");
    page_table(page, table_of(&study->heads, "heads"), "Each head's scores");
    page_sentences(page, &study->heads.found, "notes");
    if (study->heads.command) page_command(page, study->heads.command, NULL);
    page_paragraph(
        page, "notes",
        "Below, each row of a table is centred, since a softmax ignores its offset.%s%s",
        spec->normalization != NORM_NONE
            ? " Norms are folded into the weights, all but their scale."
            : "",
        spec_rotates(spec) ? " Under rotary positions, QK by token holds at distance 0 only." : "");
}

void section_heads(Page *page, const Study *study, const FirstPatterns *patterns) {
    const Model *model = &study->subject.model;
    if (!study->circuits.command) return;
    page_section(page, "heads", model->total_heads ? "Heads" : "Weights",
                 model->total_heads ? "Where each head looks, and what it moves"
                                    : "What each token predicts");
    add_introduction(page, study);
    Card card = {.page = page, .study = study};
    for (int i = 0; i < study->n_shown; i++)
        add_head(&card, &model->heads[study->shown[i]], &patterns->own, &patterns->ruled[i]);
    add_sums(&card);
    if (card.cropped || (study->n_shown && model->spec.n_ctx > study->map_side))
        page_cut(page, "The cards' maps over positions show the first %d of %d.", study->map_side,
                 model->spec.n_ctx);
}
