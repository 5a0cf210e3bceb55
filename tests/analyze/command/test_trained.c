/* The programs, end to end: what `circuits`, `composition`, `scores` and `timeline` find in trained
 * models. */
#include <string.h>

#include "tests/support/circuit_case.h"

/* Training is many times slower under the sanitizers, and the circuits form early. */
#ifdef KERNELS_UNTUNED
#define SETTINGS "--set train.steps=250 --set train.schedule=constant --set train.eval_rows=64"
#else
#define SETTINGS ""
#endif

static const char *train(const char *config) {
    const char *folder = scratch_path(config);
    if (!path_exists(folder))
        run_ok(TRAIN " configs/%s.toml --quiet --out %s " SETTINGS, config, folder);
    return folder;
}

static const Value *of_demo(const char *command) {
    return json_of("%s %s", command, train("induction"));
}

static const char *previous_token_head(void) {
    return json_text(json_row(of_demo("heads"), "heads", "role", "previous_token"), "name");
}

TEST(the_demos_composed_tables_peak_on_the_diagonal) {
    const char *writer = previous_token_head();
    const Value *found = of_demo("circuits");
    const Value *pair = json_row(found, "composed", "through", writer);
    assert_close(json_field(pair, "qk_diagonal"), 1, 0);
    const Value *reader = json_row(found, "heads", "name", json_text(pair, "head"));
    assert_true(json_field(reader, "qk_diagonal") < 0.5 &&
                json_field(reader, "copying_score") > 0.9);
    assert_close(json_field(json_row(found, "heads", "name", writer), "position_lag"), 1, 0);
    assert_contains(run_ok(ANALYZE " circuits %s", train("induction")),
                    test_format("qk through %s peaks at the destination's own token", writer));
}

TEST(the_demos_k_composition_stands_out_and_matters) {
    const Value *strongest = value_get(of_demo("composition"), "composition")->items[0];
    assert_string_equal(json_text(strongest, "from"), previous_token_head());
    assert_string_equal(json_text(strongest, "into"), "k");
    assert_true(json_field(strongest, "z") > 5 && json_field(strongest, "loss_change") > 0.1);

    const Value *term = json_row(of_demo("scores"), "terms", "head", json_text(strongest, "to"));
    assert_string_equal(json_text(term, "query"), "tokens");
    assert_string_equal(json_text(term, "key"), json_text(strongest, "from"));
    assert_true(json_field(term, "share") > 0.8 && json_field(term, "positivity") > 0.9);
}

TEST(the_demos_induction_score_rises_within_its_transition) {
    const Value *found = of_demo("timeline --rows 32");
    double halfway = json_field(json_row(found, "parts", "measure", "induction"), "halfway_step");
    assert_true(json_field(found, "transition_onset") < halfway &&
                halfway < json_field(found, "transition_end"));
    assert_true(json_field(json_row(found, "parts", "measure", "copying_score"), "halfway_step") <
                halfway);
}

TEST(info_knows_the_run) {
    const Value *found = of_demo("info");
    assert_close(json_field(found, "parameters"), 11552, 0);
    assert_string_equal(json_text(found, "positions"), "shortformer");
    assert_string_equal(json_text(found, "task"), "induction");
    assert_string_equal(json_text(found, "status"), "finished");
}

TEST(the_planted_skip_trigrams_come_first) {
    const char *folder = train("skip_trigram");
    const Value *found = json_of("circuits %s", folder),
                *listed = value_get(found, "skip_trigrams");
    for (int i = 0; i < 4; i++) {
        const Value *row = json_row(found, "skip_trigrams", "trigram",
                                    test_format("src%d ... dst%d -> out%d", i, i, i));
        int rank = 0;
        while (listed->items[rank] != row) rank++;
        assert_in_range(rank, 0, 3);
        assert_close(json_field(row, "observed_change"), json_field(row, "change"), 0.05);
        assert_close(json_field(row, "probability_with"), 0.8, 0.1);
    }
    const Value *asked =
        json_of("circuits %s --trigram src0,dst1,out0 --trigram 'src2 ... dst2 -> out2'", folder);
    assert_close(json_field(json_row(asked, "skip_trigrams", "source", "src0"), "change"), 0, 0.05);
    assert_close(
        json_field(json_row(asked, "skip_trigrams", "source", "src2"), "change"),
        json_field(json_row(found, "skip_trigrams", "trigram", "src2 ... dst2 -> out2"), "change"),
        1e-12);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_demos_composed_tables_peak_on_the_diagonal),
        cmocka_unit_test(the_demos_k_composition_stands_out_and_matters),
        cmocka_unit_test(the_demos_induction_score_rises_within_its_transition),
        cmocka_unit_test(info_knows_the_run),
        cmocka_unit_test(the_planted_skip_trigrams_come_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
