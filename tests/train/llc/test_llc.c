/* headlight-train llc, and its results in the analyzer. */
#include <math.h>
#include <string.h>

#include "common/run/coefficients.h"
#include "tests/support/analysis.h"
#include "tests/support/runs.h"
#include "train/llc/survey.h"

#define QUICK                                                                                      \
    " --nbeta 30 --localization 300 --step-size 1e-3 --burn-in 20 --draws 80 --batch-size 8"

static const char *trained(const char *name, const char *flags) {
    run_ok(TRAIN " %s --out %s --quiet %s", tiny_config(), scratch_path(name), flags);
    return scratch_path(name);
}

static const char *measured(const char *path, const char *flags) {
    return run_ok(TRAIN " llc %s --json" QUICK " %s", path, flags);
}

static double llc_of(const char *path, const char *flags) {
    return json_member(measured(path, flags), "llc")->number;
}

TEST(a_bigram_model_has_half_a_unit_for_each_free_probability) {
    run_ok(TRAIN " configs/bigram.toml --set task.d_vocab=5 --set model.d_model=5 --out %s --quiet",
           scratch_path("bigram"));
    const char *json = run_ok(TRAIN " llc %s --json", scratch_path("bigram"));
    assert_close(json_member(json, "llc")->number, 10, 2);
    assert_int_equal(json_member(json, "chains")->count, 4);
    assert_int_equal(json_member(json, "warnings")->count, 0);
}

TEST(a_head_whose_w_o_is_frozen_at_zero_has_none) {
    const char *run = trained("idle", "--set model.freeze=L0H1.W_O "
                                      "--set \"model.init=[{tensors='L0H1.W_O', with='zero'}]\"");
    const Value *all = json_member(measured(run, "--by-head"), "estimates");
    assert_int_equal(all->count, 3);
    assert_true(fabs(json_field(all->items[1], "llc")) > 1e-4);
    assert_close(json_field(all->items[2], "llc"), 0, 1e-9);
    assert_true(json_field(all->items[2], "weights") == 3 * (8 * 4 + 4));
    assert_int_equal(value_get(all->items[2], "warnings")->count, 0);
    assert_true(llc_of(run, "--tensors L0H0") == json_field(all->items[1], "llc"));
}

/* Only the last position of a recall row has a target, and here it is always of one class. */
TEST(a_class_takes_the_loss_at_its_own_positions) {
    const char *recall = scratch_path("recall");
    run_ok(TRAIN " configs/recall.toml --set train.steps=0 --set model.d_model=8 --out %s", recall);
    assert_true(llc_of(recall, "--class in_context") == llc_of(recall, ""));
    assert_fails(2, "no target in that class", TRAIN " llc %s --class in_weights", recall);
    const char *run = trained("plain", "");
    assert_true(llc_of(run, "--class seen") != llc_of(run, "--class new"));
    assert_true(llc_of(run, "--seed 1") != llc_of(run, ""));
    assert_fails(2, "its classes are new, seen", TRAIN " llc %s --class old", run);
    assert_fails(2, "matches no head", TRAIN " llc %s --tensors L3H0", run);
    assert_fails(2, "needs a run or a sweep", TRAIN " llc %s/" RUN_MODEL " --over checkpoints",
                 run);
}

TEST(threads_change_neither_the_chosen_settings_nor_the_results) {
    const char *command = test_format(TRAIN " llc %s --over checkpoints --draws 16 --burn-in 8 "
                                            "--chains 2 --batch-size 40",
                                      trained("threads", ""));
    const char *one = run_ok("%s --threads 1", command);
    assert_contains(one, "settings: --nbeta ");
    assert_string_equal(one, run_ok("%s --threads 5", command));
}

typedef struct {
    int64_t done, total, longest_leap;
} Shown;

static void note_progress(void *context, int64_t done, int64_t total) {
    Shown *shown = context;
    assert_true(shown->done <= done && done <= total);
    if (done - shown->done > shown->longest_leap) shown->longest_leap = done - shown->done;
    shown->done = done;
    shown->total = total;
}

TEST(progress_moves_with_every_step_and_ends_at_its_total) {
    Place place = {.path = test_format("%s/" RUN_MODEL, trained("plain", ""))};
    Shown choosing = {0}, sampling = {0};
    Survey survey = {&place,
                     1,
                     "",
                     .by_head = true,
                     .sampling = {.nbeta = 30,
                                  .localization = -1,
                                  .step_size = -1,
                                  .chains = 2,
                                  .burn_in = 20,
                                  .draws = 80,
                                  .batch_size = 8},
                     .odometer = &(Odometer){.show = note_progress, .context = &choosing}};
    assert_ok(survey_prepare(&survey, &test_error));
    assert_int_equal(choosing.done, choosing.total); /* it leaps where a trial diverges */
    survey.odometer = &(Odometer){.show = note_progress, .context = &sampling};
    assert_ok(survey_run(&test_arena, &survey, &test_error));
    assert_true(sampling.done == sampling.total && sampling.longest_leap == 1);
    assert_int_equal(sampling.total, 3 * 2 * (20 + 80)); /* the model and its two heads */
}

TEST(bad_chains_are_warned_of) {
    const char *run = trained("plain", "");
    Outcome wild = run_command(
        TRAIN " llc %s --json --nbeta 1e4 --localization 1 --step-size 1 --draws 50", run);
    assert_contains(wild.err, "a chain diverged");
    assert_int_equal(json_member(wild.out, "llc")->type, VALUE_NULL);
    assert_contains(
        run_command(TRAIN
                    " llc %s --nbeta 1e4 --localization 1 --step-size 1e-5 --draws 50 --burn-in 0",
                    run)
            .err,
        "fell below its start");
}

static size_t kept_in(const char *run) {
    Coefficients all;
    assert_ok(coefficients_read(&test_arena, run, &all, &test_error));
    return all.count;
}

TEST(results_are_kept_and_only_their_like_are_replaced) {
    const char *run = trained("kept", "");
    measured(run, "--over checkpoints");
    assert_int_equal(kept_in(run), 3);
    measured(run, "--seed 1");
    assert_int_equal(kept_in(run), 3);
    measured(run, "--tensors W_E");
    assert_int_equal(kept_in(run), 4);
    assert_contains(run_ok(TRAIN " %s --out %s", tiny_config(), run), "already finished");
    scratch_file("kept/" RUN_COEFFICIENTS, "{\"mine\": 1}");
    assert_fails(2, "move it away", TRAIN " llc %s" QUICK, run);
}

TEST(the_analyzer_shows_the_longest_curve_beside_the_loss) {
    const char *run = trained("shown", "--set phase.0.from_step=10 --set phase.0.task.d_vocab=4");
    const Value *all = json_member(measured(run, "--over checkpoints"), "estimates");
    run_ok(TRAIN " llc %s --nbeta 99 --localization 9 --draws 8 --burn-in 0", run);
    const Value *timeline = analyze_json(test_format("timeline %s --rows 8", run));
    const Value *shown = value_get(timeline, "llc"), *phases = value_get(timeline, "phases");
    assert_int_equal(shown->count, 3);
    for (size_t i = 0; i < 3; i++)
        assert_true(json_field(shown->items[i], "llc") == json_field(all->items[i], "llc"));
    assert_true(json_field(phases->items[0], "from_step") == 10);
    assert_string_equal(value_get(phases->items[0], "changes")->string, "task.d_vocab = 4");
    run_ok(ANALYZE " report %s --rows 8 --figures %s", run, scratch_path("figures"));
    const char *figure = read_whole(scratch_path("figures/training.svg")).data;
    assert_contains(figure, ">learning coefficient<");
    assert_contains(figure, ">phase 0<");
}

TEST(a_sweep_is_measured_run_by_run) {
    const char *sweep = trained("sweep", "--set 'sweep.model.n_layers=[0, 1]'");
    const Value *all = json_member(measured(sweep, ""), "estimates");
    assert_int_equal(all->count, 2);
    const char *second = test_format("%s/%s", sweep, value_get(all->items[1], "run")->string);
    assert_true(json_field(all->items[1], "llc") == llc_of(second, ""));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bigram_model_has_half_a_unit_for_each_free_probability),
        cmocka_unit_test(a_head_whose_w_o_is_frozen_at_zero_has_none),
        cmocka_unit_test(a_class_takes_the_loss_at_its_own_positions),
        cmocka_unit_test(threads_change_neither_the_chosen_settings_nor_the_results),
        cmocka_unit_test(progress_moves_with_every_step_and_ends_at_its_total),
        cmocka_unit_test(bad_chains_are_warned_of),
        cmocka_unit_test(results_are_kept_and_only_their_like_are_replaced),
        cmocka_unit_test(the_analyzer_shows_the_longest_curve_beside_the_loss),
        cmocka_unit_test(a_sweep_is_measured_run_by_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
