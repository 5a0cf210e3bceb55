/* The source keeps its layers, and the check of that can fail. */
#include "tests/support/support.h"

TEST(the_source_keeps_its_layers) {
    assert_string_equal(run_ok("tests/layers/check.sh ."), "");
}

TEST(a_stray_include_or_file_is_named) {
    const char *cases[][3] = {
        {"common/base/x.c", "common/format/json.h", "common/base may not include common/format"},
        {"analyze/measure/x.c", "common/cli/progress.h", "analyze/measure may not include"},
        {"analyze/explain/x.c", "analyze/history/series.h", "analyze/explain may not include"},
        {"analyze/figure/x.c", "analyze/render/render.h", "analyze/figure may not include"},
        {"train/run/x.c", "analyze/model/model.h", "train/run may not include analyze"},
        {"analyze/loose.c", "common/base/arena.h", "analyze/loose.c:1: is in no layer"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *tree = scratch_path(test_format("tree-%zu", i));
        run_ok("mkdir %s && cd %s && mkdir -p common train analyze $(dirname %s) && "
               "echo '#include \"%s\"' > %s",
               tree, tree, cases[i][0], cases[i][1], cases[i][0]);
        Outcome checked = run_command("tests/layers/check.sh %s", tree);
        assert_int_not_equal(checked.status, 0);
        assert_contains(checked.out, cases[i][2]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_source_keeps_its_layers),
        cmocka_unit_test(a_stray_include_or_file_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
