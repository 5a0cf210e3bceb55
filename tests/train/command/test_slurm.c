/* The script of --slurm, run by sh with a stand-in for scontrol. real.sh runs it under Slurm. */
#include <signal.h>
#include <string.h>

#include "common/run/sweep_folder.h"
#include "tests/support/runs.h"

static const char *write_script(const char *config, const char *out, const char *flags) {
    const char *script = run_ok(TRAIN " %s --slurm --out \"%s\" %s", config, out, flags);
    return scratch_file("job.sh", script);
}

static pid_t start_task(const char *script, int index) {
    const char *stand_in = scratch_file(
        "scontrol", test_format("#!/bin/sh\necho \"$@\" >>%s\n", scratch_path("calls")));
    run_ok("chmod +x %s && : >%s", stand_in, scratch_path("calls"));
    return start_command("env PATH=%s:\"$PATH\" SLURM_ARRAY_JOB_ID=77 SLURM_JOB_ID=77 "
                         "SLURM_ARRAY_TASK_ID=%d sh %s",
                         scratch_path(""), index, script);
}

static const char *calls(void) {
    return read_whole(scratch_path("calls")).data;
}

TEST(the_tasks_train_the_sweep_as_it_was_frozen) {
    scratch_file("a.txt", "0 1 2\n");
    scratch_file("b.txt", "2 1 0\n");
    const char *config = scratch_file(
        "s.toml", TINY_RUN
        "[sweep]\ntask.path = ['a.txt', 'b.txt']\n"
        "model.d_head = [2, 3]\nseed = {from = 1, to = 2}\nzip = ['task.path', 'model.d_head']\n");
    const char *out = scratch_path("it's 100% é"), *local = scratch_path("local");
    const char *script = write_script(config, out, "--set task.name=file --array 3");
    run_ok(TRAIN " %s --set task.name=file --out %s", config, local);
    scratch_file("s.toml", "edited since");
    assert_contains(read_whole(script).data, "--array=0-2\n");
    assert_contains(read_whole(script).data, "100%% é/slurm/%A_%a.log\"\n");
    for (int i = 0; i < 3; i++) assert_int_equal(await_command(start_task(script, i)), 0);
    assert_string_equal(calls(), "");
    /* The frozen sweep lists its data files by their absolute paths. */
    run_ok("diff -r -x " SWEEP_INDEX " -x slurm \"%s\" %s >&2", out, local);
}

TEST(a_large_sweep_stays_within_the_default_array_size) {
    const char *script =
        write_script(tiny_config(), scratch_path("large"), "--set 'sweep.seed={from=1, to=1500}'");
    assert_contains(read_whole(script).data, "--array=0-999\n");
}

static int signal_task(const char *name, int first, int second) {
    const char *out = scratch_path(name);
    pid_t task = start_task(
        write_script(tiny_config(), out, "--set 'sweep.seed=[0]' --set train.steps=1e12"), 0);
    SweepListing listing;
    assert_ok(sweep_list(&test_arena, out, &listing, &test_error));
    await_path(run_checkpoint_path(&test_arena, listing.runs[0].folder, 0));
    kill(task, first);
    if (second) kill(task, second);
    int status = await_command(task);
    assert_int_equal(state_of(listing.runs[0].folder).status, RUN_UNFINISHED);
    return status;
}

TEST(the_warning_requeues_this_task_alone) {
    assert_int_equal(signal_task("warned", SIGUSR1, 0), STATUS_STOPPED);
    assert_string_equal(calls(), "requeue 77_0\n");
}

TEST(a_cancelled_task_is_not_requeued_even_if_warned) {
    assert_int_equal(signal_task("cancelled", SIGTERM, SIGUSR1), STATUS_STOPPED);
    assert_string_equal(calls(), "");
}

TEST(a_task_that_made_no_progress_is_not_requeued) {
    const char *ready = scratch_path("ready");
    const char *idler = scratch_file(
        "idler", test_format("#!/bin/sh\ntrap 'echo \\\"steps_trained\\\":0,; exit 75' USR1\n"
                             ": >%s\nwhile :; do sleep 0.01; done\n",
                             ready));
    const char *script =
        write_script(tiny_config(), scratch_path("idle"), "--set 'sweep.seed=[0]'");
    script = scratch_file(
        "idle.sh", run_ok("chmod +x %s; sed 's|^program=.*|program=%s|' %s", idler, idler, script));
    pid_t task = start_task(script, 0);
    await_path(ready);
    kill(task, SIGUSR1);
    assert_int_equal(await_command(task), STATUS_STOPPED);
    assert_string_equal(calls(), "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tasks_train_the_sweep_as_it_was_frozen),
        cmocka_unit_test(a_large_sweep_stays_within_the_default_array_size),
        cmocka_unit_test(the_warning_requeues_this_task_alone),
        cmocka_unit_test(a_cancelled_task_is_not_requeued_even_if_warned),
        cmocka_unit_test(a_task_that_made_no_progress_is_not_requeued),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
