/* A jump of the loss where a phase begins is not learning. */
#include <math.h>
#include <string.h>

#include "analyze/history/formation.h"
#include "tests/support/circuit_case.h"

enum { MOST = 64 };

typedef struct {
    Metrics metrics;
    Breaks breaks;
    Transitions found;
} Drawn;

/* A digit is the loss at every tenth step, and t or m a break of the task or the model. */
static Drawn drawn(const char *digits) {
    static const char *names[] = {"step", "eval_loss", "optimal_loss"};
    Drawn d = {.breaks.of_run = arena_new(&test_arena, Break, MOST)};
    double *values = arena_new(&test_arena, double, 3 * MOST), loss[MOST];
    size_t n = 0;
    for (const char *c = digits; *c; c++) {
        if (*c <= '9') {
            values[n] = 10 * (double)n;
            loss[n++] = *c - '0';
        } else {
            d.breaks.worst = d.breaks.of_run[n] = *c == 't' ? BREAK_TASK : BREAK_MODEL;
        }
    }
    memcpy(values + n, loss, n * sizeof *loss);
    d.metrics = (Metrics){n, COUNT_OF(names), names, values};
    assert_ok(find_transitions_between(&test_arena, (Losses){values, values + n, NULL, n},
                                       d.breaks.of_run, 0, &d.found, &test_error));
    return d;
}

TEST(a_jump_is_no_drop_and_no_rise) {
    static const char *const CURVES[] = {"8888888888t2222222222",        "8888888888m2222222222",
                                         "8888888888t6422222222",        "2222222222m8642222222",
                                         "2222222m8888888888m222222222", "8888888888m2m22222222",
                                         "2222222222m8641111111",        "2222222222m882222222"};
    for (size_t i = 0; i < COUNT_OF(CURVES); i++) {
        Transitions found = drawn(CURVES[i]).found;
        require(found.judged && !found.count && !found.rose, "%s has one", CURVES[i]);
    }
    assert_false(drawn("8888888888t8822").found.judged);
}

static void assert_drop(const char *digits, double midpoint, double before, double after) {
    Transitions found = drawn(digits).found;
    require(found.count == 1, "%s has %d", digits, found.count);
    assert_close(found.largest->midpoint, midpoint, 1e-9);
    assert_close(found.largest->loss_before, before, 1e-9);
    assert_close(found.largest->loss_after, after, 1e-9);
}

TEST(a_drop_within_a_phase_or_soon_after_a_release_is_found) {
    assert_drop("8888888444t2222222222", 65, 8, 4);
    assert_drop("2222222222t8888888444", 165, 8, 4);
    assert_drop("2222222222m8888888222", 165, 8, 2);
    assert_drop("8888888888m8642222222", 115, 8, 2);
    assert_drop("9999999999m7531111111", 115, 7, 1);
    assert_drop("7777777777m8642222222", 115, 8, 2);
    assert_drop("8888888888m8m642222222", 120, 6, 2);
    assert_true(drawn("8888888886t2222222222").found.largest->cut_short);
}

static Formation learning(const char *digits) {
    Drawn d = drawn(digits);
    return learning_in_metrics(&d.metrics, d.breaks, 0, LEARNT_SHARE);
}

TEST(learning_cannot_be_told_where_it_rests_on_a_break) {
    static const char *const CURVES[] = {"888t222", "822t222", "888m222", "888m533", "822m888"};
    for (size_t i = 0; i < COUNT_OF(CURVES); i++)
        assert_int_equal(learning(CURVES[i]).formed, EVIDENCE_TOO_LITTLE);
    assert_close(learning("888m800").step, 35, 1e-9);
    assert_close(learning("800m000").step, 5, 1e-9);
    assert_int_equal(learning("888m888").formed, EVIDENCE_NO);
}

/* From step 300 it learns nothing, and has only the part that it knows. */
static const char *train(const char *name, const char *flags) {
    const char *config = scratch_file(
        "eased.toml", "[model]\nn_layers = 1\nn_ctx = 16\nd_model = 16\n[task]\nname = 'mixture'\n"
                      "[[task.parts]]\nname = 'bigram'\nd_vocab = 8\nconcentration = 0.05\n"
                      "[[task.parts]]\nname = 'induction'\nd_vocab = 8\n"
                      "[train]\nsteps = 600\nlr = 0.01\neval_every = 10\ncheckpoint_every = 200\n"
                      "[[phase]]\nfrom_step = 300\ntrain.lr = 0\ntask.parts.1.weight = 0\n");
    run_ok(TRAIN " %s --out %s --quiet %s", config, scratch_path(name), flags);
    return scratch_path(name);
}

TEST(an_easier_task_is_neither_a_transition_nor_learning) {
    const char *sweep = train("sweep", "--set sweep.seed=[0]");
    const Value *run = value_get(json_of("sweep %s --metrics-only", sweep), "runs")->items[0];
    assert_close(json_field(run, "transitions"), 0, 0);
    assert_true(value_is(value_get(run, "learnt"), VALUE_NULL));
    assert_contains(run_ok(ANALYZE " report %s -o %s && cat %s", sweep, scratch_path("page.html"),
                           scratch_path("page.html")),
                    "a phase changes the task");
    const char *text = run_ok(ANALYZE " timeline '%s/%s' --rows 8", sweep, json_text(run, "name"));
    assert_contains(text, "show no phase transition");
}

TEST(each_key_breaks_the_curves_that_it_changes_at_a_stroke) {
    const char *run =
        train("keys", "--set train.steps=50 --set phase.0.from_step=0 --set phase.1.from_step=10 "
                      "--set phase.1.model.freeze=embed.W_E --set phase.2.from_step=15 "
                      "--set 'phase.2.model.mask=s == d' --set phase.3.from_step=30 "
                      "--set phase.3.task.parts.1.weight=1 --set phase.4.from_step=40 "
                      "--set phase.4.task.parts.1.weight=2 --set phase.4.model.mask=causal");
    Metrics metrics;
    Breaks breaks;
    assert_ok(metrics_read(&test_arena, run, &metrics, &test_error));
    assert_ok(breaks_read(&test_arena, run, &metrics, &breaks, &test_error));
    const Break of_run[6] = {[2] = BREAK_MODEL, [3] = BREAK_TASK, [4] = BREAK_TASK};
    const Break of_sets[6] = {[2] = BREAK_MODEL, [4] = BREAK_MODEL};
    assert_memory_equal(breaks.of_run, of_run, sizeof of_run);
    assert_memory_equal(breaks.of_sets, of_sets, sizeof of_sets);
}

TEST(a_coefficient_stands_beside_the_loss_on_its_own_task) {
    const char *run = train("llc", "");
    run_ok(TRAIN " llc %s --over checkpoints --chains 1 --draws 20 --burn-in 10 --nbeta 10 "
                 "--localization 100 --step-size 0.001 --quiet",
           run);
    Metrics metrics;
    assert_ok(metrics_read(&test_arena, run, &metrics, &test_error));
    const char *text = run_ok(ANALYZE " timeline %s --rows 8", run);
    assert_contains(text, "The local learning coefficient");
    assert_contains(strstr(text, "The local learning coefficient"),
                    test_format("200  %.3f", metrics_column(&metrics, "eval_loss")[20]));
    assert_contains(run_ok(ANALYZE " report %s --rows 8 -o %s && cat %s", run,
                           scratch_path("llc.html"), scratch_path("llc.html")),
                    "learning coefficients are on the task of the time");
}

TEST(checkpoints_that_are_scored_on_different_tasks_are_warned_of_once) {
    const char *run = scratch_path("phased");
    const char *config = scratch_file(
        "phased.toml",
        "[model]\nn_layers = 1\nd_model = 8\nn_ctx = 8\n"
        "[train]\nsteps = 6\ncheckpoint_every = 1\neval_rows = 8\n"
        "[task]\nname = 'induction'\n[[phase]]\nfrom_step = 3\ntask.copy_prob = 0.1\n");
    run_ok(TRAIN " %s --quiet --out %s", config, run);
    const char *flags[] = {"", "--json --set task.seed=5", "--set task.copy_prob=0.8",
                           "--tokens '1 2 3'", test_format("--task %s", config)};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        Outcome outcome = run_command(ANALYZE " eval %s --over checkpoints %s", run, flags[i]);
        assert_int_equal(outcome.status, 0);
        const char *warning = strstr(outcome.err, "on different tasks");
        assert_int_equal(warning != NULL, i < 2);
        assert_true(!warning || !strstr(warning + 1, "on different tasks"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(checkpoints_that_are_scored_on_different_tasks_are_warned_of_once),
        cmocka_unit_test(a_jump_is_no_drop_and_no_rise),
        cmocka_unit_test(a_drop_within_a_phase_or_soon_after_a_release_is_found),
        cmocka_unit_test(learning_cannot_be_told_where_it_rests_on_a_break),
        cmocka_unit_test(an_easier_task_is_neither_a_transition_nor_learning),
        cmocka_unit_test(each_key_breaks_the_curves_that_it_changes_at_a_stroke),
        cmocka_unit_test(a_coefficient_stands_beside_the_loss_on_its_own_task),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
