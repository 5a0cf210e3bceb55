#include <math.h>
#include <string.h>

#include "common/base/random.h"
#include "common/format/json.h"
#include "common/format/toml.h"
#include "common/format/utf8.h"
#include "tests/support/support.h"

static Value *toml(const char *text) {
    return toml_parse(&test_arena, "a.toml", bytes_of(text), &test_error);
}

static Value *json(const char *text) {
    return json_parse(&test_arena, "a.json", bytes_of(text), &test_error);
}

static const char *as_toml(const Value *value) {
    Text text = text_new(&test_arena);
    assert_ok(value);
    toml_write_value(&text, value);
    return text_string(&text);
}

static const char *as_json(const Value *value) {
    Text text = text_new(&test_arena);
    assert_ok(value);
    json_value(&(JsonWriter){.text = &text}, NULL, value);
    return text_string(&text);
}

TEST(toml_documents_have_their_values) {
    static const char *const cases[][2] = {
        {"\xef\xbb\xbf# note\r\n\r\n\ta\t=\t1 # more\r\nb=2", "{a = 1, b = 2}"},
        {"a = [0x1F, 0o17, 0b11, -1_000, +5]", "{a = [31, 15, 3, -1000, 5]}"},
        {"a = [1e4, 1E-3, -0.0, 1_0.5, -inf, nan]",
         "{a = [10000.0, 0.001, -0.0, 10.5, -inf, nan]}"},
        {"a = -9223372036854775808", "{a = -9223372036854775808}"},
        {"a = \"\\x41\\u00e9\\e\\\"\"", "{a = \"A\xc3\xa9\\u001b\\\"\"}"},
        {"a = 'C:\\runs'", "{a = \"C:\\\\runs\"}"},
        {"a = \"\"\"\nx \\\n  y\r\n\"\"\"\"", "{a = \"x y\\n\\\"\"}"},
        {"a = [2024-02-29, 07:32, 1979-05-27 07:32:00.5Z]",
         "{a = [2024-02-29, 07:32, 1979-05-27 07:32:00.5Z]}"},
        {"a.b.c = 1\na.'d e' = true", "{a = {b = {c = 1}, \"d e\" = true}}"},
        {"[a.b]\nx = 1\n[a]\ny = 2", "{a = {b = {x = 1}, y = 2}}"},
        {"[[a]]\n[a.b]\n[[a]]\nx = 1", "{a = [{b = {}}, {x = 1}]}"},
        {"a = {\n b = 1, # note\n c.d = [\n],\n}", "{a = {b = 1, c = {d = []}}}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(as_toml(toml(cases[i][0])), cases[i][1]);
}

TEST(values_know_their_lines) {
    const Value *table = value_get(toml("\n[a]\nx = [\n1,\n2]\r\ny = 3"), "a");
    require(table, "no table");
    assert_int_equal(table->line, 2);
    assert_int_equal(value_get(table, "x")->items[1]->line, 5);
    assert_int_equal(value_get(table, "y")->line, 6);
}

TEST(near_toml_gets_the_cause_and_the_fix) {
    static const char *const cases[][2] = {
        {"x = 1\nlr = .001", "a.toml:2:6: invalid TOML: "},
        {"lr = .001", "write 0.001"},
        {"lr = 1.e-3", "write 0.001"},
        {"steps = 010", "write 10"},
        {"biases = True", "write true"},
        {"biases = no", "write false"},
        {"lr = 0,001", "decimal point"},
        {"steps = 10 000", "without spaces"},
        {"steps = 10k", "not a number"},
        {"steps = 9223372036854775808", "too large"},
        {"lr = 1e999", "too large"},
        {"name = \xe2\x80\x9cx\xe2\x80\x9d", "curly quote"},
        {"name = \"x\xe2\x80\x9d", "curly quote"},
        {"lr = 1e\xe2\x88\x92"
         "3",
         "plain hyphen"},
        {"lr\xc2\xa0= 1", "plain space"},
        {"name = adamw", "write \"adamw\""},
        {"path = data/rows.txt", "write \"data/rows.txt\""},
        {"path = \"C:\\Users\"", "single quotes"},
        {"norm = None", "leave the key out"},
        {"betas = (0.9, 0.99)", "square brackets"},
        {"model:\n  n_layers: 2", "YAML"},
        {"---\nseed: 1", "YAML"},
        {"{\"seed\": 1}", "JSON"},
        {"// note", "comments start with #"},
        {"a = 1\rb = 2", "line endings"},
        {"a = 'caf\xe9'", "a.toml:1:9: invalid TOML: byte 0xE9"},
        {"\xff\xfe"
         "a",
         "UTF-16"},
        {"a =\n", "expected a value"},
        {"a = 1\n\na = 2", "a.toml:3:1: invalid TOML: a was already defined on line 1"},
        {"[a]\n[a]", "already defined"},
        {"a = {}\n[a.b]", "already defined"},
        {"[a.b]\n[a]\nb.c = 1", "already defined"},
        {"a = 2023-02-29", "not a valid date"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) assert_refused(toml(cases[i][0]), cases[i][1]);
}

TEST(one_value_alone) {
    assert_string_equal(as_toml(toml_parse_value(&test_arena, " [1, 'a'] ", &test_error)),
                        "[1, \"a\"]");
    assert_refused(toml_parse_value(&test_arena, "1,2", &test_error), "brackets");
    assert_refused(toml_parse_value(&test_arena, "", &test_error), "expected a value");
}

TEST(deep_nesting_is_refused) {
    assert_refused(toml(test_format("a = %s", test_repeat("[", 9999))), "128 levels");
    assert_refused(toml(test_format("a = %s", test_repeat("{a = ", 9999))), "128 levels");
    assert_refused(toml(test_format("[%sa]", test_repeat("a.", 9999))), "128 levels");
    assert_refused(json(test_repeat("[", 9999)), "128 levels");
    assert_ok(json(test_format("%s%s", test_repeat("[", 128), test_repeat("]", 128))));
}

TEST(large_tables_find_every_key) {
    Text text = text_new(&test_arena);
    for (int i = 0; i < 5000; i++) text_printf(&text, "k%d = %d\n", i, i);
    const Value *table = toml(text_string(&text));
    for (int i = 0; i < 5000; i++) {
        const Value *member = value_get(table, test_format("k%d", i));
        require(member && member->integer == i, "k%d", i);
    }
    assert_null(value_get(table, "k5000"));
    assert_refused(toml(test_format("%sk7 = 0", text_string(&text))), "on line 8");
}

TEST(json_is_read_strictly) {
    assert_string_equal(
        as_json(json(" {\"a\": [1, -2.5e1, null, true], \"\": \"\\ud83d\\ude00\\/\"} ")),
        "{\"a\":[1,-25,null,true],\"\":\"\xf0\x9f\x98\x80/\"}");
    static const char *const cases[][2] = {
        {"[1,\n2,]", "a.json:2:3: invalid JSON: remove the comma"},
        {"{\"a\": 1, \"a\": 2}", "twice"},
        {"{'a': 1}", "double quotes"},
        {"[01]", "a comma or ]"},
        {"[1.]", "a digit"},
        {"[NaN]", "a value"},
        {"\"\\ud83d\"", "escape"},
        {"\"a\nb\"", "closing quote"},
        {"1 2", "nothing after"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) assert_refused(json(cases[i][0]), cases[i][1]);
}

TEST(written_json_is_safe_inside_html) {
    Text text = text_new(&test_arena);
    JsonWriter writer = {.text = &text};
    json_open_array(&writer, NULL);
    json_string(&writer, NULL, "</script>&\xff");
    json_number(&writer, NULL, NAN);
    json_number(&writer, NULL, -INFINITY);
    json_close_array(&writer);
    assert_string_equal(text_string(&text), "[\"\\u003c/script\\u003e\\u0026\\ufffd\",null,null]");
}

static const char *random_string(Random *random) {
    Text text = text_new(&test_arena);
    for (int n = random_below(random, 6); n > 0; n--) {
        uint32_t code =
            1 + (uint32_t)random_below(random, random_below(random, 4) ? 127 : 0x10ffff);
        if (utf8_can_encode(code)) utf8_append(&text, code);
    }
    return text_string(&text);
}

static Value *random_value(Random *random, int depth) {
    static const ValueType types[] = {VALUE_BOOL,   VALUE_INTEGER, VALUE_FLOAT,
                                      VALUE_STRING, VALUE_ARRAY,   VALUE_TABLE};
    ValueType type = types[random_below(random, depth > 0 ? 6 : 4)];
    if (type == VALUE_STRING) return value_string(&test_arena, random_string(random));
    Value *value = value_new(&test_arena, type);
    value->boolean = type == VALUE_BOOL && random_below(random, 2);
    if (type == VALUE_INTEGER) value->integer = (int64_t)random_bits(random);
    if (type == VALUE_FLOAT)
        value->number = ldexp(random_normal(random), -random_below(random, 999));
    for (int n = type >= VALUE_ARRAY ? random_below(random, 6) : 0; n > 0; n--) {
        Value *item = random_value(random, depth - 1);
        if (type == VALUE_ARRAY) value_append(&test_arena, value, item);
        if (type == VALUE_TABLE) value_set(&test_arena, value, random_string(random), item);
    }
    return value;
}

static void assert_same(const Value *read, const Value *written) {
    assert_ok(read);
    assert_int_equal(read->type, written->type);
    assert_int_equal(read->count, written->count);
    assert_true(read->boolean == written->boolean && read->integer == written->integer);
    if (read->type == VALUE_FLOAT) assert_close(read->number, written->number, 0);
    if (read->type == VALUE_STRING) assert_string_equal(read->string, written->string);
    for (size_t i = 0; read->type >= VALUE_ARRAY && i < read->count; i++) {
        if (read->type == VALUE_TABLE)
            assert_string_equal(read->items[i]->key, written->items[i]->key);
        assert_same(read->items[i], written->items[i]);
    }
}

TEST(random_values_read_back_as_written) {
    for (uint64_t seed = 0; seed < 500; seed++) {
        Random random = random_stream(seed, RANDOM_TEST, 0, 0);
        const Value *value = random_value(&random, 3);
        assert_same(toml_parse_value(&test_arena, as_toml(value), &test_error), value);
        assert_same(json(as_json(value)), value);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(toml_documents_have_their_values),
        cmocka_unit_test(values_know_their_lines),
        cmocka_unit_test(near_toml_gets_the_cause_and_the_fix),
        cmocka_unit_test(one_value_alone),
        cmocka_unit_test(deep_nesting_is_refused),
        cmocka_unit_test(large_tables_find_every_key),
        cmocka_unit_test(json_is_read_strictly),
        cmocka_unit_test(written_json_is_safe_inside_html),
        cmocka_unit_test(random_values_read_back_as_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
