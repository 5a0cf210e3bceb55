/* Claims about how training goes. Each is checked on three seeds or more. */
#include <math.h>
#include <string.h>

#include "tests/reproduce/lab.h"

static double last(const Metrics *metrics, const double *values) {
    return values[metrics->n_rows - 1];
}

/* The steps that `values` spend within `tolerance` of `level`. */
static double steps_near(const Metrics *metrics, const double *values, double level,
                         double tolerance) {
    const double *steps = column(metrics, "step");
    double total = 0;
    for (size_t i = 1; i < metrics->n_rows; i++)
        if (fabs(values[i - 1] - level) < tolerance && fabs(values[i] - level) < tolerance)
            total += steps[i] - steps[i - 1];
    return total;
}

/* ---- Induction heads (Elhage et al. 2021, Olsson et al. 2022) ---- */

/* Without an induction head the loss stays about a nat above optimal. */
static void expect_drop(const char *run) {
    Metrics metrics = metrics_of(run);
    const double *excess = difference(&metrics, "eval_loss", "optimal_loss");
    double start = settles_under(&metrics, excess, 0.8), end = settles_under(&metrics, excess, 0.4);
    expect("share of training taken to fall from 0.8 to 0.4 above optimal", "abrupt",
           (end - start) / metrics_last(&metrics, "step"), UNDER, 0.1);
    observe("step at which that fall ends", "-", end);
}

static const Value *link_between(const Value *composition, const Value *writer, const Value *reader,
                                 const char *into) {
    const Value *links = member(composition, "composition");
    for (size_t i = 0; i < links->count; i++) {
        const Value *link = links->items[i];
        if (strcmp(member(link, "from")->string, member(writer, "name")->string) == 0 &&
            strcmp(member(link, "to")->string, member(reader, "name")->string) == 0 &&
            strcmp(member(link, "into")->string, into) == 0)
            return link;
    }
    return NULL;
}

static void expect_induction_circuit(const char *run) {
    const Value *heads = analyse("heads", run, "");
    const Value *writer = best_head(heads, "previous_token"),
                *reader = best_head(heads, "induction");
    expect("nats above optimal", "-", excess_loss(run), UNDER, 0.2);
    expect_drop(run);
    expect("best previous-token score", "-", number(writer, "previous_token"), OVER, 0.9);
    expect("best induction score", "0.75 to 0.94*", number(reader, "induction"), OVER, 0.9);
    const Value *link = link_between(analyse("composition", run, ""), writer, reader, "k");
    expect("their K-composition, in spreads above its null", "high", link ? number(link, "z") : NAN,
           OVER, 3);
    expect("nats lost by cutting that edge", "-", link ? number(link, "loss_change") : NAN, OVER,
           0.1);
}

static void induction(int seed) {
    expect_induction_circuit(train("induction", seed, NULL));
    Metrics metrics = metrics_of(train("induction", seed, "model.n_layers=1"));
    const double *excess = difference(&metrics, "eval_loss", "optimal_loss");
    double least = INFINITY;
    for (size_t i = 0; i < metrics.n_rows; i++) least = fmin(least, excess[i]);
    expect("with one layer, the fewest nats above optimal at any step", "no drop", least, OVER,
           0.6);
}

static void induction_one_head(int seed) {
    expect_induction_circuit(train("induction_one_head", seed, NULL));
}

static void smeared_keys(int seed) {
    const char *run = train("smeared_keys", seed, NULL);
    observe("nats above optimal, with one layer", "-", excess_loss(run));
    expect_drop(run);
    expect("best induction score", "-",
           number(best_head(analyse("heads", run, ""), "induction"), "induction"), OVER, 0.9);
}

/* ---- In-context Markov chains (Edelman et al. 2024) ---- */

/* The paper's measure, at the first checkpoint from `step` on, over the last ten positions. */
static double divergence_from_chain(const char *run, double step) {
    size_t count = 0, at = 0;
    const RunCheckpoint *checkpoints = checkpoints_of(run, &count);
    while (at + 1 < count && (double)checkpoints[at].step < step) at++;
    const Value *json = analyse("eval", checkpoints[at].path, "--rows 2048 --positions 90-");
    return number(json, "loss") -
           number(row_where(json, "references", "predictor", "hidden_chain"), "loss");
}

static void markov(int seed) {
    const char *run = train("markov", seed, NULL);
    Metrics metrics = metrics_of(run);
    const double *from_uniform = difference(&metrics, "eval_loss", "reference_loss_uniform");
    const double *from_unigram = difference(&metrics, "eval_loss", "reference_loss_unigram");
    expect("at first, nats from the uniform predictor", "0.02", fabs(from_uniform[0]), UNDER, 0.05);
    expect("steps spent within 0.02 nats of the unigram predictor", "about 1100",
           steps_near(&metrics, from_unigram, 0, 0.02), OVER, 200);
    double plateau_end = settles_under(&metrics, from_unigram, -0.02);
    observe("step at which it leaves that plateau", "1250 to 1400", plateau_end);
    expect("at last, nats above the bigram predictor", "0.01",
           last(&metrics, difference(&metrics, "eval_loss", "reference_loss_bigram")), UNDER, 0.02);
    observe("KL from the hidden chain: at first", "0.23", divergence_from_chain(run, 0));
    observe("halfway along the plateau", "0.075", divergence_from_chain(run, plateau_end / 2));
    observe("at last", "0.02", divergence_from_chain(run, INFINITY));
}

/* ---- The birth of an induction head (Bietti et al. 2023) ---- */

/* The share of the first rows r whose largest entry is in column r - lag. With a lag the table is
 * one of positions, so later columns are masked. */
static double recall_rate(Rows2d table, int lag, int n_rows) {
    int n_right = 0;
    for (int r = lag; r < n_rows; r++) {
        const double *row = row_of(table, r);
        int best = 0;
        for (int c = 1; c < (lag ? r + 1 : table.n_columns); c++)
            if (row[c] > row[best]) best = c;
        n_right += best == r - lag;
    }
    return (double)n_right / (n_rows - lag);
}

static void birth(int seed) {
    static const struct {
        const char *table;
        int lag;
        const char *final_claim, *timing, *published;
    } MEMORIES[] = {
        {"L1H0.ov", 0, "recall of W_O2, which copies", "step at which W_O2 passes 0.75", "first*"},
        {"L0H0>L1H0.qk", 0, "recall of W_K2, which matches tokens", "step at which W_K2 does",
         "second*"},
        {"L0H0.qk_positions", 1, "recall of W_K1 (previous position) on the first quarter",
         "step at which W_K1 does", "third*"},
    };
    const char *run = train("birth", seed, NULL);
    size_t count = 0;
    const RunCheckpoint *checkpoints = checkpoints_of(run, &count);

    double rates[COUNT_OF(MEMORIES)] = {0}, formed[] = {INFINITY, INFINITY, INFINITY};
    Rows2d table = {0};
    for (size_t i = 0; i < count; i++) {
        if (isfinite(formed[0] + formed[1] + formed[2])) i = count - 1;
        TensorFile circuits = analyse_and_save("circuits", checkpoints[i].path, "");
        for (size_t m = 0; m < COUNT_OF(MEMORIES); m++) {
            table = tensor(&circuits, MEMORIES[m].table);
            /* Like the paper, take positions from the first quarter. Only a trigger's first
             * occurrence needs this memory, so later ones are seldom trained. */
            rates[m] =
                recall_rate(table, MEMORIES[m].lag, table.n_rows / (MEMORIES[m].lag ? 4 : 1));
            if (rates[m] > 0.75) formed[m] = fmin(formed[m], (double)checkpoints[i].step);
        }
    }
    expect("accuracy on known triggers", "over 0.99*",
           number(analyse("eval", run, "--rows 1024"), "accuracy"), OVER, 0.9);
    for (size_t m = 0; m < COUNT_OF(MEMORIES); m++)
        expect(MEMORIES[m].final_claim, "forms", rates[m], OVER, 0.9);
    observe("the same on all positions", "-", recall_rate(table, 1, table.n_rows));
    for (size_t m = 0; m < COUNT_OF(MEMORIES); m++)
        observe(MEMORIES[m].timing, MEMORIES[m].published, formed[m]);
}

/* ---- Label recall (Singh et al. 2024) ---- */

static void recall(int seed) {
    static const struct {
        const char *change, *timing, *published;
    } RUNS[] = {
        {NULL, "step at which the loss halves from ln 2, with 5 labels", "8750"},
        {"task.n_labels=10", "with 10 labels", "25600"},
        {"task.n_labels=15", "with 15 labels", "42200"},
    };
    double drops[COUNT_OF(RUNS)];
    for (size_t i = 0; i < COUNT_OF(RUNS); i++) {
        Metrics metrics = metrics_of(train("recall", seed, RUNS[i].change));
        const double *loss = column(&metrics, "eval_loss");
        drops[i] = settles_under(&metrics, loss, log(2) / 2);
        expect("share of the steps before the drop spent within 0.1 of ln 2", "about 0.5",
               steps_near(&metrics, loss, log(2), 0.1) / drops[i], OVER, 0.25);
        expect("final loss", "under 0.1", last(&metrics, loss), UNDER, 0.1);
        observe(RUNS[i].timing, RUNS[i].published, drops[i]);
    }
    expect("the drop's step with 10 labels over that with 5", "2.9", drops[1] / drops[0], OVER, 1);
    expect("with 15 over that with 10", "1.6", drops[2] / drops[1], OVER, 1);
}

const Experiment DYNAMICS_EXPERIMENTS[] = {
    {"induction", 10, induction},
    {"induction_one_head", 3, induction_one_head},
    {"smeared_keys", 3, smeared_keys},
    {"markov", 3, markov},
    {"birth", 3, birth},
    {"recall", 3, recall},
    {0},
};
