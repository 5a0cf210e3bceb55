/* The best loss so far is simplified to straight pieces by the Ramer-Douglas-Peucker algorithm, and
 * each piece is tried as the steepest of a drop. That is repeated at ever finer tolerances, so each
 * drop is judged at its own scale, whatever else the curve does. */
#include "analyze/history/transition.h"

#include <math.h>
#include <stdlib.h>

#include "analyze/findings/thresholds.h"
#include "analyze/linalg/median.h"

#define FINEST_FIT 1e-9 /* of the whole fall, for a curve with no noise */
#define DROP_FITS 25.0  /* tolerances that a drop must span, until the noise allows no finer */
#define LOOK_BACK 2.0   /* in widths of the drop: the stretch before it that it is compared with */
#define FLATTER 3.0     /* a drop ends at a piece this much flatter than its mean slope */
#define FARTHEST_BACK 0.75 /* of the run so far: the rest may hold the initial fall */
#define PAUSE 0.5          /* of a drop's length: a shorter flat stretch does not end it */
#define NARROWEST 0.1      /* of the run's age: a narrower drop is judged as if it were this wide */
#define EARLIER                                                                                    \
    10.0 /* the least drop is a share of the loss when the run was this much younger               \
          */

/* A drop within two evaluations is steeper than it looks, so a sloping plateau may be taken for
 * part of it. Unless it ends a spike, it gets a second try with this bar. */
#define FLATTER_IF_BRIEF 2.0
enum { BRIEF = 2 };

enum { LEAST_AROUND = 10 }; /* points on each side of a drop that its noise is taken from */

typedef struct {
    Descent curve;
    double min_drop;
    size_t *corners; /* [n_pieces + 1]: the points at which straight pieces meet */
    size_t n_pieces;
    double tolerance; /* within which they follow the curve */
    bool finest;
    double *room; /* [n] */
} Fit;

/* Points of the curve: a plateau starts at `rest`, and the drop runs on `from` its end. */
typedef struct {
    size_t rest, from, to;
} Drop;

/* ---- Straight pieces ---- */

static double rate_between(const Descent *c, size_t from, size_t to) {
    return (c->best[from] - c->best[to]) / (c->clock[to] - c->clock[from]);
}

/* Splits each piece at the point farthest from it, until all points are within the tolerance.
 * Distance is vertical, since the axes have different units. Corners that wait their turn are
 * stacked at the far end of the array. */
static void fit_pieces(Fit *fit) {
    const Descent *c = &fit->curve;
    size_t waiting = c->n - 1;
    fit->n_pieces = fit->corners[0] = 0;
    fit->corners[waiting] = c->n - 1;
    while (waiting < c->n) {
        size_t from = fit->corners[fit->n_pieces], to = fit->corners[waiting], farthest = from;
        double rate = rate_between(c, from, to), largest = fit->tolerance;
        for (size_t i = from + 1; i < to; i++) {
            double gap = fabs(c->best[from] - rate * (c->clock[i] - c->clock[from]) - c->best[i]);
            if (gap > largest) farthest = i;
            largest = fmax(largest, gap);
        }
        if (farthest == from)
            fit->corners[++fit->n_pieces] = fit->corners[waiting++];
        else
            fit->corners[--waiting] = farthest;
    }
}

/* A short piece's slope is mostly noise, so it counts as steep only with the tolerance taken off
 * its fall (doubt = -1), and as flat only with it added (doubt = 1). */
static double piece_rate(const Fit *fit, size_t piece, double doubt) {
    const Descent *c = &fit->curve;
    size_t from = fit->corners[piece], to = fit->corners[piece + 1];
    return rate_between(c, from, to) + doubt * fit->tolerance / (c->clock[to] - c->clock[from]);
}

static double time_between(const Fit *fit, size_t corner, size_t later) {
    return fit->curve.clock[fit->corners[later]] - fit->curve.clock[fit->corners[corner]];
}

/* The corner at which the flat pieces before `corner` start, and that at which those after it end.
 */
static size_t flat_since(const Fit *fit, size_t corner, double flat) {
    while (corner > 0 && piece_rate(fit, corner - 1, -1) < flat) corner--;
    return corner;
}

static size_t flat_until(const Fit *fit, size_t corner, double flat) {
    while (corner < fit->n_pieces && piece_rate(fit, corner, -1) < flat) corner++;
    return corner;
}

static double flat_beside(const Fit *fit, size_t first, size_t last, double flatter) {
    double fall = fit->curve.best[fit->corners[first]] - fit->curve.best[fit->corners[last]];
    return (fall - fit->tolerance) / time_between(fit, first, last) / flatter;
}

/* Widens a drop, between two corners, by one piece that is not flat; or else across a pause. */
static bool widen(const Fit *fit, double flatter, size_t *first, size_t *last) {
    double flat = flat_beside(fit, *first, *last, flatter);
    double pause = PAUSE * time_between(fit, *first, *last);
    size_t since = flat_since(fit, *first, flat), until = flat_until(fit, *last, flat);
    if (*first > 0 && piece_rate(fit, *first - 1, 1) >= flat)
        --*first;
    else if (*last < fit->n_pieces && piece_rate(fit, *last, 1) >= flat)
        ++*last;
    else if (since > 0 && time_between(fit, since, *first) < pause)
        *first = since - 1;
    else if (until < fit->n_pieces && time_between(fit, *last, until) < pause)
        *last = until + 1;
    else
        return false;
    return true;
}

/* Whether `peak` is the steepest piece of a drop that follows flatter pieces, and is large enough
 * for this tolerance to show its shape. */
static bool drop_around(const Fit *fit, size_t peak, double flatter, Drop *drop) {
    double steepest = piece_rate(fit, peak, -1);
    if (steepest <= 0) return false;
    size_t first = peak, last = peak + 1;
    while (widen(fit, flatter, &first, &last))
        if (piece_rate(fit, first, -1) > steepest || piece_rate(fit, last - 1, -1) > steepest)
            return false;
    double flat = flat_beside(fit, first, last, flatter);
    *drop =
        (Drop){fit->corners[flat_since(fit, first, flat)], fit->corners[first], fit->corners[last]};
    double fall = fit->curve.best[drop->from] - fit->curve.best[drop->to];
    return first > 0 && (fit->finest || fall >= DROP_FITS * fit->tolerance);
}

/* ---- Judging a drop ---- */

static double best_at(const Descent *c, double time) {
    return descent_between(c, c->clock, c->best, time);
}

static double step_at(const Descent *c, double time) {
    return descent_between(c, c->clock, c->step, time);
}

static double unlifted(const Descent *c, size_t i) {
    return c->best[i] - (i < c->trough ? c->lift : 0);
}

/* Time spent in a spike only looks like a plateau, so the look back reaches past it. */
static double look_back(const Fit *fit, size_t from, double time) {
    const Descent *c = &fit->curve;
    for (size_t i = from; i > 0 && c->clock[i] > c->clock[from] - time; i--)
        if (c->excess[i] > fit->tolerance) time += c->clock[i] - c->clock[i - 1];
    return fmin(time, FARTHEST_BACK * c->clock[from]);
}

/* A share of an earlier loss, so that a run which has all but reached zero makes nothing of its
 * last thousandths; but never of the first loss, which says only how the weights were drawn. */
static double least_drop(const Fit *fit, size_t from) {
    const Descent *c = &fit->curve;
    if (fit->min_drop > 0) return fit->min_drop;
    size_t i = 1;
    while (c->clock[i] < c->clock[from] / EARLIER) i++;
    return LEAST_DROP * fabs(unlifted(c, i));
}

/* Whether the fall stands out from the curve, from `time` before the drop to as long after: calm
 * elsewhere in the run does not help. The height above the best loss sees slow waves, which the
 * noise between neighbours does not. */
static bool stands_out(const Fit *fit, Drop drop, double time) {
    const Descent *c = &fit->curve;
    size_t first = drop.from, last = drop.to, count = 0;
    while (first > 0 &&
           (drop.from - first < LEAST_AROUND || c->clock[first] > c->clock[drop.from] - time))
        first--;
    while (last + 1 < c->n &&
           (last - drop.to < LEAST_AROUND || c->clock[last] < c->clock[drop.to] + time))
        last++;
    double fall = c->best[drop.from] - c->best[drop.to];
    double noise = descent_noise(c, first, last, fit->room);
    for (size_t i = first; i <= last; i++)
        if (i <= drop.from || i >= drop.to) fit->room[count++] = c->excess[i];
    return fall >= DROP_NOISES * c->noise &&
           fall >= DROP_WAVERINGS * fmax(noise, median_of(fit->room, count).median);
}

/* speed_up = ((loss(onset) - loss(end)) / width) / ((loss(start - back) - loss(start)) / back),
 * where the drop leaves its plateau at `start`. */
static Transition judge(const Fit *fit, Drop drop) {
    const Descent *c = &fit->curve;
    double onset = descent_time_at(c, drop.from, drop.to, 0.1);
    double middle = descent_time_at(c, drop.from, drop.to, 0.5);
    double end = descent_time_at(c, drop.from, drop.to, 0.9);
    double width = fmax(end - onset, NARROWEST * onset);
    double fall = c->best[drop.from] - c->best[drop.to];
    double back = look_back(fit, drop.from, LOOK_BACK * width);
    double rate_before = (best_at(c, c->clock[drop.from] - back) - c->best[drop.from]) / back;
    Transition t = {.onset = step_at(c, onset),
                    .midpoint = step_at(c, middle),
                    .end = step_at(c, end),
                    .loss_before = unlifted(c, drop.from),
                    .loss_after = unlifted(c, drop.from) - fall,
                    .plateau = c->step[drop.from] - c->step[drop.rest],
                    .after_rise = drop.rest < c->peak && drop.from >= c->trough,
                    .unfinished = drop.to == c->n - 1,
                    .least_drop = least_drop(fit, drop.from),
                    .speed_up = rate_before > 0 ? 0.8 * fall / width / rate_before : INFINITY};
    double before_rise = c->best[c->trough] - c->lift;
    double settled = best_at(c, fmin(end + back, c->clock[c->n - 1]));
    /* A fall that follows a rise cannot be the initial one, so its start matters less. */
    if ((t.after_rise ? middle : onset) < width)
        t.flaw = FLAW_EARLY;
    else if (t.speed_up < ABRUPT)
        t.flaw = FLAW_GRADUAL;
    else if (fall < t.least_drop)
        t.flaw = FLAW_SMALL;
    else if (c->lift > 0 && drop.from >= c->trough && settled > before_rise - t.least_drop)
        t.flaw = FLAW_RECOVERY;
    else if (!stands_out(fit, drop, back))
        t.flaw = FLAW_NOISY;
    return t;
}

/* ---- The search ---- */

void transitions_add(Transitions *found, size_t most, Transition t) {
    for (int i = 0; i < found->count; i++)
        if (t.onset < found->items[i].end && found->items[i].onset < t.end) return;
    if ((size_t)found->count < most) found->items[found->count++] = t;
}

/* Returns whether the drop is a transition, new or known. */
static bool offer(const Fit *fit, Drop drop, Transitions *found) {
    Transition t = judge(fit, drop), *miss = &found->nearest_miss;
    if (t.flaw != FLAW_NONE) {
        if (transition_fall(&t) > fmax(transition_fall(miss), 2 * fit->tolerance)) *miss = t;
        return false;
    }
    transitions_add(found, fit->curve.n, t);
    return true;
}

static void try_pieces(const Fit *fit, Transitions *found) {
    for (size_t piece = 0; piece < fit->n_pieces; piece++) {
        Drop drop;
        if (drop_around(fit, piece, FLATTER, &drop) && offer(fit, drop, found)) continue;
        size_t start = fit->corners[piece];
        bool recovering = start > 0 && fit->curve.excess[start - 1] > fit->tolerance;
        if (!recovering && drop_around(fit, piece, FLATTER_IF_BRIEF, &drop) &&
            drop.to - drop.from <= BRIEF)
            offer(fit, drop, found);
    }
}

/* The tolerance halves down to the noise, or to what shows the shape of the least drop. */
static void search(Fit *fit, Transitions *found) {
    const Descent *c = &fit->curve;
    double fall = c->best[0] - c->best[c->n - 1];
    double least = fit->min_drop > 0 ? fit->min_drop : LEAST_DROP * fabs(c->best[c->n - 1]);
    double finest = fmax(fmax(BEYOND_NOISE * c->noise, least / DROP_FITS), FINEST_FIT * fall);
    if (!(fall > 0) || !isfinite(fall)) return;
    for (int level = (int)fmax(0, log2(fall / DROP_FITS / finest)); level >= 0; level--) {
        fit->tolerance = ldexp(finest, level);
        fit->finest = level == 0;
        fit_pieces(fit);
        try_pieces(fit, found);
    }
}

/* A point's smoothed loss may be a neighbour's. Returns the step at which it was evaluated. */
static double step_of_loss(const Descent *c, size_t point, double loss) {
    size_t nearest = point;
    for (size_t i = point ? point - 1 : 0; i <= point + 1 && i < c->n; i++)
        if (fabs(c->loss[i] - loss) < fabs(c->loss[nearest] - loss)) nearest = i;
    return c->step[nearest];
}

static Rise describe_rise(const Descent *c) {
    size_t last = c->n - 1;
    Rise rise = {.start = step_of_loss(c, c->trough, c->best[c->trough] - c->lift),
                 .peak = step_of_loss(c, c->peak, c->best[c->peak]),
                 .loss_before = c->best[c->trough] - c->lift,
                 .loss_at_peak = c->best[c->peak],
                 .loss_after = c->best[last],
                 .fall_onset = NAN,
                 .fall_end = NAN};
    if (rise.loss_at_peak - rise.loss_after < c->lift / 2) return rise;
    rise.fall_onset = step_at(c, descent_time_at(c, c->peak, last, 0.1));
    rise.fall_end = step_at(c, descent_time_at(c, c->peak, last, 0.9));
    return rise;
}

static int by_onset(const void *a, const void *b) {
    double x = ((const Transition *)a)->onset, y = ((const Transition *)b)->onset;
    return (x > y) - (x < y);
}

void transitions_order(Transitions *found) {
    qsort(found->items, (size_t)found->count, sizeof *found->items, by_onset);
    for (const Transition *t = found->items; t < found->items + found->count; t++)
        if (!found->largest || transition_fall(t) > transition_fall(found->largest))
            found->largest = t;
}

bool find_transitions(Arena *arena, Losses losses, double min_drop, Transitions *found,
                      Error *err) {
    Fit fit = {.min_drop = min_drop,
               .corners = arena_new(arena, size_t, losses.count),
               .room = arena_new(arena, double, losses.count)};
    const Descent *c = &fit.curve;
    *found = (Transitions){.items = arena_new(arena, Transition, losses.count)};
    if (!descent_of(arena, losses, &fit.curve, err)) return false;
    if (c->n < TRANSITION_MIN_POINTS) return true;
    found->judged = true;
    found->rose = c->lift > 0;
    if (found->rose) found->rise = describe_rise(c);
    size_t few = TRANSITION_MIN_POINTS - 1;
    double early_fall = c->best[0] - c->best[few];
    if (early_fall > fmax(least_drop(&fit, 1), DROP_NOISES * c->noise) &&
        early_fall > c->best[few] - c->best[c->n - 1])
        found->coarse_until = c->step[few];
    if (DROP_NOISES * c->noise > least_drop(&fit, c->n - 1))
        found->lost_in_noise = DROP_NOISES * c->noise;
    search(&fit, found);
    transitions_order(found);
    return true;
}
