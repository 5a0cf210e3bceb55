/* The bench command's arithmetic. Nothing here depends on how long anything takes. */
#include "tests/support/support.h"

#include <string.h>

#include "common/format/json.h"

TEST(the_figures_agree_with_the_workload) {
    const char *out = run_ok(TRAIN " bench tests/bench/workloads/tiny.toml --seconds 0 --json");
    const Value *json = json_parse(&test_arena, "output", bytes_of(out), &test_error);
    assert_ok(json);
    double seconds = value_get(json, "ms_per_step")->number / 1e3;
    assert_close(value_get(json, "tokens_per_second")->number * seconds, 128 * 16, 1e-6);
    /* A token: four 32 x 32 maps, 8.5 keys and values of 32, a 32 x 16 unembedding. */
    double textbook = 6.0 * 128 * 16 * (4 * 32 * 32 + 17 * 32 + 32 * 16);
    assert_close(value_get(json, "textbook_gflops")->number * 1e9 * seconds, textbook, 1e-3);
    double peak = value_get(json, "peak_gflops")->number * 1e9;
    assert_close(value_get(json, "share_of_peak")->number * peak * seconds,
                 textbook - 6.0 * 3 * 32 * 32 * (128 * 16 - 32), 1e-3);
}

TEST(an_unknown_instruction_set_is_refused) {
    Outcome outcome = run_command("HEADLIGHT_KERNELS=mmx " TRAIN " bench configs/induction.toml");
    assert_int_equal(outcome.status, STATUS_BAD_INPUT);
    assert_contains(outcome.err, "portable");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_figures_agree_with_the_workload),
        cmocka_unit_test(an_unknown_instruction_set_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
