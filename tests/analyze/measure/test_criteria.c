/* The measures other than the loss, patching over many pairs, and positions that are a constant. */
#include <math.h>
#include <string.h>

#include "tests/support/planted.h"

enum { N_PAIRS = 3, LENGTH = 4, LAST = LENGTH - 1 };

static const int32_t CLEAN[N_PAIRS][LENGTH] = {{1, 2, 3, 4}, {5, 9, 7, 0}, {8, 8, 2, 6}};

static TestModel *any_model(void) {
    ModelSpec spec = {
        2, 2, 8, 4, LENGTH, 12, 12, NORM_LAYERNORM, POSITIONS_LEARNED, .biases = true};
    return random_model(spec, 3);
}

/* Each row's target is 7, at its last position. A corrupted row has its second token raised. */
static const char *pairs_file(const char *name, int raised) {
    const char *text = "";
    for (int r = 0; r < N_PAIRS; r++)
        text = test_format("%s{\"tokens\": [%d, %d, %d, %d], \"targets\": [-100, -100, -100, 7]}\n",
                           text, CLEAN[r][0], CLEAN[r][1] + raised, CLEAN[r][2], CLEAN[r][3]);
    return scratch_file(name, text);
}

static void last_log_probabilities(const TestModel *model, int row, double log_p[12]) {
    const double *logits = run_row(&model->model, CLEAN[row], LENGTH)->logits + (size_t)LAST * 12;
    double total = 0;
    for (int o = 0; o < 12; o++) total += exp(logits[o]);
    for (int o = 0; o < 12; o++) log_p[o] = logits[o] - log(total);
}

static double first_of(const Value *json, const char *table, const char *column) {
    return json_field(value_get(json, table)->items[0], column);
}

TEST(kl_and_the_logit_difference_are_those_of_a_model_without_the_head) {
    TestModel *model = any_model(), *without = any_model();
    matrix_fill(weights_of(without, TENSOR_W_O, 0, 1), 0);
    double kl = 0, versus = 0, over_best = 0, p[12], q[12];
    for (int r = 0; r < N_PAIRS; r++) {
        last_log_probabilities(model, r, p);
        last_log_probabilities(without, r, q);
        int rival = 0;
        for (int o = 0; o < 12; o++) {
            kl += exp(p[o]) * (p[o] - q[o]) / N_PAIRS;
            if (o != 7 && p[o] > p[rival]) rival = o;
        }
        versus += (q[7] - q[2]) / N_PAIRS;
        over_best += (q[7] - q[rival]) / N_PAIRS;
    }
    const char *ablate = test_format("ablate %s --data %s --heads L0H1 --with zero",
                                     write_model(model, "any", NULL), pairs_file("clean.jsonl", 0));
    const char *flags[] = {"--measure kl", "--versus 2", "--measure logit_difference"};
    const double expected[] = {kl, versus, over_best};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        assert_close(
            first_of(analyze_json(test_format("%s %s", ablate, flags[i])), "ablations", "value"),
            expected[i], 1e-5); /* the file holds float32 */
}

TEST(patching_many_pairs_gives_the_mean_and_error_of_each_alone) {
    const char *model = write_model(any_model(), "any", NULL);
    double patched[N_PAIRS], mean = 0, clean = 0, corrupt = 0, squares = 0;
    for (int r = 0; r < N_PAIRS; r++) {
        const int32_t *t = CLEAN[r];
        const Value *one = analyze_json(
            test_format("patch %s --tokens '%d %d %d %d' --corrupt '%d %d %d %d' --target 7", model,
                        t[0], t[1], t[2], t[3], t[0], t[1] + 1, t[2], t[3]));
        patched[r] = json_field(value_get(one, "heads")->items[2], "patched");
        mean += patched[r] / N_PAIRS;
        clean += json_field(one, "clean") / N_PAIRS;
        corrupt += json_field(one, "corrupt") / N_PAIRS;
    }
    for (int r = 0; r < N_PAIRS; r++) squares += pow(patched[r] - mean, 2);
    const char *many =
        test_format("patch %s --data %s --corrupt-data", model, pairs_file("clean.jsonl", 0));
    const Value *all = analyze_json(test_format("%s %s", many, pairs_file("corrupt.jsonl", 1)));
    const Value *head = value_get(all, "heads")->items[2];
    assert_close(json_field(head, "patched"), mean, 1e-12);
    assert_close(json_field(head, "effect"), (mean - corrupt) / (clean - corrupt), 1e-9);
    assert_close(json_field(head, "patched_error"), sqrt(squares / (N_PAIRS - 1) / N_PAIRS), 1e-9);

    Outcome odd = run_command(ANALYZE " %s %s", many, scratch_file("two.txt", "1 2 3 4\n1 2 3\n"));
    assert_int_equal(odd.status, 2);
    assert_contains(odd.err, "they must pair off");
}

TEST(the_position_of_the_only_scored_place_is_a_bias_and_no_information) {
    const char *ablate =
        test_format("ablate %s --data %s --edges positions:logits",
                    write_model(any_model(), "any", NULL), pairs_file("clean.jsonl", 0));
    assert_close(json_field(analyze_json(ablate), "change"), 0, 1e-12);
    assert_close(json_field(analyze_json(test_format("%s --with resample", ablate)), "change"), 0,
                 1e-12);
    assert_true(fabs(json_field(analyze_json(test_format("%s --with zero", ablate)), "change")) >
                1e-3);
    assert_contains(run_ok(ANALYZE " %s", ablate), "those are the scored");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kl_and_the_logit_difference_are_those_of_a_model_without_the_head),
        cmocka_unit_test(patching_many_pairs_gives_the_mean_and_error_of_each_alone),
        cmocka_unit_test(the_position_of_the_only_scored_place_is_a_bias_and_no_information),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
