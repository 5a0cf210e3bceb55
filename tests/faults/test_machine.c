/* The shipped programs on a machine that kills them, fills up, or stops listening. */
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/runs.h"

TEST(a_run_survives_sigkill_at_50_moments) {
    assert_survives_kills(
        test_format(TRAIN " %s --threads 1 --set train.steps=600 --set train.schedule=cosine "
                          "--set train.checkpoint_every=200",
                    tiny_config()),
        50);
}

TEST(a_sweep_survives_sigkill) {
    assert_survives_kills(test_format(TRAIN
                                      " %s --set train.steps=300 --set train.checkpoint_every=150 "
                                      "--set train.optimizer=sgd --set train.momentum=0.9 "
                                      "--set sweep.seed=0,1 --set sweep.train.lr=0.01,1e4",
                                      tiny_config()),
                          16);
}

TEST(a_full_disk_fails_the_run_and_loses_nothing) {
    const char *full = scratch_path("full"), *roomy = scratch_path("roomy");
    const char *train = test_format(TRAIN " %s --set model.d_model=32 --out", tiny_config());
    run_ok("%s %s && %s %s --set train.steps=10", train, roomy, train, full);
    assert_fails(1, "model.safetensors: cannot write: File too large", "ulimit -f 8; %s %s", train,
                 full);
    assert_weights_open(full);
    run_ok("%s %s", train, full);
    assert_same_tree(full, roomy);

    const char *saved = scratch_file("saved.safetensors", "mine");
    assert_int_not_equal(
        run_command("ulimit -f 8; " ANALYZE " eval %s --save %s", full, saved).status, 0);
    assert_string_equal(read_whole(saved).data, "mine");
    assert_fails(1, "cannot write", "rm %s; ulimit -f 8; " ANALYZE " eval %s --save %s", saved,
                 full, saved);
    assert_null(strstr(run_ok("ls -A %s", scratch_path("")), "saved"));
}

/* Permissions do not bind root, so root runs the command as the user nobody. */
static Outcome run_unprivileged(const char *command) {
    enum { NOBODY = 65534 };
    const char *log = scratch_file("log", "");
    run_ok("chmod a+rx %s && chmod a+w %s", scratch_path(""), log);
    const char *line = test_format("%s 2>%s >/dev/null", command, log);
    pid_t process = fork();
    if (process == 0) {
        if (geteuid() != 0 || setuid(NOBODY) == 0) execl("/bin/sh", "sh", "-c", line, (char *)NULL);
        _exit(127);
    }
    int status = await_command(process);
    return (Outcome){status, "", read_whole(log).data};
}

TEST(a_read_only_folder_can_be_read_but_not_trained_in) {
    const char *folder = scratch_path("sealed");
    const char *train =
        test_format("%s/headlight-train %s/tiny.toml --out %s", folder, folder, folder);
    const char *analyze = test_format("%s/headlight-analyze eval %s/run", folder, folder);
    run_ok("mkdir %s && cp " TRAIN " " ANALYZE " %s %s && %s/run && chmod -R a+rX,a-w %s", folder,
           tiny_config(), folder, train, folder);
    if (run_unprivileged(test_format("ls %s", folder)).status != 0) skip();
    check_failure(run_unprivileged(test_format("%s/new", train)), 1, "Permission denied");
    check_failure(run_unprivileged(test_format("%s/run --set train.steps=30", train)), 1,
                  "Permission denied");
    check_failure(run_unprivileged(test_format("%s --save %s/x.safetensors", analyze, folder)), 1,
                  "Permission denied");
    assert_int_equal(run_unprivileged(test_format("%s/run", train)).status, 0);
    assert_int_equal(run_unprivileged(analyze).status, 0);
}

TEST(output_that_cannot_be_written_is_a_failure) {
    const char *run = scratch_path("run");
    const char *commands[] = {test_format(TRAIN " %s --json --out %s", tiny_config(), run),
                              TRAIN " --help", test_format(ANALYZE " paths %s --json", run)};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (path_exists("/dev/full"))
            assert_fails(1, "cannot write to standard output", "%s >/dev/full", commands[i]);
        assert_fails(1, "cannot write to standard output", "%s >&-", commands[i]);
    }
    assert_int_equal(state_of(run).status, RUN_FINISHED);
}

/* With standard error closed, the first file that is opened would take its place. */
TEST(messages_never_land_in_a_run_s_files) {
    const char *mute = scratch_path("mute"), *heard = scratch_path("heard");
    run_ok(TRAIN " %s --out %s && " TRAIN " %s --out %s 2>&-", tiny_config(), heard, tiny_config(),
           mute);
    assert_same_tree(mute, heard);
}

TEST(a_closed_pipe_ends_the_programs_quietly) {
    const char *run = scratch_path("piped");
    run_ok(TRAIN " %s --out %s", tiny_config(), run);
    const char *commands[] = {TRAIN " keys", test_format(ANALYZE " circuits %s", run)};
    signal(SIGPIPE, SIG_DFL);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        int ends[2];
        assert_int_equal(pipe(ends), 0);
        close(ends[0]);
        Outcome outcome = run_command("%s >&%d", commands[i], ends[1]);
        close(ends[1]);
        assert_int_equal(outcome.status, 128 + SIGPIPE);
        assert_string_equal(outcome.err, "");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_survives_sigkill_at_50_moments),
        cmocka_unit_test(a_sweep_survives_sigkill),
        cmocka_unit_test(a_full_disk_fails_the_run_and_loses_nothing),
        cmocka_unit_test(a_read_only_folder_can_be_read_but_not_trained_in),
        cmocka_unit_test(output_that_cannot_be_written_is_a_failure),
        cmocka_unit_test(messages_never_land_in_a_run_s_files),
        cmocka_unit_test(a_closed_pipe_ends_the_programs_quietly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
