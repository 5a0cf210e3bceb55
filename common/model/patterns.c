#include "common/model/patterns.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "common/base/text.h"

bool head_matches(const char *pattern, int layer, int head) {
    Phrase upper = phrase_format("%s", pattern);
    for (char *c = upper.text; *c; c++) *c = (char)toupper((unsigned char)*c);
    return fnmatch(upper.text, phrase_format("L%dH%d", layer, head).text, 0) == 0 ||
           strcmp(upper.text, phrase_format("L%d", layer).text) == 0;
}

bool no_such_head(const ModelSpec *spec, const char *pattern, Error *err) {
    if (spec->n_layers == 0)
        return bad_input(err, "\"%s\" matches no head: the model has no layers", pattern);
    return bad_input(err, "\"%s\" matches no head: this model's are L0H0 to L%dH%d", pattern,
                     spec->n_layers - 1, spec->n_heads - 1);
}

/* No tensor's name starts so, and no glob for one can be taken for a head's. */
static bool names_heads(const char *pattern) {
    return (pattern[0] == 'L' && !isalpha((unsigned char)pattern[1])) ||
           (pattern[0] == 'l' && isdigit((unsigned char)pattern[1]));
}

static Phrase before_dot(const char *pattern) {
    return phrase_format("%.*s", (int)strcspn(pattern, "."), pattern);
}

/* The name after its next dot, or NULL. */
static const char *after_dot(const char *name) {
    const char *dot = strchr(name, '.');
    return dot ? dot + 1 : NULL;
}

static bool tensor_matches(const char *pattern, const TensorInfo *tensor) {
    for (const char *name = tensor->name; name; name = after_dot(name))
        if (fnmatch(pattern, name, 0) == 0) return true;
    return false;
}

static bool matches(const char *pattern, const Portion *portion) {
    if (!names_heads(pattern)) return tensor_matches(pattern, portion->tensor);
    return portion->head >= 0 &&
           head_matches(before_dot(pattern).text, portion->tensor->layer, portion->head) &&
           (!after_dot(pattern) || tensor_matches(after_dot(pattern), portion->tensor));
}

static bool no_match_in_heads(const Layout *layout, const char *pattern, Error *err) {
    Phrase heads = before_dot(pattern);
    for (size_t p = 0; p < layout->n_portions; p++)
        if (matches(heads.text, &layout->portions[p]))
            return bad_input(err,
                             "\"%s\" matches nothing: a head's own tensors are W_Q, W_K, W_V and "
                             "W_O, and b_Q, b_K, b_V, W_rel and smear where the model has them",
                             pattern);
    return no_such_head(&layout->spec, pattern, err);
}

static bool no_match(const Layout *layout, const char *pattern, Error *err) {
    if (names_heads(pattern)) return no_match_in_heads(layout, pattern, err);
    Nearest nearest = {.word = pattern};
    for (size_t t = 0; t < layout->n_tensors; t++)
        for (const char *name = layout->tensors[t].name; name; name = after_dot(name))
            nearest_offer(&nearest, name);
    return bad_input(err, "\"%s\" matches no tensor of this model%s", pattern,
                     nearest.best ? nearest_hint(&nearest).text
                                  : "; their names are like embed.W_E and blocks.0.attn.W_Q, and a "
                                    "head's like L0H1 or L0H1.W_Q");
}

bool portions_choose(const Layout *layout, StringList patterns, bool *chosen, Error *err) {
    memset(chosen, 0, layout->n_portions * sizeof *chosen);
    for (size_t i = 0; i < patterns.count; i++) {
        bool any = false;
        for (size_t p = 0; p < layout->n_portions; p++)
            if (matches(patterns.items[i], &layout->portions[p])) any = chosen[p] = true;
        if (!any) return no_match(layout, patterns.items[i], err);
    }
    return true;
}
