#include "analyze/command/options.h"

#include <math.h>

#include "analyze/circuit/each_position.h"
#include "analyze/circuit/path_sums.h"
#include "analyze/data/focus.h"
#include "analyze/linalg/ranking.h"
#include "analyze/measure/ablation.h"

enum { TERMS_SHOWN = 20, SOURCES_SHOWN = 8, SOURCES_LISTED = 10000 };

static void put_share_columns(Finding *table) {
    put_column(table, "logit", "right logit", SHOW_BAR);
    put_column(table, "logit_error", NULL, SHOW_HIDDEN);
    put_column(table, "raw_logit", NULL, SHOW_HIDDEN);
    put_column(table, "loss_without", NULL, SHOW_HIDDEN);
    put_column(table, "change", "extra loss without", SHOW_SIGNED);
    put_column(table, "change_error", NULL, SHOW_ERROR);
}

static void put_share(Finding *table, const Share *share, const Tally *loss) {
    put_cells(table, cell_number(tally_mean(&share->logit)),
              cell_number(tally_error(&share->logit)), cell_number(tally_mean(&share->raw_logit)),
              cell_number(tally_mean(loss) + tally_mean(&share->change)),
              cell_number(tally_mean(&share->change)), cell_number(tally_error(&share->change)));
}

/* A few terms are listed by order, with bias last; many, by how much they matter. */
static void report_terms(const Routes *routes, const PathSums *sums, Findings *out) {
    size_t n_terms = (size_t)routes->n_terms;
    Ranked *ranked = arena_new(out->arena, Ranked, n_terms);
    if (!ranked) return;
    for (size_t t = 0; t < n_terms; t++) {
        double place = t + 1 < n_terms ? routes->terms[t].order : MAX_LAYERS + 1;
        ranked[t] =
            (Ranked){n_terms > TERMS_SHOWN ? fabs(sums->terms[t].change.sum) : -place, {(int)t}};
    }
    sort_ranked(ranked, n_terms);
    Finding *table =
        findings_table(out, "paths", "What each path adds, with attention held fixed", NULL);
    table->text_rows = TERMS_SHOWN;
    put_column(table, "name", "path", SHOW_FIXED);
    put_column(table, "order", NULL, SHOW_HIDDEN);
    put_share_columns(table);
    for (size_t i = 0; i < n_terms; i++) {
        put_cells(table, cell_text(routes->terms[ranked[i].at[0]].name),
                  cell_integer(routes->terms[ranked[i].at[0]].order));
        put_share(table, &sums->terms[ranked[i].at[0]], &sums->loss);
        end_row(table);
    }
    if (routes->grouped)
        findings_note(out,
                      "There are over %d paths, so chains of heads are summed by their length.",
                      MOST_PATHS);
}

static bool report_heads(const Subject *subject, const PathSums *sums, Findings *out, Error *err) {
    const Model *model = &subject->model;
    Effect *effects = arena_new(out->arena, Effect, (size_t)model->total_heads);
    bool ablated = ablation_possible(subject, ABLATE_MEAN);
    if (!findings_ok(out, err) ||
        (ablated && !ablate_each_head(subject, ABLATE_MEAN, effects, err)))
        return false;
    Finding *table = findings_table(
        out, "heads", model->total_heads ? "All paths that end in each head" : NULL, NULL);
    put_column(table, "name", "head", SHOW_FIXED);
    put_share_columns(table);
    put_column(table, "ablation_loss", NULL, SHOW_HIDDEN);
    put_column(table, "ablation_change", "if mean-ablated", SHOW_SIGNED);
    put_column(table, "ablation_change_error", NULL, SHOW_ERROR);
    for (int h = 0; h < model->total_heads; h++) {
        put_cells(table, cell_text(model->heads[h].name));
        put_share(table, &sums->heads[h], &sums->loss);
        put_row(table, cell_number(ablated ? effects[h].loss : NAN),
                cell_number(ablated ? effects[h].change : NAN),
                cell_number(ablated ? effects[h].change_error : NAN));
    }
    if (model->spec.n_layers > 1)
        findings_note(out,
                      "Paths miss what a head tells later queries and keys; ablation does not%s.",
                      ablated ? "" : ", but it needs more rows");
    return true;
}

static void report_orders(const Model *model, const PathSums *sums, Findings *out) {
    static const Column COLUMNS[] = {
        {"order", NULL, SHOW_HIDDEN},
        {.name = "paths"},
        {.name = "loss"},
        {"loss_error", NULL, SHOW_ERROR},
        {0},
    };
    static const char *const NAMES[] = {"direct and bias", "and single heads", "and virtual heads"};
    Finding *table =
        findings_table(out, "orders", model->total_heads ? "Loss by path order" : NULL, COLUMNS);
    for (int order = 0; order <= model->spec.n_layers; order++)
        put_row(table, cell_integer(order),
                cell_text(order < 2 || model->spec.n_layers == 2
                              ? NAMES[order]
                              : arena_format(out->arena, "and chains of %d heads", order)),
                cell_number(tally_mean(&sums->orders[order])),
                cell_number(tally_error(&sums->orders[order])));
}

static bool decompose(Arena *arena, const Subject *subject, const Routes *routes, Findings *out,
                      Error *err) {
    PathSums sums;
    bool only_saves = subject->data.unscored && out->wants_tensors;
    if (!path_sums_measure(arena, subject, routes, out, &sums, err) ||
        (!only_saves && !check_loss(&sums.loss, err)))
        return false;
    findings_number(out, "loss", "loss", tally_mean(&sums.loss), SHOW_FIXED);
    findings_number(out, "reconstruction_error", "reconstruction error", sums.reconstruction_error,
                    SHOW_SCIENTIFIC);
    if (only_saves) return true;
    report_terms(routes, &sums, out);
    if (!report_heads(subject, &sums, out, err)) return false;
    report_orders(&subject->model, &sums, out);
    return true;
}

/* ---- One input ---- */

static void list_sources(const Routes *routes, const double *shares, const Ranked *ranked,
                         size_t count, const char *const *tokens, size_t length, Findings *out) {
    static const Column COLUMNS[] = {
        {.name = "path"},
        {"source", "from position", SHOW_FIXED},
        {.name = "token"},
        {"logit", "right logit", SHOW_BAR},
        {0},
    };
    Finding *table =
        findings_table(out, "sources", "Paths by the token that they start from", COLUMNS);
    table->text_rows = SOURCES_SHOWN;
    for (size_t i = 0; i < count && i < SOURCES_LISTED; i++) {
        int term = ranked[i].at[0], source = ranked[i].at[1];
        put_row(table, cell_text(routes->terms[term].name), cell_integer(source),
                cell_text(tokens[source]),
                cell_number(shares[(size_t)term * length + (size_t)source]));
    }
}

static bool report_sources(Arena *arena, const Routes *routes, const Focus *focus, Findings *out,
                           Error *err) {
    size_t length = (size_t)focus->cache.length, room = (size_t)routes->n_terms * length, count = 0;
    Flow flow = flow_new(arena, routes, focus->cache.length);
    const double *direction = centred_directions(arena, routes->model, &focus->target, 1).data;
    double *shares = arena_new(arena, double, room);
    Ranked *ranked = arena_new(arena, Ranked, room);
    const char **tokens = focus_token_names(arena, routes->model, focus);
    if (!arena_ok(arena, err)) return false;
    for (int t = 0; t < routes->n_terms; t++) {
        if (t > 0 && routes->terms[t].head < 0) continue;
        size_t start = (size_t)t * length;
        term_by_source(routes, &focus->cache, &flow, t, focus->position, direction, shares + start);
        size_t end =
            t > 0 && model_sees_future(routes->model) ? length : (size_t)focus->position + 1;
        for (size_t s = t == 0 ? (size_t)focus->position : 0; s < end; s++)
            ranked[count++] = (Ranked){fabs(shares[start + s]), {t, (int)s}};
    }
    sort_ranked(ranked, count);
    list_sources(routes, shares, ranked, count, tokens, length, out);
    return true;
}

/* The same analysis on a copy of the row in which the chosen prediction alone is scored. */
static bool decompose_one(Arena *arena, const Subject *subject, const PathsOptions *options,
                          const Routes *routes, Findings *out, Error *err) {
    Focus focus;
    if (!focus_run(arena, subject, &subject->data, KEEP_PATTERNS, &focus, err) ||
        !focus_choose(subject, options->position, options->target, &focus, err))
        return false;
    Sequence *row = &focus.row.sequence;
    for (int i = 0; i < row->length; i++)
        row->targets[i] = i == focus.position ? focus.target : UNSCORED;
    Dataset alone = {.n_rows = 1,
                     .starts = (size_t[]){0, (size_t)row->length},
                     .tokens = row->tokens,
                     .targets = row->targets,
                     .longest = row->length};
    Subject narrowed = *subject;
    narrowed.data = data_of_dataset(&alone);
    focus_describe(&subject->model, &focus, out);
    return decompose(arena, &narrowed, routes, out, err) &&
           report_sources(arena, routes, &focus, out, err);
}

static bool analyse(Arena *arena, const Subject *subject, const void *chosen, Findings *out,
                    Error *err) {
    const PathsOptions *options = chosen;
    bool one_input = subject->data.n_rows == 1;
    if (!one_input && (options->position >= 0 || options->target))
        return bad_input(err,
                         "--position and --target are for one input: pass --tokens or --row, or "
                         "limit the data with --positions");
    if (options->each_position && (options->position >= 0 || options->target))
        return bad_input(err, "--each-position replaces --position and --target; pass one");
    if (options->each_position) return paths_at_each_position(arena, subject, out, err);
    Routes routes;
    return routes_create(arena, &subject->model, &routes, err) &&
           (one_input ? decompose_one(arena, subject, options, &routes, out, err)
                      : decompose(arena, subject, &routes, out, err));
}

const PathsOptions PATHS_DEFAULTS = {.position = -1};

static const Flag FLAGS[] = {
    {"--position", "I", FLAG_INT, offsetof(PathsOptions, position), .least = 0, .most = MAX_CONTEXT,
     .help = "on one input, the position whose prediction to explain (the last)"},
    {"--target", "TOKEN", FLAG_TEXT, offsetof(PathsOptions, target),
     .help = "on one input, the output to explain (its target, or else the model's prediction)"},
    {"--each-position", NULL, FLAG_SWITCH, offsetof(PathsOptions, each_position),
     .help = "on the first input, the prediction and its paths at every position"},
    {0},
};

const Command PATHS_COMMAND = {
    .name = "paths",
    .summary = "which routes make the prediction?",
    .about =
        "Splits the logits exactly into the direct path, each head, each chain of heads (a "
        "virtual head) and the biases, with attention patterns and norm scales held. Gives what "
        "each adds to the right token's logit, and the loss without it. On one input it "
        "explains one position, and splits each path by its source token.",
    .examples = "headlight-analyze paths runs/induction\n"
                "headlight-analyze paths runs/induction --tokens \"3 7 5 3\"\n"
                "headlight-analyze paths runs/induction --rows 16 --save paths.safetensors",
    .flags = FLAGS,
    .options_size = sizeof(PathsOptions),
    .defaults = &PATHS_DEFAULTS,
    .data = DATA_REQUIRED,
    .analyse = analyse,
};
