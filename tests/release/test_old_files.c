/* format-1/ is a run folder that Headlight 0.1.0 wrote, and format-2/ one whose model has a mask
 * and its own scale, epsilon and base. Never regenerate them: a new format gets a new fixture. */
#include <string.h>

#include "common/run/metrics.h"
#include "tests/support/runs.h"

#define FIXTURE "tests/release/format-1"

static const char *copy_of_fixture(const char *name) {
    run_ok("cp -R " FIXTURE " %s && chmod -R u+w %s", scratch_path(name), scratch_path(name));
    return scratch_path(name);
}

static double last_loss(const char *folder) {
    Metrics metrics;
    assert_ok(metrics_read(&test_arena, folder, &metrics, &test_error));
    return metrics_last(&metrics, "eval_loss");
}

TEST(it_opens_and_is_analysed) {
    assert_weights_open(FIXTURE);
    assert_int_equal(state_of(FIXTURE).status, RUN_FINISHED);
    const char *eval = run_ok(ANALYZE " eval " FIXTURE " --rows 8 --json");
    assert_close(json_member(eval, "loss")->number, last_loss(FIXTURE), 1e-5);
    const char *paths = run_ok(ANALYZE " paths " FIXTURE " --rows 8 --json");
    assert_close(json_member(paths, "reconstruction_error")->number, 0, 1e-10);
    run_ok(ANALYZE " timeline " FIXTURE " --rows 8");
}

TEST(format_2_opens_as_the_model_that_was_trained) {
    const char *folder = "tests/release/format-2";
    assert_weights_open(folder);
    assert_contains(read_whole(path_join(&test_arena, folder, RUN_MODEL)).data + sizeof(uint64_t),
                    "\"headlight_format\":\"2\"");
    const char *eval = run_ok(ANALYZE " eval %s --rows 8 --json", folder);
    assert_close(json_member(eval, "loss")->number, last_loss(folder), 1e-5);
}

/* Another release may round differently, but not lose the optimizer's state or the place. */
TEST(it_resumes) {
    const char *old = copy_of_fixture("old"), *straight = scratch_path("straight");
    const char *train = TRAIN " " FIXTURE "/config.toml --set train.steps=20 --json --out";
    assert_int_equal(json_member(run_ok("%s %s", train, old), "steps_trained")->integer, 10);
    run_ok("%s %s", train, straight);
    assert_close(last_loss(old), last_loss(straight), 1e-5);
}

TEST(a_sweep_still_knows_it_by_its_id) {
    run_ok("mkdir %s", scratch_path("sweep"));
    copy_of_fixture("sweep/seed=0-6f8c2a103c58");
    const char *json =
        run_ok(TRAIN " " FIXTURE "/config.toml --set 'sweep.seed=[0]' --json --out %s",
               scratch_path("sweep"));
    assert_int_equal(json_member(json, "steps_trained")->integer, 0);
}

static void claim_version_9(const char *folder, const char *name) {
    static const char entry[] = "\"headlight_format\":\"";
    const char *path = path_join(&test_arena, folder, name);
    Bytes bytes = read_whole(path);
    char *at = strstr(bytes.data + sizeof(uint64_t), entry);
    require(at, "%s has no version", path);
    at[strlen(entry)] = '9';
    assert_ok(file_publish(path, bytes.data, bytes.size, &test_error));
}

TEST(a_newer_one_is_refused_by_name) {
    const char *newer = copy_of_fixture("newer");
    claim_version_9(newer, RUN_MODEL);
    claim_version_9(newer, RUN_RESUME);
    assert_fails(2, "version 9", ANALYZE " eval %s", newer);
    assert_fails(2, "version 9", TRAIN " " FIXTURE "/config.toml --out %s", newer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_opens_and_is_analysed),
        cmocka_unit_test(format_2_opens_as_the_model_that_was_trained),
        cmocka_unit_test(it_resumes),
        cmocka_unit_test(a_sweep_still_knows_it_by_its_id),
        cmocka_unit_test(a_newer_one_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
