/* With terms f_j and weights w_j, q = softmax(sum w_j f_j) at each destination. The divergence is
 * convex in w: its gradient is E_q f - E_p f and its Hessian Cov_q f, so Newton's method finds the
 * weights. */
#include "analyze/rules/fit.h"

#include <math.h>
#include <string.h>

#include "analyze/linalg/vector.h"
#include "analyze/rules/candidates.h"

enum { QUICK_STEPS = 4, FULL_STEPS = 30, MOST_HALVINGS = 12 };

/* Keeps finite the weights of a head that attends to one source alone. */
static const double RIDGE = 2e-7;
/* A term must gain this share of the divergence of even attention. */
static const double LEAST_GAIN = 0.01;

/* A formula on a sample. */
typedef struct {
    Formula formula;
    const double *terms[MAX_TERMS]; /* each [n_cells] */
    double divergence;
} Fit;

typedef struct {
    const Sample *sample;
    double entropy;  /* of p */
    double *wp, *wq; /* [n_cells]: p, and the q of the fit that was last evaluated, each times its
                        destination's weight */
    double *product; /* [n_cells]: scratch, */
    double *means;   /* and [MAX_TERMS, n_destinations] */
} Target;

static Target target_of(Arena *arena, const Sample *sample) {
    Target target = {sample,
                     0,
                     arena_new(arena, double, sample->n_cells),
                     arena_new(arena, double, sample->n_cells),
                     arena_new(arena, double, sample->n_cells),
                     arena_new(arena, double, MAX_TERMS * sample->n_destinations)};
    for (size_t i = 0; !arena->failed && i < sample->n_destinations; i++) {
        const Query *at = &sample->destinations[i];
        const double *p = sample->attention + at->first;
        target.entropy += at->weight * vectors()->entropy(p, n_sources(at));
        vectors()->stretch(target.wp + at->first, p, 0, at->weight, NULL, n_sources(at));
    }
    return target;
}

/* ---- Weights ---- */

/* With x the scores, the divergence is log sum exp x - E_p x, less the entropy of p. */
static void evaluate(const Target *target, Fit *fit) {
    const VectorKernels *by = vectors();
    const Sample *sample = target->sample;
    int n_cells = (int)sample->n_cells;
    double *x = memset(target->wq, 0, sample->n_cells * sizeof *x), divergence = -target->entropy;
    for (int j = 0; j < fit->formula.n_terms; j++) {
        double weight = fit->formula.terms[j].weight;
        by->mix(x, 1, x, weight, fit->terms[j], n_cells);
        divergence += RIDGE * weight * weight / 2;
    }
    for (size_t i = 0; i < sample->n_destinations; i++) {
        double *row = x + sample->destinations[i].first;
        int n = n_sources(&sample->destinations[i]);
        by->stretch(row, row, by->largest(row, n), 1, NULL, n);
    }
    divergence -= by->dot(target->wp, x, 0, n_cells);
    by->exponentials(x, 0, n_cells, x);
    for (size_t i = 0; i < sample->n_destinations; i++) {
        const Query *at = &sample->destinations[i];
        double *row = x + at->first, sum = by->sum(row, n_sources(at));
        by->stretch(row, row, 0, at->weight / sum, NULL, n_sources(at));
        divergence += at->weight * log(sum);
    }
    fit->divergence = divergence;
}

/* The lower triangle of the Hessian, with the gradient as a last row. The means are each term's
 * under q, times the root of the destination's weight. */
static void differentiate(const Target *target, const Fit *fit, double system[][MAX_TERMS]) {
    const VectorKernels *by = vectors();
    const Sample *sample = target->sample;
    int n = fit->formula.n_terms, n_cells = (int)sample->n_cells,
        n_means = (int)sample->n_destinations;
    for (ptrdiff_t j = 0; j < n; j++) {
        double *means = target->means + j * n_means;
        by->stretch(target->product, fit->terms[j], 0, 1, target->wq, n_cells);
        for (int i = 0; i < n_means; i++) {
            const Query *at = &sample->destinations[i];
            means[i] = by->sum(target->product + at->first, n_sources(at)) / sqrt(at->weight);
        }
        for (ptrdiff_t k = 0; k <= j; k++)
            system[j][k] = by->dot(target->product, fit->terms[k], 0, n_cells) -
                           by->dot(means, target->means + k * n_means, 0, n_means);
        system[j][j] += RIDGE;
        system[n][j] = by->sum(target->product, n_cells) -
                       by->dot(target->wp, fit->terms[j], 0, n_cells) +
                       RIDGE * fit->formula.terms[j].weight;
    }
}

/* Solves Hessian step = gradient by Cholesky's method, in place. Returns the fall that it predicts.
 */
static double newton_step(double system[][MAX_TERMS], int n, double *step) {
    double fall = 0;
    for (int i = 0; i <= n; i++)
        for (int j = 0; j <= i && j < n; j++) {
            double rest = system[i][j];
            for (int k = 0; k < j; k++) rest -= system[i][k] * system[j][k];
            system[i][j] = i == j ? sqrt(fmax(rest, RIDGE)) : rest / system[j][j];
        }
    for (int j = n - 1; j >= 0; j--) {
        fall += system[n][j] * system[n][j] / 2;
        step[j] = system[n][j];
        for (int k = j + 1; k < n; k++) step[j] -= system[k][j] * step[k];
        step[j] /= system[j][j];
    }
    return fall;
}

/* Leaves the fit's q in the target. Where q is tiny, Newton's step is huge, so it is cut to size.
 */
static void fit_weights(const Target *target, Fit *fit, int most_steps) {
    int n = fit->formula.n_terms;
    evaluate(target, fit);
    for (int round = 0; round < most_steps; round++) {
        double system[MAX_TERMS + 1][MAX_TERMS] = {{0}}, step[MAX_TERMS], share = 1;
        differentiate(target, fit, system);
        if (!(newton_step(system, n, step) >
              (most_steps == QUICK_STEPS ? 1e-3 * fit->divergence : 1e-7)))
            return;
        for (int j = 0; j < n; j++)
            share = fmin(share, (6 + fabs(fit->formula.terms[j].weight)) / fabs(step[j]));
        Fit next = *fit;
        for (int halving = 0; halving < MOST_HALVINGS && !(next.divergence < fit->divergence);
             halving++) {
            for (int j = 0; j < n; j++)
                next.formula.terms[j].weight =
                    fit->formula.terms[j].weight - ldexp(share, -halving) * step[j];
            evaluate(target, &next);
        }
        if (!(next.divergence < fit->divergence)) {
            evaluate(target, fit);
            return;
        }
        *fit = next;
    }
}

static bool add_term(Arena *arena, const Target *target, Fit *fit, RuleTerm term) {
    fit->terms[fit->formula.n_terms] =
        sample_values(arena, target->sample, term_text(arena, &term, NULL));
    fit->formula.terms[fit->formula.n_terms++] = term;
    return !arena->failed;
}

bool formula_refit(const Sample *sample, Formula *formula, Error *err) {
    Arena scratch = {0};
    Target target = target_of(&scratch, sample);
    Fit fit = {0};
    for (int t = 0; t < formula->n_terms; t++) add_term(&scratch, &target, &fit, formula->terms[t]);
    bool ok = arena_ok(&scratch, err);
    if (ok) fit_weights(&target, &fit, FULL_STEPS);
    *formula = fit.formula;
    arena_free(&scratch);
    return ok;
}

/* ---- Terms ---- */

static double merit_of(const Fit *fit, double before) {
    return (before - fit->divergence) / term_cost(&fit->formula.terms[fit->formula.n_terms - 1]);
}

/* The fit with the best term added, or unchanged if none gains `least`. The target must hold its q.
 */
static Fit extend(Arena *arena, const Target *target, Candidates *candidates, const Fit *fit,
                  double least) {
    RuleTerm shortlist[SHORTLIST];
    int count = fit->divergence > least
                    ? candidates_shortlist(candidates, target->wq, fit->divergence, shortlist)
                    : 0;
    Fit best = *fit;
    double *values = arena_new(arena, double, target->sample->n_cells);
    for (int i = 0; values && i < count; i++) {
        Arena scratch = {0};
        Fit trial = *fit;
        shortlist[i].weight = 0;
        if (add_term(&scratch, target, &trial, shortlist[i]))
            fit_weights(target, &trial, fit->formula.n_terms ? QUICK_STEPS : FULL_STEPS);
        if (scratch.failed) {
            arena_adopt(arena, &scratch);
            break;
        }
        if (merit_of(&trial, fit->divergence) > least) {
            least = merit_of(&trial, fit->divergence);
            best = trial;
            best.terms[fit->formula.n_terms] = memcpy(values, trial.terms[fit->formula.n_terms],
                                                      target->sample->n_cells * sizeof *values);
        }
        arena_free(&scratch);
    }
    fit_weights(target, &best, FULL_STEPS);
    return best;
}

/* An early term may have stood in for two later ones. Each in turn is taken from the front, and it
 * or a better one goes to the back. */
static void reconsider(Arena *arena, const Target *target, Candidates *candidates, Fit *fit,
                       double least) {
    for (int turns = fit->formula.n_terms; turns > 0 && fit->formula.n_terms > 1; turns--) {
        Fit without = *fit;
        formula_remove(&without.formula, 0);
        memmove(without.terms, without.terms + 1, (MAX_TERMS - 1) * sizeof *without.terms);
        Fit same = without;
        same.terms[same.formula.n_terms] = fit->terms[0];
        same.formula.terms[same.formula.n_terms++] = fit->formula.terms[0];
        fit_weights(target, &without, FULL_STEPS);
        double merit = merit_of(&same, without.divergence);
        Fit other = extend(arena, target, candidates, &without, fmax(least, 1.001 * merit));
        *fit = other.formula.n_terms == same.formula.n_terms || merit <= least ? other : same;
    }
    evaluate(target, fit);
}

bool formula_fit(const Sample *sample, Quantities quantities, int most_terms, Formula *formula,
                 Error *err) {
    Arena scratch = {0};
    Target target = target_of(&scratch, sample);
    Candidates *candidates =
        sample->n_cells ? candidates_new(&scratch, sample, target.wp, quantities) : NULL;
    Fit fit = {0};
    if (candidates) evaluate(&target, &fit);
    double least = fmax(LEAST_GAIN * fit.divergence, 1e-4);
    for (int n = 0; candidates && n < most_terms && fit.formula.n_terms == n; n++)
        fit = extend(&scratch, &target, candidates, &fit, least);
    if (candidates) reconsider(&scratch, &target, candidates, &fit, least);
    *formula = fit.formula;
    bool ok = arena_ok(&scratch, err);
    arena_free(&scratch);
    return ok;
}
