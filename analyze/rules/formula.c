#include "analyze/rules/formula.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/rule/rule.h"

enum { MOST_PLACES = 8 };

/* ---- Quantities ---- */

static const Quantity PLAIN[] = {
    {OF_AT, "d", .cost = 1},
    {OF_FROM, "tok[d]", .cost = 1},
    {OF_LAG, "d - s", .cost = 1},
    {OF_POSITION, "s", .cost = 1.01},
    {OF_MIRROR, "s + d", .cost = 1.05},
    {OF_TOKEN, "tok[s]", .cost = 1.02},
    {OF_BEFORE, "tok[s-1]", .cost = 1.1},
    {OF_PART, "s % 2 == 1", 1.05, "s % 2 == 0", {"even positions", "odd positions"}},
    {OF_PART, "s > 0", 1.05, "s == 0", {"the first token", "all but the first token"}},
    {OF_SLOPE, "(d - s)", 1, .words = {"later positions", "earlier positions"}},
    {OF_SLOPE, "tok[s]", 1, .words = {"smaller tokens", "larger tokens"}},
    {OF_ORDER,
     "tok[s] > tok[d]",
     1,
     "tok[s] <= tok[d]",
     {"tokens no larger than the current one", "tokens larger than the current one"}},
    {OF_ORDER,
     "tok[s] < tok[d]",
     1.01,
     "tok[s] >= tok[d]",
     {"tokens no smaller than the current one", "tokens smaller than the current one"}},
    {OF_SLOPE, "abs(tok[s] - tok[d])", 1.1,
     .words = {"tokens near the current one in value", "tokens far from the current one in value"}},
    {OF_SLOPE, "max(tok[s] - tok[d], 0)", 1.15,
     .words = {"tokens not far above the current one", "tokens far above the current one"}},
    {OF_SLOPE, "max(tok[d] - tok[s], 0)", 1.15,
     .words = {"tokens not far below the current one", "tokens far below the current one"}},
    {OF_MATCH,
     "tok[s] == tok[d]",
     1,
     "tok[s] != tok[d]",
     {"tokens other than the current one", "every copy of the current token"}},
    {OF_MATCH,
     "tok[s-1] == tok[d]",
     1,
     "tok[s-1] != tok[d]",
     {"what did not follow a copy of the current token",
      "whatever followed a copy of the current token"}},
};

/* A position that is found from the source's, or from the destination's. */
typedef struct {
    QuantityKind kind; /* OF_LAG: so many back; OF_MIRROR: this less it */
    int value;
} Place;

static const char *place_text(Arena *arena, Place place, char from) {
    return place.kind == OF_LAG ? arena_format(arena, "tok[%c-%d]", from, place.value)
                                : arena_format(arena, "tok[%d-%c]", place.value, from);
}

static const char *place_words(Arena *arena, Place place, const char *from) {
    if (place.kind == OF_MIRROR)
        return arena_format(arena, "the token at %d less %s position", place.value, from);
    return place.value == 1 ? arena_format(arena, "%s previous token", from)
                            : arena_format(arena, "%s token %d back", from, place.value);
}

static void add_match(Arena *arena, Quantities *all, const char *a, const char *b,
                      const char *a_words, const char *b_words) {
    Quantity match = {OF_MATCH,
                      arena_format(arena, "%s == %s", a, b),
                      1.03,
                      arena_format(arena, "%s != %s", a, b),
                      {arena_format(arena, "sources where %s differs from %s", a_words, b_words),
                       arena_format(arena, "sources where %s equals %s", a_words, b_words)}};
    for (int q = 0; q < all->count; q++)
        if (strcmp(all->items[q].text, match.text) == 0) return;
    all->items[all->count++] = match;
}

static void add_place(Place *places, int *count, const Factor *factor) {
    if (!factor->quantity ||
        (factor->quantity->kind != OF_LAG && factor->quantity->kind != OF_MIRROR))
        return;
    for (const Span *span = factor->spans; span < factor->spans + factor->n_spans; span++) {
        bool known = span->low != span->high || span->low <= 0;
        for (int p = 0; p < *count; p++)
            known |= places[p].kind == factor->quantity->kind && places[p].value == span->low;
        if (!known && *count < MOST_PLACES)
            places[(*count)++] = (Place){factor->quantity->kind, span->low};
    }
}

Quantities quantities_after(Arena *arena, const Formula *formulas, int n_earlier) {
    Place places[MOST_PLACES] = {{OF_LAG, 1}, {OF_LAG, 2}};
    int n_places = 2;
    for (const Formula *formula = formulas; formula < formulas + n_earlier; formula++)
        for (int t = 0; t < formula->n_terms; t++)
            if (formula->terms[t].weight > 0)
                add_place(places, &n_places, &formula->terms[t].feature);
    Quantities all = {arena_new(arena, Quantity, COUNT_OF(PLAIN) + 4 * MOST_PLACES),
                      COUNT_OF(PLAIN)};
    if (!all.items) return (Quantities){0};
    memcpy(all.items, PLAIN, sizeof PLAIN);
    for (int p = 0; p < n_places; p++) {
        const char *of_s = place_text(arena, places[p], 's'),
                   *of_d = place_text(arena, places[p], 'd');
        const char *their = place_words(arena, places[p], "their"),
                   *its = place_words(arena, places[p], "its own");
        add_match(arena, &all, of_s, "tok[d]", their, "the current token");
        if (n_earlier == 0) continue;
        add_match(arena, &all, of_s, "tok[s]", their, "their own");
        add_match(arena, &all, "tok[s]", of_d, "their token", its);
        if (places[p].kind == OF_LAG) /* the two tokens before the source are the last two */
            add_match(arena, &all, place_text(arena, (Place){OF_LAG, places[p].value + 1}, 's'),
                      of_d, place_words(arena, (Place){OF_LAG, places[p].value + 1}, "their"), its);
    }
    return all;
}

/* ---- Terms ---- */

bool factor_add(Factor *factor, Span span) {
    Factor joined = {.quantity = factor->quantity};
    Span after[MAX_SPANS];
    int n_after = 0;
    for (const Span *old = factor->spans; old < factor->spans + factor->n_spans; old++) {
        if (old->high + 1LL < span.low) {
            joined.spans[joined.n_spans++] = *old;
        } else if (span.high + 1LL < old->low) {
            after[n_after++] = *old;
        } else {
            span.low = old->low < span.low ? old->low : span.low;
            span.high = old->high > span.high ? old->high : span.high;
        }
    }
    if (joined.n_spans + n_after == MAX_SPANS) return false;
    joined.spans[joined.n_spans++] = span;
    for (int i = 0; i < n_after; i++) joined.spans[joined.n_spans++] = after[i];
    *factor = joined;
    return true;
}

double factor_cost(const Factor *factor) {
    double cost = factor->quantity->cost;
    for (int i = 0; i < factor->n_spans; i++)
        cost *= (i ? 1.08 : 1) * (factor->spans[i].low < factor->spans[i].high ? 1.04 : 1);
    return is_two_valued(factor->quantity) && factor->spans[0].low == 0 ? 1.001 * cost : cost;
}

double term_cost(const RuleTerm *term) {
    return factor_cost(&term->feature) *
           (term->gate.quantity ? 1.12 * factor_cost(&term->gate) : 1);
}

void formula_remove(Formula *formula, int term) {
    formula->n_terms--;
    memmove(&formula->terms[term], &formula->terms[term + 1],
            (size_t)(formula->n_terms - term) * sizeof(RuleTerm));
}

void formula_round(Formula *formula) {
    for (RuleTerm *term = formula->terms; term < formula->terms + formula->n_terms; term++) {
        int digits = term->feature.quantity->kind == OF_SLOPE || fabs(term->weight) >= 100 ? 3 : 2;
        term->weight = strtod(phrase_format("%.*g", digits, term->weight).text, NULL);
    }
}

/* ---- Text ---- */

/* NULL unless the value is a token with a name of its own. */
static const char *name_of(const Quantity *quantity, int value, const Model *named) {
    if (!named || !named->token_names || !is_of_tokens(quantity) || value < 0) return NULL;
    return strcmp(named->token_names[value], phrase_format("%d", value).text) != 0
               ? named->token_names[value]
               : NULL;
}

static void write_comparison(Text *text, const Quantity *quantity, const char *sign, int value,
                             const Model *named) {
    const char *name = name_of(quantity, value, named);
    text_printf(text, "%s %s ", quantity->text, sign);
    if (name)
        rule_quote(text, name);
    else
        text_printf(text, "%d", value);
}

static void write_span(Text *text, const Quantity *quantity, Span span, const Model *named) {
    if (is_two_valued(quantity)) {
        text_puts(text, span.low ? quantity->text : quantity->opposite);
    } else if (span.low == span.high && quantity->kind == OF_LAG) {
        text_printf(text, span.low ? "s == d %c %d" : "s == d", span.low > 0 ? '-' : '+',
                    abs(span.low));
    } else if (span.low == span.high) {
        write_comparison(text, quantity, "==", span.low, named);
    } else if (span.low + 1LL == span.high ||
               (span.high - (int64_t)span.low < MAX_SPANS && name_of(quantity, span.low, named))) {
        for (int value = span.low; value <= span.high; value++) {
            text_puts(text, value > span.low ? " or " : "");
            write_span(text, quantity, (Span){value, value}, named);
        }
    } else {
        if (span.low > INT_MIN) write_comparison(text, quantity, ">=", span.low, named);
        if (span.low > INT_MIN && span.high < INT_MAX) text_puts(text, " and ");
        if (span.high < INT_MAX) write_comparison(text, quantity, "<=", span.high, named);
    }
}

static void write_factor(Text *text, const Factor *factor, const Model *named) {
    if (factor->quantity->kind == OF_SLOPE) {
        text_puts(text, factor->quantity->text);
        return;
    }
    for (int i = 0; i < factor->n_spans; i++) {
        text_puts(text, i ? " or " : "(");
        write_span(text, factor->quantity, factor->spans[i], named);
    }
    text_putc(text, ')');
}

const char *term_text(Arena *arena, const RuleTerm *term, const Model *named) {
    Text text = text_new(arena);
    if (term->gate.quantity) {
        write_factor(&text, &term->gate, named);
        text_putc(&text, '*');
    }
    write_factor(&text, &term->feature, named);
    return text_string(&text);
}

const char *formula_text(Arena *arena, const Formula *formula, const Model *named) {
    Text text = text_new(arena);
    for (int t = 0; t < formula->n_terms; t++) {
        double weight = formula->terms[t].weight;
        text_puts(&text, t == 0 ? (weight < 0 ? "-" : "") : weight < 0 ? " - " : " + ");
        text_printf(&text, "%.12g*%s", fabs(weight), term_text(arena, &formula->terms[t], named));
    }
    return formula->n_terms ? text_string(&text) : "0";
}
