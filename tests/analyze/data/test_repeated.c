/* --repeated: the rows, and the induction test on them. */
#include "analyze/data/repeated.h"
#include "tests/support/planted.h"
#include "tests/support/runs.h"

static const char *role_of(const Value *json, size_t head) {
    return value_get(value_get(json, "heads")->items[head], "role")->string;
}

TEST(repeated_rows_are_the_data_s_own_tokens_said_twice) {
    TestModel *model = planted_model(1, 1);
    Data data = data_of_dataset(typed_rows(&model->model.spec, "9 1 2 3 4 1 1 1 1 1 1 1\n9 5 6"));
    assert_ok(data_repeat_random(&test_arena, &model->model, 2400, &data, &test_error));
    Row row = data_new_row(&test_arena, &data, true);
    double by_period[6] = {0}, by_token[PLANTED_VOCAB] = {0};
    for (int r = 0; r < data.n_rows; r++) {
        data_row(&data, r, &row);
        const int32_t *tokens = row.sequence.tokens;
        int period = row.sequence.length / 2;
        assert_int_equal(tokens[0], 9);
        assert_in_range(period, 3, 5);
        for (int i = 1; i <= period; i++) {
            for (int j = 1; j < row.sequence.length; j++)
                assert_int_equal(tokens[j] == tokens[i], j == i || j == i + period);
            assert_true(row.sequence.classes[i] == CLASS_FIRST_PASS &&
                        row.sequence.classes[i + period] == CLASS_REPEATED);
        }
        by_period[period]++;
        by_token[tokens[1]]++;
    }
    for (int period = 3; period <= 5; period++) assert_close(by_period[period], 800, 4 * 23);
    for (int token = 0; token < PLANTED_VOCAB; token++)
        assert_close(by_token[token], token >= 1 && token <= 6 ? 400 : 0, 4 * 18);
}

TEST(the_induction_test_needs_no_data_and_is_not_passed_by_a_fixed_lag) {
    const Value *json = analyze_json(test_format(
        "heads %s --repeated", write_model(planted_induction(), "bare.safetensors", NULL)));
    assert_string_equal(role_of(json, 5), "induction");
    assert_true(json_field(json, "repeated_loss") < 1 && json_field(json, "first_pass_loss") > 2);
    TestModel *lagging = planted_model(1, 1);
    plant_lag(lagging, 0, 0, 5);
    const char *path = write_model(lagging, "lag.safetensors", NULL);
    json = analyze_json(test_format("heads %s --repeated", path));
    assert_string_equal(role_of(json, 0), "none");
    assert_fails(2, "must fit in a row twice", ANALYZE " heads %s --repeated --tokens '1 2 3'",
                 path);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(repeated_rows_are_the_data_s_own_tokens_said_twice),
        cmocka_unit_test(the_induction_test_needs_no_data_and_is_not_passed_by_a_fixed_lag),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
