/* What the fields of a row, or the tensors of a file, mean, beyond "tokens" and "targets". */
#include <string.h>
#include <strings.h>

#include "common/data/builder.h"
#include "common/format/utf8.h"

enum { MOST_NAMED = 40 };

static bool check_unread(const char *field, Error *err) {
    static const char *const meant[][2] = {
        {"input_ids", "call it tokens, and keep one such field"},
        {"tokens", "call it tokens"},
        {"targets", "call it targets"},
        {"labels", "call it targets, with targets[i] what position i should predict (or labels, "
                   "beside input_ids alone, with labels[i] the token at i)"},
        {"lengths", "only a file of arrays has it, under the name lengths"},
        {"true_probs", "only a file of arrays has it, under the name true_probs"},
        {"attention_mask", "call it attention_mask"},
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

bool builder_ignore(Builder *builder, const char *field, Error *err) {
    Bytes name = {field, strlen(field)};
    if (vocabulary_find(&builder->ignored, name) != NAME_ABSENT) return true;
    if (!check_unread(field, err)) return false;
    size_t id;
    return name.size == 0 || builder->ignored.count > MOST_NAMED ||
           vocabulary_learn(builder->scratch, builder->scratch, &builder->ignored, name, &id, err);
}

const char *builder_list_ignored(const Builder *builder) {
    const Vocabulary *ignored = &builder->ignored;
    Text list = text_new(builder->scratch);
    for (size_t i = 0; i < ignored->count && i < MOST_NAMED; i++)
        text_printf(&list, "%s\"%s\"", i ? ", " : "", phrase_shown(ignored->learnt[i]).text);
    if (ignored->count > MOST_NAMED) text_puts(&list, " and more");
    return text_string(&list);
}

void builder_warn_of_ignored(Builder *builder) {
    Dataset *d = builder->dataset;
    if (builder->ignored.count == 0) return;
    d->warning = arena_format(
        builder->arena, "%s: ignored the field%s %s%s.", builder->name,
        builder->ignored.count > 1 ? "s" : "", builder_list_ignored(builder),
        d->gives_targets ? "" : "; with no \"targets\", each token is taken to predict the next");
}

bool span_take_mask(Span *span, size_t position, double mask, Error *err) {
    if (mask != 0 && mask != 1)
        return bad_input(err, "attention_mask[%zu] is neither 0 nor 1", position);
    if (mask == 0) return true;
    if (span->length == 0) span->start = position;
    return position == span->start + span->length++ ||
           bad_input(err,
                     "attention_mask hides position %zu, between tokens; it may only mark padding "
                     "at either end",
                     position - 1);
}

static bool same_token(Token a, Token b) {
    return a.name ? b.name && a.size == b.size && memcmp(a.name, b.name, a.size) == 0
                  : !b.name && a.id == b.id;
}

bool builder_add_label(Builder *builder, Token label, Token token, size_t position, Error *err) {
    builder->dataset->targets_follow = true;
    if (token_is_unscored(label) || same_token(label, token))
        return builder_add_target(builder, label, err);
    return bad_input(err,
                     "labels[%zu] is neither input_ids[%zu] nor -100, as a language model's labels "
                     "are; if it is what position %zu should predict, call the field targets",
                     position, position, position);
}
