#include "analyze/circuit/trigram_findings.h"

#include <math.h>

#include "analyze/findings/thresholds.h"
#include "common/base/words.h"

static const Column TRIGRAM_COLUMNS[] = {
    {"trigram", "source ... destination -> output", SHOW_FIXED},
    {"source", NULL, SHOW_HIDDEN},
    {"destination", NULL, SHOW_HIDDEN},
    {"output", NULL, SHOW_HIDDEN},
    {"probability_without", "p without", SHOW_FIXED},
    {"probability_with", "p with", SHOW_FIXED},
    {"change", NULL, SHOW_BAR},
    {"heads", "carried by", SHOW_FIXED},
    {0},
};

static const Column HEAD_COLUMNS[] = {
    {"trigram", "source ... destination -> output", SHOW_FIXED},
    {"source", NULL, SHOW_HIDDEN},
    {"destination", NULL, SHOW_HIDDEN},
    {"output", NULL, SHOW_HIDDEN},
    {"head", NULL, SHOW_FIXED},
    {"attention", NULL, SHOW_FIXED},
    {"ov", NULL, SHOW_SIGNED},
    {"term", "attention * ov", SHOW_SIGNED},
    {"logit_change", NULL, SHOW_SIGNED},
    {0},
};

static bool parse_trigram(const TokenAxis *axes, const char *text, Ranked *trigram, Error *err) {
    int count = 0;
    const char *rest = text;
    for (Phrase word; next_word(&rest, &word);) {
        if (strcmp(word.text, "...") == 0 || strcmp(word.text, "->") == 0) continue;
        if (count < TRIGRAM_PARTS && !axis_find(&axes[count], word.text, &trigram->at[count], err))
            return error_in(err, "the trigram %s: ", text);
        count++;
    }
    return count == TRIGRAM_PARTS ||
           bad_input(err, "the trigram %s: give three tokens, as SOURCE,DESTINATION,OUTPUT", text);
}

static void put_trigram(Arena *arena, Finding *table, const TokenAxis *axes,
                        const Ranked *trigram) {
    const char *labels[TRIGRAM_PARTS];
    for (int part = 0; part < TRIGRAM_PARTS; part++)
        labels[part] = axis_label(arena, &axes[part], trigram->at[part]);
    put_cells(table,
              cell_text(arena_format(arena, "%s ... %s -> %s", labels[0], labels[1], labels[2])));
    for (int part = 0; part < TRIGRAM_PARTS; part++) put_cells(table, cell_text(labels[part]));
}

/* Their names; and a row for each in the table `listed`, under the trigram's rank. */
static const char *carriers(Finding *listed, const Model *model, const TrigramEffect *effect,
                            int rank) {
    double gains = 0;
    for (int h = 0; h < model->spec.n_heads; h++) gains += fmax(effect->heads[h].logit_change, 0);
    Text names = text_new(listed->arena);
    for (int h = 0; gains > 0 && effect->with > effect->without && h < model->spec.n_heads; h++) {
        if (effect->heads[h].logit_change < fmin(CARRYING_SHARE, 1.0 / model->spec.n_heads) * gains)
            continue;
        text_printf(&names, "%s%s", names.size ? " " : "", model->heads[h].name);
        put_row(listed, cell_integer(rank), cell_text(model->heads[h].name));
    }
    return names.data;
}

static void add_tables(Arena *arena, const Model *model, const TrigramRequest *request,
                       const Ranking *top, const TrigramEffect *effects, Findings *out) {
    bool given = request->given.count > 0;
    size_t notable = 0;
    for (int i = 0; i < top->count; i++) notable += top->items[i].value >= NOTABLE_CHANGE;
    const char *title = given ? "The skip-trigrams asked for, through the first layer"
                              : "The first layer's strongest skip-trigrams";
    Finding *table =
        findings_table(out, "skip_trigrams", given || notable ? title : NULL, TRIGRAM_COLUMNS);
    Finding *heads =
        findings_table(out, "skip_trigram_heads", given ? "Each head's part" : NULL, HEAD_COLUMNS);
    Finding *listed = findings_list(out, "_carriers", "rank head");
    table->text_rows = notable;
    for (int i = 0; i < top->count; i++) {
        const TrigramEffect *effect = &effects[i];
        put_trigram(arena, table, request->axes, &top->items[i]);
        put_row(table, cell_number(effect->without), cell_number(effect->with),
                cell_number(effect->with - effect->without),
                cell_text(carriers(listed, model, effect, i)));
        for (int h = 0; h < model->spec.n_heads; h++) {
            const TrigramHead *part = &effect->heads[h];
            put_trigram(arena, heads, request->axes, &top->items[i]);
            put_row(heads, cell_text(model->heads[h].name), cell_number(part->attention),
                    cell_number(part->ov), cell_number(part->attention * part->ov),
                    cell_number(part->logit_change));
        }
    }
    if (!table->title)
        findings_say(out, "No skip-trigram found in the first layer raises a probability by %g.",
                     NOTABLE_CHANGE);
}

static void add_notes(const Model *model, const Background *background, bool complete,
                      Findings *out) {
    const Finding *table = findings_get(out, FINDING_TABLE, "skip_trigrams");
    if (table && table->title)
        findings_note(out,
                      "p is the output's probability%s, with one source or none among %s, all at "
                      "the mean position%s.",
                      model->spec.n_layers > 1 ? " by the first layer alone" : "",
                      background->from_data ? "the data's average counts of tokens"
                                            : "equal counts of every token",
                      model->spec.smeared_keys ? " and after an average token" : "");
    if (!complete)
        findings_note(out,
                      "Skip-trigrams were searched on a shortlist of pairs. For a full search, "
                      "narrow it with --sources or --destinations.");
}

bool add_skip_trigrams(Arena *arena, const Subject *subject, const Folded *folded,
                       const TrigramRequest *request, Findings *out, Error *err) {
    int n_given = (int)request->given.count;
    Ranking top = ranking_new(arena, n_given ? n_given : request->n_top);
    TrigramEffect *effects = arena_new(arena, TrigramEffect, (size_t)top.wanted);
    if (!arena_ok(arena, err)) return false;
    for (; top.count < n_given; top.count++)
        if (!parse_trigram(request->axes, request->given.items[top.count], &top.items[top.count],
                           err))
            return false;
    Background background;
    FirstLayer layer;
    bool complete = true;
    if (!background_measure(arena, subject, &background, err) ||
        !first_layer_create(arena, folded, &background, &layer, err) ||
        (!n_given &&
         !trigrams_rank(&layer, request->axes, request->shortlist, &top, &complete, err)) ||
        !trigram_effects(arena, &layer, top.items, top.count, effects, err))
        return false;
    add_tables(arena, &subject->model, request, &top, effects, out);
    add_notes(&subject->model, &background, complete, out);
    findings_bool(out, "skip_trigrams_complete", NULL, complete);
    return arena_ok(arena, err);
}
