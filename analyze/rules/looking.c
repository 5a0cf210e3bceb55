#include "analyze/rules/looking.h"

#include <math.h>
#include <string.h>

#include "analyze/linalg/ranking.h"
#include "analyze/model/forward.h"
#include "analyze/rules/naming.h"
#include "analyze/rules/share.h"

enum { MOST_CLAUSES = 6, MOST_SPANS_TOLD = 4 };

/* A place that even attention gives more than this is not worth naming. */
static const double VACUOUS = 0.6;

/* Of a head's importance, for a current token to be told on its own. */
static const double HEAVY = 0.08;

/* Of that importance, which must see a place for it to be told of the head as a whole. */
static const double COMMON = 0.25;

/* Of the worth of a rule's main term, under which another is not told. */
static const double MINOR = 0.02;

/* The lean that sets of tokens must give, to be told as an order of them. */
static const double CLEAR_LEAN = 0.7;

/* A share of attention that leaves no room for more words. */
static const double WHOLE = 0.95;

/* ---- Clauses ---- */

typedef struct {
    Arena *arena, *scratch; /* for words, and for what is measured */
    const Model *model;
    const Sample *sample;
    const double *by_rule; /* the rule's attention */
    List *clauses;
    Predicate *figures;
    Looking looking;
    bool told_order; /* "preferring the most recent", or the like */
} Teller;

/* The lesser of the head's lean and its rule's: the words must be true of one, and explain the
 * other. */
static double shared_lean(const Teller *teller, Place place, bool among) {
    double real = lean_of(share_of(teller->sample, teller->sample->attention, place, among));
    double ruled = lean_of(share_of(teller->sample, teller->by_rule, place, among));
    return real >= ruled ? ruled : real < ruled ? real : NAN;
}

static Place place_of(const Teller *teller, const char *in, const char *order) {
    return (Place){sample_values(teller->scratch, teller->sample, in),
                   order ? sample_values(teller->scratch, teller->sample, order) : NULL};
}

static void say_place(Teller *teller, Place place, const char *from, const char *to,
                      const char *after) {
    double share = share_of(teller->sample, teller->sample->attention, place, false).real;
    list_add(teller->clauses,
             arena_format(teller->arena, "%s %sto %s (" FIGURE ")%s",
                          share >= ATTENDS ? VERB("attend") : VERB("lean"), from, to, after));
    predicate_add_figure(teller->figures, share);
}

static bool is_by_distance(const RuleTerm *term) {
    return term->feature.quantity->kind == OF_SLOPE && term->feature.quantity->text[0] == '(';
}

/* Whether the rule can tell two larger tokens apart, which a comparison alone cannot. */
static bool ranks_tokens(const Formula *formula) {
    for (const RuleTerm *term = formula->terms; term < formula->terms + formula->n_terms; term++) {
        QuantityKind kind = term->feature.quantity->kind;
        if (kind == OF_TOKEN || (kind == OF_SLOPE && !is_by_distance(term))) return true;
    }
    return false;
}

/* How much of the head a place accounts for: one that is often absent accounts for little. */
static double fit_of(const Teller *teller, Place place) {
    return shared_lean(teller, place, false) *
           share_of(teller->sample, teller->sample->attention, place, false).reach;
}

/* The best fit of the last or the first of the sources that one of the rule's terms favours. */
static double fit_by_position(const Teller *teller, const Formula *formula) {
    double best = 0;
    for (const RuleTerm *term = formula->terms; term < formula->terms + formula->n_terms; term++) {
        if (term->feature.quantity->kind == OF_SLOPE || term->gate.quantity) continue;
        const char *in = arena_format(teller->arena, "%s%s", term->weight < 0 ? "not " : "",
                                      term_text(teller->arena, term, NULL));
        best = fmax(best, fmax(fit_of(teller, place_of(teller, in, "s")),
                               fit_of(teller, place_of(teller, in, "-s"))));
    }
    return best;
}

/* One of the places that several terms in the tokens' values may add up to. */
typedef struct {
    Place place;
    const char *words;
    double lean;
} ByValue;

/* The best of them, at the destinations where `gate` holds. */
static ByValue best_by_value(const Teller *teller, const char *gate) {
    static const struct {
        const char *in, *order, *words;
        double handicap; /* by which it must beat those above it, which say the same more plainly */
    } PLACES[] = {
        {"1", "tok[s]", "the largest token", 0},
        {"1", "-tok[s]", "the smallest token", 0},
        {"s > 0", "tok[s]", "the largest token after position 0", 0.1},
        {"s > 0", "-tok[s]", "the smallest token after position 0", 0.1},
        {"tok[s] != tok[d]", "tok[s]", "the largest token other than the current one", 0.1},
        {"tok[s] != tok[d]", "-tok[s]", "the smallest token other than the current one", 0.1},
        {"s > 0 and s < d", "tok[s]", "the largest token between position 0 and the current one",
         0.1},
        {"s > 0 and s < d", "-tok[s]", "the smallest token between position 0 and the current one",
         0.1},
        {"tok[s] > tok[d]", "-tok[s]", "the next larger token", 0.02},
        {"tok[s] < tok[d]", "tok[s]", "the next smaller token", 0.02}};
    ByValue best = {0};
    for (size_t i = 0; i < COUNT_OF(PLACES); i++) {
        const char *in = arena_format(teller->scratch, "%s and %s", gate, PLACES[i].in);
        Place place = place_of(teller, in, PLACES[i].order);
        double lean = fmax(shared_lean(teller, place, false), 0);
        if (i == 0 || lean > best.lean + PLACES[i].handicap)
            best = (ByValue){place, PLACES[i].words, lean};
    }
    /* A start token is often the largest or the smallest. */
    Place first = place_of(teller, arena_format(teller->scratch, "%s and s == 0", gate), NULL);
    if (shared_lean(teller, first, false) > best.lean - LEANS / 2) best.lean = 0;
    return best;
}

/* In short rows a head that chooses by position often meets such a place by chance, so that must
 * fit less well. */
static bool tell_by_value(Teller *teller, const Formula *formula, double least_lean) {
    ByValue best = best_by_value(teller, "1");
    if (best.lean < least_lean || !ranks_tokens(formula) ||
        fit_by_position(teller, formula) >= fit_of(teller, best.place))
        return false;
    say_place(teller, best.place, "", best.words, "");
    return true;
}

/* To avoid tokens that differ is to look for those that match. */
static bool find_mirror_image(const RuleTerm *term, RuleTerm *image) {
    const Factor *match = term->feature.quantity->kind == OF_MATCH ? &term->feature : &term->gate;
    if (term->weight > 0 || !match->quantity || match->quantity->kind != OF_MATCH ||
        match->spans->low)
        return false;
    *image = (RuleTerm){.weight = 1, .feature = {match->quantity, 1, {{1, 1}}}};
    if (term->gate.quantity && is_of_destination(term->gate.quantity)) image->gate = term->gate;
    return true;
}

/* A steep slope in distance is a way to look at the current token, or at the first. */
static bool find_end_of_slope(const Teller *teller, const RuleTerm *term, RuleTerm *end) {
    static const Quantity LAG = {OF_LAG, "d - s", .cost = 1},
                          POSITION = {OF_POSITION, "s", .cost = 1};
    if (!is_by_distance(term) || term->gate.quantity) return false;
    *end = (RuleTerm){.weight = 1, .feature = {term->weight < 0 ? &LAG : &POSITION, 1, {{0, 0}}}};
    Place place = place_of(teller, term_text(teller->arena, end, NULL), NULL);
    return shared_lean(teller, place, false) >= ATTENDS;
}

/* Where a head sees the future, such a slope can end at the row's last token. */
static bool tell_last_token(Teller *teller, const RuleTerm *term) {
    if (!is_by_distance(term) || term->weight > 0 || !teller->sample->mask.sees_future)
        return false;
    Place last = place_of(teller, "1", "s");
    if (!(shared_lean(teller, last, false) >= ATTENDS)) return false;
    say_place(teller, last, "", "the last visible token", "");
    return true;
}

/* Among the sources `in`, by an order of positions. Attention to itself is no evidence of that. */
static bool prefers(const Teller *teller, const char *in, const char *order) {
    const char *others = arena_format(teller->scratch, "%s and s != d", in);
    return shared_lean(teller, place_of(teller, in, order), true) >= ATTENDS &&
           shared_lean(teller, place_of(teller, others, order), true) >= ATTENDS;
}

static void tell_term(Teller *teller, const RuleTerm *term) {
    Arena *arena = teller->arena;
    RuleTerm image;
    if (tell_last_token(teller, term)) return;
    if (term->feature.n_spans > MOST_SPANS_TOLD || term->gate.n_spans > MOST_SPANS_TOLD) return;
    if (term->feature.quantity->kind == OF_BEFORE && term->feature.spans->low < 0) return;
    if (find_mirror_image(term, &image) || find_end_of_slope(teller, term, &image)) term = &image;
    const char *text = term_text(arena, term, NULL), *from = from_words(arena, teller->model, term);
    const char *words = source_words(arena, teller->model, term);
    if (term->feature.quantity->kind == OF_SLOPE) {
        const double *slope =
            sample_values(teller->scratch, teller->sample,
                          arena_format(arena, "%s%s", term->weight < 0 ? "-" : "", text));
        if (slope_lean(teller->sample, slope) >= LEANS)
            list_add(teller->clauses, arena_format(arena, VERB("lean") " %sto %s", from, words));
        return;
    }
    Place place = place_of(teller, text, NULL);
    Share share = share_of(teller->sample, teller->sample->attention, place, false);
    if (share.reach < COMMON && !*from && term->feature.quantity->kind != OF_MATCH) return;
    if (term->weight < 0) {
        if (lean_of(share) <= -ATTENDS)
            list_add(teller->clauses,
                     arena_format(arena, VERB("avoid") " %s%s%.*s", words, *from ? ", " : "",
                                  (int)strlen(from) - (*from != 0), from));
        return;
    }
    if (!(shared_lean(teller, place, false) >= LEANS) || share.even > VACUOUS) return;
    QuantityKind kind = term->feature.quantity->kind;
    bool by_token = kind == OF_MATCH || kind == OF_ORDER || is_of_tokens(term->feature.quantity);
    bool latest = by_token && prefers(teller, text, "s");
    bool earliest = by_token && prefers(teller, text, "-s");
    teller->looking.several |= kind <= OF_PART && !is_one_place(&term->feature);
    say_place(teller, place, from, words,
              latest && teller->sample->mask.sees_future ? ", preferring the last"
              : latest                                   ? ", preferring the most recent"
              : earliest                                 ? ", preferring the earliest"
                                                         : "");
    teller->told_order |= latest || earliest;
    bool attends = teller->figures->low[teller->figures->n_figures - 1] >= ATTENDS;
    const char *feature = term_text(arena, &(RuleTerm){.feature = term->feature}, NULL);
    bool induction = attends && !teller->sample->mask.sees_future &&
                     strcmp(feature, "(tok[s-1] == tok[d])") == 0;
    teller->looking.previous_token |= attends && strcmp(feature, "(s == d - 1)") == 0;
    teller->looking.induction |= induction;
    teller->looking.latest |= induction && latest;
}

static bool is_by_value(const RuleTerm *term) {
    const Quantity *feature = term->feature.quantity;
    if (is_one_place(&term->feature)) return false; /* which leaves no values to choose among */
    return feature->kind == OF_ORDER ||
           (term->gate.quantity && term->gate.quantity->kind == OF_ORDER) ||
           (feature->kind == OF_SLOPE && !is_by_distance(term));
}

static bool is_step(const RuleTerm *term) {
    return term->feature.quantity->kind == OF_TOKEN && !term->gate.quantity;
}

/* ---- Pairs of tokens ---- */

static bool is_gated_by_token(const RuleTerm *term) {
    return term->gate.quantity && term->gate.quantity->kind == OF_FROM;
}

static RuleTerm pair_term(int from, int to) {
    static const Quantity FROM = {OF_FROM, "tok[d]", .cost = 1},
                          TO = {OF_TOKEN, "tok[s]", .cost = 1};
    return (RuleTerm){1, {&TO, 1, {{to, to}}}, {&FROM, 1, {{from, from}}}};
}

/* The other token that most attention goes to from this one, the first position aside. It is -1 if
 * most tokens get more than even attention would give, since then no one of them is special. */
static int favourite_source(const Teller *teller, int from) {
    const Sample *sample = teller->sample;
    int n = teller->model->spec.d_vocab;
    double *mass = arena_new(teller->scratch, double, 2 * (size_t)n);
    if (!mass) return -1;
    double *even = mass + n;
    for (size_t i = 0; i < sample->n_destinations; i++) {
        const Query *at = &sample->destinations[i];
        for (size_t c = at->first; at->tokens[at->d] == from && c < at->end; c++) {
            int token = at->tokens[sample->sources[c]];
            if (sample->sources[c] == 0 || token == from) continue;
            mass[token] += at->weight * sample->attention[c];
            even[token] += at->weight / n_sources(at);
        }
    }
    int seen = 0, favoured = 0;
    for (int t = 0; t < n; t++) {
        seen += even[t] > 0;
        favoured += mass[t] > even[t];
    }
    return favoured > 1 && 2 * favoured > seen ? -1 : arg_max(mass, n);
}

/* The importance of each current token: [d_vocab], or NULL. */
static const double *token_weights(const Teller *teller) {
    const Sample *sample = teller->sample;
    double *weights = arena_new(teller->scratch, double, (size_t)teller->model->spec.d_vocab);
    for (size_t i = 0; weights && i < sample->n_destinations; i++) {
        const Query *at = &sample->destinations[i];
        weights[at->tokens[at->d]] += at->weight;
    }
    return weights;
}

/* A head may switch between orders of tokens by the current one, as from MIN and from MAX. Each
 * order must fit better than a pair, and better than one order for them all. */
static bool tell_by_query(Teller *teller) {
    enum { MOST_QUERIES = 3 };
    const double *weights = token_weights(teller), as_one = best_by_value(teller, "1").lean;
    ByValue orders[MOST_QUERIES];
    RuleTerm gates[MOST_QUERIES];
    int count = 0;
    double covered = 0, lean = 0;
    for (int from = 0; weights && from < teller->model->spec.d_vocab; from++) {
        if (weights[from] < HEAVY) continue;
        if (count == MOST_QUERIES) return false;
        int to = favourite_source(teller, from);
        ByValue order = best_by_value(teller, arena_format(teller->scratch, "tok[d] == %d", from));
        gates[count] = pair_term(from, to);
        Place pair = place_of(teller, term_text(teller->scratch, &gates[count], NULL), NULL);
        if (order.lean < ATTENDS || fit_of(teller, pair) >= fit_of(teller, order.place))
            return false;
        orders[count++] = order;
        covered += weights[from];
        lean += weights[from] * order.lean;
    }
    if (covered < 1 - HEAVY || lean < as_one + LEANS / 2) return false;
    for (int q = 0; q < count; q++)
        say_place(teller, orders[q].place, from_words(teller->arena, teller->model, &gates[q]),
                  orders[q].words, "");
    return true;
}

/* A table of a few pairs of tokens can be written in many ways, such as a slope that happens to
 * order them rightly. So the pairs are found from the attention itself. Returns their number. */
static int find_pairs(const Teller *teller, RuleTerm pairs[MOST_CLAUSES]) {
    int n = teller->model->spec.d_vocab, count = 0;
    const double *weights = token_weights(teller);
    for (int from = 0; weights && from < n && count < MOST_CLAUSES; from++) {
        int to = weights[from] >= HEAVY ? favourite_source(teller, from) : -1;
        if (to < 0) continue;
        pairs[count] = pair_term(from, to);
        Place place = place_of(teller, term_text(teller->arena, &pairs[count], NULL), NULL);
        count += shared_lean(teller, place, false) >= ATTENDS;
    }
    return count;
}

static bool has_value(const Factor *factor, int value) {
    for (int i = 0; i < factor->n_spans; i++)
        if (factor->spans[i].low <= value && value <= factor->spans[i].high) return true;
    return false;
}

/* Whether one of the pairs already tells of this term's destinations, or of its source. */
static bool is_among(const RuleTerm *term, const RuleTerm *pairs, int n_pairs) {
    for (const RuleTerm *pair = pairs; pair < pairs + n_pairs; pair++)
        if (is_gated_by_token(term) ? has_value(&term->gate, pair->gate.spans->low)
                                    : term->feature.quantity->kind == OF_TOKEN &&
                                          has_value(&term->feature, pair->feature.spans->low))
            return true;
    return false;
}

/* ---- A head ---- */

/* Sets that overlap are steps of one hill, which the first to be told has placed. */
static bool overlaps(const RuleTerm *term, const RuleTerm *told) {
    const Factor *a = &term->feature, *b = &told->feature;
    if (a->quantity != b->quantity || term->gate.quantity || told->gate.quantity) return false;
    for (const Span *x = a->spans; x < a->spans + a->n_spans; x++)
        for (const Span *y = b->spans; y < b->spans + b->n_spans; y++)
            if (x->low <= y->high && y->low <= x->high) return true;
    return false;
}

/* A head's terms, from the most worth down. */
typedef struct {
    const RuleTerm *term;
    double worth;
    bool told, spared; /* the second needs no clause of its own, though the words may lack it */
} Item;

static bool tell_item(Teller *teller, Item *item) {
    int before = teller->clauses->count;
    tell_term(teller, item->term);
    item->told |= teller->clauses->count > before;
    return teller->clauses->count > before;
}

/* Tells the rule as a whole if it can: as an order of tokens, or as a few pairs of them. Marks as
 * told the terms that this covers. */
static void tell_whole(Teller *teller, const HeadAccount *head, Item *items, const Item *end) {
    bool by_value = false, always_by_value = false, gated = false;
    int n_steps = 0; /* sets of tokens, which can rank them as a slope does */
    for (const Item *item = items; item < end; item++) {
        by_value |= is_by_value(item->term);
        always_by_value |= is_by_value(item->term) && !is_gated_by_token(item->term);
        gated |= is_gated_by_token(item->term);
        n_steps += is_step(item->term);
    }
    RuleTerm pairs[MOST_CLAUSES];
    bool switches = gated && ranks_tokens(&head->formula) && tell_by_query(teller);
    int n_pairs = gated && head->faithful && !switches ? find_pairs(teller, pairs) : 0;
    bool ordered =
        switches || ((n_pairs ? always_by_value : by_value || n_steps > 1) &&
                     tell_by_value(teller, &head->formula, by_value ? LEANS : CLEAR_LEAN));
    teller->looking.by_ids = by_value || ordered;
    for (int p = 0; !ordered && p < n_pairs; p++) tell_term(teller, &pairs[p]);
    /* Words that hold nearly all of the attention leave nothing out. */
    bool whole = ordered;
    for (int f = 0; f < teller->figures->n_figures; f++) whole &= teller->figures->low[f] >= WHOLE;
    for (Item *item = items; item < end; item++) {
        const RuleTerm *term = item->term;
        bool of_order = ordered && (is_by_value(term) || is_step(term));
        item->spared =
            is_among(term, pairs, n_pairs) || of_order || (ordered && term->gate.n_spans);
        item->told = whole || (n_pairs && !ordered && !is_by_value(term)) ||
                     (of_order && (switches || !is_gated_by_token(term)));
    }
}

static void tell_head(Teller *teller, const HeadAccount *head) {
    const List *clauses = teller->clauses;
    int n = head->formula.n_terms, most = head->faithful ? MOST_CLAUSES : 1;
    Ranked order[MAX_TERMS];
    Item items[MAX_TERMS] = {0};
    for (int t = 0; t < n; t++) order[t] = (Ranked){head->terms[t].worth, {t}};
    sort_ranked(order, (size_t)n);
    for (int i = 0; i < n; i++)
        items[i] = (Item){&head->formula.terms[order[i].at[0]], order[i].value, false, false};
    /* An unfaithful rule gets one clause, which must not pass over its main term. */
    if (!head->faithful && n > 0 && is_by_distance(items->term) && tell_item(teller, items)) return;
    tell_whole(teller, head, items, items + n);
    bool in_values =
        n > 0 && items->term->feature.quantity->kind == OF_SLOPE && !is_by_distance(items->term);
    if (in_values && head->faithful && clauses->count == 0) tell_item(teller, items);
    while (n > 1 && items->worth > NOTABLE_LOSS && items[n - 1].worth < MINOR * items->worth) n--;
    for (Item *item = items; item < items + n && clauses->count < most; item++) {
        bool covered = item->spared;
        for (const Item *other = items; other < item; other++)
            covered |= other->told && !other->spared && overlaps(item->term, other->term);
        if (item->term->weight > 0 && item->term->feature.quantity->kind != OF_SLOPE && !covered)
            tell_item(teller, item);
    }
    /* Slopes and what is avoided are told only of a head that goes nowhere in particular. */
    bool nowhere = clauses->count == 0;
    for (Item *item = items; nowhere && item < items + n && clauses->count < most; item++)
        tell_item(teller, item);
    for (const Item *item = items; clauses->count && item < items + n; item++)
        teller->looking.partial |= !item->told && item->worth > NOTABLE_LOSS &&
                                   item->worth >= ROUTE_SHARE * items->worth &&
                                   !(teller->told_order && is_by_distance(item->term));
}

Looking describe_looking(const Model *model, const HeadAccount *head, List *clauses,
                         Predicate *figures) {
    Arena *arena = clauses->text.arena, scratch = {0};
    Teller teller = {arena,
                     &scratch,
                     model,
                     &head->sample,
                     sample_attention(&scratch, &head->sample, head->rule),
                     clauses,
                     figures,
                     {0},
                     false};
    tell_head(&teller, head);
    if (scratch.failed) arena_adopt(arena, &scratch);
    arena_free(&scratch);
    return teller.looking;
}
