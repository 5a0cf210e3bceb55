/* The attention explorer: a heat map for each example, and the findings of `attention` and
 * `paths --each-position` at each checkpoint, packed for explorer.js. */
#include <math.h>

#include "analyze/circuit/each_position.h"
#include "analyze/command/options.h"
#include "analyze/figure/heat.h"
#include "analyze/linalg/ranking.h"
#include "analyze/report/assets.h"
#include "analyze/report/sections.h"
#include "analyze/report/tour.h"
#include "common/format/json.h"

enum { PATHS_SHOWN = 10, MAP_SIDE = 448 };

typedef struct {
    Page *page;
    const Study *study;
    Tour tour;
    int first_head; /* shown at first; an index into study->shown */
    JsonWriter json;
    Text plots;
} Explorer;

/* Of the last layer's heads, the one that costs most to ablate. */
static int choose_first_head(const Study *study) {
    const Finding *ablations = table_of(&study->ablate, "ablations");
    const Head *heads = study->subject.model.heads;
    int best = study->n_shown - 1;
    for (int i = best; i >= 0 && heads[study->shown[i]].layer == heads[study->shown[best]].layer;
         i--)
        if (number_in(ablations, (size_t)study->shown[i], "change") >
            number_in(ablations, (size_t)study->shown[best], "change"))
            best = i;
    return best;
}

/* ---- Packing ---- */

/* By rows, in thousandths. Each is one digit of base 32, or two; the digits of the alphabet's
 * second half say that another follows. A hidden source is a dot, and a bar hides the rest of its
 * row. */
static void pack_pattern(JsonWriter *json, Arena *scratch, const HeatMap *map) {
    static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    Text packed = text_new(scratch);
    for (int d = 0; d < map->n_rows; d++) {
        const double *row = map->values + d * map->n_columns;
        int end = map->n_columns;
        while (end > 0 && isnan(row[end - 1])) end--;
        for (int s = 0; s < end; s++) {
            long weight = lround(1000 * fmin(1, fmax(0, row[s])));
            if (weight >= 32) text_putc(&packed, DIGITS[32 + weight / 32]);
            text_putc(&packed, isnan(row[s]) ? '.' : DIGITS[weight % 32]);
        }
        text_putc(&packed, '|');
    }
    json_string(json, NULL, text_string(&packed));
}

static void put_thousandths(JsonWriter *json, double x) {
    json_number(json, NULL, round(1000 * x));
}

static const char *short_name(Arena *scratch, const Finding *table, size_t row,
                              const char *column) {
    return label_shortened(scratch, text_in(table, row, column), 24);
}

/* [the target's probability, [output, probability, ...], [term, logit, ...]] */
static void pack_position(JsonWriter *json, Arena *scratch, const Analysis *each, size_t i) {
    const Finding *positions = table_of(each, "positions"), *outputs = table_of(each, "outputs");
    const Finding *paths = table_of(each, "paths");
    size_t n_outputs = finding_rows(outputs) / finding_rows(positions);
    size_t n_terms = finding_rows(paths) / finding_rows(positions);
    json_open_array(json, NULL);
    put_thousandths(json, number_in(positions, i, "target_probability"));
    json_open_array(json, NULL);
    for (size_t r = i * n_outputs; r < (i + 1) * n_outputs; r++) {
        json_string(json, NULL, short_name(scratch, outputs, r, "output"));
        put_thousandths(json, number_in(outputs, r, "probability"));
    }
    json_close_array(json);
    Ranking largest = ranking_new(scratch, PATHS_SHOWN);
    for (size_t t = 0; t < n_terms; t++)
        ranking_offer(&largest,
                      (Ranked){fabs(number_in(paths, i * n_terms + t, "logit")), {(int)t}});
    ranking_settle(&largest);
    json_open_array(json, NULL);
    for (const Ranked *term = largest.items; term && term < largest.items + largest.count; term++) {
        json_integer(json, NULL, term->at[0]);
        put_thousandths(json, number_in(paths, i * n_terms + (size_t)term->at[0], "logit"));
    }
    json_close_array(json);
    json_close_array(json);
}

static void pack_column(JsonWriter *json, const char *key, const Finding *table, const char *column,
                        size_t count) {
    json_open_array(json, key);
    for (size_t r = 0; r < count; r++)
        json_string(json, NULL,
                    finding_cell(table, r, column).kind == CELL_TEXT
                        ? short_name(json->text->arena, table, r, column)
                        : NULL);
    json_close_array(json);
}

static const HeatMap *pattern_of(const Study *study, const Analysis *attention, int shown) {
    const char *name = study->subject.model.heads[study->shown[shown]].name;
    static const HeatMap NONE = {0};
    const Finding *found = findings_get(&attention->found, FINDING_HEAT_MAP, name);
    return found ? &found->map : &NONE;
}

/* What is the same at every checkpoint is packed with the last. */
static void describe_example(Explorer *explorer, size_t example, const Analysis *attention,
                             const Analysis *each) {
    Arena *arena = explorer->page->arena;
    const Finding *positions = table_of(each, "positions"), *paths = table_of(each, "paths");
    size_t length = finding_rows(positions);
    json_string(&explorer->json, "name", explorer->tour.names[example]);
    json_string(&explorer->json, "flags",
                request_flags(arena, &explorer->tour.requests[example], DATA_REQUIRED));
    pack_column(&explorer->json, "tokens", positions, "token", length);
    pack_column(&explorer->json, "targets", positions, "target", length);
    pack_column(&explorer->json, "terms", paths, "path", finding_rows(paths) / length);
    const HeatMap *map = pattern_of(explorer->study, attention, explorer->first_head);
    Figure figure =
        heat_figure(arena, map, (HeatStyle){"attention", MAP_SIDE, .is_sequence = true});
    markup(&explorer->plots, "<div class=\"plot\">");
    figure_inline(&explorer->plots, &figure, "Attention pattern");
    markup(&explorer->plots, "</div>");
}

/* `attention` must be empty, and is left with the patterns. */
static bool pack_view(Explorer *explorer, Subject subject, size_t example, bool last,
                      Analysis *attention, Error *err) {
    const Study *study = explorer->study;
    Arena scratch = {0};
    Data examples = data_of_dataset(&explorer->tour.examples);
    subject.data = data_slice(&examples, (int64_t)example, 1);
    Analysis each = {.found = findings_new(&scratch)};
    AttentionOptions options = {.heads = study->shown_list};
    bool ok = command_run(&ATTENTION_COMMAND, NULL, &subject, &options, &attention->found, err) &&
              paths_at_each_position(&scratch, &subject, &each.found, err);
    if (ok) {
        JsonWriter *json = &explorer->json;
        json_open_object(json, NULL);
        json_open_array(json, "patterns");
        for (int i = 0; i < study->n_shown; i++)
            pack_pattern(json, &scratch, pattern_of(study, attention, i));
        json_close_array(json);
        json_open_array(json, "positions");
        for (size_t i = 0; i < finding_rows(table_of(&each, "positions")); i++)
            pack_position(json, &scratch, &each, i);
        json_close_array(json);
        if (last) describe_example(explorer, example, attention, &each);
        json_close_object(json);
    }
    ok = ok && arena_ok(&scratch, err);
    arena_free(&scratch);
    return ok;
}

static bool pack_frame(Explorer *explorer, size_t frame, Analysis *first, Error *err) {
    const RunCheckpoint *checkpoint = &explorer->tour.frames[frame];
    bool last = frame + 1 == explorer->tour.n_frames;
    Arena scratch = {0};
    Subject subject = explorer->study->subject;
    bool ok = last || subject_with_weights(&scratch, &explorer->study->subject, checkpoint->path,
                                           &subject, err);
    Text model = text_new(&scratch);
    text_shell_word(&model, checkpoint->path);
    json_open_object(&explorer->json, NULL);
    json_integer(&explorer->json, "step", checkpoint->step);
    json_string(&explorer->json, "model", text_string(&model));
    json_open_array(&explorer->json, "views");
    for (size_t example = 0; ok && example < explorer->tour.examples.n_rows; example++) {
        Analysis passing = {.found = findings_new(&scratch)};
        ok = pack_view(explorer, subject, example, last, last && example == 0 ? first : &passing,
                       err);
    }
    json_close_array(&explorer->json);
    json_close_object(&explorer->json);
    ok = ok && arena_ok(&scratch, err);
    arena_free(&scratch);
    return ok;
}

static bool pack(Explorer *explorer, Analysis *first, Error *err) {
    const Study *study = explorer->study;
    JsonWriter *json = &explorer->json;
    json_open_object(json, NULL);
    json_integer(json, "firstHead", explorer->first_head);
    json_open_array(json, "heads");
    for (int i = 0; i < study->n_shown; i++) {
        const char *name = study->subject.model.heads[study->shown[i]].name;
        json_open_object(json, NULL);
        json_string(json, "name", name);
        json_string(json, "role", role_of(explorer->page->arena, study, name));
        json_close_object(json);
    }
    json_close_array(json);
    json_open_array(json, "frames");
    for (size_t frame = 0; frame < explorer->tour.n_frames; frame++)
        if (!pack_frame(explorer, frame, first, err)) return false;
    json_close_array(json);
    json_close_object(json);
    return true;
}

static bool attend_by_rule(const Explorer *explorer, const char *head, Analysis *ruled,
                           Error *err) {
    Arena *arena = explorer->page->arena;
    const char *rule = rule_of(explorer->study, head).rule;
    if (!rule) return true;
    Subject subject = explorer->study->subject;
    Data examples = data_of_dataset(&explorer->tour.examples);
    subject.data = data_slice(&examples, 0, 1);
    const char *given = arena_format(arena, "%s=%s", head, rule);
    AttentionOptions options = {.heads = head, .rules = {&given, 1}};
    *ruled = (Analysis){findings_new(arena),
                        command_line(arena, &ATTENTION_COMMAND, explorer->tour.requests, &options)};
    return command_run(&ATTENTION_COMMAND, NULL, &subject, &options, &ruled->found, err);
}

bool section_attention(Page *page, const Study *study, FirstPatterns *first, Error *err) {
    *first = (FirstPatterns){.own.found = findings_new(page->arena)};
    if (!study->heads.command) return true;
    Text data = text_new(page->arena);
    Explorer explorer = {page, study, .first_head = choose_first_head(study),
                         .json = {.text = &data}, .plots = text_new(page->arena)};
    page_section(page, "attention", "Attention", "What it attends to");
    if (!tour_plan(page, study, &explorer.tour, err) || !pack(&explorer, &first->own, err))
        return false;
    for (int i = 0; i < study->n_shown; i++)
        if (!attend_by_rule(&explorer, study->subject.model.heads[study->shown[i]].name,
                            &first->ruled[i], err))
            return false;
    first->own.command =
        command_line(page->arena, &ATTENTION_COMMAND, explorer.tour.requests, NULL);
    text_puts(&page->body, (const char *)asset_explorer_html);
    markup(&page->body, "<template id=\"explorer-plots\">");
    markup_include(&page->body, &explorer.plots);
    markup(&page->body, "</template>\n<script type=\"application/json\" id=\"explorer-data\">");
    markup_include(&page->body, &data);
    markup(&page->body, "</script>\n");
    return true;
}
