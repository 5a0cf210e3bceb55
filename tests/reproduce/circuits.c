/* Claims about what a trained model computes. */
#include <math.h>
#include <string.h>

#include "tests/reproduce/lab.h"

static double accuracy(const char *run, const char *flags) {
    return number(analyse("eval", run, flags), "accuracy");
}

static double log_sum_exp(const double *logits, int n) {
    double total = 0;
    for (int k = 0; k < n; k++) total += exp(logits[k] - logits[0]);
    return logits[0] + log(total);
}

static void bigram(int seed) {
    const char *run = train("bigram", seed, NULL);
    TensorFile sample = read_tensors(save_sample(run, 256));
    TensorFile circuits = analyse_and_save("circuits", run, "");
    Rows2d tokens = tensor(&sample, "tokens"), truth = tensor(&sample, "true_probs");
    Rows2d direct = tensor(&circuits, "direct");

    double divergence = 0;
    for (int token = 0; token < direct.n_rows; token++) {
        int at = 0;
        while (at < truth.n_rows && tokens.values[at] != token) at++;
        if (at == truth.n_rows) lab_fail("the sample has no token %d", token);
        const double *probs = row_of(truth, at), *logits = row_of(direct, token);
        double normaliser = log_sum_exp(logits, direct.n_columns);
        for (int k = 0; k < direct.n_columns; k++)
            if (probs[k] > 0) divergence += probs[k] * (log(probs[k]) - logits[k] + normaliser);
    }
    expect("mean KL from the table to softmax(direct)", "0 at best", divergence / direct.n_rows,
           UNDER, 0.01);
}

static void skip_trigram(int seed) {
    enum { N_PLANTED = 4 };
    const char *run = train("skip_trigram", seed, NULL);
    const Value *listed = member(analyse("circuits", run, ""), "skip_trigrams");
    int n_first = 0;
    for (size_t rank = 0; rank < N_PLANTED && rank < listed->count; rank++)
        for (int k = 0; k < N_PLANTED; k++)
            n_first += strcmp(member(listed->items[rank], "trigram")->string,
                              lab_format("src%d ... dst%d -> out%d", k, k, k)) == 0;
    expect("nats above optimal", "-", excess_loss(run), UNDER, 0.01);
    expect("planted triples among the first four that circuits lists", "-", n_first, EXACTLY,
           N_PLANTED);
}

static void skip_trigram_bug(int seed) {
    const char *run = train("skip_trigram_bug", seed, NULL);
    expect("nats above optimal, with one head", "-", excess_loss(run), UNDER, 0.01);
    for (int crossed = 0; crossed < 2; crossed++) {
        for (int k = 0; k < 2; k++) {
            const Value *json =
                analyse("circuits", run, lab_format("--trigram src,dst%d,out%d", k, k ^ crossed));
            const Value *whole = row_where(json, "skip_trigrams", "source", "src");
            const Value *head = row_where(json, "skip_trigram_heads", "head", "L0H0");
            expect(crossed ? "crossed pairs: the head's term, in logits"
                           : "planted pairs: the head's term, in logits",
                   "positive", number(head, "term"), OVER, 1);
            observe(crossed ? "crossed pairs: net probability (truly 0.0065)"
                            : "planted pairs: net probability (truly 0.806)",
                    "-", number(whole, "probability_with"));
        }
    }
}

static void superposition(int seed) {
    enum { N_TRIGRAMS = 5, N_HEADS = 4 };
    const char *run = train("superposition", seed, NULL);
    int n_spread = 0;
    for (int k = 0; k < N_TRIGRAMS; k++) {
        const char *positions = lab_format("--rows 4096 --class trigram%d", k);
        expect("accuracy on each of 5 trigrams, with 4 heads", "over 0.99",
               accuracy(run, positions), OVER, 0.99);
        double best_alone = 0;
        for (int head = 0; head < N_HEADS; head++) {
            const char *flags = lab_format("%s --keep L0H%d --with zero", positions, head);
            best_alone = fmax(best_alone, number(analyse("ablate", run, flags), "accuracy"));
        }
        n_spread += best_alone <= 0.99;
    }
    expect("trigrams that no head completes alone", "1 or more", n_spread, OVER, 0);
}

static void positional_shortcut(int seed) {
    const char *run = train("positional_shortcut", seed, NULL);
    expect("accuracy on repeated tokens", "-", accuracy(run, "--rows 1024 --class repeated"), OVER,
           0.9);
    for (int own = 1; own >= 0; own--) {
        const Value *heads = analyse("heads", run, own ? "" : "--task configs/induction.toml");
        expect(own ? "best induction score" : "the same on rows of the induction task", "-",
               number(best_head(heads, "induction"), "induction"), UNDER, 0.2);
    }
    const Value *kept = member(analyse("explain", run, "--rows 128"), "heads");
    int n_induction = 0;
    for (size_t i = 0; i < kept->count; i++)
        n_induction += strcmp(member(kept->items[i], "role")->string, "induction") == 0;
    expect("induction heads in the circuit that explain finds", "-", n_induction, EXACTLY, 0);
}

static double singular_value(const Value *circuits, const char *table, int index) {
    const Value *rows = member(circuits, "singular_values");
    for (size_t i = 0; i < rows->count; i++)
        if (strcmp(member(rows->items[i], "table")->string, table) == 0 &&
            number(rows->items[i], "index") == index)
            return number(rows->items[i], "value");
    lab_fail("circuits gave no singular value %d of %s", index, table);
}

static void max(int seed) {
    const char *run = train("max", seed, NULL);
    const Value *circuits = analyse("circuits", run, "");
    expect("accuracy", "about 0.999*", accuracy(run, "--rows 100000"), OVER, 0.999);
    expect("first singular value of qk over the second", "rank one*",
           singular_value(circuits, "L0H0.qk", 0) / singular_value(circuits, "L0H0.qk", 1), OVER,
           10);
}

static void expect_solved(const char *config, int seed, const char *published) {
    expect("accuracy", published, accuracy(train(config, seed, NULL), "--rows 8192"), OVER, 0.99);
}

static void sort(int seed) {
    expect_solved("sort", seed, "0.9989");
}

static void addition(int seed) {
    expect_solved("addition", seed, "1.000");
}

static void palindrome(int seed) {
    expect_solved("palindrome", seed, "0.997");
}

const Experiment CIRCUIT_EXPERIMENTS[] = {
    {"bigram", 3, bigram},
    {"skip_trigram", 3, skip_trigram},
    {"skip_trigram_bug", 3, skip_trigram_bug},
    {"superposition", 10, superposition},
    {"positional_shortcut", 3, positional_shortcut},
    {"max", 3, max},
    {"sort", 3, sort},
    {"addition", 3, addition},
    {"palindrome", 3, palindrome},
    {0},
};
