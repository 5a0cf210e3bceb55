#include "analyze/measure/breakdown.h"

#include <math.h>

#include "analyze/linalg/ranking.h"

enum { FEW_GROUPS = 30 };

const char *const GROUP_BY_NAMES[] = {"nothing", "class", "target", NULL};

/* Only the classes or targets that occur become groups, since a vocabulary may be large. */
typedef struct {
    GroupBy by;
    int *group_of; /* by class or target */
    int *member;   /* [count]: the reverse */
    int count;
} Groups;

static int member_at(GroupBy by, const Row *row, int position) {
    return by == GROUP_BY_CLASS ? row->sequence.classes[position] : row->sequence.targets[position];
}

static int group_at(const void *context, const Row *row, int position, int *group) {
    const Groups *groups = context;
    *group = groups->group_of[member_at(groups->by, row, position)];
    return 1;
}

static bool find_groups(Arena *arena, const Subject *subject, GroupBy by, Groups *groups,
                        Error *err) {
    const Data *data = &subject->data;
    size_t n =
        by == GROUP_BY_CLASS ? data_classes(data).count : (size_t)subject->model.spec.d_vocab_out;
    if (n == 0) return bad_input(err, "the data has no classes to break the effect down by");
    *groups = (Groups){by, arena_new(arena, int, n), arena_new(arena, int, n), 0};
    Row row = data_new_row(arena, data, by == GROUP_BY_CLASS);
    if (!arena_ok(arena, err)) return false;
    for (int64_t r = 0; r < data->n_rows; r++) {
        data_row(data, r, &row);
        for (int i = 0; i < row.sequence.length; i++)
            if (row.sequence.targets[i] != UNSCORED) groups->group_of[member_at(by, &row, i)] = 1;
    }
    for (size_t m = 0; m < n; m++) {
        if (!groups->group_of[m]) continue;
        groups->group_of[m] = groups->count;
        groups->member[groups->count++] = (int)m;
    }
    return true;
}

/* A contribution is a change times its share of the positions: they add up to the whole change. */
static void put_trial(Finding *table, const Subject *subject, const Ablation *ablation,
                      const char *name, const Effect *effects) {
    const Groups *groups = ablation->group_context;
    double positions = 0;
    Ranked *order = arena_new(table->arena, Ranked, (size_t)groups->count);
    if (!order) return;
    for (int g = 0; g < groups->count; g++) {
        positions += effects[g].positions;
        order[g] = (Ranked){fmax(0, fabs(effects[g].change * effects[g].positions)), {g}};
    }
    if (groups->count > FEW_GROUPS) sort_ranked(order, (size_t)groups->count);
    for (int i = 0; i < groups->count; i++) {
        const Effect *e = &effects[order[i].at[0]];
        int m = groups->member[order[i].at[0]];
        double change = criterion_value(ablation->criterion, e->change);
        put_row(table, cell_text(name),
                cell_text(groups->by == GROUP_BY_CLASS
                              ? data_classes(&subject->data).items[m]
                              : model_output_name(table->arena, &subject->model, m)),
                cell_integer((int64_t)e->positions), cell_number(e->baseline_loss),
                cell_number(e->loss), cell_number(e->baseline_accuracy), cell_number(e->accuracy),
                cell_number(change), cell_number(e->change_error),
                cell_number(change * e->positions / positions));
    }
}

bool breakdown_report(const Subject *subject, Ablation ablation, const char *const *names,
                      GroupBy by, Findings *out, Error *err) {
    Groups groups;
    if (!find_groups(out->arena, subject, by, &groups, err)) return false;
    ablation.groups_of = group_at;
    ablation.group_context = &groups;
    ablation.n_groups = groups.count;
    size_t n_trials = (size_t)ablation.n_trials, n_groups = (size_t)groups.count;
    Effect *effects = arena_new(out->arena, Effect, size_mul(n_trials, n_groups));
    if (!arena_ok(out->arena, err) || !ablation_measure(subject, &ablation, effects, err))
        return false;

    const Column columns[] = {{"name", "removed", n_trials > 1 ? SHOW_FIXED : SHOW_HIDDEN},
                              {.name = GROUP_BY_NAMES[by]},
                              {.name = "count"},
                              {"baseline_loss", "intact loss", SHOW_FIXED},
                              {.name = "loss"},
                              {"baseline_accuracy", "intact accuracy", SHOW_PERCENT},
                              {"accuracy", NULL, SHOW_PERCENT},
                              {"change", NULL, SHOW_BAR},
                              {"change_error", NULL, SHOW_ERROR},
                              {"contribution", NULL, SHOW_HIDDEN},
                              {0}};
    bool many = groups.count > FEW_GROUPS;
    const char *title = arena_format(out->arena, "By %s%s", GROUP_BY_NAMES[by],
                                     many ? ", from the largest part of the change down" : "");
    Finding *table = findings_table(out, "breakdown", title, columns);
    if (many) table->text_rows = FEW_GROUPS;
    for (size_t t = 0; t < n_trials; t++)
        put_trial(table, subject, &ablation, names[t], effects + t * n_groups);
    return findings_ok(out, err);
}
