/* What `sweep` says. Its claims are the words and figures in its tables, so those of the text and
 * of the JSON are first put as sentences. */
#include <math.h>
#include <string.h>

#include "common/run/folder.h"
#include "tests/zoo/claims.h"

static const char *folder_of(const Hearing *hearing, const char *run) {
    return zoo_format("%s/%s", string_in(hearing->json, "sweep"), run);
}

static double learnt_by(const Hearing *hearing, const char *run) {
    return share_learnt(folder_of(hearing, run), hearing->model->spec.d_vocab_out);
}

/* The sweeps of the zoo ask only when eval_loss goes below a value. */
static double value_asked(const Hearing *hearing) {
    const char *asked = strstr(hearing->command, "eval_loss<");
    return asked ? strtod(asked + strlen("eval_loss<"), NULL) : NAN;
}

/* ---- A run ---- */

static Curve loss_of(const Claim *claim) {
    return curve_in(folder_of(claim->hearing, claim->texts[0]), "eval_loss");
}

static void check_final_loss(Claim *claim) {
    expect_figure(claim, 0, curve_at(loss_of(claim), INFINITY), 0);
}

static void check_run_transition(Claim *claim) {
    Curve loss = loss_of(claim);
    if (says(claim, "no transition")) {
        double start = plain_drop(loss, 2 * LEAST_DROP * curve_highest(loss, 1, INFINITY));
        expect(claim, isnan(start), "it leaves a plateau at step %.0f", start);
        return;
    }
    double near = loss.steps[1], onset = claim->figures[0].value, width = claim->figures[1].value;
    double level = curve_highest(loss, onset - near, onset + near);
    double fall = level - curve_lowest(loss, onset, onset + width + near);
    double before = curve_lowest(loss, 0, onset - width + near) - curve_lowest(loss, 0, onset);
    expect(claim, fall > LEAST_DROP / 2 * level && !(before > fall / 2),
           "it falls by %.3g there, and by %.3g just before", fall, before);
}

static void check_run_crossing(Claim *claim) {
    Curve loss = loss_of(claim);
    double untrained = fmin(loss.values[0], log(claim->hearing->model->spec.d_vocab_out));
    double whole =
        (untrained - curve_at(loss, INFINITY)) / learnt_by(claim->hearing, claim->texts[0]);
    double value =
        says(claim, "learnt") ? untrained - LEARNT_SHARE * whole : value_asked(claim->hearing);
    if (says(claim, "never"))
        expect(claim, curve_at(loss, INFINITY) >= value, "it ends below %.3f", value);
    else
        expect_crossing(claim, loss, -1, value, claim->figures->value, LAPSE_SHARE);
}

static void check_best_head(Claim *claim) {
    Subject *subject = zoo_new(Subject, 1);
    Request request = {folder_of(claim->hearing, claim->texts[0]),
                       .rows = (int)claim->hearing->subject->data.n_rows};
    assert_ok(subject_open(&zoo_arena, &request, DATA_REQUIRED, subject, &test_error));
    const Witness *w = witness_new(&subject->model, &subject->data);
    double best = 0, count = 0;
    for (int h = 0; h < w->model->total_heads; h++) {
        Standing standing = role_standing(w, NULL, h, ROLE_PREVIOUS_TOKEN);
        best = fmax(best, standing.score.mean);
        count += surely_has_role(standing);
    }
    expect_figure(claim, 0, best, 0);
    expect_figure(claim, 0,
                  role_score(w, head_named(w->model, claim->texts[1]), ROLE_PREVIOUS_TOKEN).mean,
                  0);
    expect(claim, claim->figures[1].value <= count, "%.0f heads have it", count);
}

static void judge_crossing(const Hearing *hearing, const Value *run, const char *verdict,
                           const char *step) {
    const char *name = string_in(run, "name");
    if (number_in(run, verdict) == 1)
        judge_sentence(
            hearing, zoo_format("Table: %s %s at step %.3f.", name, verdict, number_in(run, step)));
    if (number_in(run, verdict) == 0)
        judge_sentence(hearing, zoo_format("Table: %s never %s.", name, verdict));
}

static void judge_run(const Hearing *hearing, const Value *run) {
    const char *name = string_in(run, "name");
    if (string_in(run, "problem") || strcmp(string_in(run, "status"), "finished") != 0) return;
    judge_sentence(hearing, zoo_format("Table: %s ends at a loss of %.5f.", name,
                                       number_in(run, "final_loss")));
    if (number_in(run, "transitions") == 0)
        judge_sentence(hearing, zoo_format("Table: %s has no transition.", name));
    if (number_in(run, "transitions") > 0)
        judge_sentence(hearing,
                       zoo_format("Table: %s has a transition from step %.1f, of width %.1f.", name,
                                  number_in(run, "transition_onset"),
                                  number_in(run, "transition_width")));
    judge_crossing(hearing, run, "learnt", "learnt_step");
    judge_crossing(hearing, run, "formed", "formation_step");
    if (string_in(run, "previous_token_head"))
        judge_sentence(
            hearing,
            zoo_format(
                "Table: in %s, %s is best at previous_token (%.4f), and %.0f have that role.", name,
                string_in(run, "previous_token_head"), number_in(run, "previous_token"),
                number_in(run, "previous_token_count")));
}

/* ---- A setting ---- */

/* The names of its finished runs, and then NULL. */
static const char **runs_of(const Claim *claim) {
    const Value *runs = value_get(claim->hearing->json, "runs");
    const char **names = zoo_new(const char *, runs->count + 1), **next = names;
    for (size_t r = 0; r < runs->count; r++)
        if (!strcmp(string_in(runs->items[r], "setting"), claim->texts[0]) &&
            !strcmp(string_in(runs->items[r], "status"), "finished"))
            *next++ = string_in(runs->items[r], "name");
    return names;
}

/* Its median run did not get there, so at most half of them did. */
static void check_never(Claim *claim) {
    int balance = 0;
    for (const char **run = runs_of(claim); *run; run++) {
        double last = curve_at(curve_in(folder_of(claim->hearing, *run), "eval_loss"), INFINITY);
        bool got_there = says(claim, "formed") ? last < value_asked(claim->hearing)
                                               : learnt_by(claim->hearing, *run) > LEARNT_SHARE;
        balance += got_there ? 1 : -1;
    }
    expect(claim, balance <= 0, "most of its runs did");
}

static void check_median(Claim *claim) {
    int count = 0, below = 0, above = 0, outside = 0;
    const Printed *figures = claim->figures;
    for (const char **run = runs_of(claim); *run; run++, count++) {
        double last = curve_at(curve_in(folder_of(claim->hearing, *run), "eval_loss"), INFINITY);
        below += last < figures[0].value - figures[0].slack;
        above += last > figures[0].value + figures[0].slack;
        outside += last < figures[1].value - figures[1].slack ||
                   last > figures[2].value + figures[2].slack;
    }
    expect(claim, 2 * below <= count && 2 * above <= count, "%d runs are below and %d above", below,
           above);
    expect(claim, count >= 6 || outside == 0, "that is not their range");
}

static void judge_setting(const Hearing *hearing, const Value *setting) {
    const char *label = string_in(setting, "setting"), *formed = strstr(hearing->text, "\nWhen ");
    if (!isnan(number_in(setting, "final_loss_median")))
        judge_sentence(hearing, zoo_format("Table: %s has a median loss of %.5f (%.5f to %.5f).",
                                           label, number_in(setting, "final_loss_median"),
                                           number_in(setting, "final_loss_low"),
                                           number_in(setting, "final_loss_high")));
    const char *opening = zoo_format("\n  %s  ", label);
    for (const char *line = hearing->text; (line = strstr(line + 1, opening));)
        if (strstr(zoo_format("%.*s", (int)strcspn(line + 1, "\n"), line + 1), "  never"))
            judge_sentence(hearing, zoo_format("Table: in the median, %s never %s.", label,
                                               formed && line > formed ? "formed" : "learnt"));
}

void judge_sweep_tables(const Hearing *hearing) {
    const Value *runs = value_get(hearing->json, "runs"),
                *settings = value_get(hearing->json, "settings");
    for (size_t r = 0; r < runs->count; r++) judge_run(hearing, runs->items[r]);
    for (size_t s = 0; s < settings->count; s++) judge_setting(hearing, settings->items[s]);
}

/* ---- Notes ---- */

static void check_early_falls(Claim *claim) {
    const Value *runs = value_get(claim->hearing->json, "runs");
    int count = 0;
    for (size_t r = 0; r < runs->count; r++) {
        Curve loss =
            curve_in(folder_of(claim->hearing, string_in(runs->items[r], "name")), "eval_loss");
        if (loss.count < claim->figures[1].value || number_in(runs->items[r], "transitions") > 0)
            continue;
        double low = curve_lowest(loss, 0, loss.steps[(int)claim->figures[1].value - 1]);
        count += loss.values[0] - low > fmax(low - curve_at(loss, INFINITY), 0);
    }
    expect(claim, count >= claim->figures->value, "that is so of %d", count);
}

static bool opens(const Hearing *hearing, const char *run) {
    Request request = {.path = folder_of(hearing, run)};
    return subject_open(&zoo_arena, &request, DATA_REQUIRED, zoo_new(Subject, 1), &test_error);
}

static void check_unread(Claim *claim) {
    expect(claim, !opens(claim->hearing, claim->texts[0]), "it can");
}

static void check_more_unread(Claim *claim) {
    const Value *runs = value_get(claim->hearing->json, "runs");
    double count = 1 - (double)value_get(claim->hearing->json, "warnings")->count;
    for (size_t r = 0; r < runs->count; r++)
        count += !opens(claim->hearing, string_in(runs->items[r], "name"));
    expect_figure(claim, 0, count, 0);
}

Kind SWEEP_KINDS[] = {
    KIND("Table: in the median, * never learnt.", check_never),
    KIND("Table: in the median, * never formed.", check_never),
    KIND("Table: * has a median loss of # (# to #).", check_median),
    KIND("Table: * ends at a loss of #.", check_final_loss),
    KIND("Table: * has no transition.", check_run_transition),
    KIND("Table: * has a transition from step #, of width #.", check_run_transition),
    KIND("Table: * {learnt|formed} at step #.", check_run_crossing),
    KIND("Table: * never {learnt|formed}.", check_run_crossing),
    KIND("Table: in *, * is best at previous_token (#), and # have that role.", check_best_head),
    KIND("In # of the runs with no transition, most of the fall is within the first # evaluations, "
         "*",
         check_early_falls),
    KIND("* could not be read in full: *", check_unread),
    KIND("Nor could # more runs: see the column named problem.", check_more_unread),
    KIND("Medians of the finished runs, *", NULL),
    {0},
};
