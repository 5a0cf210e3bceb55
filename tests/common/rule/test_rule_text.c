/* Reading rules: what is accepted, what is said about the rest, and the limits. */
#include "tests/support/support.h"

#include <string.h>

#include "common/rule/rule.h"

static const char *const NAMES[] = {"a", "SEP", "it's", "é", "\\", "", "\n", "7"};

static const Rule *parse(const char *text) {
    return rule_parse(&test_arena, text, NAMES, COUNT_OF(NAMES), &test_error);
}

static const Rule *parsed(const char *text) {
    const Rule *rule = parse(text);
    require(rule, "%.80s: %s", text, test_error.message);
    return rule;
}

static void check_refusals(const char *const (*cases)[2], size_t count) {
    for (size_t i = 0; i < count; i++) {
        require(!parse(cases[i][0]), "%s was accepted", cases[i][0]);
        assert_string_equal(test_error.message, cases[i][1]);
        assert_int_equal(test_error.status, STATUS_BAD_INPUT);
    }
}

TEST(the_outermost_operator_makes_a_condition) {
    const char *conditions[] = {"s == d", "((s < 1))", "not s", "s and d", "s + 1 or d", "-s >= 0"};
    const char *scores[] = {"0", "1*(s == d)", "+(s == d)", "-(not s)", "max(s < 1, d < 1)"};
    for (size_t i = 0; i < COUNT_OF(conditions); i++)
        assert_true(rule_is_condition(parsed(conditions[i])));
    for (size_t i = 0; i < COUNT_OF(scores); i++)
        assert_false(rule_is_condition(parsed(scores[i])));
}

TEST(a_rule_knows_what_it_reads) {
    assert_true(rule_reads_tokens(parsed("tok[d] == 1")));
    assert_false(rule_reads_tokens(parsed("s == 'a'")));
    assert_true(rule_reads_source(parsed("tok[s]")));
    assert_false(rule_reads_source(parsed("abs(tok[d]) == \"it's\"")));
}

TEST(names_become_ids) {
    const char *cases[][2] = {
        {"tok[s] == 'SEP'", "tok[s] == 1"},
        {"\"it's\"+'it\\'s'*'é'-'\\\\'", "2+2*3-4"},
        {"'' < '\\n' + '\\x61' + '7' + 7", "5 < 6 + 0 + 7 + 7"},
        {"not'a'or'SEP'", "not 0 or 1"},
        {"\xef\xbb\xbf \ts <= d\r\nand\td\n", "s <= d  and d"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(rule_with_ids(parsed(cases[i][0])), cases[i][1]);
}

static const char *quoted(const char *name) {
    Text text = text_new(&test_arena);
    rule_quote(&text, name);
    return text_string(&text);
}

TEST(any_name_can_be_quoted) {
    assert_string_equal(quoted("é \"it's\" \\\n\t\x1b\xff"), "'é \"it\\'s\" \\\\\\n\\t\\x1b\\xff'");
    assert_string_equal(quoted("\xc2\x85"), "'\\xc2\\x85'");
    for (int byte = 1; byte < 256; byte++) {
        const char *names[] = {"other", test_format("%c1%c", byte, byte)};
        const Rule *rule = rule_parse(&test_arena, quoted(names[1]), names, 2, &test_error);
        assert_ok(rule);
        assert_string_equal(rule_with_ids(rule), "1");
    }
}

TEST(habits_from_elsewhere_get_the_way_out) {
    const char *const cases[][2] = {
        {"s = d", "column 3: rules have no =; write == to compare"},
        {"(s =< d)", "column 4: rules have no =<; write <="},
        {"s => d", "column 3: rules have no =>; write >="},
        {"s <> d", "column 3: rules have no <>; write !="},
        {"s && d", "column 3: rules have no &&; write and"},
        {"s & d", "column 3: rules have no &; write and"},
        {"s || d", "column 3: rules have no ||; write or"},
        {"-|s|", "column 2: rules have no |; write or, or abs(a) for |a|"},
        {"!s", "column 1: rules have no !; write not"},
        {"tok[s/2]", "column 6: rules have no /; multiply instead, as in 0.5*s"},
        {"s**2", "column 2: rules have no **; multiply instead, as in s*s"},
        {"s^2", "column 2: rules have no ^; multiply instead, as in s*s"},
        {"2×s", "column 2: rules have no ×; write *"},
        {"2·s", "column 2: rules have no ·; write *"},
        {"s ≤ d", "column 3: rules have no ≤; write <="},
        {"s ≥ d", "column 3: rules have no ≥; write >="},
        {"s ≠ d", "column 3: rules have no ≠; write !="},
        {"'é' − 1",
         "column 5: expected an operator, but found a typographic dash; use a plain hyphen (-)"},
        {"s == ‘a’",
         "column 6: expected a value, but found a curly quote; use straight quotes (\")"},
        {"s == 'a’", "column 6: this name is never closed; end it with ', not a curly quote"},
        {"s\xc2\xa0+ 1", "column 2: expected an operator, but found a non-breaking or other "
                         "special space; use a plain space"},
        {"s \xd7 2", "column 3: byte 0xD7 is not UTF-8 (the text may be Latin-1 or Windows-1252); "
                     "save it as UTF-8"},
    };
    check_refusals(cases, COUNT_OF(cases));
}

TEST(bad_grammar_is_refused_at_its_column) {
    const char *const cases[][2] = {
        {"", "column 1: the rule is empty; write one such as s == d - 1, or 0 for even attention"},
        {"0 < s + 1 < d", "column 11: comparisons do not chain; write a < b and b < c"},
        {"s == not d", "column 6: here, not needs brackets: (not a)"},
        {"s +", "column 4: expected a value, but found the end of the text"},
        {"s and or d", "column 7: expected a value, but found 'or'"},
        {"== 1", "column 1: expected a value, but found '=='"},
        {"s AND d", "column 3: expected an operator, but found 'AND'"},
        {"2(s)", "column 2: expected an operator, but found '('"},
        {"2*(tok[s] == 1", "column 3: this ( is never closed"},
        {"tok[(s)", "column 4: this [ is never closed"},
        {"(s))", "column 4: this ) closes nothing"},
        {"(tok[s)]", "column 7: expected an operator or ']', but found ')'"},
        {"(s, d)", "column 3: expected an operator or ')', but found ','"},
        {"min(s d)", "column 7: expected an operator or ',', but found 'd'"},
        {"tok(s)", "column 4: tok is written tok[s]"},
        {"abs(s, d)", "column 6: abs is written abs(a)"},
        {"min(s)", "column 6: min is written min(a, b)"},
        {"max(s, d, 1)", "column 9: max is written max(a, b)"},
    };
    check_refusals(cases, COUNT_OF(cases));
    assert_refused(parse(" \n"), "the rule is empty");
}

TEST(bad_names_and_numbers_are_refused) {
    const char *const cases[][2] = {
        {"s - i", "column 5: unknown name i (a rule knows d, s, tok, abs, min and max)"},
        {"mxa(s, d)", "column 1: unknown name mxa (a rule knows d, s, tok, abs, min and max); did "
                      "you mean max?"},
        {"tokens[s]", "column 1: unknown name tokens (a rule knows d, s, tok, abs, min and max); "
                      "did you mean tok?"},
        {"tok[s] == SEP", "column 11: a token's name needs quotes: 'SEP'"},
        {"s == 'sep'", "column 6: no token is named 'sep'; did you mean 'SEP'?"},
        {"'nothing\\n'", "column 1: no token is named 'nothing\\n'"},
        {"s == \"a'", "column 6: this name is never closed; end it with \""},
        {"'a\\q'", "column 3: this backslash starts no valid escape; double it"},
        {"'\\x00'", "column 2: this backslash starts no valid escape; double it"},
        {"'\\", "column 2: this backslash starts no valid escape; double it"},
        {"2s", "column 1: 2s is not a number; write one as 3, 0.5 or 1e-3, and a product as 2*s"},
        {"s + 07", "column 5: a whole number may not start with 0"},
        {"1e999", "column 1: this number is too large"},
    };
    check_refusals(cases, COUNT_OF(cases));
    const char *numbers[] = {"0x10", "1.2.3", "1e", "1_000"};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        assert_refused(parse(numbers[i]), test_format(": %s is not a number", numbers[i]));
    assert_refused(rule_parse(&test_arena, "s == 'a'", NULL, 8, &test_error),
                   "column 6: these tokens have no names; write an id instead");
}

static double value_of(const char *text) {
    double value;
    rule_values(parsed(text), NULL, 1, NULL, 0, &value);
    return value;
}

TEST(only_length_limits_a_flat_rule) {
    const char *longest = test_format("%s10", test_repeat("1+", 4999));
    assert_close(value_of(longest), 5009, 0);
    assert_close(value_of(test_format("%ss == 0", test_repeat("(s == -1) or ", 700))), 1, 0);
    assert_refused(parse(test_format("%s0", longest)),
                   "column 10001: the rule is longer than 10000 bytes");
}

TEST(nesting_has_a_limit) {
    /* Each level keeps as many values waiting as it can, so this fills the evaluator's stack. */
    const char *opening = test_repeat("0 or 1 and 7 == 1 + 6*min(2, ", 32);
    assert_close(
        value_of(test_format("%s0 or 1 and 7 == 1 + 2*3%s", opening, test_repeat(")", 32))), 1, 0);
    assert_close(value_of(test_format("%s3", test_repeat("-", 32))), 3, 0);
    assert_refused(parse(test_repeat("(", 9000)), "column 33: nested more than 32 levels deep");
    const char *parts[] = {"-", "not ", "tok[", "min(1, "};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        assert_refused(parse(test_repeat(parts[i], 33)), "nested more than 32 levels deep");
}

TEST(running_out_of_memory_is_not_bad_input) {
    assert_null(rule_parse(&(Arena){.failed = true}, "s", NULL, 0, &test_error));
    assert_int_equal(test_error.status, STATUS_FAILED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_outermost_operator_makes_a_condition),
        cmocka_unit_test(a_rule_knows_what_it_reads),
        cmocka_unit_test(names_become_ids),
        cmocka_unit_test(any_name_can_be_quoted),
        cmocka_unit_test(habits_from_elsewhere_get_the_way_out),
        cmocka_unit_test(bad_grammar_is_refused_at_its_column),
        cmocka_unit_test(bad_names_and_numbers_are_refused),
        cmocka_unit_test(only_length_limits_a_flat_rule),
        cmocka_unit_test(nesting_has_a_limit),
        cmocka_unit_test(running_out_of_memory_is_not_bad_input),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
