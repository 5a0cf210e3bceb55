#include "analyze/command/options.h"

#include <math.h>

#include "analyze/circuit/composition.h"
#include "analyze/linalg/ranking.h"

enum { SHOWN_EDGES = 24, NAMED_EDGES = 4 };

typedef struct {
    const Model *model;
    Matrix64 scores[READERS_PER_HEAD];
    CompositionNull null;
    Edge *edges;
    int n_edges;
    Effect *effects; /* NULL without ablation */
    double n_rows;   /* that they were measured on */
} Links;

static double score_of(const Links *links, Edge edge) {
    return AT(links->scores[edge.reader % READERS_PER_HEAD], edge.writer - WRITER_HEADS,
              edge.reader / READERS_PER_HEAD);
}

static double z_of(const Links *links, Edge edge) {
    /* In one dimension every score is 1, and the null has no spread but rounding. */
    if (links->null.spread < 1e-12) return NAN;
    return (score_of(links, edge) - links->null.mean) / links->null.spread;
}

static void keep_edges_between_heads(Links *links) {
    int kept = 0;
    for (const Edge *edge = links->edges; edge < links->edges + links->n_edges; edge++)
        if (edge->writer >= WRITER_HEADS && edge->reader != logits_reader(links->model))
            links->edges[kept++] = *edge;
    links->n_edges = kept;
}

static void add_table(const Links *links, const Ranking *order, const char *with, Findings *out) {
    const Column columns[] = {{.name = "from"},
                              {.name = "to"},
                              {.name = "into"},
                              {.name = "score"},
                              {"null_mean", "null", SHOW_FIXED},
                              {"null_spread", NULL, SHOW_ERROR},
                              {"z", "spreads above", SHOW_SHORT},
                              {"loss_change", "loss if cut", SHOW_BAR},
                              {"loss_change_error", NULL, SHOW_ERROR},
                              {0}};
    const char *title = "How much each head can read of each earlier one, strongest first";
    Finding *table = findings_table(out, "composition", order->count ? title : NULL, columns);
    table->text_rows = SHOWN_EDGES;
    for (int i = 0; i < order->count; i++) {
        int e = order->items[i].at[0];
        Edge edge = links->edges[e];
        put_row(table, cell_text(writer_name(links->model, edge.writer)),
                cell_text(reader_name(links->model, edge.reader)),
                cell_text(reader_input(links->model, edge.reader)),
                cell_number(score_of(links, edge)), cell_number(links->null.mean),
                cell_number(links->null.spread), cell_number(z_of(links, edge)),
                cell_number(links->effects ? links->effects[e].change : NAN),
                cell_number(links->effects ? links->effects[e].change_error : NAN));
    }
    if (!order->count) return;
    findings_note(out,
                  "The null is the mean and spread of the score for random weights. A high "
                  "score does not show that a link matters%s.",
                  links->effects ? arena_format(out->arena,
                                                ": the last column is the rise in loss, "
                                                "in nats, under %s ablation of that edge",
                                                with)
                                 : "; with data, the loss from cutting it stands beside it");
}

static bool stands_out(const Links *links, int e) {
    return z_of(links, links->edges[e]) >= COMPOSITION_STANDS_OUT;
}

static Judgement is_costly(const Links *links, int e) {
    if (!links->effects) return (Judgement){EVIDENCE_YES, 0};
    const Effect *effect = &links->effects[e];
    return judge_above((Estimate){effect->change, effect->change_error, links->n_rows},
                       NOTABLE_LOSS);
}

typedef struct {
    const char *names; /* of the first few; NULL if there are none */
    Judgement costly;  /* of all of them together */
} Kind;

/* The edges that stand out, or that do not, and have this evidence of being costly to cut. */
static Kind edges_of_kind(Arena *arena, const Links *links, const Ranking *order, bool standing_out,
                          Evidence evidence) {
    Text names = text_new(arena);
    Judgement all = {EVIDENCE_YES, 0};
    int count = 0;
    for (const Ranked *next = order->items; next < order->items + order->count; next++) {
        int e = next->at[0];
        if (stands_out(links, e) != standing_out || is_costly(links, e).evidence != evidence)
            continue;
        all = judge_both(all, is_costly(links, e));
        if (count++ < NAMED_EDGES)
            text_printf(&names, "%s%s", names.size ? ", " : "",
                        edge_name(links->model, links->edges[e]).text);
    }
    if (count > NAMED_EDGES) text_printf(&names, " and %d more", count - NAMED_EDGES);
    return (Kind){names.data, all};
}

static void conclude(const Links *links, const Ranking *order, Findings *out) {
    Edge first = links->edges[order->items[0].at[0]];
    if (!stands_out(links, order->items[0].at[0])) {
        findings_say(out, "No score is %g spreads above the null%s.", COMPOSITION_STANDS_OUT,
                     isnan(z_of(links, first))
                         ? ""
                         : arena_format(out->arena, "; the nearest is %s, at %.2f",
                                        edge_name(links->model, first).text, z_of(links, first)));
    }
    const char *costly = arena_format(out->arena, "over %g nats to cut", NOTABLE_LOSS);
    const char *above =
        arena_format(out->arena, "At least %g spreads above the null", COMPOSITION_STANDS_OUT);
    Kind kind = edges_of_kind(out->arena, links, order, true, EVIDENCE_YES);
    if (kind.names && links->effects)
        findings_say(out, "%s, and costing %s: %s.", above, costly, kind.names);
    if (kind.names && !links->effects) findings_say(out, "%s: %s.", above, kind.names);
    kind = edges_of_kind(out->arena, links, order, true, EVIDENCE_NO);
    if (kind.names) findings_say(out, "%s, but not costing %s: %s.", above, costly, kind.names);
    kind = edges_of_kind(out->arena, links, order, true, EVIDENCE_TOO_LITTLE);
    if (kind.names)
        findings_say(out, "%s: %s. Whether each costs %s: %s.", above, kind.names, costly,
                     too_little_evidence(kind.costly).text);
    kind = edges_of_kind(out->arena, links, order, false, EVIDENCE_YES);
    if (kind.names && links->effects)
        findings_say(out, "Costing %s, though their scores do not stand out: %s.", costly,
                     kind.names);
}

static void save_scores(const Links *links, Findings *out) {
    size_t layers = (size_t)links->model->spec.n_layers, heads = (size_t)links->model->spec.n_heads;
    for (int into = 0; out->wants_tensors && into < READERS_PER_HEAD; into++) {
        Matrix64 scores = links->scores[into];
        const char *name = arena_format(out->arena, "composition.%c", "qkv"[into]);
        Array *saved = findings_tensor(out, name, 4, (size_t[]){layers, heads, layers, heads});
        if (saved->values) matrix_copy(matrix_of(saved->values, scores.rows, scores.cols), scores);
    }
}

static bool measure(Arena *arena, const Subject *subject, const CompositionOptions *options,
                    Links *links, Error *err) {
    const Model *model = links->model;
    Folded folded;
    links->edges = graph_edges(arena, model, &links->n_edges);
    if (!fold_heads(arena, model, options->raw, &folded, err) ||
        !composition_scores(arena, &folded, links->scores, err) ||
        !composition_null(&model->spec, folded.centred, &links->null, err))
        return false;
    keep_edges_between_heads(links);
    if (options->weights_only || !links->n_edges || !ablation_possible(subject, options->with))
        return true;
    links->effects = arena_new(arena, Effect, (size_t)links->n_edges);
    return arena_ok(arena, err) && ablate_each_edge(subject, options->with, links->edges,
                                                    links->n_edges, links->effects, err);
}

static bool analyse(Arena *arena, const Subject *subject, const void *chosen, Findings *out,
                    Error *err) {
    const CompositionOptions *options = chosen;
    Links links = {.model = &subject->model, .n_rows = (double)subject->data.n_rows};
    if (!measure(arena, subject, options, &links, err)) return false;
    Ranking order = ranking_new(arena, links.n_edges);
    for (int e = 0; e < links.n_edges; e++) /* an undefined score comes last */
        ranking_offer(&order, (Ranked){fmax(score_of(&links, links.edges[e]), -1), {e}});
    ranking_settle(&order);
    findings_bool(out, "raw", NULL, options->raw);
    findings_number(out, "null_mean", NULL, links.null.mean, SHOW_FIXED);
    findings_number(out, "null_spread", NULL, links.null.spread, SHOW_FIXED);
    if (links.effects) findings_text(out, "with", NULL, ABLATE_WITH_NAMES[options->with]);
    add_table(&links, &order, ABLATE_WITH_NAMES[options->with], out);
    if (order.count)
        conclude(&links, &order, out);
    else if (!links.n_edges)
        findings_say(out, "Composition needs two layers, and this model has %d.",
                     subject->model.spec.n_layers);
    save_scores(&links, out);
    return true;
}

#define FIELD(name) offsetof(CompositionOptions, name)

static const Flag FLAGS[] = {
    {"--with", "HOW", FLAG_CHOICE, FIELD(with), .choices = ABLATE_WITH_NAMES,
     .help = "what a cut edge carries (default: mean)"},
    {"--weights-only", NULL, FLAG_SWITCH, FIELD(weights_only), .help = "cut no edges"},
    {"--raw", NULL, FLAG_SWITCH, FIELD(raw), .help = "do not fold the norms into the weights"},
    {0},
};

const Command COMPOSITION_COMMAND = {
    .name = "composition",
    .summary = "which heads read which?",
    .about =
        "Scores how much of each head's output lies where a later head's queries, keys or values "
        "read. Each score stands beside what random weights would get and, where there is data, "
        "beside the rise in loss when that one edge is cut.",
    .examples =
        "headlight-analyze composition runs/induction\n"
        "headlight-analyze composition runs/induction --weights-only --save scores.safetensors",
    .flags = FLAGS,
    .options_size = sizeof(CompositionOptions),
    .data = DATA_OPTIONAL,
    .analyse = analyse,
};
