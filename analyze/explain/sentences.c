/* An explanation in words. Each clause is backed by a figure in its tables. */
#include <math.h>

#include "analyze/explain/explanation.h"
#include "common/base/words.h"

/* A gap between the two measures of faithfulness that is worth telling. */
static const double FLATTERY = 0.03;
/* A share of the edges past which even a short list of them is no summary. */
static const double MOST_OF_IT = 0.75;

/* A circuit may hold edges that do nothing: it was given, or they only helped on the search's rows.
 */
static bool needs_edge(const Explanation *found, Edge edge) {
    for (const CircuitEdge *kept = found->edges; kept < found->edges + found->n_edges; kept++)
        if (kept->edge.writer == edge.writer && kept->edge.reader == edge.reader)
            return is_yes(judge_above(effect_change(&kept->effect), 0));
    return false;
}

static void tell_no_learning(const Explanation *found, Findings *out) {
    const Learning *learning = &found->learning;
    double ignoring = learning->full_loss + learning->gain.mean;
    if (found->verdict == VERDICT_NOTHING_LEARNT)
        findings_say(out,
                     "The model has learnt nothing to explain: on this data its loss, %.3f, is not "
                     "%g nats below the %.3f of ignoring the input.",
                     learning->full_loss, LEAST_GAIN, ignoring);
    else
        findings_say(out,
                     "On this data the model's loss is %.3f, and that of ignoring the input %.3f. "
                     "To tell whether it has learnt anything, that is %s.",
                     learning->full_loss, ignoring, too_few_test_rows(learning->learnt).text);
}

static void tell_verdict(const Explanation *found, Findings *out) {
    const Learning *learning = &found->learning;
    double share = faithfulness(found, found->circuit.cost);
    Estimate strict = strict_faithfulness(found);
    const char *size = arena_format(out->arena, "%d of the model's %d edge%s", found->n_edges,
                                    found->total_edges, plural(found->total_edges));
    const char *by =
        found->criterion.kind == CRITERION_LOSS
            ? ""
            : arena_format(out->arena, ", by the %s", CRITERION_WORDS[found->criterion.kind]);
    if (found->verdict == VERDICT_UNFAITHFUL)
        findings_say(out, "%s: %s give a faithfulness of %.2f%s%s, where it takes %g.%s",
                     found->given ? "This circuit does not explain the model"
                                  : "No faithful circuit was found",
                     size, fmin(share, strict.mean),
                     share - strict.mean > 0.005 ? " against guessing" : "", by, FAITHFUL_CIRCUIT,
                     found->given ? "" : " Try a lower --threshold, or more --rows.");
    else if (found->verdict == VERDICT_NOT_COMPACT)
        findings_say(out, "%s: %s give a faithfulness of %.2f%s.",
                     found->given ? "This circuit is not compact" : "No compact circuit was found",
                     size, share, by);
    else
        findings_say(out,
                     "A circuit of %s keeps %.0f%% of what the model gains from its input%s. "
                     "Without those edges the loss goes from %.2f to %.2f.",
                     size, 100 * share, by, learning->full_loss, found->without_circuit.loss);
    if (found->verdict == VERDICT_CIRCUIT && found->total_edges > 2 &&
        found->n_edges > MOST_OF_IT * found->total_edges)
        findings_say(out,
                     "That is most of the model, and so says little about which parts matter.");
    if (share - strict.mean > FLATTERY)
        findings_say(
            out,
            "With everything ablated the model does worse than guessing (%.2f against %.2f), which "
            "flatters the circuit: measured against guessing, its faithfulness is %.2f.",
            learning->floor.loss, learning->guess_loss, strict.mean);
    Judgement faithful = judge_above(strict, FAITHFUL_CIRCUIT);
    if (faithful.evidence == EVIDENCE_TOO_LITTLE)
        findings_say(out, "As to whether its faithfulness is above %g, that is %s.",
                     FAITHFUL_CIRCUIT, too_few_test_rows(faithful).text);
}

/* A previous-token head that the circuit joins to the keys of a head which then finds the match,
 * and copies. */
static void name_induction(const Explanation *found, const Telling *telling, Findings *out) {
    bool any = false, latest = true;
    for (int from = 0; from < found->model->total_heads; from++)
        for (int to = from + 1;
             telling->looking[from].previous_token && to < found->model->total_heads; to++) {
            if (!telling->looking[to].induction ||
                found->account.moves[to].movement != MOVES_COPY ||
                !needs_edge(found, edge_between(from, to, INTO_K)))
                continue;
            any = true;
            latest &= telling->looking[to].latest;
        }
    if (any)
        findings_say(
            out, latest
                     ? "This is induction with recency: of several matches, the most recent wins."
                     : "This is induction.");
}

static void tell_algorithm(const Explanation *found, const Telling *telling, Findings *out) {
    const Model *model = found->model;
    bool *told = arena_new(out->arena, bool, (size_t)model->total_heads);
    if (!told || model->total_heads == 0) return;
    int n_ruled = 0;
    for (int h = 0; h < model->total_heads; h++) {
        bool ruled = found->account.heads[h].chosen;
        n_ruled += ruled;
        told[h] =
            ruled && (found->in_circuit[h] || (!found->given && is_active(&found->account, h)));
    }
    if (n_ruled < model->total_heads)
        findings_say(out,
                     "Rules were sought for %d of the %d heads, and the others keep their own "
                     "attention. The rules command does them all.",
                     n_ruled, model->total_heads);
    name_induction(found, telling, out);
    tell_account(telling, told, out);
}

void explanation_tell(const Explanation *found, const Telling *telling, Findings *out) {
    if (!is_yes(found->learning.learnt)) {
        tell_no_learning(found, out);
        if (has_circuit(found)) findings_say(out, "So the figures that follow may be noise.");
        return;
    }
    if (!found->given || found->verdict != VERDICT_UNFAITHFUL) tell_algorithm(found, telling, out);
    tell_verdict(found, out);
    if (found->verdict != VERDICT_UNFAITHFUL &&
        needs_edge(found, (Edge){WRITER_TOKENS, logits_reader(found->model)}))
        findings_say(out, "The current token %sreaches the logits by the direct path.",
                     found->n_edges > 1 ? "also " : "");
    for (int g = 0; g < found->n_groups; g++) {
        const HeadGroup *group = &found->groups[g];
        if (!group->cover) continue;
        List members = list_heads(out->arena, found->model, group->members);
        findings_say(out,
                     "%s cover for each other: removing one costs at most %.2f nats, and removing "
                     "%s costs %.2f.",
                     list_text(&members), ceil(100 * fmax(0, group->largest_single)) / 100,
                     members.count == 2 ? "both" : "all", group->together.change);
    }
}
