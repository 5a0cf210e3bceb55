/* An explanation in words. Each clause is backed by a figure in its tables. */
#include <math.h>

#include "analyze/circuit/copying.h"
#include "analyze/explain/explanation.h"
#include "common/base/words.h"

enum { MOST_HEADS_TOLD = 6 };

/* A gap between the two measures of faithfulness that is worth telling. */
static const double FLATTERY = 0.03;
/* A share of the edges past which even a short list of them is no summary. */
static const double MOST_OF_IT = 0.75;

/* "a", "a and b", "a, b and c". */
typedef struct {
    Text text;
    const char *last;
    int count;
} List;

static List list_new(Arena *arena) {
    return (List){.text = text_new(arena)};
}

static void list_add(List *list, const char *item) {
    if (list->count > 0) text_printf(&list->text, "%s%s", list->count > 1 ? ", " : "", list->last);
    list->last = item;
    list->count++;
}

static const char *list_text(const List *list) {
    if (list->count < 2) return list->count ? list->last : "";
    return arena_format(list->text.arena, "%s and %s", text_string(&list->text), list->last);
}

static List list_heads(Arena *arena, const Model *model, const bool *chosen) {
    List list = list_new(arena);
    for (int h = 0; h < model->total_heads; h++)
        if (chosen[h]) list_add(&list, model->heads[h].name);
    return list;
}

static bool has_edge(const Explanation *found, Edge edge) {
    for (int e = 0; e < found->n_edges; e++)
        if (found->edges[e].edge.writer == edge.writer &&
            found->edges[e].edge.reader == edge.reader)
            return true;
    return false;
}

static void tell_verdict(const Explanation *found, Findings *out) {
    double share = faithfulness(found, found->circuit.loss);
    const char *size = arena_format(out->arena, "%d of the model's %d edge%s", found->n_edges,
                                    found->total_edges, plural(found->total_edges));
    if (found->verdict == VERDICT_UNFAITHFUL)
        findings_say(out, "%s: %s give a faithfulness of %.2f.%s",
                     found->given ? "This circuit does not explain the model"
                                  : "No faithful circuit was found",
                     size, share, found->given ? "" : " Try a lower --threshold, or more --rows.");
    else if (found->verdict == VERDICT_NOT_COMPACT)
        findings_say(out, "%s: it takes %s to reach a faithfulness of %.2f.",
                     found->given ? "This circuit is not compact" : "No compact circuit was found",
                     size, share);
    else
        findings_say(
            out,
            "A circuit of %s keeps %.0f%% of what the model gains from its input. Without those "
            "edges the loss rises from %.2f to %.2f.",
            size, 100 * share, found->full_loss, found->without_circuit.loss);
    if (found->verdict == VERDICT_CIRCUIT && found->total_edges > 2 &&
        found->n_edges > MOST_OF_IT * found->total_edges)
        findings_say(out,
                     "That is most of the model, and so says little about which parts matter.");
}

/* Marks each previous-token head and induction head that a K edge of the circuit joins. */
static void mark_induction(const Explanation *found, bool *marked) {
    for (int from = 0; from < found->model->total_heads; from++)
        for (int to = from + 1;
             found->scores[from].role == ROLE_PREVIOUS_TOKEN && to < found->model->total_heads;
             to++)
            if (found->scores[to].role == ROLE_INDUCTION &&
                has_edge(found, edge_between(from, to, INTO_K)))
                marked[from] = marked[to] = true;
}

typedef struct {
    List names, scores;
    bool one, all_copy;
} Cast;

static Cast cast_of(Arena *arena, const Explanation *found, const bool *marked, Role role) {
    const Model *model = found->model;
    Cast cast = {list_new(arena), list_new(arena), .all_copy = true};
    for (int h = 0; h < model->total_heads; h++) {
        if (!marked[h] || found->scores[h].role != role) continue;
        list_add(&cast.names, model->heads[h].name);
        list_add(&cast.scores, arena_format(arena, "%.2f", found->scores[h].score[role]));
        cast.all_copy &= found->copying[h] >= COPIES &&
                         has_edge(found, (Edge){WRITER_HEADS + h, logits_reader(model)});
    }
    cast.one = cast.names.count == 1;
    return cast;
}

static void tell_induction(const Explanation *found, const bool *marked, Findings *out) {
    Cast early = cast_of(out->arena, found, marked, ROLE_PREVIOUS_TOKEN);
    Cast late = cast_of(out->arena, found, marked, ROLE_INDUCTION);
    if (late.names.count == 0) return;
    const char *copying =
        late.one ? ", which it copies to the output" : ", which they copy to the output";
    findings_say(out,
                 "This is induction. %s attend%s to the previous token (%s). %s read%s %s through "
                 "%s keys, and so "
                 "attend%s to whatever followed an earlier copy of the current token (%s)%s.",
                 list_text(&early.names), early.one ? "s" : "", list_text(&early.scores),
                 list_text(&late.names), late.one ? "s" : "", early.one ? "it" : "them",
                 late.one ? "its" : "their", late.one ? "s" : "", list_text(&late.scores),
                 late.all_copy ? copying : "");
}

static const char *where_it_looks(Arena *arena, const HeadScores *scores) {
    static const char *const PLACES[N_HEAD_SCORES] = {
        [ROLE_PREVIOUS_TOKEN] = "to the previous token",
        [ROLE_INDUCTION] = "to whatever followed an earlier copy of the current token",
        [ROLE_DUPLICATE_TOKEN] = "to earlier copies of the current token",
        [ROLE_SELF] = "to the current token",
        [ROLE_FIRST_TOKEN] = "to the first token",
        [ROLE_UNIFORM] = "almost evenly",
    };
    if (scores->role != ROLE_NONE)
        return arena_format(arena, "attends %s (%.2f)", PLACES[scores->role],
                            scores->score[scores->role]);
    if (head_has_fixed_lag(scores))
        return arena_format(arena, "attends %d positions back (%.2f)", scores->lag,
                            scores->lag_attention);
    return NULL;
}

/* "tokens, positions and L0H1": what the circuit lets a head's queries and keys hear. */
static const char *what_steers(Arena *arena, const Explanation *found, int head) {
    List list = list_new(arena);
    for (int w = 0; w < count_writers(found->model); w++)
        if (has_edge(found, (Edge){w, READERS_PER_HEAD * head + INTO_Q}) ||
            has_edge(found, (Edge){w, READERS_PER_HEAD * head + INTO_K}))
            list_add(&list, writer_name(found->model, w));
    return list.count ? arena_format(arena, "chooses where to attend by %s", list_text(&list))
                      : "has no pattern that matters";
}

static void tell_head(const Explanation *found, int head, Findings *out) {
    static const char *const INPUTS[] = {"queries", "keys", "values"};
    const Model *model = found->model;
    List readers = list_new(out->arena);
    for (int into = 0; into < READERS_PER_HEAD; into++) {
        List heads = list_new(out->arena);
        for (int h = head + 1; h < model->total_heads; h++)
            if (has_edge(found, edge_between(head, h, into)))
                list_add(&heads, model->heads[h].name);
        if (heads.count)
            list_add(&readers,
                     arena_format(out->arena, "the %s of %s", INPUTS[into], list_text(&heads)));
    }
    if (has_edge(found, (Edge){WRITER_HEADS + head, logits_reader(model)}))
        list_add(&readers,
                 found->copying[head] >= COPIES ? "the logits, where it copies" : "the logits");
    const char *looks = where_it_looks(out->arena, &found->scores[head]);
    findings_say(out, "%s %s, and feeds %s.", model->heads[head].name,
                 looks ? looks : what_steers(out->arena, found, head),
                 readers.count ? list_text(&readers) : "nothing");
}

static void tell_heads(const Explanation *found, Findings *out) {
    const Model *model = found->model;
    bool *told = arena_new(out->arena, bool, (size_t)model->total_heads);
    if (!told) return;
    mark_induction(found, told);
    tell_induction(found, told, out);
    int n_others = 0;
    for (int h = 0; h < model->total_heads; h++) n_others += found->in_circuit[h] && !told[h];
    for (int h = 0; n_others <= MOST_HEADS_TOLD && h < model->total_heads; h++)
        if (found->in_circuit[h] && !told[h]) tell_head(found, h, out);
    if (has_edge(found, (Edge){WRITER_TOKENS, logits_reader(model)}))
        findings_say(out, "The current token %sreaches the logits by the direct path.",
                     found->n_edges > 1 ? "also " : "");
}

void explanation_tell(const Explanation *found, Findings *out) {
    if (found->verdict == VERDICT_NOTHING_LEARNT) {
        findings_say(out,
                     "The model has learnt nothing to explain: on this data its loss, %.3f, is not "
                     "clearly below "
                     "the %.3f of ignoring the input.",
                     found->full_loss, fmin(found->floor_loss, found->guess_loss));
        return;
    }
    tell_verdict(found, out);
    if (faithfulness(found, found->circuit.loss) - strict_faithfulness(found) > FLATTERY)
        findings_say(out,
                     "With everything ablated the model does worse than guessing (%.2f against "
                     "%.2f), which flatters "
                     "the circuit: measured against guessing, its faithfulness is %.2f.",
                     found->floor_loss, found->guess_loss, strict_faithfulness(found));
    if (found->verdict != VERDICT_UNFAITHFUL) tell_heads(found, out);
    for (int g = 0; g < found->n_groups; g++) {
        const HeadGroup *group = &found->groups[g];
        List members = list_heads(out->arena, found->model, group->members);
        findings_say(out,
                     "%s cover for each other: removing one costs at most %.2f nats, and removing "
                     "%s costs %.2f.",
                     list_text(&members), fmax(0, group->largest_single),
                     members.count == 2 ? "both" : "all", group->together.change);
    }
}
