#include <string.h>

#include "common/cli/flags.h"
#include "common/cli/grid.h"
#include "common/cli/progress.h"
#include "tests/support/runs.h"

typedef struct {
    bool quiet;
    int count, colour;
    const char *out;
    StringList sets;
} Fields;

static const char *const COLOURS[] = {"red", "green", NULL};

#define FLAG(flag, field, kind)                                                                    \
    .name = (flag), .offset = offsetof(Fields, field), .type = (kind), .help = "words"

static const Flag FLAGS[] = {
    {FLAG("--quiet", quiet, FLAG_SWITCH)},
    {FLAG("--count", count, FLAG_INT), .value = "N", .least = -5, .most = 1e4},
    {FLAG("--colour", colour, FLAG_CHOICE), .value = "NAME", .choices = COLOURS},
    {FLAG("--out", out, FLAG_TEXT), .value = "FILE", .alias = "-o"},
    {FLAG("--set", sets, FLAG_TEXTS), .value = "KEY=VALUE"},
    {0},
};

static Fields fields;
static Arguments arguments;

static bool parse(const char *line) {
    char *words[16], *rest = arena_copy(&test_arena, line, strlen(line));
    int count = 0;
    for (char *word; (word = strtok_r(count ? NULL : rest, " ", &rest));) words[count++] = word;
    fields = (Fields){.count = 7};
    Usage usage = {.command = "tool", .operands = "FILE", .groups = {{FLAGS, &fields}}};
    return flags_parse(&test_arena, &usage, count, words, &arguments, &test_error);
}

TEST(flags_fill_their_fields_in_any_order_and_form) {
    assert_ok(parse("--set a=1 file --count=1e3 -o x --colour GREEN --set=b=2 --quiet"));
    assert_true(fields.quiet);
    assert_int_equal(fields.count, 1000);
    assert_int_equal(fields.colour, 1);
    assert_string_equal(fields.out, "x");
    assert_int_equal(fields.sets.count, 2);
    assert_string_equal(fields.sets.items[1], "b=2");
    assert_string_equal(arguments.operands.items[0], "file");

    assert_ok(parse("-- --quiet"));
    assert_string_equal(arguments.operands.items[0], "--quiet");
    assert_int_equal(fields.count, 7);
    assert_ok(parse("file --count -3"));
    assert_int_equal(fields.count, -3);
}

TEST(bad_command_lines_say_what_to_do) {
    static const char *const cases[][2] = {
        {"file --quite", "did you mean --quiet?"},
        {"file --zzzzzz", "tool --help"},
        {"file --colour gren", "did you mean green?"},
        {"file --count 1.5", "a whole number from -5 to 10000"},
        {"file --count nan", "a whole number"},
        {"file --out", "--out needs a value"},
        {"file --out --quiet", "--out needs a value"},
        {"file --out a --out b", "given twice"},
        {"file --quiet=yes", "takes no value"},
        {"--quiet", "FILE is missing"},
        {"one two", "unexpected argument two"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) assert_refused(parse(cases[i][0]), cases[i][1]);
}

TEST(text_from_files_cannot_drive_the_terminal) {
    Text text = text_new(&test_arena);
    text_escaped(&text, "é\033[2J\n\xc2\x9b\xff日");
    assert_string_equal(text.data, "é\\x1b[2J\\x0a\\xc2\\x9b\\xff日");
    assert_fails(2, "no\\x1bfile.toml", TRAIN " 'no\033file.toml'");
}

TEST(columns_line_up_by_display_width) {
    Grid grid = grid_new(&test_arena, 3);
    const char *cells[] = {"name", "n", "note", "日本語", "10", "", "é", "2", "x"};
    for (size_t i = 0; i < COUNT_OF(cells); i++)
        grid_add(&grid, i % 3 == 1 ? ALIGN_RIGHT : ALIGN_LEFT, STYLE_PLAIN, cells[i]);
    Text text = text_new(&test_arena);
    grid_render(&grid, false, &text);
    assert_string_equal(text.data, "name     n  note\n日本語  10\né        2  x\n");
}

TEST(prose_wraps_under_its_indent) {
    Text text = text_new(&test_arena);
    text_puts(&text, "ab  ");
    text_wrap(&text, "one two three four", 4, 12);
    assert_string_equal(text.data, "ab  one two\n    three\n    four\n");
}

TEST(durations_read_well) {
    assert_string_equal(phrase_duration(0.44).text, "0.4 s");
    assert_string_equal(phrase_duration(59.7).text, "1 min 0 s");
    assert_string_equal(phrase_duration(7500).text, "2 h 5 min");
}

TEST(the_trainer_explains_itself) {
    assert_contains(run_ok(TRAIN " --help"), "examples:");
    assert_contains(run_ok(TRAIN " --help"), "example configs are in /");
    assert_contains(run_ok(TRAIN " --version"), "headlight-train 0.");
    assert_contains(run_ok(TRAIN " keys"), "train.lr = 0.001");
    assert_contains(run_ok(TRAIN " keys induction"), "task.copy_prob");
    assert_fails(2, "did you mean sample?", TRAIN " smaple x.toml");
    assert_fails(2, "CONFIG is missing", TRAIN);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_fill_their_fields_in_any_order_and_form),
        cmocka_unit_test(bad_command_lines_say_what_to_do),
        cmocka_unit_test(text_from_files_cannot_drive_the_terminal),
        cmocka_unit_test(columns_line_up_by_display_width),
        cmocka_unit_test(prose_wraps_under_its_indent),
        cmocka_unit_test(durations_read_well),
        cmocka_unit_test(the_trainer_explains_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
