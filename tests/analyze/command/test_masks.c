/* model.mask, from its text to what the commands say. The random models of the other tests have
 * masks too, so those check the forward pass, paths, scores and ablation under them. */
#include <math.h>
#include <string.h>

#include "analyze/command/options.h"
#include "analyze/measure/head_scores.h"
#include "common/model/masks.h"
#include "tests/support/analysis.h"
#include "tests/support/runs.h"

enum { T = 6, V = 5 };

static ModelSpec masked(Positions positions, const char *first, const char *second) {
    const char *items[] = {first, second};
    ModelSpec spec = {2, 2, 7, 4, T, V, V, NORM_LAYERNORM, positions, .biases = true};
    spec.mask = (StringList){arena_copy(&test_arena, items, sizeof items), second ? 2 : 1};
    return spec;
}

static const Mask *masks_of(const char *first, const char *second) {
    ModelSpec spec = masked(POSITIONS_NONE, first, second);
    return masks_create(&test_arena, &spec, &test_error);
}

TEST(each_layer_shows_what_its_condition_says) {
    const Mask *masks = masks_of("s <= d and d - s < 3", "s % 2 == 0 or s > d");
    assert_ok(masks);
    for (int d = 0; d < T; d++)
        for (int s = 0; s < T; s++) {
            assert_int_equal(mask_shows(masks[0], d, s), s <= d && d - s < 3);
            assert_int_equal(mask_shows(masks[1], d, s), s % 2 == 0 || s > d);
        }
    assert_true(!masks[0].sees_future && masks[1].sees_future);
    assert_int_equal(mask_window(masks[0], T), 3);
    assert_int_equal(mask_window(masks_of("s == d or s == 0", NULL)[0], T), 0);
    assert_true(mask_is_causal(masks_of("d >= s", NULL)[1]));
}

TEST(masks_that_make_no_sense_are_refused) {
    assert_refused(masks_of("s < d", NULL), "destination 0 sees nothing;");
    assert_refused(masks_of("s == 5", NULL), "sees nothing in a row of 2 tokens");
    assert_refused(masks_of("d - s", NULL), "this is a number");
    assert_refused(masks_of("tok[s] > 0", NULL), "cannot depend on tokens");
    assert_refused(masks_of("bidirectionl", NULL), "write causal, bidirectional");
    ModelSpec spec = masked(POSITIONS_RELATIVE, "causal", "bidirectional");
    assert_refused(masks_create(&test_arena, &spec, &test_error), "relative positions");
    spec.n_layers = 3;
    assert_refused(masks_create(&test_arena, &spec, &test_error), "lists 2 masks");
}

static double change_under_permutation(const char *mask) {
    static const int32_t tokens[T] = {3, 0, 4, 1, 1, 2}, order[T] = {4, 2, 0, 5, 1, 3};
    int32_t permuted[T];
    for (int i = 0; i < T; i++) permuted[i] = tokens[order[i]];
    const Model *model = &random_model(masked(POSITIONS_NONE, mask, NULL), 1)->model;
    const double *before = run_row(model, tokens, T)->logits;
    const double *after = run_row(model, permuted, T)->logits;
    double largest = 0;
    for (int i = 0; i < T * V; i++)
        largest = fmax(largest, fabs(after[i] - before[order[i / V] * V + i % V]));
    return largest;
}

TEST(with_no_order_permuting_the_inputs_permutes_the_outputs) {
    assert_close(change_under_permutation("bidirectional"), 0, 1e-13);
    assert_close(change_under_permutation("s != d"), 0, 1e-13);
    assert_true(change_under_permutation("causal") > 0.01);
}

TEST(a_head_that_attends_evenly_scores_at_chance) {
    ModelSpec spec = masked(POSITIONS_NONE, "s <= d and d - s < 2", "bidirectional");
    Subject subject = subject_on_rows(blank_model(spec), random_rows(&spec, 20, false, 0));
    HeadScores scores[4];
    assert_ok(head_scores_measure(&subject, scores, &test_error));
    for (int h = 0; h < 4; h++) {
        double seen = h < 2 ? 2 : T;
        assert_close(scores[h].score[ROLE_PREVIOUS_TOKEN], 1 / seen, 1e-12);
        assert_close(scores[h].chance[ROLE_PREVIOUS_TOKEN], 1 / seen, 1e-12);
        assert_close(scores[h].entropy, log(seen), 1e-12);
        assert_int_equal(scores[h].role, ROLE_UNIFORM);
    }
}

TEST(a_query_at_the_start_is_scored_where_it_sees_the_row) {
    ModelSpec spec = masked(POSITIONS_LEARNED, "causal", "bidirectional");
    TestModel *model = random_model(spec, 5);
    const Dataset *row = random_rows(&spec, 1, false, 0);
    Subject subject = subject_on_rows(model, row);
    HeadScores scores[4];
    assert_ok(head_scores_measure(&subject, scores, &test_error));
    const Cache *run = run_row(&model->model, row->tokens, T);
    for (int h = 0; h < 4; h++) {
        double self = 0, previous = 0;
        for (int d = h < 2; d < T; d++) self += run->heads[h].pattern[d * T + d];
        for (int d = 1; d < T; d++) previous += run->heads[h].pattern[d * T + d - 1];
        assert_close(scores[h].score[ROLE_SELF], self / (T - (h < 2)), 1e-12);
        assert_close(scores[h].score[ROLE_PREVIOUS_TOKEN], previous / (T - 1), 1e-12);
    }
}

static const char *model_file(const char *first, const char *second) {
    return write_model(random_model(masked(POSITIONS_LEARNED, first, second), 2), "model", NULL);
}

static const Value *answer(const char *command, const char *model) {
    return analyze_json(test_format("%s %s", command, model));
}

TEST(attention_and_scores_list_just_the_visible_sources) {
    const char *model = model_file("abs(d - s) == 1", NULL);
    const Value *pairs =
        value_get(answer("attention --heads L0H0 --tokens '1 2 3 4'", model), "attention");
    assert_int_equal(pairs->count, 6);
    double sum = 0;
    for (size_t i = 0; i < pairs->count; i++) {
        const Value *pair = pairs->items[i];
        assert_close(fabs(json_field(pair, "source") - json_field(pair, "destination")), 1, 0);
        sum += json_field(pair, "attention");
    }
    assert_close(sum, 4, 1e-12);
    const char *scores = "scores --heads L1H0 --tokens '1 2 3 4' --positions 1 --compare";
    assert_true(json_field(answer(test_format("%s 0,2", scores), model), "reconstruction_error") <
                1e-10);
    assert_fails(2, "mask must show it both", ANALYZE " %s 0,1 %s", scores, model);
    assert_fails(2, "model.mask is not causal", ANALYZE " circuits %s --trigram 1,2,3", model);
}

TEST(a_context_goes_on_where_the_model_sees_on) {
    const char *rows = scratch_path("row.jsonl");
    run_ok("echo '{\"tokens\": [4, 1, 2], \"targets\": [3, -100, -100]}' > %s", rows);
    assert_contains(run_ok(ANALYZE " eval %s --data %s", model_file("bidirectional", NULL), rows),
                    "4 | 1 2");
}

TEST(patching_reaches_back_from_a_later_token) {
    const char *model = model_file("bidirectional", NULL);
    const Value *patched =
        answer("patch --tokens '1 2 3' --corrupt '1 2 4' --position 0 --target 2", model);
    const char *rows = scratch_file("row", "{\"tokens\": [1, 2, 3], \"targets\": [2, -100, -100]}");
    assert_close(json_field(patched, "clean"),
                 json_field(answer(test_format("eval --data %s", rows), model), "loss"), 1e-12);
    const Value *sites = value_get(patched, "by_position");
    bool moves_earlier = false;
    for (size_t i = 0; i < sites->count; i++)
        moves_earlier |= json_field(sites->items[i], "position") < 2 &&
                         fabs(json_field(sites->items[i], "effect")) > 1e-6;
    assert_true(moves_earlier);
}

TEST(next_token_targets_are_refused_where_they_can_be_seen) {
    const char *rows = scratch_file("rows", "1 2 3 4\n2 2 0 1\n");
    const char *model = model_file("causal", "s <= d or d == 2");
    assert_fails(2, "target of position 2 is the next token", ANALYZE " eval %s --data %s", model,
                 rows);
    assert_fails(2, "model.mask shows the next token", ANALYZE " eval %s --tokens '1 2 3 4'",
                 model);
    assert_contains(run_ok(ANALYZE " attention %s --tokens '1 2 3 4'", model), "without targets");
    assert_true(json_field(answer("eval --tokens '1 2 3'", model), "loss") > 0);

    const char *train = test_format(TRAIN " %s --dry-run --set", tiny_config());
    assert_fails(2, "model.mask lets it see", "%s model.mask=bidirectional", train);
    run_ok("%s 'model.mask=s <= d and max(d - s, 1) < 3'", train);
    /* Sorting is scored after its inputs, which may therefore see each other. */
    const char *sort = TRAIN " configs/sort.toml --dry-run --set";
    run_ok("%s 'model.mask=s <= d or s < 3'", sort);
    assert_fails(2, "model.mask lets it see", "%s 'model.mask=s <= d + 1'", sort);
    run_ok(TRAIN " configs/max.toml --dry-run --set model.mask=bidirectional");
}

TEST(a_masked_model_trains_and_has_a_report) {
    static const char *const masks[] = {"bidirectional", "s <= d and d - s < 2"};
    for (size_t m = 0; m < COUNT_OF(masks); m++) {
        const char *run = scratch_path(test_format("run%zu", m));
        run_ok(TRAIN " configs/max.toml --set train.steps=60 --set 'model.mask=%s' --out %s",
               masks[m], run);
        run_ok(ANALYZE " report %s --rows 64 -o %s/page.html", run, run);
        assert_contains(run_ok(ANALYZE " explain %s --rows 64", run),
                        test_format("mask %s", masks[m]));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_layer_shows_what_its_condition_says),
        cmocka_unit_test(masks_that_make_no_sense_are_refused),
        cmocka_unit_test(with_no_order_permuting_the_inputs_permutes_the_outputs),
        cmocka_unit_test(a_head_that_attends_evenly_scores_at_chance),
        cmocka_unit_test(a_query_at_the_start_is_scored_where_it_sees_the_row),
        cmocka_unit_test(attention_and_scores_list_just_the_visible_sources),
        cmocka_unit_test(a_context_goes_on_where_the_model_sees_on),
        cmocka_unit_test(patching_reaches_back_from_a_later_token),
        cmocka_unit_test(next_token_targets_are_refused_where_they_can_be_seen),
        cmocka_unit_test(a_masked_model_trains_and_has_a_report),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
