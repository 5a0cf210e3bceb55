#include "common/data/builder.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/base/hash.h"
#include "common/base/machine.h"
#include "common/format/utf8.h"
#include "common/model/spec.h"

static void index_names(Arena *arena, Vocabulary *vocabulary, const char *const *names, int count) {
    vocabulary->given = names;
    vocabulary->count = names ? (size_t)count : 0;
    for (size_t i = 0; i < vocabulary->count; i++)
        if (name_index_find(&vocabulary->index, names[i], strlen(names[i])) == NAME_ABSENT)
            name_index_add(arena, &vocabulary->index, names[i], strlen(names[i]), i);
}

bool builder_begin(Builder *builder, Error *err) {
    const DatasetOptions *o = builder->options;
    index_names(builder->scratch, &builder->inputs, o->token_names, o->d_vocab);
    index_names(builder->scratch, &builder->outputs, o->output_names, o->d_vocab_out);
    bool shared = !o->output_names && (o->d_vocab_out == 0 || o->d_vocab_out == o->d_vocab);
    builder->tokens = (IdList){
        .noun = "token", .size_key = "d_vocab", .vocabulary = &builder->inputs, .size = o->d_vocab};
    builder->targets = (IdList){.noun = "target",
                                .size_key = "d_vocab_out",
                                .vocabulary = shared ? &builder->inputs : &builder->outputs,
                                .size = o->d_vocab_out};
    *builder->dataset = (Dataset){0};
    return arena_ok(builder->scratch, err);
}

bool builder_reserve(Builder *builder, size_t most_rows, size_t most_tokens, Error *err) {
    Dataset *d = builder->dataset;
    size_t bytes = size_add(size_mul(most_rows, sizeof(size_t)), size_mul(most_tokens, 8));
    if (!machine_fits(bytes, "the data", err)) return error_in(err, "%s: ", builder->name);
    d->starts = arena_new(builder->arena, size_t, most_rows + 1);
    d->tokens = builder->tokens.ids = arena_new(builder->arena, int32_t, most_tokens);
    d->targets = builder->targets.ids = arena_new(builder->arena, int32_t, most_tokens);
    return arena_ok(builder->arena, err);
}

static bool learn_name(Builder *builder, Vocabulary *vocabulary, Token token, size_t *id,
                       Error *err) {
    if (vocabulary->count == MAX_TOKEN_NAMES)
        return bad_input(err, "more than the limit of %d different names", MAX_TOKEN_NAMES);
    if (token.size == 0 || memchr(token.name, '\0', token.size))
        return bad_input(err, "a name may not be empty or hold a NUL");
    const char *name = arena_copy(builder->arena, token.name, token.size);
    vocabulary->learnt = arena_grow(builder->scratch, vocabulary->learnt, vocabulary->count,
                                    &vocabulary->capacity, sizeof(char *));
    if (!name || !vocabulary->learnt) return out_of_memory(err);
    *id = vocabulary->count++;
    vocabulary->learnt[*id] = name;
    name_index_add(builder->scratch, &vocabulary->index, name, token.size, *id);
    return arena_ok(builder->scratch, err);
}

static bool look_up(Builder *builder, const IdList *list, Token token, size_t *id, Error *err) {
    Vocabulary *vocabulary = list->vocabulary;
    *id = name_index_find(&vocabulary->index, token.name, token.size);
    if (*id != NAME_ABSENT) return true;
    if (!vocabulary->given && builder->options->learn_names)
        return learn_name(builder, vocabulary, token, id, err);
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

static bool add(Builder *builder, IdList *list, Token token, Error *err) {
    size_t id = 0;
    if (token.name ? !look_up(builder, list, token, &id, err) : !check_id(list, token.id, err))
        return false;
    *(token.name ? &list->has_names : &list->has_ids) = true;
    if (list->has_names && list->has_ids)
        return bad_input(err, "the %ss mix ids and names; use one kind throughout", list->noun);
    if (!token.name) id = (size_t)token.id;
    if ((int)id > list->largest) list->largest = (int)id;
    list->ids[list->count++] = (int32_t)id;
    return true;
}

static bool is_unscored(Token token) {
    return token.name ? token.size == 4 && memcmp(token.name, "-100", 4) == 0
                      : token.id == (double)UNSCORED;
}

static size_t context_size(const Builder *builder) {
    return (size_t)(builder->options->n_ctx ? builder->options->n_ctx : MAX_CONTEXT);
}

bool builder_add_token(Builder *builder, Token token, Error *err) {
    if (builder->in_padding && !is_unscored(token))
        return bad_input(err, "a token follows -100, which may only pad the end of a row");
    builder->in_padding = is_unscored(token);
    if (builder->in_padding) return true;
    bool full = builder->tokens.count - builder->dataset->n_tokens == context_size(builder);
    builder->excess += full;
    return full || add(builder, &builder->tokens, token, err);
}

bool builder_add_target(Builder *builder, Token token, Error *err) {
    IdList *targets = &builder->targets;
    if (targets->count == builder->tokens.count)
        return builder->excess || is_unscored(token) ||
               bad_input(err, "padding has a target; make it -100");
    if (!is_unscored(token)) return add(builder, targets, token, err);
    targets->ids[targets->count++] = UNSCORED;
    return true;
}

bool builder_end_row(Builder *builder, Error *err) {
    Dataset *d = builder->dataset;
    size_t start = d->n_tokens, length = builder->tokens.count - start;
    if (length == 0) return bad_input(err, "the row has no tokens");
    if (builder->excess > 0)
        return bad_input(err,
                         "the row has %zu tokens, but the model's n_ctx is %zu; shorten the "
                         "row, or use a longer context",
                         length + builder->excess, length);
    if (builder->targets.count == 0 && builder->tokens.has_ids && !builder->options->allow_unscored)
        for (size_t i = start + 1; i < start + length; i++)
            if (!check_id(&builder->targets, d->tokens[i], err))
                return error_in(err, "with no targets given, each token predicts the next, but ");
    if ((int)length > d->longest) d->longest = (int)length;
    d->starts[++d->n_rows] = d->n_tokens = builder->tokens.count;
    builder->in_padding = false;
    return true;
}

/* Numbers come first and in order, so that the names 0, 1, 2, ... keep those ids. */
static int compare_names(const void *a, const void *b) {
    const char *x = *(const char *const *)a, *y = *(const char *const *)b;
    size_t x_digits = x[strspn(x, "0123456789")] ? SIZE_MAX : strlen(x);
    size_t y_digits = y[strspn(y, "0123456789")] ? SIZE_MAX : strlen(y);
    return x_digits == y_digits ? strcmp(x, y) : x_digits < y_digits ? -1 : 1;
}

static void renumber(IdList *list, const Vocabulary *vocabulary, const int32_t *new_ids) {
    if (list->vocabulary != vocabulary || !list->has_names) return;
    for (size_t i = 0; i < list->count; i++)
        if (list->ids[i] != UNSCORED) list->ids[i] = new_ids[list->ids[i]];
}

/* Settles a list's size and names. Learnt names are sorted, so that ids do not depend on the
 * order of the rows. */
static bool settle(Builder *builder, IdList *list, const char *const **names, Error *err) {
    Vocabulary *vocabulary = list->vocabulary;
    *names = vocabulary->given;
    if (!vocabulary->learnt) return true;
    if (list->size == 0) list->size = (int)vocabulary->count;
    if (vocabulary->count > (size_t)list->size)
        return bad_input(err, "there are %zu different names, but %s is %d", vocabulary->count,
                         list->size_key, list->size);
    const char **sorted = arena_new(builder->arena, const char *, (size_t)list->size);
    int32_t *new_ids = arena_new(builder->scratch, int32_t, vocabulary->count);
    if (!sorted || !new_ids) return out_of_memory(err);
    memcpy(sorted, vocabulary->learnt, vocabulary->count * sizeof *sorted);
    qsort(sorted, vocabulary->count, sizeof *sorted, compare_names);
    for (size_t id = 0; id < vocabulary->count; id++)
        new_ids[name_index_find(&vocabulary->index, sorted[id], strlen(sorted[id]))] = (int32_t)id;
    for (size_t id = vocabulary->count; id < (size_t)list->size; id++)
        sorted[id] = arena_format(builder->arena, "<unused%zu>", id);
    renumber(&builder->tokens, vocabulary, new_ids);
    renumber(&builder->targets, vocabulary, new_ids);
    *names = sorted;
    return arena_ok(builder->arena, err);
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
    if (!d->output_names && !classes && d->d_vocab_out == d->d_vocab && (shared || !targets->count))
        d->output_names = d->token_names;
    return true;
}

static bool predict_next_tokens(Dataset *d, Error *err) {
    for (size_t row = 0; row < d->n_rows; row++) {
        size_t last = d->starts[row + 1] - 1;
        for (size_t i = d->starts[row]; i < last; i++)
            if ((d->targets[i] = d->tokens[i + 1]) >= d->d_vocab_out)
                return bad_input(err,
                                 "with no targets given, each token predicts the next, so "
                                 "d_vocab_out must be d_vocab (%d), not %d",
                                 d->d_vocab, d->d_vocab_out);
        d->targets[last] = UNSCORED;
    }
    return true;
}

/* Not if one is past the last output, or the output with its id has another name. */
static bool outputs_can_be_next_tokens(const Dataset *d) {
    bool named = d->token_names && d->output_names;
    for (size_t row = 0; row < d->n_rows; row++)
        for (size_t i = d->starts[row] + 1; i < d->starts[row + 1]; i++) {
            int32_t token = d->tokens[i];
            if (token >= d->d_vocab_out) return false;
            if (named && strcmp(d->token_names[token], d->output_names[token]) != 0) return false;
        }
    return true;
}

bool builder_finish(Builder *builder, Error *err) {
    Dataset *d = builder->dataset;
    if (d->n_rows == 0) return bad_input(err, "there are no rows; write one sequence a line");
    if (!settle_sizes(builder, err)) return false;
    d->gives_targets = builder->targets.count > 0;
    if (!d->gives_targets && builder->options->allow_unscored && !outputs_can_be_next_tokens(d))
        for (size_t i = 0; i < d->n_tokens; i++) d->targets[i] = UNSCORED;
    else if (!d->gives_targets && !predict_next_tokens(d, err))
        return false;
    for (size_t i = 0; i < d->n_tokens; i++) d->n_scored += d->targets[i] != UNSCORED;
    if (d->n_scored == 0 && !builder->options->allow_unscored)
        return bad_input(err, "no position is scored, since %s",
                         builder->targets.count
                             ? "every target is -100"
                             : "every row is a single token, with none to predict; "
                               "write a whole sequence on each line");
    d->hash = hash_bytes(d->starts, (d->n_rows + 1) * sizeof *d->starts, 0);
    d->hash = hash_bytes(d->tokens, d->n_tokens * sizeof *d->tokens, d->hash);
    d->hash = hash_bytes(d->targets, d->n_tokens * sizeof *d->targets, d->hash);
    return true;
}

bool builder_check_unread(const char *field, Error *err) {
    static const char *const meant[][2] = {
        {"input_ids", "call it tokens"},
        {"tokens", "call it tokens"},
        {"targets", "call it targets"},
        {"labels", "call it targets, with targets[i] what position i should predict"},
        {"lengths", "only a safetensors file has it, under the name lengths"},
        {"true_probs", "only a safetensors file has it, under the name true_probs"},
        {"attention_mask", "remove it, and pad the end of each row with -100"},
    };
    for (size_t i = 0; i < COUNT_OF(meant); i++) {
        Nearest nearest = {.word = field};
        nearest_offer(&nearest, meant[i][0]);
        bool is_count = strcasecmp(field, "length") == 0 || strncasecmp(field, "n_", 2) == 0;
        if (nearest.best && nearest.distance <= 1 && !is_count)
            return bad_input(err, "%s would be ignored; %s", field, meant[i][1]);
    }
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
