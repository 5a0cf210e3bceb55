#include "analyze/command/options.h"

#include <math.h>

#include "analyze/circuit/copying.h"
#include "analyze/measure/head_scores.h"

static const char *const LABELS[N_HEAD_SCORES] = {"previous", "induction", "duplicate",
                                                  "self",     "first",     "uniform"};

static void report_table(const Model *model, const HeadScores *scores, const double *copying,
                         Findings *out) {
    Finding *table =
        findings_table(out, "heads", "Where each head looks, and whether it copies", NULL);
    put_column(table, "name", "head", SHOW_FIXED);
    put_column(table, "role", NULL, SHOW_FIXED);
    for (int r = 0; r < N_HEAD_SCORES; r++) {
        put_column(table, ROLE_NAMES[r], LABELS[r], SHOW_SHORT);
        put_column(table, arena_format(out->arena, "%s_error", ROLE_NAMES[r]), NULL, SHOW_HIDDEN);
    }
    put_column(table, "entropy", NULL, SHOW_SHORT);
    put_column(table, "entropy_error", NULL, SHOW_HIDDEN);
    put_column(table, "lag", NULL, SHOW_HIDDEN);
    put_column(table, "lag_attention", NULL, SHOW_HIDDEN);
    put_column(table, "copying_score", "copying", SHOW_SHORT);
    for (int h = 0; h < model->total_heads; h++) {
        put_cells(table, cell_text(model->heads[h].name), cell_text(ROLE_NAMES[scores[h].role]));
        for (int r = 0; r < N_HEAD_SCORES; r++)
            put_cells(table, cell_number(scores[h].score[r]), cell_number(scores[h].error[r]));
        put_row(table, cell_number(scores[h].entropy), cell_number(scores[h].entropy_error),
                cell_count(!isnan(scores[h].lag_attention), scores[h].lag),
                cell_number(scores[h].lag_attention), cell_number(copying[h]));
    }
}

static void report_notes(const Model *model, const HeadScores *scores, Findings *out) {
    double largest_error = NAN;
    for (int h = 0; h < model->total_heads; h++)
        for (int r = 0; r < N_HEAD_SCORES; r++)
            largest_error = fmax(largest_error, scores[h].error[r]);
    const double *chance = scores->chance;
    if (!isnan(chance[ROLE_INDUCTION]))
        findings_note(out,
                      "Uniform attention would score %.2f on previous, self and first, and %.2f on "
                      "induction and duplicate.",
                      chance[ROLE_SELF], chance[ROLE_INDUCTION]);
    if (!isnan(largest_error))
        findings_note(out, "The scores' standard errors are at most %.3f; --json has each.",
                      largest_error);
    if (scores->shuffled)
        findings_note(out,
                      "Tokens repeat at fixed places in this data, so induction and duplicate were "
                      "measured on its rows with their tokens shuffled.");
    for (int h = 0; h < model->total_heads; h++)
        if (head_has_fixed_lag(&scores[h]))
            findings_say(
                out,
                "%s looks %d positions back (%.2f of its attention, from positions that far in).",
                model->heads[h].name, scores[h].lag, scores[h].lag_attention);
}

static void report_chance(const HeadScores *scores, Findings *out) {
    Finding *table = findings_table(out, "chance", NULL, NULL);
    for (int r = 0; r < ROLE_UNIFORM; r++) put_column(table, ROLE_NAMES[r], NULL, SHOW_SHORT);
    for (int r = 0; r < ROLE_UNIFORM; r++) put_cells(table, cell_number(scores->chance[r]));
    end_row(table);
}

static void save_scores(const Model *model, const HeadScores *scores, Findings *out) {
    size_t shape[] = {(size_t)model->spec.n_layers, (size_t)model->spec.n_heads};
    for (int r = 0; r < N_HEAD_SCORES; r++) {
        double *values = findings_tensor(out, ROLE_NAMES[r], 2, shape)->values;
        for (int h = 0; values && h < model->total_heads; h++) values[h] = scores[h].score[r];
    }
}

static bool analyse(Arena *arena, const Subject *subject, const void *options, Findings *out,
                    Error *err) {
    (void)options;
    const Model *model = &subject->model;
    HeadScores *scores = arena_new(arena, HeadScores, (size_t)model->total_heads);
    double *copying = arena_new(arena, double, (size_t)model->total_heads);
    if (!arena_ok(arena, err) || !head_scores_measure(subject, scores, err) ||
        !copying_scores(model, copying, err))
        return false;
    report_table(model, scores, copying, out);
    if (model->total_heads > 0) {
        report_chance(scores, out);
        report_notes(model, scores, out);
    }
    if (out->wants_tensors) save_scores(model, scores, out);
    return true;
}

const Command HEADS_COMMAND = {
    .name = "heads",
    .summary = "what kind is each head?",
    .about =
        "Scores where each head looks: at the previous token, after an earlier copy of the "
        "current token (induction), at that copy, at itself, at the first token, or everywhere "
        "alike. A head gets a role only where its score is far above chance. The copying "
        "score comes from the weights, and says what the head moves.",
    .examples = "headlight-analyze heads runs/induction\n"
                "headlight-analyze heads runs/induction --data rows.txt --csv",
    .data = DATA_REQUIRED,
    .analyse = analyse,
};
