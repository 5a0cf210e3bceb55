/* Fails the Nth allocation, and the Nth write, fsync or rename: once, and from then on. */
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/text.h"
#include "tests/faults/inject.h"
#include "tests/support/runs.h"

#define FAULTY_TRAIN BUILD_FOLDER "/tests/faults/headlight-train"
#define FAULTY_ANALYZE BUILD_FOLDER "/tests/faults/headlight-analyze"

typedef struct {
    const char *prepare; /* a command that fills the empty folder `work` */
    const char *command;
    long allocations, disk_calls; /* how many of each to fail, unless EVERY_FAULT is set */
    bool same_output;             /* whether what it prints is the same every time */
} Scenario;

static long reported(Outcome outcome, const char *word) {
    const char *report = strstr(outcome.err, FAULT_REPORT);
    require(report, "exited with %d and no report:\n%s", outcome.status, outcome.err);
    return strtol(strstr(report, word) + strlen(word), NULL, 10);
}

static Outcome attempt(const Scenario *scenario, const char *fault) {
    const char *work = scratch_path("work");
    if (path_exists(work)) run_ok("rm -rf %s", work);
    assert_int_equal(mkdir(work, 0777), 0);
    return run_command("%s && %s %s", scenario->prepare ? scenario->prepare : ":", fault,
                       scenario->command);
}

/* A program may shrug a failure off, but then its results must be right. */
static void try_fault(const Scenario *scenario, Outcome calm, const char *fault,
                      const char *cause) {
    const char *work = scratch_path("work");
    Outcome outcome = attempt(scenario, fault);
    const char *context = test_format("%s %s\nexited with %d:\n%s", fault, scenario->command,
                                      outcome.status, outcome.err);
    require(strstr(outcome.err, FAULT_REPORT) && reported(outcome, "leaked") == 0, "%s", context);
    if (outcome.status == STATUS_FAILED && strstr(outcome.err, cause)) {
        if (rmdir(work) == 0) return; /* it wrote nothing, so there is nothing to recover from */
        assert_weights_open(work);
        outcome = run_command("%s", scenario->command);
    }
    require(outcome.status == calm.status, "%sand then with %d:\n%s", context, outcome.status,
            outcome.err);
    require(!scenario->same_output || strcmp(outcome.out, calm.out) == 0, "%sand printed:\n%.900s",
            context, outcome.out);
    Outcome diff = run_command("diff -r %s %s", scratch_path("calm"), work);
    require(diff.status == 0, "%sand left:\n%.900s", context, diff.out);
}

/* Fails `sample` of the calls, evenly spread, by turns once and from then on. With EVERY_FAULT it
 * fails each call once, and several hundred of them from then on. */
static void try_calls(const Scenario *scenario, Outcome calm, const char *variable, long n_calls,
                      long sample, const char *cause) {
    bool every = getenv("EVERY_FAULT");
    if (every || sample > n_calls) sample = n_calls;
    for (long i = 0; i < sample; i++) {
        long n = 1 + (2 * i + 1) * n_calls / (2 * sample);
        if (every || i % 2 == 0)
            try_fault(scenario, calm, test_format("%s=%ld", variable, n), cause);
        if (every ? i % (1 + n_calls / 600) == 0 : i % 2 == 1)
            try_fault(scenario, calm, test_format("%s=%ld+", variable, n), cause);
    }
}

static void try_all(Scenario scenario) {
    const char *kept = scratch_path("calm");
    Outcome calm = attempt(&scenario, "");
    require(reported(calm, "leaked") == 0 && calm.status == 0, "%s\n%s", scenario.command,
            calm.err);
    run_ok("rm -rf %s && mv %s %s", kept, scratch_path("work"), kept);
    long allocations = reported(calm, "allocations"), disk_calls = reported(calm, "disk");
    if (getenv("EVERY_FAULT"))
        print_message("%ld allocations, %ld disk calls: %s\n", allocations, disk_calls,
                      scenario.command);
    try_calls(&scenario, calm, "FAIL_ALLOCATION", allocations, scenario.allocations,
              "out of memory");
    try_calls(&scenario, calm, "FAIL_DISK", disk_calls, scenario.disk_calls, ": cannot ");
}

static const char *train_command(const char *flags) {
    return test_format(
        FAULTY_TRAIN
        " %s --set train.steps=4 --set train.checkpoint_every=4 --threads 2 --out %s %s",
        tiny_config(), scratch_path("work/out"), flags);
}

/* A command that puts the folder that `flags` trains in place. */
static const char *starting_from(const char *flags) {
    const char *start = scratch_path("start");
    run_ok("rm -rf %s %s && %s && mv %s %s", start, scratch_path("work"), train_command(flags),
           scratch_path("work/out"), start);
    return test_format("cp -R %s %s", start, scratch_path("work/out"));
}

TEST(a_run) {
    try_all((Scenario){NULL, train_command(""), 16, LONG_MAX, false});
}

TEST(a_run_that_goes_on_from_files) {
    const char *data = scratch_file("rows.txt", "a b c\nc b e d\n"), *first = scratch_path("first");
    const char *file = test_format("--set task.name=file --set task.path=%s", data);
    run_ok(TRAIN " %s %s --out %s", tiny_config(), file, first);
    const char *flags = test_format("%s --set model.init_from=%s --json", file, first);
    try_all((Scenario){starting_from(flags),
                       train_command(test_format("%s --set train.steps=8", flags)), 8, 8, false});
}

TEST(a_run_in_phases) {
    const char *flags = "--set phase.0.from_step=2 --set phase.0.task.name=bigram "
                        "--set \"phase.0.model.clamp=[{heads='L0', pattern='s'}]\"";
    try_all((Scenario){NULL, train_command(flags), 16, LONG_MAX, false});
}

TEST(a_learning_coefficient) {
    const char *llc =
        test_format(FAULTY_TRAIN " llc %s --by-head --class seen --chains 1 --draws 8 "
                                 "--burn-in 0 --step-size 1e-9 --threads 1",
                    scratch_path("work/out"));
    try_all((Scenario){starting_from(""), llc, 2, 2, true});
}

TEST(a_sweep_that_grows) {
    try_all((Scenario){starting_from("--set 'sweep.seed=[0]'"),
                       train_command("--set 'sweep.seed={from=0, to=1}' --set train.steps=8"), 8, 8,
                       false});
}

TEST(the_trainer_s_other_commands) {
    const char *commands[] = {train_command("--dry-run"), train_command("--dry-run --json"),
                              FAULTY_TRAIN " keys", FAULTY_TRAIN " --help",
                              test_format(FAULTY_TRAIN " sample %s", tiny_config())};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        try_all((Scenario){NULL, commands[i], 2, 0, true});
    try_all((Scenario){NULL, train_command("--set sweep.seed=0,1 --slurm"), 2, 2, false});
}

static void try_analysis(const char *command, const char *subject, const char *flags) {
    try_all((Scenario){NULL, test_format(FAULTY_ANALYZE " %s %s %s", command, subject, flags), 2, 2,
                       true});
}

static const char *run, *sweep, *data;

static int train_subjects(void **state __attribute__((unused))) {
    const char *train =
        test_format(TRAIN " %s --set model.n_layers=2 --set model.n_heads=1 --set train.steps=10",
                    tiny_config());
    run = scratch_path("run");
    sweep = scratch_path("sweep");
    data = test_format(
        "--data %s",
        scratch_file("few.txt", "1 2 1 2 3\n4 0 4 0\n3 3 1\n2 1\n1 0 1\n4 2 4\n2 2\n3 0 3\n"));
    run_ok("%s --out %s && %s --set sweep.seed=0,1 --out %s", train, run, train, sweep);
    return 0;
}

TEST(analyses_of_a_model) {
    const char *saving = test_format("%s --save %s", data, scratch_path("work/saved"));
    try_analysis("info", run, "");
    try_analysis("eval", run, saving);
    try_analysis("attention", run, "--tokens '1 2 1'");
    try_analysis("paths", run, test_format("%s --json", saving));
    try_analysis("circuits", run, "");
    try_analysis("scores", run, data);
    try_analysis("composition", run, data);
    try_analysis("heads", run, test_format("%s --csv", data));
    try_analysis("ablate", run, test_format("%s --heads L0H0", data));
    try_analysis("patch", run, "--tokens '1 2 1' --corrupt '1 3 1'");
    try_analysis("patch", run,
                 test_format("--data %s --corrupt-data %s --measure kl",
                             scratch_file("clean.txt", "1 2 1\n2 3 2\n"),
                             scratch_file("corrupt.txt", "1 3 1\n2 1 2\n")));
    try_analysis("explain", run, data);
    try_analysis("rules", run, test_format("%s --rule 'L0H0=s - d'", saving));
    try_analysis("probe", run, test_format("%s --feature tok[d-1] --points 3", saving));
    try_analysis("eval", run, "--text '1 2 1' --where 'd > 0'");
}

TEST(a_researcher_s_own_tasks) {
    const char *rows = scratch_file(
        "own.jsonl",
        "{\"tokens\": [0, 1], \"classes\": [\"x\", 1], \"token_names\": [\"a\", \"b\"], "
        "\"features\": {\"f\": [1, 0.5], \"g\": [\"p\", \"q\"]}}\n");
    scratch_file("own.txt", "ab ba ab ba aa");
    const char *config = scratch_file(
        "own.toml",
        "model = {n_layers = 0, d_model = 2, n_ctx = 2}\ntrain = {steps = 1, eval_rows = 2}\n"
        "eval.pool = {name = 'markov', n_chains = 2}\n[task]\nname = 'mixture'\n"
        "parts = [{name = 'text', path = 'own.txt', d_vocab = 3, held_out = 0}, {name = 'hmm'}]\n");
    try_all((Scenario){NULL, test_format(FAULTY_TRAIN " %s --dry-run", config), 2, 0, true});
    const char *sample = test_format(FAULTY_TRAIN " sample %s --set task.path=%s",
                                     scratch_file("file.toml", "task.name = 'file'"), rows);
    try_all((Scenario){NULL, test_format("%s --json", sample), 2, 0, true});
    /* Hidden, or it would be expected to open as weights. */
    try_all((Scenario){
        NULL, test_format("%s -o %s", sample, scratch_path("work/.rows.safetensors")), 2, 2, true});
}

TEST(analyses_of_a_run) {
    try_analysis("timeline", run, test_format("%s --formed 'excess_loss<1'", data));
    const char *branch = scratch_path("branch");
    run_ok(TRAIN " %s/" RUN_CONFIG " --set model.init_from=%s --out %s", run, run, branch);
    try_analysis("eval", branch, "--rows 2");
}

TEST(analyses_of_a_sweep) {
    try_analysis("sweep", sweep, test_format("%s --formed 'self>0.5'", data));
}

TEST(files_for_others) {
    try_analysis("export", run, test_format("-o %s", scratch_path("work/exported.safetensors")));
    try_analysis("report", run, test_format("%s -o %s", data, scratch_path("work/report.html")));
}

/* SIGKILL cannot show this, since the kernel's cache outlives the process. */
TEST(files_are_synced_before_and_after_their_rename_and_the_commit_comes_last) {
    const char *trace =
        attempt(&(Scenario){.command = train_command("--quiet")}, "TRACE_DISK=1").err;
    Text order = text_new(&test_arena);
    for (const char *at = trace; (at = strstr(at, "rename ")); at++) {
        const char *end = strchr(at, '\n');
        assert_memory_equal(at - strlen("fsync file\n"), "fsync file\n", strlen("fsync file\n"));
        assert_memory_equal(end, "\nfsync folder\n", strlen("\nfsync folder\n"));
        const char *name = path_name(test_format("%.*s", (int)(end - at), at));
        text_printf(&order, "%.*s ", (int)strcspn(name, "."), name);
    }
    assert_contains(order.data, "config metrics model resume step-00000000 ");
    const char *ending = strstr(text_string(&order), "step-00000004");
    require(ending, "the last checkpoint is missing");
    assert_string_equal(ending, "step-00000004 metrics model resume ");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run),
        cmocka_unit_test(a_run_that_goes_on_from_files),
        cmocka_unit_test(a_run_in_phases),
        cmocka_unit_test(a_learning_coefficient),
        cmocka_unit_test(a_sweep_that_grows),
        cmocka_unit_test(the_trainer_s_other_commands),
        cmocka_unit_test(analyses_of_a_model),
        cmocka_unit_test(a_researcher_s_own_tasks),
        cmocka_unit_test(analyses_of_a_run),
        cmocka_unit_test(analyses_of_a_sweep),
        cmocka_unit_test(files_for_others),
        cmocka_unit_test(files_are_synced_before_and_after_their_rename_and_the_commit_comes_last),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, train_subjects, NULL);
}
