#include "analyze/history/sweep_summary.h"

#include <math.h>
#include <string.h>

#include "common/base/words.h"
#include "common/format/name_index.h"
#include "common/format/toml.h"

bool is_seed(const char *axis) {
    return strcmp(axis, "seed") == 0 || strcmp(axis, "task.seed") == 0;
}

static const char *setting_label(const SweepSummary *sweep, const SweepRun *run) {
    Text label = text_new(sweep->arena);
    for (size_t a = 0; a < sweep->listing.axes.count; a++) {
        const Value *value = run->values[a];
        if (is_seed(sweep->listing.axes.items[a]) || !value) continue;
        text_printf(&label, "%s%s=", label.size ? " " : "", sweep->listing.axes.items[a]);
        if (value->type == VALUE_STRING)
            text_puts(&label, value->string);
        else
            toml_write_value(&label, value);
    }
    return label.data ? label.data : "all";
}

static bool group_runs(SweepSummary *sweep, Error *err) {
    NameIndex index = {0};
    for (size_t r = 0; r < sweep->listing.n_runs; r++) {
        for (int role = 0; role < N_MATCHED_ROLES; role++)
            sweep->role_seen[role] |= sweep->runs[r].n_with_role[role] > 0;
        if (!sweep->listing.runs[r].in_grid) continue;
        const char *label = sweep->labels[r] = setting_label(sweep, &sweep->listing.runs[r]);
        size_t s = name_index_find(&index, label, strlen(label));
        if (s == NAME_ABSENT)
            name_index_add(sweep->arena, &index, label, strlen(label), s = sweep->n_settings++);
        Setting *setting = &sweep->settings[s];
        setting->label = label;
        setting->runs = arena_grow(sweep->arena, setting->runs, setting->n_runs, &setting->capacity,
                                   sizeof(size_t));
        if (!arena_ok(sweep->arena, err)) return false;
        setting->runs[setting->n_runs++] = r;
    }
    return true;
}

/* A finished run that never got there counts as later than any: leaving it out would flatter. */
static void pool_setting(const SweepSummary *sweep, Setting *setting, double *room) {
    for (size_t i = 0; i < setting->n_runs; i++) {
        const RunSummary *run = &sweep->runs[setting->runs[i]];
        setting->by_status[run->state.status]++;
        if (run->state.status != RUN_FINISHED) continue;
        setting->judged += run->n_transitions >= 0;
        setting->with_transition += run->n_transitions > 0;
        setting->learnt[run->learnt]++;
        setting->formed[run->formed]++;
        setting->scored += run->heads_scored;
        for (int role = 0; role < N_MATCHED_ROLES; role++)
            setting->with_role[role] += run->n_with_role[role] > 0;
    }
    for (int m = 0; m < N_MEASURES; m++) {
        size_t count = 0;
        for (size_t i = 0; i < setting->n_runs; i++) {
            const RunSummary *run = &sweep->runs[setting->runs[i]];
            bool never = run_never_reached(run, m);
            if (run->state.status == RUN_FINISHED && (never || !isnan(run->measures[m])))
                room[count++] = never ? INFINITY : run->measures[m];
        }
        setting->medians[m] = median_of(room, count);
    }
}

static void list_extras(SweepSummary *sweep) {
    NameIndex index = {0};
    const char **names = NULL;
    size_t count = 0, capacity = 0;
    for (const RunSummary *run = sweep->runs; run < sweep->runs + sweep->listing.n_runs; run++)
        for (size_t s = 0; s < run->n_extras; s++) {
            const char *name = run->extras[s].name;
            if (name_index_find(&index, name, strlen(name)) != NAME_ABSENT) continue;
            name_index_add(sweep->arena, &index, name, strlen(name), count);
            names = arena_grow(sweep->arena, names, count, &capacity, sizeof *names);
            if (!names) return;
            names[count++] = name;
        }
    sweep->extras = (StringList){names, count};
}

double run_extra_at(const SweepSummary *sweep, const RunSummary *run, size_t at) {
    const Extra *extra = run_extra(run, sweep->extras.items[at]);
    return extra ? extra->value : NAN;
}

static void pool_extras(const SweepSummary *sweep, Setting *setting, double *room) {
    size_t n_measures = sweep->extras.count;
    setting->extra_medians = arena_new(sweep->arena, Median, n_measures);
    for (size_t at = 0; setting->extra_medians && at < n_measures; at++) {
        size_t count = 0;
        for (size_t i = 0; i < setting->n_runs; i++) {
            const RunSummary *run = &sweep->runs[setting->runs[i]];
            room[count] = run_extra_at(sweep, run, at);
            count += run->state.status == RUN_FINISHED && !isnan(room[count]);
        }
        setting->extra_medians[at] = median_of(room, count);
    }
}

/* Refuses a request that fails alike on every started run, such as a misspelt metric. */
static bool check_request(const SweepSummary *sweep, Error *err) {
    const char *shared = NULL;
    for (const RunSummary *run = sweep->runs; run < sweep->runs + sweep->listing.n_runs; run++) {
        if (run->state.status == RUN_PENDING) continue;
        if (!run->in_request || (shared && strcmp(shared, run->problem) != 0)) return true;
        shared = run->problem;
    }
    return !shared || bad_input(err, "%s", shared);
}

/* Refuses a measure that no run has, once there is a run to tell by. */
static bool check_measures(const SweepSummary *sweep, const char *asked, Error *err) {
    for (Phrase name; asked && next_word(&asked, &name);) {
        bool found = is_measure(name.text), can_tell = false;
        for (const RunSummary *run = sweep->runs; run < sweep->runs + sweep->listing.n_runs;
             run++) {
            found |= run_extra(run, name.text) != NULL;
            can_tell |= run->state.status == RUN_FINISHED && !run->problem;
        }
        if (found || !can_tell) continue;
        if (strcmp(name.text, "llc") == 0)
            return bad_input(err, "no run has an llc; measure it with headlight-train llc");
        Nearest nearest = {.word = name.text};
        for (int m = 0; m < N_MEASURES; m++) nearest_offer(&nearest, measure_name(m));
        return bad_input(
            err, "%s is neither a measure of a sweep nor one in any run's " RUN_METRICS "%s",
            name.text, nearest_hint(&nearest).text);
    }
    return true;
}

bool summarise_sweep(Arena *arena, const Request *request, const Questions *questions,
                     SweepSummary *sweep, Error *err) {
    *sweep = (SweepSummary){.arena = arena, .milestone = questions->milestone};
    if (!sweep_list(arena, request->path, &sweep->listing, err)) return false;
    sweep->runs = arena_new(arena, RunSummary, sweep->listing.n_runs);
    sweep->labels = arena_new(arena, const char *, sweep->listing.n_runs);
    sweep->settings = arena_new(arena, Setting, sweep->listing.n_runs);
    double *room = arena_new(arena, double, sweep->listing.n_runs);
    if (!arena_ok(arena, err) ||
        !summarise_runs(arena, &sweep->listing, request, questions, sweep->runs, err) ||
        !group_runs(sweep, err) || !check_request(sweep, err) ||
        !check_measures(sweep, questions->measures, err))
        return false;
    list_extras(sweep);
    for (size_t s = 0; s < sweep->n_settings; s++) {
        pool_setting(sweep, &sweep->settings[s], room);
        pool_extras(sweep, &sweep->settings[s], room);
    }
    return arena_ok(arena, err);
}
