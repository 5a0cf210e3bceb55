#include "analyze/command/options.h"

#include <limits.h>
#include <math.h>

#include "analyze/circuit/catalogue.h"
#include "analyze/circuit/trigram_findings.h"

enum {
    DEFAULT_TOP = 10,
    MOST_HEADS_DRAWN = 5,
    SEARCHED_ENTRIES = 1 << 23, /* per table, unless --shortlist says otherwise */
    LEAST_SHORTLIST = 64,
    SEARCHED_IN_PAIRS = 1 << 26, /* entries of all composed tables together */
    LEAST_PAIRS = 8,
    MAX_MAP_ENTRIES = 1 << 21,   /* in all heat maps together */
    MAX_SAVED_ENTRIES = 1 << 26, /* in one saved table: 8192 tokens squared */
};

static const char NARROW[] = "narrow the tables with --sources, --destinations and --outputs, "
                             "as in --sources 0-99";

static bool choose_tokens(Tables *tables, const Model *model, const CircuitsOptions *options,
                          Error *err) {
    TokenAxis *axes = tables->axes;
    axes[SOURCE] =
        (TokenAxis){.name = "source", .size = model->spec.d_vocab, .names = model->token_names};
    axes[DESTINATION] = axes[SOURCE];
    axes[DESTINATION].name = "destination";
    axes[OUTPUT] = (TokenAxis){
        .name = "output", .size = model->spec.d_vocab_out, .names = model->output_names};
    return axis_choose(tables->arena, &axes[SOURCE], options->sources, err) &&
           axis_choose(tables->arena, &axes[DESTINATION], options->destinations, err) &&
           axis_choose(tables->arena, &axes[OUTPUT], options->outputs, err);
}

/* With no choice of heads, each layer that has several. */
static StringList choose_sums(Arena *arena, const ModelSpec *spec, const CircuitsOptions *options) {
    if (options->sums.count || options->heads || spec->n_heads == 1) return options->sums;
    const char **layers = arena_new(arena, const char *, (size_t)spec->n_layers);
    for (int l = 0; layers && l < spec->n_layers; l++) layers[l] = arena_format(arena, "L%d", l);
    return (StringList){layers, (size_t)spec->n_layers};
}

static double count_pairs(const Model *model, const bool *chosen) {
    double count = 0;
    for (int h = 0; h < model->total_heads; h++)
        if (chosen[h]) count += model->heads[h].layer * model->spec.n_heads;
    return count;
}

/* Decides how much to search and draw, and refuses a --save that cannot be met. */
static bool plan(Tables *tables, const Model *model, const CircuitsOptions *options,
                 const bool *chosen, Error *err) {
    const ModelSpec *spec = &model->spec;
    double usual =
        fmax((double)SEARCHED_ENTRIES / fmax(spec->d_vocab, spec->d_vocab_out), LEAST_SHORTLIST);
    tables->shortlist = (int)fmin(options->shortlist ? options->shortlist : usual, spec->d_vocab);
    tables->n_top = options->top ? options->top : DEFAULT_TOP;
    double n_pairs = count_pairs(model, chosen), n_heads = 0;
    double affordable =
        fmax((double)SEARCHED_IN_PAIRS / ((double)tables->shortlist * spec->d_vocab), LEAST_PAIRS);
    bool all_pairs = options->heads || options->draw.count || tables->out->wants_tensors;
    tables->most_pairs = (int)fmin(n_pairs, all_pairs ? INT_MAX / 2 : affordable);

    for (int h = 0; h < model->total_heads; h++) n_heads += chosen[h];
    double sources = tables->axes[SOURCE].count, destinations = tables->axes[DESTINATION].count;
    double outputs = tables->axes[OUTPUT].count, side = fmax(fmax(sources, destinations), outputs);
    double largest = fmax(destinations * sources, fmax(sources, destinations) * outputs);
    double total = largest * (2 * (n_heads + n_pairs) + spec->n_layers + 1);
    tables->wants_maps =
        side <= (double)MAX_MAP_SIDE && (total <= (double)MAX_MAP_ENTRIES || options->draw.count);
    if (options->draw.count && !tables->wants_maps)
        return bad_input(err, "--draw takes at most %d tokens a side; %s", MAX_MAP_SIDE, NARROW);
    if (!tables->out->wants_tensors) return true;
    if (largest > (double)MAX_SAVED_ENTRIES)
        return bad_input(err, "--save would write token tables of up to %s each; %s",
                         phrase_bytes(largest * sizeof(double)).text, NARROW);
    double by_position = spec->n_ctx * (spec->n_ctx + sources + destinations + outputs);
    total += n_heads * (by_position + 2.0 * spec->d_model * spec->d_model);
    return findings_can_keep((size_t)fmin(total, 0x1p62), err);
}

/* The folded W_E and W_U, and each token's keys and values in the first layer. */
static bool check_fits(const Subject *subject, Error *err) {
    const ModelSpec *spec = &subject->model.spec;
    double copies =
        spec_centres(spec) ? spec->d_model * ((double)spec->d_vocab + spec->d_vocab_out) : 0;
    double numbers =
        copies + (spec->n_layers > 0) * 2.0 * spec->n_heads * spec->d_head * spec->d_vocab;
    return subject_fits(subject, (size_t)numbers * sizeof(double), "this analysis", err);
}

static bool draw(Findings *out, const char *name, Error *err) {
    if (!findings_ok(out, err)) return false;
    const Finding *found = findings_find(out, FINDING_HEAT_MAP, name);
    if (found) {
        const char *title = arena_format(out->arena, "%s, each row centred", name);
        findings_heat_map(out, NULL, title, &found->map);
        return true;
    }
    Nearest nearest = {.word = name};
    for (found = out->first; found; found = found->next)
        if (found->kind == FINDING_HEAT_MAP) nearest_offer(&nearest, found->name);
    return bad_input(err,
                     "--draw: there is no table %s (names are like direct, L0H1.qk, L0H1.ov, "
                     "L0H1.positions and 'L0H1>L1H0.qk')%s",
                     name, nearest_hint(&nearest).text);
}

static void draw_on_terminal(Findings *out, const char *name) {
    const Finding *found = findings_find(out, FINDING_HEAT_MAP, name);
    if (!found) return;
    findings_heat_map(out, NULL, name, &found->map);
    out->last->terminal_only = true;
}

/* Each head's largest QK table, and what the last layer moves; or else the direct path. */
static void draw_overview(const Catalogue *c, Findings *out) {
    for (const HeadCircuits *h = c->heads; h < c->heads + c->n_heads; h++) {
        bool by_position = h->positions.spread > h->qk.survey.spread;
        double size = fmax(h->positions.spread, h->qk.survey.spread);
        const char *name =
            arena_format(out->arena, by_position ? "%s.positions" : "%s.qk", h->head->name);
        for (const PairCircuits *p = c->pairs; p < c->pairs + c->n_pairs; p++) {
            if (p->reader != h || !(p->qk.survey.spread > size)) continue;
            size = p->qk.survey.spread;
            name = arena_format(out->arena, "%s>%s.qk", p->writer->name, h->head->name);
        }
        draw_on_terminal(out, name);
    }
    const char *last = c->n_groups  ? c->groups[c->n_groups - 1].name
                       : c->n_heads ? c->heads[c->n_heads - 1].head->name
                                    : NULL;
    draw_on_terminal(out, last ? arena_format(out->arena, "%s.ov", last) : "direct");
}

static bool add_extras(const Tables *tables, const CircuitsOptions *options, double n_pairs,
                       Error *err) {
    Findings *out = tables->out;
    findings_bool(out, "raw", NULL, options->raw);
    findings_integer(out, "shortlist", NULL, tables->shortlist);
    if (tables->shortlist < fmax(tables->axes[SOURCE].count, tables->axes[DESTINATION].count))
        findings_note(out,
                      "Top entries and diagonals are from each table's %d rows of largest norm; "
                      "--shortlist searches more.",
                      tables->shortlist);
    findings_bool(out, "composed_complete", NULL, tables->most_pairs == n_pairs);
    if (tables->most_pairs < n_pairs)
        findings_note(out,
                      "Only the %d largest of %.0f composed tables were examined; --heads examines "
                      "all those of the heads that it names.",
                      tables->most_pairs, n_pairs);
    if (options->raw && tables->folded.model->spec.normalization != NORM_NONE)
        findings_note(out, "These tables are raw: they leave out the norms' gains and centring.");
    if (options->top) findings_copy(out, NULL, "Each table's top entries", tables->entries);
    for (size_t i = 0; i < options->draw.count; i++)
        if (!draw(out, options->draw.items[i], err)) return false;
    return true;
}

/* Probabilities are the model's whatever --raw says, so they always come from folded weights. */
static bool add_trigrams(const Tables *tables, const Subject *subject,
                         const CircuitsOptions *options, Error *err) {
    if (subject->model.spec.n_layers == 0)
        return !options->trigrams.count ||
               bad_input(err, "--trigram needs a model with a layer, and this one has none");
    if (subject->model.spec.n_ctx == 1)
        return !options->trigrams.count ||
               bad_input(err, "--trigram needs two positions, and this model's n_ctx is 1");
    for (int h = 0; h < subject->model.spec.n_heads; h++) {
        if (!subject->model.heads[h].clamp.pattern) continue;
        const char *reason = arena_format(tables->arena,
                                          "they are predicted from the first layer's queries and "
                                          "keys, and model.clamp gives %s its pattern",
                                          subject->model.heads[h].name);
        findings_note(tables->out, "There are no skip-trigrams: %s.", reason);
        return !options->trigrams.count ||
               bad_input(err, "--trigram has no skip-trigrams to report: %s", reason);
    }
    if (!mask_is_causal(subject->model.masks[0])) {
        static const char WHY[] = "they take a destination to see just the earlier tokens, and the "
                                  "first layer's model.mask is not causal";
        findings_note(tables->out, "There are no skip-trigrams: %s.", WHY);
        return !options->trigrams.count ||
               bad_input(err, "--trigram has no skip-trigrams to report: %s", WHY);
    }
    TrigramRequest request = {tables->axes, tables->shortlist, tables->n_top, options->trigrams,
                              options->by_change};
    Folded folded = tables->folded;
    return (!options->raw || fold_model(tables->arena, &subject->model, false, &folded, err)) &&
           add_skip_trigrams(tables->arena, subject, &folded, &request, tables->out, err);
}

static bool analyse(Arena *arena, const Subject *subject, const void *given, Findings *out,
                    Error *err) {
    const CircuitsOptions *options = given;
    const Model *model = &subject->model;
    Tables tables = {.arena = arena,
                     .only_maps = options->only_maps,
                     .out = out,
                     .pool = subject->pool,
                     .watcher = subject->watcher};
    Catalogue catalogue;
    bool *chosen = arena_new(arena, bool, (size_t)model->total_heads);
    StringList sums = choose_sums(arena, &model->spec, options);
    bool ok =
        arena_ok(arena, err) && model_choose_heads(model, options->heads, chosen, err) &&
        choose_tokens(&tables, model, options, err) && plan(&tables, model, options, chosen, err) &&
        check_fits(subject, err) && fold_model(arena, model, options->raw, &tables.folded, err) &&
        tables_prepare(&tables, err) && catalogue_examine(&tables, chosen, sums, &catalogue, err);
    findings_bool(out, "_has_maps", NULL, tables.wants_maps);
    if (options->only_maps) return ok;
    if (ok) catalogue_describe(&catalogue, &tables);
    if (ok && !options->draw.count && catalogue.n_heads <= MOST_HEADS_DRAWN)
        draw_overview(&catalogue, out);
    ok = ok && add_extras(&tables, options, count_pairs(model, chosen), err) &&
         add_trigrams(&tables, subject, options, err) &&
         catalogue_conclude(&catalogue, &tables, subject, err);
    out->main_table = model->total_heads ? "heads" : "entries";
    if (options->trigrams.count) out->main_table = "skip_trigram_heads";
    return ok;
}

#define FIELD(name) offsetof(CircuitsOptions, name)

static const Flag FLAGS[] = {
    {"--heads", "LIST", FLAG_TEXT, FIELD(heads), .help = "only these heads, as in L0H1,L1"},
    {"--sum", "LIST", FLAG_TEXTS, FIELD(sums),
     .help = "sum OV over these heads (default: each layer); may be repeated"},
    {"--sources", "LIST", FLAG_TEXT, FIELD(sources),
     .help = "only these source tokens: names, ids or ranges, as in a,7,10-19"},
    {"--destinations", "LIST", FLAG_TEXT, FIELD(destinations), .help = "only these destinations"},
    {"--outputs", "LIST", FLAG_TEXT, FIELD(outputs), .help = "only these outputs"},
    {"--trigram", "S,D,O", FLAG_TEXTS, FIELD(trigrams),
     .help = "report this skip-trigram, head by head, instead of the strongest; may be repeated"},
    {"--by-change", NULL, FLAG_SWITCH, FIELD(by_change),
     .help = "rank skip-trigrams by their effect alone, even those that never occur"},
    {"--draw", "TABLE", FLAG_TEXTS, FIELD(draw),
     .help = "draw a table, such as L1H0.ov or L0H0.positions; may be repeated"},
    {"--top", "N", FLAG_INT, FIELD(top), .least = 1, .most = 100000,
     .help = "list N entries of each table, and N skip-trigrams"},
    {"--shortlist", "N", FLAG_INT, FIELD(shortlist), .least = 1, .most = MAX_VOCAB,
     .help = "search N rows of each table (default: all, up to 2,896 tokens)"},
    {"--raw", NULL, FLAG_SWITCH, FIELD(raw), .help = "do not fold the norms into the weights"},
    {0},
};

const Command CIRCUITS_COMMAND = {
    .name = "circuits",
    .summary = "where does each head look, and what does it move?",
    .about = "Multiplies out each head's QK and OV circuits into tables over tokens and positions, "
             "and reports their top entries, spectra and copying scores; a later head's tables "
             "composed with each earlier head; the direct path's bigrams; and the first layer's "
             "skip-trigrams. Data is used to count the skip-trigrams, and to check whether a head "
             "looks where its position table peaks.",
    .examples = "headlight-analyze circuits runs/induction\n"
                "headlight-analyze circuits runs/induction --draw 'L0H0>L1H0.qk'\n"
                "headlight-analyze circuits runs/skip_trigram --trigram src0,dst0,out0\n"
                "headlight-analyze circuits runs/induction --save circuits.safetensors",
    .flags = FLAGS,
    .options_size = sizeof(CircuitsOptions),
    .data = DATA_OPTIONAL,
    .save_less = NARROW,
    .analyse = analyse,
};
