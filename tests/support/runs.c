#include "tests/support/runs.h"

#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "common/base/machine.h"
#include "common/format/json.h"
#include "common/model/checkpoint.h"

const char *tiny_config(void) {
    const char *path = scratch_path("tiny.toml");
    return path_exists(path) ? path : scratch_file("tiny.toml", TINY_RUN);
}

pid_t start_command(const char *format, ...) {
    char command[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    const char *line = test_format("exec %s >/dev/null 2>&1", command);
    pid_t process = fork();
    require(process >= 0, "cannot fork");
    if (process > 0) return process;
    execl("/bin/sh", "sh", "-c", line, (char *)NULL);
    _exit(127);
}

int await_command(pid_t process) {
    int status;
    require(waitpid(process, &status, 0) == process, "cannot wait");
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void pause_for(double seconds) {
    time_t whole = (time_t)seconds;
    nanosleep(&(struct timespec){whole, (long)((seconds - (double)whole) * 1e9)}, NULL);
}

void await_path(const char *path) {
    for (double give_up = machine_seconds() + 120; !path_exists(path); pause_for(0.001))
        require(machine_seconds() < give_up, "%s never appeared", path);
}

void assert_same_tree(const char *folder, const char *other) {
    run_ok("diff -r '%s' '%s' >&2", folder, other);
}

RunState state_of(const char *folder) {
    RunState state;
    assert_ok(run_state(folder, &state, &test_error));
    return state;
}

Metrics metrics_in(const char *folder) {
    Metrics metrics;
    assert_ok(metrics_read(&test_arena, folder, &metrics, &test_error));
    return metrics;
}

const Value *json_member(const char *json, const char *key) {
    const Value *root = json_parse(&test_arena, "output", (Bytes){json, strlen(json)}, &test_error);
    require(root, "%s", test_error.message);
    const Value *member = value_get(root, key);
    require(member, "no %s in %.900s", key, json);
    return member;
}

void check_failure(Outcome outcome, int status, const char *words) {
    require(outcome.status == status, "exited with %d, not %d:\n%s", outcome.status, status,
            outcome.err);
    assert_contains(outcome.err, words);
}

void assert_weights_open(const char *folder) {
    Arena scratch = {0};
    const char **names = NULL;
    size_t count = 0;
    if (path_exists(folder)) assert_ok(folder_list(&scratch, folder, &names, &count, &test_error));
    for (size_t i = 0; i < count; i++) {
        const char *path = path_join(&scratch, folder, names[i]);
        Checkpoint checkpoint;
        if (path_is_folder(path)) assert_weights_open(path);
        if (strcmp(names[i], RUN_RESUME) == 0)
            assert_int_not_equal(state_of(folder).status, RUN_DAMAGED);
        else if (fnmatch("*.safetensors", names[i], FNM_PERIOD) == 0)
            assert_ok(checkpoint_read(&scratch, path, &checkpoint, &test_error));
    }
    arena_free(&scratch);
}

/* Half of the time a request to stop comes first, so that the kill finds a commit under way. */
static bool kill_lands(const char *command, const char *out, double duration, Random *random) {
    pid_t process = start_command("%s --out %s", command, out);
    pause_for(duration * random_uniform(random));
    if (random_below(random, 2)) {
        kill(process, SIGTERM);
        pause_for(0.004 * random_uniform(random));
    }
    kill(process, SIGKILL);
    int status = await_command(process);
    require(status == 0 || status == STATUS_STOPPED || status == 128 + SIGTERM ||
                status == 128 + SIGKILL,
            "exited with %d", status);
    assert_weights_open(out);
    return status == 128 + SIGKILL;
}

void assert_survives_kills(const char *command, int n_kills) {
    const char *calm = scratch_path("undisturbed"), *out = scratch_path("killed");
    double duration = -machine_seconds();
    run_ok("rm -rf %s && %s --out %s", calm, command, calm);
    duration += machine_seconds();
    Random random = random_stream(0, RANDOM_TEST, 0, 0);
    for (int landed = 0; landed < n_kills;) {
        run_ok("rm -rf %s", out);
        int hits = kill_lands(command, out, duration, &random);
        hits += kill_lands(command, out, duration / 2, &random); /* and during the recovery */
        if (hits == 0) duration *= 0.8; /* the machine has become quieter */
        landed += hits;
        run_ok("%s --out %s", command, out);
        assert_same_tree(calm, out);
    }
}
