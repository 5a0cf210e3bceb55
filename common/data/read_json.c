/* JSON Lines: on each line an object with "tokens" and perhaps "targets", "classes" and
 * "features", or a list of tokens. The first object may hold the lists of names too. */
#include <limits.h>
#include <string.h>

#include "common/data/builder.h"
#include "common/format/json.h"
#include "common/format/utf8.h"

static Token token_of(const Value *item) {
    if (item->type == VALUE_STRING) return (Token){.name = item->string, .size = item->count};
    return (Token){.id = item->type == VALUE_NULL ? (double)UNSCORED : item->number};
}

static bool add_list(Builder *builder, const Value *list, bool is_targets, Error *err) {
    const char *field = is_targets ? "targets" : "tokens";
    if (list->type != VALUE_ARRAY)
        return bad_input(err, "%s must be a list, not %s", field, value_type_name(list->type));
    for (size_t i = 0; i < list->count; i++) {
        const Value *item = list->items[i];
        if (item->type == VALUE_BOOL || item->type == VALUE_ARRAY || item->type == VALUE_TABLE)
            return bad_input(err, "%s[%zu] is %s, not an id or a name; write one row a line", field,
                             i, value_type_name(item->type));
        if (!(is_targets ? builder_add_target : builder_add_token)(builder, token_of(item), err))
            return false;
    }
    return true;
}

/* One value that is not a list stands for every position of the row. */
static const Value *value_at(const Value *values, size_t position) {
    return values->type == VALUE_ARRAY ? values->items[position] : values;
}

static bool check_count(const Value *values, size_t n_tokens, Error *err) {
    return values->type != VALUE_ARRAY || values->count == n_tokens ||
           bad_input(err, "there are %zu tokens but %zu values; give each position one", n_tokens,
                     values->count);
}

static bool add_classes(Builder *builder, const Value *classes, size_t n_tokens, Error *err) {
    bool given = classes && classes->type != VALUE_NULL;
    if (builder->dataset->n_rows > 0 && given != (builder->store->classes.count > 0))
        return bad_input(err, "some rows have classes and some do not; give them for all or none");
    if (given && !check_count(classes, n_tokens, err)) return error_in(err, "classes: ");
    for (size_t i = 0; given && i < n_tokens; i++) {
        const Value *item = value_at(classes, i);
        if (item->type == VALUE_ARRAY || item->type == VALUE_TABLE)
            return bad_input(err, "classes[%zu] is %s, not a name or a number", i,
                             value_type_name(item->type));
        Token token = token_of(item);
        if (item->type == VALUE_BOOL)
            token = item->boolean ? (Token){"true", 4, 0} : (Token){"false", 5, 0};
        if (!builder_add_class(builder, token, err)) return false;
    }
    return true;
}

static bool add_features(Builder *builder, const Value *features, size_t n_tokens, Error *err) {
    if (!features || features->type == VALUE_NULL) return true;
    if (features->type != VALUE_TABLE)
        return bad_input(err, "features must be an object such as {\"carry\": [0, 1]}, not %s",
                         value_type_name(features->type));
    for (size_t f = 0; f < features->count; f++) {
        const Value *values = features->items[f];
        FeatureBuilder *to = builder_feature(builder, (Bytes){values->key, values->key_size}, err);
        bool ok = to && check_count(values, n_tokens, err);
        for (size_t i = 0; ok && i < n_tokens; i++)
            ok = builder_set_feature(builder, to, i, value_at(values, i), err);
        if (!ok)
            return error_in(err,
                            "the feature %s: ", phrase_excerpt(values->key, values->key_size).text);
    }
    return true;
}

static bool take_names(Builder *builder, const Value *row, Error *err) {
    const Value *lists[N_NAME_LISTS];
    for (int i = 0; i < N_NAME_LISTS; i++) lists[i] = value_get(row, NAME_LISTS[i]);
    return builder_take_names(builder, lists, err);
}

static bool add_row(Builder *builder, const Value *row, Error *err) {
    const Value *tokens = row->type == VALUE_ARRAY ? row : value_get(row, "tokens");
    const Value *targets = value_get(row, "targets");
    for (size_t i = 0; row->type == VALUE_TABLE && i < row->count; i++)
        if (row->items[i] != tokens && row->items[i] != targets &&
            !builder_check_unread(row->items[i]->key, err))
            return false;
    if (targets && targets->type == VALUE_NULL) targets = NULL;
    if (!tokens) return bad_input(err, "the row has no tokens; write {\"tokens\": [3, 7, 3]}");
    if (builder->dataset->n_rows > 0 && (targets != NULL) != builder->dataset->gives_targets)
        return bad_input(err, "some rows have targets and some do not; give them for all or none");
    if (builder->dataset->n_rows == 0 && !take_names(builder, row, err)) return false;
    if (!add_list(builder, tokens, false, err)) return false;
    if (targets && targets->type == VALUE_ARRAY && targets->count != tokens->count)
        return bad_input(err,
                         "there are %zu tokens but %zu targets; give each position one, with -100 "
                         "where it is not scored",
                         tokens->count, targets->count);
    return (!targets || add_list(builder, targets, true, err)) &&
           add_classes(builder, value_get(row, "classes"), tokens->count, err) &&
           add_features(builder, value_get(row, "features"), tokens->count, err) &&
           builder_end_row(builder, err);
}

static bool add_line(Builder *builder, Bytes line, int number, Error *err) {
    while (line.size > 0 && strchr(" \t,", line.data[line.size - 1])) line.size--;
    size_t indent = 0;
    while (indent < line.size && strchr(" \t", line.data[indent])) indent++;
    if (indent == line.size || line.data[indent] == '#') return true;
    if (indent + 1 < line.size && memcmp(line.data + indent, "//", 2) == 0) return true;
    if (indent + 1 == line.size && strchr("[{", line.data[indent]))
        return bad_input(err,
                         "%s:%d: this JSON spans lines; write JSON Lines, with one whole "
                         "object on each line",
                         builder->name, number);
    Arena scratch = {0};
    const Value *row = json_parse_line(&scratch, builder->name, number, line, err);
    bool ok =
        row && (add_row(builder, row, err) || error_in(err, "%s:%d: ", builder->name, number));
    arena_free(&scratch);
    return ok;
}

bool builder_from_json_lines(Builder *builder, Bytes text, Error *err) {
    size_t n_lines = 0, n_commas = 0;
    Bytes line;
    for (Bytes rest = text; builder_take_line(builder, &rest, &line);) {
        n_lines += line.size > 0;
        for (size_t i = 0; i < line.size; i++) n_commas += line.data[i] == ',';
    }
    if (!builder_reserve(builder, n_lines, n_lines + n_commas, err)) return false;
    for (int number = 1; builder_take_line(builder, &text, &line); number += number < INT_MAX)
        if (!add_line(builder, line, number, err)) return false;
    return builder_finish(builder, err) || error_in(err, "%s: ", builder->name);
}
