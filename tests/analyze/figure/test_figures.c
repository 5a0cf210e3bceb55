#include <math.h>
#include <string.h>

#include "analyze/figure/bars.h"
#include "analyze/figure/chart.h"
#include "analyze/figure/diagram.h"
#include "analyze/figure/heat.h"
#include "tests/support/markup_check.h"

static const char *as_file(const Figure *figure) {
    Text svg = text_new(&test_arena);
    figure_standalone(&svg, figure, "<title>");
    assert_ok(arena_ok(&test_arena, &test_error));
    assert_well_formed(svg.data);
    return svg.data;
}

TEST(strings_cannot_become_markup) {
    Text text = text_new(&test_arena);
    markup(&text, "<b id=\"%s\">%s %d %zu %g %g%%</b>", "\"&", "</script>\033\xff\xef\xbf\xbe", -3,
           (size_t)4, 1.236, -0.001);
    assert_string_equal(
        text.data, "<b id=\"&quot;&amp;\">&lt;/script&gt;\\x1b\\xff\xef\xbf\xbd -3 4 1.24 0%</b>");
}

TEST(labels_are_cut_between_characters) {
    assert_string_equal(label_shortened(&test_arena, "日本語のトークン", 4), "日本語…");
    assert_string_equal(label_shortened(&test_arena, "four", 4), "four");
    assert_string_equal(label_shortened(&test_arena, " a b", 9), "␣a b");
}

/* Relative luminance, as the Web Content Accessibility Guidelines define it. */
static double luminance(Ink ink, bool dark) {
    static const double WEIGHTS[] = {0.0722, 0.7152, 0.2126};
    long colour = strtol(ink_colour(ink, dark).text + 1, NULL, 16);
    double sum = 0;
    for (int i = 0; i < 3; i++) {
        double c = (double)(colour >> 8 * i & 0xff) / 255;
        sum += WEIGHTS[i] * (c <= 0.04045 ? c / 12.92 : pow((c + 0.055) / 1.055, 2.4));
    }
    return sum;
}

TEST(the_palette_reads_without_hue_in_both_themes) {
    for (int dark = 0; dark < 2; dark++) {
        for (int level = 1; level <= RAMP_STEPS; level++)
            for (int sign = -1; sign <= 1; sign += 2) {
                double rise = luminance((Ink)(INK_ZERO + sign * level), dark) -
                              luminance((Ink)(INK_ZERO + sign * (level - 1)), dark);
                assert_true(dark ? rise > 0 : rise < 0);
            }
        double contrast = (luminance(INK_MUTED, dark) + 0.05) / (luminance(INK_PAPER, dark) + 0.05);
        assert_true(fmax(contrast, 1 / contrast) >= 4.5);
    }
    for (Ink a = 0; a < N_INKS; a++)
        for (Ink b = 0; b < a; b++)
            assert_string_not_equal(ink_colour(a, false).text, ink_colour(b, false).text);
}

static const char *cells_in(Ink ink, const char *outline) {
    return test_format("<path fill=\"%s\" d=\"%s\"/>", ink_colour(ink, false).text, outline);
}

TEST(a_signed_heat_map_is_centred_on_zero) {
    const char *labels[] = {"<BOS>", "\"&", "c"};
    HeatMap map = {2, 3, (double[]){4, -2, NAN, 0, 0, 4}, labels, labels, "source", "output", true};
    Figure figure = heat_figure(&test_arena, &map, (HeatStyle){"logit", .side = 120});
    const char *svg = as_file(&figure);
    assert_contains(svg, cells_in(INK_ZERO + RAMP_STEPS, "M0 0h1v1h-1zM2 1h1v1h-1z"));
    assert_contains(svg, cells_in(INK_ZERO - RAMP_STEPS / 2, "M1 0h1v1h-1z"));
    assert_contains(svg, cells_in(INK_ZERO, "M0 1h2v1h-2z"));
    assert_null(strstr(svg, "M2 0h"));
    const char *texts[] = {"4",      "0",      "−4",          "logit",
                           "source", "output", "&lt;BOS&gt;", "&quot;&amp;"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_contains(svg, test_format(">%s</text>", texts[i]));
    assert_contains(figure.overlay.data, "data-values=\"4,-2,,0,0,4,\"");
    assert_null(strstr(svg, "data-values"));
}

static const char *line_chart(const Curve *curve, bool log, Chart *chart) {
    Figure *figure = arena_new(&test_arena, Figure, 1);
    *figure = figure_new(&test_arena, 300, 200);
    *chart = (Chart){figure, {50, 10, 200, 120}, scale_new("step"), scale_new("loss")};
    chart->y.log = log;
    chart_include(chart, curve);
    chart_frame(chart);
    chart_lines(chart, curve, 1, "step");
    return as_file(figure);
}

TEST(a_line_lands_on_its_axes_and_breaks_at_gaps) {
    Chart chart;
    Curve curve = {"loss", 5, (double[]){0, 25, 50, 75, 100}, (double[]){2, 1, NAN, 0.5, 0}, {0}};
    const char *svg = line_chart(&curve, false, &chart);
    assert_contains(svg, "d=\"M50 10L100 70M200 100L250 130\"");
    assert_contains(svg, ">1.5</text>");
    assert_contains(svg, ">100</text>");
}

TEST(a_long_line_is_thinned_but_keeps_its_spike) {
    enum { COUNT = 100000 };
    double *x = arena_new(&test_arena, double, COUNT), *y = arena_new(&test_arena, double, COUNT);
    for (int i = 0; i < COUNT; i++) x[i] = i, y[i] = i == 50000 ? 2 : i % 2;
    Chart chart;
    const char *svg = line_chart(&(Curve){"loss", COUNT, x, y, {0}}, false, &chart);
    assert_contains(svg, "L150 10L");
    assert_true(strlen(svg) + chart.figure->overlay.size < 20000);
}

TEST(any_range_of_values_can_be_drawn) {
    static const double PAIRS[][2] = {{0, 0},           {-3, -3},        {1, 1 + 1e-15},
                                      {1e-300, 2e-300}, {-1e300, 1e300}, {1e-200, 1e200},
                                      {NAN, NAN},       {INFINITY, 1}};
    for (size_t i = 0; i < COUNT_OF(PAIRS); i++) {
        Chart chart;
        for (int log = 0; log < 2; log++)
            line_chart(&(Curve){"y", 2, (double[]){0, 1}, PAIRS[i], {0}}, log, &chart);
        HeatMap map = {1, 2, PAIRS[i], .row_axis = "r", .column_axis = "c", .is_signed = true};
        Figure figure = heat_figure(&test_arena, &map, (HeatStyle){"x", 100, .marks_peaks = true});
        as_file(&figure);
    }
}

static double attribute_after(const char *svg, const char *mark, const char *attribute) {
    const char *at = strstr(svg, mark);
    require(at && (at = strstr(at, attribute)), "no %s after %s", attribute, mark);
    return strtod(at + strlen(attribute), NULL);
}

TEST(an_edge_has_its_input_s_colour_and_a_width_by_effect) {
    DiagramNode nodes[] = {{.name = "tokens"}, {"L0H0", "self", .row = 1}, {"logits", .row = 2}};
    DiagramEdge edges[] = {{0, 1, PORT_K, 1}, {0, 1, PORT_V, 0.25}, {0, 2, PORT_LOGITS, -1}};
    Figure figure = diagram_figure(&test_arena, &(Diagram){nodes, edges, 3, 3});
    const char *svg = as_file(&figure);
    const char *key =
        test_format("stroke=\"%s\" stroke-width=\"", ink_colour(port_ink(PORT_K), false).text);
    const char *value =
        test_format("stroke=\"%s\" stroke-width=\"", ink_colour(port_ink(PORT_V), false).text);
    assert_close(attribute_after(svg, "tokens → L0H0 key", key),
                 2 * attribute_after(svg, "tokens → L0H0 value", value), 0.01);
    assert_true(nodes[2].box.y < nodes[1].box.y && nodes[1].box.y < nodes[0].box.y);
}

TEST(a_long_rule_is_cut_after_a_whole_term) {
    DiagramNode nodes[] = {{.name = "tokens"},
                           {"L0H0", "", "2*(s == d - 1) - 0.1*(d - s + 2) + tok[s]", .row = 1},
                           {"logits", .row = 2}};
    Figure figure =
        diagram_figure(&test_arena, &(Diagram){nodes, &(DiagramEdge){0, 1, PORT_K, 1}, 3, 1});
    assert_contains(as_file(&figure), ">2*(s == d - 1) - …</text>");
}

TEST(bars_are_in_proportion_and_an_empty_panel_is_left_out) {
    static const Column COLUMNS[] = {{.name = "x"}, {.name = "unknown"}, {0}};
    static const BarPanel PANELS[] = {{"x", .label = "measured"}, {"unknown", .label = "absent"}};
    Findings findings = findings_new(&test_arena);
    Finding *table = findings_table(&findings, "t", NULL, COLUMNS);
    put_row(table, cell_number(3), cell_number(NAN));
    put_row(table, cell_number(-1), cell_number(NAN));
    Bars bars = {table, 2, (const char *[]){"a", "b"}, .panels = PANELS, .n_panels = 2};
    Figure figure = bars_figure(&test_arena, &bars, 400);
    const char *svg = as_file(&figure);
    assert_close(attribute_after(svg, ">measured<", " width=\""),
                 3 * attribute_after(svg, ">3.000<", " width=\""), 0.03);
    assert_contains(svg, ">−1.000<");
    assert_null(strstr(svg, "absent"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strings_cannot_become_markup),
        cmocka_unit_test(labels_are_cut_between_characters),
        cmocka_unit_test(the_palette_reads_without_hue_in_both_themes),
        cmocka_unit_test(a_signed_heat_map_is_centred_on_zero),
        cmocka_unit_test(a_line_lands_on_its_axes_and_breaks_at_gaps),
        cmocka_unit_test(a_long_line_is_thinned_but_keeps_its_spike),
        cmocka_unit_test(any_range_of_values_can_be_drawn),
        cmocka_unit_test(an_edge_has_its_input_s_colour_and_a_width_by_effect),
        cmocka_unit_test(a_long_rule_is_cut_after_a_whole_term),
        cmocka_unit_test(bars_are_in_proportion_and_an_empty_panel_is_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
