#include "analyze/history/curve.h"

#include <math.h>

#include "analyze/findings/thresholds.h"
#include "analyze/linalg/median.h"

enum { LEAST_POINTS_HIGH = 3 };

/* A step counts by the share of its top value that the learning rate has reached. A falling rate
 * still counts in full, or the calm at the end of a schedule would pass for a drop. */
static void keep_finite(Losses losses, Descent *c) {
    double top = 0, reached = 0;
    for (size_t i = 0; losses.rates && i < losses.count; i++) top = fmax(top, losses.rates[i]);
    for (size_t i = 0; i < losses.count; i++) {
        if (losses.rates) reached = fmax(reached, losses.rates[i]);
        double step = losses.steps[i], pace = reached > 0 ? reached / top : 1;
        double clock = c->n ? c->clock[c->n - 1] + pace * (step - c->step[c->n - 1]) : 0;
        if (!isfinite(losses.losses[i]) || (c->n && !(clock > c->clock[c->n - 1]))) continue;
        c->step[c->n] = step;
        c->clock[c->n] = clock;
        c->loss[c->n++] = losses.losses[i];
    }
}

/* By the median, so that drops do not count. At even steps, noise sigma gives
 * r = y_i - (y_(i-1) + y_(i+1)) / 2 the variance 1.5 sigma^2, and if it is normal,
 * median |r| = 0.6745 sqrt(1.5) sigma. */
double descent_noise(const Descent *curve, size_t first, size_t last, double *room) {
    const double *step = curve->step, *loss = curve->loss;
    size_t count = 0;
    for (size_t i = first + 1; i < last; i++) {
        double along = (step[i] - step[i - 1]) / (step[i + 1] - step[i - 1]);
        room[count++] = fabs(loss[i] - (1 - along) * loss[i - 1] - along * loss[i + 1]);
    }
    return median_of(room, count).median / (0.6745 * sqrt(1.5));
}

/* So that one lucky or unlucky evaluation counts for nothing. */
static void median_of_three(const double *loss, size_t n, double *smooth) {
    smooth[0] = loss[0];
    smooth[n - 1] = loss[n - 1];
    for (size_t i = 1; i + 1 < n; i++)
        smooth[i] = fmax(fmin(loss[i - 1], loss[i]), fmin(fmax(loss[i - 1], loss[i]), loss[i + 1]));
}

/* A spike is soon over. A rise stays above half its height until the curve ends, or for
 * RISE_LASTS of the time that the run took to get there. */
static bool is_lasting(const Descent *c, const double *smooth, size_t trough, size_t peak) {
    double half = (smooth[trough] + smooth[peak]) / 2;
    size_t first = peak, last = peak;
    while (smooth[first - 1] > half) first--;
    while (last + 1 < c->n && smooth[last + 1] > half) last++;
    return last - first + 1 >= LEAST_POINTS_HIGH &&
           (last + 1 == c->n ||
            c->step[last] - c->step[first] >= RISE_LASTS * (c->step[first] - c->step[0]));
}

/* The highest lasting rise above the best loss so far. */
static void find_rise(Descent *c, const double *smooth) {
    for (size_t trough = 0, next; trough < c->n; trough = next) {
        size_t peak = trough;
        for (next = trough + 1; next < c->n && smooth[next] > smooth[trough]; next++)
            if (smooth[next] > smooth[peak]) peak = next;
        double height = smooth[peak] - smooth[trough];
        double least = fmax(LEAST_DROP * fabs(smooth[trough]), DROP_NOISES * c->noise);
        if (height <= fmax(least, c->lift) || !is_lasting(c, smooth, trough, peak)) continue;
        c->trough = trough;
        c->peak = peak;
        c->lift = height;
    }
}

/* The best loss so far, so that recovering from a spike is no drop. */
static void keep_best(Descent *c, const double *smooth) {
    for (size_t i = 0; i < c->n; i++) {
        double lift = i <= c->trough ? c->lift : 0;
        bool rising = c->trough < i && i < c->peak;
        c->best[i] = fmin(i ? c->best[i - 1] : INFINITY, rising ? INFINITY : smooth[i] + lift);
        c->excess[i] = rising ? 0 : c->loss[i] + lift - c->best[i];
    }
}

bool descent_of(Arena *arena, Losses losses, Descent *curve, Error *err) {
    *curve = (Descent){.step = arena_new(arena, double, losses.count),
                       .clock = arena_new(arena, double, losses.count),
                       .loss = arena_new(arena, double, losses.count),
                       .best = arena_new(arena, double, losses.count),
                       .excess = arena_new(arena, double, losses.count)};
    double *room = arena_new(arena, double, losses.count);
    if (!arena_ok(arena, err)) return false;
    keep_finite(losses, curve);
    if (curve->n < 3) return true;
    curve->noise = descent_noise(curve, 0, curve->n - 1, room);
    median_of_three(curve->loss, curve->n, room);
    find_rise(curve, room);
    keep_best(curve, room);
    return true;
}

double descent_between(const Descent *curve, const double *xs, const double *ys, double x) {
    size_t low = 0, high = curve->n - 1;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (xs[middle] < x)
            low = middle;
        else
            high = middle;
    }
    return ys[low] + (x - xs[low]) / (xs[high] - xs[low]) * (ys[high] - ys[low]);
}

double descent_time_at(const Descent *curve, size_t from, size_t to, double share) {
    const double *best = curve->best, *clock = curve->clock;
    double level = best[from] - share * (best[from] - best[to]);
    size_t i = from;
    while (i + 1 < to && best[i + 1] > level) i++;
    return clock[i] + (best[i] - level) / (best[i] - best[i + 1]) * (clock[i + 1] - clock[i]);
}
