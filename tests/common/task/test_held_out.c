/* Which rows are trained on and which are held out: streams, epochs, files and overlap. */
#include "tests/support/tasks.h"

#include <math.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/base/text.h"
#include "common/task/draw.h"

static Sequence train_row(const Task *task, uint64_t seed, int size, int visit) {
    Sequence row = task_new_row(&test_arena, task, false);
    task_train_row(task, (Batch){seed, visit / size, size}, visit % size, &row);
    return row;
}

static uint64_t content(Sequence row) {
    return hash_bytes(row.tokens, (size_t)row.length * sizeof *row.tokens, 0);
}

static Overlap overlap_of(const Task *task, Batch next, int64_t n_rows) {
    Overlap overlap;
    assert_ok(task_overlap(task, n_rows, &(Training){task, next, 0}, 1, &overlap, &test_error));
    return overlap;
}

/* A file task whose row r is "r % n_distinct, 7, 7". */
static const char *file_keys(const char *name, int n_rows, int n_distinct, const char *more) {
    Text text = text_new(&test_arena);
    for (int r = 0; r < n_rows; r++) text_printf(&text, "%d 7 7\n", r % n_distinct);
    return test_format("name = 'file', index = 'no', path = '%s'%s",
                       scratch_file(name, text_string(&text)), more);
}

TEST(a_fresh_row_depends_on_seed_step_and_example_alone) {
    const Task *task = test_task("name = 'induction'", 32);
    uint64_t first = content(train_row(task, 0, 4, 0));
    assert_int_equal(first, content(train_row(task, 0, 9, 0)));
    assert_int_not_equal(first, content(train_row(task, 1, 4, 0)));
    assert_int_not_equal(first, content(train_row(task, 0, 4, 1)));
    assert_int_not_equal(first, content(train_row(task, 0, 4, 4)));
    FOR_ROWS(row, task, 1) assert_int_not_equal(first, content(row));
}

TEST(permutations_are_uniform) {
    enum { N = 24000 };
    int counts[256] = {0}, n_orders = 0;
    for (int i = 0; i < N; i++) {
        int code = 0;
        for (int k = 0; k < 4; k++)
            code = 4 * code + draw_permuted(random_stream(0, RANDOM_TEST, (uint64_t)i, 0), 4, k);
        counts[code]++;
    }
    for (int code = 0; code < 256; code++) {
        if (counts[code] == 0) continue;
        assert_frequency(counts[code], N, 1.0 / 24);
        n_orders++;
    }
    assert_int_equal(n_orders, 24);
}

TEST(an_epoch_visits_each_row_once_in_a_seeded_order) {
    const Task *task = test_task(file_keys("epochs.txt", 37, 37, ""), 3);
    int32_t orders[2][3][37];
    for (uint64_t seed = 0; seed < 2; seed++) {
        for (int visit = 0; visit < 3 * 37; visit++)
            orders[seed][visit / 37][visit % 37] = train_row(task, seed, 5, visit).tokens[0];
        for (int epoch = 0; epoch < 3; epoch++)
            for (int r = 0; r < 37; r++) assert_true(index_of(orders[seed][epoch], 37, r) >= 0);
    }
    assert_memory_not_equal(orders[0][0], orders[0][1], sizeof orders[0][0]);
    assert_memory_not_equal(orders[0][0], orders[1][0], sizeof orders[0][0]);
    assert_contains(task->facts.items[0], "read 37 rows and 111 tokens");
}

TEST(a_fixed_set_belongs_to_the_task_and_not_to_the_run) {
    const Task *task = test_task("name = 'induction', train_rows = 10", 32);
    const Task *other = test_task("name = 'induction', train_rows = 10, seed = 1", 32);
    uint64_t sums[4] = {0};
    for (int visit = 0; visit < 10; visit++) {
        sums[0] += content(train_row(task, 0, 4, visit));
        sums[1] += content(train_row(task, 0, 4, 70 + visit));
        sums[2] += content(train_row(task, 5, 3, visit));
        sums[3] += content(train_row(other, 0, 4, visit));
    }
    assert_true(sums[0] == sums[1] && sums[0] == sums[2] && sums[0] != sums[3]);
    assert_close(overlap_of(task, (Batch){0, 100, 4}, 100).share, 0, 0);
}

TEST(overlap_counts_the_held_out_rows_that_training_met) {
    const Task *task = test_task("name = 'max', d_vocab = 5", 3);
    bool met[125] = {0};
    for (int visit = 0; visit < 10 * 8; visit++) {
        const int32_t *tokens = train_row(task, 3, 8, visit).tokens;
        met[25 * tokens[0] + 5 * tokens[1] + tokens[2]] = true;
    }
    int n_met = 0;
    FOR_ROWS(row, task, 300) n_met += met[25 * row.tokens[0] + 5 * row.tokens[1] + row.tokens[2]];
    Overlap overlap = overlap_of(task, (Batch){3, 10, 8}, 300);
    assert_true(overlap.complete && n_met > 100 && n_met < 200);
    assert_close(overlap.share, n_met / 300.0, 1e-15);
    assert_close(overlap_of(task, (Batch){3, 0, 8}, 300).share, 0, 0);

    assert_close(overlap_of(task, (Batch){3, INT64_MAX, 8}, 300).share, 1, 0);
    assert_false(
        overlap_of(test_task("name = 'bigram'", 512), (Batch){3, INT64_MAX, 8}, 10).complete);
}

TEST(a_split_keeps_the_copies_of_a_row_together) {
    const Task *task = test_task(file_keys("copies.txt", 60, 20, ", held_out = 0.25"), 3);
    assert_true(task->n_train == 45 && task->n_held_out == 15);
    int trained[20] = {0}, held_out[20] = {0};
    for (int visit = 0; visit < 45; visit++) trained[train_row(task, 0, 8, visit).tokens[0]]++;
    FOR_ROWS(row, task, 15) held_out[row.tokens[0]]++;
    for (int r = 0; r < 20; r++)
        assert_true(trained[r] + held_out[r] == 3 && trained[r] * held_out[r] == 0);
    assert_close(overlap_of(task, (Batch){0, 100, 8}, 15).share, 0, 0);

    int n_shared = 0;
    const Task *other =
        test_task(file_keys("copies.txt", 60, 20, ", held_out = 0.25, seed = 1"), 3);
    FOR_ROWS(row, other, 15) n_shared += held_out[row.tokens[0]] > 0;
    assert_true(n_shared < 15);
}

TEST(without_a_split_every_evaluated_row_is_a_training_row) {
    const Task *task = test_task(file_keys("whole.txt", 20, 20, ", train_rows = 12"), 3);
    assert_int_equal(task->n_held_out, 12);
    assert_close(overlap_of(task, (Batch){0, 3, 4}, 12).share, 1, 0);
}

TEST(a_held_out_file_shares_the_vocabulary) {
    const char *train = scratch_file("train.txt", "a b c\nb c d\n");
    const char *keys = "name = 'file', path = '%s', held_out_path = '%s'";
    const Task *task =
        test_task(test_format(keys, train, scratch_file("test.txt", "d d\nb c d\n")), 3);
    FOR_ROWS(row, task, 2) assert_int_equal(row.tokens[row.length - 1], token_named(task, "d"));
    assert_close(overlap_of(task, (Batch){0, 1, 2}, 2).share, 0.5, 0);

    const Task *changed =
        test_task(test_format(keys, train, scratch_file("other.txt", "d c\nb c d\n")), 3);
    assert_int_not_equal(task->content_hash, changed->content_hash);
    Task refused;
    assert_refused(
        try_task(test_format(keys, train, scratch_file("new.txt", "a z\n")), 3, &refused),
        "new.txt");
}

TEST(impossible_splits_are_refused) {
    Task task;
    assert_refused(try_task(file_keys("a.txt", 9, 1, ", held_out = 0.1"), 3, &task),
                   "task.held_out");
    assert_refused(try_task(file_keys("a.txt", 4, 4, ", held_out = 0.9"), 3, &task),
                   "task.held_out");
    assert_refused(try_task(file_keys("a.txt", 4, 4, ", train_rows = 5"), 3, &task), "only 4 rows");
    assert_refused(
        try_task(file_keys("a.txt", 4, 4, ", held_out = 0.5, held_out_path = 'b'"), 3, &task),
        "keep one");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fresh_row_depends_on_seed_step_and_example_alone),
        cmocka_unit_test(permutations_are_uniform),
        cmocka_unit_test(an_epoch_visits_each_row_once_in_a_seeded_order),
        cmocka_unit_test(a_fixed_set_belongs_to_the_task_and_not_to_the_run),
        cmocka_unit_test(overlap_counts_the_held_out_rows_that_training_met),
        cmocka_unit_test(a_split_keeps_the_copies_of_a_row_together),
        cmocka_unit_test(without_a_split_every_evaluated_row_is_a_training_row),
        cmocka_unit_test(a_held_out_file_shares_the_vocabulary),
        cmocka_unit_test(impossible_splits_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
