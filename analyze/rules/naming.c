#include "analyze/rules/naming.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "analyze/rules/wording.h"

/* "3", "3 to 9", "11 and up", "src0 and src1". Sets *several unless it is one value. */
static const char *values_words(Arena *arena, const Factor *factor, const char *const *names,
                                int size, bool *several) {
    List list = list_new(arena);
    *several = factor->n_spans > 1 || factor->spans->low < factor->spans->high;
    for (const Span *span = factor->spans; span < factor->spans + factor->n_spans; span++) {
        if (span->high == INT_MAX && !size)
            list_add(&list, arena_format(arena, "%d or more", span->low));
        else
            list_range(&list, names, span->low < 0 ? 0 : span->low,
                       span->high == INT_MAX ? size - 1 : span->high);
    }
    return list_text(&list);
}

static const char *factor_words(Arena *arena, const Model *model, const Factor *factor) {
    QuantityKind kind = factor->quantity->kind;
    if (is_two_valued(factor->quantity)) return factor->quantity->words[factor->spans->low];
    int lag = factor->spans->low;
    if (kind == OF_LAG && lag < 0 && model_sees_future(model))
        return factor->n_spans > 1 || lag < factor->spans->high
                   ? arena_format(arena, "the sources where %s",
                                  term_text(arena, &(RuleTerm){.feature = *factor}, NULL))
               : lag == -1 ? "the next token"
                           : arena_format(arena, "the token %d ahead", -lag);
    bool several, is_token = is_of_tokens(factor->quantity);
    int size = is_token                               ? model->spec.d_vocab
               : kind == OF_POSITION || kind == OF_AT ? model->spec.n_ctx
                                                      : 0;
    const char *values =
        values_words(arena, factor, is_token ? model->token_names : NULL, size, &several);
    const char *s = several ? "s" : "";
    const char *after = kind == OF_BEFORE ? "what comes just after " : "";
    if (is_token && !several && !isdigit((unsigned char)*values) && strlen(values) > 1)
        return arena_format(arena, "%s%s", after, values);
    if (is_token) return arena_format(arena, "%sthe token%s %s", after, s, values);
    if (kind == OF_MIRROR)
        return arena_format(arena,
                            several ? "positions that add up with its own to %s"
                                    : "the mirror position, %s less its own",
                            values);
    if (kind == OF_POSITION && !several && factor->spans->low == 0) return "the first token";
    if (kind != OF_LAG) return arena_format(arena, "position%s %s", s, values);
    if (!several && factor->spans->low < 2)
        return factor->spans->low ? "the previous token" : "the current token";
    return arena_format(arena, "the token%s %s back", s, values);
}

const char *from_words(Arena *arena, const Model *model, const RuleTerm *term) {
    if (!term->gate.quantity || !is_of_destination(term->gate.quantity)) return "";
    return arena_format(arena, "from %s ", factor_words(arena, model, &term->gate));
}

bool is_one_place(const Factor *factor) {
    QuantityKind kind = factor->quantity->kind;
    return (kind == OF_LAG || kind == OF_POSITION || kind == OF_MIRROR) && factor->n_spans == 1 &&
           factor->spans->low == factor->spans->high;
}

const char *source_words(Arena *arena, const Model *model, const RuleTerm *term) {
    const Quantity *gate = term->gate.quantity, *feature = term->feature.quantity;
    const char *words = feature->kind == OF_SLOPE ? feature->words[term->weight > 0]
                                                  : factor_words(arena, model, &term->feature);
    if (!gate || is_of_destination(gate)) return words;
    const char *other = factor_words(arena, model, &term->gate);
    bool match_first =
        gate->kind == OF_MATCH && feature->kind != OF_SLOPE && !is_one_place(&term->feature);
    return arena_format(arena, "%s, among %s", match_first ? other : words,
                        match_first ? words : other);
}
