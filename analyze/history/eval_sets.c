#include "analyze/history/eval_sets.h"

#include <math.h>
#include <string.h>

const char *set_measure_name(Arena *arena, const char *set, int measure) {
    static const char *const NAMES[N_SET_MEASURES] = {"eval_loss", "excess_loss", "accuracy"};
    return arena_format(arena, "%s.%s", set, NAMES[measure]);
}

EvalSets eval_sets_in(Arena *arena, const Metrics *metrics) {
    EvalSets sets = {.items = arena_new(arena, SetCurves, metrics->n_columns)};
    for (size_t c = 0; sets.items && metrics->n_rows > 0 && c < metrics->n_columns; c++) {
        const char *column = metrics->names[c], *dot = strchr(column, '.');
        if (!dot || strcmp(dot, ".eval_loss") != 0) continue;
        const char *name = arena_format(arena, "%.*s", (int)(dot - column), column);
        SetCurves set = {name, metrics_column(metrics, column),
                         metrics_column(metrics, arena_format(arena, "%s.optimal_loss", name)),
                         metrics_column(metrics, arena_format(arena, "%s.accuracy", name))};
        if (set.optimal && set.accuracy) sets.items[sets.count++] = set;
    }
    return sets;
}

double set_measure(const SetCurves *set, int measure, size_t row) {
    if (measure == SET_ACCURACY) return set->accuracy[row];
    return set->loss[row] - (measure == SET_EXCESS_LOSS ? set->optimal[row] : 0);
}

static Cell step_cell(double step) {
    return cell_count(isfinite(step), isfinite(step) ? llround(step) : 0);
}

static void put_set(const Metrics *metrics, const SetCurves *set, const Transition *transition,
                    Finding *table) {
    const double *steps = metrics_column(metrics, "step");
    size_t last = metrics->n_rows - 1, lowest = 0;
    for (size_t i = 1; i <= last; i++)
        if (set->loss[i] < set->loss[lowest]) lowest = i;
    put_row(table, cell_text(set->name), cell_number(set->loss[0]), cell_number(set->loss[lowest]),
            step_cell(steps ? steps[lowest] : NAN), cell_number(set->loss[last]),
            cell_number(set->optimal[last]), cell_number(set->accuracy[last]),
            step_cell(transition ? transition->midpoint : NAN));
}

bool add_eval_sets(Arena *arena, const Metrics *metrics, Breaks breaks, TransitionRule rule,
                   Findings *out, Error *err) {
    static const Column COLUMNS[] = {{.name = "set"},
                                     {"first_loss", "loss at first", SHOW_FIXED},
                                     {"lowest_loss", "lowest", SHOW_FIXED},
                                     {"lowest_step", "at step", SHOW_FIXED},
                                     {"final_loss", "at last", SHOW_FIXED},
                                     {"optimal_loss", "optimal", SHOW_FIXED},
                                     {"accuracy", NULL, SHOW_PERCENT},
                                     {"transition_step", "transition", SHOW_FIXED},
                                     {0}};
    EvalSets sets = eval_sets_in(arena, metrics);
    Finding *table = findings_table(
        out, "eval_sets", sets.count ? "The other evaluation sets, from the run's metrics" : NULL,
        COLUMNS);
    for (size_t s = 0; s < sets.count; s++) {
        const SetCurves *set = &sets.items[s];
        Transitions found;
        rule.metric = set_measure_name(arena, set->name, SET_LOSS);
        if (!arena_ok(arena, err) || !transitions_in(arena, metrics, breaks, &rule, &found, err))
            return false;
        put_set(metrics, set, found.largest, table);
    }
    return arena_ok(arena, err);
}
