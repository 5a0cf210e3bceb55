#include "analyze/history/curve_findings.h"

#include <math.h>
#include <string.h>

static Phrase loss_shown(double loss) {
    return fabs(loss) < 0.1 ? phrase_format("%.3g", loss) : phrase_format("%.3f", loss);
}

static Phrase fall_shown(const Transition *t) {
    return phrase_format("from %s to %s", loss_shown(t->loss_before).text,
                         loss_shown(t->loss_after).text);
}

static void add_rise(const Transitions *found, const char *metric, Findings *out) {
    Finding *table = findings_list(
        out, "rises", "start peak loss_before loss_at_peak loss_after fall_onset fall_end");
    const Rise *rise = &found->rise;
    if (!found->rose) return;
    put_row(table, cell_number(rise->start), cell_number(rise->peak),
            cell_number(rise->loss_before), cell_number(rise->loss_at_peak),
            cell_number(rise->loss_after), cell_number(rise->fall_onset),
            cell_number(rise->fall_end));
    const char *after =
        isnan(rise->fall_onset)
            ? "and does not come even halfway back"
            : arena_format(out->arena, "and then falls to %s, mostly between steps %.0f and %.0f",
                           loss_shown(rise->loss_after).text, rise->fall_onset, rise->fall_end);
    findings_say(out, "%s rises from %s at step %.0f to %s at step %.0f, %s.", metric,
                 loss_shown(rise->loss_before).text, rise->start,
                 loss_shown(rise->loss_at_peak).text, rise->peak, after);
}

/* Only the highest rise is told, which may be another stretch's. */
static void say_transition(const Transition *t, bool broken, const char *metric, Findings *out) {
    Phrase before = t->after_rise ? phrase_format("%s rise", broken ? "a" : "that")
                                  : phrase_format("a plateau of %.0f steps", t->plateau);
    findings_say(
        out, "A phase transition at step %.0f (onset %.0f, width %.0f): after %s, %s falls %s%s.",
        t->midpoint, t->onset, t->end - t->onset, before.text, metric, fall_shown(t).text,
        t->cut_short    ? ", and is still falling when its phase ends"
        : t->unfinished ? ", and is still falling at the last evaluation"
                        : "");
}

static const char *flaw_shown(Arena *arena, const Transition *t, bool broken) {
    switch (t->flaw) {
    case FLAW_NONE: break;
    case FLAW_EARLY:
        return broken ? "it sets in less than its own width into its phase, warm-up aside"
                      : "it sets in less than its own width into the run, warm-up aside";
    case FLAW_GRADUAL:
        return arena_format(
            arena, "it counts as %.2f times as fast as the fall before it, and abrupt is %g",
            floor(100 * t->speed_up) / 100, ABRUPT);
    case FLAW_SMALL: return arena_format(arena, "it is less than %.3g nats", t->least_drop);
    case FLAW_RECOVERY: return "it only undoes the rise, or a part of it";
    case FLAW_NOISY: return "the curve wavers too much around it";
    }
    return "";
}

static void say_none(const Transitions *found, const TransitionRule *rule, Findings *out) {
    const Transition *miss = &found->nearest_miss;
    Phrase least = rule->min_drop > 0 ? phrase_format("%g nats", rule->min_drop)
                                      : phrase_format("%g%%", 100 * LEAST_DROP);
    if (found->lost_in_noise > 0)
        least =
            phrase_format("%.2g nats, the least that its noise lets one see", found->lost_in_noise);
    if (!found->judged)
        findings_say(
            out,
            "There is too little evidence to tell whether there is a phase transition: "
            "that takes %d %s.",
            TRANSITION_MIN_POINTS,
            found->from_checkpoints ? "checkpoints, and data with targets"
            : found->broken
                ? "evaluations in each phase. Train a new run with a smaller train.eval_every"
                : "evaluations. Train a new run with a smaller train.eval_every");
    else if (!transitions_are_settled(found))
        findings_say(out,
                     "There is too little evidence to tell whether there is a phase transition.");
    else
        findings_say(out,
                     "The evaluations show no phase transition: %s has no plateau followed by an "
                     "abrupt drop of at least %s.",
                     rule_metric(rule), least.text);
    if (miss->flaw != FLAW_NONE)
        findings_say(out, "The nearest miss is the fall %s near step %.0f: %s.",
                     fall_shown(miss).text, miss->midpoint,
                     flaw_shown(out->arena, miss, found->broken));
    if (found->coarse_until > 0)
        findings_note(out,
                      "Most of the fall comes by step %.0f, within the first %d evaluations, which "
                      "is too little evidence about those steps. %s would settle it.",
                      found->coarse_until, TRANSITION_MIN_POINTS,
                      found->from_checkpoints ? "More checkpoints among them"
                                              : "A new run with a smaller train.eval_every");
}

void add_transitions(const Transitions *found, const TransitionRule *rule, Findings *out) {
    Finding *table = findings_list(out, "transitions",
                                   "onset midpoint end width plateau loss_before loss_after");
    int told = 0;
    for (; told < found->count && found->items[told].midpoint < found->rise.peak; told++)
        say_transition(&found->items[told], found->broken, rule_metric(rule), out);
    add_rise(found, rule_metric(rule), out);
    for (int i = 0; i < found->count; i++) {
        const Transition *t = &found->items[i];
        put_row(table, cell_number(t->onset), cell_number(t->midpoint), cell_number(t->end),
                cell_number(t->end - t->onset), cell_number(t->plateau),
                cell_number(t->loss_before), cell_number(t->loss_after));
        if (i >= told) say_transition(t, found->broken, rule_metric(rule), out);
    }
    if (found->count == 0) say_none(found, rule, out);
    if (found->broken)
        findings_note(out,
                      "A jump of %s where a phase changes what it measures is not counted as a "
                      "drop or a rise. Nor is the first fall on a new task a transition.",
                      rule_metric(rule));
    const Transition *largest = found->largest;
    findings_number(out, "transition_step", NULL, largest ? largest->midpoint : NAN, SHOW_FIXED);
    findings_number(out, "transition_onset", NULL, largest ? largest->onset : NAN, SHOW_FIXED);
    findings_number(out, "transition_end", NULL, largest ? largest->end : NAN, SHOW_FIXED);
    findings_number(out, "transition_width", NULL, largest ? largest->end - largest->onset : NAN,
                    SHOW_FIXED);
}

void add_formation(const Milestone *milestone, const Formation *formation, Findings *out) {
    findings_number(out, "formation_step", NULL, milestone ? formation->step : NAN, SHOW_FIXED);
    if (!milestone) return;
    bool of_heads =
        is_series_measure(milestone->measure) && strcmp(milestone->measure, "loss") != 0;
    const char *name =
        arena_format(out->arena, "%s%s", of_heads ? "The best head's " : "", milestone->measure);
    Phrase side = phrase_format("%s %g", milestone->above ? "above" : "below", milestone->value);
    const char *lapses = formation->lapsed ? ", but for brief lapses" : "";
    if (formation->formed == EVIDENCE_TOO_LITTLE)
        findings_say(out, "There is too little evidence about %s: this run has no value of it.",
                     milestone->measure);
    else if (formation->formed == EVIDENCE_NO)
        findings_say(out, "%s is %s %s%s. Its %s is %.4g, at step %.0f.", name,
                     formation->lapsed ? "no longer" : "never measured", side.text,
                     formation->lapsed ? " at the end" : "",
                     milestone->above ? "highest" : "lowest", formation->furthest,
                     formation->furthest_step);
    else if (formation->after_step == formation->by_step)
        findings_say(out, "%s is %s from its first measurement, at step %.0f%s.", name, side.text,
                     formation->step, lapses);
    else
        findings_say(out, "%s is %s from near step %.0f on (between %.0f and %.0f)%s.", name,
                     side.text, formation->step, formation->after_step, formation->by_step, lapses);
}
