/* Probes, against least squares done another way. */
#include "tests/support/analysis.h"

#include <math.h>
#include <string.h>

#include "analyze/command/options.h"
#include "analyze/measure/probe.h"
#include "common/base/random.h"

enum { WIDTH = 12, LENGTH = 5, ROWS = 300, PLACES = ROWS * LENGTH };

static const ModelSpec SPEC = {.n_layers = 1,
                               .n_heads = 2,
                               .d_model = WIDTH,
                               .d_head = 4,
                               .n_ctx = LENGTH,
                               .d_vocab = 4,
                               .d_vocab_out = 4,
                               .normalization = NORM_LAYERNORM,
                               .positions = POSITIONS_LEARNED};

/* The reference: Gram-Schmidt in long double over the fitted places, which drops each column that
 * the earlier ones span. x is [PLACES, WIDTH], and y is NaN where it does not count. Returns R^2
 * on the other places, and sets the rank. */
static double reference_r2(const double *x, const double *y, const bool *is_test, int *rank) {
    static long double q[WIDTH + 2][PLACES];
    bool fitted[PLACES];
    for (int p = 0; p < PLACES; p++) {
        fitted[p] = !isnan(y[p]) && !is_test[p / LENGTH];
        q[0][p] = 1;
        for (int j = 0; j < WIDTH; j++) q[1 + j][p] = x[p * WIDTH + j];
        q[WIDTH + 1][p] = y[p];
    }
    *rank = -1;
    for (int j = 0; j <= WIDTH; j++) {
        long double square = 0;
        for (int p = 0; p < PLACES; p++) square += fitted[p] ? q[j][p] * q[j][p] : 0;
        *rank += square > 1e-16L;
        for (int later = j + 1; square > 1e-16L && later <= WIDTH + 1; later++) {
            long double along = 0;
            for (int p = 0; p < PLACES; p++) along += fitted[p] ? q[j][p] * q[later][p] : 0;
            for (int p = 0; p < PLACES; p++) q[later][p] -= along / square * q[j][p];
        }
    }
    long double n = 0, sum = 0, squares = 0, missed = 0;
    for (int p = 0; p < PLACES; p++) {
        if (isnan(y[p]) || fitted[p]) continue;
        n++;
        sum += y[p];
        squares += (long double)y[p] * y[p];
        missed += q[WIDTH + 1][p] * q[WIDTH + 1][p];
    }
    return (double)(1 - missed / (squares - sum * sum / n));
}

static Findings *run_on(const Subject *subject, const Command *command, const void *options) {
    Findings *out = new_findings(true);
    assert_ok(command_run(command, NULL, subject, options, out, &test_error));
    return out;
}

TEST(the_probe_equals_the_reference_even_where_the_rank_is_deficient) {
    static const struct {
        const char *hook;
        int rank;
    } SITES[] = {{"blocks.0.hook_resid_pre", 3 + 4},
                 {"blocks.0.hook_resid_post", WIDTH},
                 {"ln_final.hook_normalized", WIDTH - 1}};
    Subject subject = subject_on_rows(random_model(SPEC, 1), random_rows(&SPEC, ROWS, true, 1));
    Findings *hooks = run_on(&subject, &EVAL_COMMAND, NULL);
    Findings *out = run_on(&subject, &PROBE_COMMAND,
                           &(ProbeOptions){.feature = "tok[d] * tok[max(d-1, 0)] + 0.3 * d"});
    const double *y = tensor_of(out, "values")->values;
    bool is_test[ROWS];
    for (int r = 0; r < ROWS; r++) is_test[r] = tensor_of(out, "is_test")->values[r] != 0;
    const double *tokens = tensor_of(out, "tokens")->values;
    assert_close(y[2], tokens[2] * tokens[1] + 0.6, 1e-12);
    for (size_t s = 0; s < COUNT_OF(SITES); s++) {
        const char *hook = SITES[s].hook;
        const double *x = tensor_of(hooks, hook)->values;
        int rank;
        assert_close(cell_of(out, "probes", hook, "r2").number, reference_r2(x, y, is_test, &rank),
                     1e-8);
        assert_close(cell_of(out, "probes", hook, "control").number,
                     reference_r2(x, tensor_of(out, "shuffled_values")->values, is_test, &rank),
                     1e-8);
        assert_int_equal(rank, SITES[s].rank);
        assert_close(cell_of(out, "probes", hook, "rank").number, rank, 0);
    }
}

/* x = (a, a, 5) and y = 4 a + 1: every w with w0 + w1 = 4 fits, and the least is (2, 2, 0). */
TEST(of_the_best_weights_the_smallest_are_chosen) {
    LeastSquares problem = least_squares_new(&test_arena, 3, 1);
    for (int i = 0; i < 500; i++)
        least_squares_add(&problem, (double[]){sin(i), sin(i), 5}, (double[]){4 * sin(i) + 1});
    LinearFit fit;
    assert_ok(least_squares_solve(&test_arena, &problem, &fit, &test_error));
    assert_close(largest_gap(fit.weights, matrix_of((double[]){2, 2, 0}, 3, 1)), 0, 1e-10);
    assert_close(AT(fit.bias, 0, 0), 1, 1e-10);
}

TEST(what_is_there_is_read_and_what_is_not_is_not) {
    Subject subject = subject_on_rows(random_model(SPEC, 2), random_rows(&SPEC, ROWS, false, 2));
    ProbeOptions options = {.feature = "tok[d]", .at = "blocks.0.hook_resid_pre"};
    Findings *out = run_on(&subject, &PROBE_COMMAND, &options);
    assert_close(cell_of(out, "probes", options.at, "accuracy").number, 1, 0);
    assert_close(cell_of(out, "probes", options.at, "control").number, 0.25, 0.08);
    assert_contains(sentences_of(out, "summary"), "A probe reads tok[d]");

    options.feature = "tok[d-1]";
    out = run_on(&subject, &PROBE_COMMAND, &options);
    assert_close(findings_value(out, "test_positions"), ROWS * (LENGTH - 1) / 2.0, 0);
    assert_string_not_equal(cell_of(out, "probes", options.at, "reads").text, "yes");

    options.feature = "tok[d-2] % 2"; /* which is no number where there is no such token */
    out = run_on(&subject, &PROBE_COMMAND, &options);
    assert_close(findings_value(out, "test_positions"), ROWS * (LENGTH - 2) / 2.0, 0);
    assert_contains(sentences_of(out, "summary"), "No probe reads tok[d-2] % 2");

    options.feature = "d"; /* which shuffling between rows leaves as it is */
    out = run_on(&subject, &PROBE_COMMAND, &options);
    assert_close(cell_of(out, "probes", options.at, "control").number, 1, 1e-10);
    assert_contains(sentences_of(out, "summary"), "Position alone gives d");

    subject.data.n_rows = 6;
    options.feature = "tok[d]";
    assert_contains(sentences_of(run_on(&subject, &PROBE_COMMAND, &options), "summary"),
                    "too little evidence");
}

TEST(threads_change_nothing_and_slips_are_named) {
    const char *model = write_model(random_model(SPEC, 3), "m.safetensors",
                                    "[task]\nname = 'induction'\nd_vocab = 4");
    const char *probe = test_format(ANALYZE " probe %s --rows 1000 --json --points 9", model);
    assert_string_equal(run_ok("%s --at heads,streams --threads 1", probe),
                        run_ok("%s --at heads,streams --threads 3", probe));
    assert_contains(run_ok("%s --feature 'tok[d]'", probe), "\"kind\":\"category\"");
    assert_contains(run_ok("%s --feature 'tok[d]' --as number", probe), "\"kind\":\"number\"");
    static const char *const CASES[][2] = {
        {"--feature previous_tokn", "did you mean previous_token?"},
        {"--feature 'tok[d'", "column"},
        {"--feature 'tok[s]'", "no source s"},
        {"--feature 'tok[d+1]'", "defined at none"},
        {"--feature 'd * 0'", "nothing to read"},
        {"--at L3H0", "no L3H0 to read"},
        {"--row 1", "two rows or more"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Outcome outcome = run_command("%s %s", probe, CASES[i][0]);
        assert_int_equal(outcome.status, 2);
        assert_contains(outcome.err, CASES[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_probe_equals_the_reference_even_where_the_rank_is_deficient),
        cmocka_unit_test(of_the_best_weights_the_smallest_are_chosen),
        cmocka_unit_test(what_is_there_is_read_and_what_is_not_is_not),
        cmocka_unit_test(threads_change_nothing_and_slips_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
