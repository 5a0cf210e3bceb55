#include "analyze/history/formation.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

bool milestone_parse(Arena *arena, const char *text, Milestone *milestone, Error *err) {
    const char *name = text + strspn(text, " "), *sign = strpbrk(name, "<>");
    char *end = NULL;
    double value = sign ? strtod(sign + 1, &end) : NAN;
    if (!isfinite(value) || sign == name || end == sign + 1 || end[strspn(end, " ")])
        return bad_input(err,
                         "cannot read %s; write MEASURE>VALUE or MEASURE<VALUE, in quotes for the "
                         "shell, as in 'induction>0.6'",
                         text);
    int length = (int)(sign - name);
    while (name[length - 1] == ' ') length--;
    *milestone = (Milestone){arena_format(arena, "%.*s", length, name), *sign == '>', value};
    return arena_ok(arena, err);
}

Formation formation_of(Milestone milestone, const double *steps, const double *values,
                       size_t count) {
    Formation found = {EVIDENCE_TOO_LITTLE, NAN, NAN, NAN, false, NAN, NAN};
    double sign = milestone.above ? 1 : -1, left_at = NAN;
    double last_step = NAN, last_margin = NAN;
    for (size_t i = 0; i < count; i++) {
        double margin = sign * (values[i] - milestone.value);
        if (isnan(margin)) continue;
        if (!(sign * values[i] <= sign * found.furthest)) {
            found.furthest = values[i];
            found.furthest_step = steps[i];
        }
        double along = last_margin / (last_margin - margin);
        double crossing = isnan(along) ? steps[i] : last_step + along * (steps[i] - last_step);
        if (margin <= 0 && last_margin > 0) {
            left_at = crossing;
            found.lapsed = true;
        }
        bool forgiven = crossing - left_at < LAPSE_SHARE * (left_at - found.step);
        if (margin > 0 && !(last_margin > 0) && !forgiven) {
            found.step = crossing;
            found.after_step = fmin(last_step, steps[i]);
            found.by_step = steps[i];
            found.lapsed = false;
        }
        found.formed = margin > 0 ? EVIDENCE_YES : EVIDENCE_NO;
        last_step = steps[i];
        last_margin = margin;
    }
    if (found.formed != EVIDENCE_YES) found.step = found.after_step = found.by_step = NAN;
    return found;
}

const double *metrics_measure(Arena *arena, const Metrics *metrics, const char *name) {
    const double *column = metrics_column(metrics, name);
    const char *word = strstr(name, "excess_loss");
    if (column || !word) return column;
    int before = (int)(word - name);
    const char *after = word + strlen("excess");
    const double *loss =
        metrics_column(metrics, arena_format(arena, "%.*seval%s", before, name, after));
    const double *optimal =
        metrics_column(metrics, arena_format(arena, "%.*soptimal%s", before, name, after));
    double *excess = loss && optimal ? arena_new(arena, double, metrics->n_rows) : NULL;
    for (size_t i = 0; excess && i < metrics->n_rows; i++) excess[i] = loss[i] - optimal[i];
    return excess;
}

static bool unknown_measure(const Metrics *metrics, const char *name, Error *err) {
    Nearest nearest = {.word = name};
    nearest_offer(&nearest, "excess_loss");
    for (size_t c = 0; c < metrics->n_columns; c++) nearest_offer(&nearest, metrics->names[c]);
    for (int m = 0; series_measure(m); m++) nearest_offer(&nearest, series_measure(m));
    return bad_input(err, "%s is not a head's score, excess_loss or a column of " RUN_METRICS "%s",
                     name, nearest_hint(&nearest).text);
}

bool formation_in_metrics(Arena *arena, const Metrics *metrics, Milestone milestone,
                          Formation *formation, Error *err) {
    const double *steps = metrics_column(metrics, "step");
    const double *values = metrics_measure(arena, metrics, milestone.measure);
    if (!arena_ok(arena, err)) return false;
    if (!values && metrics->n_rows > 0) return unknown_measure(metrics, milestone.measure, err);
    *formation = formation_of(milestone, steps, values, steps && values ? metrics->n_rows : 0);
    return true;
}

bool formation_in_history(Arena *arena, const History *history, const RunCheckpoint *checkpoints,
                          size_t n_checkpoints, Milestone milestone, Formation *formation,
                          Error *err) {
    double *steps = arena_new(arena, double, n_checkpoints);
    double *best = arena_new(arena, double, n_checkpoints);
    if (!arena_ok(arena, err)) return false;
    double (*better)(double, double) = strcmp(milestone.measure, "entropy") == 0 ? fmin : fmax;
    for (size_t c = 0; c < n_checkpoints; c++) {
        steps[c] = (double)checkpoints[c].step;
        best[c] = NAN;
        for (const Series *s = history->series; s < history->series + history->n_series; s++)
            if (strcmp(s->measure, milestone.measure) == 0) best[c] = better(best[c], s->values[c]);
    }
    *formation = formation_of(milestone, steps, best, n_checkpoints);
    return true;
}

/* Whether a jump at a break helped the loss to get there, or may have undone what it had gained. */
static bool rests_on_break(const Formation *learning, const double *steps, const double *loss,
                           const Break *before, size_t count) {
    for (size_t i = 1; before && i < count; i++) {
        if (before[i] == BREAK_NONE) continue;
        double jump = loss[i] - loss[i - 1], least = LEAST_DROP * loss[i - 1];
        if (steps[i] == learning->by_step || (steps[i] < learning->by_step && jump < -least) ||
            (learning->formed == EVIDENCE_NO && learning->lapsed && jump > least))
            return true;
    }
    return false;
}

/* An unknown optimum is at least 0, so that can show learning, but not the lack of it. */
Formation learning_in_metrics(const Metrics *metrics, Breaks breaks, int n_outputs, double share) {
    const double *steps = metrics_column(metrics, "step");
    const double *loss = metrics_column(metrics, "eval_loss");
    Formation unknown = formation_of((Milestone){0}, NULL, NULL, 0);
    if (!steps || !loss || metrics->n_rows == 0 || breaks.worst == BREAK_TASK) return unknown;
    double untrained = n_outputs ? fmin(loss[0], log(n_outputs)) : loss[0];
    double optimal = metrics_last(metrics, "optimal_loss"), gap = untrained - fmax(optimal, 0);
    Milestone reached = {"eval_loss", false, untrained - share * gap};
    Formation learning = formation_of(reached, steps, loss, gap > 0 ? metrics->n_rows : 0);
    bool fell = loss[metrics->n_rows - 1] < (1 - LEAST_DROP) * untrained;
    if (learning.formed == EVIDENCE_NO && isnan(optimal) && fell)
        learning.formed = EVIDENCE_TOO_LITTLE;
    return rests_on_break(&learning, steps, loss, breaks.of_run, metrics->n_rows) ? unknown
                                                                                  : learning;
}
