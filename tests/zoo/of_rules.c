/* What `rules` and `explain` say of a model's rules as a whole, and how a sentence about heads
 * falls into the clauses of of_clauses.c. */
#include <math.h>
#include <string.h>

#include "tests/zoo/claims.h"

static const Value *rule_rows(const Hearing *hearing) {
    const Value *rules = value_get(hearing->json, "rules");
    return rules ? rules : value_get(hearing->json, "heads");
}

const char *rule_of(const Hearing *hearing, int head) {
    const Value *rows = rule_rows(hearing);
    for (size_t i = 0; rows && i < rows->count; i++)
        if (head_named(hearing->model, string_in(rows->items[i], "name")) == head)
            return string_in(rows->items[i], "rule");
    return NULL;
}

/* Every head that has a rule is on it; or on `instead`. */
static Trial on_rules(const Hearing *hearing, const Witness *w, const char *instead,
                      CriterionKind kind) {
    Pattern *patterns = zoo_new(Pattern, w->model->total_heads);
    for (int h = 0; h < w->model->total_heads; h++)
        if (rule_of(hearing, h))
            patterns[h] = pattern_of_rule(instead ? instead : rule_of(hearing, h));
    return witness_try(w, (Change){.patterns = patterns, .kind = kind});
}

double next_to_nothing(const Hearing *hearing) {
    double kl =
        mean_of(hearing->search, on_rules(hearing, hearing->search, "0", CRITERION_KL).cost).mean;
    return fmax(0.01 * fmin(kl, log(hearing->model->spec.d_vocab_out)), 2e-4);
}

double notable_loss(const Hearing *hearing) {
    return fmin(NOTABLE_LOSS, next_to_nothing(hearing));
}

Estimate cost_of_even_attention(const Hearing *hearing) {
    return mean_of(hearing->rows, on_rules(hearing, hearing->rows, "0", CRITERION_LOSS).extra);
}

/* ---- The proof ---- */

static void check_unproven(Claim *claim) {
    const Witness *w = claim->hearing->rows;
    Estimate even = cost_of_even_attention(claim->hearing);
    double own = mean_of(w, witness_try(w, (Change){0}).cost).mean,
           notable = notable_loss(claim->hearing);
    bool settled = says(claim, "no pattern");
    expect_verdict(claim, even, notable, settled ? EVIDENCE_NO : EVIDENCE_TOO_LITTLE);
    expect_rows_settle(claim, even, notable, 0.5);
    expect_figure(claim, 0, own + even.mean, 0);
    if (settled) expect_figure(claim, 1, notable, 0);
    expect_figure(claim, settled ? 2 : 1, own, 0);
}

static void check_proof(Claim *claim) {
    const Witness *w = claim->hearing->rows;
    Estimate even = cost_of_even_attention(claim->hearing);
    Trial ruled = on_rules(claim->hearing, w, NULL, CRITERION_LOSS);
    expect_verdict(claim, even, notable_loss(claim->hearing), EVIDENCE_YES);
    expect_figure(claim, 0, 100 * mean_of(w, ruled.correct).mean, 0);
    expect_figure(claim, 1, 100 * mean_of(w, witness_try(w, (Change){0}).correct).mean, 0);
    expect_figure(claim, 2, 100 * (1 - mean_of(w, ruled.extra).mean / even.mean), 0);
}

static void check_worse_than_guess(Claim *claim) {
    const Witness *w = claim->hearing->rows;
    double loss = mean_of(w, on_rules(claim->hearing, w, NULL, CRITERION_LOSS).cost).mean,
           guess = log(w->model->spec.d_vocab_out);
    expect(claim, loss > guess, "that is no worse");
    expect_figure(claim, 0, loss, 0);
    expect_figure(claim, 1, guess, 0);
}

static void check_small_gain(Claim *claim) {
    const Witness *w = claim->hearing->rows;
    Trial even = on_rules(claim->hearing, w, "0", CRITERION_LOSS);
    double loss = mean_of(w, even.cost).mean,
           own = mean_of(w, witness_try(w, (Change){0}).cost).mean;
    expect(claim, loss - own < PATTERNS_ADD_LITTLE * (log(w->model->spec.d_vocab_out) - own),
           "it is not");
    expect_figure(claim, 0, loss, 0);
    expect_figure(claim, 1, own, 0);
    expect_figure(claim, 2, 100 * mean_of(w, even.correct).mean, 0);
}

static void check_fitted_rows(Claim *claim) {
    expect(claim, claim->figures->value <= (double)claim->hearing->further->n_rows,
           "there are fewer");
    expect_figure(claim, 1, claim->hearing->rows->n_rows, 0);
}

static void check_measured_rows(Claim *claim) {
    expect_figure(claim, 0, claim->hearing->rows->n_rows, 0);
}

static void check_listed(Claim *claim) {
    for (const char **name = items_of(claim->texts[0]); *name; name++)
        expect(claim, rule_of(claim->hearing, head_named(claim->hearing->model, *name)),
               "%s has no rule in the table", *name);
}

/* ---- Dividing the work ---- */

static Estimate cost_at_value(const Claim *claim, int head, int value) {
    const Witness *w = claim->hearing->rows;
    const double *extra = witness_remove(w, head).extra;
    Cellwise there = cellwise_new(w);
    for (int at = 0; at < w->n_rows * w->length; at++) {
        const Sequence *row = &w->rows[at / w->length].sequence;
        int i = at % w->length;
        if (value == (says(claim, "by position")  ? i
                      : says(claim, "the answer") ? row->targets[i]
                                                  : row->tokens[i]))
            there[at] = extra[at];
    }
    return mean_of(w, there);
}

static void check_owner(Claim *claim, int head, const char *list) {
    const Model *model = claim->hearing->model;
    bool by_position = says(claim, "by position"), by_answer = says(claim, "the answer");
    int size = by_position ? model->spec.n_ctx
               : by_answer ? model->spec.d_vocab_out
                           : model->spec.d_vocab;
    const bool *owned = values_listed(model, list, size, !by_position, by_answer);
    expect(claim, owned && head >= 0, "\"%s\" cannot be read", list);
    for (int value = 0; owned && !claim->fault && value < size; value++) {
        if (!owned[value]) continue;
        Estimate own = cost_at_value(claim, head, value);
        expect_verdict(claim, own, 0, EVIDENCE_YES);
        for (int other = 0; other < model->total_heads; other++) {
            if (other == head || model->heads[other].layer != model->heads[head].layer) continue;
            double rival = cost_at_value(claim, other, value).mean;
            expect(claim, own.mean >= OWNS * rival, "for %d, %s costs %.4f and %s %.4f", value,
                   model->heads[head].name, own.mean, model->heads[other].name, rival);
        }
    }
}

static void check_division(Claim *claim) {
    Claim part;
    for (const char *rest = zoo_format("%s; ", claim->texts[1]);
         fits("* {matters most |}for *; *", rest, &part); rest = part.texts[2])
        check_owner(claim, head_named(claim->hearing->model, part.texts[0]), part.texts[1]);
}

/* ---- Sentences about heads ---- */

/* A clause starts with one of these, after a comma or a full stop. */
static const char *clause_after(const char *text) {
    static const char *const OPENINGS[] = {
        "attend{s|} *",          "lean{s|} *",      "avoid{s|} *",
        "cop{ies|y} *",          "suppress{es|} *", "map{s|} *",
        "bring{s|} *",           "write{s|} *",     "pass{es|} *",
        "{costs|each cost} *",   "No faithful *",   "{Its rule has|Their rules have} *",
        "{It needs|They need} *"};
    if (strncmp(text, ", ", 2) != 0 && strncmp(text, ". ", 2) != 0) return NULL;
    text += strncmp(text, ", and ", 6) == 0 ? 6 : 2;
    for (size_t i = 0; i < COUNT_OF(OPENINGS); i++)
        if (fits(OPENINGS[i], text, &(Claim){0})) return text;
    return NULL;
}

static void check_clauses(Claim *claim) {
    const char *text = claim->sentence;
    bool *heads = zoo_new(bool, claim->hearing->model->total_heads);
    for (Claim part; fits("L#H#{, | and | }*", text, &part); text = part.texts[0]) {
        int head = head_named(claim->hearing->model,
                              zoo_format("L%gH%g", part.figures[0].value, part.figures[1].value));
        if (head >= 0) heads[head] = true;
        expect(claim, head >= 0, "there is no such head");
    }
    for (const char *end = text; *end; end++) {
        const char *next = end[1] ? clause_after(end) : end;
        if (!next) continue;
        for (int h = 0; h < claim->hearing->model->total_heads; h++)
            if (heads[h])
                judge_clause(claim->hearing, claim->sentence, h,
                             zoo_format("%.*s", (int)(end - text), text));
        text = end = next;
    }
}

void judge_head_sentences(const Hearing *hearing) {
    const Value *rows = rule_rows(hearing), *summary = value_get(hearing->json, "summary");
    for (size_t i = 0; rows && i < rows->count; i++) {
        const char *sentence = string_in(rows->items[i], "sentence"),
                   *moves = string_in(rows->items[i], "moves");
        if (moves && strstr(sentence, "no rule") && fits("{copies|suppresses}", moves, &(Claim){0}))
            judge_clause(hearing, "the column moves",
                         head_named(hearing->model, string_in(rows->items[i], "name")),
                         zoo_format("%s it", moves));
        for (size_t told = 0; sentence && told < summary->count; told++)
            if (strcmp(summary->items[told]->string, sentence) == 0) sentence = NULL;
        if (sentence) judge_sentence(hearing, sentence);
    }
}

Kind RULES_KINDS[] = {
    KIND("There is no pattern to explain: with even attention the loss is #, which is not # nats "
         "above the model's #.",
         check_unproven),
    KIND("Even attention gives a loss of # and the model's own #, which is too little evidence (*) "
         "that its patterns matter.",
         check_unproven),
    KIND("With {that rule|the rules} in place of the {head's|heads'} attention, the model's "
         "accuracy "
         "is #% (#% on its own), and it recovers #% of what it gains over even attention.",
         check_proof),
    KIND("Its loss is then #, though, where an even guess has #.", check_worse_than_guess),
    KIND("That gain is small: with even attention the loss is # (# on its own), and the accuracy "
         "#%.",
         check_small_gain),
    KIND("Fitted on # rows; every figure is from # others.", check_fitted_rows),
    KIND("Measured on # rows.", check_measured_rows),
    KIND("A share in brackets is of the head's own attention, *", NULL),
    KIND("The layer also has *, whose rules are listed with the rest.", check_listed),
    KIND("* split the vocabulary, by the answer: *.", check_division),
    KIND("* split the vocabulary, by the current token: *.", check_division),
    KIND("* divide the work by position: *.", check_division),
    KIND("L#H#{, | }*.", check_clauses),
    {0},
};
