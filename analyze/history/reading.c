#include "analyze/history/reading.h"

#include <math.h>
#include <string.h>

#include "common/format/toml.h"

enum { ROWS_FOR_MANY = 128 };

const char *rule_metric(const TransitionRule *rule) {
    return rule->metric ? rule->metric : "eval_loss";
}

static bool is_of_set(const char *column) {
    const char *dot = strchr(column, '.');
    return dot && (strcmp(dot, ".eval_loss") == 0 || strcmp(dot, ".optimal_loss") == 0);
}

bool transitions_in(Arena *arena, const Metrics *metrics, Breaks breaks, const TransitionRule *rule,
                    Transitions *found, Error *err) {
    const char *name = rule_metric(rule);
    const double *steps = metrics_column(metrics, "step"), *losses = metrics_column(metrics, name);
    *found = (Transitions){0};
    if (metrics->n_rows == 0) return true;
    if (steps && losses && strstr(name, "loss"))
        return find_transitions_between(
            arena, (Losses){steps, losses, metrics_column(metrics, "lr"), metrics->n_rows},
            is_of_set(name) ? breaks.of_sets : breaks.of_run, rule->min_drop, found, err);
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

/* In a table a string speaks for itself, as does a key that is true. */
static void put_words(Text *text, const Value *value) {
    bool is_table = value->type == VALUE_TABLE;
    if (value->type == VALUE_STRING) {
        text_puts(text, value->string);
    } else if (value->type == VALUE_FLOAT) {
        text_printf(text, "%g", value->number);
    } else if (!is_table && value->type != VALUE_ARRAY) {
        toml_write_value(text, value);
    } else if (value->count == 0) {
        text_puts(text, "none");
    }
    for (size_t i = 0; value->items && i < value->count; i++) {
        const Value *item = value->items[i];
        bool is_true = is_table && item->type == VALUE_BOOL && item->boolean;
        if (i > 0) text_puts(text, is_table && i == 1 ? ": " : item->items ? "; " : ", ");
        if (is_table && item->type != VALUE_STRING && item->type != VALUE_ARRAY)
            text_printf(text, is_true ? "%s" : "%s ", item->key);
        if (!is_true) put_words(text, item);
    }
}

const char *axis_words(Arena *arena, const Value *value) {
    Text text = text_new(arena);
    if (value) put_words(&text, value);
    return text_string(&text);
}
