/* Where a run's rows come from, and which of them it may call held-out. */
#include <string.h>

#include "common/base/text.h"
#include "common/format/safetensors.h"
#include "tests/support/circuit_case.h"
#include "tests/support/runs.h"

enum { N_ROWS = 20 };

/* Row r of the file starts with the token r. */
static const char *file_config(void) {
    Text rows = text_new(&test_arena);
    for (int r = 0; r < N_ROWS; r++) text_printf(&rows, "%d %d 3 1\n", r, r * 7 % 5);
    scratch_file("rows.txt", text_string(&rows));
    return scratch_file("file.toml", "model = {n_layers = 1, d_model = 8, n_ctx = 4}\n"
                                     "task = {name = 'file', path = 'rows.txt', index = 'no', "
                                     "held_out = 0.25}\n"
                                     "train = {steps = 10, batch_size = 4}\n");
}

/* Returns the summary. `parent` may be NULL. */
static const char *train(const char *name, const char *parent, const char *flags) {
    return run_ok(TRAIN " %s --out %s --set model.init_from=%s %s", file_config(),
                  scratch_path(name), parent ? scratch_path(parent) : "", flags);
}

static const char *data_line(const char *name) {
    return json_text(json_of("eval %s", scratch_path(name)), "data");
}

TEST(rows_that_an_ancestor_trained_on_are_not_held_out) {
    train("all", NULL, "--set task.held_out=0");
    static const char *const LINE[] = {"all", "child", "grandchild"};
    for (size_t g = 1; g < COUNT_OF(LINE); g++) {
        const char *summary = train(LINE[g], LINE[g - 1], "");
        assert_null(strstr(summary, "held-out"));
        assert_contains(summary, "100% of the evaluation rows are also training rows");
        assert_contains(data_line(LINE[g]), "100% of them are also training rows");
    }
    assert_contains(train("unspoilt", "all/checkpoints/step-00000000.safetensors", ""), "held-out");
}

TEST(held_out_is_said_only_while_the_line_can_be_followed) {
    train("parent", NULL, "");
    assert_contains(train("heir", "parent", ""), "held-out loss");
    assert_contains(data_line("heir"), "held-out");
    run_ok("cp %s %s", scratch_path("parent/" RUN_MODEL), scratch_path("loose.safetensors"));
    assert_contains(train("foundling", "loose.safetensors", ""), "evaluation loss");
    assert_int_equal(
        json_member(train("foundling", "loose.safetensors", "--json"), "eval_overlap")->type,
        VALUE_NULL);
    assert_null(strstr(data_line("foundling"), "held-out"));
    run_ok("rm -r %s", scratch_path("parent"));
    train("parent", NULL, "--set seed=1");
    assert_null(strstr(data_line("heir"), "held-out"));
}

TEST(saved_rows_carry_their_numbers_in_the_file) {
    const char *saved = scratch_path("saved.safetensors");
    static const char *const FLAGS[] = {"", "--set task.held_out=0"};
    train("numbered", NULL, "");
    for (size_t f = 0; f < COUNT_OF(FLAGS); f++) {
        run_ok(ANALYZE " eval %s --save %s %s", scratch_path("numbered"), saved, FLAGS[f]);
        TensorFile file;
        assert_ok(safetensors_read(&test_arena, saved, &file, &test_error));
        const StoredTensor *numbers = tensor_file_find(&file, "file_rows");
        const StoredTensor *tokens = tensor_file_find(&file, "tokens");
        require(numbers && tokens, "a tensor is missing");
        assert_int_equal(numbers->shape[0], f ? N_ROWS : N_ROWS / 4);
        for (size_t r = 0; r < numbers->shape[0]; r++)
            assert_close(stored_at(numbers, r), stored_at(tokens, r * tokens->shape[1]), 0);
    }
}

TEST(a_pipe_is_no_place_for_a_tasks_rows) {
    const char *config = file_config(), *rows = scratch_path("rows.txt");
    const char *command =
        test_format(TRAIN " %s --set task.path=/dev/stdin --out %s", config, scratch_path("piped"));
    assert_fails(2, "task.path: /dev/stdin is a pipe", "cat %s | %s", rows, command);
    assert_false(path_exists(scratch_path("piped")));
    run_ok("%s < %s", command, rows); /* the run records the file behind it */
    assert_contains(data_line("piped"), "5 rows of the file task");
}

TEST(a_runs_own_task_can_be_changed_without_its_config) {
    const char *run = scratch_path("drawn"), *change = "--set task.copy_prob=0.1";
    run_ok(TRAIN " %s --out %s", tiny_config(), run);
    const Value *own = json_of("eval %s %s", run, change);
    double loss = json_field(json_of("eval %s --task %s %s", run, tiny_config(), change), "loss");
    assert_close(json_field(own, "loss"), loss, 0);
    assert_true(json_field(json_of("eval %s", run), "loss") != loss);
    assert_contains(json_text(own, "data"), "task with task.copy_prob=0.1");
    assert_fails(2, "copy_prob", ANALYZE " eval %s --set task.copy_prop=0.1", run);
    assert_fails(2, "leave it out", ANALYZE " eval %s --tokens '1 2' %s", run, change);
    const char *page = scratch_path("changed.html");
    run_ok(ANALYZE " report %s --rows 4 -o %s %s", run, page, change);
    assert_contains(read_whole(page).data, change);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_that_an_ancestor_trained_on_are_not_held_out),
        cmocka_unit_test(held_out_is_said_only_while_the_line_can_be_followed),
        cmocka_unit_test(saved_rows_carry_their_numbers_in_the_file),
        cmocka_unit_test(a_pipe_is_no_place_for_a_tasks_rows),
        cmocka_unit_test(a_runs_own_task_can_be_changed_without_its_config),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
