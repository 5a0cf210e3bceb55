#include "analyze/circuit/trigram_findings.h"

#include <inttypes.h>
#include <math.h>

#include "analyze/circuit/trigram_check.h"
#include "common/base/words.h"

enum { EXAMPLE_TOKENS = 5, NAMED_TRIGRAMS = 4 };

static const Column TRIGRAM_COLUMNS[] = {
    {"trigram", NULL, SHOW_HIDDEN},
    {"_trigram", "trigram", SHOW_FIXED},
    {"source", NULL, SHOW_HIDDEN},
    {"destination", NULL, SHOW_HIDDEN},
    {"output", NULL, SHOW_HIDDEN},
    {"probability_without", NULL, SHOW_HIDDEN},
    {"probability_with", "p with", SHOW_FIXED},
    {"change", NULL, SHOW_SIGNED},
    {"heads", "carried by", SHOW_FIXED},
    {"observed_change", "observed", SHOW_SIGNED},
    {"observed_change_error", NULL, SHOW_HIDDEN},
    {"count", NULL, SHOW_FIXED},
    {"pair_count", "of", SHOW_FIXED},
    {"example_row", NULL, SHOW_HIDDEN},
    {"example_source", NULL, SHOW_HIDDEN},
    {"example_destination", NULL, SHOW_HIDDEN},
    {"_example", "as in row", SHOW_FIXED},
    {0},
};

static const Column HEAD_COLUMNS[] = {
    {"trigram", NULL, SHOW_HIDDEN},
    {"_trigram", "trigram", SHOW_FIXED},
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

static const char *trigram_shown(Arena *arena, const TokenAxis *axes, const Ranked *trigram) {
    const char *names[TRIGRAM_PARTS];
    for (int part = 0; part < TRIGRAM_PARTS; part++)
        names[part] = axis_shown(arena, &axes[part], trigram->at[part]);
    return arena_format(arena, "%s ... %s -> %s", names[0], names[1], names[2]);
}

static void put_trigram(Arena *arena, Finding *table, const TokenAxis *axes,
                        const Ranked *trigram) {
    const char *labels[TRIGRAM_PARTS];
    for (int part = 0; part < TRIGRAM_PARTS; part++)
        labels[part] = axis_label(arena, &axes[part], trigram->at[part]);
    put_cells(table,
              cell_text(arena_format(arena, "%s ... %s -> %s", labels[0], labels[1], labels[2])),
              cell_text(trigram_shown(arena, axes, trigram)));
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

/* What the tables are made from. */
typedef struct {
    const Subject *subject;
    const TrigramRequest *request;
    Background background;
    Occurrences counted; /* of no positions, if there is no data with targets */
    Row row;             /* scratch, if there is */
    TrigramSearch search;
    TrigramEffect *effects; /* [search.top.count] */
    int n_listed;           /* the first of them */
    Estimate *observed;     /* [n_listed], or NULL without data */
} Trigrams;

/* "12: a b c -> d": the row, and its tokens from the source on, less the middle of a long gap. */
static const char *example_shown(Arena *arena, const Trigrams *all, int64_t row, int source,
                                 int destination) {
    const int32_t *tokens = all->row.sequence.tokens;
    Text text = text_new(arena);
    text_printf(&text, "%" PRId64 ":", row);
    for (int i = source; i <= destination; i++) {
        if (destination - source >= EXAMPLE_TOKENS && i == source + 2) {
            text_puts(&text, " ...");
            i = destination - 1;
        }
        text_printf(&text, " %s", axis_shown(arena, &all->request->axes[SOURCE], tokens[i]));
    }
    return text_string(&text);
}

/* Ends the row with the trigram's counts and first example.
 */
static void put_occurrences(Finding *table, Trigrams *all, const int *at) {
    const Cell none = cell_text(NULL);
    if (all->counted.positions == 0) {
        put_row(table, none, none, none, none, none, none);
        return;
    }
    const Occurrence *found =
        occurrences_of(&all->counted, at[SOURCE], at[DESTINATION], at[OUTPUT]);
    put_cells(
        table, cell_integer(found->count),
        cell_integer(occurrences_of(&all->counted, at[SOURCE], at[DESTINATION], ANY_TOKEN)->count));
    if (found->count == 0) {
        put_row(table, none, none, none, none);
        return;
    }
    int source = 0, destination = 0;
    int64_t row = all->subject->data.first + found->first_row;
    data_row(&all->subject->data, found->first_row, &all->row);
    occurrence_locate(found, &all->row.sequence, &source, &destination);
    put_row(table, cell_integer(row), cell_integer(source), cell_integer(destination),
            cell_text(example_shown(table->arena, all, row, source, destination)));
}

static void add_tables(Arena *arena, Trigrams *all, Findings *out) {
    const Model *model = &all->subject->model;
    const TrigramSearch *search = &all->search;
    bool given = all->request->given.count > 0;
    const char *which = given                 ? "asked for"
                        : search->occurrences ? "by count times change"
                                              : "by change";
    const char *title = arena_format(
        arena, "The first layer's skip-trigrams (source ... destination -> output), %s", which);
    Finding *table =
        findings_table(out, "skip_trigrams", all->n_listed ? title : NULL, TRIGRAM_COLUMNS);
    Finding *heads =
        findings_table(out, "skip_trigram_heads", given ? "Each head's part" : NULL, HEAD_COLUMNS);
    Finding *listed = findings_list(out, "_carriers", "rank head");
    table->text_rows = (size_t)all->n_listed;
    for (int i = 0; i < search->top.count; i++) {
        const Ranked *trigram = &search->top.items[i];
        const TrigramEffect *effect = &all->effects[i];
        double change = effect->with - effect->without;
        put_trigram(arena, table, search->axes, trigram);
        put_cells(table, cell_number(effect->without), cell_number(effect->with),
                  cell_number(change), cell_text(carriers(listed, model, effect, i)));
        bool checked = all->observed && i < all->n_listed;
        put_cells(table, cell_number(checked ? all->observed[i].mean : NAN),
                  cell_number(checked ? all->observed[i].error : NAN));
        put_occurrences(table, all, trigram->at);
        for (int h = 0; h < model->spec.n_heads; h++) {
            const TrigramHead *part = &effect->heads[h];
            put_trigram(arena, heads, search->axes, trigram);
            put_row(heads, cell_text(model->heads[h].name), cell_number(part->attention),
                    cell_number(part->ov), cell_number(part->attention * part->ov),
                    cell_number(part->logit_change));
        }
    }
}

static void tell_none(const TrigramSearch *search, Findings *out) {
    const char *nearest = "";
    if (search->strongest.value >= 0.0005)
        nearest = arena_format(out->arena, "; the nearest is %s, at %.3f",
                               trigram_shown(out->arena, search->axes, &search->strongest),
                               search->strongest.value);
    findings_say(
        out,
        "Of the first layer's skip-trigrams that %s, none raises a probability by %g in an "
        "average context%s.",
        !search->occurrences ? "were searched"
        : search->complete   ? "occur in this data"
                             : "were searched and occur in this data",
        NOTABLE_CHANGE, nearest);
}

static void add_notes(const Trigrams *all, Findings *out) {
    const ModelSpec *spec = &all->subject->model.spec;
    const TrigramSearch *search = &all->search;
    bool shown = all->n_listed > 0;
    if (!shown) tell_none(search, out);
    if (shown)
        findings_note(out,
                      "p is the output's probability%s with one source among %s, all at the mean "
                      "position%s, and change is from none.",
                      spec->n_layers > 1 ? " by the first layer alone," : "",
                      all->background.from_data ? "the data's average counts of tokens"
                                                : "equal counts of every token",
                      spec->smeared_keys ? " and after an average token" : "");
    if (all->observed)
        findings_note(
            out, "Observed is the whole model's probability at the destinations in the data that "
                 "follow the source, less that at the others. Of the former, count have the output "
                 "as their target.");
    if (all->counted.positions > 0 && all->counted.n_rows < all->subject->data.n_rows)
        findings_note(out, "Skip-trigrams were counted in the data's first %d rows alone.",
                      all->counted.n_rows);
    if (search->strongest_unseen.value >= search->strongest.value + NOTABLE_CHANGE)
        findings_note(out,
                      "The largest change found, %+.3f, is of %s, which was not seen in the data; "
                      "--by-change lists such trigrams too.",
                      search->strongest_unseen.value,
                      trigram_shown(out->arena, search->axes, &search->strongest_unseen));
    if (!search->complete)
        findings_note(out,
                      "Skip-trigrams were searched on a shortlist of pairs. For a full search, "
                      "narrow it with --sources or --destinations.");
}

/* Of those that were to raise a probability, the ones that clearly do not on the data. */
static void tell_refuted(const Trigrams *all, Findings *out) {
    Text names = text_new(out->arena);
    int count = 0;
    for (int i = 0; all->observed && i < all->n_listed; i++) {
        if (all->effects[i].with - all->effects[i].without < NOTABLE_CHANGE ||
            judge_above(all->observed[i], NOTABLE_CHANGE).evidence != EVIDENCE_NO)
            continue;
        if (count++ < NAMED_TRIGRAMS)
            text_printf(&names, "%s%s", names.size ? "; " : "",
                        trigram_shown(out->arena, all->search.axes, &all->search.top.items[i]));
    }
    if (count > NAMED_TRIGRAMS) text_printf(&names, "; and %d more", count - NAMED_TRIGRAMS);
    if (count)
        findings_say(out,
                     "The data does not bear out these skip-trigrams, whose observed change is "
                     "under %g: %s.",
                     NOTABLE_CHANGE, text_string(&names));
}

static bool is_listed(const Trigrams *all, int rank) {
    const int *at = all->search.top.items[rank].at;
    const Occurrences *counted = all->search.occurrences;
    return all->request->given.count ||
           (all->effects[rank].with - all->effects[rank].without >= NOTABLE_CHANGE &&
            (!counted || occurrences_of(counted, at[SOURCE], at[DESTINATION], at[OUTPUT])->count));
}

static bool measure(Arena *arena, const Folded *folded, Trigrams *all, Error *err) {
    const Data *data = &all->subject->data;
    FirstLayer layer;
    if (!background_measure(arena, all->subject, &all->background, err) ||
        !first_layer_create(arena, all->subject->pool, folded, &all->background, &layer, err))
        return false;
    if (all->background.from_data) {
        all->row = data_new_row(arena, data, false);
        if (!occurrences_count(arena, data, folded->model->spec.d_vocab, &all->counted, err))
            return false;
    }
    if (all->counted.positions > 0 && !all->request->by_change)
        all->search.occurrences = &all->counted;
    const Ranking *top = &all->search.top;
    if ((!all->request->given.count && !trigrams_rank(&layer, &all->search, err)) ||
        !trigram_effects(arena, &layer, top->items, top->count, all->effects, err))
        return false;
    while (all->n_listed < top->count && is_listed(all, all->n_listed)) all->n_listed++;
    if (all->n_listed == 0 || all->counted.positions == 0) return true;
    all->observed = arena_new(arena, Estimate, (size_t)all->n_listed);
    return arena_ok(arena, err) &&
           trigrams_check(all->subject, top->items, all->n_listed, all->observed, err);
}

bool add_skip_trigrams(Arena *arena, const Subject *subject, const Folded *folded,
                       const TrigramRequest *request, Findings *out, Error *err) {
    int n_given = (int)request->given.count;
    Trigrams all = {
        .subject = subject,
        .request = request,
        .search = {.axes = request->axes, .shortlist = request->shortlist, .complete = true}};
    Ranking *top = &all.search.top;
    *top = ranking_new(arena, n_given ? n_given : request->n_top);
    all.effects = arena_new(arena, TrigramEffect, (size_t)top->wanted);
    if (!arena_ok(arena, err)) return false;
    for (; top->count < n_given; top->count++)
        if (!parse_trigram(request->axes, request->given.items[top->count], &top->items[top->count],
                           err))
            return false;
    if (!measure(arena, folded, &all, err)) return false;
    add_tables(arena, &all, out);
    add_notes(&all, out);
    tell_refuted(&all, out);
    findings_bool(out, "skip_trigrams_complete", NULL, all.search.complete);
    findings_text(out, "skip_trigrams_ranked_by", NULL,
                  n_given                  ? NULL
                  : all.search.occurrences ? "count * change"
                                           : "change");
    return arena_ok(arena, err);
}
