/* For each pair of quantities, a gate and a feature, one pass over the sample sums p and q for each
 * pair of their values. Sums add, so the best sets of values then follow from that table alone. */
#include "analyze/rules/candidates.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "analyze/linalg/ranking.h"
#include "analyze/linalg/vector.h"

/* A quantity with more values keeps those that get the most attention. The rest share a last level.
 */
enum { MOST_LEVELS = 127, SIDE = MOST_LEVELS + 1, UNGATED_PLACES = 4 };

/* Sums over destinations, by weight: of 1, of a term's means under p and q, and of its variance
 * under q. */
typedef struct {
    double total, p, q, variance;
} Moments;

typedef struct {
    const Quantity *quantity;
    const double *values; /* [n_cells] */
    uint8_t *level;       /* [n_cells]: an index into `levels`; NULL for a slope */
    int levels[MOST_LEVELS], n_levels;

    /* The cells that are not at the level with most. Where they are few, a pass visits just those,
     * and the rest follow from the other variable's totals. */
    int usual;
    uint32_t *unusual;
    size_t n_unusual;
    Moments
        *totals; /* [SIDE] by level; of a slope, [n_destinations] with its squares as `variance` */
} Variable;

struct Candidates {
    const Sample *sample;
    Variable *variables; /* the first is the gate that is always open */
    int n_variables;
    const double *wp, *wq; /* [n_cells]: p and q times their destination's weight */
    double most;
    Moments table[SIDE][SIDE]; /* [gate's level][feature's level] */
};

/* ---- Levels ---- */

static void choose_levels(Arena *arena, const Candidates *all, Variable *variable) {
    size_t n_cells = all->sample->n_cells;
    double least = 0; /* a lag is negative where a head sees the future */
    for (size_t c = 0; c < n_cells; c++)
        least = variable->values[c] < least ? variable->values[c] : least;
    size_t range = (size_t)(vectors()->largest(variable->values, (int)n_cells) - least) + 1;
    double *mass = arena_new(arena, double, range);
    uint8_t *level_of = arena_new(arena, uint8_t, range);
    Ranking heaviest = ranking_new(arena, MOST_LEVELS);
    variable->level = arena_new(arena, uint8_t, n_cells);
    if (arena->failed) return;
    for (size_t c = 0; c < n_cells; c++)
        mass[(size_t)(variable->values[c] - least)] += all->wp[c] + 1e-12;
    for (size_t v = 0; v < range; v++)
        if (mass[v] > 0) ranking_offer(&heaviest, (Ranked){mass[v], {(int)v}});
    ranking_settle(&heaviest);
    for (int i = 0; i < heaviest.count; i++) level_of[heaviest.items[i].at[0]] = 1;
    for (size_t v = 0; v < range; v++) {
        if (level_of[v]) variable->levels[variable->n_levels++] = (int)v + (int)least;
        level_of[v] = (uint8_t)(level_of[v] ? variable->n_levels - 1 : heaviest.count);
    }
    for (size_t c = 0; c < n_cells; c++)
        variable->level[c] = level_of[(size_t)(variable->values[c] - least)];
}

static void find_unusual(Arena *arena, size_t n_cells, Variable *variable) {
    size_t counts[SIDE] = {0};
    for (size_t c = 0; c < n_cells; c++) counts[variable->level[c]]++;
    for (int l = 0; l < SIDE; l++)
        if (counts[l] > counts[variable->usual]) variable->usual = l;
    variable->unusual = arena_new(arena, uint32_t, n_cells - counts[variable->usual]);
    for (size_t c = 0; variable->unusual && c < n_cells; c++)
        if (variable->level[c] != variable->usual)
            variable->unusual[variable->n_unusual++] = (uint32_t)c;
}

Candidates *candidates_new(Arena *arena, const Sample *sample, const double *wp,
                           Quantities quantities) {
    Candidates *all = arena_new(arena, Candidates, 1);
    if (!all) return NULL;
    all->sample = sample;
    all->n_variables = quantities.count + 1;
    all->variables = arena_new(arena, Variable, (size_t)all->n_variables);
    all->wp = wp;
    if (arena->failed) return NULL;
    all->variables[0] =
        (Variable){.level = arena_new(arena, uint8_t, sample->n_cells), .n_levels = 1};
    for (int v = 1; v < all->n_variables; v++) {
        Variable *variable = &all->variables[v];
        variable->quantity = &quantities.items[v - 1];
        variable->values = sample_values(arena, sample, variable->quantity->text);
        if (variable->values && variable->quantity->kind != OF_SLOPE)
            choose_levels(arena, all, variable);
    }
    for (Variable *variable = all->variables;
         !arena->failed && variable < all->variables + all->n_variables; variable++) {
        variable->totals =
            arena_new(arena, Moments, variable->level ? SIDE : sample->n_destinations);
        if (variable->level) find_unusual(arena, sample->n_cells, variable);
    }
    return arena->failed ? NULL : all;
}

/* ---- The table ---- */

static bool gates_destinations(const Variable *gate) {
    return !gate->quantity || is_of_destination(gate->quantity);
}

static void add_to_slope(const Candidates *all, const Variable *slope, size_t c, Moments *sums) {
    double x = slope->values[c];
    sums->p += all->wp[c] * x;
    sums->q += all->wq[c] * x;
    sums->variance += all->wq[c] * x * x;
}

static void take_totals(const Candidates *all, const Variable *variable) {
    const Sample *sample = all->sample;
    if (variable->level) memset(variable->totals, 0, SIDE * sizeof(Moments));
    for (size_t c = 0; variable->level && c < sample->n_cells; c++) {
        variable->totals[variable->level[c]].p += all->wp[c];
        variable->totals[variable->level[c]].q += all->wq[c];
    }
    for (size_t i = 0; !variable->level && i < sample->n_destinations; i++) {
        Moments sums = {0};
        for (size_t c = sample->destinations[i].first; c < sample->destinations[i].end; c++)
            add_to_slope(all, variable, c, &sums);
        variable->totals[i] = sums;
    }
}

static Moments less(Moments a, Moments b) {
    return (Moments){0, a.p - b.p, a.q - b.q, a.variance - b.variance};
}

static void tabulate_levels(Candidates *all, const Variable *gate, const Variable *feature) {
    bool by_gate = gate->n_unusual < feature->n_unusual;
    const Variable *sparse = by_gate ? gate : feature, *other = by_gate ? feature : gate;
    for (const uint32_t *c = sparse->unusual; c < sparse->unusual + sparse->n_unusual; c++) {
        Moments *cell = &all->table[gate->level[*c]][feature->level[*c]];
        cell->p += all->wp[*c];
        cell->q += all->wq[*c];
    }
    for (int o = 0; o <= other->n_levels; o++) {
        Moments rest = other->totals[o];
        for (int l = 0; l <= sparse->n_levels; l++)
            rest = less(rest, by_gate ? all->table[l][o] : all->table[o][l]);
        *(by_gate ? &all->table[gate->usual][o] : &all->table[o][feature->usual]) =
            (Moments){.p = fmax(rest.p, 0), .q = fmax(rest.q, 0)};
    }
    for (int g = 0; g < gate->n_levels; g++) {
        double total = 0;
        for (int f = 0; f <= feature->n_levels; f++) total += all->table[g][f].p;
        for (int f = 0; f < feature->n_levels; f++)
            all->table[g][f].total = gates_destinations(gate) ? total : 1;
    }
}

static void add_destination(Moments *to, Moments sums, double weight) {
    to->p += sums.p;
    to->q += sums.q;
    to->variance += sums.variance - sums.q * sums.q / weight;
}

/* A gate on sources has two levels, and the slope counts as 0 in the other. */
static void tabulate_slope(Candidates *all, const Variable *gate, const Variable *slope) {
    const uint32_t *c = gate->unusual, *end = c + gate->n_unusual;
    for (size_t i = 0; i < all->sample->n_destinations; i++) {
        const Query *at = &all->sample->destinations[i];
        if (gates_destinations(gate)) {
            add_destination(all->table[gate->level[at->first]], slope->totals[i], at->weight);
            continue;
        }
        Moments unusual = {0};
        for (; c < end && *c < at->end; c++) add_to_slope(all, slope, *c, &unusual);
        add_destination(all->table[!gate->usual], unusual, at->weight);
        add_destination(all->table[gate->usual], less(slope->totals[i], unusual), at->weight);
    }
}

/* For a slope, Newton's estimate. For a set of sources, the divergence between the shares of
 * attention that it gets under p and under q, which does not overshoot where q is tiny. */
static double gain_of(const Candidates *all, Moments m) {
    const double least = 1e-9;
    if (m.total == 0) return fmin(all->most, (m.p - m.q) * (m.p - m.q) / (2 * m.variance + least));
    double p = m.p + least, not_p = fmax(m.total - m.p, 0) + least;
    return p * log(p / (m.q + least)) + not_p * log(not_p / (fmax(m.total - m.q, 0) + least));
}

/* ---- Sets of values ---- */

typedef struct {
    Factor factor;
    bool members[SIDE];
    double merit; /* its gain over its cost */
} Choice;

/* One row or column of the table, from which a set of the variable's levels is to be chosen. */
typedef struct {
    const Candidates *all;
    const Variable *variable;
    Moments moments[SIDE];
    Choice best;
} Line;

/* Levels of a destination have different totals, which add; those of a source share one. */
static Moments joined(Moments a, Moments b, const Variable *variable) {
    return (Moments){gates_destinations(variable) ? a.total + b.total : b.total, a.p + b.p,
                     a.q + b.q, a.variance + b.variance};
}

static void try_intervals(Line *line) {
    const Variable *variable = line->variable;
    int last = variable->n_levels - 1;
    for (int low = 0; low <= last; low++) {
        Moments sum = {0};
        for (int high = low; high <= last && (high - low < last || !variable->quantity); high++) {
            sum = joined(sum, line->moments[high], variable);
            double gain = gain_of(line->all, sum);
            if (gain <= line->best.merit) continue;
            Span span = {variable->levels[low], variable->levels[high]};
            if (high - low > 1 && low == 0) span.low = INT_MIN;
            if (high - low > 1 && high == last) span.high = INT_MAX;
            Factor factor = {variable->quantity, 1, {span}};
            double merit = variable->quantity ? gain / factor_cost(&factor) : gain;
            if (merit <= line->best.merit) continue;
            line->best = (Choice){factor, .merit = merit};
            for (int l = low; l <= high; l++) line->best.members[l] = true;
        }
    }
}

/* The levels that want more attention (sign 1) or less, taken from the largest gain down. */
static void try_scattered(Line *line, int sign) {
    const Variable *variable = line->variable;
    Ranked order[SIDE];
    size_t count = 0;
    for (int l = 0; l < variable->n_levels; l++)
        if (sign * (line->moments[l].p - line->moments[l].q) > 0)
            order[count++] = (Ranked){gain_of(line->all, line->moments[l]), {l}};
    sort_ranked(order, count);
    Choice choice = {.factor = {.quantity = variable->quantity}};
    Moments sum = {0};
    for (size_t i = 0; i < count && i + 1 < (size_t)variable->n_levels; i++) {
        int l = order[i].at[0];
        if (!factor_add(&choice.factor, (Span){variable->levels[l], variable->levels[l]})) return;
        choice.members[l] = true;
        sum = joined(sum, line->moments[l], variable);
        choice.merit = gain_of(line->all, sum) / factor_cost(&choice.factor);
        if (choice.merit > line->best.merit) line->best = choice;
    }
}

/* The best set of one variable's levels, given a set of the other's. */
static Choice choose_set(const Candidates *all, const Variable *variable, bool is_gate,
                         const Variable *other, const Choice *given) {
    Line line = {.all = all, .variable = variable};
    for (int l = 0; l < variable->n_levels; l++)
        for (int o = 0; o < SIDE; o++)
            if (given->members[o])
                line.moments[l] =
                    joined(line.moments[l], is_gate ? all->table[l][o] : all->table[o][l], other);
    try_intervals(&line);
    for (int sign = -1; variable->quantity && sign <= 1; sign += 2) try_scattered(&line, sign);
    return line.best;
}

/* From the best single pair of levels, the feature's set grows, and then the gate's. Returns its
 * merit. */
static double best_term(Candidates *all, const Variable *gate, const Variable *feature,
                        RuleTerm *term) {
    int n_columns = feature->level ? feature->n_levels : 1, best = 0;
    for (int g = 0; g <= gate->n_levels; g++)
        memset(all->table[g], 0, ((size_t)n_columns + 1) * sizeof(Moments));
    (feature->level ? tabulate_levels : tabulate_slope)(all, gate, feature);
    double largest = 0;
    for (int g = 0; g < gate->n_levels; g++)
        for (int f = 0; f < n_columns; f++) {
            double gain = gain_of(all, all->table[g][f]);
            if (gain > largest) best = g;
            largest = fmax(largest, gain);
        }
    Choice gates = {0}, features = {{.quantity = feature->quantity}, {true}, 1};
    gates.members[best] = true;
    if (feature->level) features = choose_set(all, feature, false, gate, &gates);
    if (features.merit == 0) return 0;
    gates = choose_set(all, gate, true, feature, &features);
    *term = (RuleTerm){.feature = features.factor, .gate = gates.factor};
    return gates.merit / factor_cost(&features.factor);
}

/* Any feature may be gated by the destination. A comparison of tokens may gate a place or a slope.
 */
static bool may_gate(const Variable *gate, const Variable *feature) {
    QuantityKind kind = feature->quantity->kind;
    if (is_of_destination(feature->quantity)) return false;
    if (gates_destinations(gate)) return true;
    if (gate->quantity->kind == OF_POSITION) return kind == OF_TOKEN;
    return is_two_valued(gate->quantity) &&
           (kind <= OF_MIRROR || (kind == OF_SLOPE && feature->quantity->cost == 1));
}

/* Keeps the best `room` terms in order, and the merit of each in its weight. */
static void offer(RuleTerm *list, int *count, int room, RuleTerm term) {
    int place = *count < room ? (*count)++ : room;
    for (; place > 0 && term.weight > list[place - 1].weight; place--)
        if (place < room) list[place] = list[place - 1];
    if (place < room) list[place] = term;
}

int candidates_shortlist(Candidates *all, const double *wq, double most, RuleTerm *shortlist) {
    all->wq = wq;
    all->most = most;
    int n_ungated = 0, n_gated = 0;
    const Variable *end = all->variables + all->n_variables;
    for (const Variable *variable = all->variables; variable < end; variable++)
        take_totals(all, variable);
    for (const Variable *gate = all->variables; gate < end; gate++)
        for (const Variable *feature = all->variables + 1; feature < end; feature++) {
            RuleTerm term;
            double merit = may_gate(gate, feature) ? best_term(all, gate, feature, &term) : 0;
            if (!(merit > 0)) continue;
            term.weight = merit;
            if (gate->quantity)
                offer(shortlist + n_ungated, &n_gated, SHORTLIST - n_ungated, term);
            else
                offer(shortlist, &n_ungated, UNGATED_PLACES, term);
        }
    return n_ungated + n_gated;
}
