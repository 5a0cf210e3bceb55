#include <math.h>
#include <string.h>

#include "analyze/render/render.h"
#include "common/cli/loss_curve.h"
#include "tests/support/markup_check.h"

static HeatMap diagonal(int side, const char *const *labels) {
    double *values = arena_new(&test_arena, double, (size_t)(side * side));
    for (int i = 0; i < side * side; i++)
        values[i] = i % side > i / side ? NAN : (double)(i % side == i / side);
    return (HeatMap){side, side, values, labels, labels, "destination", "source", false};
}

static const char *drawn(HeatMap map, int copies, Terminal terminal) {
    Findings findings = findings_new(&test_arena);
    for (int i = 0; i < copies; i++) findings_heat_map(&findings, NULL, "map", &map);
    Text text = text_new(&test_arena);
    render_text(&text, &findings, terminal);
    return text_string(&text);
}

static void assert_fits(const char *text, int width) {
    for (size_t size; *text; text += size + 1) {
        size = strcspn(text, "\n");
        assert_true(display_width(test_format("%.*s", (int)size, text)) <= width);
    }
}

TEST(a_small_map_shows_its_numbers) {
    assert_string_equal(drawn(diagonal(2, (const char *[]){"a", "bc"}), 1, (Terminal){.width = 80}),
                        "map\n"
                        "destination by source\n"
                        "         a     bc\n"
                        " a    1.00\n"
                        "bc    0.00   1.00\n");
}

TEST(one_map_has_labels_and_several_stand_side_by_side) {
    const char *alone = drawn(diagonal(20, NULL), 1, (Terminal){.width = 80});
    assert_contains(alone, "\n 2 ....##\n");
    assert_contains(alone, "0 ..::++*# 1\n");
    const char *pair = drawn(diagonal(20, NULL), 2, (Terminal){.width = 80});
    assert_contains(pair, "\n 0 #                       0 #\n");
    assert_int_equal(count_occurrences(pair, "\n"), 24);
}

TEST(colour_halves_the_lines) {
    const char *text = drawn(diagonal(20, NULL), 2, (Terminal){true, true, true, 80});
    assert_int_equal(count_occurrences(text, "\n"), 14);
    assert_contains(text, "\033[38;5;159;48;5;235m▀");
}

TEST(a_map_of_any_size_fits_and_keeps_its_peaks) {
    for (int side = 1; side < 600; side += 1 + side / 3)
        for (int width = 40; width <= 160; width *= 2) {
            const char *text =
                drawn(diagonal(side, NULL), 1 + side % 2, (Terminal){.width = width});
            assert_fits(text, width);
            assert_true(count_occurrences(text, "#") + count_occurrences(text, "1.00") >=
                        (size_t)fmin(side, 16));
        }
}

TEST(names_in_a_map_cannot_drive_the_terminal) {
    const char *names[] = {"\033[2J", "a\nb", "a long name with 日本語 in it"};
    const char *text = drawn(diagonal(3, names), 1, (Terminal){.width = 80});
    assert_null(strchr(text, '\033'));
    assert_contains(text, "\\x1b[2J");
    assert_int_equal(count_occurrences(text, "\n"), 6);
}

TEST(an_extra_map_is_left_out_of_a_pipe) {
    Findings findings = findings_new(&test_arena);
    HeatMap map = diagonal(2, NULL);
    findings_heat_map(&findings, NULL, "map", &map);
    findings.last->terminal_only = true;
    for (int interactive = 0; interactive < 2; interactive++) {
        Text text = text_new(&test_arena);
        render_text(&text, &findings, (Terminal){.interactive = interactive, .width = 80});
        assert_int_equal(text.size > 0, interactive);
    }
}

static const char *curve(const double *losses, double optimal, Terminal terminal) {
    Text text = text_new(&test_arena);
    loss_curve_draw(&text, (double[]){0, 40, 41, 100}, losses, 4, optimal, terminal);
    return text_string(&text);
}

TEST(the_loss_curve_shows_the_drop_and_the_optimum) {
    assert_string_equal(curve((double[]){3, 3, 2, 2}, 1, (Terminal){.width = 40}),
                        "   3.000 |*********\n"
                        "         |        *\n"
                        "         |        *\n"
                        "         |        *\n"
                        "         |        ************\n"
                        "         |\n"
                        "         |\n"
                        "   1.000 |- - - - - - - - - -  optimal\n"
                        "          step 0           100\n");
    const char *braille =
        curve((double[]){3, 3, 2, NAN}, NAN, (Terminal){.unicode = true, .width = 80});
    assert_contains(braille, "3.000 │⠉⠉");
    assert_null(strstr(braille, "optimal"));
    assert_fits(curve((double[]){1e30, 0, 0, 1e-9}, 0, (Terminal){.width = 60}), 60);
    assert_contains(curve((double[]){1, 1, 1, 1}, 1, (Terminal){.width = 80}), "***");
    assert_string_equal(curve((double[]){3, NAN, NAN, INFINITY}, 1, (Terminal){.width = 80}), "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_map_shows_its_numbers),
        cmocka_unit_test(one_map_has_labels_and_several_stand_side_by_side),
        cmocka_unit_test(colour_halves_the_lines),
        cmocka_unit_test(a_map_of_any_size_fits_and_keeps_its_peaks),
        cmocka_unit_test(names_in_a_map_cannot_drive_the_terminal),
        cmocka_unit_test(an_extra_map_is_left_out_of_a_pipe),
        cmocka_unit_test(the_loss_curve_shows_the_drop_and_the_optimum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
