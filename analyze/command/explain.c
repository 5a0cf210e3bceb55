#include "analyze/command/options.h"

#include <inttypes.h>
#include <math.h>

#include "analyze/data/saved.h"
#include "analyze/explain/explanation.h"
#include "analyze/linalg/ranking.h"
#include "analyze/rules/share.h"

enum { EDGES_SHOWN = 24, POINTS_SHOWN = 11 };

static void report_figures(const Explanation *found, Findings *out) {
    static const char *const VERDICTS[] = {[VERDICT_CIRCUIT] = "circuit",
                                           [VERDICT_NOT_COMPACT] = "not_compact",
                                           [VERDICT_UNFAITHFUL] = "unfaithful",
                                           [VERDICT_NOTHING_LEARNT] = "nothing_learnt",
                                           [VERDICT_TOO_LITTLE_EVIDENCE] = "too_little_evidence"};
    bool any = has_circuit(found);
    Criterion criterion = found->criterion;
    double circuit = any ? found->circuit.loss : NAN, cost = any ? found->circuit.cost : NAN,
           gap = found->floor.cost - found->floor.baseline_cost;
    findings_text(out, "verdict", NULL, VERDICTS[found->verdict]);
    findings_number(out, "faithfulness", any ? "faithfulness" : NULL, faithfulness(found, cost),
                    SHOW_FIXED);
    findings_number(out, "faithfulness_error", NULL, any ? found->circuit.change_error / gap : NAN,
                    SHOW_ERROR);
    findings_number(out, "full_loss", "loss of the model", found->learning.full_loss, SHOW_FIXED);
    findings_number(out, "circuit_loss", any ? "  of the circuit alone" : NULL, circuit,
                    SHOW_FIXED);
    findings_number(out, "loss_without_circuit", any ? "  of all but the circuit" : NULL,
                    any ? found->without_circuit.loss : NAN, SHOW_FIXED);
    findings_number(out, "floor_loss", "  with everything ablated", found->learning.floor.loss,
                    SHOW_FIXED);
    findings_number(out, "guess_loss", any ? NULL : "  of guessing", found->learning.guess_loss,
                    SHOW_FIXED);
    bool shown = criterion.kind != CRITERION_LOSS;
    findings_text(out, "measure", NULL, CRITERION_NAMES[criterion.kind]);
    findings_number(out, "full_value", shown ? CRITERION_WORDS[criterion.kind] : NULL,
                    criterion_value(criterion, found->floor.baseline_cost), SHOW_FIXED);
    findings_number(out, "circuit_value", shown && any ? "  of the circuit alone" : NULL,
                    criterion_value(criterion, cost), SHOW_FIXED);
    findings_number(out, "floor_value", shown ? "  with everything ablated" : NULL,
                    criterion_value(criterion, found->floor.cost), SHOW_FIXED);
    findings_number(out, "threshold", NULL, found->threshold, SHOW_GENERAL);
    findings_integer(out, "search_rows", NULL, found->search_rows);
    findings_integer(out, "test_rows", NULL, found->test_rows);
    findings_integer(out, "edge_rows", NULL, found->edge_rows);
}

/* A role's score where it matters, and not over all positions alike. */
static double weighted_score(Arena *arena, const Sample *sample, Role role) {
    static const char *const PLACES[N_ROLES] = {[ROLE_PREVIOUS_TOKEN] = "s == d - 1",
                                                [ROLE_INDUCTION] = "tok[s-1] == tok[d]",
                                                [ROLE_DUPLICATE_TOKEN] =
                                                    "tok[s] == tok[d] and s < d",
                                                [ROLE_SELF] = "s == d",
                                                [ROLE_FIRST_TOKEN] = "s == 0"};
    return PLACES[role] ? attention_share(arena, sample, PLACES[role]) : NAN;
}

static void report_heads(const Explanation *found, Findings *out) {
    static const Column COLUMNS[] = {
        {"name", "head", SHOW_FIXED},
        {"role", NULL, SHOW_HIDDEN},
        {"", "role", SHOW_FIXED},
        {"score", NULL, SHOW_SHORT},
        {"copying_score", "copying", SHOW_SHORT},
        {"change", "extra loss if ablated", SHOW_BAR},
        {"change_error", NULL, SHOW_ERROR},
        {"weighted_score", "score where it matters", SHOW_SHORT},
        {0},
    };
    Finding *table = findings_table(out, "heads", NULL, COLUMNS);
    for (int h = 0; found->in_circuit && h < found->model->total_heads; h++) {
        if (!found->in_circuit[h]) continue;
        Role role = found->scores[h].role;
        table->title = "Heads";
        put_row(table, cell_text(found->model->heads[h].name), cell_text(ROLE_NAMES[role]),
                cell_text(role == ROLE_NONE ? NULL : ROLE_NAMES[role]),
                cell_number(role == ROLE_NONE ? NAN : found->scores[h].score[role]),
                cell_number(found->copying[h]), cell_number(found->head_effects[h].change),
                cell_number(found->head_effects[h].change_error),
                cell_number(weighted_score(out->arena, &found->account.heads[h].sample, role)));
    }
}

/* A few edges are listed in the graph's order; many, by how much they matter. */
static void report_edges(const Explanation *found, Findings *out) {
    static const char *const COSTS[] = {"extra loss if cut", "extra KL if cut",
                                        "logit difference lost if cut"};
    const Column columns[] = {
        {.name = "from"},
        {.name = "to"},
        {"into", NULL, SHOW_HIDDEN},
        {"", "into", SHOW_FIXED},
        {"change", COSTS[found->criterion.kind], SHOW_BAR},
        {"change_error", NULL, SHOW_ERROR},
        {0},
    };
    const Model *model = found->model;
    Finding *table = findings_table(out, "edges", found->n_edges ? "Edges" : NULL, columns);
    if (found->n_edges && found->edge_rows < found->test_rows)
        table->title =
            arena_format(out->arena, "Edges, on %" PRId64 " of the test rows", found->edge_rows);
    table->text_rows = EDGES_SHOWN;
    size_t n_edges = (size_t)found->n_edges;
    Ranked *ranked = arena_new(out->arena, Ranked, n_edges);
    if (!ranked) return;
    for (size_t e = 0; e < n_edges; e++)
        ranked[e] = (Ranked){n_edges > EDGES_SHOWN ? found->edges[e].effect.change : 0, {(int)e}};
    sort_ranked(ranked, n_edges);
    for (size_t i = 0; i < n_edges; i++) {
        const CircuitEdge *kept = &found->edges[ranked[i].at[0]];
        int reader = kept->edge.reader;
        put_row(table, cell_text(writer_name(model, kept->edge.writer)),
                cell_text(reader_name(model, reader)), cell_text(reader_input(model, reader)),
                cell_text(reader == logits_reader(model) ? NULL : reader_input(model, reader)),
                cell_number(kept->effect.change), cell_number(kept->effect.change_error));
    }
    out->main_table = "edges";
}

static void report_ranking(const Explanation *found, Findings *out) {
    const Model *model = found->model;
    Finding *table = findings_list(out, "ranking", "from to into score");
    int n_edges = 0;
    const Edge *edges = found->attributions ? graph_edges(out->arena, model, &n_edges) : NULL;
    Ranked *ranked = arena_new(out->arena, Ranked, (size_t)n_edges);
    size_t count = 0;
    for (int e = 0; edges && ranked && e < n_edges; e++)
        if (edges[e].writer != WRITER_POSITIONS)
            ranked[count++] = (Ranked){fabs(found->attributions[edge_place(model, edges[e])]), {e}};
    sort_ranked(ranked, count);
    for (size_t i = 0; i < count; i++) {
        Edge edge = edges[ranked[i].at[0]];
        put_row(table, cell_text(writer_name(model, edge.writer)),
                cell_text(reader_name(model, edge.reader)),
                cell_text(reader_input(model, edge.reader)),
                cell_number(found->attributions[edge_place(model, edge)]));
    }
}

/* The circuit as a list that flags take, and as a tensor. */
static void report_circuit(const Explanation *found, Findings *out) {
    const Model *model = found->model;
    Text names = text_new(out->arena);
    for (int e = 0; e < found->n_edges; e++)
        text_printf(&names, "%s%s", e ? "," : "", edge_name(model, found->edges[e].edge).text);
    findings_text(out, "circuit", NULL, names.data);
    if (!out->wants_tensors) return;
    size_t shape[] = {(size_t)logits_reader(model) + 1, (size_t)count_writers(model)};
    Array *kept = findings_tensor(out, "circuit", 2, shape);
    kept->is_integer = true;
    for (int e = 0; kept->values && e < found->n_edges; e++)
        kept->values[edge_place(model, found->edges[e].edge)] = 1;
}

/* The text lays the points nearest to the circuit's size along one line. */
static void report_curve(const Explanation *found, Findings *out) {
    Finding *table = findings_list(out, "curve", "edges loss faithfulness");
    int own = 0;
    for (int p = 0; p < found->n_points; p++) {
        put_row(table, cell_integer(found->curve[p].n_edges), cell_number(found->curve[p].loss),
                cell_number(faithfulness(found, found->curve[p].cost)));
        if (found->curve[p].n_edges == found->n_edges) own = p;
    }
    if (found->n_points == 0) return;
    int first = own > POINTS_SHOWN / 2 ? own - POINTS_SHOWN / 2 : 0;
    int end = first + POINTS_SHOWN < found->n_points ? first + POINTS_SHOWN : found->n_points;
    table = findings_table(out, NULL, "Smaller and larger circuits", NULL);
    put_column(table, NULL, "edges", SHOW_FIXED);
    for (int p = first; p < end; p++)
        put_column(table, NULL,
                   arena_format(out->arena, p == own ? "[%d]" : "%d", found->curve[p].n_edges),
                   SHOW_SHORT);
    put_cells(table, cell_text("faithfulness"));
    for (int p = first; p < end; p++)
        put_cells(table, cell_number(faithfulness(found, found->curve[p].cost)));
    end_row(table);
}

static void report_groups(const Explanation *found, Findings *out) {
    static const Column COLUMNS[] = {
        {.name = "heads"},
        {.name = "role"},
        {.name = "change"},
        {"change_error", NULL, SHOW_ERROR},
        {.name = "largest_single_change"},
        {.name = "cover"},
        {0},
    };
    Finding *table = findings_table(out, "groups", NULL, COLUMNS);
    for (int g = 0; g < found->n_groups; g++) {
        const HeadGroup *group = &found->groups[g];
        Text names = text_new(out->arena);
        for (int h = 0; h < found->model->total_heads; h++)
            if (group->members[h])
                text_printf(&names, "%s%s", names.size ? "," : "", found->model->heads[h].name);
        put_row(table, cell_text(text_string(&names)), cell_text(ROLE_NAMES[group->role]),
                cell_number(group->together.change), cell_number(group->together.change_error),
                cell_number(group->largest_single), cell_bool(group->cover));
    }
}

static void report(const Explanation *found, Findings *out) {
    Telling telling =
        found->account.model ? telling_new(out->arena, &found->account) : (Telling){0};
    if (out->arena->failed) return;
    explanation_tell(found, &telling, out);
    report_figures(found, out);
    findings_integer(out, "_has_rules", NULL, telling.account != NULL);
    if (telling.account) report_account(&telling, "rules", NULL, out);
    report_heads(found, out);
    report_edges(found, out);
    report_ranking(found, out);
    report_circuit(found, out);
    report_curve(found, out);
    report_groups(found, out);
    if (found->search_rows)
        findings_note(out,
                      "Pruned at %.2g%s an edge on %" PRId64
                      " rows; every figure is from the other %" PRId64 ".",
                      found->threshold,
                      found->criterion.kind == CRITERION_LOGIT_DIFFERENCE ? "" : " nats",
                      found->search_rows, found->test_rows);
    else
        findings_note(out, "Measured on %" PRId64 " of the rows.", found->test_rows);
}

static bool analyse(Arena *arena, const Subject *subject, const void *chosen, Findings *out,
                    Error *err) {
    const ExplainOptions *options = chosen;
    if (options->circuit && !isnan(options->threshold))
        return bad_input(err, "--threshold steers the search, which --circuit replaces; pass one");
    Explanation found;
    bool *circuit = options->circuit ? ablation_new_cuts(arena, &subject->model, 1, err) : NULL;
    ExplanationRequest request = {circuit, .threshold = options->threshold};
    Split split;
    if ((options->circuit &&
         (!circuit || !edge_set_parse(&subject->model, options->circuit, circuit, err))) ||
        !read_criterion(&subject->model, options->criterion, &request.criterion, err) ||
        !explanation_split(arena, subject, &split, err) ||
        (out->wants_tensors && !saved_begin(&split.test.data, 0, out, err)) ||
        !explanation_find(arena, &split, request, &found, err))
        return false;
    report(&found, out);
    if (found.verdict == VERDICT_NOTHING_LEARNT && subject->checkpoint.foreign)
        findings_warn(out, "If the model was trained on only some positions, name them with "
                           "--positions; eval shows the loss at each.");
    return true;
}

const ExplainOptions EXPLAIN_DEFAULTS = {.threshold = NAN};

static const Flag FLAGS[] = {
    {"--threshold", "NATS", FLAG_REAL, offsetof(ExplainOptions, threshold), .least = 0,
     .most = 1000,
     .help = "cut edges that cost less than this (0.03, or less for a model that gains little)"},
    {"--circuit", "EDGES", FLAG_TEXT, offsetof(ExplainOptions, circuit),
     .help = "test these edges instead of searching, as in tokens:L0H0.v,L0H0:L1H0.k,L1H0:logits"},
    CRITERION_FLAGS(offsetof(ExplainOptions, criterion)),
    {0},
};

const Command EXPLAIN_COMMAND = {
    .name = "explain",
    .summary = "what is the algorithm, and its circuit?",
    .about =
        "Tells what each head does, from its rule (see the rules command). Prunes the graph of "
        "edges (from tokens, positions and heads into queries, keys, values "
        "and the logits) down to a small circuit, then tests it on rows that the search did "
        "not see. Faithfulness is (floor - circuit loss) / (floor - full loss), where cut edges "
        "carry another row's activations and the floor has everything mean-ablated.",
    .examples = "headlight-analyze explain runs/induction\n"
                "headlight-analyze explain runs/induction --threshold 0.1 --json\n"
                "headlight-analyze explain runs/induction --circuit "
                "tokens:L0H0,positions:L0H0,L0H0:L1H0.k,tokens:L1H0,L1H0:logits",
    .flags = FLAGS,
    .options_size = sizeof(ExplainOptions),
    .defaults = &EXPLAIN_DEFAULTS,
    .data = DATA_REQUIRED,
    .analyse = analyse,
};
