/* What `rules` recovers and says, for models whose algorithm is known (docs/rules.md). */
#include <math.h>
#include <string.h>

#include "common/base/random.h"
#include "common/base/text.h"
#include "tests/reproduce/lab.h"

/* Returns the JSON. Without a `least`, the figures are only shown. */
static const Value *recover(const char *run, double least, int most_terms) {
    const Value *json = analyse("rules", run, ""), *heads = member(json, "heads");
    double terms = 0;
    for (size_t h = 0; h < heads->count; h++) terms = fmax(terms, number(heads->items[h], "terms"));
    if (isnan(least)) {
        observe("recovered", "-", number(json, "recovered"));
        observe("terms in the longest rule", "-", terms);
    } else {
        expect("recovered", "-", number(json, "recovered"), OVER, least);
        expect("terms in the longest rule", "-", terms, UNDER, most_terms + 1);
    }
    observe("accuracy on the rules", "-", number(json, "rules_accuracy"));
    observe("accuracy of the model", "-", number(json, "full_accuracy"));
    return json;
}

/* Whether one sentence has both phrases. */
static bool says(const Value *json, const char *phrase, const char *other) {
    const Value *summary = member(json, "summary");
    for (size_t i = 0; i < summary->count; i++)
        if (strstr(summary->items[i]->string, phrase) && strstr(summary->items[i]->string, other))
            return true;
    return false;
}

static void max(int seed) {
    const Value *json = recover(train("max", seed, NULL), 0.99, 2);
    expect("says: the largest token, and copies", "-", says(json, "largest token", "copies"),
           EXACTLY, 1);
}

static void induction(int seed) {
    const Value *json = recover(train("induction", seed, NULL), 0.97, 3);
    expect("says: the previous token, to keys", "-", says(json, "previous token", "keys"), EXACTLY,
           1);
}

static void sort(int seed) {
    const Value *json = recover(train("sort", seed, NULL), 0.97, 6);
    expect("says: the next larger token", "-", says(json, "next larger", ""), EXACTLY, 1);
    expect("says how the heads split the vocabulary", "-",
           says(json, "split the vocabulary", "matters most for"), EXACTLY, 1);
}

static void skip_trigram(int seed) {
    enum { N_PLANTED = 4 };
    const Value *json = recover(train("skip_trigram", seed, NULL), 0.85, 6);
    int named = 0;
    for (int k = 0; k < N_PLANTED; k++)
        named += says(json, lab_format("from dst%d to src%d (", k, k), "");
    expect("planted pairs that it names", "-", named, EXACTLY, N_PLANTED);
    expect("says nothing of the tokens' order", "-", says(json, "est token", ""), EXACTLY, 0);
}

/* Pairs of a key and a value, then one of those keys, whose latest value is the answer. */
static const char *key_value_rows(void) {
    enum { N_ROWS = 50000, N_PAIRS = 8, N_KEYS = 6, N_VALUES = 10 };
    Random random = random_stream(0, RANDOM_TEST, 0, 0);
    Text rows = text_new(&lab_arena);
    for (int r = 0; r < N_ROWS; r++) {
        int keys[N_PAIRS], latest[N_KEYS];
        text_printf(&rows, "{\"tokens\": [");
        for (int p = 0; p < N_PAIRS; p++) {
            keys[p] = random_below(&random, N_KEYS);
            latest[keys[p]] = N_KEYS + random_below(&random, N_VALUES);
            text_printf(&rows, "%d, %d, ", keys[p], latest[keys[p]]);
        }
        int asked = keys[random_below(&random, N_PAIRS)];
        text_printf(&rows, "%d], \"targets\": [", asked);
        for (int i = 0; i < 2 * N_PAIRS; i++) text_printf(&rows, "-100, ");
        text_printf(&rows, "%d]}\n", latest[asked]);
    }
    return text_string(&rows);
}

static void key_value(int seed) {
    const char *config =
        "model = { n_layers = 2, n_heads = 1, d_model = 48, n_ctx = 17, "
        "positions = 'shortformer' }\n"
        "train = { steps = 4000, batch_size = 64, lr = 3e-3, schedule = 'cosine' }";
    const Value *json = recover(train_on_rows("key_value", config, key_value_rows(), seed), NAN, 0);
    const char *rule = member(row_where(json, "heads", "name", "L1H0"), "rule")->string;
    expect("the rule has the match, and a term in the position", "-",
           strstr(rule, "tok[s-1] == tok[d]") && strstr(rule, "d - s"), EXACTLY, 1);
    expect("says: the match, and the most recent", "-",
           says(json, "followed a copy", "most recent"), EXACTLY, 1);
}

static void addition(int seed) {
    recover(train("addition", seed, NULL), NAN, 0);
}

static void first_unique(int seed) {
    recover(train("first_unique", seed, NULL), NAN, 0);
}

static void palindrome(int seed) {
    recover(train("palindrome", seed, NULL), NAN, 0);
}

const Experiment RULE_EXPERIMENTS[] = {
    {"rules_max", 10, max},
    {"rules_induction", 10, induction},
    {"rules_sort", 10, sort},
    {"rules_skip_trigram", 10, skip_trigram},
    {"rules_key_value", 10, key_value},
    {"rules_addition", 10, addition},
    {"rules_first_unique", 10, first_unique},
    {"rules_palindrome", 10, palindrome},
    {0},
};
