#include "analyze/rules/account.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "analyze/measure/stand_in.h"
#include "analyze/rules/averages.h"
#include "analyze/rules/cost.h"
#include "analyze/rules/fit.h"
#include "analyze/rules/refine.h"

/* Refining runs the model many times for each head: on rows with about this many scored positions
 * in all, as far as the work of one pass over them, times the heads, stays under a limit. */
enum { REFINING_POSITIONS = 1 << 12, LEAST_REFINING_ROWS = 16, MOST_REFINING_ROWS = 1024 };
static const double REFINING_WORK = 1.2e9;

/* Of the divergence that even attention causes, and in nats. */
static const double NEGLIGIBLE_SHARE = 0.005, LEAST_NEGLIGIBLE = 1e-4;

double strictly_recovered(const Account *account, const Effect *other, const Effect *even) {
    return 1 - other->change / fmin(even->change, even_guess_loss(account->model));
}

/* Guides every chosen head, or just `only`, by its rule or by `other`. */
static void guide_heads(Arena *arena, const Account *account, int only, const char *other,
                        Guide *guides) {
    const Rule *shared = other ? own_rule(arena, other) : NULL;
    for (int h = 0; guides && h < account->model->total_heads; h++)
        if (only < 0 ? account->heads[h].chosen : h == only)
            guides[h] = guide_of_rule(other ? shared : own_rule(arena, account->heads[h].rule));
}

/* ---- Fitting ---- */

typedef struct {
    const Sample *samples;
    const bool *fitted;
    Quantities quantities;
    int first_head, most_terms;
    Formula *formulas;
    Error *failures; /* [total_heads] */
} Fitting;

static void fit_head(void *context, int item, int thread) {
    (void)thread;
    const Fitting *job = context;
    int h = job->first_head + item;
    if (job->fitted[h])
        formula_fit(&job->samples[h], job->quantities, job->most_terms, &job->formulas[h],
                    &job->failures[h]);
}

static bool fit_layers(Arena *arena, const Subject *search, Fitting *job, Error *err) {
    const Model *model = &search->model;
    job->failures = arena_new(arena, Error, (size_t)model->total_heads);
    for (; job->first_head < model->total_heads; job->first_head += model->spec.n_heads) {
        job->quantities = quantities_after(arena, job->formulas, job->first_head);
        if (!arena_ok(arena, err)) return false;
        watcher_tell(search->watcher, "head", job->first_head, model->total_heads);
        pool_run(search->pool, model->spec.n_heads, fit_head, job);
    }
    watcher_tell(search->watcher, "head", model->total_heads, model->total_heads);
    for (int h = 0; h < model->total_heads; h++) {
        if (job->failures[h].status == STATUS_OK) continue;
        *err = job->failures[h];
        return false;
    }
    return true;
}

/* Sets what counts as a small loss, from what even attention does to the predictions. */
static bool set_scale(Arena *arena, const Subject *search, Account *account, double *scored_per_row,
                      Error *err) {
    Guide *guides = arena_new(arena, Guide, (size_t)account->model->total_heads);
    guide_heads(arena, account, -1, "0", guides);
    Ablation even = {
        .with = ABLATE_ZERO, .n_trials = 1, .guides = guides, .criterion.kind = CRITERION_KL};
    Effect effect;
    if (!arena_ok(arena, err) || !ablation_measure(search, &even, &effect, err)) return false;
    account->negligible = fmax(
        NEGLIGIBLE_SHARE * fmin(effect.cost, even_guess_loss(account->model)), LEAST_NEGLIGIBLE);
    account->notable = fmin(NOTABLE_LOSS, 2 * account->negligible);
    *scored_per_row = effect.positions / (double)search->data.n_rows;
    return true;
}

static int64_t refining_rows(const Subject *search, double scored_per_row) {
    const Model *model = &search->model;
    double affordable =
        REFINING_WORK / pass_cost(&model->spec, search->data.max_length) / model->total_heads;
    return (int64_t)fmax(LEAST_REFINING_ROWS, fmin(fmin(MOST_REFINING_ROWS, affordable),
                                                   REFINING_POSITIONS / scored_per_row));
}

/* Fills samples[total_heads] from the search rows. */
static bool fit_rules(Arena *arena, const Split *split, int most_terms, Sample *samples,
                      Account *account, Error *err) {
    size_t n_heads = (size_t)account->model->total_heads;
    bool *fitted = arena_new(arena, bool, n_heads), any = false;
    Fitting job = {samples, fitted, .most_terms = most_terms,
                   .formulas = arena_new(arena, Formula, n_heads)};
    Subject first = subject_on_first(&split->search, MOST_REFINING_ROWS);
    double scored_per_row;
    if (!arena_ok(arena, err)) return false;
    for (size_t h = 0; h < n_heads; h++)
        any |= fitted[h] = account->heads[h].chosen && !account->heads[h].given;
    if ((any && !coster_fits(&first, err)) ||
        !set_scale(arena, &first, account, &scored_per_row, err))
        return false;
    if (!any) return true;
    int64_t wanted = refining_rows(&first, scored_per_row);
    Subject rows =
        subject_on_first(&split->further, wanted > first.data.n_rows ? wanted : first.data.n_rows);
    Subject few = subject_on_first(&rows, wanted);
    account->fit_rows = rows.data.n_rows;
    if (!samples_draw(arena, &rows, samples, err) || !fit_layers(arena, &rows, &job, err) ||
        !formulas_refine(&few, samples, fitted, account->negligible, job.formulas, err))
        return false;
    for (size_t h = 0; h < n_heads; h++) {
        if (!fitted[h]) continue;
        account->heads[h].formula = job.formulas[h];
        account->heads[h].rule = formula_text(arena, &job.formulas[h], NULL);
        account->heads[h].named = formula_text(arena, &job.formulas[h], account->model);
    }
    return true;
}

/* ---- Terms ---- */

/* The length of a sum's first term: up to a + or a - that is outside brackets and follows a value.
 */
static int term_length(const char *sum) {
    int depth = 0, at = 0;
    for (char last = '+'; sum[at]; at++) {
        char c = sum[at];
        bool follows_value = last == ')' || last == ']' || last == '.' ||
                             (isalnum((unsigned char)last) && tolower(last) != 'e');
        if ((c == '+' || c == '-') && depth == 0 && follows_value) break;
        depth += (c == '(' || c == '[') - (c == ')' || c == ']');
        if (c != ' ') last = c;
    }
    return at;
}

static void list_terms(Arena *arena, const Model *model, HeadAccount *head) {
    const Rule *rule = own_rule(arena, head->rule);
    if (!rule) return;
    bool is_condition = rule_is_condition(rule);
    size_t capacity = 0;
    for (const char *rest = head->rule; *rest && strcmp(head->rule, "0") != 0;) {
        int length = is_condition ? (int)strlen(rest) : term_length(rest), t = head->n_terms;
        head->terms = arena_grow(arena, head->terms, (size_t)t, &capacity, sizeof(TermWorth));
        if (!head->terms) return;
        const char *text = arena_format(arena, "%.*s", length - (rest[length - 1] == ' '), rest);
        const char *named =
            head->given ? text
                        : formula_text(arena, &(Formula){1, {head->formula.terms[t]}}, model);
        head->terms[head->n_terms++] = (TermWorth){text, named, NAN};
        rest += length;
    }
}

static const char *rule_without(Arena *arena, const HeadAccount *head, int left_out) {
    Text text = text_new(arena);
    text_putc(&text, '0');
    for (int t = 0; t < head->n_terms; t++)
        if (t != left_out) text_printf(&text, "%s%s", t ? "" : "+", head->terms[t].text);
    return text_string(&text);
}

/* ---- Proof ---- */

/* The trials are all heads on their rules, and all even; then each head alone on its rule, and
 * without each term in turn, and even. */
static bool prove(Arena *arena, const Subject *test, Account *account, Error *err) {
    size_t n_heads = (size_t)account->model->total_heads, n_trials = 2;
    for (HeadAccount *head = account->heads; head < account->heads + n_heads; head++) {
        if (head->chosen) list_terms(arena, account->model, head);
        n_trials += head->chosen ? 2 + (head->n_terms > 1 ? (size_t)head->n_terms : 0) : 0;
    }
    Guide *guides = arena_new(arena, Guide, size_mul(n_trials, n_heads)), *next = guides;
    Effect *effect = arena_new(arena, Effect, n_trials);
    if (!arena_ok(arena, err)) return false;
    guide_heads(arena, account, -1, NULL, next);
    guide_heads(arena, account, -1, "0", next += n_heads);
    for (int h = 0; h < (int)n_heads; h++) {
        const HeadAccount *head = &account->heads[h];
        if (!head->chosen) continue;
        guide_heads(arena, account, h, NULL, next += n_heads);
        guide_heads(arena, account, h, "0", next += n_heads);
        for (int t = 0; head->n_terms > 1 && t < head->n_terms; t++)
            guide_heads(arena, account, h, rule_without(arena, head, t), next += n_heads);
    }
    Ablation ablation = {.with = ABLATE_ZERO, .n_trials = (int)n_trials, .guides = guides};
    if (!arena_ok(arena, err) || !ablation_measure(test, &ablation, effect, err)) return false;
    account->on_rules = *effect++;
    account->on_even = *effect++;
    for (HeadAccount *head = account->heads; head < account->heads + n_heads; head++) {
        if (!head->chosen) continue;
        head->on_rule = *effect++;
        head->on_even = *effect++;
        if (!isfinite(head->on_rule.loss))
            return bad_input(
                err, "the rule of %s is not a finite number at every source, as x %% 0 is not",
                account->model->heads[head - account->heads].name);
        for (int t = 0; t < head->n_terms; t++)
            head->terms[t].worth =
                (head->n_terms > 1 ? effect++ : &head->on_even)->loss - head->on_rule.loss;
    }
    return true;
}

static double overlap_of(Arena *arena, const Sample *sample, const char *rule) {
    const double *q = sample_attention(arena, sample, rule);
    double sum = 0;
    for (size_t i = 0; q && i < sample->n_destinations; i++) {
        const Query *at = &sample->destinations[i];
        for (size_t c = at->first; c < at->end; c++)
            sum += at->weight * fmin(q[c], sample->attention[c]);
    }
    return sample->n_destinations ? sum : NAN;
}

/* `sample` is from the search rows. */
static bool study_stray(const Subject *test, const Sample *sample, int h, Account *account,
                        Error *err) {
    const Model *model = account->model;
    HeadAccount *head = &account->heads[h];
    Arena scratch = {0};
    Guide *guides = arena_new(&scratch, Guide, 2 * (size_t)model->total_heads);
    if (guides) {
        guides[h] = average_by_position(&scratch, sample, test->data.max_length);
        guides[model->total_heads + h] = average_by_tokens(&scratch, sample, model->spec.d_vocab);
    }
    Ablation averages = {.with = ABLATE_ZERO, .n_trials = 2, .guides = guides};
    Effect effects[2];
    bool ok = arena_ok(&scratch, err) && ablation_measure(test, &averages, effects, err);
    arena_free(&scratch);
    if (!ok) return false;
    head->by_position = effects[0];
    head->by_tokens = effects[1];
    return find_steering_heads(test, account->notable, h, head->steered_by, err);
}

static bool judge_heads(Arena *arena, const Subject *test, const Sample *searched, Account *account,
                        Error *err) {
    size_t n_heads = (size_t)account->model->total_heads;
    Sample *samples = arena_new(arena, Sample, n_heads);
    if (!arena_ok(arena, err) || !samples_draw(arena, test, samples, err)) return false;
    account->attention_matters = judge_above(effect_change(&account->on_even), account->notable);
    for (size_t h = 0; h < n_heads; h++) {
        HeadAccount *head = &account->heads[h];
        head->sample = samples[h];
        head->by_position.loss = head->by_tokens.loss = NAN;
        head->steered_by = arena_new(arena, bool, n_heads);
        if (!head->chosen) continue;
        head->overlap = overlap_of(arena, &samples[h], head->rule);
        if (!is_yes(account->attention_matters)) continue;
        head->faithful =
            head->on_rule.change <= 2 * account->negligible ||
            (head->on_even.change > 0 &&
             strictly_recovered(account, &head->on_rule, &head->on_even) >= FAITHFUL_RULE);
        if (!head->faithful && !head->given &&
            !study_stray(test, &searched[h], (int)h, account, err))
            return false;
    }
    return arena_ok(arena, err);
}

bool account_find(Arena *arena, const Split *split, const AccountRequest *request, Account *account,
                  Error *err) {
    const Model *model = &split->test.model;
    size_t n_heads = (size_t)model->total_heads;
    *account = (Account){model, .heads = arena_new(arena, HeadAccount, n_heads),
                         .moves = arena_new(arena, Moves, n_heads),
                         .divisions = arena_new(arena, Division, (size_t)model->spec.n_layers)};
    Sample *samples = arena_new(arena, Sample, n_heads);
    if (!arena_ok(arena, err)) return false;
    for (size_t h = 0; h < n_heads; h++) {
        HeadAccount *head = &account->heads[h];
        head->given = request->given && request->given[h];
        head->chosen = head->given || !request->chosen || request->chosen[h];
        if (head->given) head->rule = head->named = rule_with_ids(request->given[h]);
    }
    Subject test = split->test;
    return fit_rules(arena, split, request->most_terms, samples, account, err) &&
           prove(arena, &test, account, err) && subject_keep_means(arena, &test, err) &&
           judge_heads(arena, &test, samples, account, err) &&
           moves_measure(arena, &test, request->chosen, account->notable, account->moves, err) &&
           divisions_find(arena, &test, account->moves, account->notable, account->divisions, err);
}
