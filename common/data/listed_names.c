/* The lists in which a file names its own ids: token_names, output_names and class_names. */
#include "common/data/builder.h"
#include "common/format/utf8.h"

const char *const NAME_LISTS[N_NAME_LISTS] = {"token_names", "output_names", "class_names"};

static bool read_names(Builder *builder, const Value *list, StringList *names, Error *err) {
    if (!list || list->type == VALUE_NULL) return true;
    if (list->type != VALUE_ARRAY || list->count == 0)
        return bad_input(err, "it must be a list of names, such as [\"a\", \"b\"]");
    Vocabulary seen = {0};
    for (size_t i = 0, id; i < list->count; i++) {
        const Value *name = list->items[i];
        if (name->type != VALUE_STRING)
            return bad_input(err, "it holds %s, not a name", value_type_name(name->type));
        if (!vocabulary_learn(builder->arena, builder->scratch, &seen,
                              (Bytes){name->string, name->count}, &id, err))
            return false;
        if (id != i)
            return bad_input(err, "\"%s\" is there twice",
                             phrase_excerpt(name->string, name->count).text);
    }
    *names = (StringList){seen.learnt, seen.count};
    return true;
}

/* With no names to look the file's up in, a dataset that learns its names takes these. */
static bool name_ids(Builder *builder, IdList *list, Vocabulary *own, StringList names,
                     Error *err) {
    if (names.count == 0) return true;
    if (builder->options->learn_names && !builder->options->token_names) {
        if (list->size == 0) list->size = (int)names.count;
        if (names.count > (size_t)list->size)
            return bad_input(err, "the file names %zu %ss, but %s is %d", names.count, list->noun,
                             list->size_key, list->size);
        size_t size = (size_t)list->size;
        list->vocabulary = own;
        vocabulary_give(builder->scratch, own,
                        names_padded(builder->arena, names.items, names.count, size), size);
    }
    if (!list->vocabulary->given || names_are_ids(names.items, names.count))
        return arena_ok(builder->arena, err);
    list->listed = names;
    list->translated = arena_new(builder->scratch, size_t, names.count);
    return arena_ok(builder->scratch, err);
}

bool builder_take_names(Builder *builder, const Value *const lists[N_NAME_LISTS], Error *err) {
    StringList names[N_NAME_LISTS] = {0};
    for (int i = 0; i < N_NAME_LISTS; i++)
        if (!read_names(builder, lists[i], &names[i], err))
            return error_in(err, "%s: ", NAME_LISTS[i]);
    IdList *tokens = &builder->tokens, *targets = &builder->targets;
    if (!name_ids(builder, tokens, &builder->inputs, names[LIST_TOKENS], err)) return false;
    if (!names[LIST_OUTPUTS].count && (targets->size == 0 || targets->size == tokens->size))
        names[LIST_OUTPUTS] = names[LIST_TOKENS];
    if (targets->size == 0 && names[LIST_OUTPUTS].items == names[LIST_TOKENS].items)
        targets->size = names[LIST_TOKENS].count ? tokens->size : 0;
    return name_ids(builder, targets, &builder->outputs, names[LIST_OUTPUTS], err) &&
           builder_name_classes(builder, names[LIST_CLASSES], err);
}
