#include "analyze/data/data.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/base/words.h"

Data data_of_task(const Task *task, int64_t n_rows) {
    return (Data){.task = task,
                  .n_rows = n_rows < task->n_held_out ? n_rows : task->n_held_out,
                  .max_length = task->n_ctx,
                  .d_vocab_out = task->d_vocab_out};
}

Data data_of_dataset(const Dataset *dataset) {
    return (Data){.dataset = dataset,
                  .n_rows = (int64_t)dataset->n_rows,
                  .max_length = dataset->longest,
                  .d_vocab_out = dataset->d_vocab_out};
}

Data data_slice(const Data *data, int64_t first, int64_t n_rows) {
    Data slice = *data;
    slice.first += first;
    slice.n_rows = n_rows;
    return slice;
}

/* "4", "4-7" or "4-". */
static bool parse_range(const char *word, int n_ctx, long *first, long *last) {
    char *end;
    if (!isdigit((unsigned char)*word)) return false;
    *first = *last = strtol(word, &end, 10);
    if (*end != '-') return *end == '\0';
    if (*++end == '\0')
        *last = *first < n_ctx ? n_ctx - 1 : *first;
    else if (isdigit((unsigned char)*end))
        *last = strtol(end, &end, 10);
    return *end == '\0' && *first <= *last;
}

bool data_limit_positions(Arena *arena, Data *data, const char *list, int n_ctx, Error *err) {
    bool *positions = arena_new(arena, bool, (size_t)n_ctx);
    if (!arena_ok(arena, err)) return false;
    data->positions = positions;
    for (Phrase word; next_word(&list, &word);) {
        long first, last;
        if (strcasecmp(word.text, "last") == 0)
            data->last_position = true;
        else if (!parse_range(word.text, n_ctx, &first, &last))
            return bad_input(err, "cannot read %s; write a list such as 0,4-7,10-,last", word.text);
        else if (last >= n_ctx)
            return bad_input(err, "%s is outside the model's positions, 0 to %d", word.text,
                             n_ctx - 1);
        else
            while (first <= last) positions[first++] = true;
    }
    return true;
}

StringList data_classes(const Data *data) {
    return data->task ? data->task->classes : data->dataset->class_names;
}

FeatureList data_features(const Data *data) {
    return data->task ? data->task->features : data->dataset->features;
}

bool data_knows_true_probs(const Data *data) {
    return data->task ? data->task->knows_true_probs : dataset_knows_true_probs(data->dataset);
}

/* Letter case counts only between classes that differ in nothing else. */
bool data_limit_class(Data *data, const char *name, Error *err) {
    StringList classes = data_classes(data);
    if (classes.count == 0) return bad_input(err, "this data has no classes of positions");
    Nearest nearest = {.word = name};
    Phrase all = {""};
    data->one_class = false;
    for (size_t c = 0; c < classes.count; c++) {
        if ((data->one_class ? strcmp : strcasecmp)(classes.items[c], name) == 0) {
            data->one_class = true;
            data->class_index = (int)c;
        }
        nearest_offer(&nearest, classes.items[c]);
        size_t used = strlen(all.text);
        snprintf(all.text + used, sizeof all.text - used, "%s%s", c ? ", " : "", classes.items[c]);
    }
    return data->one_class ||
           bad_input(err, "the %s has no class %s (it has %s)%s", data->task ? "task" : "data",
                     name, all.text, nearest_hint(&nearest).text);
}

const Rule *position_rule(Arena *arena, const Model *model, const char *text, Error *err) {
    const Rule *rule = rule_parse(arena, text, model->token_names, model->spec.d_vocab, err);
    if (!rule || !rule_reads_source(rule)) return rule;
    error_set(err, STATUS_BAD_INPUT, "there is no source s here; write it with d and tok");
    return NULL;
}

double position_rule_at(const Rule *rule, const Data *data, const Sequence *row, int d,
                        bool *missed) {
    return rule_value_at(rule, row->tokens, data->sees_future ? row->length : d + 1, d, missed);
}

bool data_limit_where(Arena *arena, const Model *model, Data *data, const char *condition,
                      Error *err) {
    data->where = position_rule(arena, model, condition, err);
    return data->where &&
           (rule_is_condition(data->where) ||
            bad_input(err, "this is a number, not a condition; compare it, as in \"tok[d] == 3\""));
}

Row data_new_row(Arena *arena, const Data *data, bool described) {
    size_t room = (size_t)data->max_length;
    Row row = {.counts = arena_new(arena, bool, room)};
    Sequence *sequence = &row.sequence;
    if (data->task) {
        *sequence = task_new_row(arena, data->task, described);
        if (data->one_class && !described) sequence->classes = arena_new(arena, uint8_t, room);
        return row;
    }
    sequence->tokens = arena_new(arena, int32_t, room);
    sequence->targets = arena_new(arena, int32_t, room);
    if (data->one_class || (described && data_classes(data).count))
        sequence->classes = arena_new(arena, uint8_t, room);
    if (described && data_knows_true_probs(data))
        sequence->true_probs = arena_new(arena, double, room *(size_t)data->d_vocab_out);
    if (described && data_features(data).count)
        sequence->features = arena_new(arena, double, room *features_width(data_features(data)));
    return row;
}

void data_row(const Data *data, int64_t index, Row *row) {
    Sequence *sequence = &row->sequence;
    index = data->order ? data->order[data->first + index] : data->first + index;
    if (data->task)
        task_held_out_row(data->task, index, sequence);
    else
        dataset_row(data->dataset, (size_t)index, sequence);
    for (int i = 0; i < sequence->length; i++) {
        bool placed = !data->positions || data->positions[i] ||
                      (data->last_position && i == sequence->length - 1);
        row->counts[i] =
            placed && (!data->one_class || sequence->classes[i] == data->class_index) &&
            (!data->where || position_rule_at(data->where, data, sequence, i, NULL) != 0);
        if (!row->counts[i]) sequence->targets[i] = UNSCORED;
    }
}
