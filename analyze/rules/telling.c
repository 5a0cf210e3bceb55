#include "analyze/rules/telling.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SENTENCES_A_LAYER = 8, MOST_RANGES = 8 };

#define ITS EITHER("its", "their")

/* ---- One head ---- */

/* For a rule that is not faithful: what is known instead, as a sentence of its own. */
static const char *stray_words(Arena *arena, const Account *account, const HeadAccount *head,
                               Predicate *figures) {
    const Effect *others[] = {&head->on_rule, &head->by_position, &head->by_tokens};
    if (head->on_even.change <= 2 * account->negligible)
        return ". No faithful rule was found, but even attention would do as well";
    for (size_t i = 0; i < COUNT_OF(others); i++)
        predicate_add_figure(figures,
                             fmax(0, strictly_recovered(account, others[i], &head->on_even)));
    const double *kept = figures->low + figures->n_figures - 2;
    const char *decides = kept[0] >= FAITHFUL_RULE ? ", but position alone decides " ITS " pattern"
                          : kept[1] >= FAITHFUL_RULE ? ", but tokens alone decide " ITS " pattern"
                                                     : "";
    const char *capped = head->on_even.change > even_guess_loss(account->model)
                             ? " (counted as no more than an even guess loses)"
                             : "";
    List steering = list_heads(arena, account->model, head->steered_by);
    return arena_format(arena,
                        ". No faithful rule was found%s: the best keeps " FIGURE
                        " of what the pattern gains%s, its average by position " FIGURE
                        " and by tokens " FIGURE "%s%s%s",
                        decides, capped,
                        steering.count ? ". " EITHER("It needs ", "They need ") : "",
                        list_text(&steering), steering.count ? " to choose where to look" : "");
}

static const char *gist_words(Arena *arena, const Model *model, const Moves *moves) {
    Text text = text_new(arena);
    for (const Mapping *at = moves->gist; at < moves->gist + moves->n_gist; at++)
        text_printf(&text, "%s%s to %s", text.size ? ", " : "",
                    token_words(arena, model->token_names, at->source),
                    token_words(arena, model->output_names, at->output));
    return text_string(&text);
}

static const char *readers_of(Arena *arena, const Model *model, const Moves *moves, int into) {
    List heads = list_new(arena);
    for (int h = 0; h < model->total_heads; h++)
        if (moves->readers[READERS_PER_HEAD * h + into]) list_add(&heads, model->heads[h].name);
    return !moves->to_later[into] ? "" : heads.count ? list_text(&heads) : "later heads";
}

/* "the queries and keys of L1H0, and the values of L1H1". */
static const char *readers_words(Arena *arena, const Model *model, const Moves *moves) {
    static const char *const INPUTS[] = {"queries", "keys", "values"};
    List all = list_new(arena);
    bool told[READERS_PER_HEAD] = {0};
    for (int first = 0; first < READERS_PER_HEAD; first++) {
        const char *heads = readers_of(arena, model, moves, first);
        List inputs = list_new(arena);
        for (int into = first; *heads && into < READERS_PER_HEAD; into++) {
            if (told[into] || strcmp(heads, readers_of(arena, model, moves, into)) != 0) continue;
            list_add(&inputs, INPUTS[into]);
            told[into] = true;
        }
        if (inputs.count)
            list_add(&all, arena_format(arena, "the %s of %s", list_text(&inputs), heads));
    }
    return list_text(&all);
}

static void describe_moves(const Model *model, const Moves *moves, const char *it, List *clauses) {
    Arena *arena = clauses->text.arena;
    const char *readers = readers_words(arena, model, moves);
    if (moves->movement == MOVES_COPY)
        list_add(clauses, arena_format(arena, "cop" EITHER("ies", "y") " %s", it));
    List copied = list_new(arena);
    for (int i = 0; i < moves->n_gist; i++)
        list_add(&copied, token_words(arena, model->token_names, moves->gist[i].source));
    if (moves->movement == MOVES_COPY_SOME)
        list_add(clauses, arena_format(arena, "cop" EITHER("ies", "y") " some tokens, chiefly %s",
                                       list_text(&copied)));
    if (moves->movement == MOVES_SUPPRESS)
        list_add(clauses, arena_format(arena, "suppress" EITHER("es", "") " %s", it));
    if (moves->movement == MOVES_MAP && !moves->from_heads)
        list_add(clauses, arena_format(arena, VERB("map") " %s by a table (%s)", it,
                                       gist_words(arena, model, moves)));
    if (moves->to_logits && moves->from_heads)
        list_add(clauses, VERB("bring") " to the logits what earlier heads left there");
    if (moves->to_logits && !moves->from_heads && !moves->movement && is_yes(moves->matters))
        list_add(clauses, VERB("write") " to the logits");
    if (*readers)
        list_add(clauses,
                 arena_format(arena, "pass" EITHER("es", "") " %s to %s",
                              moves->from_tokens ? it : "what " EITHER("it finds", "they find"),
                              readers));
}

bool is_active(const Account *account, int head) {
    return account->heads[head].n_terms > 0 || is_yes(account->moves[head].matters);
}

static void describe_head(Arena *arena, Telling *telling, int h) {
    const Account *account = telling->account;
    const HeadAccount *head = &account->heads[h];
    Predicate *predicate = &telling->predicates[h];
    List clauses = list_new(arena);
    if (!is_yes(account->attention_matters)) {
        predicate->text = "ha" EITHER("s", "ve") " no rule that this data can prove";
        return;
    }
    if (!head->given)
        telling->looking[h] = describe_looking(account->model, head, &clauses, predicate);
    const char *it =
        clauses.count == 1 && head->faithful && predicate->n_figures && !telling->looking[h].several
            ? "it"
            : "what " EITHER("it finds", "they find");
    const char *stray =
        !head->faithful && !head->given ? stray_words(arena, account, head, predicate)
        : telling->looking[h].partial
            ? ". " EITHER("Its rule has", "Their rules have") " more than these words tell"
            : "";
    if (head->given) {
        list_add(&clauses,
                 head->faithful
                     ? VERB("keep") " most of what " ITS
                                    " pattern gains on the given rule, which shares " FIGURE
                                    " of " ITS " attention"
                     : EITHER("does", "do") " worse on the given rule, which shares " FIGURE
                                            " of " ITS " attention");
        predicate_add_figure(predicate, fmax(head->overlap, 0));
    }
    if (clauses.count == 0 && head->faithful)
        list_add(&clauses, head->n_terms == 0         ? "would do as well attending evenly"
                           : head->overlap >= ATTENDS ? VERB("attend") " as " ITS " rule says"
                                                      : "would keep most of what " ITS
                                                        " pattern gains on " ITS " rule");
    describe_moves(account->model, &account->moves[h], it, &clauses);
    if (account->moves[h].matters.evidence == EVIDENCE_NO)
        list_add(&clauses, EITHER("costs", "each cost") " next to nothing to remove alone");
    predicate->text = arena_format(
        arena, "%s%s",
        clauses.count ? list_of_clauses(&clauses) : "ha" EITHER("s", "ve") " no clear part", stray);
}

Telling telling_new(Arena *arena, const Account *account) {
    size_t n_heads = (size_t)account->model->total_heads;
    Telling telling = {account, arena_new(arena, Predicate, n_heads),
                       arena_new(arena, Looking, n_heads)};
    for (int h = 0; !arena->failed && h < account->model->total_heads; h++)
        if (account->heads[h].chosen) describe_head(arena, &telling, h);
    return telling;
}

const char *head_sentence(Arena *arena, const Telling *telling, int head) {
    List name = list_new(arena);
    list_add(&name, telling->account->model->heads[head].name);
    return sentence_of(&name, &telling->predicates[head]);
}

/* ---- The model ---- */

static const char *owned_words(Arena *arena, const Model *model, const Division *division,
                               int head) {
    const char *const *names = division->by == BY_TARGET  ? model->output_names
                               : division->by == BY_TOKEN ? model->token_names
                                                          : NULL;
    List ranges = list_new(arena);
    for (int v = 0, first = 0; v < division->n_values; v++) {
        if (division->owners[v] != head) continue;
        if (v == 0 || division->owners[v - 1] != head ||
            division->values[v - 1] + 1 != division->values[v])
            first = v;
        if (v + 1 < division->n_values && division->owners[v + 1] == head &&
            division->values[v] + 1 == division->values[v + 1])
            continue;
        if (ranges.count >= MOST_RANGES) {
            list_add(&ranges, "others");
            break;
        }
        list_range(&ranges, names, division->values[first], division->values[v]);
    }
    return list_text(&ranges);
}

static void tell_division(const Model *model, const Division *division, Findings *out) {
    static const char *const HOW[N_DIVIDERS] = {"split the vocabulary, by the answer",
                                                "split the vocabulary, by the current token",
                                                "divide the work by position"};
    List heads = list_new(out->arena);
    Text parts = text_new(out->arena);
    for (int h = 0; h < model->total_heads; h++) {
        const char *owned = owned_words(out->arena, model, division, h);
        if (!*owned) continue;
        text_printf(&parts, parts.size ? "; %s for %s" : "%s matters most for %s",
                    model->heads[h].name, owned);
        list_add(&heads, model->heads[h].name);
    }
    if (heads.count)
        findings_say(out, "%s %s: %s.", list_text(&heads), HOW[division->by], text_string(&parts));
}

/* `left` [total_heads] is cleared as heads are told. */
static void tell_layer(const Telling *telling, int layer, bool *left, Findings *out) {
    const Model *model = telling->account->model;
    int end = (layer + 1) * model->spec.n_heads, n_sentences = 0;
    List untold = list_new(out->arena);
    for (int h = layer * model->spec.n_heads; h < end; h++) {
        if (!left[h]) continue;
        if (n_sentences++ >= MOST_SENTENCES_A_LAYER) {
            list_add(&untold, model->heads[h].name);
            continue;
        }
        Predicate predicate = telling->predicates[h];
        List heads = list_new(out->arena);
        for (int other = h; other < end; other++) {
            if (!left[other] || !predicate_absorb(&predicate, &telling->predicates[other]))
                continue;
            list_add(&heads, model->heads[other].name);
            left[other] = false;
        }
        findings_sentence(out, "summary", sentence_of(&heads, &predicate));
    }
    if (untold.count)
        findings_say(out, "The layer also has %s, whose rules are listed with the rest.",
                     list_text(&untold));
    tell_division(model, &telling->account->divisions[layer], out);
}

static void tell_proof(const Account *account, Findings *out) {
    const Effect *rules = &account->on_rules, *even = &account->on_even;
    int n_chosen = 0;
    for (int h = 0; h < account->model->total_heads; h++) n_chosen += account->heads[h].chosen;
    if (account->attention_matters.evidence == EVIDENCE_NO)
        findings_say(out,
                     "There is no pattern to explain: with even attention the loss is %.3f, which "
                     "is not %.2g nats above the model's %.3f.",
                     even->loss, account->notable, even->baseline_loss);
    else if (!is_yes(account->attention_matters))
        findings_say(out,
                     "Even attention gives a loss of %.3f and the model's own %.3f, which is %s "
                     "that its patterns matter.",
                     even->loss, even->baseline_loss,
                     too_few_test_rows(account->attention_matters).text);
    else
        findings_say(out,
                     "With %s in place of %s attention, the model's accuracy is %.1f%% (%.1f%% on "
                     "its own), and it recovers %.0f%% of what it gains over even attention.",
                     n_chosen == 1 ? "that rule" : "the rules",
                     n_chosen == 1 ? "the head's" : "the heads'", 100 * rules->accuracy,
                     100 * rules->baseline_accuracy, round(100 * recovered(rules, even)) + 0.0);
}

/* What `recovered` hides: rules that are useless, and patterns that there was little need of. */
static void qualify_proof(const Account *account, Findings *out) {
    const Effect *rules = &account->on_rules, *even = &account->on_even;
    double guess = even_guess_loss(account->model);
    if (rules->baseline_loss < guess && rules->loss > guess + NOTABLE_LOSS)
        findings_say(out, "Its loss is then %.3f, though, where an even guess has %.3f.",
                     rules->loss, guess);
    if (even->change < PATTERNS_ADD_LITTLE * (guess - even->baseline_loss))
        findings_say(out,
                     "That gain is small: with even attention the loss is %.3f (%.3f on its own), "
                     "and the accuracy %.1f%%.",
                     even->loss, even->baseline_loss, 100 * even->accuracy);
}

/* Whether some tokens are named by numbers that do not rise with their ids. */
static bool names_out_of_order(const Model *model) {
    double last = -INFINITY;
    for (int t = 0; model->token_names && t < model->spec.d_vocab; t++) {
        char *end;
        double number = strtod(model->token_names[t], &end);
        if (*end || end == model->token_names[t] || !isfinite(number)) continue;
        if (number < last) return true;
        last = number;
    }
    return false;
}

static void qualify_order(const Telling *telling, const bool *told, Findings *out) {
    bool by_ids = false;
    for (int h = 0; h < telling->account->model->total_heads; h++)
        by_ids |= told[h] && telling->looking[h].by_ids;
    if (by_ids && names_out_of_order(telling->account->model))
        findings_say(out, "Larger and smaller are said of the tokens' ids, which are not in the "
                          "order of the numbers that name them.");
}

void tell_account(const Telling *telling, const bool *told, Findings *out) {
    const Account *account = telling->account;
    bool *left = arena_copy(out->arena, told, (size_t)account->model->total_heads);
    for (int layer = 0;
         left && is_yes(account->attention_matters) && layer < account->model->spec.n_layers;
         layer++)
        tell_layer(telling, layer, left, out);
    qualify_order(telling, told, out);
    tell_proof(account, out);
    if (is_yes(account->attention_matters)) qualify_proof(account, out);
}
