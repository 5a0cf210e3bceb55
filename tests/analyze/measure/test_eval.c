/* `eval` and `attention`, and the choice of rows and positions that all analyses share. */
#include <math.h>
#include <string.h>

#include "analyze/command/options.h"
#include "analyze/data/row_loop.h"
#include "tests/support/plain_model.h"
#include "tests/support/planted.h"
#include "tests/support/tasks.h"

static Findings *eval_of(const Subject *subject, bool wants_tensors) {
    Findings *out = new_findings(wants_tensors);
    assert_ok(command_run(&EVAL_COMMAND, NULL, subject, &EVAL_DEFAULTS, out, &test_error));
    return out;
}

static double plain_loss(Matrix64 logits, int i, int target) {
    double total = 0;
    for (int o = 0; o < logits.cols; o++) total += exp(AT(logits, i, o));
    return log(total) - AT(logits, i, target);
}

TEST(padding_and_unscored_positions_enter_no_statistic) {
    for (uint64_t seed = 0; seed < 40; seed++) {
        ModelSpec spec = random_spec(seed);
        TestModel *model = random_model(spec, seed);
        Dataset *rows = random_rows(&spec, 9, true, seed);
        double sum = 0, count = 0, worst = 0;
        for (size_t r = 0; r < rows->n_rows; r++) {
            int length = (int)(rows->starts[r + 1] - rows->starts[r]);
            const int32_t *targets = rows->targets + rows->starts[r];
            Matrix64 logits =
                plain_logits(&model->model, rows->tokens + rows->starts[r], length, NULL, NULL);
            for (int i = 0; i < length; i++) {
                if (targets[i] == UNSCORED) continue;
                sum += plain_loss(logits, i, targets[i]), count++;
                worst = fmax(worst, plain_loss(logits, i, targets[i]));
            }
        }
        Subject subject = subject_on_rows(model, rows);
        Findings *out = eval_of(&subject, false);
        assert_close(findings_value(out, "loss"), sum / count, 1e-10);
        assert_close(findings_value(out, "scored_positions"), count, 0);
        assert_close(finding_cell(table_of(out, "worst"), 0, "loss").number, worst, 1e-10);
        assert_true(isnan(findings_value(out, "optimal_loss")));
    }
}

/* A zero-layer model whose loss on token t with target 0 is losses[t]. */
TEST(masked_losses_are_left_out_of_the_sum_and_of_the_count) {
    static const double LOSSES[] = {1, 3, 9, 9};
    TestModel *model = blank_model((ModelSpec){
        .n_heads = 1, .d_model = 1, .d_head = 1, .n_ctx = 4, .d_vocab = 4, .d_vocab_out = 2});
    for (int t = 0; t < 4; t++)
        AT(weights_of(model, TENSOR_W_E, 0, 0), t, 0) = log(expm1(LOSSES[t]));
    AT(weights_of(model, TENSOR_W_U, 0, 0), 0, 1) = 1;
    Dataset rows = {.n_rows = 1,
                    .starts = (size_t[]){0, 4},
                    .tokens = (int32_t[]){0, 1, 2, 3},
                    .targets = (int32_t[]){0, 0, UNSCORED, UNSCORED},
                    .longest = 4};
    Subject subject = subject_on_rows(model, &rows);
    Findings *out = eval_of(&subject, false);
    assert_close(findings_value(out, "loss"), 2, 1e-12);
    assert_close(findings_value(out, "in_context_learning_score"), 3 - 1, 1e-12);
    assert_true(isnan(findings_value(out, "loss_error")));
}

/* The stream is (1, -1) before the layer and (10, -10) after. The final scale would give 0.5498. */
TEST(the_logit_lens_takes_a_new_scale_at_each_depth) {
    TestModel *model = blank_model((ModelSpec){1, 1, 2, 1, 2, 1, 2, NORM_LAYERNORM_PRE,
                                               POSITIONS_NONE, false, .biases = true});
    matrix_copy(weights_of(model, TENSOR_W_E, 0, 0), matrix_of((double[]){1, -1}, 1, 2));
    matrix_copy(weights_of(model, TENSOR_B_O, 0, 0), matrix_of((double[]){9, -9}, 1, 2));
    matrix_copy(weights_of(model, TENSOR_W_U, 0, 0), matrix_of((double[]){1, 0, 0, 1}, 2, 2));
    Subject subject = subject_on_rows(model, typed_rows(&model->model.spec, "0 0"));
    assert_close(exp(-cell_of(eval_of(&subject, false), "logit_lens", "0", "loss").number), 0.8808,
                 1e-4);
}

TEST(the_standard_error_treats_a_row_as_one_draw) {
    Tally tally = {0};
    tally_add(&tally, 2, 2), tally_add(&tally, 4, 2), tally_add(&tally, 12, 2),
        tally_add(&tally, 0, 0);
    assert_close(tally_mean(&tally), 3, 0);
    assert_close(tally_error(&tally), sqrt((4 + 1 + 9) / 2.0 / 3), 1e-12);
}

static Subject planted_subject(void) {
    return subject_on_task(planted_induction(),
                           test_task("name = 'induction', d_vocab = 12", PLANTED_CONTEXT), 64);
}

TEST(classes_and_the_optimal_loss_come_from_the_task) {
    Subject subject = planted_subject();
    Findings *out = eval_of(&subject, false);
    double optimal = 0, n_seen = 0;
    FOR_ROWS(row, subject.data.task, 64)
    for (int i = 0; i < row.length; i++) {
        optimal -= log(row.true_probs[i * PLANTED_VOCAB + row.targets[i]]) / (64 * PLANTED_CONTEXT);
        n_seen += strcmp(class_at(subject.data.task, &row, i), "seen") == 0;
    }
    assert_close(findings_value(out, "optimal_loss"), optimal, 1e-12);
    assert_close(findings_value(out, "excess_loss"), findings_value(out, "loss") - optimal, 1e-12);
    assert_close(cell_of(out, "by_class", "seen", "count").number, n_seen, 0);
    assert_close(cell_of(out, "by_class", "new", "optimal_loss").number, log(PLANTED_VOCAB), 1e-12);
    assert_true(findings_value(out, "in_context_learning_score") < -0.3);
}

TEST(limiting_the_data_gives_the_figures_of_that_class_or_position) {
    Subject subject = planted_subject(), seen = subject, placed = subject;
    Findings *whole = eval_of(&subject, false);
    assert_ok(data_limit_class(&seen.data, "seen", &test_error));
    assert_close(findings_value(eval_of(&seen, false), "loss"),
                 cell_of(whole, "by_class", "seen", "loss").number, 1e-12);

    assert_ok(data_limit_positions(&test_arena, &placed.data, "2,4-5,last", PLANTED_CONTEXT,
                                   &test_error));
    double expected = 0;
    for (const char *const *at = (const char *[]){"2", "4", "5", "11", NULL}; *at; at++)
        expected += cell_of(whole, "by_position", *at, "loss").number / 4;
    assert_close(findings_value(eval_of(&placed, false), "loss"), expected, 1e-12);

    assert_refused(data_limit_class(&seen.data, "sen", &test_error), "did you mean seen?");
    for (const char *const *list = (const char *[]){"-1", "3-2", "1-x", "x", "1.5", NULL}; *list;
         list++)
        assert_refused(data_limit_positions(&test_arena, &placed.data, *list, 12, &test_error),
                       "cannot read");
    assert_refused(data_limit_positions(&test_arena, &placed.data, "3-12", 12, &test_error),
                   "0 to 11");
    assert_refused(data_limit_positions(&test_arena, &placed.data, "12-", 12, &test_error),
                   "0 to 11");
}

TEST(saved_activations_fit_together) {
    ModelSpec spec = {
        1, 2, 5, 4, 3, 6, 6, NORM_LAYERNORM, POSITIONS_LEARNED, false, .biases = true};
    Subject subject = subject_on_rows(random_model(spec, 5), random_rows(&spec, 1, false, 5));
    Findings *out = eval_of(&subject, true);
    const double *pre = tensor_of(out, "blocks.0.hook_resid_pre")->values;
    for (int i = 0; i < 3 * 5; i++) {
        assert_close(pre[i],
                     tensor_of(out, "hook_embed")->values[i] +
                         tensor_of(out, "hook_pos_embed")->values[i],
                     1e-12);
        assert_close(tensor_of(out, "blocks.0.hook_resid_post")->values[i],
                     pre[i] + tensor_of(out, "blocks.0.hook_attn_out")->values[i], 1e-12);
    }
    /* Head 1's score from position 2 to position 1; q and k are [position, head, d_head]. */
    Matrix64 q = matrix_of(tensor_of(out, "blocks.0.attn.hook_q")->values + (2 * 2 + 1) * 4, 1, 4);
    Matrix64 k = matrix_of(tensor_of(out, "blocks.0.attn.hook_k")->values + (1 * 2 + 1) * 4, 1, 4);
    const double *scores = tensor_of(out, "blocks.0.attn.hook_attn_scores")->values + 9;
    assert_close(scores[2 * 3 + 1], matrix_dot(q, k) / 2, 1e-12);
    assert_true(scores[1] == -INFINITY);
    /* The normalised stream is saved before the gain, so its mean square is 1. */
    assert_close(matrix_norm(matrix_of(tensor_of(out, "ln_final.hook_normalized")->values, 1, 5)),
                 sqrt(5), 1e-4);
}

static const double *attention_map(const Subject *subject, AttentionOptions options) {
    Findings *out = new_findings(false);
    assert_ok(command_run(&ATTENTION_COMMAND, NULL, subject, &options, out, &test_error));
    const Finding *map = findings_find(out, FINDING_HEAT_MAP, options.heads);
    require(map, "no map for %s", options.heads);
    return map->map.values;
}

TEST(attention_shows_the_planted_pattern_plain_and_value_weighted) {
    TestModel *model = planted_induction();
    Subject subject = subject_on_rows(model, typed_rows(&model->model.spec, "1 3 7 5 3\n2 4 6"));
    const double *plain = attention_map(&subject, (AttentionOptions){.heads = "L1H2"});
    const double *weighted =
        attention_map(&subject, (AttentionOptions){.heads = "L1H2", .value_weighted = true});
    assert_close(plain[4 * 5 + 2], 1, 1e-3);
    assert_close(weighted[4 * 5 + 2], 3.5 * plain[4 * 5 + 2], 1e-9);
    assert_true(isnan(plain[2 * 5 + 4]));

    /* Only the first row reaches position 4, and the mean there is over that row alone. */
    const double *mean =
        attention_map(&subject, (AttentionOptions){.heads = "L0H1", .average = true});
    assert_close(mean[2 * 5 + 1], 1, 1e-3);
    assert_close(mean[4 * 5 + 3], 1, 1e-3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(padding_and_unscored_positions_enter_no_statistic),
        cmocka_unit_test(masked_losses_are_left_out_of_the_sum_and_of_the_count),
        cmocka_unit_test(the_logit_lens_takes_a_new_scale_at_each_depth),
        cmocka_unit_test(the_standard_error_treats_a_row_as_one_draw),
        cmocka_unit_test(classes_and_the_optimal_loss_come_from_the_task),
        cmocka_unit_test(limiting_the_data_gives_the_figures_of_that_class_or_position),
        cmocka_unit_test(saved_activations_fit_together),
        cmocka_unit_test(attention_shows_the_planted_pattern_plain_and_value_weighted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
