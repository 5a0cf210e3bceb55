/* Redundant heads. Pruning keeps as few of them as it can, and ablating one shows little, so
 * neither would reveal them. The candidates are the heads of one layer that share a role. */
#include <math.h>

#include "analyze/explain/explanation.h"

/* Mean-ablates the members; and then, if `sparing_each`, all but the first of them, and so on. */
static bool ablate_members(Arena *arena, const Subject *subject, const bool *members,
                           bool sparing_each, Effect *effects, Error *err) {
    const Model *model = &subject->model;
    bool *cuts = ablation_new_cuts(arena, model, model->spec.n_heads + 1, err);
    if (!cuts) return false;
    Ablation ablation = {.with = ABLATE_MEAN, .cuts = cuts};
    for (int spared = -1; spared < (sparing_each ? model->total_heads : 0); spared++) {
        if (spared >= 0 && !members[spared]) continue;
        bool *cut = cuts + (size_t)ablation.n_trials++ * edge_set_size(model);
        for (int h = 0; h < model->total_heads; h++)
            if (members[h] && h != spared) edge_set_add_writer(model, cut, WRITER_HEADS + h);
    }
    return ablation_measure(subject, &ablation, effects, err);
}

/* The number of members, or 0 if none of them is in the circuit. */
static int count_members(const Explanation *found, const bool *members) {
    int count = 0;
    bool in_circuit = false;
    for (int h = 0; h < found->model->total_heads; h++) {
        count += members[h];
        in_circuit |= members[h] && found->in_circuit[h];
    }
    return in_circuit ? count : 0;
}

static bool try_group(Arena *arena, const Subject *subject, double least, HeadGroup group,
                      Explanation *found, Error *err) {
    int n_candidates = count_members(found, group.members);
    if (n_candidates < 2) return true;
    Effect *effects = arena_new(arena, Effect, (size_t)n_candidates + 1);
    if (!arena_ok(arena, err) || !ablate_members(arena, subject, group.members, true, effects, err))
        return false;

    /* A head that saves nothing by being spared only looks like the others. */
    double singles = 0;
    for (int h = 0, trial = 1; h < subject->model.total_heads; h++) {
        if (group.members[h]) group.members[h] = effects[0].loss - effects[trial++].loss > least;
        if (!group.members[h]) continue;
        singles += fmax(0, found->head_effects[h].change);
        group.largest_single = fmax(group.largest_single, found->head_effects[h].change);
    }
    int n_members = count_members(found, group.members);
    if (n_members < 2) return true;
    if (n_members < n_candidates &&
        !ablate_members(arena, subject, group.members, false, effects, err))
        return false;
    group.together = effects[0];
    if (singles > OVERLAPPING * group.together.change) return true;
    group.cover =
        group.largest_single <= COVERS * fmin(group.together.change, found->learning.gain.mean) &&
        is_yes(judge_above(effect_change(&group.together), least));
    found->groups[found->n_groups++] = group;
    return true;
}

bool find_groups(Arena *arena, const Subject *subject, double least, Explanation *found,
                 Error *err) {
    const Model *model = &subject->model;
    found->groups = arena_new(arena, HeadGroup, (size_t)model->spec.n_layers * N_ROLES);
    for (int layer = 0; layer < model->spec.n_layers; layer++)
        for (Role role = 0; role < N_ROLES; role++) {
            HeadGroup group = {.members = arena_new(arena, bool, (size_t)model->total_heads),
                               .role = role,
                               .largest_single = -INFINITY};
            if (!arena_ok(arena, err)) return false;
            for (int h = 0; h < model->total_heads; h++)
                group.members[h] = model->heads[h].layer == layer && found->scores[h].role == role;
            if (!try_group(arena, subject, least, group, found, err)) return false;
        }
    return arena_ok(arena, err);
}
