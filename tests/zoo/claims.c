#include "tests/zoo/claims.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/format/utf8.h"

static Kind *const SENTENCE_LISTS[] = {
    EXPLAIN_KINDS, CIRCUITS_KINDS, HEADS_KINDS,   CURVE_KINDS, PART_KINDS,
    SWEEP_KINDS,   COMMON_KINDS,   RETIRED_KINDS, RULES_KINDS, NULL};
static Kind *const CLAUSE_LISTS[] = {CLAUSE_KINDS, NULL};

static int n_unknown;
static bool rehearsing, rehearsal_failed;

/* ---- Matching ---- */

/* The slack is half a unit of the last digit. Returns what follows, or NULL. */
static const char *read_figure(const char *text, Printed *figure) {
    char *end;
    if (!isdigit((unsigned char)text[*text == '-' || *text == '+'])) return NULL;
    figure->value = strtod(text, &end);
    if (end[-1] == '.') end--;
    size_t size = (size_t)(end - text);
    const char *point = memchr(text, '.', size), *exponent = memchr(text, 'e', size);
    double decimals = point ? (double)((exponent ? exponent : end) - point - 1) : 0;
    figure->slack = 0.5 * pow(10, (exponent ? strtod(exponent + 1, NULL) : 0) - decimals);
    return end;
}

static const char *read_range(const char *text, Printed *figure) {
    Printed high;
    const char *rest = read_figure(text, figure);
    const char *end = rest && strncmp(rest, " to ", 4) == 0 ? read_figure(rest + 4, &high) : NULL;
    if (!end) return rest;
    *figure =
        (Printed){(figure->value + high.value) / 2, (high.value - figure->value) / 2 + high.slack};
    return end;
}

static bool match(const char *wording, const char *text, Printed *figures, const char **texts) {
    for (; *wording && !strchr("#&*{", *wording); wording++, text++)
        if (*wording != *text) return false;
    if (!*wording) return !*text;
    if (*wording == '*') {
        for (const char *end = text; end == text || end[-1]; end++) {
            if (!match(wording + 1, end, figures, texts + 1)) continue;
            *texts = zoo_format("%.*s", (int)(end - text), text);
            return true;
        }
        return false;
    }
    if (*wording != '{') {
        text = (*wording == '&' ? read_range : read_figure)(text, figures);
        return text && match(wording + 1, text, figures + 1, texts);
    }
    const char *rest = strchr(wording, '}') + 1;
    for (size_t size; ++wording < rest; wording += size) {
        size = strcspn(wording, "|}");
        if (strncmp(wording, text, size) == 0 && match(rest, text + size, figures, texts))
            return true;
    }
    return false;
}

bool fits(const char *wording, const char *sentence, Claim *claim) {
    return match(wording, sentence, claim->figures, claim->texts);
}

/* ---- Judging ---- */

static void judge(Kind *const *lists, Claim claim, const char *whole) {
    for (; *lists; lists++)
        for (Kind *kind = *lists; kind->wording; kind++) {
            if (!fits(kind->wording, claim.sentence, &claim)) continue;
            if (kind->check) kind->check(&claim);
            rehearsal_failed |= claim.fault != NULL;
            if (rehearsing) return;
            kind->n_checked++;
            kind->n_false += claim.fault != NULL;
            if (claim.fault)
                printf("FALSE: %s\n   in: %s\n  but: %s\n", whole, claim.hearing->command,
                       claim.fault);
            return;
        }
    n_unknown++;
    printf("UNKNOWN: %s\n     in: %s\n", whole, claim.hearing->command);
}

void judge_sentence(const Hearing *hearing, const char *sentence) {
    judge(SENTENCE_LISTS, (Claim){hearing, sentence, .head = -1}, sentence);
}

void judge_clause(const Hearing *hearing, const char *sentence, int head, const char *clause) {
    judge(CLAUSE_LISTS, (Claim){hearing, clause, .head = head},
          zoo_format("%s %s\n   of: %s", hearing->model->heads[head].name, clause, sentence));
}

bool would_be_false(const Hearing *hearing, const char *sentence) {
    bool was_rehearsing = rehearsing, had_failed = rehearsal_failed;
    rehearsing = true;
    rehearsal_failed = false;
    judge_sentence(hearing, sentence);
    bool failed = rehearsal_failed;
    rehearsing = was_rehearsing;
    rehearsal_failed = had_failed;
    return failed;
}

static void add_scores(Kind *const *lists, bool listed, Score *score) {
    for (; *lists; lists++)
        for (const Kind *kind = *lists; kind->wording; kind++) {
            if (!kind->check || (*lists == RETIRED_KINDS && !kind->n_checked)) continue;
            score->n_kinds++;
            score->n_kinds_met += kind->n_checked > 0;
            score->n_checked += kind->n_checked;
            score->n_false += kind->n_false;
            if (listed) printf("%7d %5d  %.100s\n", kind->n_checked, kind->n_false, kind->wording);
        }
}

Score score_so_far(bool listed) {
    Score score = {.n_unknown = n_unknown};
    if (listed) printf("checked false  kind\n");
    add_scores(SENTENCE_LISTS, listed, &score);
    add_scores(CLAUSE_LISTS, listed, &score);
    return score;
}

/* ---- For checks ---- */

void expect(Claim *claim, bool holds, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!holds && !claim->fault) claim->fault = arena_vformat(&zoo_arena, format, arguments);
    va_end(arguments);
}

void expect_figure(Claim *claim, int figure, double measured, double tolerance) {
    Printed printed = claim->figures[figure];
    expect(claim, fabs(printed.value - measured) <= printed.slack + tolerance + 1e-7,
           "its %g was measured as %.6g, give or take %.2g", printed.value, measured, tolerance);
}

void expect_verdict(Claim *claim, Estimate measured, double threshold, Evidence evidence) {
    Evidence found = judge_above(measured, threshold).evidence;
    expect(claim, found == evidence, "as to whether %.5g +- %.2g on %.0f rows is above %.5g: %s",
           measured.mean, measured.error, measured.rows, threshold, EVIDENCE_NAMES[found]);
}

void expect_rows_settle(Claim *claim, Estimate measured, double threshold, double share) {
    Claim part;
    if (!fits("*(about # rows would settle it)*", claim->sentence, &part)) return;
    double rows = ceil(share * part.figures->value);
    Estimate then = {measured.mean, measured.error * sqrt(measured.rows / rows), rows};
    expect(claim, judge_above(then, threshold).evidence != EVIDENCE_TOO_LITTLE,
           "%.0f of those rows would count, and leave %.5g +- %.2g against %.5g", rows, then.mean,
           then.error, threshold);
}

bool says(const Claim *claim, const char *words) {
    return strstr(claim->sentence, words) != NULL;
}

const char **items_of(const char *list) {
    const char **items = zoo_new(const char *, strlen(list) + 2), **next = items;
    for (Claim part = {0}; fits("*{, | and }*", list, &part); list = part.texts[1])
        *next++ = part.texts[0];
    *next = list;
    return items;
}

int head_named(const Model *model, const char *name) {
    for (int h = 0; h < model->total_heads; h++)
        if (strcmp(model->heads[h].name, name) == 0) return h;
    return -1;
}

int token_shown(const Model *model, const char *shown, bool is_output) {
    for (int t = 0; t < (is_output ? model->spec.d_vocab_out : model->spec.d_vocab); t++) {
        const char *name = (is_output ? model_output_name : model_token_name)(&zoo_arena, model, t);
        const char *visible = string_visible(&zoo_arena, name);
        if (!strcmp(shown, name) || !strcmp(shown, visible) ||
            !strcmp(shown, zoo_format("'%s'", visible)))
            return t;
    }
    return -1;
}

double number_in(const Value *object, const char *key) {
    const Value *member = value_get(object, key);
    return value_is(member, VALUE_BOOL) ? member->boolean
           : value_is_number(member)    ? member->number
                                        : NAN;
}

const char *string_in(const Value *object, const char *key) {
    const Value *member = value_get(object, key);
    return value_is(member, VALUE_STRING) ? member->string : NULL;
}
