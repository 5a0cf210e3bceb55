/* JSON Lines: on each line an object with "tokens" and perhaps "targets", or a list of tokens. */
#include <limits.h>
#include <string.h>

#include "common/data/builder.h"
#include "common/format/json.h"

static bool add_list(Builder *builder, const Value *list, bool is_targets, Error *err) {
    const char *field = is_targets ? "targets" : "tokens";
    if (list->type != VALUE_ARRAY)
        return bad_input(err, "%s must be a list, not %s", field, value_type_name(list->type));
    for (size_t i = 0; i < list->count; i++) {
        const Value *item = list->items[i];
        Token token = {.id = item->type == VALUE_NULL ? (double)UNSCORED : item->number};
        if (item->type == VALUE_STRING) token = (Token){.name = item->string, .size = item->count};
        if (item->type == VALUE_BOOL || item->type == VALUE_ARRAY || item->type == VALUE_TABLE)
            return bad_input(err, "%s[%zu] is %s, not an id or a name; write one row a line", field,
                             i, value_type_name(item->type));
        if (!(is_targets ? builder_add_target : builder_add_token)(builder, token, err))
            return false;
    }
    return true;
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
    if (builder->dataset->n_rows > 0 && (targets != NULL) != (builder->targets.count > 0))
        return bad_input(err, "some rows have targets and some do not; give them for all or none");
    if (!add_list(builder, tokens, false, err)) return false;
    if (targets && targets->type == VALUE_ARRAY && targets->count != tokens->count)
        return bad_input(err,
                         "there are %zu tokens but %zu targets; give each position one, with -100 "
                         "where it is not scored",
                         tokens->count, targets->count);
    return (!targets || add_list(builder, targets, true, err)) && builder_end_row(builder, err);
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
    const Value *row = json_parse_at(&scratch, builder->name, number, line, err);
    bool ok =
        row && (add_row(builder, row, err) || error_in(err, "%s:%d: ", builder->name, number));
    arena_free(&scratch);
    return ok;
}

bool builder_from_json_lines(Builder *builder, Bytes text, Error *err) {
    size_t n_lines = 0, n_commas = 0;
    Bytes line;
    for (Bytes rest = text; take_line(&rest, &line);) n_lines += line.size > 0;
    for (size_t i = 0; i < text.size; i++) n_commas += text.data[i] == ',';
    if (!builder_reserve(builder, n_lines, n_lines + n_commas, err)) return false;
    for (int number = 1; take_line(&text, &line); number += number < INT_MAX)
        if (!add_line(builder, line, number, err)) return false;
    return builder_finish(builder, err) || error_in(err, "%s: ", builder->name);
}
