#include "analyze/rules/division.h"

#include <math.h>

#include "analyze/rules/common_tokens.h"

const char *const DIVIDER_NAMES[N_DIVIDERS] = {"target", "token", "position"};

typedef struct {
    Divider by;
    CommonTokens values;
} Grouping;

static int group_of(const void *context, const Row *row, int position) {
    const Grouping *grouping = context;
    if (grouping->by == BY_POSITION) return position < grouping->values.count ? position : -1;
    return grouping->values.place[(grouping->by == BY_TARGET ? row->sequence.targets
                                                             : row->sequence.tokens)[position]];
}

static bool grouping_create(Arena *arena, const Subject *subject, Divider by, Grouping *grouping,
                            Error *err) {
    *grouping = (Grouping){.by = by};
    if (by != BY_POSITION)
        return common_tokens_find(arena, subject, by == BY_TARGET, &grouping->values, err);
    for (int i = 0; i < subject->data.max_length && i < MOST_COMMON; i++)
        grouping->values.ids[grouping->values.count++] = i;
    return true;
}

/* effects is [n_heads, n_values]. Returns the share of all the heads' cost that falls on values
 * they own, or 0 unless two of them have a fair part of that. */
static double find_owners(const Effect *effects, const int *heads, int n_heads, double notable,
                          Division *division) {
    double total = 0, owned = 0, largest = 0;
    for (int v = 0; v < division->n_values; v++) division->owners[v] = -1;
    for (int i = 0; i < n_heads; i++) {
        double own = 0;
        for (int v = 0; v < division->n_values; v++) {
            const Effect *effect = &effects[i * division->n_values + v];
            if (effect->positions == 0) continue;
            bool owns = is_yes(judge_above(effect_change(effect), notable));
            for (int other = 0; other < n_heads; other++)
                owns &= other == i ||
                        effect->change >= OWNS * effects[other * division->n_values + v].change;
            if (owns) division->owners[v] = heads[i];
            total += fmax(effect->change, 0) * effect->positions;
            own += owns ? effect->change * effect->positions : 0;
        }
        owned += own;
        largest = fmax(largest, own);
    }
    return owned - largest >= ROUTE_SHARE * owned && total > 0 ? owned / total : 0;
}

static bool divide_layer(Arena *arena, const Subject *subject, const int *heads, int n_heads,
                         double notable, Division *best, Error *err) {
    const Model *model = &subject->model;
    bool *cuts = ablation_new_cuts(arena, model, n_heads, err);
    Effect *effects = arena_new(arena, Effect, (size_t)n_heads * MOST_COMMON);
    if (!cuts) return false;
    for (int i = 0; i < n_heads; i++)
        edge_set_add_writer(model, cuts + (size_t)i * edge_set_size(model),
                            WRITER_HEADS + heads[i]);
    double most = DIVIDES;
    for (Divider by = 0; by < N_DIVIDERS; by++) {
        Grouping grouping;
        if (!grouping_create(arena, subject, by, &grouping, err)) return false;
        int n_values = grouping.values.count;
        Division division = {by, n_values,
                             arena_copy(arena, grouping.values.ids, sizeof grouping.values.ids),
                             arena_new(arena, int, (size_t)n_values)};
        Ablation ablation = {.with = ABLATE_MEAN,
                             .n_trials = n_heads,
                             .cuts = cuts,
                             .group_of = group_of,
                             .group_context = &grouping,
                             .n_groups = n_values};
        if (!arena_ok(arena, err)) return false;
        if (!ablation_measure(subject, &ablation, effects, err)) {
            if (err->remedy != REMEDY_MORE_POSITIONS) return false;
            continue; /* no scored position has one of these values */
        }
        double share = find_owners(effects, heads, n_heads, notable, &division);
        if (share > most) *best = division;
        most = fmax(most, share);
    }
    return true;
}

bool divisions_find(Arena *arena, const Subject *subject, const Moves *moves, double notable,
                    Division *divisions, Error *err) {
    const ModelSpec *spec = &subject->model.spec;
    int *heads = arena_new(arena, int, (size_t)spec->n_heads);
    if (!arena_ok(arena, err)) return false;
    for (int layer = 0; layer < spec->n_layers; layer++) {
        int count = 0;
        for (int h = layer * spec->n_heads; h < (layer + 1) * spec->n_heads; h++)
            if (is_yes(moves[h].matters)) heads[count++] = h;
        divisions[layer] = (Division){0};
        if (count > 1 &&
            !divide_layer(arena, subject, heads, count, notable, &divisions[layer], err))
            return false;
    }
    return true;
}
