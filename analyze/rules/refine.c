#include "analyze/rules/refine.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "analyze/rules/cost.h"
#include "analyze/rules/fit.h"

enum { TUNING_STEPS = 40, PATIENCE = 6, GLANCE = 8, KEPT_BYTES = 128 << 20 };

typedef struct {
    const Subject *subject;
    const Sample *samples;
    Formula *formulas;
    double negligible;
    Coster *coster;
    Cost cost, glance; /* on all the rows, and on one in GLANCE */
    int n_shortened;
} Refinery;

/* On one row in `every`. */
static bool measure_cost(const Refinery *refinery, int layer, int every, Cost *cost,
                         double *gradient, Error *err) {
    int64_t n_rows = (refinery->subject->data.n_rows + every - 1) / every;
    return cost_measure(refinery->coster,
                        (CostRequest){refinery->formulas, layer, n_rows, gradient}, cost, err);
}

/* ---- Shortening ---- */

/* Takes a shorter formula for head h if that costs next to nothing. Most are so much worse that a
 * glance at a few rows rules them out. Its own layer's stage must hold too, or a good rule would go
 * where its loss hides the faults of a later head's. */
static bool try_shorter(Refinery *refinery, int h, Formula shorter, bool refit, Error *err) {
    Formula before = refinery->formulas[h];
    int layer = refinery->subject->model.heads[h].layer;
    Cost glance = refinery->glance, cost = refinery->cost;
    if (refit && !formula_refit(&refinery->samples[h], &shorter, err)) return false;
    refinery->formulas[h] = shorter;
    if (!measure_cost(refinery, layer, GLANCE, &glance, NULL, err)) return false;
    bool may_do =
        glance.total < refinery->glance.total + 4 * refinery->negligible + cost.total / 20;
    if (may_do && !measure_cost(refinery, layer, 1, &cost, NULL, err)) return false;
    if (!may_do || !(cost.total < refinery->cost.total + refinery->negligible) ||
        !(cost.stages[layer] < refinery->cost.stages[layer] + 2 * refinery->negligible)) {
        refinery->formulas[h] = before;
        return true;
    }
    refinery->cost = cost;
    refinery->glance = glance;
    refinery->n_shortened++;
    return true;
}

static bool same_factor(const Factor *a, const Factor *b) {
    return a->quantity == b->quantity &&
           (!a->quantity || (a->n_spans == b->n_spans &&
                             memcmp(a->spans, b->spans, (size_t)a->n_spans * sizeof(Span)) == 0));
}

/* Two terms of one sign become one where they differ only in a set of values. */
static bool merge_terms(RuleTerm *into, const RuleTerm *from) {
    bool by_gate = same_factor(&into->feature, &from->feature);
    Factor *set = by_gate ? &into->gate : &into->feature;
    const Factor *more = by_gate ? &from->gate : &from->feature;
    bool ok = into->weight * from->weight > 0 &&
              (by_gate || same_factor(&into->gate, &from->gate)) && set->quantity &&
              set->quantity == more->quantity && !is_two_valued(set->quantity);
    for (int i = 0; ok && i < more->n_spans; i++) ok = factor_add(set, more->spans[i]);
    return ok && (set->spans[0].low > INT_MIN || set->spans[0].high < INT_MAX);
}

/* "Not, unless the gate holds" becomes "if it holds", where a gate is all values but a few. */
static bool invert_gate(RuleTerm *term) {
    Factor *gate = &term->gate;
    if (gate->n_spans < 2 || gate->spans[0].low > INT_MIN ||
        gate->spans[gate->n_spans - 1].high < INT_MAX)
        return false;
    gate->n_spans--;
    for (Span *span = gate->spans; span < gate->spans + gate->n_spans; span++)
        *span = (Span){span[0].high + 1, span[1].low - 1};
    term->weight = -term->weight;
    return true;
}

/* Tries each span of the term's feature gone, while it has several. */
static bool narrow_term(Refinery *refinery, int h, int t, Error *err) {
    const Factor *feature = &refinery->formulas[h].terms[t].feature;
    for (int i = feature->n_spans - 1; i >= 0 && feature->n_spans > 1; i--) {
        Formula narrower = refinery->formulas[h];
        Factor *set = &narrower.terms[t].feature;
        set->n_spans--;
        memmove(&set->spans[i], &set->spans[i + 1], (size_t)(set->n_spans - i) * sizeof(Span));
        if (!try_shorter(refinery, h, narrower, true, err)) return false;
    }
    return true;
}

/* Tries term t gone, then merged into an earlier one, then with its gate inverted or gone, and then
 * narrower. */
static bool shorten_term(Refinery *refinery, int h, int t, bool refit, Error *err) {
    const Formula *formula = &refinery->formulas[h];
    int n_terms = formula->n_terms;
    Formula without = *formula, inverted = *formula, ungated = *formula;
    formula_remove(&without, t);
    if (n_terms > 1 && !try_shorter(refinery, h, without, refit, err)) return false;
    for (int other = 0; refit && other < t && formula->n_terms == n_terms; other++) {
        Formula merged = without;
        if (merge_terms(&merged.terms[other], &formula->terms[t]) &&
            !try_shorter(refinery, h, merged, true, err))
            return false;
    }
    ungated.terms[t].gate = (Factor){0};
    if (!refit || formula->n_terms < n_terms) return true;
    if (invert_gate(&inverted.terms[t]) && !try_shorter(refinery, h, inverted, true, err))
        return false;
    return (!formula->terms[t].gate.quantity || try_shorter(refinery, h, ungated, true, err)) &&
           narrow_term(refinery, h, t, err);
}

static bool shorten(Refinery *refinery, bool refit, Error *err) {
    int n_heads = refinery->subject->model.total_heads;
    if (!measure_cost(refinery, EVERY_LAYER, GLANCE, &refinery->glance, NULL, err)) return false;
    for (int h = n_heads - 1; h >= 0; h--)
        if (refinery->formulas[h].n_terms && !try_shorter(refinery, h, (Formula){0}, false, err))
            return false;
    int n_terms = 0, done = 0;
    for (int h = 0; h < n_heads; h++) n_terms += refinery->formulas[h].n_terms;
    for (int h = n_heads - 1; h >= 0; h--)
        for (int t = refinery->formulas[h].n_terms - 1; t >= 0; t--) {
            watcher_tell(refinery->subject->watcher, "term", done++, n_terms);
            if (!shorten_term(refinery, h, t, refit, err)) return false;
        }
    watcher_tell(refinery->subject->watcher, "term", n_terms, n_terms);
    return true;
}

/* ---- Tuning ---- */

typedef struct {
    double moved, step; /* in the log of a weight: so far, and next */
    double slope;       /* the cost's last derivative */
} Stride;

/* Rprop on the log of each weight, so that no term changes its sign: a step grows while the
 * derivative keeps its own, and is halved when that turns. A slight pull holds weights that do not
 * matter. */
static void take_step(Refinery *refinery, const double *gradient, Stride *strides) {
    for (int h = 0; h < refinery->subject->model.total_heads; h++)
        for (int t = 0; t < refinery->formulas[h].n_terms; t++) {
            Stride *stride = &strides[h * MAX_TERMS + t];
            double *weight = &refinery->formulas[h].terms[t].weight;
            double slope =
                gradient[h * MAX_TERMS + t] * *weight + refinery->negligible * stride->moved;
            bool turned = slope * stride->slope < 0;
            stride->step = stride->step == 0 ? 0.05
                           : turned          ? stride->step / 2
                                             : fmin(0.3, 1.3 * stride->step);
            stride->slope = slope;
            stride->moved -= copysign(stride->step, slope);
            *weight *= exp(-copysign(stride->step, slope));
        }
}

static bool tune(Arena *arena, Refinery *refinery, Error *err) {
    size_t n_heads = (size_t)refinery->subject->model.total_heads, size = n_heads * sizeof(Formula);
    double *gradient = arena_new(arena, double, n_heads *MAX_TERMS);
    Cost cost = {0};
    Stride *strides = arena_new(arena, Stride, n_heads * MAX_TERMS);
    Formula *best = arena_copy(arena, refinery->formulas, size);
    if (!arena_ok(arena, err)) return false;
    for (int step = 0, last_gain = 0; step < TUNING_STEPS && step <= last_gain + PATIENCE &&
                                      refinery->cost.total > refinery->negligible;
         step++) {
        watcher_tell(refinery->subject->watcher, "step", step, TUNING_STEPS);
        if (!measure_cost(refinery, EVERY_LAYER, 1, &cost, gradient, err)) return false;
        if (cost.total <
            refinery->cost.total - fmax(refinery->negligible / 2, refinery->cost.total / 100)) {
            memcpy(best, refinery->formulas, size);
            refinery->cost = cost;
            last_gain = step;
        }
        take_step(refinery, gradient, strides);
    }
    watcher_tell(refinery->subject->watcher, "step", TUNING_STEPS, TUNING_STEPS);
    memcpy(refinery->formulas, best, size);
    return true;
}

bool formulas_refine(const Subject *subject, const Sample *samples, const bool *fitted,
                     double negligible, Formula *formulas, Error *err) {
    Arena scratch = {0};
    Refinery refinery = {subject, samples, formulas, negligible,
                         .coster = coster_new(&scratch, subject, fitted, KEPT_BYTES, err)};
    bool ok =
        refinery.coster && measure_cost(&refinery, EVERY_LAYER, 1, &refinery.cost, NULL, err) &&
        shorten(&refinery, true, err) && (!refinery.n_shortened || shorten(&refinery, true, err)) &&
        tune(&scratch, &refinery, err) && shorten(&refinery, false, err);
    for (int h = 0; h < subject->model.total_heads; h++) formula_round(&formulas[h]);
    arena_free(&scratch);
    return ok;
}
