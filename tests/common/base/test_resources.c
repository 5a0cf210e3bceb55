/* Arenas, text, files and the thread pool. */
#include "tests/support/support.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "common/base/machine.h"
#include "common/base/pool.h"
#include "common/base/text.h"

TEST(arena_memory_is_zeroed_aligned_and_separate) {
    Arena arena = {0};
    unsigned char *pieces[300];
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        size_t size = i * 13;
        pieces[i] = arena_new(&arena, unsigned char, size);
        assert_ok(arena_ok(&arena, &test_error));
        assert_int_equal((uintptr_t)pieces[i] % (size >= 64 ? 64 : 16), 0);
        for (size_t at = 0; at < size; at++) assert_int_equal(pieces[i][at], 0);
        memset(pieces[i], (int)(i % 256), size);
    }
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        for (size_t at = 0; at < i * 13; at++) assert_int_equal(pieces[i][at], i % 256);
    arena_free(&arena);
}

TEST(an_overflowing_size_fails_and_the_failure_sticks) {
    Arena arena = {0};
    assert_null(arena_new(&arena, double, SIZE_MAX / 8 + 2));
    assert_null(arena_new(&arena, char, 1));
    assert_string_equal(arena_format(&arena, "%d", 1), "");
    assert_false(arena_ok(&arena, &test_error));
    assert_int_equal(test_error.status, STATUS_FAILED);
    arena_free(&arena);
    assert_non_null(arena_new(&arena, char, 1));
    arena_free(&arena);
    assert_refused(machine_fits(SIZE_MAX / 2, "this model", &test_error), "this model needs");
}

TEST(text_grows_and_numbers_read_back) {
    Text text = text_new(&test_arena);
    for (int i = 0; i < 5000; i++) text_printf(&text, "%04d", i);
    assert_int_equal(text.size, 20000);
    assert_string_equal(text.data + 19992, "49984999");
    text = text_new(&test_arena);
    text_double(&text, 0.1);
    text_putc(&text, ' ');
    text_double(&text, 0.1 + 0.2);
    assert_string_equal(text.data, "0.1 0.30000000000000004");
    assert_string_equal(phrase_bytes(1234567).text, "1.23 MB");
}

static Phrase hint_for(const char *word) {
    const char *names[] = {"n_layers", "n_heads", "lr", "weight_decay"};
    Nearest nearest = {.word = word};
    for (size_t i = 0; i < COUNT_OF(names); i++) nearest_offer(&nearest, names[i]);
    return nearest_hint(&nearest);
}

TEST(a_misspelt_word_gets_the_nearest) {
    assert_string_equal(hint_for("n_haeds").text, "; did you mean n_heads?");
    assert_string_equal(hint_for("LR").text, "; did you mean lr?");
    assert_string_equal(hint_for("decay").text, "; did you mean weight_decay?");
    assert_string_equal(hint_for("dropout").text, "");
}

TEST(a_file_appears_only_when_committed) {
    const char *folder = scratch_path("deep/er é"), *path = path_join(&test_arena, folder, "f"),
               **names;
    size_t count;
    Writer writer;
    assert_ok(folder_create(folder, &test_error) && file_publish(path, "old", 3, &test_error));
    for (int commit = 0; commit < 2; commit++) {
        assert_ok(writer_open(&test_arena, path, &writer, &test_error));
        writer_put(&writer, "newer", 5);
        assert_string_equal(read_whole(path).data, "old");
        if (commit) assert_ok(writer_commit(&writer, &test_error));
        if (!commit) writer_abandon(&writer);
        assert_ok(folder_list(&test_arena, folder, &names, &count, &test_error));
        assert_int_equal(count, 1);
    }
    assert_string_equal(read_whole(path).data, "newer");

    Bytes bytes;
    assert_refused(file_read(&test_arena, path, 4, &bytes, &test_error), "larger than the limit");
    assert_refused(file_read(&test_arena, "/dev/zero", 100000, &bytes, &test_error), "larger than");
    assert_refused(file_read(&test_arena, folder, 99, &bytes, &test_error), "a folder");
}

TEST(a_descriptor_that_points_at_a_file_is_written_in_place) {
    const char *path = scratch_file("redirected", "");
    int descriptor = open(path, O_WRONLY);
    assert_ok(file_publish(test_format("/dev/fd/%d", descriptor), "page", 4, &test_error));
    close(descriptor);
    assert_string_equal(read_whole(path).data, "page");
}

TEST(the_tightest_control_group_above_the_process_limits_it) {
    assert_ok(folder_create(scratch_path("groups/job/step"), &test_error));
    ControlGroups groups = {scratch_file("cgroup", "1:cpu:/other\n0::/job/step\n"),
                            scratch_path("groups")};
    scratch_file("groups/job/step/memory.max", "max\n");
    scratch_file("groups/job/step/cpu.max", "max 100000\n");
    assert_int_equal(control_group_memory(groups), SIZE_MAX);
    assert_int_equal(control_group_cores(groups), INT_MAX);
    scratch_file("groups/memory.max", "9000\n");
    scratch_file("groups/job/memory.max", "5000\n");
    scratch_file("groups/job/cpu.max", "125000 50000\n");
    assert_int_equal(control_group_memory(groups), 5000);
    assert_int_equal(control_group_cores(groups), 3);
    groups.membership = scratch_path("absent");
    assert_int_equal(control_group_memory(groups), 9000);
}

TEST(control_groups_of_version_1_limit_it_too) {
    assert_ok(folder_create(scratch_path("old/memory/job/step"), &test_error));
    assert_ok(folder_create(scratch_path("old/cpu/share"), &test_error));
    ControlGroups groups = {
        scratch_file("cgroup", "5:memory:/job/step\n4:cpu,cpuacct:/share\n3:cpuset:/job\n0::/\n"),
        scratch_path("old")};
    scratch_file("old/memory/job/step/memory.limit_in_bytes", "9223372036854771712\n");
    scratch_file("old/memory/job/memory.limit_in_bytes", "7000\n");
    scratch_file("old/cpu/share/cpu.cfs_period_us", "100000\n");
    scratch_file("old/cpu/share/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(control_group_memory(groups), 7000);
    assert_int_equal(control_group_cores(groups), INT_MAX);
    scratch_file("old/cpu/share/cpu.cfs_quota_us", "50000\n");
    assert_int_equal(control_group_cores(groups), 1);

    groups.membership = scratch_file("cgroup", "5:memory:/docker/3f2a\n");
    scratch_file("old/memory/memory.limit_in_bytes", "8000\n");
    assert_int_equal(control_group_memory(groups), 8000);
}

enum { THREADS = 7, ITEMS = 23 };

typedef struct {
    int runs[ITEMS];
    atomic_int busy[THREADS], clashes;
} Tally;

static void count_item(void *context, int item, int thread) {
    Tally *tally = context;
    tally->clashes += tally->busy[thread]++;
    tally->runs[item]++;
    tally->busy[thread]--;
}

TEST(the_pool_runs_each_item_once) {
    Tally tally = {0};
    Pool *pool = pool_create(&test_arena, THREADS, &test_error);
    assert_ok(pool);
    for (int round = 0; round < 100 * (ITEMS + 1); round++)
        pool_run(pool, round % (ITEMS + 1), count_item, &tally);
    pool_destroy(pool);
    for (int item = 0; item < ITEMS; item++)
        assert_int_equal(tally.runs[item], 100 * (ITEMS - item));
    assert_int_equal(tally.clashes, 0);
}

typedef struct {
    Tally tally;
    int callers; /* items that thread 0 has had in this loop */
} Split;

static void count_split_item(void *context, int item, int thread) {
    Split *split = context;
    if (thread == 0) split->tally.clashes += item != split->callers++;
    sched_yield(); /* so that the others get some too */
    count_item(&split->tally, item, thread);
}

TEST(a_split_loop_gives_the_caller_the_first_items_in_order) {
    Split split = {0};
    Pool *pool = pool_create(&test_arena, THREADS, &test_error);
    assert_ok(pool);
    for (int round = 0; round < 2 * (ITEMS + 1); round++, split.callers = 0)
        pool_split(pool, round % (ITEMS + 1), count_split_item, &split);
    pool_destroy(pool);
    for (int item = 0; item < ITEMS; item++)
        assert_int_equal(split.tally.runs[item], 2 * (ITEMS - item));
    assert_int_equal(split.tally.clashes, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arena_memory_is_zeroed_aligned_and_separate),
        cmocka_unit_test(an_overflowing_size_fails_and_the_failure_sticks),
        cmocka_unit_test(text_grows_and_numbers_read_back),
        cmocka_unit_test(a_misspelt_word_gets_the_nearest),
        cmocka_unit_test(a_file_appears_only_when_committed),
        cmocka_unit_test(a_descriptor_that_points_at_a_file_is_written_in_place),
        cmocka_unit_test(the_tightest_control_group_above_the_process_limits_it),
        cmocka_unit_test(control_groups_of_version_1_limit_it_too),
        cmocka_unit_test(the_pool_runs_each_item_once),
        cmocka_unit_test(a_split_loop_gives_the_caller_the_first_items_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
