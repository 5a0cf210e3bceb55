/* The first crossing that lasts, and what a timeline says has formed. */
#include <math.h>
#include <string.h>

#include "analyze/history/formation.h"
#include "tests/support/circuit_case.h"

/* A digit is the value at a step, and a dot is undefined. */
static Formation of_digits(const char *test, const char *digits) {
    double steps[64], values[64];
    for (size_t i = 0; digits[i]; i++) {
        steps[i] = 10 * (double)i;
        values[i] = digits[i] == '.' ? NAN : (double)(digits[i] - '0');
    }
    Milestone milestone;
    assert_ok(milestone_parse(&test_arena, test, &milestone, &test_error));
    return formation_of(milestone, steps, values, strlen(digits));
}

TEST(a_crossing_is_interpolated_and_must_last) {
    assert_close(of_digits("x>2", "00888").step, 12.5, 1e-12);
    assert_close(of_digits(" x < 2 ", "88000").step, 17.5, 1e-12);
    assert_close(of_digits("x>2", "0..88").step, 7.5, 1e-12);
    assert_close(of_digits("x>2", "0800088888888888888888888888").step, 42.5, 1e-12);
    assert_close(of_digits("x>2", ".8888").step, 10, 0);
    Formation spiked = of_digits("x>2", "0888888888888888808");
    assert_true(spiked.step == 2.5 && spiked.lapsed);
}

TEST(never_is_told_from_no_longer_and_from_not_measured) {
    Formation never = of_digits("x>5", "01521"), lost = of_digits("x>5", "08880");
    assert_true(never.formed == EVIDENCE_NO && !never.lapsed && isnan(never.step));
    assert_true(never.furthest == 5 && never.furthest_step == 20);
    assert_true(lost.formed == EVIDENCE_NO && lost.lapsed && isnan(lost.step));
    assert_int_equal(of_digits("x>5", "...").formed, EVIDENCE_TOO_LITTLE);
}

TEST(a_test_that_cannot_be_read_is_refused) {
    static const char *const TESTS[] = {"", "x", ">1", " >1", "x>", "x>one", "x>1>2", "x<nan"};
    Milestone milestone;
    for (size_t i = 0; i < COUNT_OF(TESTS); i++)
        assert_refused(milestone_parse(&test_arena, TESTS[i], &milestone, &test_error),
                       "MEASURE>VALUE");
}

/* The start of the demo, as a sweep of one run. */
static const char *demo(const char **sweep) {
    *sweep = scratch_path("demo");
    run_ok(TRAIN
           " configs/induction.toml --quiet --out %s --set sweep.seed=[0] --set train.steps=250 "
           "--set train.schedule=constant --set train.checkpoint_every=25",
           *sweep);
    const Value *runs = value_get(json_of("sweep %s --metrics-only", *sweep), "runs");
    return path_join(&test_arena, *sweep, json_text(runs->items[0], "name"));
}

static double best_induction(const char *run, int64_t step) {
    const char *path = run_checkpoint_path(&test_arena, run, step);
    const Value *heads = value_get(json_of("heads '%s' --rows 32", path), "heads");
    double best = 0;
    for (size_t h = 0; h < heads->count; h++)
        best = fmax(best, json_field(heads->items[h], "induction"));
    return best;
}

TEST(a_head_score_forms_where_the_best_heads_does) {
    const char *sweep, *run = demo(&sweep), *flags = "--rows 32 --formed 'induction>0.6'";
    const Value *timeline = json_of("timeline '%s' %s", run, flags);
    double step = json_field(timeline, "formation_step");
    int64_t after = (int64_t)(step / 25) * 25;
    double low = best_induction(run, after), high = best_induction(run, after + 25);
    assert_close(step, (double)after + 25 * (0.6 - low) / (high - low), 1e-9);
    const Value *settings = value_get(json_of("sweep %s %s", sweep, flags), "settings");
    assert_close(json_field(settings->items[0], "formation_step_median"), step, 0);

    /* The demo's drop is a curve of several evaluations, at the same time. */
    assert_close(json_field(timeline, "transition_step"), step, 25);
    Metrics metrics;
    assert_ok(metrics_read(&test_arena, run, &metrics, &test_error));
    assert_true(json_field(timeline, "transition_width") > 3 * metrics_column(&metrics, "step")[1]);
}

TEST(a_head_that_starts_silent_can_form) {
    const char *config = scratch_file(
        "silent.toml",
        "[model]\nn_layers = 1\nn_heads = 1\nn_ctx = 4\n"
        "clamp = [{ heads = 'L0H0', silence = true }]\n[task]\nname = 'max'\nd_vocab = 8\n"
        "[train]\nsteps = 200\nlr = 1e-2\ncheckpoint_every = 50\n[[phase]]\nfrom_step = "
        "75\nmodel.clamp = []\n");
    run_ok(TRAIN " %s --out %s --quiet", config, scratch_path("silent"));
    assert_contains(run_ok(ANALYZE " timeline %s --csv --table parts", scratch_path("silent")),
                    "L0H0 copying_score");
}

TEST(a_composition_is_a_part_only_if_its_edge_matters_and_no_crowd_is_named) {
    const char *run = scratch_path("addition");
    run_ok(TRAIN " configs/addition.toml --quiet --out %s --set train.steps=1000", run);
    const Value *timeline = json_of("timeline %s --rows 32 --checkpoints 2", run);
    const Value *parts = value_get(timeline, "parts"), *said = value_get(timeline, "summary");
    const Value *links = value_get(json_of("composition %s --rows 32", run), "composition");
    const char *text = run_ok(ANALYZE " timeline %s --rows 32 --checkpoints 2", run);
    int listed = 0, idle = 0;
    for (size_t l = 0; l < links->count; l++) {
        const Value *link = links->items[l];
        const char *name = test_format("%s>%s composition_%s", json_text(link, "from"),
                                       json_text(link, "to"), json_text(link, "into"));
        bool matters = json_field(link, "loss_change") > NOTABLE_LOSS;
        for (size_t p = 0; p < parts->count; p++) {
            if (strcmp(json_text(parts->items[p], "part"), name) != 0) continue;
            bool shown = strstr(text, name) != NULL;
            assert_int_equal(shown, strcmp(json_text(parts->items[p], "matters"), "yes") == 0);
            require(matters || !shown, "%s is listed", name);
            listed += shown;
            idle += !matters;
        }
    }
    require(listed > 3 && idle > 0, "%d are listed, and %d idle", listed, idle);
    assert_contains(said->items[said->count - 1]->string, "too little evidence of which part");
    assert_null(strstr(said->items[said->count - 1]->string, "composition"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crossing_is_interpolated_and_must_last),
        cmocka_unit_test(never_is_told_from_no_longer_and_from_not_measured),
        cmocka_unit_test(a_test_that_cannot_be_read_is_refused),
        cmocka_unit_test(a_head_score_forms_where_the_best_heads_does),
        cmocka_unit_test(a_head_that_starts_silent_can_form),
        cmocka_unit_test(a_composition_is_a_part_only_if_its_edge_matters_and_no_crowd_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
