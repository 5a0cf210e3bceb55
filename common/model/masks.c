#include "common/model/masks.h"

#include <string.h>

#include "common/format/utf8.h"
#include "common/rule/rule.h"

static const Rule *parse_condition(Arena *arena, const char *text, Error *err) {
    const Rule *rule = rule_parse(arena, text, NULL, 0, err);
    if (rule && rule_is_condition(rule) && !rule_reads_tokens(rule)) return rule;
    if (!rule && err->status != STATUS_BAD_INPUT) return NULL;
    Error cause = *err;
    error_set(err, STATUS_BAD_INPUT,
              "%s; write causal, bidirectional, or a condition on d and s such as "
              "\"s <= d and d - s < 3\"",
              !rule                     ? cause.message
              : rule_reads_tokens(rule) ? "a mask cannot depend on tokens"
                                        : "this is a number");
    return NULL;
}

/* The shortest row in which d has company ends at d, or at 1. */
static bool check_sees_something(Mask mask, int d, int n_ctx, Error *err) {
    int shortest = d == 0 && n_ctx > 1 ? 2 : d + 1;
    for (int s = 0; s < n_ctx; s++)
        if (mask_shows(mask, d, s))
            return s < shortest ||
                   bad_input(err,
                             "destination %d sees nothing in a row of %d tokens; let it see a "
                             "source, as with \"... or s == d\"",
                             d, shortest);
    return bad_input(err,
                     "destination %d sees nothing; let it see a source, as with \"... or d == %d "
                     "and s == %d\"",
                     d, d, d);
}

static bool tabulate(Arena *arena, const Rule *rule, int n_ctx, Mask *mask, Error *err) {
    if (n_ctx > MAX_MASKED_CONTEXT)
        return bad_input(err, "a condition takes an n_ctx of at most %d, not %d",
                         MAX_MASKED_CONTEXT, n_ctx);
    size_t n = (size_t)n_ctx, n_visible = 0;
    bool *visible = arena_new(arena, bool, n *n);
    double *values = arena_new(arena, double, n);
    if (!arena_ok(arena, err)) return false;
    *mask = (Mask){.visible = visible, .stride = n};
    for (int d = 0; d < n_ctx; d++) {
        rule_values(rule, NULL, n_ctx, NULL, d, values);
        for (int s = 0; s < n_ctx; s++, visible++) {
            n_visible += *visible = values[s] != 0;
            mask->sees_future |= *visible && s > d;
        }
        if (!check_sees_something(*mask, d, n_ctx, err)) return false;
    }
    if (n_visible == (mask->sees_future ? n * n : n * (n + 1) / 2)) mask->visible = NULL;
    return true;
}

static bool read_mask(Arena *arena, const ModelSpec *spec, const char *text, Mask *mask,
                      Error *err) {
    *mask = (Mask){.sees_future = same_mask_text(text, MASK_BIDIRECTIONAL)};
    if (!mask->sees_future && !same_mask_text(text, MASK_CAUSAL)) {
        const Rule *rule = parse_condition(arena, text, err);
        if (!rule || !tabulate(arena, rule, spec->n_ctx, mask, err)) return false;
    }
    return !mask->sees_future || !spec_is_relative(spec) ||
           bad_input(err, "it shows later positions, and relative positions have no entry for "
                          "those; choose other model.positions");
}

const Mask *masks_create(Arena *arena, const ModelSpec *spec, Error *err) {
    Mask *masks = arena_new(arena, Mask, (size_t)spec->n_layers);
    if (!arena_ok(arena, err)) return NULL;
    if (spec->mask.count > 1 && spec->mask.count != (size_t)spec->n_layers) {
        error_set(err, STATUS_BAD_INPUT,
                  "model.mask lists %zu masks, but n_layers is %d; give one, or one for each layer",
                  spec->mask.count, spec->n_layers);
        return NULL;
    }
    for (int l = 0; l < spec->n_layers; l++) {
        const char *text = spec_mask(spec, l);
        int like = 0;
        while (!same_mask_text(spec_mask(spec, like), text)) like++;
        masks[l] = masks[like];
        if (like < l || read_mask(arena, spec, text, &masks[l], err)) continue;
        error_in(err, "model.mask \"%s\": ", phrase_shown(text).text);
        return NULL;
    }
    return masks;
}

bool masks_see_future(const Mask *masks, int n_layers) {
    for (int l = 0; l < n_layers; l++)
        if (masks[l].sees_future) return true;
    return false;
}

/* After each layer, latest[d] is the last token that the stream at d depends on. */
const bool *masks_hear_future(Arena *arena, const Mask *masks, const ModelSpec *spec) {
    int n = spec->n_ctx;
    bool *hears = arena_new(arena, bool, (size_t)n);
    int *latest = arena_new(arena, int, (size_t)n), *before = arena_new(arena, int, (size_t)n);
    if (arena->failed) return NULL;
    if (!masks_see_future(masks, spec->n_layers)) return hears;
    for (int d = 0; d < n; d++) latest[d] = d;
    for (int l = 0; l < spec->n_layers; l++) {
        memcpy(before, latest, (size_t)n * sizeof *latest);
        for (int d = 0; d < n; d++)
            for (int s = mask_end(masks[l], d, n) - 1; s >= 0 && latest[d] < n - 1; s--)
                if (mask_shows(masks[l], d, s) && before[s] > latest[d]) latest[d] = before[s];
    }
    for (int d = 0; d < n; d++) hears[d] = latest[d] > d;
    return hears;
}

int mask_window(Mask mask, int n_ctx) {
    if (mask.sees_future) return 0;
    int window = mask_count(mask, n_ctx - 1, n_ctx);
    for (int d = 0; mask.visible && d < n_ctx; d++)
        for (int s = 0; s <= d; s++)
            if (mask_shows(mask, d, s) != (d - s < window)) return 0;
    return window;
}

const char *mask_describe(Arena *arena, const ModelSpec *spec) {
    if (spec->mask.count <= 1) return spec_mask(spec, 0);
    Text text = text_new(arena);
    for (size_t l = 0; l < spec->mask.count; l++)
        text_printf(&text, "%sL%zu: %s", l ? "; " : "", l, spec->mask.items[l]);
    return text_string(&text);
}
