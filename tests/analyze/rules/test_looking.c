/* The words for where a head looks, given rules that could mislead them. */
#include <string.h>

#include "analyze/rules/looking.h"
#include "tests/support/planted.h"

static const Quantity LAG = {OF_LAG, "d - s", .cost = 1}, MIRROR = {OF_MIRROR, "s + d", .cost = 1};
static const Factor PREVIOUS = {&LAG, 1, {{1, 1}}};

static Factor factor_of(const char *text, int value) {
    Quantities all = quantities_after(&test_arena, NULL, 0);
    int at = 0;
    while (at < all.count && strcmp(all.items[at].text, text) != 0) at++;
    require(at < all.count, "no quantity is %s", text);
    return (Factor){&all.items[at], 1, {{value, value}}};
}

/* Of a head that looks `lag` back, in rows of keys (0 or 1) and values, scored at the values. The
 * rule's terms are worth less and less. */
static const char *told(int lag, Formula formula, bool faithful) {
    TestModel *model = planted_model(1, 1);
    plant_lag(model, 0, 0, lag);
    plant_copy(model, 0, 0, SPACE_OUTPUT, 6);
    Dataset *rows = random_rows(&model->model.spec, 64, false, 0);
    for (size_t i = 0; i < rows->n_tokens; i++) {
        rows->tokens[i] = i % 2 ? 6 + rows->tokens[i] % 6 : rows->tokens[i] % 2;
        rows->targets[i] = i % 2 ? rows->tokens[i - (size_t)lag] : UNSCORED;
    }
    Subject subject = subject_on_rows(model, rows);
    TermWorth terms[] = {{.worth = 1}, {.worth = 0.1}};
    HeadAccount head = {.formula = formula,
                        .rule = formula_text(&test_arena, &formula, NULL),
                        .terms = terms,
                        .faithful = faithful};
    assert_ok(samples_draw(&test_arena, &subject, &head.sample, &test_error));
    List clauses = list_new(&test_arena);
    describe_looking(&model->model, &head, &clauses, &(Predicate){0});
    return list_text(&clauses);
}

TEST(a_steep_slope_in_distance_is_told_as_its_end) {
    Formula steep = {1, {{-12, .feature = factor_of("(d - s)", 0)}}};
    assert_contains(told(0, steep, true), "to the current token");
    assert_contains(told(1, steep, true), "to later positions");
}

TEST(one_place_is_not_told_by_the_values_that_stand_there) {
    Formula gated = {1, {{8, PREVIOUS, factor_of("tok[s] > tok[d]", 0)}}};
    assert_contains(told(1, gated, true), "to the previous token, among tokens no larger");
}

TEST(a_place_that_few_destinations_see_is_not_told_of_the_head) {
    Formula rare = {2, {{8, .feature = PREVIOUS}, {2, .feature = {&MIRROR, 1, {{1, 1}}}}}};
    assert_contains(told(1, rare, true), "to the previous token");
    assert_null(strstr(told(1, rare, true), "mirror"));
}

TEST(an_unfaithful_rule_is_told_by_its_main_term) {
    Formula both = {2, {{-0.5, .feature = factor_of("(d - s)", 0)}, {2, .feature = PREVIOUS}}};
    assert_contains(told(1, both, false), "to later positions");
    assert_contains(told(1, both, true), "to the previous token");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_steep_slope_in_distance_is_told_as_its_end),
        cmocka_unit_test(one_place_is_not_told_by_the_values_that_stand_there),
        cmocka_unit_test(a_place_that_few_destinations_see_is_not_told_of_the_head),
        cmocka_unit_test(an_unfaithful_rule_is_told_by_its_main_term),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
