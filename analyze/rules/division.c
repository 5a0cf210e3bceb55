#include "analyze/rules/division.h"

#include <math.h>

#include "analyze/rules/common_tokens.h"

const char *const DIVIDER_NAMES[N_DIVIDERS] = {"target", "token", "position"};

_Static_assert((int)N_DIVIDERS <= (int)MOST_GROUPINGS, "a position is in a group for each");

/* The groups are each divider's values in turn. */
typedef struct {
    CommonTokens values[N_DIVIDERS];
    int first[N_DIVIDERS + 1];
} Grouping;

static int groups_of(const void *context, const Row *row, int position, int *groups) {
    const Grouping *grouping = context;
    const CommonTokens *values = grouping->values;
    int places[] = {[BY_TARGET] = values[BY_TARGET].place[row->sequence.targets[position]],
                    [BY_TOKEN] = values[BY_TOKEN].place[row->sequence.tokens[position]],
                    [BY_POSITION] = position < values[BY_POSITION].count ? position : -1};
    int count = 0;
    for (Divider by = 0; by < N_DIVIDERS; by++)
        if (places[by] >= 0) groups[count++] = grouping->first[by] + places[by];
    return count;
}

static bool grouping_create(Arena *arena, const Subject *subject, Grouping *grouping, Error *err) {
    *grouping = (Grouping){0};
    CommonTokens *positions = &grouping->values[BY_POSITION];
    for (int i = 0; i < subject->data.max_length && i < MOST_COMMON; i++)
        positions->ids[positions->count++] = i;
    if (!common_tokens_find(arena, subject, true, &grouping->values[BY_TARGET], err) ||
        !common_tokens_find(arena, subject, false, &grouping->values[BY_TOKEN], err))
        return false;
    for (Divider by = 0; by < N_DIVIDERS; by++)
        grouping->first[by + 1] = grouping->first[by] + grouping->values[by].count;
    return true;
}

/* effects is [n_heads + 1, n_values], with rows `stride` apart; the last is of removing them all.
 * Returns the share of all the heads' cost that falls on values they own. It is 0 unless two of
 * them have a fair part of that, and if the others cover for an owner even there. */
static double find_owners(const Effect *effects, int stride, const int *heads, int n_heads,
                          double notable, double guess_loss, Division *division) {
    double total = 0, owned = 0, largest = 0, at_stake = 0;
    for (int v = 0; v < division->n_values; v++) division->owners[v] = -1;
    for (int i = 0; i < n_heads; i++) {
        double own = 0;
        for (int v = 0; v < division->n_values; v++) {
            const Effect *effect = &effects[i * stride + v];
            if (effect->positions == 0) continue;
            bool owns = is_yes(judge_above(effect_change(effect), notable));
            for (int other = 0; other < n_heads; other++)
                owns &= other == i || effect->change >= OWNS * effects[other * stride + v].change;
            if (owns) division->owners[v] = heads[i];
            total += fmax(effect->change, 0) * effect->positions;
            if (!owns) continue;
            own += effect->change * effect->positions;
            at_stake += fmin(effects[n_heads * stride + v].change, guess_loss) * effect->positions;
        }
        owned += own;
        largest = fmax(largest, own);
    }
    bool divided = owned - largest >= ROUTE_SHARE * owned && owned > COVERS * at_stake;
    return divided && total > 0 ? owned / total : 0;
}

static bool divide_layer(Arena *arena, const Subject *subject, const int *heads, int n_heads,
                         double notable, Division *best, Error *err) {
    const Model *model = &subject->model;
    Grouping grouping;
    if (!grouping_create(arena, subject, &grouping, err)) return false;
    int n_groups = grouping.first[N_DIVIDERS];
    Effect *effects = arena_new(arena, Effect, (size_t)(n_heads + 1) * (size_t)n_groups);
    bool *cuts = ablation_new_cuts(arena, model, n_heads + 1, err);
    if (!cuts) return false;
    size_t size = edge_set_size(model);
    for (int i = 0; i < n_heads; i++) {
        edge_set_add_writer(model, cuts + (size_t)i * size, WRITER_HEADS + heads[i]);
        edge_set_add_writer(model, cuts + (size_t)n_heads * size, WRITER_HEADS + heads[i]);
    }
    Ablation ablation = {.with = ABLATE_MEAN,
                         .n_trials = n_heads + 1,
                         .cuts = cuts,
                         .groups_of = groups_of,
                         .group_context = &grouping,
                         .n_groups = n_groups};
    if (!ablation_measure(subject, &ablation, effects, err)) return false;
    double most = DIVIDES;
    for (Divider by = 0; by < N_DIVIDERS; by++) {
        const CommonTokens *values = &grouping.values[by];
        Division division = {by, values->count, arena_copy(arena, values->ids, sizeof values->ids),
                             arena_new(arena, int, (size_t)values->count)};
        if (!arena_ok(arena, err)) return false;
        double share = find_owners(effects + grouping.first[by], n_groups, heads, n_heads, notable,
                                   even_guess_loss(model), &division);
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
