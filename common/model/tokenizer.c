#include "common/model/tokenizer.h"

#include <string.h>

static bool name_token(Arena *arena, const char **names, int d_vocab, const Value *id,
                       const char *name, Error *err) {
    if (!name || !value_is(id, VALUE_INTEGER) || id->integer < 0)
        return bad_input(err, "a token lacks a name or an id");
    if (id->integer >= d_vocab)
        return bad_input(err, "it has a token %.0f, and the model has %d tokens", id->number,
                         d_vocab);
    names[id->integer] = *name ? arena_copy(arena, name, strlen(name)) : NULL;
    return true;
}

/* BPE and WordPiece have {name: id}, and Unigram has [[name, score]] in order. */
static bool name_from_vocabulary(Arena *arena, const char **names, int d_vocab, const Value *vocab,
                                 Error *err) {
    for (size_t i = 0; i < vocab->count; i++) {
        const Value *item = vocab->items[i];
        const Value place = {VALUE_INTEGER, .integer = (int64_t)i, .number = (double)i};
        bool listed = vocab->type == VALUE_ARRAY && item->type == VALUE_ARRAY && item->count > 0;
        if (!name_token(arena, names, d_vocab, listed ? &place : item,
                        listed ? item->items[0]->string : item->key, err))
            return false;
    }
    return true;
}

const char *const *tokenizer_names(Arena *arena, const Value *root, int d_vocab, Error *err) {
    const Value *vocab = value_get(value_get(root, "model"), "vocab");
    const Value *added = value_get(root, "added_tokens");
    if (!value_is(vocab, VALUE_TABLE) && !value_is(vocab, VALUE_ARRAY)) {
        error_set(err, STATUS_BAD_INPUT, "it has no model.vocab");
        return NULL;
    }
    const char **names = arena_new(arena, const char *, (size_t)d_vocab);
    if (!arena_ok(arena, err) || !name_from_vocabulary(arena, names, d_vocab, vocab, err))
        return NULL;
    for (size_t i = 0; value_is(added, VALUE_ARRAY) && i < added->count; i++) {
        const Value *name = value_get(added->items[i], "content");
        if (!name_token(arena, names, d_vocab, value_get(added->items[i], "id"),
                        name ? name->string : NULL, err))
            return NULL;
    }
    for (int id = 0; id < d_vocab; id++)
        if (!names[id]) names[id] = arena_format(arena, "[%d]", id);
    return arena_ok(arena, err) ? names : NULL;
}
