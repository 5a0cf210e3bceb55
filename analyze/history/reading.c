#include "analyze/history/reading.h"

#include <math.h>
#include <string.h>

#include "common/format/toml.h"

enum { ROWS_FOR_MANY = 128 };

const char *rule_metric(const TransitionRule *rule) {
    return rule->metric ? rule->metric : "eval_loss";
}

bool transitions_in(Arena *arena, const Metrics *metrics, const TransitionRule *rule,
                    Transitions *found, Error *err) {
    const char *name = rule_metric(rule);
    const double *steps = metrics_column(metrics, "step"), *losses = metrics_column(metrics, name);
    *found = (Transitions){0};
    if (metrics->n_rows == 0) return true;
    if (steps && losses && strstr(name, "loss"))
        return find_transitions(
            arena, (Losses){steps, losses, metrics_column(metrics, "lr"), metrics->n_rows},
            rule->min_drop, found, err);
    Nearest nearest = {.word = name};
    for (size_t c = 0; c < metrics->n_columns; c++)
        if (strstr(metrics->names[c], "loss")) nearest_offer(&nearest, metrics->names[c]);
    return bad_input(err, RUN_METRICS " has no loss named %s%s", name, nearest_hint(&nearest).text);
}

Request request_for_many(const Request *request) {
    Request smaller = *request;
    if (!smaller.rows && !smaller.data && !smaller.one_row) smaller.rows = ROWS_FOR_MANY;
    return smaller;
}

Cell axis_cell(Arena *arena, const Value *value) {
    if (!value || value->type == VALUE_NULL) return (Cell){CELL_UNDEFINED, NAN, NULL};
    if (value->type == VALUE_BOOL) return (Cell){CELL_BOOL, value->boolean, NULL};
    if (value->type == VALUE_FLOAT) return (Cell){CELL_NUMBER, value->number, NULL};
    if (value->type == VALUE_STRING) return (Cell){CELL_TEXT, NAN, value->string};
    /* A larger seed would lose digits as a double. */
    if (value->type == VALUE_INTEGER && fabs((double)value->integer) < 0x1p53)
        return (Cell){CELL_INTEGER, (double)value->integer, NULL};
    Text text = text_new(arena);
    toml_write_value(&text, value);
    return (Cell){CELL_TEXT, NAN, text_string(&text)};
}
