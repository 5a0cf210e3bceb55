/* JSON Lines: on each line a list of tokens, or an object with the members of Fields. The first
 * object may hold the lists of names too. */
#include <limits.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/data/builder.h"
#include "common/format/json.h"
#include "common/format/utf8.h"

typedef struct {
    const Value *tokens, *targets, *labels, *mask, *classes, *features;
    const Value *names[N_NAME_LISTS];
    Span span;
} Fields;

static Token token_of(const Value *item) {
    if (item->type == VALUE_STRING) return (Token){.name = item->string, .size = item->count};
    return (Token){.id = item->type == VALUE_NULL ? (double)UNSCORED : item->number};
}

/* The list, if there is one, must have an id or a name for each token. */
static bool check_list(const Value *list, const Value *tokens, Error *err) {
    if (!list) return true;
    const char *field = list->key ? list->key : "tokens";
    if (list->type != VALUE_ARRAY)
        return bad_input(err, "%s must be a list, not %s", field, value_type_name(list->type));
    for (size_t i = 0; i < list->count; i++) {
        const Value *item = list->items[i];
        if (item->type == VALUE_BOOL || item->type == VALUE_ARRAY || item->type == VALUE_TABLE)
            return bad_input(err, "%s[%zu] is %s, not an id or a name; write one row a line", field,
                             i, value_type_name(item->type));
    }
    return list->count == tokens->count ||
           bad_input(err,
                     "there are %zu tokens but %zu %s; give each position one, with -100 where it "
                     "is not scored",
                     tokens->count, list->count, field);
}

static bool find_span(Fields *row, Error *err) {
    const Value *mask = row->mask;
    row->span = (Span){0, mask ? 0 : row->tokens->count};
    if (mask && (mask->type != VALUE_ARRAY || mask->count != row->tokens->count))
        return bad_input(err, "attention_mask must be a list with a 0 or a 1 for each token");
    for (size_t i = 0; mask && i < mask->count; i++) {
        const Value *item = mask->items[i];
        double shown = item->type == VALUE_BOOL ? item->boolean
                       : value_is_number(item)  ? item->number
                                                : -1;
        if (!span_take_mask(&row->span, i, shown, err)) return false;
    }
    return true;
}

static bool add_ids(Builder *builder, const Fields *row, Error *err) {
    size_t start = row->span.start, end = start + row->span.length;
    Value *const *tokens = row->tokens->items;
    for (size_t i = start; i < end; i++)
        if (!builder_add_token(builder, token_of(tokens[i]), err)) return false;
    for (size_t i = start; row->targets && i < end; i++)
        if (!builder_add_target(builder, token_of(row->targets->items[i]), err)) return false;
    for (size_t i = start + 1; row->labels && i < end; i++)
        if (!builder_add_label(builder, token_of(row->labels->items[i]), token_of(tokens[i]), i,
                               err))
            return false;
    return !row->labels || builder_add_target(builder, (Token){.id = (double)UNSCORED}, err);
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

static bool add_classes(Builder *builder, const Fields *row, Error *err) {
    const Value *classes = row->classes;
    bool given = classes != NULL;
    if (builder->dataset->n_rows > 0 && given != (builder->store->classes.count > 0))
        return bad_input(err, "some rows have classes and some do not; give them for all or none");
    if (given && !check_count(classes, row->tokens->count, err)) return error_in(err, "classes: ");
    for (size_t i = row->span.start; given && i < row->span.start + row->span.length; i++) {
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

static bool add_features(Builder *builder, const Fields *row, Error *err) {
    const Value *features = row->features;
    if (!features) return true;
    if (features->type != VALUE_TABLE)
        return bad_input(err, "features must be an object such as {\"carry\": [0, 1]}, not %s",
                         value_type_name(features->type));
    for (size_t f = 0; f < features->count; f++) {
        const Value *values = features->items[f];
        FeatureBuilder *to = builder_feature(builder, (Bytes){values->key, values->key_size}, err);
        bool ok = to && check_count(values, row->tokens->count, err);
        for (size_t i = 0; ok && i < row->span.length; i++)
            ok = builder_set_feature(builder, to, i, value_at(values, row->span.start + i), err);
        if (!ok)
            return error_in(err,
                            "the feature %s: ", phrase_excerpt(values->key, values->key_size).text);
    }
    return true;
}

static uint64_t hash_names(const Fields *row) {
    uint64_t hash = 0;
    for (uint64_t l = 0; l < N_NAME_LISTS; l++) {
        const Value *list = row->names[l];
        for (size_t i = 0; list && list->type == VALUE_ARRAY && i < list->count; i++) {
            const Value *name = list->items[i];
            if (name->type == VALUE_STRING) hash = hash_bytes(name->string, name->count, hash + l);
        }
    }
    return hash;
}

/* Files that were joined end to end repeat their lists, which must then agree. */
static bool take_names(Builder *builder, const Fields *row, Error *err) {
    uint64_t hash = hash_names(row);
    if (builder->dataset->n_rows > 0)
        return hash == 0 || hash == builder->listed_hash ||
               bad_input(err, "its lists of names differ from the first row's, which are for the "
                              "whole file; write the tokens as names, or keep the files apart");
    builder->listed_hash = hash;
    return builder_take_names(builder, row->names, err);
}

/* Where the member belongs, or NULL. Hugging Face's names count in a row that lacks ours. */
static const Value **place_of(const Value *row, const char *key, Fields *fields) {
    if (strcmp(key, "tokens") == 0) return &fields->tokens;
    if (strcmp(key, "targets") == 0) return &fields->targets;
    if (strcmp(key, "attention_mask") == 0) return &fields->mask;
    if (strcmp(key, "classes") == 0) return &fields->classes;
    if (strcmp(key, "features") == 0) return &fields->features;
    for (int i = 0; i < N_NAME_LISTS; i++)
        if (strcmp(key, NAME_LISTS[i]) == 0) return &fields->names[i];
    if (value_get(row, "tokens")) return NULL;
    if (strcmp(key, "input_ids") == 0) return &fields->tokens;
    return strcmp(key, "labels") == 0 && !value_get(row, "targets") ? &fields->labels : NULL;
}

static bool find_fields(Builder *builder, const Value *row, Fields *fields, Error *err) {
    *fields = (Fields){.tokens = row->type == VALUE_ARRAY ? row : NULL};
    for (size_t i = 0; row->type == VALUE_TABLE && i < row->count; i++) {
        const Value *member = row->items[i], **place = place_of(row, member->key, fields);
        if (place && member->type != VALUE_NULL) *place = member;
        if (!place && strcmp(member->key, MARK_KEY) != 0 &&
            !builder_ignore(builder, member->key, err))
            return false;
    }
    return fields->tokens ||
           bad_input(err, "the row has no tokens%s%s; write {\"tokens\": [3, 7, 3]}",
                     builder->ignored.count ? ", only " : "", builder_list_ignored(builder));
}

static bool add_row(Builder *builder, const Value *value, Error *err) {
    Fields row;
    if (!find_fields(builder, value, &row, err)) return false;
    if (builder->dataset->n_rows > 0 &&
        (row.targets || row.labels) != builder->dataset->gives_targets)
        return bad_input(err, "some rows have targets and some do not; give them for all or none");
    return take_names(builder, &row, err) && check_list(row.tokens, row.tokens, err) &&
           check_list(row.targets, row.tokens, err) && check_list(row.labels, row.tokens, err) &&
           find_span(&row, err) && add_ids(builder, &row, err) && add_classes(builder, &row, err) &&
           add_features(builder, &row, err) && builder_end_row(builder, err);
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
