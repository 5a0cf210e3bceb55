#include "analyze/command/options.h"

#include <strings.h>

#include "common/base/words.h"

enum { LONGEST_LIST_SHOWN = 80 };

/* What the flags name. */
typedef struct {
    bool *writers; /* [count_writers] */
    bool *edges;   /* a set of edges */
    bool each;
} Choice;

typedef struct {
    const char **names; /* [ablation.n_trials] */
    Ablation ablation;
} Trials;

static bool choose_writers(const Model *model, const char *list, bool *writers, bool *heads,
                           Error *err) {
    if (count_words(list) == 0) return model_choose_heads(model, list, heads, err);
    for (Phrase word; next_word(&list, &word);) {
        if (strcasecmp(word.text, "tokens") == 0) {
            writers[WRITER_TOKENS] = true;
        } else if (strcasecmp(word.text, "positions") == 0) {
            if (!spec_has_positions(&model->spec))
                return bad_input(err, "this model has no positions to remove");
            writers[WRITER_POSITIONS] = true;
        } else {
            if (!model_choose_heads(model, word.text, heads, err)) return false;
            for (int h = 0; h < model->total_heads; h++) writers[WRITER_HEADS + h] |= heads[h];
        }
    }
    return true;
}

static bool choose(Arena *arena, const Model *model, const AblateOptions *options, Choice *choice,
                   Error *err) {
    bool named = options->heads || options->keep || options->edges || options->keep_edges;
    *choice = (Choice){.writers = arena_new(arena, bool, (size_t)count_writers(model)),
                       .edges = ablation_new_cuts(arena, model, 1, err),
                       .each = options->each || !named};
    bool *heads = arena_new(arena, bool, (size_t)model->total_heads);
    if (!choice->edges || !arena_ok(arena, err)) return false;
    if (options->heads && options->keep)
        return bad_input(err, "--heads names the heads to remove and --keep the others; pass one");
    if (options->heads && !choose_writers(model, options->heads, choice->writers, heads, err))
        return error_in(err, "--heads: ");
    if (options->keep && !model_choose_heads(model, options->keep, heads, err))
        return error_in(err, "--keep: ");
    for (int h = 0; (options->keep || !named) && h < model->total_heads; h++)
        choice->writers[WRITER_HEADS + h] = !heads[h];
    if (options->edges && options->keep_edges)
        return bad_input(err,
                         "--edges names the edges to cut and --keep-edges the others; pass one");
    const char *edges = options->edges ? options->edges : options->keep_edges;
    if (edges && !edge_set_parse(model, edges, choice->edges, err)) return false;
    if (options->keep_edges) edge_set_invert(model, choice->edges);
    return true;
}

/* Adds a name to the last trial; with `each`, it starts a new one. Returns that trial's cut. */
static bool *extend_trial(const Model *model, const Choice *choice, Trials *trials, Text *name,
                          const char *part) {
    int *n_trials = &trials->ablation.n_trials;
    if (choice->each) {
        ++*n_trials;
        *name = text_new(name->arena);
    }
    text_printf(name, "%s%s", name->size ? "," : "", part);
    trials->names[*n_trials - 1] = text_string(name);
    return (bool *)trials->ablation.cuts + (size_t)(*n_trials - 1) * edge_set_size(model);
}

static bool list_trials(Arena *arena, const Model *model, const Choice *choice, Trials *trials,
                        Error *err) {
    int n_edges, most = 1;
    const Edge *edges = graph_edges(arena, model, &n_edges);
    for (int w = 0; choice->each && w < count_writers(model); w++) most += choice->writers[w];
    for (int e = 0; choice->each && e < n_edges; e++)
        most += choice->edges[edge_place(model, edges[e])];
    trials->names = arena_new(arena, const char *, (size_t)most);
    trials->ablation.cuts = ablation_new_cuts(arena, model, most, err);
    if (!trials->ablation.cuts) return false;

    trials->ablation.n_trials = !choice->each;
    trials->names[0] = "nothing";
    Text name = text_new(arena);
    for (int w = 0; w < count_writers(model); w++)
        if (choice->writers[w])
            edge_set_add_writer(
                model, extend_trial(model, choice, trials, &name, writer_name(model, w)), w);
    for (int e = 0; e < n_edges; e++) {
        size_t place = edge_place(model, edges[e]);
        if (choice->edges[place])
            extend_trial(model, choice, trials, &name, edge_name(model, edges[e]).text)[place] =
                true;
    }
    return arena_ok(arena, err);
}

static void report_table(const Trials *trials, const Effect *effects, const char *title,
                         Findings *out) {
    static const Column COLUMNS[] = {
        {"name", "removed", SHOW_FIXED},    {.name = "loss"},
        {"accuracy", NULL, SHOW_PERCENT},   {"change", NULL, SHOW_BAR},
        {"change_error", NULL, SHOW_ERROR}, {0},
    };
    size_t n_trials = (size_t)trials->ablation.n_trials;
    Finding *table = findings_table(out, "ablations", title, COLUMNS);
    double *losses = out->wants_tensors ? findings_tensor(out, "loss", 1, &n_trials)->values : NULL;
    for (size_t t = 0; t < n_trials; t++) {
        put_row(table, cell_text(trials->names[t]), cell_number(effects[t].loss),
                cell_number(effects[t].accuracy), cell_number(effects[t].change),
                cell_number(effects[t].change_error));
        if (losses) losses[t] = effects[t].loss;
    }
}

static void report(const Subject *subject, const Trials *trials, const Effect *effects, bool each,
                   Findings *out) {
    static const char *const REPLACED_BY[] = {
        [ABLATE_MEAN] = "its mean at that position",
        [ABLATE_ZERO] = "zeros",
        [ABLATE_RESAMPLE] = "its value on another row",
    };
    const Ablation *ablation = &trials->ablation;
    findings_text(out, "with", NULL, ABLATE_WITH_NAMES[ablation->with]);
    findings_bool(out, "hold", NULL, ablation->hold);
    if (!each) {
        const char *name = trials->names[0];
        findings_text(out, "removed", NULL, name);
        findings_text(out, NULL, "removed",
                      strlen(name) <= LONGEST_LIST_SHOWN
                          ? name
                          : arena_format(out->arena, "%d heads or edges", count_words(name)));
    }
    findings_number(out, "baseline_loss", "intact loss", effects->baseline_loss, SHOW_FIXED);
    if (!each) {
        findings_number(out, "loss", "loss", effects->loss, SHOW_FIXED);
        findings_number(out, "change", "change", effects->change, SHOW_SIGNED);
        findings_number(out, "change_error", NULL, effects->change_error, SHOW_ERROR);
        findings_number(out, "accuracy", "accuracy", effects->accuracy, SHOW_PERCENT);
    }
    report_table(trials, effects, each ? "Each removed in turn" : NULL, out);
    findings_note(out,
                  "What is removed is replaced by %s; attention patterns and norm scales are %s.",
                  REPLACED_BY[ablation->with], ablation->hold ? "held" : "recomputed");
    if (ablation->with != ABLATE_ZERO && subject->data.n_rows == 1)
        findings_note(out, "Those come from %lld reference rows.",
                      (long long)subject->reference.n_rows);
}

static bool analyse(Arena *arena, const Subject *subject, const void *chosen, Findings *out,
                    Error *err) {
    const AblateOptions *options = chosen;
    Choice choice;
    Trials trials = {.ablation = {.with = options->with, .hold = options->hold}};
    if (!choose(arena, &subject->model, options, &choice, err) ||
        !list_trials(arena, &subject->model, &choice, &trials, err))
        return false;
    if (trials.ablation.n_trials == 0)
        return bad_input(err,
                         "there is no head to remove; --heads also takes tokens and positions");
    trials.ablation.means_in_turn = !choice.each && !options->edges && !options->keep_edges;
    Effect *effects = arena_new(arena, Effect, (size_t)trials.ablation.n_trials);
    if (!arena_ok(arena, err) || !ablation_measure(subject, &trials.ablation, effects, err))
        return false;
    report(subject, &trials, effects, choice.each, out);
    return true;
}

static const Flag FLAGS[] = {
    {"--heads", "LIST", FLAG_TEXT, offsetof(AblateOptions, heads),
     .help = "remove these together: L0H1, a layer such as L1, all, tokens, positions"},
    {"--keep", "LIST", FLAG_TEXT, offsetof(AblateOptions, keep),
     .help = "remove all heads but these"},
    {"--edges", "LIST", FLAG_TEXT, offsetof(AblateOptions, edges),
     .help = "cut these edges, as in L0H1:L1H0.k,L1H0:logits; or all"},
    {"--keep-edges", "LIST", FLAG_TEXT, offsetof(AblateOptions, keep_edges),
     .help = "cut all edges but these"},
    {"--each", NULL, FLAG_SWITCH, offsetof(AblateOptions, each),
     .help = "remove them one at a time"},
    {"--with", "KIND", FLAG_CHOICE, offsetof(AblateOptions, with), .choices = ABLATE_WITH_NAMES,
     .help = "what takes their place: mean (the default), zero or resample"},
    {"--hold", NULL, FLAG_SWITCH, offsetof(AblateOptions, hold),
     .help = "hold attention patterns and norm scales at their intact values"},
    {0},
};

const Command ABLATE_COMMAND = {
    .name = "ablate",
    .summary = "does a head, or an edge, matter?",
    .about = "Removes heads or cuts edges, and gives the change in loss with its paired standard "
             "error. With nothing named, it removes each head in turn.",
    .examples = "headlight-analyze ablate runs/induction\n"
                "headlight-analyze ablate runs/induction --heads L1H0,L1H1 --with resample\n"
                "headlight-analyze ablate runs/induction --edges L0H0:L1H0.k\n"
                "headlight-analyze ablate runs/induction --edges all --each --csv",
    .flags = FLAGS,
    .options_size = sizeof(AblateOptions),
    .data = DATA_REQUIRED,
    .analyse = analyse,
};
