#include "analyze/rules/looking.h"

#include <math.h>
#include <string.h>

#include "analyze/linalg/ranking.h"
#include "analyze/model/forward.h"
#include "analyze/rules/naming.h"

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
static const double STAIRS_LEAN = 0.7;

/* ---- Measuring ---- */

/* The sources where `in` is not 0; with an order, those of them that are highest in it. Each is
 * [n_cells]. */
typedef struct {
    const double *in, *order;
} Place;

typedef struct {
    double real, even; /* a share of attention, and what even attention would give */
    double reach;      /* the share of the head's importance at which there is such a source */
} Share;

/* Of all the attention; or, if `among`, of that which goes to the sources `in`. */
static Share share_of(const Sample *sample, const double *attention, Place place, bool among) {
    double real = 0, even = 0, total = 0, reached = 0, all = 0;
    for (size_t i = 0; attention && place.in && i < sample->n_destinations; i++) {
        const Query *at = &sample->destinations[i];
        double top = -INFINITY, n_in = 0, n_top = 0, to_in = 0, to_top = 0;
        for (size_t c = at->first; c < at->end; c++) {
            if (place.in[c] == 0) continue;
            double rank = place.order ? place.order[c] : 0;
            if (rank > top) n_top = to_top = 0;
            top = fmax(top, rank);
            n_in += 1;
            to_in += attention[c];
            n_top += rank == top;
            to_top += rank == top ? attention[c] : 0;
        }
        double choices = among ? n_in : n_sources(at), whole = among ? to_in : 1;
        all += at->weight;
        reached += n_top > 0 ? at->weight : 0;
        if (n_top == 0 || n_top == choices) continue;
        real += at->weight * to_top;
        even += at->weight * whole * n_top / choices;
        total += at->weight * whole;
    }
    return (Share){real / total, even / total, reached / all};
}

double attention_share(Arena *arena, const Sample *sample, const char *condition) {
    return share_of(sample, sample->attention,
                    (Place){.in = sample_values(arena, sample, condition)}, false)
        .real;
}

/* How far it has gone from even attention: up to 1, or down to -1. */
static double lean_of(Share share) {
    return (share.real - share.even) / (share.real > share.even ? 1 - share.even : share.even);
}

/* Where a slope's mean under the attention lies, in the same way, between its plain mean and its
 * highest. */
static double slope_lean(const Sample *sample, const double *slope) {
    double real = 0, most = 0;
    for (size_t i = 0; slope && i < sample->n_destinations; i++) {
        const Query *at = &sample->destinations[i];
        double mean = 0, top = -INFINITY;
        for (size_t c = at->first; c < at->end; c++) {
            real += at->weight * sample->attention[c] * slope[c];
            mean += slope[c] / (n_sources(at));
            top = fmax(top, slope[c]);
        }
        real -= at->weight * mean;
        most += at->weight * (top - mean);
    }
    return real / most;
}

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

/* Several terms in the tokens' values may add up to one of these. In short rows a head that chooses
 * by position often meets one of them by chance, so that must fit less well. */
static bool tell_by_value(Teller *teller, const Formula *formula, double least_lean) {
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
        {"tok[s] > tok[d]", "-tok[s]", "the next larger token", 0.02},
        {"tok[s] < tok[d]", "tok[s]", "the next smaller token", 0.02}};
    size_t best = 0;
    double leans[COUNT_OF(PLACES)];
    for (size_t i = 0; i < COUNT_OF(PLACES); i++) {
        leans[i] =
            fmax(shared_lean(teller, place_of(teller, PLACES[i].in, PLACES[i].order), false), 0);
        if (leans[i] > leans[best] + PLACES[i].handicap) best = i;
    }
    /* A start token is often the largest or the smallest. */
    double first = shared_lean(teller, place_of(teller, "s == 0", NULL), false);
    Place place = place_of(teller, PLACES[best].in, PLACES[best].order);
    if (leans[best] < least_lean || first > leans[best] - LEANS / 2 || !ranks_tokens(formula) ||
        fit_by_position(teller, formula) >= fit_of(teller, place))
        return false;
    say_place(teller, place, "", PLACES[best].words, "");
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

static void tell_term(Teller *teller, const RuleTerm *term) {
    Arena *arena = teller->arena;
    RuleTerm image;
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
    bool by_token = kind == OF_MATCH || kind == OF_ORDER ||
                    (is_of_tokens(term->feature.quantity) && term->feature.n_spans == 1);
    bool latest = by_token && shared_lean(teller, place_of(teller, text, "s"), true) >= ATTENDS;
    bool earliest = by_token && shared_lean(teller, place_of(teller, text, "-s"), true) >= ATTENDS;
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

/* A table of a few pairs of tokens can be written in many ways, such as a slope that happens to
 * order them rightly. So the pairs are found from the attention itself. Returns their number. */
static int find_pairs(const Teller *teller, RuleTerm pairs[MOST_CLAUSES]) {
    const Sample *sample = teller->sample;
    int n = teller->model->spec.d_vocab, count = 0;
    double *weights = arena_new(teller->scratch, double, (size_t)n);
    for (const Query *at = sample->destinations;
         weights && at < sample->destinations + sample->n_destinations; at++)
        weights[at->tokens[at->d]] += at->weight;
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
    bool told;
} Item;

static bool tell_item(Teller *teller, Item *item) {
    int before = teller->clauses->count;
    tell_term(teller, item->term);
    return item->told = teller->clauses->count > before;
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
    int n_pairs = gated && head->faithful ? find_pairs(teller, pairs) : 0;
    bool ordered = (n_pairs ? always_by_value : by_value || n_steps > 1) &&
                   tell_by_value(teller, &head->formula, by_value ? LEANS : STAIRS_LEAN);
    teller->looking.by_ids = by_value || ordered;
    for (int p = 0; !ordered && p < n_pairs; p++) tell_term(teller, &pairs[p]);
    for (Item *item = items; item < end; item++)
        item->told = is_among(item->term, pairs, n_pairs) ||
                     (ordered &&
                      (is_by_value(item->term) || is_step(item->term) || item->term->gate.n_spans));
}

static void tell_head(Teller *teller, const HeadAccount *head) {
    const List *clauses = teller->clauses;
    int n = head->formula.n_terms, most = head->faithful ? MOST_CLAUSES : 1;
    Ranked order[MAX_TERMS];
    Item items[MAX_TERMS] = {0};
    for (int t = 0; t < n; t++) order[t] = (Ranked){head->terms[t].worth, {t}};
    sort_ranked(order, (size_t)n);
    for (int i = 0; i < n; i++)
        items[i] = (Item){&head->formula.terms[order[i].at[0]], order[i].value, false};
    /* An unfaithful rule gets one clause, which must not pass over its main term. */
    if (!head->faithful && n > 0 && is_by_distance(items->term) && tell_item(teller, items)) return;
    tell_whole(teller, head, items, items + n);
    bool as_a_whole = clauses->count > 0;
    while (n > 1 && items->worth > NOTABLE_LOSS && items[n - 1].worth < MINOR * items->worth) n--;
    for (Item *item = items; item < items + n && clauses->count < most; item++) {
        bool covered = item->told;
        for (const Item *other = items; other < item; other++)
            covered |= other->told && overlaps(item->term, other->term);
        if (item->term->weight > 0 && item->term->feature.quantity->kind != OF_SLOPE && !covered)
            tell_item(teller, item);
    }
    /* Slopes and what is avoided are told only of a head that goes nowhere in particular. */
    bool nowhere = clauses->count == 0;
    for (Item *item = items; nowhere && item < items + n && clauses->count < most; item++)
        tell_item(teller, item);
    for (const Item *item = items; !as_a_whole && clauses->count && item < items + n; item++)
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
