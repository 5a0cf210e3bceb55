/* What `explain` says of learning, of its circuit and of groups of heads. */
#include <math.h>
#include <string.h>

#include "tests/zoo/claims.h"

enum { DONORS = 3 };

/* ---- Learning ---- */

static bool *all_edges(const Model *model) {
    return memset(no_edges(model), true, edge_set_size(model));
}

static Trial floor_of(const Witness *w, CriterionKind kind) {
    return witness_try(w, (Change){all_edges(w->model), .kind = kind});
}

/* The loss of an even guess, or of the other targets' frequencies with one added to each. */
static Cellwise guessing(const Witness *w) {
    int n_outputs = w->model->spec.d_vocab_out, n = w->length;
    double *counts = zoo_new(double, n_outputs), total = 0;
    Cellwise even = cellwise_new(w), by_count = cellwise_new(w);
    for (int pass = 0; pass < 2; pass++)
        for (int at = 0; at < w->n_rows * n; at++) {
            int target = w->rows[at / n].sequence.targets[at % n];
            if (target == UNSCORED) continue;
            counts[target] += pass == 0;
            total += pass == 0;
            even[at] = log(n_outputs);
            by_count[at] = -log(counts[target] / (total - 1 + n_outputs));
        }
    return mean_of(w, by_count).mean < log(n_outputs) ? by_count : even;
}

static double own_loss(const Witness *w) {
    return mean_of(w, witness_try(w, (Change){0}).cost).mean;
}

static double ignoring_loss(const Witness *w) {
    return fmin(mean_of(w, guessing(w)).mean, mean_of(w, floor_of(w, CRITERION_LOSS).cost).mean);
}

static void check_learnt_nothing(Claim *claim) {
    const Witness *w = claim->hearing->rows;
    double gain = ignoring_loss(w) - own_loss(w);
    expect(claim, gain < LEAST_GAIN, "it gains %.4f nats", gain);
    expect_figure(claim, 0, own_loss(w), 0);
    expect_figure(claim, 2, ignoring_loss(w), 0);
}

/* Fills gains[2], over the floor and over guessing. */
static Judgement judge_learning(const Witness *w, Estimate *gains) {
    gains[0] = mean_of(w, floor_of(w, CRITERION_LOSS).extra);
    gains[1] = mean_of(w, cellwise_less(w, guessing(w), witness_try(w, (Change){0}).cost));
    return judge_both(judge_above(gains[0], LEAST_GAIN), judge_above(gains[1], LEAST_GAIN));
}

bool has_surely_learnt(const Witness *w) {
    Estimate gains[2];
    return is_yes(judge_learning(w, gains));
}

static void check_learning_is_open(Claim *claim) {
    const Witness *w = claim->hearing->rows;
    Estimate gains[2];
    Judgement both = judge_learning(w, gains);
    expect(claim, both.evidence == EVIDENCE_TOO_LITTLE, "the rows say %s",
           EVIDENCE_NAMES[both.evidence]);
    for (int i = 0; i < 2; i++) expect_rows_settle(claim, gains[i], LEAST_GAIN, 0.5);
    if (!says(claim, "loss")) return;
    expect_figure(claim, 0, own_loss(w), 0);
    expect_figure(claim, 1, ignoring_loss(w), 0);
}

/* ---- The circuit ---- */

static bool *circuit_of(const Hearing *hearing, bool inverted, int *count) {
    const Value *edges = value_get(hearing->json, "edges");
    bool *set = no_edges(hearing->model);
    for (size_t e = 0; e < edges->count; e++) {
        const Value *edge = edges->items[e];
        const char *name = zoo_format("%s:%s", string_in(edge, "from"), string_in(edge, "to"));
        if (strcmp(string_in(edge, "to"), "logits") != 0)
            name = zoo_format("%s.%s", name, string_in(edge, "into"));
        assert_ok(edge_set_parse(hearing->model, name, set, &test_error));
    }
    *count = 0;
    for (size_t e = 0; e < edge_set_size(hearing->model); e++) {
        *count += set[e];
        set[e] ^= inverted;
    }
    return set;
}

static int count_edges(const ModelSpec *spec) {
    int in_stream = 1 + (spec->positions == POSITIONS_LEARNED), count = 0;
    int into_scores =
        spec->positions == POSITIONS_RELATIVE                                             ? 1
        : spec->positions == POSITIONS_ROTARY || spec->positions == POSITIONS_SHORTFORMER ? 2
                                                                                          : 0;
    for (int layer = 0; layer < spec->n_layers; layer++)
        count += spec->n_heads * (3 * (in_stream + layer * spec->n_heads) + into_scores);
    return count + in_stream + spec->n_layers * spec->n_heads;
}

static CriterionKind measure_asked(const Hearing *hearing) {
    if (strstr(hearing->command, "--measure kl")) return CRITERION_KL;
    return strstr(hearing->command, "--measure logit") ? CRITERION_LOGIT_DIFFERENCE
                                                       : CRITERION_LOSS;
}

/* The donors are not the analyzer's, so the two differ by up to `slack` nats. */
typedef struct {
    int n_edges;
    Estimate extra;
    double slack, over_floor, over_ignoring;
} Faith;

static Faith faith_of(const Hearing *hearing) {
    const Witness *w = hearing->rows;
    CriterionKind kind = measure_asked(hearing);
    Faith faith = {.over_floor = mean_of(w, floor_of(w, kind).extra).mean};
    Change cut = {circuit_of(hearing, true, &faith.n_edges), DONORS, .kind = kind};
    faith.extra = mean_of(w, witness_try(w, cut).extra);
    faith.over_ignoring =
        kind == CRITERION_LOSS ? ignoring_loss(w) - own_loss(w) : faith.over_floor;
    /* A rare donor can cost much, and so be in one sample alone: either's error may be the larger.
     */
    double their_error = fabs(number_in(hearing->json, "faithfulness_error") * faith.over_floor);
    faith.slack =
        1.5 * noise_margin((Estimate){0, hypot(faith.extra.error, their_error), w->n_rows});
    return faith;
}

static void expect_faithfulness(Claim *claim, int figure, double unit, Faith faith, double gain) {
    expect_figure(claim, figure, unit * (1 - faith.extra.mean / gain),
                  unit * faith.slack / fabs(gain));
}

static Faith check_size(Claim *claim) {
    Faith faith = faith_of(claim->hearing);
    expect_figure(claim, 0, faith.n_edges, 0);
    expect_figure(claim, 1, count_edges(&claim->hearing->model->spec), 0);
    return faith;
}

static void check_circuit(Claim *claim) {
    const Witness *w = claim->hearing->rows;
    Faith faith = check_size(claim);
    double without =
        own_loss(w) + witness_cut(w, circuit_of(claim->hearing, false, &faith.n_edges)).mean;
    expect_faithfulness(claim, 2, 100, faith, faith.over_floor);
    expect(claim, faith.extra.mean <= (1 - FAITHFUL_CIRCUIT) * faith.over_ignoring + faith.slack,
           "it loses %.3f of the model's gain of %.3f", faith.extra.mean, faith.over_ignoring);
    expect_figure(claim, 3, own_loss(w), 0);
    expect_figure(claim, 4, without, 0);
}

static void check_unfaithful(Claim *claim) {
    Faith faith = check_size(claim);
    expect_faithfulness(claim, 2, 1, faith,
                        faith.extra.mean > 0 ? faith.over_ignoring : faith.over_floor);
    expect(claim, claim->figures[2].value < claim->figures[3].value,
           "by its own figure it is faithful");
}

static void check_not_compact(Claim *claim) {
    Faith faith = check_size(claim);
    expect_faithfulness(claim, 2, 1, faith, faith.over_floor);
    expect(claim, 2 * faith.n_edges > claim->figures[1].value, "that is not most of the edges");
}

static void check_most_of_it(Claim *claim) {
    int count;
    circuit_of(claim->hearing, false, &count);
    expect(claim, 2 * count > count_edges(&claim->hearing->model->spec), "it has %d edges", count);
}

static void check_some_rules(Claim *claim) {
    int n_heads = claim->hearing->model->spec.n_layers * claim->hearing->model->spec.n_heads,
        n_ruled = 0;
    for (int h = 0; h < n_heads; h++) n_ruled += rule_of(claim->hearing, h) != NULL;
    expect_figure(claim, 0, n_ruled, 0);
    expect_figure(claim, 1, n_heads, 0);
}

static void check_flattery(Claim *claim) {
    const Witness *w = claim->hearing->rows;
    Faith faith = faith_of(claim->hearing);
    double floor = mean_of(w, floor_of(w, CRITERION_LOSS).cost).mean,
           guess = mean_of(w, guessing(w)).mean;
    expect(claim, floor > guess, "the floor is %.4f and guessing %.4f", floor, guess);
    expect_figure(claim, 0, floor, 0);
    expect_figure(claim, 1, guess, 0);
    expect_faithfulness(claim, 2, 1, faith, faith.over_ignoring);
}

static void check_faithfulness_is_open(Claim *claim) {
    Faith faith = faith_of(claim->hearing);
    double gap = faith.extra.mean - (1 - claim->figures->value) * faith.over_ignoring;
    expect(claim, fabs(gap) <= (1 + 1 / 1.5) * faith.slack, "it is %.3f nats from that", gap);
}

/* ---- The algorithm ---- */

static bool finds_and_copies(const Hearing *hearing, int from, int to, bool latest) {
    const Witness *w = hearing->rows;
    const char *name = hearing->model->heads[to].name;
    bool *cut = no_edges(w->model);
    cut[edge_place(w->model, edge_between(from, to, INTO_K))] = true;
    return share_at(w, from, (Place){.in = "s == d - 1"}).real >= ATTENDS - SHARE_SLACK &&
           share_at(w, to, (Place){.in = "tok[s-1] == tok[d]"}).real >= ATTENDS - SHARE_SLACK &&
           (!latest || share_at(w, to, (Place){"tok[s-1] == tok[d]", "s", true}).lean >=
                           ATTENDS - SHARE_SLACK) &&
           witness_cut(w, cut).mean > 0 &&
           !would_be_false(hearing, zoo_format("%s copies it.", name));
}

static void check_induction(Claim *claim) {
    const Model *model = claim->hearing->model;
    bool found = false;
    for (int to = 0; to < model->total_heads; to++)
        for (int from = 0; !found && model->heads[from].layer < model->heads[to].layer; from++)
            found = finds_and_copies(claim->hearing, from, to, says(claim, "recency"));
    expect(claim, found, "no head does that through a previous-token head");
}

/* Without that edge the circuit, or else the whole model, must do worse. */
static void check_direct_path(Claim *claim) {
    const Witness *w = claim->hearing->rows;
    int count;
    size_t direct = edge_place(w->model, (Edge){WRITER_TOKENS, logits_reader(w->model)});
    bool *alone = no_edges(w->model), *cut = circuit_of(claim->hearing, true, &count);
    Change change = {cut, DONORS, .kind = measure_asked(claim->hearing)};
    double with = mean_of(w, witness_try(w, change).cost).mean;
    cut[direct] = alone[direct] = true;
    double without = mean_of(w, witness_try(w, change).cost).mean;
    expect(claim, without > with + 1e-9 || witness_cut(w, alone).mean > 1e-9,
           "cutting that edge changes the circuit's cost by %.2g", without - with);
}

static void check_cover(Claim *claim) {
    const Witness *w = claim->hearing->rows;
    bool *cut = no_edges(w->model);
    double single = 0;
    for (const char **name = items_of(claim->texts[0]); *name; name++) {
        add_writer_edges(w->model, cut, WRITER_HEADS + head_named(w->model, *name));
        single =
            fmax(single, mean_of(w, witness_remove(w, head_named(w->model, *name)).extra).mean);
    }
    double together = witness_cut(w, cut).mean;
    expect(claim, single <= COVERS * together, "one alone costs %.3f of the %.3f", single,
           together);
    expect(claim, single <= claim->figures->value + claim->figures->slack, "one costs %.3f",
           single);
    expect_figure(claim, 1, together, 0);
}

static void check_rows(Claim *claim) {
    const Hearing *hearing = claim->hearing;
    bool pruned = says(claim, "Pruned");
    if (pruned) expect_figure(claim, 1, hearing->search->n_rows, 0);
    expect_figure(claim, pruned ? 2 : 0, hearing->rows->n_rows, 0);
}

#define SIZE "# of the model's # edge{s|}"

Kind EXPLAIN_KINDS[] = {
    KIND("The model has learnt nothing to explain: on this data its loss, #, is not # nats below "
         "the # of ignoring the input.",
         check_learnt_nothing),
    KIND("On this data the model's loss is #, and that of ignoring the input #. To tell whether it "
         "has learnt anything, that is too little evidence (*).",
         check_learning_is_open),
    KIND("So the figures that follow may be noise.", check_learning_is_open),
    KIND("A circuit of " SIZE " keeps #% of what the model gains from its input*. Without those "
         "edges the loss goes from # to #.",
         check_circuit),
    KIND("No faithful circuit was found: " SIZE " give a faithfulness of #*, where it takes #. Try "
         "a lower --threshold, or more --rows.",
         check_unfaithful),
    KIND("This circuit does not explain the model: " SIZE
         " give a faithfulness of #*, where it takes #.",
         check_unfaithful),
    KIND("{No compact circuit was found|This circuit is not compact}: " SIZE
         " give a faithfulness of #*.",
         check_not_compact),
    KIND("That is most of the model, and so says little about which parts matter.",
         check_most_of_it),
    KIND("With everything ablated the model does worse than guessing (# against #), which flatters "
         "the circuit: measured against guessing, its faithfulness is #.",
         check_flattery),
    KIND("As to whether its faithfulness is above #, that is too little evidence (*).",
         check_faithfulness_is_open),
    KIND("Rules were sought for # of the # heads, and the others keep their own attention. The "
         "rules command does them all.",
         check_some_rules),
    KIND("This is induction.", check_induction),
    KIND("This is induction with recency: of several matches, the most recent wins.",
         check_induction),
    KIND("The current token {also |}reaches the logits by the direct path.", check_direct_path),
    KIND("* cover for each other: removing one costs at most # nats, and removing {both|all} costs "
         "#.",
         check_cover),
    KIND("Pruned at #{ nats|} an edge on # rows; every figure is from the other #.", check_rows),
    KIND("Measured on # of the rows.", check_rows),
    {0},
};
