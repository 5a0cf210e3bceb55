#include "analyze/history/records.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/config/phases.h"
#include "common/run/coefficients.h"

enum { SHOWN_CURVES = 9 };

static bool do_without(const char *what, Findings *out, const Error *err) {
    if (err->status == STATUS_BAD_INPUT) findings_warn(out, "%s left out: %s", what, err->message);
    return err->status == STATUS_BAD_INPUT;
}

/* ---- Phases ---- */

bool add_phases(const char *folder, Findings *out, Error *err) {
    static const Column COLUMNS[] = {
        {.name = "phase"}, {.name = "from_step"}, {.name = "changes"}, {0}};
    Arena *arena = out->arena;
    const char *path = path_join(arena, folder, RUN_CONFIG);
    Config config = {0};
    if (path_exists(path) && !config_load(arena, path, (StringList){0}, &config, err)) {
        if (!do_without("Any phases are", out, err)) return false;
        config.n_phases = 0;
    }
    Finding *table = findings_table(out, "phases", config.n_phases ? "Phases" : NULL, COLUMNS);
    for (size_t i = 0; i < config.n_phases; i++) {
        Text changes = text_new(arena);
        phase_write(&changes, &config, i, PATHS_ABSOLUTE, "; ");
        put_row(table, cell_integer((int64_t)i), cell_integer(config.phases[i].from_step),
                cell_text(changes.size
                              ? arena_format(arena, "%.*s", (int)changes.size - 2, changes.data)
                              : "nothing"));
    }
    if (config.n_phases)
        findings_note(out,
                      "Each checkpoint has the clamps of its own phase, and the heads of all are "
                      "scored on the same data. The run's metrics and any learning coefficients "
                      "are on the task of the time, so they can jump at a phase's start with "
                      "nothing learnt.");
    return true;
}

/* ---- Learning coefficients ---- */

const char *coefficient_name(Arena *arena, const char *tensors, const char *class_name) {
    return arena_format(arena, *class_name ? "%s (%s)" : "%s%s", *tensors ? tensors : "all",
                        class_name);
}

static bool of_same_thing(const Coefficient *a, const Coefficient *b) {
    return strcmp(a->tensors, b->tensors) == 0 && strcmp(a->class_name, b->class_name) == 0;
}

/* Sets curves[] to an entry of each curve that is shown. Of two as long, the later wins. */
static size_t choose_curves(Coefficients all, const Coefficient **curves, size_t *lengths) {
    size_t count = 0;
    for (const Coefficient *c = all.items; c < all.items + all.count; c++) {
        size_t at = 0, length = 0;
        while (at < count && !of_same_thing(curves[at], c)) at++;
        if (at < count && coefficients_compare(curves[at], c)) continue;
        for (size_t i = 0; i < all.count; i++) length += coefficients_compare(&all.items[i], c);
        count += at == count;
        if (length < lengths[at]) continue;
        curves[at] = c;
        lengths[at] = length;
    }
    return count;
}

static int by_step(const void *a, const void *b) {
    int64_t first = ((const Coefficient *)a)->step, second = ((const Coefficient *)b)->step;
    return (first > second) - (first < second);
}

static const Coefficient *find_at(Coefficients all, const Coefficient *curve, int64_t step) {
    for (const Coefficient *c = all.items; c < all.items + all.count; c++)
        if (c->step == step && coefficients_compare(c, curve)) return c;
    return NULL;
}

static double loss_at(const RunCheckpoint *checkpoints, const double *losses, size_t count,
                      int64_t step) {
    for (size_t i = 0; i < count; i++)
        if (checkpoints[i].step == step) return losses[i];
    return NAN;
}

static Cell coefficient_cell(Arena *arena, const Coefficient *c) {
    if (!c) return cell_text(NULL);
    if (isnan(c->llc)) return cell_text("diverged");
    return cell_text(arena_format(arena, "%.1f%s", c->llc, c->doubted ? "?" : ""));
}

static void note_settings(const Coefficient *const *curves, size_t count, Findings *out) {
    const Sampling *first = &curves[0]->sampling;
    bool alike = true;
    for (size_t k = 1; k < count; k++)
        alike &= curves[k]->sampling.nbeta == first->nbeta &&
                 curves[k]->sampling.localization == first->localization;
    findings_note(out,
                  "Learning coefficients are from headlight-train llc%s. A ? marks one that "
                  "came with a warning.",
                  alike ? arena_format(out->arena, ", at nbeta %g and localization %g",
                                       first->nbeta, first->localization)
                        : ", with settings that differ from one curve to another, so the curves do "
                          "not compare");
}

bool add_coefficients(const char *folder, const RunCheckpoint *checkpoints, const double *losses,
                      size_t n_checkpoints, bool tasks_differ, Findings *out, Error *err) {
    static const Column COLUMNS[] = {{.name = "step"}, {.name = "loss"}, {0}};
    Arena *arena = out->arena;
    Coefficients all;
    if (!coefficients_read(arena, folder, &all, err) &&
        !do_without("Learning coefficients are", out, err))
        return false;
    Finding *table =
        findings_list(out, "llc", "step tensors class llc llc_error doubted nbeta localization");
    const Coefficient **curves = arena_new(arena, const Coefficient *, all.count);
    size_t *lengths = arena_new(arena, size_t, all.count);
    Coefficient *sorted =
        all.count ? arena_copy(arena, all.items, all.count * sizeof *sorted) : NULL;
    if (!arena_ok(arena, err) || !sorted) return !arena->failed;
    size_t count = choose_curves(all, curves, lengths);
    qsort(sorted, all.count, sizeof *sorted, by_step);
    Finding *shown = findings_table(out, NULL, "The local learning coefficient", COLUMNS);
    for (size_t k = 0; k < count && k < SHOWN_CURVES; k++)
        put_column(shown, "", coefficient_name(arena, curves[k]->tensors, curves[k]->class_name),
                   SHOW_FIXED);
    for (size_t i = 0; i < all.count; i++) {
        int64_t step = sorted[i].step;
        if (i > 0 && step == sorted[i - 1].step) continue;
        put_cells(shown, cell_integer(step),
                  cell_number(loss_at(checkpoints, losses, n_checkpoints, step)));
        for (size_t k = 0; k < count; k++) {
            const Coefficient *c = find_at(all, curves[k], step);
            if (k < SHOWN_CURVES) put_cells(shown, coefficient_cell(arena, c));
            if (c)
                put_row(table, cell_integer(step), cell_text(c->tensors), cell_text(c->class_name),
                        cell_number(c->llc), cell_number(c->error), cell_bool(c->doubted),
                        cell_number(c->sampling.nbeta), cell_number(c->sampling.localization));
        }
        end_row(shown);
    }
    note_settings(curves, count, out);
    if (tasks_differ)
        findings_note(out, "Each is on the task of its own step, and so is the loss beside it, "
                           "which is from the run's metrics.");
    if (count > SHOWN_CURVES) findings_note(out, "The table llc has all %zu curves.", count);
    return true;
}
