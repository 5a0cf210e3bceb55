/* Slips of our own in making or reading findings must be errors, and never blanks. */
#include <math.h>

#include "tests/support/analysis.h"

static Findings two_columns(Arena *arena, Finding **table) {
    Findings out = findings_new(arena);
    findings_number(&out, "loss", NULL, 2, SHOW_FIXED);
    *table = findings_list(&out, "heads", "name change");
    put_row(*table, cell_text("L0H0"), cell_number(0.5));
    return out;
}

static void assert_fault(Findings *findings, const char *words) {
    assert_false(findings_ok(findings, &test_error));
    assert_int_equal(test_error.status, STATUS_FAILED);
    assert_contains(test_error.message, words);
    arena_free(findings->arena);
}

TEST(a_row_must_have_a_cell_for_each_column) {
    Arena arena = {0};
    Finding *table;
    Findings out = two_columns(&arena, &table);
    put_row(table, cell_text("short"));
    put_row(table, cell_text("long"), cell_number(1), cell_number(2));
    assert_fault(&out, "a row of the table heads");
    out = two_columns(&arena, &table);
    put_cells(table, cell_text("never ended"), cell_number(1));
    assert_fault(&out, "a row of the table heads");
}

TEST(an_unknown_name_is_an_error_where_the_analysis_ran) {
    Arena arena = {0};
    Finding *table;
    Findings out = two_columns(&arena, &table);
    assert_true(findings_value(&out, "loss") == 2);
    assert_true(finding_cell(table, 0, "change").number == 0.5);
    assert_null(findings_find(&out, FINDING_SCALAR, "optional"));
    assert_ok(findings_ok(&out, &test_error));
    findings_value(&out, "los");
    assert_fault(&out, "no finding is named los");
    out = two_columns(&arena, &table);
    finding_cell(table, 7, "chang");
    assert_fault(&out, "has no column chang");
}

TEST(an_analysis_that_did_not_run_has_nothing_defined) {
    Findings *none = new_findings(false);
    assert_true(isnan(findings_value(none, "loss")));
    assert_int_equal(finding_cell(findings_get(none, FINDING_TABLE, "heads"), 0, "x").kind,
                     CELL_UNDEFINED);
    assert_ok(findings_ok(none, &test_error));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_must_have_a_cell_for_each_column),
        cmocka_unit_test(an_unknown_name_is_an_error_where_the_analysis_ran),
        cmocka_unit_test(an_analysis_that_did_not_run_has_nothing_defined),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
