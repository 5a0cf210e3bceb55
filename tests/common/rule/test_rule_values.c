/* What rules compute. */
#include "tests/support/support.h"

#include <math.h>

#include "common/rule/rule.h"

enum { N = 6 };
static const int32_t TOKENS[N] = {3, 1, 4, 1, 5, 3};

static const Rule *parsed(const char *text) {
    const Rule *rule = rule_parse(&test_arena, text, NULL, 0, &test_error);
    require(rule, "%s: %s", text, test_error.message);
    return rule;
}

static void check_row(const char *what, const double *actual, const double *expected, int length,
                      double tolerance) {
    for (int s = 0; s < length; s++)
        require(fabs(actual[s] - expected[s]) <= tolerance, "%s: source %d has %.17g, not %.17g",
                what, s, actual[s], expected[s]);
}

static void check_values(const char *text, const bool *visible, int d, const double *expected) {
    double values[N];
    rule_values(parsed(text), TOKENS, N, visible ? &(Mask){true, visible, N} : NULL, d, values);
    check_row(text, values, expected, N, 0);
}

TEST(arithmetic_and_precedence_are_pythons) {
    static const struct {
        const char *text;
        double value;
    } cases[] = {
        {"1 + 2*3", 7},
        {"(1 + 2)*3", 9},
        {"7 - 2 - 1", 4},
        {"2*7 % 4", 2},
        {"7 % 4*2", 6},
        {"-7 % 3", 2},
        {"7 % -3", -2},
        {"-7 % -3", -1},
        {"-6 % 3", 0},
        {"-0.5 % 2", 1.5},
        {"1e10 % 7", 4},
        {"2 - -+3", 5},
        {".5 + 1. + 25e-2", 1.75},
        {"00 + 01.5", 1.5},
        {"3 == 1 + 2", 1},
        {"(3 > 2) > 1", 0},
        {"not 1 == 2", 1},
        {"not 0 and 0", 0},
        {"1 or 0 and 0", 1},
        {"2 and 3", 1},
        {"0 or -0.5", 1},
        {"not not 5", 1},
        {"1 < 2 and 2 < 3", 1},
        {"abs(-2.5)", 2.5},
        {"min(2, -3)", -3},
        {"max (2, -3)", 2},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        double value;
        rule_values(parsed(cases[i].text), NULL, 1, NULL, 0, &value);
        check_row(cases[i].text, &value, &cases[i].value, 1, 0);
    }
}

TEST(every_source_gets_a_value) {
    check_values("d", NULL, 2, (double[]){2, 2, 2, 2, 2, 2});
    check_values("d - s", NULL, 2, (double[]){2, 1, 0, -1, -2, -3});
    check_values("s == d", NULL, 2, (double[]){0, 0, 1, 0, 0, 0});
    check_values("s != d", NULL, 2, (double[]){1, 1, 0, 1, 1, 1});
    check_values("s < d", NULL, 2, (double[]){1, 1, 0, 0, 0, 0});
    check_values("s <= d", NULL, 2, (double[]){1, 1, 1, 0, 0, 0});
    check_values("s > d", NULL, 2, (double[]){0, 0, 0, 1, 1, 1});
    check_values("s >= d", NULL, 2, (double[]){0, 0, 1, 1, 1, 1});
}

TEST(a_token_out_of_sight_is_minus_one) {
    check_values("tok[s]", NULL, 3, (double[]){3, 1, 4, 1, -1, -1});
    check_values("tok[s - 1]", NULL, 5, (double[]){-1, 3, 1, 4, 1, 5});
    check_values("tok[s + 1]", NULL, 5, (double[]){1, 4, 1, 5, 3, -1});
    check_values("tok[tok[s]]", NULL, 4, (double[]){1, 1, 5, 1, -1, -1});
    check_values("tok[0.5*s - 1]", NULL, 5, (double[]){-1, 3, 3, 3, 1, 1});
    check_values("tok[1e300*s] + tok[s % 0]", NULL, 5, (double[]){2, -2, -2, -2, -2, -2});
    /* Destination 2 sees sources 0 and 4, and always its own token. */
    const bool visible[N * N] = {[2 * N] = true, [2 * N + 4] = true};
    check_values("tok[s]", visible, 2, (double[]){3, -1, 4, -1, 5, -1});
}

TEST(long_rows_have_no_seams) {
    enum { LONGEST = 131 };
    int32_t tokens[LONGEST];
    for (int s = 0; s < LONGEST; s++) tokens[s] = s * s;
    const Rule *rule = parsed("d + tok[d - s] - 2*s");
    for (int length = 1; length <= LONGEST; length++) {
        double values[LONGEST + 1] = {0};
        int d = length - 1;
        rule_values(rule, tokens, length, NULL, d, values);
        for (int s = 0; s < length; s++) assert_close(values[s], d + (d - s) * (d - s) - 2 * s, 0);
        assert_close(values[length], 0, 0);
    }
}

/* Enough destinations, of two rows, that they fill several blocks and straddle them. */
TEST(many_destinations_at_once_each_get_their_own_values) {
    enum { COUNT = 101 };
    static const int32_t OTHER[N] = {9, 2, 6, 5, 3, 5};
    const Rule *rule = parsed("2*tok[d] - (tok[s-1] == 1)*d + min(7, abs(tok[0] - s))*(d % 2)");
    RuleQuery queries[COUNT];
    double values[COUNT][N];
    for (int i = 0; i < COUNT; i++)
        queries[i] = (RuleQuery){i % 5 ? TOKENS : OTHER, i % N + 1, i % N, values[i]};
    rule_values_of(rule, NULL, queries, COUNT);
    for (const RuleQuery *at = queries; at < queries + COUNT; at++) {
        double expected[N];
        for (int s = 0; s < at->length; s++)
            expected[s] = 2 * at->tokens[at->d] - (s > 0 && at->tokens[s - 1] == 1) * at->d +
                          fmin(7, fabs((double)at->tokens[0] - s)) * (at->d % 2);
        check_row("many", at->values, expected, at->length, 0);
    }
}

TEST(patterns_agree_with_pytorch) {
    /* The last destination's row, recorded from the same expressions in float64. */
    static const struct {
        const char *text;
        double row[N];
    } cases[] = {
        {"5.1*(tok[s-1] == tok[d])",
         {0.00591639282727, 0.970418035864, 0.00591639282727, 0.00591639282727, 0.00591639282727,
          0.00591639282727}},
        {"20*(tok[s-1] == tok[d]) - 1.0*(d - s)",
         {7.58255909698e-10, 0.999999824474, 5.6027954541e-09, 1.52299770715e-08, 4.13993699212e-08,
          1.12535154966e-07}},
        {"1.15*tok[s]",
         {0.0652192640105, 0.00653880799815, 0.205975017173, 0.00653880799815, 0.65050883881,
          0.0652192640105}},
        {"(s - d) % 3 - tok[0.5*s] % -2.5",
         {0.175954794406, 0.478294720264, 0.0392608214547, 0.106721977531, 0.175954794406,
          0.0238128919378}},
        {"min(tok[s], tok[d]) - 0.3*abs(tok[s + 1] - 2)",
         {0.268575770709, 0.0269270962232, 0.268575770709, 0.0199480835122, 0.268575770709,
          0.147397508138}},
        {"tok[tok[s]] > tok[d] or not s % 2 and d > 3", {1. / 3, 0, 1. / 3, 0, 1. / 3, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        double pattern[N * N];
        assert_true(rule_pattern(parsed(cases[i].text), TOKENS, N, NULL, pattern, N));
        check_row(cases[i].text, &pattern[(N - 1) * N], cases[i].row, N, 1e-12);
    }
}

/* Three positions, in rows of four whose last cell must be left alone. */
static void check_pattern(const char *text, const bool *visible, const double expected[3][3]) {
    double pattern[12];
    for (int i = 0; i < 12; i++) pattern[i] = 9;
    assert_true(rule_pattern(parsed(text), TOKENS, 3, visible ? &(Mask){true, visible, 3} : NULL,
                             pattern, 4));
    for (int d = 0; d < 3; d++) {
        check_row(text, &pattern[4 * d], expected[d], 3, 1e-15);
        assert_close(pattern[4 * d + 3], 9, 0);
    }
}

static const bool ALL_BUT_SELF[9] = {0, 1, 1, 1, 0, 1, 1, 1, 0};

TEST(a_condition_is_even_attention_or_else_the_destination) {
    check_pattern("s == d - 1", NULL, (const double[][3]){{1, 0, 0}, {1, 0, 0}, {0, 1, 0}});
    check_pattern("tok[s] != 1", NULL, (const double[][3]){{1, 0, 0}, {1, 0, 0}, {.5, 0, .5}});
    check_pattern("s >= d", ALL_BUT_SELF, (const double[][3]){{0, .5, .5}, {0, 0, 1}, {0, 0, 1}});
}

TEST(a_score_is_a_softmax_over_what_is_visible) {
    check_pattern("0", NULL, (const double[][3]){{1, 0, 0}, {.5, .5, 0}, {1. / 3, 1. / 3, 1. / 3}});
    check_pattern("1e300*tok[s]", NULL, (const double[][3]){{1, 0, 0}, {1, 0, 0}, {0, 0, 1}});
    check_pattern("1.0986122886681098*s", ALL_BUT_SELF, /* log 3 */
                  (const double[][3]){{0, .25, .75}, {.1, 0, .9}, {.25, .75, 0}});
}

TEST(many_different_scores_keep_their_own_weights) {
    enum { LENGTH = 100 };
    double *pattern = arena_new(&test_arena, double, LENGTH *LENGTH);
    assert_true(rule_pattern(parsed("0.001*s*d"), NULL, LENGTH, NULL, pattern, LENGTH));
    for (int d = 1; d < LENGTH; d++) {
        double sum = expm1(0.001 * d * (d + 1)) / expm1(0.001 * d);
        for (int s = 0; s <= d; s++)
            assert_close(pattern[d * LENGTH + s], exp(0.001 * s * d) / sum, 1e-13);
    }
}

TEST(a_score_must_be_finite_where_it_counts) {
    const char *broken[] = {"1 % s",         "-1e308*s",      "min(1 % s, 0)",
                            "min(0, 1 % s)", "max(1 % s, 0)", "max(0, 1 % s)"};
    double pattern[N * N];
    for (size_t i = 0; i < COUNT_OF(broken); i++)
        assert_false(rule_pattern(parsed(broken[i]), NULL, N, NULL, pattern, N));
    assert_false(rule_pattern(parsed("0"), NULL, 1, &(Mask){false, &(bool){false}, 1}, pattern, 1));
    check_pattern("0 % (s - d)", ALL_BUT_SELF,
                  (const double[][3]){{0, .5, .5}, {.5, 0, .5}, {.5, .5, 0}});
    check_pattern("d % s == 0", NULL, (const double[][3]){{1, 0, 0}, {0, 1, 0}, {0, .5, .5}});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arithmetic_and_precedence_are_pythons),
        cmocka_unit_test(every_source_gets_a_value),
        cmocka_unit_test(a_token_out_of_sight_is_minus_one),
        cmocka_unit_test(long_rows_have_no_seams),
        cmocka_unit_test(many_destinations_at_once_each_get_their_own_values),
        cmocka_unit_test(patterns_agree_with_pytorch),
        cmocka_unit_test(a_condition_is_even_attention_or_else_the_destination),
        cmocka_unit_test(a_score_is_a_softmax_over_what_is_visible),
        cmocka_unit_test(many_different_scores_keep_their_own_weights),
        cmocka_unit_test(a_score_must_be_finite_where_it_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
