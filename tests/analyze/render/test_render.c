#include <math.h>
#include <string.h>

#include "analyze/command/command.h"
#include "analyze/render/render.h"
#include "common/format/safetensors.h"
#include "tests/support/analysis.h"

static const Terminal PIPE = {.width = 100};

static Findings *sample(void) {
    static const Column COLUMNS[] = {{.name = "token_name"},
                                     {"change", "effect", SHOW_BAR},
                                     {"change_error", NULL, SHOW_ERROR},
                                     {"count", NULL, SHOW_HIDDEN},
                                     {0}};
    Findings *out = new_findings(true);
    findings_number(out, "loss", "loss", 0.1 + 0.2, SHOW_FIXED);
    findings_number(out, "loss_error", NULL, 0.25, SHOW_ERROR);
    findings_number(out, "score", "the score", NAN, SHOW_SHORT);
    findings_number(out, "accuracy", "accuracy", 0.9997, SHOW_PERCENT);
    findings_text(out, NULL, "aside", "for people");
    Finding *table = findings_table(out, "rows", "Rows", COLUMNS);
    put_row(table, cell_text("a"), cell_number(2), cell_number(0.5), cell_integer(7));
    put_row(table, cell_text("b"), cell_number(-1), cell_number(INFINITY), cell_integer(-8));
    put_row(table, cell_text(NULL), cell_number(-1e-9), cell_number(NAN), cell_integer(0));
    findings_note(out, "A note.");
    findings_say(out, "It is %d.", 2);
    return out;
}

static const char *as_text(const Findings *findings, Terminal terminal) {
    Text text = text_new(&test_arena);
    render_text(&text, findings, terminal);
    return text_string(&text);
}

static const char *as_csv(const Findings *findings, const char *name, bool escape) {
    Text text = text_new(&test_arena);
    const Finding *table = choose_table(findings, name, &test_error);
    require(table, "%s", test_error.message);
    render_csv(&text, table, escape);
    return text_string(&text);
}

TEST(text_is_rounded_and_aligned) {
    assert_string_equal(as_text(sample(), PIPE), "loss       0.300 +-0.250\n"
                                                 "the score  undefined\n"
                                                 "accuracy   99.97%\n"
                                                 "aside      for people\n"
                                                 "\n"
                                                 "Rows\n"
                                                 "  token name  effect\n"
                                                 "  a           +2.000  +-0.500  ############\n"
                                                 "  b           -1.000           ------\n"
                                                 "               0.000\n"
                                                 "A note.\n"
                                                 "\n"
                                                 "It is 2.\n");
}

TEST(json_has_every_digit_and_null_for_the_undefined) {
    Text text = text_new(&test_arena);
    render_json(&(JsonWriter){.text = &text}, NULL, sample());
    const Value *json = json_parse(&test_arena, "json", (Bytes){text.data, text.size}, &test_error);
    require(json, "%s", test_error.message);
    assert_close(json_field(json, "loss"), 0.1 + 0.2, 0);
    assert_int_equal(value_get(json, "score")->type, VALUE_NULL);
    const Value *second = value_get(json, "rows")->items[1];
    assert_int_equal(value_get(second, "change_error")->type, VALUE_NULL);
    assert_int_equal(value_get(second, "count")->type, VALUE_INTEGER);
    assert_string_equal(value_get(json, "summary")->items[0]->string, "It is 2.");
    assert_int_equal(value_get(json, "assumptions")->count, 0);
    assert_null(strstr(text.data, "for people"));
}

TEST(csv_has_empty_cells_for_the_undefined) {
    assert_string_equal(as_csv(sample(), NULL, false),
                        "token_name,change,change_error,count\na,2,0.5,7\nb,-1,,-8\n,-1e-09,,0\n");
    assert_string_equal(as_csv(sample(), "scalars", false),
                        "loss,loss_error,score,accuracy\n0.30000000000000004,0.25,,0.9997\n");
    assert_refused(choose_table(sample(), "row", &test_error), "did you mean rows?");
}

TEST(names_cannot_become_formulas_or_drive_a_terminal) {
    static const char *const NAMES[] = {"=1+1", "+", "-x", "@a", "a,\"b\"", "\033[2J\n"};
    Findings *out = new_findings(false);
    Finding *table = findings_table(out, "names", NAMES[5], (Column[]){{.name = "name"}, {0}});
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) put_row(table, cell_text(NAMES[i]));
    findings_say(out, "%s", NAMES[5]);
    findings_text(out, "name", NAMES[5], NAMES[5]);
    findings_heat_map(out, "map", "Map",
                      &(HeatMap){1, 1, (double[]){1}, &NAMES[5], &NAMES[5], "to", "from", false});
    assert_string_equal(as_csv(out, NULL, false),
                        "name\n'=1+1\n'+\n'-x\n'@a\n\"a,\"\"b\"\"\"\n\"\033[2J\n\"\n");
    assert_null(strchr(as_csv(out, NULL, true), '\033'));
    assert_null(strchr(as_text(out, PIPE), '\033'));
    assert_null(strstr(as_text(out, (Terminal){true, true, true, 80}), "\033[2J"));
}

TEST(a_long_table_says_what_it_left_out) {
    Findings *out = new_findings(false);
    Finding *table = findings_table(out, "many", "Many", (Column[]){{.name = "n"}, {0}});
    table->text_rows = 2;
    for (int n = 0; n < 5; n++) put_row(table, cell_integer(n));
    assert_string_equal(as_text(out, PIPE),
                        "Many\n  n\n  0\n  1\n  and 3 more: see --csv --table many\n");
}

TEST(saving_replaces_only_its_own_files) {
    Findings *out = new_findings(true);
    Array *lengths = findings_tensor(out, "lengths", 1, (size_t[]){2});
    lengths->is_integer = true, lengths->values[1] = 9;
    const char *path = scratch_path("saved.safetensors");
    assert_ok(save_check(path, &test_error));
    assert_false(path_exists(path));
    assert_ok(save_tensors(path, "eval", out, &test_error));
    assert_ok(save_check(path, &test_error));
    TensorFile file;
    assert_ok(safetensors_read(&test_arena, path, &file, &test_error));
    assert_int_equal(file.tensors->dtype, DTYPE_I64);
    assert_close(stored_at(file.tensors, 1), 9, 0);

    assert_refused(save_check(scratch_file("notes.txt", "mine"), &test_error),
                   "choose another name");
    assert_refused(
        save_check(write_model(random_model(random_spec(1), 1), "model.safetensors", NULL),
                   &test_error),
        "choose another name");
    assert_refused(save_tensors(path, "info", sample(), &test_error), "no tensors");
    assert_refused(findings_can_keep(SIZE_MAX / 16, &test_error), "of memory");
    assert_int_equal(test_error.remedy, REMEDY_SAVE_LESS);
}

TEST(findings_survive_an_arena_that_has_failed) {
    Arena arena = {.failed = true};
    Findings out = findings_new(&arena);
    put_row(findings_table(&out, "table", "Table", (Column[]){{.name = "name"}, {0}}),
            cell_text("text"));
    findings_say(&out, "%d", 1);
    assert_null(findings_tensor(&out, "tensor", 0, NULL)->values);
    assert_false(findings_ok(&out, &test_error));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_is_rounded_and_aligned),
        cmocka_unit_test(json_has_every_digit_and_null_for_the_undefined),
        cmocka_unit_test(csv_has_empty_cells_for_the_undefined),
        cmocka_unit_test(names_cannot_become_formulas_or_drive_a_terminal),
        cmocka_unit_test(a_long_table_says_what_it_left_out),
        cmocka_unit_test(saving_replaces_only_its_own_files),
        cmocka_unit_test(findings_survive_an_arena_that_has_failed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
