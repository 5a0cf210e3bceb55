/* The three verdicts, and the list of thresholds in the docs. */
#include <math.h>
#include <string.h>

#include "analyze/findings/thresholds.h"
#include "common/base/random.h"
#include "tests/support/support.h"

TEST(the_docs_list_every_threshold_with_its_value) {
    const char *defined = run_ok("awk '$1 == \"#define\" && NF > 2 { print $2, $3 }' "
                                 "analyze/findings/thresholds.h | sort");
    const char *listed =
        run_ok("awk -F '|' '$3 ~ /`[A-Z_]+`/ { gsub(/[ `]/, \"\"); print $3, $4 }' "
               "docs/evidence.md | sort");
    assert_contains(defined, "COPIES 0.8\n");
    assert_string_equal(listed, defined);
}

/* Student's t at 0.99865, which is 3 for the normal distribution. */
TEST(the_margin_follows_students_t) {
    const double cases[][2] = {{8, 4.530}, {11, 3.957}, {21, 3.422}, {101, 3.077}, {1e6, 3.000}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_close(noise_margin((Estimate){0, 1, cases[i][0]}), cases[i][1], 0.03);
    assert_true(noise_margin((Estimate){0, 1, 2}) > 235.8);
    assert_true(noise_margin((Estimate){0, 1, 3}) > 19.2);
}

TEST(a_verdict_has_three_values) {
    Estimate estimate = {0.5, 0.01, 1000};
    assert_int_equal(judge_above(estimate, 0.46).evidence, EVIDENCE_YES);
    assert_int_equal(judge_above(estimate, 0.54).evidence, EVIDENCE_NO);
    assert_int_equal(judge_above((Estimate){0, 0, 10}, 0).evidence, EVIDENCE_NO);

    /* One error away, so it takes just over nine times the rows. */
    Judgement open = judge_above(estimate, 0.49), no = judge_above(estimate, 1);
    assert_string_equal(too_little_evidence(open).text,
                        "too little evidence (about 9100 rows would settle it)");
    assert_int_equal(judge_both(open, no).evidence, EVIDENCE_NO);
    assert_int_equal(judge_both(judge_above(estimate, 0), open).rows_needed, 9100);
    assert_int_equal(judge_both(judge_above(estimate, 0.48), open).rows_needed, 9100);

    assert_int_equal(judge_above_among(estimate, 0.49, 4000).rows_needed, 4 * 9100);

    const Estimate unknown[] = {{5, NAN, 1}, {NAN, NAN, 0}, {0, 0.1, 100}};
    for (size_t i = 0; i < COUNT_OF(unknown); i++) {
        assert_int_equal(judge_above(unknown[i], 0).evidence, EVIDENCE_TOO_LITTLE);
        assert_int_equal(judge_above(unknown[i], 0).rows_needed, 0);
    }
}

/* Three plain errors would decide 5.8% of these; the aim is 0.27%. */
TEST(noise_on_four_rows_is_rarely_a_verdict) {
    enum { TRIALS = 20000, ROWS = 4 };
    Random random = random_stream(1, RANDOM_ANALYSIS, 0, 0);
    int decided = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        double sum = 0, squares = 0;
        for (int row = 0; row < ROWS; row++) {
            double x = random_normal(&random);
            sum += x;
            squares += x * x;
        }
        double error = sqrt((squares - sum * sum / ROWS) / (ROWS - 1) / ROWS);
        decided +=
            judge_above((Estimate){sum / ROWS, error, ROWS}, 0).evidence != EVIDENCE_TOO_LITTLE;
    }
    assert_in_range(decided, 1, TRIALS / 250);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_docs_list_every_threshold_with_its_value),
        cmocka_unit_test(the_margin_follows_students_t),
        cmocka_unit_test(a_verdict_has_three_values),
        cmocka_unit_test(noise_on_four_rows_is_rarely_a_verdict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
