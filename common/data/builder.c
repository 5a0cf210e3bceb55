#include "common/data/builder.h"

#include <math.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/base/machine.h"
#include "common/format/utf8.h"
#include "common/model/spec.h"

bool builder_begin(Builder *builder, Error *err) {
    const DatasetOptions *o = builder->options;
    vocabulary_give(builder->scratch, &builder->inputs, o->token_names, (size_t)o->d_vocab);
    vocabulary_give(builder->scratch, &builder->outputs, o->output_names, (size_t)o->d_vocab_out);
    bool shared = !o->output_names && (o->d_vocab_out == 0 || o->d_vocab_out == o->d_vocab);
    builder->tokens = (IdList){
        .noun = "token", .size_key = "d_vocab", .vocabulary = &builder->inputs, .size = o->d_vocab};
    builder->targets = (IdList){.noun = "target",
                                .size_key = "d_vocab_out",
                                .vocabulary = shared ? &builder->inputs : &builder->outputs,
                                .size = o->d_vocab_out};
    builder->store = arena_new(builder->arena, RowStore, 1);
    *builder->dataset = (Dataset){.store = builder->store};
    return arena_ok(builder->arena, err) && arena_ok(builder->scratch, err);
}

bool builder_reserve(Builder *builder, size_t most_rows, size_t most_tokens, Error *err) {
    Dataset *d = builder->dataset;
    size_t bytes = size_add(size_mul(most_rows, sizeof(size_t)), size_mul(most_tokens, 4));
    if (!machine_fits(bytes, "the data", err)) return error_in(err, "%s: ", builder->name);
    d->starts = arena_new(builder->arena, size_t, most_rows + 1);
    builder->most_tokens = most_tokens;
    builder->store->tokens = packed_new(builder->arena, most_tokens);
    return arena_ok(builder->arena, err);
}

static bool look_up(Builder *builder, const IdList *list, Token token, size_t *id, Error *err) {
    Vocabulary *vocabulary = list->vocabulary;
    Bytes bytes = {token.name, token.size};
    if (!vocabulary->given && builder->options->learn_names)
        return vocabulary_learn(builder->arena, builder->scratch, vocabulary, bytes, id, err);
    *id = vocabulary_find(vocabulary, bytes);
    if (*id != NAME_ABSENT) return true;
    Phrase name = phrase_excerpt(token.name, token.size);
    if (!vocabulary->given)
        return bad_input(err, "the %s \"%s\" is not an id, and the model has no names to look up",
                         list->noun, name.text);
    Nearest nearest = {.word = name.text};
    for (size_t i = 0; i < vocabulary->count && i < 10000 && token.size > 2; i++)
        nearest_offer(&nearest, vocabulary->given[i]);
    return bad_input(err, "the %s \"%s\" is not among the model's %zu names%s", list->noun,
                     name.text, vocabulary->count, nearest_hint(&nearest).text);
}

static bool check_id(const IdList *list, double id, Error *err) {
    int size = list->size ? list->size : MAX_VOCAB;
    if (id >= 0 && id < size && id == (int)id) return true;
    if (id != floor(id)) return bad_input(err, "the %s %g is not a whole number", list->noun, id);
    return bad_input(err,
                     "the %s %.15g is outside the vocabulary: ids run from 0 to %d (%s %s %d)%s",
                     list->noun, id, size - 1, list->size_key, list->size ? "is" : "is at most",
                     size, id < 0 ? "; only -100 marks padding or an unscored position" : "");
}

/* The model's id for one of the file's, by the name that the file gives it. */
static bool translate(Builder *builder, const IdList *list, double listed, size_t *id, Error *err) {
    if (!(listed >= 0 && listed < (double)list->listed.count && listed == floor(listed)))
        return bad_input(err, "the %s %.15g has no name: the file names the ids from 0 to %zu",
                         list->noun, listed, list->listed.count - 1);
    size_t *known = &list->translated[(size_t)listed];
    if (*known == 0) {
        const char *name = list->listed.items[(size_t)listed];
        if (!look_up(builder, list, (Token){name, strlen(name), 0}, id, err)) return false;
        *known = *id + 1;
    }
    *id = *known - 1;
    return true;
}

static bool identify(Builder *builder, IdList *list, Token token, size_t *id, Error *err) {
    if (token.name) {
        if (!look_up(builder, list, token, id, err)) return false;
    } else if (list->listed.count) {
        if (!translate(builder, list, token.id, id, err)) return false;
    } else {
        if (!check_id(list, token.id, err)) return false;
        *id = (size_t)token.id;
    }
    *(token.name ? &list->has_names : &list->has_ids) = true;
    if (list->has_names && list->has_ids)
        return bad_input(err, "the %ss mix ids and names; use one kind throughout", list->noun);
    if ((int)*id > list->largest) list->largest = (int)*id;
    return true;
}

bool token_is_unscored(Token token) {
    return token.name ? token.size == 4 && memcmp(token.name, "-100", 4) == 0
                      : token.id == (double)UNSCORED;
}

static size_t context_size(const Builder *builder) {
    return (size_t)(builder->options->n_ctx ? builder->options->n_ctx : MAX_CONTEXT);
}

bool builder_add_token(Builder *builder, Token token, Error *err) {
    if (builder->in_padding && !token_is_unscored(token))
        return bad_input(err, "a token follows -100, which may only pad the end of a row");
    builder->in_padding = token_is_unscored(token);
    if (builder->in_padding) return true;
    PackedInts *tokens = &builder->store->tokens;
    size_t id;
    if (tokens->count - builder->dataset->n_tokens == context_size(builder)) {
        builder->excess++;
        return true;
    }
    if (!identify(builder, &builder->tokens, token, &id, err)) return false;
    packed_append(tokens, (uint32_t)id);
    return true;
}

bool builder_add_target(Builder *builder, Token token, Error *err) {
    PackedInts *targets = &builder->store->targets;
    if (!targets->bytes) *targets = packed_new(builder->arena, builder->most_tokens);
    if (!arena_ok(builder->arena, err)) return false;
    builder->dataset->gives_targets = true;
    if (targets->count == builder->store->tokens.count)
        return builder->excess || token_is_unscored(token) ||
               bad_input(err, "padding has a target; make it -100");
    size_t id = 0;
    bool scored = !token_is_unscored(token);
    if (scored && !identify(builder, &builder->targets, token, &id, err)) return false;
    packed_append(targets, (uint32_t)id + scored);
    return true;
}

bool builder_end_row(Builder *builder, Error *err) {
    Dataset *d = builder->dataset;
    const PackedInts *tokens = &builder->store->tokens;
    size_t start = d->n_tokens, length = tokens->count - start;
    if (length == 0) return bad_input(err, "the row has no tokens");
    if (builder->excess > 0)
        return bad_input(err,
                         "the row has %zu tokens, but the model's n_ctx is %zu; shorten the "
                         "row, or use a longer context",
                         length + builder->excess, length);
    if (!d->gives_targets && builder->tokens.has_ids && !builder->options->allow_unscored)
        for (size_t i = start + 1; i < start + length; i++)
            if (!check_id(&builder->targets, packed_at(tokens, i), err))
                return error_in(err, "with no targets given, each token predicts the next, but ");
    if ((int)length > d->longest) d->longest = (int)length;
    d->starts[++d->n_rows] = d->n_tokens = tokens->count;
    builder->in_padding = false;
    return true;
}

/* The ids are stored `raised` by 0 or 1. */
static void renumber(PackedInts *ids, uint32_t raised, const uint32_t *new_ids) {
    for (size_t i = 0; i < ids->count; i++)
        if (packed_at(ids, i) >= raised)
            packed_set(ids, i, new_ids[packed_at(ids, i) - raised] + raised);
}

/* Settles a list's size and names. */
static bool settle(Builder *builder, IdList *list, const char *const **names, Error *err) {
    Vocabulary *vocabulary = list->vocabulary;
    *names = vocabulary->given;
    if (!vocabulary->learnt) return true;
    if (list->size == 0) list->size = (int)vocabulary->count;
    if (vocabulary->count > (size_t)list->size)
        return bad_input(err, "there are %zu different names, but %s is %d", vocabulary->count,
                         list->size_key, list->size);
    const uint32_t *new_ids;
    *names =
        vocabulary_sort(builder->arena, builder->scratch, vocabulary, (size_t)list->size, &new_ids);
    if (!*names) return out_of_memory(err);
    if (builder->tokens.vocabulary == vocabulary && builder->tokens.has_names)
        renumber(&builder->store->tokens, 0, new_ids);
    if (builder->targets.vocabulary == vocabulary && builder->targets.has_names)
        renumber(&builder->store->targets, 1, new_ids);
    return true;
}

static bool settle_sizes(Builder *builder, Error *err) {
    Dataset *d = builder->dataset;
    IdList *tokens = &builder->tokens, *targets = &builder->targets;
    bool shared = targets->vocabulary == tokens->vocabulary;
    if (shared && tokens->has_ids && tokens->vocabulary->learnt)
        return bad_input(err, "the tokens are ids and the targets are names; set d_vocab_out to "
                              "the number of names, or use one kind for both");
    if (!settle(builder, tokens, &d->token_names, err)) return false;
    if (!shared && !settle(builder, targets, &d->output_names, err)) return false;
    d->d_vocab = tokens->size ? tokens->size : tokens->largest + 1;
    d->d_vocab_out = targets->size ? targets->size : d->d_vocab;
    if (!targets->size && targets->largest >= d->d_vocab) d->d_vocab_out = targets->largest + 1;
    /* Ids given as targets beside named tokens are classes, and those names are not theirs. */
    bool classes = tokens->vocabulary->learnt && targets->has_ids;
    if (!d->output_names && !classes && d->d_vocab_out == d->d_vocab &&
        (shared || !d->gives_targets))
        d->output_names = d->token_names;
    return true;
}

/* Not if one is past the last output or, `by_name`, if the output with its id has another name. */
static bool outputs_can_be_next_tokens(const Dataset *d, bool by_name) {
    by_name = by_name && d->token_names && d->output_names && d->token_names != d->output_names;
    if (!by_name && d->d_vocab <= d->d_vocab_out) return true;
    for (size_t row = 0; row < d->n_rows; row++)
        for (size_t i = d->starts[row] + 1; i < d->starts[row + 1]; i++) {
            uint32_t token = packed_at(&d->store->tokens, i);
            if (token >= (uint32_t)d->d_vocab_out) return false;
            if (by_name && strcmp(d->token_names[token], d->output_names[token]) != 0) return false;
        }
    return true;
}

/* Continues the hash over all the tokens or all the targets, as int32, and counts those scored. */
static void hash_ids(Dataset *d, bool of_targets) {
    enum { BLOCK = 256 };
    int32_t ids[BLOCK];
    Hasher hasher = hasher_new(d->hash);
    for (size_t at = 0, row = 0; at < d->n_tokens; at++) {
        row += at == d->starts[row + 1];
        ids[at % BLOCK] = of_targets ? store_target(d, at, d->starts[row + 1])
                                     : (int32_t)packed_at(&d->store->tokens, at);
        d->n_scored += of_targets && ids[at % BLOCK] != UNSCORED;
        if (at % BLOCK == BLOCK - 1 || at + 1 == d->n_tokens)
            hasher_add(&hasher, ids, (at % BLOCK + 1) * sizeof *ids);
    }
    d->hash = hasher_result(&hasher);
}

bool builder_finish(Builder *builder, Error *err) {
    Dataset *d = builder->dataset;
    bool lenient = builder->options->allow_unscored;
    if (d->n_rows == 0) return bad_input(err, "there are no rows; write one sequence a line");
    if (!settle_sizes(builder, err)) return false;
    builder->store->predicts_next = !d->gives_targets && outputs_can_be_next_tokens(d, lenient);
    if (!d->gives_targets && !builder->store->predicts_next && !lenient)
        return bad_input(err,
                         "with no targets given, each token predicts the next, so "
                         "d_vocab_out must be d_vocab (%d), not %d",
                         d->d_vocab, d->d_vocab_out);
    d->hash = hash_bytes(d->starts, (d->n_rows + 1) * sizeof *d->starts, 0);
    hash_ids(d, false);
    hash_ids(d, true);
    if (d->n_scored == 0 && !lenient && d->gives_targets)
        return bad_input(err, "no position is scored, since every target is -100");
    if (d->n_scored == 0 && !lenient)
        return bad_input(err,
                         "no position is scored, since every row is a single token, with none to "
                         "predict; write a whole sequence on each line, or if each character is a "
                         "token, say %scells=characters",
                         builder_option_prefix(builder));
    builder_warn_of_ignored(builder);
    return arena_ok(builder->arena, err) && builder_finish_annotations(builder, err);
}

bool builder_take_line(Builder *builder, Bytes *text, Bytes *line) {
    if (!take_line(text, line)) return false;
    mapping_advance(builder->file, line->size + 1);
    return true;
}

bool take_line(Bytes *text, Bytes *line) {
    if (text->size == 0) return false;
    size_t size = 0;
    while (size < text->size && text->data[size] != '\n' && text->data[size] != '\r') size++;
    *line = (Bytes){text->data, size};
    if (size + 1 < text->size && text->data[size] == '\r' && text->data[size + 1] == '\n') size++;
    if (size < text->size) size++;
    *text = (Bytes){text->data + size, text->size - size};
    return true;
}
