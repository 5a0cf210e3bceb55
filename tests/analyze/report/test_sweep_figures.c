/* A sweep's figures, against the runs' own metrics. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analyze/figure/palette.h"
#include "common/run/metrics.h"
#include "common/run/sweep_folder.h"
#include "tests/support/analysis.h"
#include "tests/support/markup_check.h"
#include "tests/support/runs.h"

static const char BIGRAM[] =
    "[model]\nn_layers = 0\nd_model = 4\nn_ctx = 4\n[task]\nname = 'bigram'\nd_vocab = 4\n"
    "[train]\nsteps = 20\nbatch_size = 4\neval_every = 10\neval_rows = 16\n";

static const char *swept(const char *name, const char *more) {
    run_command(TRAIN " %s --out %s --quiet",
                scratch_file("sweep.toml", test_format("%s%s", BIGRAM, more)), scratch_path(name));
    return scratch_path(name);
}

/* The rates are out of order. */
static const char *grid(void) {
    return swept("grid", "[sweep]\ntask.d_vocab = [4, 9]\ntrain.lr = [0.1, 0.001, 0.01]\n"
                         "seed = [0, 1, 2]\n");
}

static const char *reported(const char *sweep, const char *flags) {
    run_ok("rm -rf %s", scratch_path("figures"));
    run_ok(ANALYZE " report %s --rows 2 -o %s --figures %s %s", sweep, scratch_path("page.html"),
           scratch_path("figures"), flags);
    const char *page = read_whole(scratch_path("page.html")).data;
    assert_well_formed(page);
    return page;
}

static const char *figure(const char *name) {
    return read_whole(scratch_path(test_format("figures/%s.svg", name))).data;
}

static const char *after(const char *text, const char *part) {
    assert_contains(text, part);
    return strstr(text, part) + strlen(part);
}

static double number_after(const char *text, const char *part) {
    return strtod(after(text, part), NULL);
}

typedef struct {
    double low, median, high;
} Three;

/* Of the last values in the three seeds of a setting. */
static Three ends_of(const char *sweep, size_t setting, const char *column, const char *less) {
    SweepListing listing;
    Three ends = {INFINITY, 0, -INFINITY};
    assert_ok(sweep_list(&test_arena, sweep, &listing, &test_error));
    for (size_t r = 3 * setting; r < 3 * setting + 3; r++) {
        Metrics metrics;
        assert_ok(metrics_read(&test_arena, listing.runs[r].folder, &metrics, &test_error));
        double x = metrics_last(&metrics, column) - (less ? metrics_last(&metrics, less) : 0);
        ends = (Three){fmin(ends.low, x), ends.median + x, fmax(ends.high, x)};
    }
    ends.median -= ends.low + ends.high;
    return ends;
}

TEST(a_diagram_has_each_median_in_its_place) {
    static const char *const RATES[] = {"0.1", "0.001", "0.01"};
    static const int COLUMNS[] = {2, 0, 1};
    const char *sweep = grid();
    assert_null(strstr(reported(sweep, ""), "against seed"));
    const char *svg = figure("excess_loss-diagram");
    double left = number_after(after(svg, "train.lr=0.001"), "<rect x=\""), y[6];
    for (size_t s = 0; s < 6; s++) {
        const char *cell =
            after(svg, test_format("task.d_vocab=%d train.lr=%s", s < 3 ? 4 : 9, RATES[s % 3]));
        assert_close(number_after(after(cell, "<text"), ">"),
                     ends_of(sweep, s, "eval_loss", "optimal_loss").median, 0.0051);
        assert_close(number_after(cell, "<rect x=\""),
                     left + COLUMNS[s % 3] * number_after(cell, "width=\""), 0.03);
        y[s] = number_after(cell, " y=\"");
    }
    assert_true(y[0] == y[2] && y[3] < y[0]);
    assert_contains(svg, ">learning rate<");
    assert_contains(figure("excess_loss-by-train.lr"), ">learning rate (log scale)<");
    assert_int_equal(count_occurrences(figure("excess_loss-by-train.lr"), "<circle"), 18);
}

/* The y of that point of the path whose data starts at `path`. */
static double y_of_point(const char *path, int point) {
    while (point-- > 0) path = after(path, "L");
    return number_after(path, " ");
}

TEST(a_band_is_the_range_of_the_seeds_about_their_median) {
    const char *sweep = swept("seeds", "[sweep]\nseed = [0, 1, 2]\n");
    assert_null(strstr(reported(sweep, "--measure weight_norm"), "Against each axis"));
    const char *svg = figure("curves-weight_norm-median"), *line = after(svg, "data-tip");
    const char *band = strstr(svg, "fill-opacity");
    while (strncmp(band, "d=\"M", 4) != 0) band--;
    double high = y_of_point(band, 2), low = y_of_point(band, 3);
    Three ends = ends_of(sweep, 0, "weight_norm", NULL);
    assert_close((low - y_of_point(after(line, "d=\"M"), 2)) / (low - high),
                 (ends.median - ends.low) / (ends.high - ends.low), 0.005);
    const char *json = run_ok(ANALYZE " sweep %s --measure weight_norm --json", sweep);
    assert_close(json_field(json_member(json, "settings")->items[0], "weight_norm_median"),
                 ends.median, 1e-12);
}

TEST(numbers_have_ordered_colours_and_other_axes_have_panels) {
    reported(grid(), "");
    const char *svg = figure("curves-median");
    static const char *const RATES[] = {"0.001", "0.01", "0.1"};
    for (int r = 0; r < 3; r++)
        assert_memory_equal(after(after(svg, test_format("train.lr=%s", RATES[r])), "stroke=\""),
                            ink_colour(ordered_ink(r / 2.0), false).text, 7);
    assert_contains(svg, ">vocabulary size: 9<");
    assert_contains(svg, ">excess loss (nats)<");
    reported(grid(), "--axes task.d_vocab");
    assert_contains(figure("curves-median"), ">learning rate: 0.01<");
}

TEST(lists_are_in_words_and_lost_runs_are_named) {
    reported(swept("lost", "optimizer = 'sgd'\n[sweep]\ntrain.lr = [0.1, 1e9]\nmodel.init = "
                           "[[], [{tensors = 'W_pos', with = 'zero'}]]\nmodel.freeze = [[], "
                           "['W_pos', 'b_U', 'embed.W_E']]\n"),
             "--measure final_loss");
    const char *svg = figure("final_loss-diagram");
    assert_contains(svg, ">diverged<");
    assert_contains(svg, ">W_pos: zero<");
    assert_contains(svg, ">freeze: B<");
    assert_contains(svg, ">W_pos, b_U, embed.W_E<");
}

TEST(a_loss_that_blows_up_leaves_the_scale_unless_most_do) {
    const char *form = "[sweep]\ntrain.lr = [0.01, %s, 40]\n";
    assert_contains(reported(swept("one", test_format(form, "0.02")), ""), "leave the scale");
    assert_null(strstr(reported(swept("most", test_format(form, "41")), ""), "leave the scale"));
}

TEST(a_large_grid_says_that_it_is_thinned) {
    const char *page =
        reported(swept("large", "[sweep]\ntask.d_vocab = {from = 2, to = 15}\n"), "");
    assert_contains(page, "at most 12 panels, 12 colours");
    assert_int_equal(count_occurrences(figure("curves"), "data-tip"), 12);
    assert_contains(figure("curves"), "data-tip=\"d_vocab=15");
    assert_int_equal(count_occurrences(figure("excess_loss-by-task.d_vocab"), "<circle"), 14);
}

TEST(learning_coefficients_are_a_measure_once_they_exist) {
    const char *sweep = swept("llc", "lr = 0.02\n[sweep]\ntrain.steps = [0, 500]\n");
    const char *flags = "--localization 10 --step-size 1e-3 --draws 800 --burn-in 200 --json";
    assert_fails(2, "measure it with headlight-train llc", ANALYZE " sweep %s --measure llc",
                 sweep);
    const Value *all =
        json_member(run_ok(TRAIN " llc %s --nbeta 100 %s", sweep, flags), "estimates");
    const Value *runs = value_get(analyze_json(test_format("sweep %s", sweep)), "runs");
    /* A chain trains the untrained model, which is warned of. */
    assert_int_equal(value_get(runs->items[0], "llc")->type, VALUE_NULL);
    assert_true(json_field(runs->items[1], "llc") == json_field(all->items[1], "llc"));
    assert_contains(reported(sweep, ""), "learning coefficient against steps");
    run_ok(TRAIN " llc %s/steps=500* --nbeta 90 %s", sweep, flags);
    assert_contains(reported(sweep, ""), "measured with different settings");
}

TEST(bad_choices_are_refused) {
    const char *sweep = grid(),
               *report = test_format(ANALYZE " report -o %s", scratch_path("no.html"));
    assert_fails(2, "did you mean accuracy", "%s %s --measure acuracy", report, sweep);
    assert_fails(2, "neither a measure", "%s %s --measure step", report, sweep);
    assert_fails(2, "varies train.lr task.d_vocab", "%s %s --axes seed", report, sweep);
    assert_fails(2, "are for a sweep", "%s %s/d_vocab=4_lr=0.1_seed=0* --axes x", report, sweep);
    assert_false(path_exists(scratch_path("no.html")));
    assert_contains(reported(sweep, "--measure formation_step"), "No finished run has a value of");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_diagram_has_each_median_in_its_place),
        cmocka_unit_test(a_band_is_the_range_of_the_seeds_about_their_median),
        cmocka_unit_test(numbers_have_ordered_colours_and_other_axes_have_panels),
        cmocka_unit_test(lists_are_in_words_and_lost_runs_are_named),
        cmocka_unit_test(a_loss_that_blows_up_leaves_the_scale_unless_most_do),
        cmocka_unit_test(a_large_grid_says_that_it_is_thinned),
        cmocka_unit_test(learning_coefficients_are_a_measure_once_they_exist),
        cmocka_unit_test(bad_choices_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
