/* Every command that writes under a user's name keeps the same rule about what it may replace. */
#include <string.h>
#include <sys/stat.h>

#include "tests/support/runs.h"

typedef struct {
    const char *command; /* up to the file's name */
    const char *ending;
} Writing;

enum { N_WRITINGS = 9 };

static const char *trained_run(void) {
    run_ok(TRAIN " %s --quiet --out %s", tiny_config(), scratch_path("run"));
    return scratch_path("run");
}

static const Writing *writings(void) {
    const char *run = trained_run(), *sample = test_format(TRAIN " sample %s -o", tiny_config());
    const Writing all[N_WRITINGS] = {
        {test_format(ANALYZE " eval %s --rows 2 --save", run), "safetensors"},
        {test_format(ANALYZE " export %s -o", run), "safetensors"},
        {test_format(ANALYZE " report %s --rows 4 -o", run), "html"},
        {sample, "safetensors"},
        {sample, "npy"},
        {sample, "jsonl"},
        {sample, "txt"},
        {sample, "csv"},
        {sample, "tsv"},
    };
    const Writing *copy = arena_copy(&test_arena, all, sizeof all);
    require(copy, "out of memory");
    return copy;
}

static bool is_link(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
}

TEST(each_replaces_an_empty_file_and_its_own_and_no_other) {
    const Writing *all = writings();
    const char *paths[N_WRITINGS];
    for (int w = 0; w < N_WRITINGS; w++) {
        paths[w] = scratch_file(test_format("own%d.%s", w, all[w].ending), "");
        run_ok("%s %s && %s %s", all[w].command, paths[w], all[w].command, paths[w]);
    }
    const char *run = trained_run();
    const char *others[] = {
        path_join(&test_arena, run, RUN_RESUME),
        path_join(&test_arena, run, RUN_MODEL),
        path_join(&test_arena, run, RUN_METRICS),
        scratch_file("notes", "1 2 3 is the row to look at\n"),
        scratch_file("labelled", "{\"tokens\":[1,2],\"targets\":[2,1],\"note\":3}\n"),
        paths[0],
        paths[1],
        paths[2]};
    for (int w = 0; w < N_WRITINGS; w++)
        for (size_t o = 0; o < COUNT_OF(others); o++) {
            if (others[o] == paths[w]) continue;
            const char *path = scratch_path(test_format("taken.%s", all[w].ending));
            run_ok("cp %s %s", others[o], path);
            assert_fails(2, "is not from an earlier", "%s %s", all[w].command, path);
            assert_true(same_contents(path, others[o]));
        }
}

TEST(each_writes_through_a_link_and_judges_its_target) {
    const Writing *all = writings();
    run_ok("mkdir %s", scratch_path("far"));
    for (int w = 0; w < N_WRITINGS; w++) {
        const char *link = scratch_path(test_format("link%d.%s", w, all[w].ending));
        const char *name = test_format("far/target%d", w), *target = scratch_path(name);
        run_ok("ln -s %s %s", name, link);
        for (int again = 0; again < 2; again++) { /* the first time, it leads nowhere */
            run_ok("%s %s", all[w].command, link);
            assert_true(is_link(link) && read_whole(target).size > 0);
        }
        scratch_file(name, "mine");
        assert_fails(2, "is not from an earlier", "%s %s", all[w].command, link);
        assert_string_equal(read_whole(target).data, "mine");
    }
}

TEST(a_run_writes_through_links_too) {
    const char *run = scratch_path("linked"), *model = path_join(&test_arena, run, RUN_MODEL);
    const char *kept = scratch_path("kept.safetensors");
    run_ok(TRAIN " %s --quiet --out %s", tiny_config(), run);
    run_ok("mv %s %s && ln -s %s %s", model, kept, kept, model);
    run_ok(TRAIN " %s --quiet --out %s --set train.steps=30", tiny_config(), run);
    assert_true(is_link(model));
    assert_true(same_contents(kept, run_checkpoint_path(&test_arena, run, 30)));
}

TEST(a_loop_of_links_and_standard_output_are_refused) {
    const char *loop = scratch_path("loop.html"), *run = trained_run();
    run_ok("ln -s loop.html %s", loop);
    assert_fails(1, "cannot write", ANALYZE " report %s -o %s", run, loop);
    assert_true(is_link(loop));
    assert_fails(2, "a pipe or a device", ANALYZE " eval %s --save /dev/stdout", run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_replaces_an_empty_file_and_its_own_and_no_other),
        cmocka_unit_test(each_writes_through_a_link_and_judges_its_target),
        cmocka_unit_test(a_run_writes_through_links_too),
        cmocka_unit_test(a_loop_of_links_and_standard_output_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
