/* headlight-train sample, as a user runs it. */
#include "tests/support/tasks.h"

#include <string.h>

#include "common/format/json.h"

#define SAMPLE TRAIN " sample configs/induction.toml"

static const char *file_config(const char *data) {
    return scratch_file(
        "file.toml", test_format("model.n_ctx = 32\ntask = {name = 'file', path = '%s'}\n", data));
}

TEST(json_holds_the_rows_that_training_draws) {
    const char *out = run_ok(SAMPLE " --json --rows 5 --set train.batch_size=2 --set seed=7");
    const Value *json = json_parse(&test_arena, "sample", bytes_of(out), &test_error);
    assert_ok(json);
    const Value *rows = value_get(json, "rows");
    assert_int_equal(rows->count, 5);

    const Task *task = test_task("name = 'induction'", 32);
    Sequence row = task_new_row(&test_arena, task, true);
    task_train_row(task, (Batch){.seed = 7, .step = 1, .size = 2}, 1, &row);
    for (int i = 0; i < 32; i++) {
        assert_int_equal(value_get(rows->items[3], "tokens")->items[i]->integer, row.tokens[i]);
        assert_int_equal(value_get(rows->items[3], "classes")->items[i]->integer, row.classes[i]);
        assert_close(value_get(rows->items[3], "target_probs")->items[i]->number,
                     row.true_probs[32 * i + row.targets[i]], 0);
    }
}

TEST(text_shows_names_and_fits_the_width) {
    const char *out = run_ok("COLUMNS=72 " TRAIN " sample configs/skip_trigram.toml");
    assert_contains(out, "planted: src0 ... dst0 -> out0");
    const char *line = strstr(out, "row 0");
    assert_contains(line, "BOS");
    for (size_t length = 0; *line; line += length + 1) {
        length = strcspn(line, "\n");
        assert_true(length <= 72);
    }
}

TEST(a_saved_sample_is_a_task_with_the_same_optimum) {
    const char *path = scratch_path("rows.safetensors");
    run_ok(SAMPLE " --held-out --rows 1 --save %s", path);
    const Task *saved =
        test_task(test_format("name = 'file', d_vocab = 32, path = '%s'", path), 32);
    const Task *task = test_task("name = 'induction'", 32);
    assert_true(saved->knows_true_probs && saved->n_train == 1);
    FOR_ROWS(copy, saved, 1) FOR_ROWS(row, task, 1) {
        assert_memory_equal(copy.tokens, row.tokens, 32 * sizeof(int32_t));
        assert_memory_equal(copy.targets, row.targets, 32 * sizeof(int32_t));
        for (int i = 0; i < 32 * 32; i++)
            assert_close(copy.true_probs[i], row.true_probs[i], 1e-12);
    }
}

TEST(a_format_that_drops_targets_says_so) {
    Outcome outcome =
        run_command(TRAIN " sample configs/max.toml --save %s", scratch_path("max.txt"));
    assert_int_equal(outcome.status, 0);
    assert_contains(outcome.err, "does not keep the targets");
}

TEST(the_tasks_own_file_is_neither_overwritten_nor_called_held_out) {
    const char *data = scratch_file("mine.txt", "5 6 7\n7 5 6\n"), *config = file_config(data);
    Outcome outcome = run_command(TRAIN " sample %s --save %s", config, data);
    assert_int_equal(outcome.status, 2);
    assert_string_equal(read_whole(data).data, "5 6 7\n7 5 6\n");
    outcome = run_command(TRAIN " sample %s --held-out", config);
    assert_int_equal(outcome.status, 2);
    assert_contains(outcome.err, "task.held_out");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_holds_the_rows_that_training_draws),
        cmocka_unit_test(text_shows_names_and_fits_the_width),
        cmocka_unit_test(a_saved_sample_is_a_task_with_the_same_optimum),
        cmocka_unit_test(a_format_that_drops_targets_says_so),
        cmocka_unit_test(the_tasks_own_file_is_neither_overwritten_nor_called_held_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
