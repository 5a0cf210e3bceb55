#include "analyze/history/breaks.h"

#include <math.h>
#include <string.h>

#include "common/config/phases.h"
#include "common/run/folder.h"

enum { LEAST_TO_HIDE_DROP = 3 }; /* evaluations: two for a plateau, and one below it */

/* `changes` has a newline before each key. Freezing acts only through training. */
static bool changes_model(const char *changes) {
    for (const char *line = changes; (line = strstr(line, "\nmodel."));)
        if (strncmp(++line, "model.freeze ", strlen("model.freeze ")) != 0) return true;
    return false;
}

static void mark_phase(Arena *arena, const Config *config, size_t i, size_t row, Breaks *breaks) {
    Text changes = text_new(arena);
    text_putc(&changes, '\n');
    phase_write(&changes, config, i, PATHS_ABSOLUTE, "\n");
    if (changes_model(text_string(&changes))) breaks->of_sets[row] = BREAK_MODEL;
    if (strstr(text_string(&changes), "\ntask.")) breaks->of_run[row] = BREAK_TASK;
    if (breaks->of_run[row] == BREAK_NONE) breaks->of_run[row] = breaks->of_sets[row];
    if (breaks->of_run[row] > breaks->worst) breaks->worst = breaks->of_run[row];
}

bool breaks_read(Arena *arena, const char *folder, const Metrics *metrics, Breaks *breaks,
                 Error *err) {
    const char *path = path_join(arena, folder, RUN_CONFIG);
    const double *steps = metrics_column(metrics, "step");
    size_t n_rows = metrics->n_rows;
    Config config;
    *breaks = (Breaks){0};
    if (!steps || !path_exists(path)) return arena_ok(arena, err);
    if (!config_load(arena, path, (StringList){0}, &config, err))
        return err->status == STATUS_BAD_INPUT;
    breaks->of_run = arena_new(arena, Break, n_rows);
    breaks->of_sets = arena_new(arena, Break, n_rows);
    for (size_t i = 0, row = 0; !arena->failed && i < config.n_phases; i++) {
        while (row < n_rows && steps[row] < (double)config.phases[i].from_step) row++;
        if (row > 0 && row < n_rows) mark_phase(arena, &config, i, row, breaks);
    }
    return arena_ok(arena, err);
}

/* ---- Transitions between breaks ---- */

typedef struct {
    Arena *arena;
    Losses losses;
    double min_drop;
    Transitions *found;
    bool hidden; /* a stretch was too short to judge, and long enough to hold a drop */
} Search;

static Losses stretch_of(Losses all, size_t from, size_t to) {
    return (Losses){all.steps + from, all.losses + from, all.rates ? all.rates + from : NULL,
                    to - from};
}

static size_t stretch_end(const Break *before, size_t from, size_t count) {
    while (before && ++from < count)
        if (before[from] != BREAK_NONE) return from;
    return count;
}

static void keep(Search *search, Transition t, size_t end) {
    t.cut_short = t.unfinished && end < search->losses.count;
    transitions_add(search->found, search->losses.count, t);
}

static double height_of(const Rise *rise) {
    return rise->loss_at_peak - rise->loss_before;
}

static bool search_alone(Search *search, size_t from, size_t to, Error *err) {
    Transitions own, *found = search->found;
    Losses stretch = stretch_of(search->losses, from, to);
    if (!find_transitions(search->arena, stretch, search->min_drop, &own, err)) return false;
    for (int i = 0; i < own.count; i++) /* a moment's pause after a jump is no plateau */
        if (from == 0 || own.items[i].after_rise ||
            own.items[i].plateau > stretch.steps[1] - stretch.steps[0])
            keep(search, own.items[i], to);
    if (transition_fall(&own.nearest_miss) > transition_fall(&found->nearest_miss))
        found->nearest_miss = own.nearest_miss;
    if (height_of(&own.rise) > height_of(&found->rise)) found->rise = own.rise;
    found->rose |= own.rose;
    found->judged |= own.judged;
    found->lost_in_noise = fmax(found->lost_in_noise, own.lost_in_noise);
    size_t n_finite = 0;
    for (size_t i = 0; i < stretch.count; i++) n_finite += isfinite(stretch.losses[i]) != 0;
    search->hidden |= !own.judged && n_finite >= LEAST_TO_HIDE_DROP;
    return true;
}

/* A drop soon after a clamp's release has its plateau before the break, so the curve since `lead`
 * is put before the stretch, with each jump closed. To win back what the break cost is no drop. */
static bool search_with_lead(Search *search, const Break *before, size_t lead, size_t from,
                             size_t to, Error *err) {
    const double *loss = search->losses.losses, start = search->losses.steps[from];
    double *joined = arena_copy(search->arena, loss, to * sizeof *loss), shift = 0;
    if (!arena_ok(search->arena, err)) return false;
    for (size_t i = from; i > lead; i--) {
        if (before[i] != BREAK_NONE) shift += loss[i] - loss[i - 1];
        joined[i - 1] += shift;
    }
    Losses all = search->losses;
    all.losses = joined;
    Transitions own;
    if (!find_transitions(search->arena, stretch_of(all, lead, to), search->min_drop, &own, err))
        return false;
    for (Transition *t = own.items; t < own.items + own.count; t++) {
        if (t->onset < start) t->loss_before = fmin(t->loss_before, loss[from]);
        bool mostly_new = (t->loss_before + t->loss_after) / 2 < loss[from - 1];
        if (t->midpoint > start && mostly_new && t->loss_after < loss[from - 1] - t->least_drop)
            keep(search, *t, to);
    }
    return true;
}

bool find_transitions_between(Arena *arena, Losses losses, const Break *before, double min_drop,
                              Transitions *found, Error *err) {
    if (stretch_end(before, 0, losses.count) == losses.count)
        return find_transitions(arena, losses, min_drop, found, err);
    *found = (Transitions){.items = arena_new(arena, Transition, losses.count), .broken = true};
    if (!arena_ok(arena, err)) return false;
    Search search = {arena, losses, min_drop, found, false};
    for (size_t from = 0, lead = 0, to; from < losses.count; from = to) {
        to = stretch_end(before, from, losses.count);
        if (before[from] == BREAK_TASK) lead = from;
        if (!search_alone(&search, from, to, err) ||
            (lead < from && !search_with_lead(&search, before, lead, from, to, err)))
            return false;
    }
    found->judged &= !search.hidden;
    transitions_order(found);
    return true;
}
