/* `ablate` and `patch`, against the plain model with stand-ins made here. */
#include <math.h>
#include <string.h>

#include "analyze/command/options.h"
#include "common/model/masks.h"
#include "tests/support/plain_model.h"
#include "tests/support/planted.h"
#include "tests/support/tasks.h"

static const ModelSpec SPEC = {
    2, 2, 9, 4, 6, 7, 7, NORM_LAYERNORM, POSITIONS_LEARNED, false, .biases = true};
enum { N_WRITERS = WRITER_HEADS + 4 };

static Findings *ablate(Subject subject, AblateOptions options) {
    Findings *out = new_findings(false);
    assert_ok(command_run(&ABLATE_COMMAND, NULL, &subject, &options, out, &test_error));
    return out;
}

static int length_of(const Dataset *rows, size_t r) {
    return (int)(rows->starts[r + 1] - rows->starts[r]);
}

static Cache *run_of(const TestModel *model, const Dataset *rows, size_t r) {
    return run_row(&model->model, rows->tokens + rows->starts[r], length_of(rows, r));
}

static const bool *edges_named(const TestModel *model, const char *list) {
    bool *set = ablation_new_cuts(&test_arena, &model->model, 1, &test_error);
    assert_ok(edge_set_parse(&model->model, list, set, &test_error));
    return set;
}

/* Row r gets stand_ins[r % n_sets]. */
static double plain_loss(const TestModel *model, const Dataset *rows, const char *edges,
                         double **const *stand_ins, size_t n_sets) {
    double sum = 0, count = 0;
    for (size_t r = 0; r < rows->n_rows; r++) {
        Matrix64 logits =
            plain_logits(&model->model, rows->tokens + rows->starts[r], length_of(rows, r),
                         edges_named(model, edges), stand_ins[r % n_sets]);
        for (int i = 0; i < logits.rows; i++) {
            int target = rows->targets[rows->starts[r] + (size_t)i];
            if (target != UNSCORED)
                sum += cross_entropy(&AT(logits, i, 0), logits.cols, target), count++;
        }
    }
    return sum / count;
}

/* Each writer's mean at each position, over the rows that reach it; the positions' over them all.
 */
static double **means_of(const TestModel *model, const Dataset *rows) {
    double **means = arena_new(&test_arena, double *, N_WRITERS);
    for (int w = 0; w < N_WRITERS; w++) {
        Matrix64 mean = matrix_new(&test_arena, SPEC.n_ctx, SPEC.d_model);
        double counts[6] = {0};
        for (size_t r = 0; r < rows->n_rows; r++) {
            Matrix64 written =
                matrix_of(run_of(model, rows, r)->writes[w], length_of(rows, r), SPEC.d_model);
            for (int i = 0; i < written.rows; i++)
                for (int to = 0; to < SPEC.n_ctx; to++)
                    if (to == i || w == WRITER_POSITIONS)
                        matrix_add(matrix_rows(mean, to, 1), matrix_rows(written, i, 1), 1),
                            counts[to]++;
        }
        for (int i = 0; i < SPEC.n_ctx; i++) matrix_scale(matrix_rows(mean, i, 1), 1 / counts[i]);
        means[w] = mean.data;
    }
    return means;
}

TEST(zero_ablation_is_the_model_without_those_heads) {
    TestModel *model = random_model(SPEC, 1), *without = random_model(SPEC, 1);
    matrix_fill(weights_of(without, TENSOR_W_O, 0, 1), 0);
    matrix_fill(weights_of(without, TENSOR_W_O, 1, 0), 0);
    Dataset *rows = random_rows(&SPEC, 7, true, 1);
    double expected =
        findings_value(ablate(subject_on_rows(without, rows), (AblateOptions){0}), "baseline_loss");
    Findings *out = ablate(subject_on_rows(model, rows),
                           (AblateOptions){.heads = "l0h1, L1H0", .with = ABLATE_ZERO});
    assert_close(findings_value(out, "loss"), expected, 1e-12);
    assert_close(findings_value(out, "change"), expected - findings_value(out, "baseline_loss"),
                 1e-12);
    out = ablate(subject_on_rows(model, rows),
                 (AblateOptions){.keep = "L0H0,L1H1", .with = ABLATE_ZERO});
    assert_close(findings_value(out, "loss"), expected, 1e-12);
}

TEST(mean_ablation_averages_over_the_rows_that_reach_a_position) {
    TestModel *model = random_model(SPEC, 2);
    Dataset *rows = random_rows(&SPEC, 11, true, 2);
    double **means = means_of(model, rows);
    const char *const lists[] = {"L0H1:L1H0.k", "positions:L0H0.q,tokens:logits", "L0H0->L1H1",
                                 "all"};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        assert_close(
            findings_value(ablate(subject_on_rows(model, rows), (AblateOptions){.edges = lists[i]}),
                           "loss"),
            plain_loss(model, rows, lists[i], &means, 1), 1e-10);
    Findings *each = ablate(subject_on_rows(model, rows), (AblateOptions){0});
    assert_int_equal(finding_rows(table_of(each, "ablations")), 4);
    assert_close(cell_of(each, "ablations", "L0H1", "loss").number,
                 plain_loss(model, rows, "L0H1:L1H0,L0H1:L1H1,L0H1:logits", &means, 1), 1e-10);
}

/* Without a norm, a first layer replaced by its mean is that mean added to W_pos. So the later
 * head's mean can be read from a model that has no first layer at all. */
TEST(a_later_head_is_averaged_with_the_earlier_ones_removed) {
    ModelSpec spec = SPEC;
    spec.normalization = NORM_NONE;
    TestModel *model = random_model(spec, 7), *without = random_model(spec, 7);
    Dataset *rows = random_rows(&spec, 11, true, 7);
    double **means = means_of(model, rows);
    for (int h = 0; h < 2; h++) {
        matrix_fill(weights_of(without, TENSOR_W_O, 0, h), 0);
        matrix_add(weights_of(without, TENSOR_W_POS, 0, 0),
                   matrix_of(means[WRITER_HEADS + h], spec.n_ctx, spec.d_model), 1);
    }
    double **later = means_of(without, rows);
    double expected = plain_loss(without, rows, "L1H0:logits", &later, 1);
    Subject subject = subject_on_rows(model, rows);
    assert_close(findings_value(ablate(subject, (AblateOptions){.heads = "L0,L1H0"}), "loss"),
                 expected, 1e-10);
    assert_close(findings_value(ablate(subject, (AblateOptions){.keep = "L1H1"}), "loss"), expected,
                 1e-10);
}

TEST(resampling_takes_another_row_of_the_intact_model) {
    TestModel *model = random_model(SPEC, 3);
    Dataset *rows = random_rows(&SPEC, 2, false, 3);
    double **swapped[] = {run_of(model, rows, 1)->writes, run_of(model, rows, 0)->writes};
    const char *edges = "tokens:L0H0.v,L0H0:L1H1.q,L1H0:logits";
    assert_close(findings_value(ablate(subject_on_rows(model, rows),
                                       (AblateOptions){.edges = edges, .with = ABLATE_RESAMPLE}),
                                "loss"),
                 plain_loss(model, rows, edges, swapped, 2), 1e-10);
}

TEST(a_longer_donor_is_run_whole_where_heads_see_the_future) {
    TestModel *model = random_model(SPEC, 3);
    model->model.spec.mask = (StringList){.items = (const char *[]){"bidirectional"}, .count = 1};
    model->model.masks = masks_create(&test_arena, &model->model.spec, &test_error);
    Dataset *rows = random_rows(&SPEC, 2, false, 3);
    rows->starts[2] = rows->n_tokens -= 3;
    rows->targets[rows->n_tokens - 1] = 1;
    Subject subject = subject_on_rows(model, rows);
    subject.data = data_slice(&subject.data, 1, 1);
    Dataset shorter = *rows;
    shorter.starts++;
    shorter.n_rows = 1;
    double **donated = run_of(model, rows, 0)->writes;
    AblateOptions options = {.edges = "L0H0:L1H1.v,L1H0:logits", .with = ABLATE_RESAMPLE};
    assert_close(findings_value(ablate(subject, options), "loss"),
                 plain_loss(model, &shorter, options.edges, &donated, 1), 1e-10);
}

/* The baseline leaves two heads unheard. The trials reach one reader, or silence a head more, or
 * hear one again. */
TEST(what_a_trial_takes_from_its_baseline_changes_no_loss) {
#define UNHEARD "L1H1:logits L0H1:logits L0H1:L1H0 "
    static const char *const CUTS[] = {UNHEARD "L0H0:L1H0.k", UNHEARD "tokens:L0H0.v",
                                       UNHEARD "L1H0:logits", "L0H1:logits L0H1:L1H0"};
    TestModel *model = random_model(SPEC, 3);
    const Dataset *rows = random_rows(&SPEC, 6, true, 3);
    Subject subject = subject_on_rows(model, rows);
    double *zeros[N_WRITERS], **stand_ins = zeros;
    for (int w = 0; w < N_WRITERS; w++)
        zeros[w] = matrix_new(&test_arena, SPEC.n_ctx, SPEC.d_model).data;
    for (size_t t = 0; t < COUNT_OF(CUTS); t++) {
        Ablation ablation = {.with = ABLATE_ZERO,
                             .n_trials = 1,
                             .cuts = edges_named(model, CUTS[t]),
                             .baseline_cut = edges_named(model, UNHEARD)};
        Effect effect;
        assert_ok(ablation_measure(&subject, &ablation, &effect, &test_error));
        assert_close(effect.baseline_loss, plain_loss(model, rows, UNHEARD, &stand_ins, 1), 1e-10);
        assert_close(effect.loss, plain_loss(model, rows, CUTS[t], &stand_ins, 1), 1e-10);
        assert_true(fabs(effect.change) > 1e-4);
    }
}

/* Another row has the same positions, so replacing them by its own would show nothing. */
TEST(positions_of_every_kind_can_be_ablated) {
    for (Positions positions = POSITIONS_LEARNED; positions <= POSITIONS_RELATIVE; positions++)
        for (AblateWith with = ABLATE_MEAN; with <= ABLATE_RESAMPLE; with++) {
            ModelSpec spec = SPEC;
            spec.positions = positions;
            Subject subject =
                subject_on_rows(random_model(spec, 4), random_rows(&spec, 6, true, 4));
            assert_true(fabs(findings_value(
                            ablate(subject, (AblateOptions){.heads = "positions", .with = with}),
                            "change")) > 1e-5);
        }
}

TEST(held_patterns_hide_composition_through_keys) {
    Subject subject = subject_on_task(
        planted_induction(), test_task("name = 'induction', d_vocab = 12", PLANTED_CONTEXT), 64);
    Findings *out = ablate(subject, (AblateOptions){.heads = "L0H1"});
    assert_true(findings_value(out, "change") > 8 * findings_value(out, "change_error"));
    assert_close(
        findings_value(ablate(subject, (AblateOptions){.heads = "L0H1", .hold = true}), "change"),
        0, 1e-9);
    assert_close(findings_value(ablate(subject, (AblateOptions){.heads = "L0H0"}), "change"), 0,
                 1e-9);
}

TEST(ablations_that_would_mean_nothing_are_refused) {
    Subject subject = subject_on_rows(random_model(SPEC, 5), random_rows(&SPEC, 1, false, 5));
    const struct {
        AblateOptions options;
        const char *words;
    } cases[] = {
        {{.with = ABLATE_MEAN}, "draws on other rows"},
        {{.with = ABLATE_RESAMPLE}, "draws on other rows"},
        {{.heads = "L2H0"}, "L0H0 to L1H1"},
        {{.heads = ","}, "name some heads"},
        {{.heads = "L0H0", .keep = "L1"}, "pass one"},
        {{.edges = "L1H0:L0H0.k"}, "only by later layers"},
        {{.edges = "L0H0:L1H0.z"}, "q, k and v"},
        {{.edges = "token:logits"}, "did you mean tokens?"},
        {{.edges = "L0H0"}, "write an edge as"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(command_run(&ABLATE_COMMAND, NULL, &subject, &cases[i].options,
                                   new_findings(false), &test_error),
                       cases[i].words);
}

static Findings *patch(const TestModel *model, const char *clean, PatchOptions options) {
    Subject subject = subject_on_rows(model, typed_rows(&model->model.spec, clean));
    Findings *out = new_findings(true);
    assert_ok(command_run(&PATCH_COMMAND, NULL, &subject, &options, out, &test_error));
    return out;
}

static double edge_cell(const Findings *out, const char *name, const char *column) {
    const Finding *edges = table_of(out, "edges");
    for (size_t r = 0; r < finding_rows(edges); r++)
        if (strcmp(name, test_format("%s %s %s", finding_cell(edges, r, "from").text,
                                     finding_cell(edges, r, "to").text,
                                     finding_cell(edges, r, "into").text)) == 0)
            return finding_cell(edges, r, column).number;
    return NAN;
}

TEST(patching_matches_the_plain_model) {
    TestModel *model = random_model(SPEC, 6);
    int32_t clean[] = {1, 2, 3, 4}, corrupt[] = {1, 5, 3, 4};
    PatchOptions options = {
        .corrupt = "1 5 3 4", .position = -1, .target = "2", .criterion.versus = "6"};
    Findings *out = patch(model, "1 2 3 4", options);
    double **donated = run_row(&model->model, clean, 4)->writes;
    Matrix64 logits =
        plain_logits(&model->model, corrupt, 4, edges_named(model, "L0H1:L1H0.k"), donated);
    double patched = AT(logits, 3, 2) - AT(logits, 3, 6), from = findings_value(out, "corrupt");
    assert_close(edge_cell(out, "L0H1 L1H0 k", "patched"), patched, 1e-10);
    assert_close(edge_cell(out, "L0H1 L1H0 k", "effect"),
                 (patched - from) / (findings_value(out, "clean") - from), 1e-9);
    assert_close(cell_of(out, "heads", "tokens", "effect").number, 1, 1e-9);

    /* L0H0 at position 2 alone, from the corrupted run into the clean one, measured by the loss. */
    memcpy(donated[WRITER_HEADS] + 2 * 9,
           run_row(&model->model, corrupt, 4)->writes[WRITER_HEADS] + 2 * 9, 9 * sizeof(double));
    logits = plain_logits(&model->model, clean, 4,
                          edges_named(model, "L0H0:L1H0,L0H0:L1H1,L0H0:logits"), donated);
    options.criterion.versus = NULL, options.reverse = true;
    out = patch(model, "1 2 3 4", options);
    from = findings_value(out, "clean");
    assert_close(tensor_of(out, "effect")->values[1 * 4 + 2],
                 (cross_entropy(&AT(logits, 3, 0), 7, 2) - from) /
                     (findings_value(out, "corrupt") - from),
                 1e-9);
}

TEST(patching_follows_the_planted_circuit) {
    Findings *out = patch(planted_induction(), "1 3 7 5 2 3",
                          (PatchOptions){.corrupt = "1 4 7 5 2 3", .position = -1});
    assert_string_equal(text_of(out, "target"), "7");
    assert_close(edge_cell(out, "L0H1 L1H2 k", "effect"), 1, 0.01);
    assert_close(edge_cell(out, "L0H1 L1H2 q", "effect"), 0, 1e-9);
    assert_close(cell_of(out, "heads", "L0H0", "effect").number, 0, 1e-9);
    const double *effect = tensor_of(out, "effect")->values;
    for (int i = 0; i < 6; i++) assert_close(effect[2 * 6 + i], i == 2, 0.01);
}

TEST(patching_needs_two_different_inputs_of_one_length) {
    TestModel *model = planted_model(1, 1);
    Subject subject = subject_on_rows(model, typed_rows(&model->model.spec, "1 2 3"));
    const char *const cases[][2] = {{NULL, "two inputs"},
                                    {"1 2", "same length"},
                                    {"1 2 3", "are the same"},
                                    {"1 2 12", "--corrupt"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        PatchOptions options = {.corrupt = cases[i][0], .position = -1};
        assert_refused(
            command_run(&PATCH_COMMAND, NULL, &subject, &options, new_findings(false), &test_error),
            cases[i][1]);
    }
    Findings *out = patch(model, "1 2 3", (PatchOptions){.corrupt = "4 2 3", .position = -1});
    assert_int_equal(cell_of(out, "heads", "tokens", "effect").kind, CELL_UNDEFINED);
}

/* The rise in loss at a position when L1H0 is zeroed, by the plain model. */
static double plain_harm(const TestModel *model, const Dataset *rows, size_t r, int position) {
    double *zeros[N_WRITERS], losses[2];
    for (int w = 0; w < N_WRITERS; w++) zeros[w] = arena_new(&test_arena, double, 6 * 9);
    const bool *cut = edges_named(model, "L1H0:logits");
    for (int k = 0; k < 2; k++) {
        Matrix64 logits = plain_logits(&model->model, rows->tokens + rows->starts[r],
                                       length_of(rows, r), k ? cut : NULL, zeros);
        losses[k] = cross_entropy(&AT(logits, position, 0), logits.cols,
                                  rows->targets[rows->starts[r] + (size_t)position]);
    }
    return losses[1] - losses[0];
}

TEST(an_effect_is_broken_down_by_class_and_by_target) {
    static const char *const classes[] = {"absent", "even", "odd"};
    TestModel *model = random_model(SPEC, 31);
    Dataset *rows = random_rows(&SPEC, 12, true, 32);
    AblateOptions options = {.heads = "L1H0", .with = ABLATE_ZERO, .by = GROUP_BY_CLASS};
    Subject subject = subject_on_rows(model, rows);
    assert_refused(
        command_run(&ABLATE_COMMAND, NULL, &subject, &options, new_findings(false), &test_error),
        "no classes");
    rows->class_names = (StringList){classes, 3};
    rows->classes = arena_new(&test_arena, uint8_t, rows->n_tokens);
    for (size_t i = 0; i < rows->n_tokens; i++) rows->classes[i] = (uint8_t)(1 + i % 2);
    for (; options.by <= GROUP_BY_TARGET; options.by++) {
        double sums[7] = {0}, counts[7] = {0}, whole = 0;
        for (size_t r = 0; r < rows->n_rows; r++)
            for (size_t i = rows->starts[r]; i < rows->starts[r + 1]; i++) {
                if (rows->targets[i] == UNSCORED) continue;
                int group = options.by == GROUP_BY_CLASS ? rows->classes[i] : rows->targets[i];
                sums[group] += plain_harm(model, rows, r, (int)(i - rows->starts[r]));
                counts[group]++;
            }
        const Findings *out = ablate(subject, options);
        const Finding *table = table_of(out, "breakdown");
        size_t at = 0;
        for (int g = 0; g < 7; g++) {
            if (counts[g] == 0) continue;
            assert_string_equal(finding_cell(table, at, GROUP_BY_NAMES[options.by]).text,
                                options.by == GROUP_BY_CLASS ? classes[g % 3]
                                                             : test_format("%d", g));
            assert_close(finding_cell(table, at, "change").number, sums[g] / counts[g], 1e-10);
            whole += finding_cell(table, at++, "contribution").number;
        }
        assert_int_equal(finding_rows(table), at);
        assert_close(whole, findings_value(out, "change"), 1e-10);
    }
}

TEST(the_contexts_are_the_predictions_that_are_harmed_most) {
    TestModel *model = random_model(SPEC, 33);
    const Dataset *rows = random_rows(&SPEC, 40, true, 34);
    Subject subject = subject_on_rows(model, rows);
    subject.pool = pool_create(&test_arena, 3, &test_error);
    const Finding *table = table_of(
        ablate(subject, (AblateOptions){.heads = "L1H0", .with = ABLATE_ZERO, .contexts = 4}),
        "contexts");
    pool_destroy(subject.pool);
    assert_int_equal(finding_rows(table), 4);
    for (size_t k = 0; k < 4; k++) {
        size_t row = (size_t)finding_cell(table, k, "row").number, n_larger = 0;
        int position = (int)finding_cell(table, k, "position").number,
            length = length_of(rows, row);
        double harm = plain_harm(model, rows, row, position);
        assert_close(finding_cell(table, k, "change").number, harm, 1e-10);
        for (size_t r = 0; r < rows->n_rows; r++)
            for (int i = 0; i < length_of(rows, r); i++)
                n_larger += rows->targets[rows->starts[r] + (size_t)i] != UNSCORED &&
                            plain_harm(model, rows, r, i) > harm;
        assert_int_equal(n_larger, k);
        const double *pattern =
            run_of(model, rows, row)->heads[2].pattern + (ptrdiff_t)position * length;
        assert_close(finding_cell(table, k, "source").number, arg_max(pattern, length), 0);
    }
}

TEST(the_flags_ask_for_a_breakdown_and_for_contexts) {
    const char *model =
        write_model(random_model(SPEC, 3), "m.safetensors", "[task]\nname = 'bigram'\nd_vocab = 7");
    const Value *json =
        analyze_json(test_format("ablate %s --heads L1H0 --by target --contexts 3", model));
    assert_int_equal(value_get(json, "breakdown")->count, 7);
    assert_int_equal(value_get(json, "contexts")->count, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(zero_ablation_is_the_model_without_those_heads),
        cmocka_unit_test(mean_ablation_averages_over_the_rows_that_reach_a_position),
        cmocka_unit_test(resampling_takes_another_row_of_the_intact_model),
        cmocka_unit_test(a_longer_donor_is_run_whole_where_heads_see_the_future),
        cmocka_unit_test(what_a_trial_takes_from_its_baseline_changes_no_loss),
        cmocka_unit_test(positions_of_every_kind_can_be_ablated),
        cmocka_unit_test(held_patterns_hide_composition_through_keys),
        cmocka_unit_test(ablations_that_would_mean_nothing_are_refused),
        cmocka_unit_test(patching_matches_the_plain_model),
        cmocka_unit_test(patching_follows_the_planted_circuit),
        cmocka_unit_test(patching_needs_two_different_inputs_of_one_length),
        cmocka_unit_test(a_later_head_is_averaged_with_the_earlier_ones_removed),
        cmocka_unit_test(an_effect_is_broken_down_by_class_and_by_target),
        cmocka_unit_test(the_contexts_are_the_predictions_that_are_harmed_most),
        cmocka_unit_test(the_flags_ask_for_a_breakdown_and_for_contexts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
