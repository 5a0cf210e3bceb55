/* From the words for a place back to a rule, as a reader would take them. */
#include <string.h>

#include "tests/zoo/claims.h"

bool *values_listed(const Model *model, const char *list, int size, bool are_tokens,
                    bool are_outputs) {
    bool *listed = zoo_new(bool, size);
    for (const char **item = items_of(list); *item; item++) {
        Claim part;
        int low = are_tokens ? token_shown(model, *item, are_outputs) : -1, high = low;
        if (strcmp(*item, "others") == 0) continue;
        if (low < 0 && fits("{those with ids |}# to #", *item, &part)) {
            low = (int)part.figures[0].value;
            high = (int)part.figures[1].value;
        } else if (!are_tokens && fits("#{ or more|}", *item, &part)) {
            low = (int)part.figures[0].value;
            high = strstr(*item, "more") ? size - 1 : low;
        }
        if (low < 0) return NULL;
        for (int value = low; value <= high && value < size; value++) listed[value] = true;
    }
    return listed;
}

static const char *one_of(const Model *model, const char *quantity, const char *list) {
    bool are_tokens = strncmp(quantity, "tok", 3) == 0;
    int size = are_tokens ? model->spec.d_vocab : 2 * model->spec.n_ctx;
    const bool *listed = values_listed(model, list, size, are_tokens, false);
    const char *rule = listed ? "0" : NULL;
    for (int value = 0; listed && value < size; value++)
        if (listed[value]) rule = zoo_format("%s or %s == %d", rule, quantity, value);
    return rule;
}

/* Some token that is found from the source, or from the destination. */
static const char *token_meant(const char *words) {
    Claim part;
    char from = strncmp(words, "their", 5) == 0 ? 's' : 'd';
    if (fits("{the current token|their own|their token}", words, &part))
        return zoo_format("tok[%c]", from);
    if (fits("{their|its own} previous token", words, &part)) return zoo_format("tok[%c-1]", from);
    if (fits("{their|its own} token # back", words, &part))
        return zoo_format("tok[%c-%g]", from, part.figures->value);
    if (fits("the token at # less {their|its own} position", words, &part))
        return zoo_format("tok[%g-%c]", part.figures->value, strstr(words, "their") ? 's' : 'd');
    return NULL;
}

static const struct {
    const char *words, *in, *order;
    bool is_slope;
} FIXED[] = {
    {"the previous token", .in = "s == d - 1"},
    {"the current token", .in = "s == d"},
    {"the next token", .in = "s == d + 1"},
    {"the first token", .in = "s == 0"},
    {"all but the first token", .in = "s > 0"},
    {"even positions", .in = "s % 2 == 0"},
    {"odd positions", .in = "s % 2 == 1"},
    {"tokens larger than the current one", .in = "tok[s] > tok[d]"},
    {"tokens smaller than the current one", .in = "tok[s] < tok[d]"},
    {"tokens no larger than the current one", .in = "tok[s] <= tok[d]"},
    {"tokens no smaller than the current one", .in = "tok[s] >= tok[d]"},
    {"tokens other than the current one", .in = "tok[s] != tok[d]"},
    {"every copy of the current token", .in = "tok[s] == tok[d]"},
    {"whatever followed a copy of the current token", .in = "tok[s-1] == tok[d]"},
    {"what did not follow a copy of the current token", .in = "tok[s-1] != tok[d]"},
    {"the largest token", "1", "tok[s]", false},
    {"the smallest token", "1", "-tok[s]", false},
    {"the largest token after position 0", "s > 0", "tok[s]", false},
    {"the smallest token after position 0", "s > 0", "-tok[s]", false},
    {"the largest token other than the current one", "tok[s] != tok[d]", "tok[s]", false},
    {"the smallest token other than the current one", "tok[s] != tok[d]", "-tok[s]", false},
    {"the largest token between position 0 and the current one", "s > 0 and s < d", "tok[s]",
     false},
    {"the smallest token between position 0 and the current one", "s > 0 and s < d", "-tok[s]",
     false},
    {"the last visible token", "1", "s", false},
    {"the next larger token", "tok[s] > tok[d]", "-tok[s]", false},
    {"the next smaller token", "tok[s] < tok[d]", "tok[s]", false},
    {"later positions", "1", "s", true},
    {"earlier positions", "1", "-s", true},
    {"larger tokens", "1", "tok[s]", true},
    {"smaller tokens", "1", "-tok[s]", true},
    {"tokens near the current one in value", "1", "-abs(tok[s] - tok[d])", true},
    {"tokens far from the current one in value", "1", "abs(tok[s] - tok[d])", true},
    {"tokens far above the current one", "1", "max(tok[s] - tok[d], 0)", true},
    {"tokens not far above the current one", "1", "-max(tok[s] - tok[d], 0)", true},
    {"tokens far below the current one", "1", "max(tok[d] - tok[s], 0)", true},
    {"tokens not far below the current one", "1", "-max(tok[d] - tok[s], 0)", true},
};

static const char *set_named(const Model *model, const char *words, char of) {
    Claim part;
    if (fits("sources where * {equals|differs from} *", words, &part)) {
        const char *a = token_meant(part.texts[0]), *b = token_meant(part.texts[1]);
        return a && b ? zoo_format("%s %s %s", a, strstr(words, "equals") ? "==" : "!=", b) : NULL;
    }
    if (fits("the sources where *", words, &part)) return part.texts[0];
    if (fits("what comes just after {the tokens |the token |}*", words, &part))
        return one_of(model, "tok[s-1]", part.texts[0]);
    if (fits("the token # ahead", words, &part))
        return zoo_format("s == d + %g", part.figures->value);
    if (fits("the token{s|} * back", words, &part)) return one_of(model, "d - s", part.texts[0]);
    if (fits("the mirror position, * less its own", words, &part) ||
        fits("positions that add up with its own to *", words, &part))
        return one_of(model, "s + d", part.texts[0]);
    if (fits("position{s|} *", words, &part))
        return one_of(model, zoo_format("%c", of), part.texts[0]);
    if (fits("the token{s|} *", words, &part)) words = part.texts[0];
    return one_of(model, zoo_format("tok[%c]", of), words);
}

static Place narrowed(Place place, const char *gate) {
    place.in = place.in && gate ? zoo_format("(%s) and (%s)", place.in, gate) : NULL;
    return place;
}

Place place_named(const Model *model, const char *words, bool *is_slope) {
    Claim part;
    /* A gate on destinations may have a "to" of its own. */
    for (const char *to = words; !strncmp(words, "from ", 5) && (to = strstr(to + 1, " to "));) {
        const char *gate =
            set_named(model, zoo_format("%.*s", (int)(to - words - 5), words + 5), 'd');
        Place place = narrowed(place_named(model, to + 1, is_slope), gate);
        if (place.in) return place;
    }
    if (strncmp(words, "to ", 3) == 0) words += 3;
    if (fits("*, from *", words, &part))
        return narrowed(place_named(model, part.texts[0], is_slope),
                        set_named(model, part.texts[1], 'd'));
    if (fits("*, among *", words, &part)) {
        const char *gate = place_named(model, part.texts[1], is_slope).in;
        return narrowed(place_named(model, part.texts[0], is_slope), gate);
    }
    for (size_t i = 0; i < COUNT_OF(FIXED); i++) {
        if (strcmp(words, FIXED[i].words) != 0) continue;
        *is_slope = FIXED[i].is_slope;
        return (Place){FIXED[i].in, FIXED[i].order, false};
    }
    *is_slope = false;
    return (Place){.in = set_named(model, words, 's')};
}
