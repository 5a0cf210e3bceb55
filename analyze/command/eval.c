#include "analyze/command/eval.h"

#include <math.h>
#include <string.h>

#include "analyze/measure/hooks.h"
#include "analyze/measure/worst.h"

enum { RANGES_SHOWN = 8 };

/* Sums over some of a row's scored positions. */
typedef struct {
    double count, loss, correct, optimal;
} Part;

/* The same over all rows. */
typedef struct {
    Tally loss, correct, optimal, excess;
} Group;

/* Where each kind of group starts in the sums. The whole of the data is group 0. */
typedef struct {
    size_t positions, classes, references, depths, end;
} Groups;

typedef struct {
    Part *parts;                     /* [groups.end] */
    double *scale, *normed, *logits; /* for the logit lens */
} Scratch;

typedef struct {
    const Subject *subject;
    Groups groups;
    Scratch *scratch; /* one per thread */
    Hooks hooks;
    Worst worst;
} Job;

static StringList task_list(const Data *data, bool classes) {
    if (!data->task) return (StringList){0};
    return classes ? data->task->classes : data->task->references;
}

/* ---- Measuring ---- */

static void add_part(Part *to, Part part) {
    *to = (Part){to->count + part.count, to->loss + part.loss, to->correct + part.correct,
                 to->optimal + part.optimal};
}

static void score_position(const Job *job, const Visit *visit, size_t i, Part *parts) {
    const Sequence *row = &visit->row->sequence;
    int n_outputs = job->subject->model.spec.d_vocab_out, target = row->targets[i];
    const double *logits = visit->cache->logits + i * (size_t)n_outputs;
    Part part = {1, cross_entropy(logits, n_outputs, target), arg_max(logits, n_outputs) == target,
                 NAN};
    if (row->true_probs)
        part.optimal =
            -log(row->true_probs[i * (size_t)job->subject->data.d_vocab_out + (size_t)target]);
    add_part(&parts[0], part);
    add_part(&parts[job->groups.positions + i], part);
    if (row->classes) add_part(&parts[job->groups.classes + row->classes[i]], part);
    size_t n_references = job->groups.depths - job->groups.references;
    for (size_t r = 0; r < n_references; r++)
        add_part(&parts[job->groups.references + r],
                 (Part){1, -log(row->references[i * n_references + r]), NAN, part.optimal});
    worst_offer(&job->worst, visit, (int)i, part.loss);
}

/* The logit lens: the stream at that depth, through the final norm with a scale of its own. */
static Part look_through_lens(const Model *model, const Visit *visit, int depth, Scratch *scratch) {
    int length = visit->cache->length, n_outputs = model->spec.d_vocab_out;
    const double *x = visit->cache->resids[depth].x;
    norm_scale(model, x, length, scratch->scale);
    norm_linear(model, &model->ln_final, x, scratch->scale, length, scratch->normed);
    add_bias(scratch->normed, model->ln_final.b, length, model->spec.d_model);
    unembed(model, scratch->normed, length, scratch->logits);
    return (Part){scratch->parts[0].count, row_loss(visit->row, scratch->logits, n_outputs),
                  row_correct(visit->row, scratch->logits, n_outputs), scratch->parts[0].optimal};
}

static void score_row(void *context, const Visit *visit) {
    const Job *job = context;
    const Model *model = &job->subject->model;
    Scratch *scratch = &job->scratch[visit->thread];
    Part *parts = memset(scratch->parts, 0, job->groups.end * sizeof *parts);
    hooks_fill(&job->hooks, visit);
    for (int i = 0; i < visit->cache->length; i++)
        if (visit->row->sequence.targets[i] != UNSCORED)
            score_position(job, visit, (size_t)i, parts);
    for (int depth = 0; depth < model->spec.n_layers; depth++)
        parts[job->groups.depths + (size_t)depth] = look_through_lens(model, visit, depth, scratch);
    parts[job->groups.end - 1] = parts[0];

    Group *groups = visit->sums;
    for (size_t g = 0; g < job->groups.end; g++) {
        tally_add(&groups[g].loss, parts[g].loss, parts[g].count);
        tally_add(&groups[g].correct, parts[g].correct, parts[g].count);
        tally_add(&groups[g].optimal, parts[g].optimal, parts[g].count);
        tally_add(&groups[g].excess, parts[g].loss - parts[g].optimal, parts[g].count);
    }
}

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

static void put_group(Finding *table, const Group *group) {
    put_integer(table, (int64_t)group->loss.count);
    put_number(table, tally_mean(&group->loss));
    put_number(table, tally_error(&group->loss));
    put_number(table, tally_mean(&group->correct));
    put_number(table, tally_mean(&group->optimal));
    put_number(table, tally_mean(&group->excess));
    put_number(table, tally_error(&group->excess));
}

static void report_named(Findings *out, const char *name, const char *title, const char *key,
                         StringList names, const Group *groups) {
    Finding *table = add_group_table(out, name, names.count > 0 ? title : NULL, key);
    for (size_t i = 0; i < names.count; i++) {
        put_text(table, names.items[i]);
        put_group(table, &groups[i]);
    }
}

/* Positions of one row are not independent, so a pooled range has no standard error. */
static void pool_into(Tally *to, const Tally *from) {
    to->count += from->count;
    to->sum += from->sum;
}

/* The table has every scored position; the text pools them into a few ranges. */
static void report_positions(Findings *out, const Group *at, int first, int last) {
    int width = (last - first) / RANGES_SHOWN + 1;
    Finding *table = add_group_table(out, "by_position",
                                     width == 1 && last > first ? "By position" : NULL, "position");
    for (int i = first; i <= last; i++) {
        if (at[i].loss.count == 0) continue;
        put_integer(table, i);
        put_group(table, &at[i]);
    }
    if (width == 1) return;
    table = add_group_table(out, NULL, "By position", "positions");
    for (int start = first; start <= last; start += width) {
        int end = start + width - 1 < last ? start + width - 1 : last;
        Group range = {0};
        for (int i = start; i <= end; i++) {
            pool_into(&range.loss, &at[i].loss);
            pool_into(&range.correct, &at[i].correct);
            pool_into(&range.optimal, &at[i].optimal);
            pool_into(&range.excess, &at[i].excess);
        }
        if (range.loss.count == 0) continue;
        put_text(table, arena_format(out->arena, end > start ? "%d-%d" : "%d", start, end));
        put_group(table, &range);
    }
}

/* Olsson et al. compare token 500 of 512 with token 50: the end, and a tenth of the way there. */
static void report_in_context_learning(Findings *out, const Group *at, int first, int last) {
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

static void report_whole(Findings *out, const Group *all) {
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

static void report_lens(Findings *out, const Group *at_depth, int n_layers) {
    Finding *table =
        add_group_table(out, "logit_lens",
                        n_layers ? "Logit lens: predicting after so many layers" : NULL, "layers");
    for (int depth = 0; depth <= n_layers; depth++) {
        put_integer(table, depth);
        put_group(table, &at_depth[depth]);
    }
}

static void report(const Job *job, const Group *groups, Findings *out) {
    const Data *data = &job->subject->data;
    const Group *at = groups + job->groups.positions;
    int first = 0, last = data->max_length - 1;
    while (at[first].loss.count == 0) first++;
    while (at[last].loss.count == 0) last--;
    report_whole(out, groups);
    report_in_context_learning(out, at, first, last);
    report_positions(out, at, first, last);
    report_named(out, "by_class", "By class", "class", task_list(data, true),
                 groups + job->groups.classes);
    report_named(out, "references", "The task's reference predictors", "predictor",
                 task_list(data, false), groups + job->groups.references);
    report_lens(out, groups + job->groups.depths, job->subject->model.spec.n_layers);
    worst_report(&job->worst, out);
}

/* ---- The command ---- */

static Job new_job(Arena *arena, const Subject *subject, int n_worst) {
    const ModelSpec *spec = &subject->model.spec;
    size_t length = (size_t)subject->data.max_length, threads = (size_t)pool_threads(subject->pool);
    Groups groups = {.positions = 1, .classes = 1 + length};
    groups.references = groups.classes + task_list(&subject->data, true).count;
    groups.depths = groups.references + task_list(&subject->data, false).count;
    groups.end = groups.depths + (size_t)spec->n_layers + 1;
    Scratch *scratch = arena_new(arena, Scratch, threads);
    for (size_t t = 0; scratch && t < threads; t++)
        scratch[t] = (Scratch){arena_new(arena, Part, groups.end), arena_new(arena, double, length),
                               arena_new(arena, double, length *(size_t)spec->d_model),
                               arena_new(arena, double, length *(size_t)spec->d_vocab_out)};
    return (Job){subject, groups, scratch, .worst = worst_new(arena, subject, n_worst)};
}

static bool evaluate(Arena *arena, const Subject *subject, const EvalOptions *options,
                     Findings *out, Error *err) {
    if (options->hooks && !out->wants_tensors)
        return bad_input(err, "--hooks chooses what --save writes; pass that too");
    /* Activations can be saved without targets. */
    bool only_saves = subject->data.unscored && out->wants_tensors;
    if (!threads_fit(subject, 2 * cache_bytes(&subject->model, subject->data.max_length), err))
        return false;
    Job job = new_job(arena, subject, options->worst);
    Group *groups = arena_new(arena, Group, job.groups.end);
    RowLoop loop = {.visit = score_row,
                    .context = &job,
                    .sums = groups,
                    .sums_size = job.groups.end * sizeof *groups,
                    .described = true};
    if (!arena_ok(arena, err) ||
        (out->wants_tensors &&
         !hooks_create(arena, subject, options->hooks, out, &job.hooks, err)) ||
        !for_each_row(subject, &subject->data, &loop, err) ||
        (!only_saves && !check_loss(&groups->loss, err)))
        return false;
    if (only_saves)
        report_whole(out, groups);
    else
        report(&job, groups, out);
    return findings_ok(out, err);
}

bool analyse_eval(const Subject *subject, const EvalOptions *options, Findings *out, Error *err) {
    Arena scratch = {0};
    bool ok = evaluate(&scratch, subject, options, out, err);
    arena_free(&scratch);
    return ok;
}

static bool analyse(const Subject *subject, const void *options, Findings *out, Error *err) {
    return analyse_eval(subject, options, out, err);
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
    .analyse = analyse,
};
