/* Experiments on Markov processes: what a model believes, and what it retrieves. */
#include <math.h>

#include "tests/reproduce/lab.h"

/* ---- The geometry of beliefs (Shai et al. 2024) ---- */

#define PROBE "--feature belief --rows 4096"

static const Value *best_probe(const Value *json) {
    return row_where(json, "probes", "hook", member(json, "best_hook")->string);
}

static const char *untrained(const char *run) {
    size_t count;
    return checkpoints_of(run, &count)[0].path;
}

static void mess3(int seed) {
    const char *run = train("mess3", seed, NULL);
    const Value *eighth = analyse("eval", run, "--positions 7 --rows 200000");
    expect("optimal loss after 8 tokens: standard errors from 0.79346", "-",
           fabs(number(eighth, "optimal_loss") - 0.79346) / number(eighth, "loss_error"), UNDER, 3);
    expect("nats above optimal", "-", excess_loss(run), UNDER, 0.002);
    const Value *json = analyse("probe", run, PROBE);
    const Value *last = row_where(json, "probes", "hook", "blocks.0.hook_resid_post");
    expect("R2 of the belief, from the last stream", "near 1*", number(last, "r2"), OVER, 0.95);
    expect("size of its control", "-", fabs(number(last, "control")), UNDER, 0.02);
    observe("R2 from the embedding", "-",
            number(row_where(json, "probes", "hook", "blocks.0.hook_resid_pre"), "r2"));
    observe("R2 from the optimal prediction", "-", number(json, "from_optimal_prediction"));
    observe("R2 from the last stream, before training", "-",
            number(row_where(analyse("probe", untrained(run), PROBE), "probes", "hook",
                             "blocks.0.hook_resid_post"),
                   "r2"));
}

static void rrxor(int seed) {
    const char *run = train("rrxor", seed, NULL);
    const Value *json = analyse("probe", run, PROBE);
    observe("nats above optimal", "-", excess_loss(run));
    observe("R2 of the belief, from the optimal prediction", "-",
            number(json, "from_optimal_prediction"));
    observe("from the best single stream", "-", number(best_probe(json), "r2"));
    observe("from all the streams together", "high*",
            number(best_probe(analyse("probe", run, PROBE " --at streams")), "r2"));
    observe("the same before training", "-",
            number(best_probe(analyse("probe", untrained(run), PROBE " --at streams")), "r2"));
}

/* ---- Task diversity (Park et al. 2024) ---- */

static const Value *on_new_chains(int seed, const char *pool) {
    return analyse("eval", train("task_diversity", seed, pool),
                   "--set task.n_chains=0 --positions 48- --rows 2048");
}

static double above(const Value *json, const char *predictor) {
    return number(json, "loss") -
           number(row_where(json, "references", "predictor", predictor), "loss");
}

static void task_diversity(int seed) {
    const Value *few = on_new_chains(seed, "task.n_chains=4"), *many = on_new_chains(seed, NULL);
    observe("loss on the later half of new chains: trained on 4", "-", number(few, "loss"));
    observe("trained on 32", "-", number(on_new_chains(seed, "task.n_chains=32"), "loss"));
    observe("trained on 512", "-", number(many, "loss"));
    observe("counting unigrams", "-", number(many, "loss") - above(many, "unigram"));
    observe("counting bigrams", "-", number(many, "loss") - above(many, "bigram"));
    expect("trained on 4: nats above counting unigrams", "over 0", above(few, "unigram"), OVER, 0);
    expect("trained on 512: nats above counting bigrams", "near 0", above(many, "bigram"), UNDER,
           0.04);
}

const Experiment PROCESS_EXPERIMENTS[] = {
    {"mess3", 3, mess3},
    {"rrxor", 3, rrxor},
    {"task_diversity", 3, task_diversity},
    {0},
};
