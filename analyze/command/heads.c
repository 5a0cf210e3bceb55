#include "analyze/command/options.h"

#include <math.h>

#include "analyze/circuit/copying.h"
#include "analyze/data/repeated.h"
#include "analyze/measure/evaluation.h"
#include "analyze/measure/head_scores.h"
#include "analyze/measure/repeats.h"

static const char *const LABELS[N_HEAD_SCORES] = {"previous", "induction", "duplicate",
                                                  "self",     "first",     "uniform"};

enum { MOST_OPEN_TOLD = 4 };

static bool is_open(const HeadScores *scores) {
    return scores->candidate != ROLE_NONE && scores->evidence.evidence == EVIDENCE_TOO_LITTLE;
}

static const char *role_shown(Arena *arena, const HeadScores *scores) {
    return is_open(scores) ? arena_format(arena, "%s?", ROLE_NAMES[scores->candidate])
                           : ROLE_NAMES[scores->role];
}

/* The loss is a side check, so with a large vocabulary it gets no more work than the heads do. */
static int64_t rows_for_loss(const Subject *subject) {
    enum { LEAST_ROWS = 2 };
    static const double ALWAYS_ALLOWED = 4e9; /* multiply-adds */
    const Data *data = &subject->data;
    double layers = layers_cost(&subject->model.spec, data->max_length);
    double logits = pass_cost(&subject->model.spec, data->max_length) - layers;
    double affordable = fmax(layers * (double)data->n_rows, ALWAYS_ALLOWED) / logits;
    return (int64_t)fmin((double)data->n_rows, fmax(affordable, LEAST_ROWS));
}

/* What heads do on data that does not suit the model says little about them. */
static void report_loss(const Subject *subject, Tally loss, int64_t n_rows, Findings *out) {
    double even = even_guess_loss(&subject->model);
    findings_number(out, "loss", loss.count > 0 ? "loss" : NULL, tally_mean(&loss), SHOW_FIXED);
    findings_number(out, "loss_error", NULL, tally_error(&loss), SHOW_ERROR);
    findings_integer(out, "loss_rows", n_rows < subject->data.n_rows ? "on the first rows" : NULL,
                     n_rows);
    findings_number(out, "even_guess_loss", loss.count > 0 ? "an even guess" : NULL, even,
                    SHOW_FIXED);
    if (!subject->data.is_repeated &&
        is_yes(judge_above(tally_estimate(&loss), even + NOTABLE_LOSS)))
        findings_warn(out,
                      "On this data the model does worse than an even guess (%.2f against %.2f). "
                      "If it is trained, the data or the scored --positions do not suit it.",
                      tally_mean(&loss), even);
}

/* Only the second pass can be predicted, and only by copying from the first. */
static bool report_passes(Arena *arena, const Subject *subject, Findings *out, Error *err) {
    Evaluation found;
    if (!evaluation_measure(arena, subject, &(Hooks){0}, 0, &found, err)) return false;
    const Tally *first = &found.by_class[CLASS_FIRST_PASS].loss;
    const Tally *again = &found.by_class[CLASS_REPEATED].loss;
    findings_number(out, "first_pass_loss", first->count > 0 ? "on the first pass" : NULL,
                    tally_mean(first), SHOW_FIXED);
    findings_number(out, "first_pass_loss_error", NULL, tally_error(first), SHOW_ERROR);
    findings_number(out, "repeated_loss", again->count > 0 ? "on the second" : NULL,
                    tally_mean(again), SHOW_FIXED);
    findings_number(out, "repeated_loss_error", NULL, tally_error(again), SHOW_ERROR);
    return true;
}

static void report_table(const Model *model, const HeadScores *scores, const double *copying,
                         bool one_input, Findings *out) {
    Finding *table =
        findings_table(out, "heads", "Where each head looks, and whether it copies", NULL);
    put_column(table, "name", "head", SHOW_FIXED);
    put_column(table, "role", NULL, SHOW_HIDDEN);
    put_column(table, "_role", "role", SHOW_FIXED);
    for (int r = 0; r < N_HEAD_SCORES; r++) {
        put_column(table, ROLE_NAMES[r], LABELS[r], SHOW_SHORT);
        put_column(table, arena_format(out->arena, "%s_error", ROLE_NAMES[r]), NULL, SHOW_HIDDEN);
    }
    put_column(table, "entropy", NULL, SHOW_SHORT);
    put_column(table, "entropy_error", NULL, SHOW_HIDDEN);
    put_column(table, "lag", NULL, SHOW_HIDDEN);
    put_column(table, "lag_attention", NULL, SHOW_HIDDEN);
    put_column(table, "copying_score", "copying", SHOW_SHORT);
    put_column(table, "candidate_role", NULL, SHOW_HIDDEN);
    put_column(table, "role_threshold", NULL, SHOW_HIDDEN);
    put_column(table, "role_evidence", NULL, SHOW_HIDDEN);
    put_column(table, "rows_needed", NULL, SHOW_HIDDEN);
    for (int h = 0; h < model->total_heads; h++) {
        Judgement evidence = one_input ? (Judgement){EVIDENCE_TOO_LITTLE, 0} : scores[h].evidence;
        put_cells(table, cell_text(model->heads[h].name), cell_text(ROLE_NAMES[scores[h].role]),
                  cell_text(role_shown(out->arena, &scores[h])));
        for (int r = 0; r < N_HEAD_SCORES; r++)
            put_cells(table, cell_number(scores[h].score[r]), cell_number(scores[h].error[r]));
        put_row(table, cell_number(scores[h].entropy), cell_number(scores[h].entropy_error),
                cell_count(!isnan(scores[h].lag_attention), scores[h].lag),
                cell_number(scores[h].lag_attention), cell_number(copying[h]),
                cell_text(ROLE_NAMES[scores[h].candidate]), cell_number(scores[h].bar),
                cell_text(EVIDENCE_NAMES[evidence.evidence]),
                cell_count(evidence.rows_needed > 0, evidence.rows_needed));
    }
}

static void report_notes(const Model *model, const HeadScores *scores, Findings *out) {
    double largest_error = NAN;
    for (int h = 0; h < model->total_heads; h++)
        for (int r = 0; r < N_HEAD_SCORES; r++)
            largest_error = fmax(largest_error, scores[h].error[r]);
    const double *chance = scores->chance;
    if (!isnan(chance[ROLE_INDUCTION]) && !model_is_causal(model))
        findings_note(
            out,
            "Under the first layer's mask, uniform attention would score %.2f on previous, "
            "%.2f on induction, %.2f on duplicate, %.2f on self and %.2f on first.",
            chance[ROLE_PREVIOUS_TOKEN], chance[ROLE_INDUCTION], chance[ROLE_DUPLICATE_TOKEN],
            chance[ROLE_SELF], chance[ROLE_FIRST_TOKEN]);
    else if (!isnan(chance[ROLE_INDUCTION]))
        findings_note(out,
                      "Uniform attention would score %.2f on previous, self and first, and %.2f on "
                      "induction and duplicate.",
                      chance[ROLE_SELF], chance[ROLE_INDUCTION]);
    if (!isnan(largest_error))
        findings_note(out, "The scores' standard errors are at most %.3f; --json has each.",
                      largest_error);
}

static bool note_shuffling(Arena *arena, const Data *data, Findings *out, Error *err) {
    Judgement fixed;
    if (!judge_fixed_repeats(arena, data, &fixed, err)) return false;
    findings_note(out,
                  "%s, so induction and duplicate were measured on its rows with their tokens "
                  "shuffled.",
                  is_yes(fixed) ? "Tokens repeat at fixed places in this data"
                                : "A head could score well on this data without matching tokens");
    return true;
}

static const char *against_bar(Arena *arena, const char *name, const HeadScores *scores) {
    bool as_in_table = scores->candidate_score == scores->score[scores->candidate];
    return arena_format(arena, "%s scores %.3f on %s%s, where that role takes %.3f", name,
                        scores->candidate_score, LABELS[scores->candidate],
                        as_in_table ? "" : " with the tokens shuffled", scores->bar);
}

/* Of the heads that clearly have no role, the one that comes nearest. */
static void note_nearest_miss(const Model *model, const HeadScores *scores, Findings *out) {
    int nearest = -1;
    for (int h = 0; h < model->total_heads; h++)
        if (scores[h].evidence.evidence == EVIDENCE_NO &&
            (nearest < 0 || scores[h].bar - scores[h].candidate_score <
                                scores[nearest].bar - scores[nearest].candidate_score))
            nearest = h;
    if (nearest < 0) return;
    findings_note(out, "Of the heads that clearly have no role, the nearest: %s.",
                  against_bar(out->arena, model->heads[nearest].name, &scores[nearest]));
}

static void tell_open_roles(const Model *model, const HeadScores *scores, Findings *out) {
    int n_open = 0;
    for (int h = 0; h < model->total_heads; h++) n_open += is_open(&scores[h]);
    if (n_open > MOST_OPEN_TOLD)
        findings_say(out,
                     "There is too little evidence for the %d roles marked ?; --json has the "
                     "rows that would settle each.",
                     n_open);
    for (int h = 0; n_open <= MOST_OPEN_TOLD && h < model->total_heads; h++)
        if (is_open(&scores[h]))
            findings_say(out, "%s: %s.", against_bar(out->arena, model->heads[h].name, &scores[h]),
                         too_little_evidence(scores[h].evidence).text);
}

static void tell_lag(const char *name, const HeadScores *scores, Findings *out) {
    if (head_has_fixed_lag(scores))
        findings_say(
            out, "%s looks %d positions back (%.2f of its attention, from positions that far in).",
            name, scores->lag, scores->lag_attention);
    else if (scores->role == ROLE_NONE && scores->lag > 1 && scores->lag_attention > LOOKS_BACK)
        findings_say(out, "%s may look %d positions back (%.2f of its attention): %s.", name,
                     scores->lag, scores->lag_attention,
                     too_little_evidence(scores->looks_back).text);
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
    bool one_input = subject->data.n_rows == 1;
    int64_t loss_rows = rows_for_loss(subject);
    Tally loss;
    if (!arena_ok(arena, err) || !head_scores_with_loss(subject, loss_rows, scores, &loss, err) ||
        !copying_scores(model, subject->pool, copying, err))
        return false;
    report_loss(subject, loss, loss_rows, out);
    if (subject->data.is_repeated && !report_passes(arena, subject, out, err)) return false;
    report_table(model, scores, copying, one_input, out);
    if (model->total_heads > 0) {
        report_chance(scores, out);
        report_notes(model, scores, out);
        if (scores->shuffled && !note_shuffling(arena, &subject->data, out, err)) return false;
        note_nearest_miss(model, scores, out);
        note_copied_tokens(arena, model, out);
        if (scores->candidate == ROLE_NONE)
            findings_say(out, "No head was scored: that takes a position after the first.");
        else if (one_input)
            findings_say(out, "These roles describe one input, which is too little evidence of "
                              "what the heads do on others.");
        tell_open_roles(model, scores, out);
        for (int h = 0; h < model->total_heads; h++)
            tell_lag(model->heads[h].name, &scores[h], out);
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
        "score comes from the weights, and says what the head moves. The loss shows whether the "
        "data suits the model.",
    .examples = "headlight-analyze heads runs/induction\n"
                "headlight-analyze heads runs/induction --repeated\n"
                "headlight-analyze heads runs/induction --data rows.txt --csv",
    .data = DATA_REQUIRED,
    .analyse = analyse,
};
