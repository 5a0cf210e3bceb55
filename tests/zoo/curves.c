#include "tests/zoo/curves.h"

#include <math.h>
#include <string.h>

#include "common/run/metrics.h"

Curve curve_in(const char *folder, const char *column) {
    Metrics metrics;
    assert_ok(metrics_read(&zoo_arena, folder, &metrics, &test_error));
    bool is_excess = strcmp(column, "excess_loss") == 0;
    const double *all = metrics_column(&metrics, is_excess ? "eval_loss" : column);
    double *steps = zoo_new(double, metrics.n_rows), *values = zoo_new(double, metrics.n_rows);
    int count = 0;
    for (size_t i = 0; all && i < metrics.n_rows; i++) {
        steps[count] = metrics_column(&metrics, "step")[i];
        values[count] = all[i] - (is_excess ? metrics_column(&metrics, "optimal_loss")[i] : 0);
        count += isfinite(values[count]) != 0;
    }
    return (Curve){count, steps, values};
}

double curve_at(Curve curve, double step) {
    if (curve.count == 0) return NAN;
    int i = 0;
    while (i + 1 < curve.count && curve.steps[i] < step) i++;
    if (i == 0 || curve.steps[i] <= step) return curve.values[i];
    double back = (curve.steps[i] - step) / (curve.steps[i] - curve.steps[i - 1]);
    return back * curve.values[i - 1] + (1 - back) * curve.values[i];
}

static double extreme(Curve curve, double from, double to, double (*better)(double, double)) {
    double best = NAN;
    for (int i = 0; i < curve.count; i++)
        if (curve.steps[i] >= from && curve.steps[i] <= to) best = better(best, curve.values[i]);
    return best;
}

double curve_lowest(Curve curve, double from, double to) {
    return extreme(curve, from, to, fmin);
}

double curve_highest(Curve curve, double from, double to) {
    return extreme(curve, from, to, fmax);
}

double plain_drop(Curve curve, double least) {
    enum { LEAST_PLATEAU = 6 }; /* evaluations */
    for (int first = LEAST_PLATEAU; first < curve.count; first++)
        for (int last = first + 1; 2 * (last - first) <= first && last + 2 < curve.count; last++) {
            double start = curve.steps[first],
                   rest = curve.steps[first - (int)fmax(LEAST_PLATEAU, 2 * (last - first))];
            double before = curve_lowest(curve, 0, start);
            double fall = before - curve_highest(curve, curve.steps[last], INFINITY);
            bool most_of_it = fall >= 0.5 * (before - curve_lowest(curve, start, INFINITY));
            if (fall >= least && most_of_it &&
                curve_highest(curve, rest, start) - before <= 0.1 * fall)
                return start;
        }
    return NAN;
}

double share_learnt(const char *folder, int n_outputs) {
    Curve loss = curve_in(folder, "eval_loss");
    double untrained = fmin(curve_at(loss, 0), log(n_outputs));
    double optimal = fmax(curve_at(curve_in(folder, "optimal_loss"), INFINITY), 0);
    return (untrained - curve_at(loss, INFINITY)) / (untrained - optimal);
}
