#include "analyze/command/options.h"

#include <math.h>

#include "analyze/measure/evaluation.h"

enum { RANGES_SHOWN = 8 };

/* ---- Reporting ---- */

static Finding *add_group_table(Findings *out, const char *name, const char *title,
                                const char *key) {
    Finding *table = findings_table(out, name, title, NULL);
    put_column(table, key, NULL, SHOW_FIXED);
    put_column(table, "count", NULL, SHOW_FIXED);
    put_column(table, "loss", NULL, SHOW_FIXED);
    put_column(table, "loss_error", NULL, SHOW_ERROR);
    put_column(table, "accuracy", NULL, SHOW_PERCENT);
    put_column(table, "optimal_loss", "optimal", SHOW_FIXED);
    put_column(table, "excess_loss", "excess", SHOW_BAR);
    put_column(table, "excess_loss_error", NULL, SHOW_ERROR);
    return table;
}

static void put_group(Finding *table, const Performance *group) {
    put_row(table, cell_integer((int64_t)group->loss.count), cell_number(tally_mean(&group->loss)),
            cell_number(tally_error(&group->loss)), cell_number(tally_mean(&group->correct)),
            cell_number(tally_mean(&group->optimal)), cell_number(tally_mean(&group->excess)),
            cell_number(tally_error(&group->excess)));
}

static void report_named(Findings *out, const char *name, const char *title, const char *key,
                         StringList names, const Performance *groups) {
    Finding *table = add_group_table(out, name, names.count > 0 ? title : NULL, key);
    for (size_t i = 0; i < names.count; i++) {
        put_cells(table, cell_text(names.items[i]));
        put_group(table, &groups[i]);
    }
}

/* Positions of one row are not independent, so a pooled range has no standard error. */
static void pool_into(Tally *to, const Tally *from) {
    to->count += from->count;
    to->sum += from->sum;
}

/* The table has every scored position; the text pools them into a few ranges. */
static void report_positions(Findings *out, const Performance *at, int first, int last) {
    int width = (last - first) / RANGES_SHOWN + 1;
    Finding *table = add_group_table(out, "by_position",
                                     width == 1 && last > first ? "By position" : NULL, "position");
    for (int i = first; i <= last; i++) {
        if (at[i].loss.count == 0) continue;
        put_cells(table, cell_integer(i));
        put_group(table, &at[i]);
    }
    if (width == 1) return;
    table = add_group_table(out, NULL, "By position", "positions");
    for (int start = first; start <= last; start += width) {
        int end = start + width - 1 < last ? start + width - 1 : last;
        Performance range = {0};
        for (int i = start; i <= end; i++) {
            pool_into(&range.loss, &at[i].loss);
            pool_into(&range.correct, &at[i].correct);
            pool_into(&range.optimal, &at[i].optimal);
            pool_into(&range.excess, &at[i].excess);
        }
        if (range.loss.count == 0) continue;
        put_cells(table,
                  cell_text(arena_format(out->arena, end > start ? "%d-%d" : "%d", start, end)));
        put_group(table, &range);
    }
}

/* Olsson et al. compare token 500 of 512 with token 50: the end, and a tenth of the way there. */
static void report_in_context_learning(Findings *out, const Performance *at, int first, int last) {
    int early = first + (last - first) / 10;
    while (at[early].loss.count == 0) early++;
    bool defined = early < last;
    const Tally *a = &at[early].loss, *b = &at[last].loss;
    findings_number(out, "in_context_learning_score", defined ? "in-context learning" : NULL,
                    defined ? tally_mean(b) - tally_mean(a) : NAN, SHOW_SIGNED);
    findings_number(out, "in_context_learning_score_error", NULL,
                    defined ? hypot(tally_error(a), tally_error(b)) : NAN, SHOW_ERROR);
    findings_integer(out, "early_position", NULL, early);
    findings_integer(out, "late_position", NULL, last);
    if (defined)
        findings_note(out, "That is the loss at position %d less the loss at position %d.", last,
                      early);
}

static void report_whole(Findings *out, const Performance *all) {
    bool known = isfinite(all->optimal.sum);
    findings_number(out, "loss", "loss", tally_mean(&all->loss), SHOW_FIXED);
    findings_number(out, "loss_error", NULL, tally_error(&all->loss), SHOW_ERROR);
    findings_number(out, "optimal_loss", known ? "optimal loss" : NULL, tally_mean(&all->optimal),
                    SHOW_FIXED);
    findings_number(out, "excess_loss", known ? "excess loss" : NULL, tally_mean(&all->excess),
                    SHOW_FIXED);
    findings_number(out, "excess_loss_error", NULL, tally_error(&all->excess), SHOW_ERROR);
    findings_number(out, "accuracy", "accuracy", tally_mean(&all->correct), SHOW_PERCENT);
    findings_integer(out, "scored_positions", "scored positions", (int64_t)all->loss.count);
}

static void report_lens(Findings *out, const Performance *at_depth, int n_layers) {
    Finding *table =
        add_group_table(out, "logit_lens",
                        n_layers ? "Logit lens: predicting after so many layers" : NULL, "layers");
    for (int depth = 0; depth <= n_layers; depth++) {
        put_cells(table, cell_integer(depth));
        put_group(table, &at_depth[depth]);
    }
}

static void report(const Subject *subject, const Evaluation *found, Findings *out) {
    const Performance *at = found->by_position;
    int first = 0, last = subject->data.max_length - 1;
    while (at[first].loss.count == 0) first++;
    while (at[last].loss.count == 0) last--;
    report_in_context_learning(out, at, first, last);
    report_positions(out, at, first, last);
    report_named(out, "by_class", "By class", "class", found->classes, found->by_class);
    report_named(out, "references", "The task's reference predictors", "predictor",
                 found->references, found->by_reference);
    report_lens(out, found->by_depth, subject->model.spec.n_layers);
    worst_report(&found->worst, out);
}

/* ---- The command ---- */

static bool analyse(Arena *arena, const Subject *subject, const void *chosen, Findings *out,
                    Error *err) {
    const EvalOptions *options = chosen;
    if (options->hooks && !out->wants_tensors)
        return bad_input(err, "--hooks chooses what --save writes; pass that too");
    Hooks hooks = {0};
    Evaluation found;
    if ((out->wants_tensors && !hooks_create(arena, subject, options->hooks, out, &hooks, err)) ||
        !evaluation_measure(arena, subject, &hooks, options->worst, &found, err))
        return false;
    report_whole(out, found.whole);
    if (subject->data.unscored && out->wants_tensors) return true; /* saving needs no targets */
    if (!check_loss(&found.whole->loss, err)) return false;
    report(subject, &found, out);
    return true;
}

const EvalOptions EVAL_DEFAULTS = {.worst = 5};

static const Flag FLAGS[] = {
    {"--worst", "N", FLAG_INT, offsetof(EvalOptions, worst), .least = 0, .most = 10000,
     .help = "how many of the worst predictions to list (5)"},
    {"--hooks", "WORDS", FLAG_TEXT, offsetof(EvalOptions, hooks),
     .help = "save only the activations whose names hold one of these, as in logits,hook_pattern"},
    {0},
};

const Command EVAL_COMMAND = {
    .name = "eval",
    .summary = "how good is it, and where does it fail?",
    .about = "Measures loss (in nats) and accuracy: overall, by position, by class and after each "
             "layer, beside the optimal loss where the data knows it. --save writes the logits and "
             "every activation under TransformerLens's hook names.",
    .examples =
        "headlight-analyze eval runs/induction\n"
        "headlight-analyze eval runs/induction --class seen --csv\n"
        "headlight-analyze eval runs/induction --data rows.txt --save activations.safetensors",
    .flags = FLAGS,
    .options_size = sizeof(EvalOptions),
    .defaults = &EVAL_DEFAULTS,
    .data = DATA_REQUIRED,
    .save_less = "save less with --rows or --hooks",
    .analyse = analyse,
};
