#include "analyze/rules/refine.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "analyze/data/row_loop.h"
#include "analyze/linalg/matrix.h"
#include "analyze/measure/criterion.h"
#include "analyze/measure/guide.h"
#include "analyze/model/backward.h"
#include "analyze/rules/fit.h"

enum { TUNING_STEPS = 40, PATIENCE = 6, GLANCE = 8 };

enum { EVERY_LAYER = -1 };

/* Stage l has layer l on its rules; stage n_layers, if there are several, has them all. */
typedef struct {
    double stages[MAX_LAYERS + 1], total;
} Cost;

typedef struct {
    const Subject *subject;
    const Sample *samples;
    const bool *fitted;
    Formula *formulas;
    double negligible;
    Cost cost, glance; /* on all the rows, and on one in GLANCE */
    int n_shortened;
} Refinery;

/* ---- The cost ---- */

typedef struct {
    const Model *model;
    const Formula *formulas;
    int max_length, changed; /* the layer whose stages are wanted, or EVERY_LAYER */
    Guide *guides;           /* [total_heads] */
    const Rule **terms;      /* [total_heads, MAX_TERMS] without weights, if a gradient is wanted */
} Job;

typedef struct {
    Cache cache;
    Readout readout;
    Guided guided;
    Gradient gradient;
    const double **stage; /* [total_heads]: the patterns of one stage */
    bool *is_known;       /* [total_heads] */
    double *row;          /* a row of values, or of probabilities */
} Scratch;

typedef struct {
    double stages[MAX_LAYERS + 1], positions;
    double gradient[]; /* [total_heads, MAX_TERMS] */
} Sums;

static void *new_scratch(Arena *arena, const void *context) {
    const Job *job = context;
    Scratch scratch = {
        .guided = guided_new(arena, job->model, job->max_length),
        .stage = arena_new(arena, const double *, (size_t)job->model->total_heads),
        .is_known = arena_new(arena, bool, (size_t)job->model->total_heads),
        .row = arena_new(arena, double,
                         (size_t)job->max_length + (size_t)job->model->spec.d_vocab_out)};
    cache_create_lean(arena, job->model, job->max_length,
                      job->terms ? OMIT_LOGITS | OMIT_SCORES : KEEP_WRITES, &scratch.cache);
    scratch.readout = readout_new(arena, job->model, job->max_length);
    if (job->terms) scratch.gradient = gradient_new(arena, job->model, job->max_length);
    return arena_copy(arena, &scratch, sizeof scratch);
}

/* dlogits = q - p at the scored positions, and dweight_j = sum of dscores * term_j. */
static void add_gradient(const Job *job, const Visit *visit, Scratch *scratch, double *gradient) {
    const Sequence *row = &visit->row->sequence;
    int n = row->length, n_outputs = job->model->spec.d_vocab_out;
    Matrix64 dlogits = matrix_of(scratch->gradient.logits, n, n_outputs);
    matrix_fill(dlogits, 0);
    for (int i = 0; i < n; i++) {
        if (row->targets[i] == UNSCORED) continue;
        softmax(readout_at(&scratch->readout, i), n_outputs, &AT(dlogits, i, 0));
        softmax(readout_at(visit->readout, i), n_outputs, scratch->row);
        matrix_add(matrix_rows(dlogits, i, 1), matrix_of(scratch->row, 1, n_outputs), -1);
    }
    backward(job->model, &scratch->cache, &scratch->gradient);
    for (int h = 0; h < job->model->total_heads; h++)
        for (int d = 0; scratch->stage[h] && d < n; d++) {
            Mask mask = head_mask(job->model, h, n);
            int end = mask_end(mask, d, n);
            Matrix64 dscores = matrix_of(scratch->gradient.patterns[h] + (ptrdiff_t)d * n, 1, end);
            if (matrix_norm(dscores) == 0) continue;
            softmax_gradient(scratch->stage[h] + (ptrdiff_t)d * n, dscores.data, end, dscores.data);
            for (int t = 0; t < job->formulas[h].n_terms; t++) {
                rule_values(job->terms[h * MAX_TERMS + t], row->tokens, end, &mask, d,
                            scratch->row);
                gradient[h * MAX_TERMS + t] += matrix_dot(dscores, matrix_of(scratch->row, 1, end));
            }
        }
}

static bool is_wanted(const Job *job, int stage) {
    int n_layers = job->model->spec.n_layers;
    return stage == n_layers ? n_layers > 1 : job->changed == EVERY_LAYER || stage == job->changed;
}

static void add_row(void *context, const Visit *visit) {
    const Job *job = context;
    const Model *model = job->model;
    const Sequence *row = &visit->row->sequence;
    Scratch *scratch = visit->scratch;
    Sums *sums = visit->sums;
    int n_outputs = model->spec.d_vocab_out;
    sums->positions += row_scored(visit->row);
    guided_fill(&scratch->guided, model, job->guides, visit->index, row->tokens, row->length);
    for (int stage = 0; stage <= model->spec.n_layers; stage++) {
        if (!is_wanted(job, stage)) continue;
        bool all = stage == model->spec.n_layers;
        for (int h = 0; h < model->total_heads; h++) {
            scratch->stage[h] =
                all || model->heads[h].layer == stage ? scratch->guided.patterns[h] : NULL;
            scratch->is_known[h] = !job->terms && !all && model->heads[h].layer < stage;
        }
        Intervention change = {
            .patterns = scratch->stage, .known = visit->cache, .is_known = scratch->is_known};
        forward(model, row->tokens, row->length, &change, &scratch->cache);
        readout_begin(&scratch->readout, scratch->cache.final, row->targets, row->length);
        for (int i = 0; i < row->length; i++)
            if (row->targets[i] != UNSCORED)
                sums->stages[stage] += criterion_cost(
                    (Criterion){.kind = CRITERION_KL}, readout_at(&scratch->readout, i),
                    readout_at(visit->readout, i), n_outputs, row->targets[i]);
        if (job->terms) add_gradient(job, visit, scratch, sums->gradient);
    }
}

/* Updates the stages that a change to one layer reaches, on one row in `every`. `gradient`, with
 * respect to the weights, is [total_heads, MAX_TERMS] or NULL. */
static bool measure_cost(const Refinery *refinery, int changed, int every, Cost *cost,
                         double *gradient, Error *err) {
    const Subject *subject = refinery->subject;
    size_t n_heads = (size_t)subject->model.total_heads,
           n_weights = gradient ? n_heads * MAX_TERMS : 0;
    Arena arena = {0};
    Job job = {&subject->model,
               refinery->formulas,
               subject->data.max_length,
               changed,
               arena_new(&arena, Guide, n_heads),
               gradient ? arena_new(&arena, const Rule *, n_weights) : NULL};
    for (size_t h = 0; !arena.failed && h < n_heads; h++) {
        const Formula *formula = &refinery->formulas[h];
        if (refinery->fitted[h])
            job.guides[h] = guide_of_rule(own_rule(&arena, formula_text(&arena, formula, NULL)));
        for (int t = 0; gradient && t < formula->n_terms; t++)
            job.terms[h * MAX_TERMS + (size_t)t] =
                own_rule(&arena, term_text(&arena, &formula->terms[t], NULL));
    }
    RowLoop loop = {add_row,
                    &job,
                    .sums_size = sizeof(Sums) + n_weights * sizeof(double),
                    .new_scratch = new_scratch,
                    .omit = KEEP_WRITES,
                    .reads_logits = true};
    Sums *sums = loop.sums = arena_alloc(&arena, 1, loop.sums_size);
    Data rows = data_slice(&subject->data, 0, (subject->data.n_rows + every - 1) / every);
    bool ok = arena_ok(&arena, err) && for_each_row(subject, &rows, &loop, err);
    cost->total = 0;
    for (int stage = 0; ok && stage <= subject->model.spec.n_layers; stage++) {
        if (is_wanted(&job, stage))
            cost->stages[stage] = sums->stages[stage] / fmax(sums->positions, 1);
        cost->total += cost->stages[stage];
    }
    for (size_t i = 0; ok && i < n_weights; i++) gradient[i] = sums->gradient[i] / sums->positions;
    arena_free(&arena);
    return ok;
}

/* ---- Shortening ---- */

/* Takes a shorter formula for head h if that costs next to nothing. Most are so much worse that a
 * glance at a few rows rules them out. */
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
    if (!may_do || !(cost.total < refinery->cost.total + refinery->negligible)) {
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
    for (int h = n_heads - 1; h >= 0; h--)
        for (int t = refinery->formulas[h].n_terms - 1; t >= 0; t--)
            if (!shorten_term(refinery, h, t, refit, err)) return false;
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
        if (!measure_cost(refinery, EVERY_LAYER, 1, &cost, gradient, err)) return false;
        if (cost.total <
            refinery->cost.total - fmax(refinery->negligible / 2, refinery->cost.total / 100)) {
            memcpy(best, refinery->formulas, size);
            refinery->cost = cost;
            last_gain = step;
        }
        take_step(refinery, gradient, strides);
    }
    memcpy(refinery->formulas, best, size);
    return true;
}

bool formulas_refine(const Subject *subject, const Sample *samples, const bool *fitted,
                     double negligible, Formula *formulas, Error *err) {
    Arena scratch = {0};
    Refinery refinery = {subject, samples, fitted, formulas, .negligible = negligible};
    bool ok = measure_cost(&refinery, EVERY_LAYER, 1, &refinery.cost, NULL, err) &&
              shorten(&refinery, true, err) &&
              (!refinery.n_shortened || shorten(&refinery, true, err)) &&
              tune(&scratch, &refinery, err) && shorten(&refinery, false, err);
    for (int h = 0; h < subject->model.total_heads; h++) formula_round(&formulas[h]);
    arena_free(&scratch);
    return ok;
}
