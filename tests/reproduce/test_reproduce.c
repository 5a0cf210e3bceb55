/* The quickest experiments, the table of claims, and every shipped config. */
#include "tests/support/support.h"

#include <string.h>

#define REPRODUCE BUILD_FOLDER "/tests/reproduce/reproduce"

TEST(the_quickest_experiments_reproduce) {
    Outcome outcome =
        run_command(REPRODUCE " %s bigram skip_trigram skip_trigram_bug", scratch_path("runs"));
    require(outcome.status == 0, "%s%s", outcome.out, outcome.err);
    assert_contains(outcome.out, "planted triples among the first four");
    assert_contains(outcome.out, "Every claim holds");
}

TEST(an_undertrained_model_fails_its_claim) {
    /* A tree with the same programs, and a config that stops early. */
    const char *tree = scratch_path("tree");
    run_ok("mkdir -p %s/configs && ln -s \"$PWD\"/[!c]* %s", tree, tree);
    run_ok("sed 's/^steps.*/steps = 20/' configs/bigram.toml >%s/configs/bigram.toml", tree);
    Outcome outcome = run_command("cd %s && " REPRODUCE " short bigram", tree);
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.out, "FAILS");
}

TEST(a_misspelt_experiment_gets_the_nearest) {
    Outcome outcome = run_command(REPRODUCE " %s bigram markow", scratch_path("runs"));
    assert_int_equal(outcome.status, 2);
    assert_string_equal(outcome.out, "");
    assert_contains(outcome.err, "did you mean markov?");
}

TEST(every_config_is_valid_and_says_what_to_expect) {
    const char **names = NULL;
    size_t count = 0;
    assert_ok(folder_list(&test_arena, "configs", &names, &count, &test_error));
    assert_true(count > 10);
    for (size_t i = 0; i < count; i++) {
        const char *path = test_format("configs/%s", names[i]);
        if (!strstr(path, ".toml")) continue;
        assert_contains(read_whole(path).data, "Expect ");
        run_ok(TRAIN " %s --dry-run --out %s", path, scratch_path("dry"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_quickest_experiments_reproduce),
        cmocka_unit_test(an_undertrained_model_fails_its_claim),
        cmocka_unit_test(a_misspelt_experiment_gets_the_nearest),
        cmocka_unit_test(every_config_is_valid_and_says_what_to_expect),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
