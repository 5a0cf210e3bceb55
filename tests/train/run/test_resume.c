/* Running the same command again: what resumes, what is rebuilt and what is refused. */
#include <signal.h>
#include <string.h>

#include "common/run/lock.h"
#include "tests/support/runs.h"

#define ENDLESS "--set train.steps=1e12 --set train.checkpoint_every=50 --threads 1"

static const char *command(const char *name) {
    return test_format(TRAIN " %s --out %s", tiny_config(), scratch_path(name));
}

static const char *inside(const char *name, const char *file) {
    return path_join(&test_arena, scratch_path(name), file);
}

/* A copy of a finished run, under a new name. */
static const char *finished(const char *name) {
    run_ok("%s && cp -R %s %s", command("original"), scratch_path("original"), scratch_path(name));
    return scratch_path(name);
}

TEST(each_signal_saves_and_the_run_goes_on_to_the_same_bytes) {
    const int signals[] = {SIGINT, SIGTERM, SIGUSR1};
    const char *out = scratch_path("stopped");
    int64_t step = 0;
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        pid_t process = start_command("%s " ENDLESS, command("stopped"));
        await_path(run_checkpoint_path(&test_arena, out, step / 50 * 50 + 50));
        RunStatus during = state_of(out).status;
        kill(process, signals[i]);
        kill(process, signals[i]);
        assert_int_equal(await_command(process), STATUS_STOPPED);
        assert_int_equal(during, RUN_RUNNING);
        assert_int_equal(state_of(out).status, RUN_UNFINISHED);
        assert_true(state_of(out).step > step);
        step = state_of(out).step;
    }
    run_ok("%s --set train.steps=%lld", command("straight"), (long long)step);
    assert_true(same_contents(inside("stopped", RUN_MODEL), inside("straight", RUN_MODEL)));
    const char *rows = read_whole(inside("stopped", RUN_METRICS)).data;
    assert_memory_equal(rows, read_whole(inside("straight", RUN_METRICS)).data, strlen(rows));
}

TEST(an_extended_run_is_the_longer_run) {
    finished("extended");
    const char *json = run_ok("%s --set train.steps=40 --json", command("extended"));
    assert_int_equal(json_member(json, "steps_trained")->integer, 20);
    run_ok("%s --set train.steps=40", command("longer"));
    assert_same_tree(scratch_path("extended"), scratch_path("longer"));
}

TEST(a_finished_run_is_left_alone) {
    const char *out = finished("alone"), *listing = run_ok("ls -liR %s", out);
    assert_contains(run_ok("%s --set train.eval_every=2", command("alone")), "already finished");
    assert_string_equal(run_ok("ls -liR %s", out), listing);
}

TEST(what_is_lost_is_rebuilt_from_the_resume_file) {
    static const char *const mishaps[] = {
        "rm model.safetensors metrics.csv config.toml",
        "echo step > model.safetensors; printf step, > metrics.csv",
        "cp checkpoints/step-00000010.safetensors model.safetensors; echo 25,1 >> metrics.csv",
        "cp ../stranger/model.safetensors .",
    };
    run_ok("%s --set seed=1", command("stranger"));
    const char *out = finished("mishap");
    for (size_t i = 0; i < COUNT_OF(mishaps); i++) {
        run_ok("(cd %s; %s) && %s", out, mishaps[i], command("mishap"));
        assert_same_tree(out, scratch_path("original"));
    }
}

TEST(other_settings_are_refused_by_name) {
    const char *out = finished("other");
    assert_fails(2, "seed was 0 and is now 1, train.lr was 0.01 and is now 0.5",
                 "%s --set train.lr=0.5 --set seed=1", command("other"));
    assert_fails(2, "task.name was", "%s --set task.name=bigram", command("other"));
    assert_fails(2, "steps may only grow", "%s --set train.steps=10", command("other"));
    assert_fails(2, "holds a single run", "%s --set sweep.seed=0,1", command("other"));
    assert_same_tree(out, scratch_path("original"));
    run_ok("%s --set train.schedule=linear", command("falling"));
    assert_fails(2, "constant rate", "%s --set train.schedule=linear --set train.steps=40",
                 command("falling"));
}

TEST(trained_weights_are_never_started_over) {
    const char *out = finished("lost"), *resume = inside("lost", RUN_RESUME);
    Bytes bytes = read_whole(resume);
    ((char *)bytes.data)[bytes.size - 1] ^= 1;
    assert_ok(file_publish(resume, bytes.data, bytes.size, &test_error));
    assert_fails(2, "cannot resume", "%s", command("lost"));
    assert_int_equal(state_of(out).status, RUN_DAMAGED);
    assert_fails(2, "no resume.safetensors", "rm %s; %s", resume, command("lost"));
    assert_fails(2, "no resume.safetensors", "rm -r %s/checkpoints; %s", out, command("lost"));
    assert_int_equal(state_of(out).status, RUN_DAMAGED);
    assert_true(same_contents(inside("lost", RUN_MODEL), inside("original", RUN_MODEL)));
}

TEST(a_user_s_own_files_are_never_overwritten) {
    run_ok("mkdir %s && cp %s %s", scratch_path("mine"), tiny_config(), inside("mine", RUN_CONFIG));
    assert_fails(2, "already holds a config.toml", "%s", command("mine"));
    assert_string_equal(run_ok("ls -A %s", scratch_path("mine")), "config.toml\n");
    assert_fails(2, "is a file", "%s", command("tiny.toml"));

    const char *names[] = {RUN_MODEL, RUN_METRICS, "checkpoints/step-00000000.safetensors"};
    run_ok("mkdir -p %s", inside("held", RUN_CHECKPOINTS));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *path = scratch_file(test_format("held/%s", names[i]), "mine");
        assert_fails(2, test_format("already holds a %s", path_name(path)), "%s", command("held"));
        assert_string_equal(run_ok("cat %s && rm %s", path, path), "mine");
    }
    const char *notes = scratch_file("held/.notes.2024.tmp", "mine");
    assert_string_equal(run_ok("%s --quiet && cat %s", command("held"), notes), "mine");
}

TEST(a_dry_run_warns_of_a_folder_that_training_would_refuse) {
    const char *out = finished("dry");
    assert_fails(0, "seed was 0 and is now 1", "%s --dry-run --set seed=1", command("dry"));
    assert_string_equal(run_command("%s --dry-run", command("dry")).err, "");
    assert_fails(2, "is a run, not a config", TRAIN " %s", out);
}

TEST(the_same_ids_under_other_names_are_other_data) {
    const char *train = test_format("%s --set task.name=file --set task.path=%s", command("named"),
                                    scratch_file("names.txt", "a cat sat\nsat a cat\n"));
    run_ok("%s", train);
    scratch_file("names.txt", "a dog sat\nsat a dog\n");
    assert_fails(2, "trained on other data", "%s --set train.steps=30", train);
}

TEST(a_run_goes_on_with_another_reading_only_of_the_same_rows) {
    const char *train = test_format("%s --set task.name=file --set task.path=%s", command("read"),
                                    scratch_file("read.txt", "3 1 2 3\n4 4 1 0\n"));
    run_ok("%s", train);
    assert_fails(2, "trained on other data", "%s --set train.steps=30 --set task.index=yes", train);
    run_ok("%s --set train.steps=30 --set task.index=no", train);
    assert_true(path_exists(run_checkpoint_path(&test_arena, scratch_path("read"), 30)));
}

TEST(a_model_too_large_is_refused_before_its_task_is_opened) {
    const char *huge = test_format("%s --set task.name=file --set task.path=absent --set "
                                   "model.d_model=65536 --set model.n_layers=64",
                                   command("huge"));
    assert_fails(2, "of memory", "%s", huge);
    assert_fails(2, "of memory", "%s --set sweep.seed=0,1", huge);
    assert_false(path_exists(scratch_path("huge")));
}

TEST(data_is_known_by_its_contents) {
    const char *data = scratch_file("data.txt", "3 1 2 3\n4 4 1\n");
    const char *train = test_format("%s --set task.name=file --set task.path=", command("filed"));
    run_ok("%s%s", train, data);
    const char *moved = scratch_file("moved.csv", "3,1,2,3\r\n4,4,1");
    scratch_file("data.txt", "3 1 2 3\n4 4 2\n");
    assert_fails(2, "trained on other data", "%s%s --set train.steps=30", train, data);
    assert_fails(2, "is not what", ANALYZE " eval %s", scratch_path("filed"));
    run_ok("%s%s", train, moved);
    run_ok("mv %s %s", scratch_path("filed"), scratch_path("elsewhere"));
    run_ok(ANALYZE " eval %s", run_checkpoint_path(&test_arena, scratch_path("elsewhere"), 10));
    run_ok(TRAIN " %s --out %s --set train.steps=30", inside("elsewhere", RUN_CONFIG),
           scratch_path("elsewhere"));
    assert_int_equal(state_of(scratch_path("elsewhere")).step, 30);
}

TEST(starting_weights_are_known_by_their_contents) {
    const char *trunk = finished("trunk"),
               *from = test_format("%s --set model.init_from=%s", command("branch"), trunk);
    run_ok("%s && %s --set train.steps=30", from, command("trunk"));
    assert_fails(2, "started from other weights", "%s", from);
    run_ok("%s/checkpoints/step-00000020.safetensors", from);
}

TEST(a_locked_run_is_not_trained) {
    const char *out = finished("locked");
    Lock lock;
    assert_ok(lock_take(&test_arena, out, &lock, &test_error));
    assert_fails(1, "another process is training it", "%s --set train.steps=30", command("locked"));
    lock_release(&lock);
    assert_same_tree(out, scratch_path("original"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_signal_saves_and_the_run_goes_on_to_the_same_bytes),
        cmocka_unit_test(an_extended_run_is_the_longer_run),
        cmocka_unit_test(a_finished_run_is_left_alone),
        cmocka_unit_test(what_is_lost_is_rebuilt_from_the_resume_file),
        cmocka_unit_test(other_settings_are_refused_by_name),
        cmocka_unit_test(trained_weights_are_never_started_over),
        cmocka_unit_test(a_user_s_own_files_are_never_overwritten),
        cmocka_unit_test(a_dry_run_warns_of_a_folder_that_training_would_refuse),
        cmocka_unit_test(the_same_ids_under_other_names_are_other_data),
        cmocka_unit_test(a_run_goes_on_with_another_reading_only_of_the_same_rows),
        cmocka_unit_test(a_model_too_large_is_refused_before_its_task_is_opened),
        cmocka_unit_test(data_is_known_by_its_contents),
        cmocka_unit_test(starting_weights_are_known_by_their_contents),
        cmocka_unit_test(a_locked_run_is_not_trained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
