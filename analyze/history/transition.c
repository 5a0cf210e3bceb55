/* The best loss so far is simplified to straight pieces by the Ramer-Douglas-Peucker algorithm.
 * Each piece is then tried as the steepest of a drop. */
#include "analyze/history/transition.h"

#include <math.h>

#include "analyze/linalg/median.h"

#define FIT_SHARE 0.01 /* of the whole fall: how closely straight pieces follow the curve */
#define FIT_NOISES 3.0 /* or this many times the noise, if that is more */
#define DROP_FITS 3.0  /* the least drop, in those tolerances */
#define LOOK_BACK 2.0  /* in widths of the drop: the stretch before it that it is compared with */
#define FASTER 3.0     /* and how much faster it must fall */
#define FLATTER 4.0    /* a drop ends at a piece this much flatter than its steepest */

/* A drop within two evaluations is steeper than it looks, so a sloping plateau may be taken for
 * part of it. Unless it ends a spike, it gets a second try with this bar. */
#define FLATTER_IF_BRIEF 2.0
enum { BRIEF = 2 };

typedef struct {
    double *step, *loss; /* [n] */
    double *excess;      /* [n]: how far the real loss is above the best so far */
    size_t n;
    size_t *corners; /* [n_pieces + 1]: the points at which straight pieces meet */
    size_t n_pieces;
    double tolerance; /* within which they follow the curve */
    double least_drop;
} Curve;

/* The standard deviation of the points about their neighbours, by the median so that drops do not
 * count. `room` is [n]. At even steps, noise sigma gives r = y_i - (y_(i-1) + y_(i+1)) / 2 the
 * variance 1.5 sigma^2, and if it is normal, median |r| = 0.6745 sqrt(1.5) sigma. */
static double noise_of(const Curve *c, double *room) {
    for (size_t i = 1; i + 1 < c->n; i++) {
        double along = (c->step[i] - c->step[i - 1]) / (c->step[i + 1] - c->step[i - 1]);
        room[i - 1] = fabs(c->loss[i] - (1 - along) * c->loss[i - 1] - along * c->loss[i + 1]);
    }
    return median_of(room, c->n - 2).median / (0.6745 * sqrt(1.5));
}

/* The best loss so far, so that recovering from a spike is no drop. A median of three comes first,
 * so that one lucky evaluation is none either. */
static void keep_best_so_far(Curve *c) {
    double before = c->loss[0];
    for (size_t i = 1; i < c->n; i++) {
        double here = c->loss[i], after = i + 1 < c->n ? c->loss[i + 1] : here;
        double middle = fmax(fmin(before, here), fmin(fmax(before, here), after));
        c->loss[i] = fmin(c->loss[i - 1], middle);
        c->excess[i] = here - c->loss[i];
        before = here;
    }
}

/* The fall in loss per step. */
static double rate_between(const Curve *c, size_t from, size_t to) {
    return (c->loss[from] - c->loss[to]) / (c->step[to] - c->step[from]);
}

/* Ramer-Douglas-Peucker: splits each piece at the point farthest from it, until all points are
 * within the tolerance. Distance is vertical, since the axes have different units. Corners that
 * wait their turn are stacked at the far end of the array. */
static void fit_pieces(Curve *c) {
    size_t waiting = c->n - 1;
    c->corners[0] = 0;
    c->corners[waiting] = c->n - 1;
    while (waiting < c->n) {
        size_t from = c->corners[c->n_pieces], to = c->corners[waiting], farthest = from;
        double rate = rate_between(c, from, to), largest = c->tolerance;
        for (size_t i = from + 1; i < to; i++) {
            double gap = fabs(c->loss[from] - rate * (c->step[i] - c->step[from]) - c->loss[i]);
            if (gap > largest) farthest = i;
            largest = fmax(largest, gap);
        }
        if (farthest == from)
            c->corners[++c->n_pieces] = c->corners[waiting++];
        else
            c->corners[--waiting] = farthest;
    }
}

/* A short piece's slope is mostly noise, so it counts as steep only with the tolerance taken off
 * its fall (doubt = -1), and as flat only with it added (doubt = 1). */
static double piece_rate(const Curve *c, size_t piece, double doubt) {
    size_t from = c->corners[piece], to = c->corners[piece + 1];
    return rate_between(c, from, to) + doubt * c->tolerance / (c->step[to] - c->step[from]);
}

static double loss_at(const Curve *c, double step) {
    size_t i = 0;
    while (i + 2 < c->n && c->step[i + 1] < step) i++;
    return c->loss[i] - (step - c->step[i]) * rate_between(c, i, i + 1);
}

/* The step by which a share of the fall between two points was made. */
static double step_at_share(const Curve *c, size_t from, size_t to, double share) {
    double level = c->loss[from] - share * (c->loss[from] - c->loss[to]);
    size_t i = from;
    while (i + 1 < to && c->loss[i + 1] > level) i++;
    return c->step[i] + (c->loss[i] - level) / rate_between(c, i, i + 1);
}

/* Time spent in a spike only looks like a plateau, so the look back reaches past it. */
static double look_back(const Curve *c, double from, double steps) {
    for (size_t i = c->n - 1; i > 0 && c->step[i] > from - steps; i--)
        if (c->step[i] <= from && c->excess[i] > c->tolerance) steps += c->step[i] - c->step[i - 1];
    return fmin(steps, from - c->step[0]);
}

/* The drop leaves its plateau at step `start`. It must set in a width or more into the curve, and
 *     (loss(onset) - loss(end)) / width >= FASTER (loss(start - back) - loss(start)) / back. */
static bool is_abrupt(const Curve *c, const Transition *t, double start) {
    double width = t->end - t->onset, back = look_back(c, start, LOOK_BACK * width);
    double rate = (loss_at(c, t->onset) - loss_at(c, t->end)) / width;
    return t->onset - c->step[0] >= width &&
           rate >= FASTER * (loss_at(c, start - back) - t->loss_before) / back;
}

/* Whether `peak` is the steepest piece of an abrupt drop that follows a plateau and spans at most
 * `longest` evaluations. */
static bool drop_around(const Curve *c, size_t peak, double flatter, size_t longest,
                        Transition *t) {
    double steepest = piece_rate(c, peak, -1), flat = steepest / flatter;
    size_t first = peak, last = peak;
    for (; first > 0 && piece_rate(c, first - 1, 1) >= flat; first--)
        if (piece_rate(c, first - 1, -1) >= steepest) return false;
    for (; last + 1 < c->n_pieces && piece_rate(c, last + 1, 1) >= flat; last++)
        if (piece_rate(c, last + 1, -1) > steepest) return false;
    size_t rest = first, from = c->corners[first], to = c->corners[last + 1];
    while (rest > 0 && piece_rate(c, rest - 1, -1) < flat) rest--;
    if (rest == first || to - from > longest || c->loss[from] - c->loss[to] < c->least_drop)
        return false;
    *t = (Transition){.onset = step_at_share(c, from, to, 0.1),
                      .midpoint = step_at_share(c, from, to, 0.5),
                      .end = step_at_share(c, from, to, 0.9),
                      .loss_before = c->loss[from],
                      .loss_after = c->loss[to],
                      .plateau = c->step[from] - c->step[c->corners[rest]]};
    return is_abrupt(c, t, c->step[from]);
}

bool find_transitions(Arena *arena, const double *steps, const double *losses, size_t n_points,
                      double min_drop, Transitions *found, Error *err) {
    Curve c = {.step = arena_new(arena, double, n_points),
               .loss = arena_new(arena, double, n_points),
               .excess = arena_new(arena, double, n_points),
               .corners = arena_new(arena, size_t, n_points)};
    double *room = arena_new(arena, double, n_points);
    *found = (Transitions){0};
    if (!arena_ok(arena, err)) return false;
    for (size_t i = 0; i < n_points; i++)
        if (isfinite(losses[i]) && (c.n == 0 || steps[i] > c.step[c.n - 1])) {
            c.step[c.n] = steps[i];
            c.loss[c.n++] = losses[i];
        }
    if (c.n < TRANSITION_MIN_POINTS) return true;

    double noise = noise_of(&c, room);
    keep_best_so_far(&c);
    c.tolerance = fmax(FIT_SHARE * (c.loss[0] - c.loss[c.n - 1]), FIT_NOISES * noise);
    c.least_drop = fmax(min_drop, DROP_FITS * c.tolerance);
    fit_pieces(&c);
    *found = (Transitions){.items = arena_new(arena, Transition, c.n_pieces), .judged = true};
    if (!arena_ok(arena, err)) return false;
    double early_fall = c.loss[0] - c.loss[TRANSITION_MIN_POINTS - 1];
    found->coarse = early_fall > fmax(min_drop, (c.loss[0] - c.loss[c.n - 1]) / 2);
    for (size_t piece = 0; piece < c.n_pieces; piece++) {
        Transition *t = &found->items[found->count];
        const Transition *best = found->largest;
        size_t start = c.corners[piece];
        bool recovering = start > 0 && c.excess[start - 1] > c.tolerance;
        bool is_drop = drop_around(&c, piece, FLATTER, SIZE_MAX, t) ||
                       (!recovering && drop_around(&c, piece, FLATTER_IF_BRIEF, BRIEF, t));
        if (!is_drop || (found->count > 0 && t->onset < t[-1].end)) continue;
        found->count++;
        if (!best || t->loss_before - t->loss_after > best->loss_before - best->loss_after)
            found->largest = t;
    }
    return true;
}
