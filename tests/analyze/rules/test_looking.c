/* The words for where a head looks, given rules that could mislead them. */
#include <math.h>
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

/* The rule's terms are worth less and less. */
static const char *words_for(const TestModel *model, const Dataset *rows, Formula formula,
                             bool faithful) {
    Subject subject = subject_on_rows(model, rows);
    TermWorth terms[] = {{.worth = 1}, {.worth = 0.1}, {.worth = 0.01}};
    HeadAccount head = {.formula = formula,
                        .rule = formula_text(&test_arena, &formula, NULL),
                        .terms = terms,
                        .faithful = faithful};
    assert_ok(samples_draw(&test_arena, &subject, &head.sample, &test_error));
    List clauses = list_new(&test_arena);
    describe_looking(&model->model, &head, &clauses, &(Predicate){0});
    return list_text(&clauses);
}

/* Of a head that looks `lag` back, in rows of keys (0 or 1) and values, scored at the values. */
static const char *told(int lag, Formula formula, bool faithful) {
    TestModel *model = planted_model(1, 1);
    plant_lag(model, 0, 0, lag);
    plant_copy(model, 0, 0, SPACE_OUTPUT, 6);
    Dataset *rows = random_rows(&model->model.spec, 64, false, 0);
    for (size_t i = 0; i < rows->n_tokens; i++) {
        rows->tokens[i] = i % 2 ? 6 + rows->tokens[i] % 6 : rows->tokens[i] % 2;
        rows->targets[i] = i % 2 ? rows->tokens[i - (size_t)lag] : UNSCORED;
    }
    return words_for(model, rows, formula, faithful);
}

/* Of a head that takes the latest token that is not 0, scored at the zeros. Those are most of the
 * tokens, so its choice is often the largest too, or the smallest, or the only one of its kind. */
static const char *told_of_latest(Formula formula) {
    TestModel *model = planted_model(1, 1);
    Matrix64 W_Q = weights_of(model, TENSOR_W_Q, 0, 0), W_K = weights_of(model, TENSOR_W_K, 0, 0);
    for (int t = 0; t < PLANTED_VOCAB; t++) {
        AT(W_Q, t, 0) = sqrt(PLANTED_VOCAB);
        AT(W_K, t, 0) = t > 0 ? 20 : 0;
        AT(W_K, SPACE_POSITION * PLANTED_CONTEXT + t, 0) = 1.2 * t;
    }
    plant_copy(model, 0, 0, SPACE_OUTPUT, 6);
    Dataset *rows = random_rows(&model->model.spec, 256, false, 0);
    Random random = random_stream(0, RANDOM_TEST, 0, 0);
    for (size_t i = 0, latest = 0; i < rows->n_tokens; i++) {
        bool kept = i % PLANTED_CONTEXT == 1 || random_below(&random, 5) == 0;
        rows->tokens[i] = kept ? 1 + rows->tokens[i] % (PLANTED_VOCAB - 1) : 0;
        latest = kept ? i : latest;
        rows->targets[i] = kept || i % PLANTED_CONTEXT == 0 ? UNSCORED : rows->tokens[latest];
    }
    return words_for(model, rows, formula, true);
}

TEST(recency_is_not_told_as_an_order_of_values_or_as_a_pair) {
    RuleTerm larger = {20, .feature = factor_of("tok[s] > tok[d]", 1)},
             recent = {-1.2, .feature = factor_of("(d - s)", 0)},
             faint = {0.01, .feature = factor_of("max(tok[s] - tok[d], 0)", 0)}, gated = larger;
    gated.gate = factor_of("tok[d]", 0);
    Formula ways[] = {{2, {larger, recent}}, {2, {gated, recent}}, {3, {larger, recent, faint}}};
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        assert_contains(told_of_latest(ways[i]), "to tokens larger than the current one");
    assert_contains(told_of_latest(ways[0]), "preferring the most recent");
}

/* Of a head whose score is `slope` times the token, scored at a separator that ends each row. The
 * separator gets no attention. */
static const char *told_at_separator(int separator, double slope, Formula formula) {
    TestModel *model = planted_model(1, 1);
    for (int t = 0; t < PLANTED_VOCAB; t++) {
        AT(weights_of(model, TENSOR_W_Q, 0, 0), t, 0) = sqrt(PLANTED_VOCAB);
        AT(weights_of(model, TENSOR_W_K, 0, 0), t, 0) = t == separator ? -99 : slope * t;
    }
    plant_copy(model, 0, 0, SPACE_OUTPUT, 6);
    Dataset *rows = random_rows(&model->model.spec, 256, false, 0);
    for (size_t i = 0; i < rows->n_tokens; i++) {
        bool last = (i + 1) % PLANTED_CONTEXT == 0;
        rows->tokens[i] = last ? separator : 1 + rows->tokens[i] % (PLANTED_VOCAB - 2);
        rows->targets[i] = last ? rows->tokens[i - 1] : UNSCORED;
    }
    return words_for(model, rows, formula, true);
}

TEST(a_separator_does_not_turn_the_largest_into_the_next_smaller) {
    Formula largest = {2,
                       {{99, .feature = factor_of("tok[s] < tok[d]", 1)},
                        {-3, .feature = factor_of("abs(tok[s] - tok[d])", 0)}}};
    assert_contains(told_at_separator(11, 3, largest), "largest token other than the current one");
}

TEST(steps_of_token_sets_are_told_as_the_order_that_they_make) {
    Formula steps = {.n_terms = 3};
    for (int t = 0; t < 3; t++) {
        steps.terms[t] = (RuleTerm){4, .feature = factor_of("tok[s]", 1)};
        steps.terms[t].feature.spans->high = t + 1;
    }
    assert_contains(told_at_separator(0, -3, steps), "smallest token other than the current one");
}

TEST(sets_that_overlap_are_told_once) {
    Formula steps = {2, {{4, .feature = PREVIOUS}, {4, .feature = {&LAG, 1, {{1, 2}}}}}};
    assert_contains(told(1, steps, true), "to the previous token");
    assert_null(strstr(told(1, steps, true), "back"));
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
        cmocka_unit_test(recency_is_not_told_as_an_order_of_values_or_as_a_pair),
        cmocka_unit_test(a_separator_does_not_turn_the_largest_into_the_next_smaller),
        cmocka_unit_test(steps_of_token_sets_are_told_as_the_order_that_they_make),
        cmocka_unit_test(sets_that_overlap_are_told_once),
        cmocka_unit_test(a_steep_slope_in_distance_is_told_as_its_end),
        cmocka_unit_test(one_place_is_not_told_by_the_values_that_stand_there),
        cmocka_unit_test(a_place_that_few_destinations_see_is_not_told_of_the_head),
        cmocka_unit_test(an_unfaithful_rule_is_told_by_its_main_term),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
