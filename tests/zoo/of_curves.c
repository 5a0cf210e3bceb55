/* What `timeline` says of the loss curve, and of when a measure crosses a value. */
#include <math.h>
#include <string.h>

#include "tests/zoo/claims.h"

static Curve loss_of(const Claim *claim) {
    const char *metric =
        strstr(claim->hearing->command, "--metric train_loss") ? "train_loss" : "eval_loss";
    return curve_in(claim->hearing->subject->path, metric);
}

static double spacing_of(Curve curve) {
    return curve.count > 1 ? curve.steps[curve.count - 1] / (curve.count - 1) : 0;
}

static void expect_evaluated(Claim *claim, int figure, double from, double to) {
    Curve loss = loss_of(claim);
    Printed printed = claim->figures[figure];
    bool found = false;
    for (int i = 0; i < loss.count; i++)
        found |= loss.steps[i] >= from && loss.steps[i] <= to &&
                 fabs(loss.values[i] - printed.value) <= printed.slack + 1e-9;
    expect(claim, found, "no evaluation from step %.0f to %.0f is %g", from, to, printed.value);
}

/* Figures `first` and the next are the losses on either side of a fall that is half made at `step`.
 */
static void expect_fall(Claim *claim, int first, double step) {
    Curve loss = loss_of(claim);
    double near = 2 * spacing_of(loss), slack = claim->figures[first].slack;
    double half = (claim->figures[first].value + claim->figures[first + 1].value) / 2;
    expect_evaluated(claim, first, 0, step + near);
    expect_evaluated(claim, first + 1, step - near, INFINITY);
    expect(claim,
           curve_highest(loss, step - near, step + near) >= half - slack &&
               curve_lowest(loss, step - near, step + near) <= half + slack,
           "the loss does not pass %.4g there", half);
}

/* ---- Transitions ---- */

static void check_transition(Claim *claim) {
    Curve loss = loss_of(claim);
    const Printed *figures = claim->figures;
    bool after_rise = says(claim, "that rise");
    int first = after_rise ? 3 : 4;
    double onset = figures[1].value, width = fmax(figures[2].value, 1);
    double fall = figures[first].value - figures[first + 1].value;
    expect_fall(claim, first, figures[0].value);
    expect(claim,
           fall >= LEAST_DROP / 2 * figures[first].value ||
               strstr(claim->hearing->command, "--min-drop"),
           "that is no drop");
    if (after_rise) {
        expect(claim, curve_highest(loss, 0, onset) > curve_lowest(loss, 0, onset), "nothing rose");
    } else {
        double plateau = figures[3].value, start = onset - fmin(plateau, 2 * width);
        double rate = (curve_lowest(loss, 0, start + spacing_of(loss)) - figures[first].value) /
                      (onset - start);
        expect(claim, plateau > 0 && plateau <= onset + 1, "there is no room for the plateau");
        expect(claim, rate <= 0.5 * fall / width, "it fell by %.3g a step before, and then by %.3g",
               rate, fall / width);
    }
    if (says(claim, "still falling"))
        expect(claim, loss.values[loss.count - 1] < loss.values[loss.count - 2],
               "it rose at the end");
}

void check_no_transition(Claim *claim) {
    Curve loss = loss_of(claim);
    double least = says(claim, "nats") ? claim->figures->value + claim->figures->slack
                                       : LEAST_DROP * curve_highest(loss, 1, INFINITY);
    double start = plain_drop(loss, least);
    expect(claim, isnan(start), "it leaves a plateau at step %.0f", start);
}

static void check_too_few(Claim *claim) {
    expect(claim, loss_of(claim).count < claim->figures->value, "there are %d",
           loss_of(claim).count);
}

/* Somewhere the loss must go up, or bend, by a fair part of a fall that is put down to noise. */
static void expect_wavering(Claim *claim, double fall) {
    Curve loss = loss_of(claim);
    double most = 0;
    for (int i = 1; i + 1 < loss.count; i++)
        most =
            fmax(most, fmax(loss.values[i] - curve_lowest(loss, 0, loss.steps[i]),
                            fabs(loss.values[i] - (loss.values[i - 1] + loss.values[i + 1]) / 2)));
    expect(claim, most * 1.25 * DROP_NOISES >= fall, "it wavers by %.3g at most", most);
}

static void check_unsettled(Claim *claim) {
    expect_wavering(claim, LEAST_DROP * curve_lowest(loss_of(claim), 0, INFINITY));
}

static void check_miss(Claim *claim) {
    Curve loss = loss_of(claim);
    const Printed *figures = claim->figures;
    double fall = figures[0].value - figures[1].value, slack = figures[0].slack + figures[1].slack;
    double step = figures[2].value, plain = plain_drop(loss, fall / 2);
    expect_fall(claim, 0, step);
    if (says(claim, "less than its own width") || says(claim, "as fast"))
        expect(claim,
               !(plain <= step && curve_at(loss, plain) >= figures[0].value - fall / 4 &&
                 plain > step / 2),
               "it leaves a plateau abruptly at step %.0f", plain);
    if (says(claim, "as fast"))
        expect(claim, figures[3].value < figures[4].value, "that is abrupt");
    if (says(claim, "nats"))
        expect(claim, fall - slack < figures[3].value + figures[3].slack, "it is larger");
    if (says(claim, "wavers")) expect_wavering(claim, fall - slack);
    if (says(claim, "undoes"))
        expect(claim,
               curve_lowest(loss, 0, step) <=
                   figures[1].value + slack + LEAST_DROP * curve_highest(loss, 0, step),
               "the loss was never that low before");
}

static void check_early_fall(Claim *claim) {
    Curve loss = loss_of(claim);
    double step = claim->figures->value, early = loss.values[0] - curve_lowest(loss, 0, step);
    double later = fmax(curve_lowest(loss, 0, step) - loss.values[loss.count - 1], 0);
    expect(claim, early > later, "it falls by %.3g by then, and by %.3g after", early, later);
    expect(claim, step <= loss.steps[(int)claim->figures[1].value - 1], "that step is later");
}

static void check_rise(Claim *claim) {
    Curve loss = loss_of(claim);
    const Printed *figures = claim->figures;
    double peak = figures[3].value, half = (figures[0].value + figures[2].value) / 2;
    expect_evaluated(claim, 0, figures[1].value, figures[1].value);
    expect_evaluated(claim, 2, peak, peak);
    expect(claim, figures[1].value < peak && figures[0].value < figures[2].value,
           "that is no rise");
    if (says(claim, "halfway back")) {
        for (int i = 1; i < loss.count; i++)
            expect(claim,
                   loss.steps[i - 1] <= peak ||
                       fmax(loss.values[i - 1], loss.values[i]) > half - figures[2].slack,
                   "it does by step %.0f", loss.steps[i]);
        return;
    }
    double near = spacing_of(loss), from = figures[5].value - near, to = figures[6].value + near;
    double within = curve_highest(loss, from, to) - curve_lowest(loss, from, to);
    expect_evaluated(claim, 4, peak, INFINITY);
    expect(claim, within > (figures[2].value - figures[4].value) / 2,
           "it falls by %.3g between them", within);
}

/* ---- Formation ---- */

void expect_crossing(Claim *claim, Curve curve, double sign, double value, double step,
                     double lapses) {
    double since = NAN; /* of the lapse that is under way */
    for (int i = 0; i < curve.count; i++) {
        if (curve.steps[i] <= step + 0.5) continue;
        if (sign * (curve.values[i] - value) > 0)
            since = NAN;
        else if (isnan(since))
            since = curve.steps[i];
        expect(claim,
               isnan(since) ||
                   (curve.steps[i] - since < lapses * (since - step) && i + 1 < curve.count),
               "at step %.0f it is %.4g", curve.steps[i], curve.values[i]);
    }
    double least = INFINITY, most = -INFINITY; /* within the rounding of the step */
    double near[] = {step - 0.51, round(step), step + 0.51};
    for (size_t i = 0; i < COUNT_OF(near); i++) {
        least = fmin(least, sign * (curve_at(curve, near[i]) - value));
        most = fmax(most, sign * (curve_at(curve, near[i]) - value));
    }
    expect(claim, most >= 0 && (least <= 0 || step == curve.steps[0]),
           "it does not cross %g at step %.0f", value, step);
}

static Curve measure_named(const Claim *claim) {
    const char *name = claim->texts[0];
    if (says(claim, "best head's") || strcmp(name, "loss") == 0)
        return best_over_checkpoints(claim->hearing, name);
    return curve_in(claim->hearing->subject->path, name);
}

static void check_formed(Claim *claim) {
    expect_crossing(claim, measure_named(claim), says(claim, " above ") ? 1 : -1,
                    claim->figures[0].value, claim->figures[1].value,
                    says(claim, "lapses") ? LAPSE_SHARE : 0);
}

static void check_not_formed(Claim *claim) {
    Curve curve = measure_named(claim);
    double sign = says(claim, " above ") ? 1 : -1, value = claim->figures->value;
    double furthest = (sign > 0 ? curve_highest : curve_lowest)(curve, 0, INFINITY);
    expect(claim, sign * (curve_at(curve, INFINITY) - value) <= 0, "it is at the end");
    expect(claim, (sign * (furthest - value) > 0) == says(claim, "no longer"), "it reaches %.4g",
           furthest);
    expect_figure(claim, 1, furthest, 0);
    expect_figure(claim, 1, curve_at(curve, claim->figures[2].value), 0);
}

static void check_no_value(Claim *claim) {
    const char *name = claim->texts[0];
    Curve curve = role_called(name) == ROLE_NONE ? curve_in(claim->hearing->subject->path, name)
                                                 : best_over_checkpoints(claim->hearing, name);
    expect(claim, isnan(curve_lowest(curve, 0, INFINITY)), "it has values");
}

#define TRANSITION "A phase transition at step # (onset #, width #): after "
#define FALLS ", * falls from # to #"
#define MISS "The nearest miss is the fall from # to # near step #: "
#define RISE "* rises from # at step # to # at step #, and "
#define MEASURE "{The best head's |}* is "

Kind CURVE_KINDS[] = {
    KIND(TRANSITION "a plateau of # steps" FALLS ".", check_transition),
    KIND(TRANSITION "that rise" FALLS "{, and is still falling at the last evaluation|}.",
         check_transition),
    KIND(TRANSITION "a plateau of # steps" FALLS ", and is still falling at the last evaluation.",
         check_transition),
    KIND("The evaluations show no phase transition: * has no plateau followed by an abrupt drop of "
         "at least #{%| nats}.",
         check_no_transition),
    KIND("The evaluations show no phase transition: * has no plateau followed by an abrupt drop of "
         "at least # nats, the least that its noise lets one see.",
         check_no_transition),
    KIND("There is too little evidence to tell whether there is a phase transition: that takes # "
         "evaluations. Train a new run with a smaller train.eval_every.",
         check_too_few),
    KIND("There is too little evidence to tell whether there is a phase transition.",
         check_unsettled),
    KIND(MISS "it sets in less than its own width into the run, warm-up aside.", check_miss),
    KIND(MISS "it counts as # times as fast as the fall before it, and abrupt is #.", check_miss),
    KIND(MISS "it is less than # nats.", check_miss),
    KIND(MISS "it only undoes the rise, or a part of it.", check_miss),
    KIND(MISS "the curve wavers too much around it.", check_miss),
    KIND("Most of the fall comes by step #, within the first # evaluations, which is too little "
         "evidence about those steps. *",
         check_early_fall),
    KIND(RISE "does not come even halfway back.", check_rise),
    KIND(RISE "then falls to #, mostly between steps # and #.", check_rise),
    KIND(MEASURE "{above|below} # from near step # on (between # and #).", check_formed),
    KIND(MEASURE "{above|below} # from its first measurement, at step #.", check_formed),
    KIND(MEASURE
         "{above|below} # from {near|its first measurement, at} step #*, but for brief lapses.",
         check_formed),
    KIND(MEASURE "never measured {above|below} #. Its {highest|lowest} is #, at step #.",
         check_not_formed),
    KIND(MEASURE "no longer {above|below} # at the end. Its {highest|lowest} is #, at step #.",
         check_not_formed),
    KIND("There is too little evidence about *: this run has no value of it.", check_no_value),
    {0},
};
