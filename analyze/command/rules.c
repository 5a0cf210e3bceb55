#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analyze/command/options.h"
#include "analyze/data/saved.h"
#include "common/base/words.h"

/* ---- Findings ---- */

static void report_heads(const Telling *telling, const char *name, const char *title,
                         Findings *out) {
    static const Column COLUMNS[] = {
        {"name", "head", SHOW_FIXED},
        {"rule", NULL, SHOW_HIDDEN},
        {"_named", NULL, SHOW_HIDDEN},
        {.name = "terms"},
        {.name = "faithful"},
        {"loss", "loss on its rule", SHOW_FIXED},
        {"loss_error", NULL, SHOW_ERROR},
        {"uniform_loss", "if even", SHOW_FIXED},
        {"position_loss", "by position", SHOW_FIXED},
        {"token_loss", "by tokens", SHOW_FIXED},
        {"overlap", NULL, SHOW_SHORT},
        {.name = "moves"},
        {"sentence", NULL, SHOW_HIDDEN},
        {0},
    };
    const Account *account = telling->account;
    Finding *table = findings_table(out, name, title, COLUMNS);
    for (int h = 0; h < account->model->total_heads; h++) {
        const HeadAccount *head = &account->heads[h];
        if (!head->chosen) continue;
        put_row(table, cell_text(account->model->heads[h].name), cell_text(head->rule),
                cell_text(head->named), cell_integer(head->n_terms), cell_bool(head->faithful),
                cell_number(head->on_rule.loss), cell_number(head->on_rule.change_error),
                cell_number(head->on_even.loss), cell_number(head->by_position.loss),
                cell_number(head->by_tokens.loss), cell_number(head->overlap),
                cell_text(MOVEMENT_NAMES[account->moves[h].movement]),
                cell_text(head_sentence(out->arena, telling, h)));
    }
}

static void report_terms(const Account *account, Findings *out) {
    static const Column COLUMNS[] = {{.name = "head"},
                                     {"term", NULL, SHOW_HIDDEN},
                                     {"worth", "extra loss without", SHOW_SIGNED},
                                     {"", "term", SHOW_FIXED},
                                     {0}};
    Finding *table = findings_table(out, "terms", NULL, COLUMNS);
    for (int h = 0; h < account->model->total_heads; h++)
        for (int t = 0; t < account->heads[h].n_terms; t++) {
            const TermWorth *term = &account->heads[h].terms[t];
            table->title = "A head's rule is the sum of its terms";
            put_row(table, cell_text(account->model->heads[h].name), cell_text(term->text),
                    cell_number(term->worth), cell_text(term->named));
        }
}

static void report_divisions(const Account *account, Findings *out) {
    const Model *model = account->model;
    Finding *table = findings_list(out, "division", "head by value");
    for (const Division *division = account->divisions;
         division < account->divisions + model->spec.n_layers; division++)
        for (int v = 0; v < division->n_values; v++)
            if (division->owners[v] >= 0)
                put_row(table, cell_text(model->heads[division->owners[v]].name),
                        cell_text(DIVIDER_NAMES[division->by]), cell_integer(division->values[v]));
}

void report_account(const Telling *telling, const char *name, const char *title, Findings *out) {
    const Account *account = telling->account;
    const Effect *rules = &account->on_rules, *even = &account->on_even;
    findings_number(out, "recovered", NULL, recovered(rules, even), SHOW_FIXED);
    findings_number(out, "recovered_error", NULL, rules->change_error / fabs(even->change),
                    SHOW_HIDDEN);
    findings_number(out, "rules_loss", NULL, rules->loss, SHOW_FIXED);
    findings_number(out, "uniform_loss", NULL, even->loss, SHOW_FIXED);
    findings_number(out, "rules_accuracy", NULL, rules->accuracy, SHOW_PERCENT);
    findings_number(out, "full_accuracy", NULL, rules->baseline_accuracy, SHOW_PERCENT);
    report_heads(telling, name, title, out);
    report_terms(account, out);
    report_divisions(account, out);
    bool shares = false;
    for (int h = 0; h < account->model->total_heads; h++)
        shares |= telling->predicates[h].n_figures > 0;
    if (shares)
        findings_note(out, "A share in brackets is of the head's own attention, where that matters "
                           "and there is such a source.");
}

/* ---- The command ---- */

static bool read_rule(Arena *arena, const Model *model, const char *typed, const Rule **given,
                      Error *err) {
    const char *equals = strchr(typed, '=');
    Phrase name;
    const char *before = arena_format(arena, "%.*s", equals ? (int)(equals - typed) : 0, typed);
    int h;
    if (!arena_ok(arena, err)) return false;
    if (!equals || !next_word(&before, &name) || count_words(before) > 0 || equals[1] == '=')
        return bad_input(err, "--rule %s: start with the head, as in --rule \"L0H0=s == d - 1\"",
                         typed);
    if (!model_find_head(model, name.text, &h, err)) return error_in(err, "--rule: ");
    if (given[h]) return bad_input(err, "--rule gives %s two rules; keep one", name.text);
    given[h] = rule_parse(arena, equals + 1, model->token_names, model->spec.d_vocab, err);
    return given[h] || error_in(err, "the rule \"%.200s\" of %s: ", equals + 1, name.text);
}

bool read_rules(Arena *arena, const Model *model, StringList typed, const Rule *const **rules,
                Error *err) {
    const Rule **given = arena_alloc(arena, (size_t)model->total_heads, sizeof(Rule *));
    *rules = given;
    bool ok = arena_ok(arena, err);
    for (size_t i = 0; ok && i < typed.count; i++)
        ok = read_rule(arena, model, typed.items[i], given, err);
    return ok;
}

static bool read_request(Arena *arena, const Model *model, const RulesOptions *options,
                         AccountRequest *request, Error *err) {
    bool *chosen = arena_new(arena, bool, (size_t)model->total_heads);
    *request = (AccountRequest){options->terms ? options->terms : DEFAULT_TERMS, chosen, NULL};
    if (!arena_ok(arena, err)) return false;
    if (model->total_heads == 0)
        return bad_input(err, "the model has no layers, and so no head to find a rule for");
    if (!model_choose_heads(model, options->heads, chosen, err)) return error_in(err, "--heads: ");
    return read_rules(arena, model, options->rules, &request->given, err);
}

static bool analyse(Arena *arena, const Subject *subject, const void *options, Findings *out,
                    Error *err) {
    AccountRequest request;
    Split split;
    Account account;
    if (!read_request(arena, &subject->model, options, &request, err) ||
        !subject_split(arena, subject, INT64_MAX, &split, err) ||
        (out->wants_tensors && !saved_begin(&split.test.data, 0, out, err)) ||
        !account_find(arena, &split, &request, &account, err))
        return false;
    Telling telling = telling_new(arena, &account);
    bool *told = arena_new(arena, bool, (size_t)subject->model.total_heads);
    if (!arena_ok(arena, err)) return false;
    for (int h = 0; h < subject->model.total_heads; h++)
        told[h] = account.heads[h].given || (account.heads[h].chosen && is_active(&account, h));
    tell_account(&telling, told, out);
    findings_number(out, "full_loss", "loss of the model", account.on_rules.baseline_loss,
                    SHOW_FIXED);
    findings_number(out, NULL, "  on the rules", account.on_rules.loss, SHOW_FIXED);
    findings_number(out, NULL, "  with even attention", account.on_even.loss, SHOW_FIXED);
    findings_integer(out, "search_rows", NULL, account.fit_rows);
    findings_integer(out, "test_rows", NULL, split.test.data.n_rows);
    report_account(&telling, "heads", "Each head alone on its rule", out);
    if (account.fit_rows)
        findings_note(out, "Fitted on %" PRId64 " rows; every figure is from %" PRId64 " others.",
                      account.fit_rows, split.test.data.n_rows);
    else
        findings_note(out, "Measured on %" PRId64 " rows.", split.test.data.n_rows);
    return true;
}

static const Flag FLAGS[] = {
    {"--terms", "N", FLAG_INT, offsetof(RulesOptions, terms), .least = 1, .most = MAX_TERMS,
     .help = "the most terms in a head's rule (6)"},
    {"--heads", "LIST", FLAG_TEXT, offsetof(RulesOptions, heads),
     .help = "only these, as in L0H1,L1; the others keep their own attention"},
    {"--rule", "HEAD=RULE", FLAG_TEXTS, offsetof(RulesOptions, rules),
     .help = "test this rule for the head, instead of finding one"},
    {0},
};

const Command RULES_COMMAND = {
    .name = "rules",
    .summary = "what rule does each head follow?",
    .about =
        "Finds a short rule for where each head looks, such as 5.1*(tok[s-1] == tok[d]), where d "
        "is the destination and s the source. It proves the rules on other rows, by running the "
        "model on them in place of the heads' own attention. Recovered is (loss with even "
        "attention - loss on the rules) / (loss with even attention - the model's loss).",
    .examples = "headlight-analyze rules runs/max\n"
                "headlight-analyze rules runs/sort --terms 3 --json\n"
                "headlight-analyze rules runs/induction --heads L0H0 --rule \"L0H0=s == d - 1\"",
    .flags = FLAGS,
    .options_size = sizeof(RulesOptions),
    .data = DATA_REQUIRED,
    .analyse = analyse,
};
