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

bool read_criterion(const Model *model, CriterionOptions options, Criterion *criterion,
                    Error *err) {
    *criterion = (Criterion){options.versus ? CRITERION_LOGIT_DIFFERENCE : options.kind,
                             options.versus != NULL, 0};
    if (options.versus && options.kind == CRITERION_KL)
        return bad_input(err,
                         "--versus is for a logit difference, and --measure asks for kl; keep one");
    return !options.versus || model_find_output(model, options.versus, &criterion->rival, err) ||
           error_in(err, "--versus: ");
}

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
    Criterion criterion = trials->ablation.criterion;
    const Column columns[] = {{"name", "removed", SHOW_FIXED},
                              {.name = "loss"},
                              {"accuracy", NULL, SHOW_PERCENT},
                              {"change", NULL, SHOW_BAR},
                              {"change_error", NULL, SHOW_ERROR},
                              {"value", CRITERION_WORDS[criterion.kind],
                               criterion.kind == CRITERION_LOSS ? SHOW_HIDDEN : SHOW_FIXED},
                              {0}};
    size_t n_trials = (size_t)trials->ablation.n_trials;
    Finding *table = findings_table(out, "ablations", title, columns);
    double *losses = out->wants_tensors ? findings_tensor(out, "loss", 1, &n_trials)->values : NULL;
    for (size_t t = 0; t < n_trials; t++) {
        put_row(table, cell_text(trials->names[t]), cell_number(effects[t].loss),
                cell_number(effects[t].accuracy),
                cell_number(criterion_value(criterion, effects[t].change)),
                cell_number(effects[t].change_error),
                cell_number(criterion_value(criterion, effects[t].cost)));
        if (losses) losses[t] = effects[t].loss;
    }
}

static void find_cut_writers(const Model *model, const Ablation *ablation, bool *positions,
                             bool *others) {
    *positions = *others = false;
    for (size_t i = 0; i < (size_t)ablation->n_trials * edge_set_size(model); i++)
        *(i % (size_t)count_writers(model) == WRITER_POSITIONS ? positions : others) |=
            ablation->cuts[i];
}

static void report(const Subject *subject, const Trials *trials, const Effect *effects, bool each,
                   Findings *out) {
    static const char *const REPLACED_BY[] = {
        [ABLATE_MEAN] = "its mean at that position",
        [ABLATE_ZERO] = "zeros",
        [ABLATE_RESAMPLE] = "its value on another row",
    };
    static const char *const POSITIONS_BY[] = {
        [ABLATE_MEAN] = "A position is replaced by the mean of the positions.",
        [ABLATE_ZERO] =
            "A position's vector is replaced by zeros, and a rotation or a distance by that of 0.",
        [ABLATE_RESAMPLE] = "A position is replaced by one of the others, at random."};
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
    Criterion criterion = ablation->criterion;
    const char *intact = arena_format(out->arena, "intact %s", CRITERION_WORDS[criterion.kind]);
    findings_text(out, "measure", criterion.kind ? "change is in" : NULL,
                  CRITERION_NAMES[criterion.kind]);
    findings_number(out, "baseline_value",
                    criterion.kind == CRITERION_LOGIT_DIFFERENCE ? intact : NULL,
                    criterion_value(criterion, effects->baseline_cost), SHOW_FIXED);
    if (!each) {
        findings_number(out, "loss", "loss", effects->loss, SHOW_FIXED);
        findings_number(out, "change", "change", criterion_value(criterion, effects->change),
                        SHOW_SIGNED);
        findings_number(out, "change_error", NULL, effects->change_error, SHOW_ERROR);
        findings_number(out, "accuracy", "accuracy", effects->accuracy, SHOW_PERCENT);
    }
    report_table(trials, effects, each ? "Each removed in turn" : NULL, out);
    bool positions, others;
    find_cut_writers(&subject->model, ablation, &positions, &others);
    const char *patterns = ablation->hold ? "held" : "recomputed";
    if (others || !positions)
        findings_note(
            out, "What is removed is replaced by %s; attention patterns and norm scales are %s.",
            REPLACED_BY[ablation->with], patterns);
    if (positions)
        findings_note(out, "%s%s Patterns and norm scales are %s.", POSITIONS_BY[ablation->with],
                      ablation->with == ABLATE_ZERO
                          ? ""
                          : " For the logits and the last layer's queries, those are the scored "
                            "positions alone.",
                      patterns);
    if (ablation->with != ABLATE_ZERO && subject->data.n_rows == 1)
        findings_note(out, "Those come from %lld reference rows.",
                      (long long)subject->reference.n_rows);
}

static bool analyse(Arena *arena, const Subject *subject, const void *chosen, Findings *out,
                    Error *err) {
    const AblateOptions *options = chosen;
    Choice choice;
    Trials trials = {.ablation = {.with = options->with, .hold = options->hold}};
    if (!read_criterion(&subject->model, options->criterion, &trials.ablation.criterion, err) ||
        !choose(arena, &subject->model, options, &choice, err) ||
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
    if (options->by || options->contexts) out->main_table = options->by ? "breakdown" : "contexts";
    return (!options->by ||
            breakdown_report(subject, trials.ablation, trials.names, options->by, out, err)) &&
           (!options->contexts ||
            contexts_report(subject, &trials.ablation, trials.names, options->contexts, out, err));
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
    {"--by", "KIND", FLAG_CHOICE, offsetof(AblateOptions, by), .choices = GROUP_BY_NAMES,
     .help = "break the effect down"},
    {"--contexts", "N", FLAG_INT, offsetof(AblateOptions, contexts), .least = 0, .most = 1000,
     .help = "list the N predictions that are harmed most, and where the head looks there"},
    CRITERION_FLAGS(offsetof(AblateOptions, criterion)),
    {0},
};

const Command ABLATE_COMMAND = {
    .name = "ablate",
    .summary = "does a head, or an edge, matter?",
    .about = "Removes heads or cuts edges, and gives the change in loss with its paired standard "
             "error. With nothing named, it removes each head in turn.",
    .examples = "headlight-analyze ablate runs/induction\n"
                "headlight-analyze ablate runs/induction --heads L1H0,L1H1 --with resample\n"
                "headlight-analyze ablate runs/induction --heads L1H0 --by class --contexts 10\n"
                "headlight-analyze ablate runs/induction --edges L0H0:L1H0.k\n"
                "headlight-analyze ablate runs/induction --edges all --each --csv",
    .flags = FLAGS,
    .options_size = sizeof(AblateOptions),
    .data = DATA_REQUIRED,
    .analyse = analyse,
};
