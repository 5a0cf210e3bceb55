/* Claims about clamps, and about the learning coefficient. */
#include <math.h>

#include "common/run/sweep_folder.h"
#include "tests/reproduce/lab.h"

/* ---- Clamps (Singh et al. 2024) ---- */

enum { FREE, PREVIOUS_TOKEN, MATCH, N_CLAMPS };

static void expect_order(const char *config, int seed, double loss, const char *const *published) {
    static const char *const NAMES[] = {"with no part given", "with a previous-token head",
                                        "with the match"};
    SweepListing listing;
    Error err;
    lab_check(sweep_list(&lab_arena, train(config, seed, NULL), &listing, &err), &err);
    if (listing.n_runs != N_CLAMPS) lab_fail("%s must have %d clamps", config, N_CLAMPS);
    double steps[N_CLAMPS];
    for (int c = 0; c < N_CLAMPS; c++) {
        Metrics metrics = metrics_of(listing.runs[c].folder);
        steps[c] = settles_under(&metrics, column(&metrics, "eval_loss"), loss);
        observe(NAMES[c], published[c], steps[c]);
    }
    expect("the second over the first", "0.68", steps[PREVIOUS_TOKEN] / steps[FREE], UNDER, 1);
    expect("the third over the second", "0.15", steps[MATCH] / steps[PREVIOUS_TOKEN], UNDER, 1);
}

static void clamps(int seed) {
    observe("the loss whose step is given", "-", 2.8);
    expect_order("clamps", seed, 2.8, (const char *[]){"-", "-", "-"});
}

static void clamps_recall(int seed) {
    observe("the loss whose step is given", "0.35", 0.35);
    expect_order("clamps_recall", seed, 0.35, (const char *[]){"8900", "6100", "900"});
}

/* ---- The learning coefficient of a zero-layer model is V (V - 1) / 2 ---- */

static void bigram_llc(int seed) {
    static const struct {
        int vocabulary;
        const char *claim;
    } SIZES[] = {{4, "llc's relative error, with 4 tokens"},
                 {8, "with 8"},
                 {16, "with 16"},
                 {32, "with 32"}};
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        int V = SIZES[i].vocabulary;
        const char *run = train("bigram", seed, lab_format("task.d_vocab=%d", V));
        expect(SIZES[i].claim, "-",
               fabs(number(estimate_llc(run), "llc") / (V * (V - 1) / 2.0) - 1), UNDER, 0.2);
    }
}

const Experiment INTERVENTION_EXPERIMENTS[] = {
    {"clamps", 5, clamps},
    {"clamps_recall", 3, clamps_recall},
    {"bigram_llc", 3, bigram_llc},
    {0},
};
