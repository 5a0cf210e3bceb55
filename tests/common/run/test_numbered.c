#include "common/base/words.h"
#include "common/run/numbered.h"
#include "tests/support/support.h"

static Numbered list;

/* Makes a new folder of empty files with these names, and lists it. */
static bool list_files(const char *names) {
    static int count;
    const char *folder = test_format("folder%d", count++);
    for (Phrase name; next_word(&names, &name);) {
        const char *path = test_format("%s/%s", folder, name.text);
        assert_ok(folder_create(path_folder(&test_arena, scratch_path(path)), &test_error));
        scratch_file(path, "");
    }
    return numbered_list(&test_arena, scratch_path(folder), &list, &test_error);
}

static const char *steps_of(const char *names) {
    assert_ok(list_files(names));
    Text text = text_new(&test_arena);
    for (size_t i = 0; i < list.count; i++) text_printf(&text, " %d", (int)list.items[i].step);
    return text_string(&text);
}

TEST(the_step_is_the_number_that_varies) {
    assert_string_equal(steps_of("2L_m_1000.pt 2L_m_200.pt 2L_m_0.pt notes_1.txt"), " 0 200 1000");
    assert_string_equal(steps_of("5.pth 010.pth optimizer_5.pt optimizer_10.pt"), " 5 10");
    assert_string_equal(steps_of("epoch=1-step=40.ckpt epoch=0-step=20.ckpt last.ckpt"), " 20 40");
    assert_string_equal(list.left_out, "last.ckpt");
    assert_string_equal(steps_of("m_1_lr0.01_seed3.pt m_2_lr0.01_seed3.pt ._m_1.pt ._m_2.pt"),
                        " 1 2");
    assert_string_equal(steps_of("checkpoints/m_7.pth checkpoints/m_8.pth m_final.pth"), " 7 8");
    assert_contains(list.final, "/m_final.pth");
}

TEST(our_own_runs_and_single_files_are_no_series) {
    assert_string_equal(steps_of("model_100.pt"), "");
    assert_string_equal(steps_of("model.safetensors checkpoints/step-0.safetensors "
                                 "checkpoints/step-1.safetensors"),
                        "");
}

TEST(names_that_leave_the_step_in_doubt_are_refused) {
    assert_refused(list_files("seed0.pt seed1.pt"), "do not tell the steps");
    assert_refused(list_files("d16_100.pt d32_200.pt"), "do not tell the steps");
    assert_refused(list_files("d16_step5.pt d32_step5.pt d32_step6.pt"), "the same step");
    assert_refused(list_files("a_1.pt a_2.pt ema_1.pt ema_2.pt"), "two series");
    assert_refused(list_files("1.pt 99999999999999999999.pt"), "do not tell the steps");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_step_is_the_number_that_varies),
        cmocka_unit_test(our_own_runs_and_single_files_are_no_series),
        cmocka_unit_test(names_that_leave_the_step_in_doubt_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
