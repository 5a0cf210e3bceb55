/* Classes, features and names in data files, and the compact form in which rows are kept. */
#include "tests/support/support.h"

#include <math.h>

#include "common/base/hash.h"
#include "common/base/random.h"
#include "common/data/dataset.h"
#include "common/data/packed.h"
#include "common/format/safetensors.h"

static Dataset data;
static const DatasetOptions LEARNING = {.n_ctx = 8, .learn_names = true};

static bool read_path(const char *path, const DatasetOptions *options) {
    return dataset_read(&test_arena, path, options, &data, &test_error) &&
           dataset_unpack(&test_arena, &data, &test_error);
}

static bool read_lines(const char *lines) {
    return read_path(scratch_file("rows.jsonl", lines), &LEARNING);
}

static const char *classes_shown(void) {
    Text text = text_new(&test_arena);
    for (size_t i = 0; i < data.n_tokens; i++)
        text_printf(&text, "%s%s", i ? " " : "", data.class_names.items[data.classes[i]]);
    return text_string(&text);
}

/* "name kind: values", with a dot where it is undefined. */
static const char *feature_shown(size_t index) {
    const Feature *feature = &data.features.items[index];
    size_t offset = features_width((FeatureList){data.features.items, index});
    Text text = text_new(&test_arena);
    text_printf(&text, "%s %s:", feature->name, feature->is_category ? "category" : "number");
    for (size_t i = 0; i < data.n_tokens; i++)
        for (size_t k = 0; k < (size_t)feature->width; k++) {
            double x = data.feature_values[i * features_width(data.features) + offset + k];
            if (isnan(x))
                text_puts(&text, " .");
            else if (feature->categories.count)
                text_printf(&text, " %s", feature->categories.items[(int)x]);
            else
                text_printf(&text, " %g", x);
        }
    return text_string(&text);
}

static const char ANNOTATED[] =
    "{\"tokens\": [\"b\", \"a\", -100], \"classes\": [\"query\", \"ctx\", \"pad\"], \"features\": "
    "{\"v\": [[0.5, 1], null, null], \"n\": [1, -3, 0], \"k\": [-1, true, 7]}}\n"
    "{\"tokens\": [\"a\", \"c\"], \"classes\": [null, \"ctx\"], \"features\": "
    "{\"w\": [\"y\", \"x\"], \"n\": [null, 2.5], \"k\": 4, \"v\": [null, [3, 4]]}}\n";

static void assert_annotated(bool with_category_names) {
    assert_string_equal(classes_shown(), "query ctx none ctx");
    assert_int_equal(data.class_names.count, 3);
    assert_string_equal(data.token_names[data.tokens[3]], "c");
    assert_string_equal(feature_shown(0), "k category: -1 1 4 4");
    assert_string_equal(feature_shown(1), "n number: 1 -3 . 2.5");
    assert_string_equal(feature_shown(2), "v number: 0.5 1 . . . . 3 4");
    assert_string_equal(feature_shown(3),
                        with_category_names ? "w category: . . y x" : "w category: . . 1 0");
}

TEST(classes_features_and_names_are_read_and_written_back) {
    static const char *const COPIES[] = {"copy.jsonl", "copy.safetensors"};
    for (size_t i = 0; i < COUNT_OF(COPIES); i++) {
        assert_ok(read_lines(ANNOTATED));
        assert_annotated(true);
        Dataset first = data;
        for (int times = 0; times < 2; times++)
            assert_ok(dataset_write(scratch_path(COPIES[i]), &first, &test_error));
        assert_ok(read_path(scratch_path(COPIES[i]), &LEARNING));
        assert_annotated(i == 0);
        assert_true(data.hash == first.hash && data.class_hash == first.class_hash);
    }
}

TEST(classes_may_be_numbers_or_one_for_the_row) {
    assert_ok(read_lines("{\"tokens\": [1, 2], \"classes\": [10, 9]}"));
    assert_string_equal(classes_shown(), "10 9");
    assert_string_equal(data.class_names.items[0], "9");
    uint64_t hash = data.hash, class_hash = data.class_hash;
    assert_ok(
        read_lines("{\"tokens\": [1, 2], \"classes\": [1, 0], \"class_names\": [\"z\", \"a\"]}"));
    assert_string_equal(classes_shown(), "a z");
    assert_true(data.hash == hash && data.class_hash != class_hash);
    assert_ok(read_lines("{\"tokens\": [1, 2], \"classes\": \"easy\"}"));
    assert_string_equal(classes_shown(), "easy easy");
}

TEST(python_s_nan_leaves_a_feature_undefined) {
    assert_ok(read_lines(
        "{\"tokens\": [1, 2], \"features\": {\"n\": [NaN, 0.5], \"v\": [[1, 2], [NaN, NaN]]}}"));
    assert_string_equal(feature_shown(0), "n number: . 0.5");
    assert_string_equal(feature_shown(1), "v number: 1 2 . .");
}

TEST(bad_annotations_are_refused_with_their_line) {
    static const char *const CASES[][2] = {
        {"\"classes\": [\"a\"]}", ":1: classes: there are 2 tokens but 1 values"},
        {"\"classes\": [0, 1]}\n[1, 2]", ":2: some rows have classes"},
        {"\"classes\": [0.5, 1]}", "not a whole number"},
        {"\"classes\": [[0], 1]}", "classes[0] is an array"},
        {"\"classes\": [0, 2], \"class_names\": [\"a\", \"b\"]}", "from 0 to 1"},
        {"\"classes\": [\"a\", \"c\"], \"class_names\": [\"a\"]}", "not among class_names"},
        {"\"features\": [0, 1]}", "must be an object"},
        {"\"features\": {\"f\": [0, 1, 2]}}", "the feature f: there are 2 tokens but 3"},
        {"\"features\": {\"f\": [[0, 1], [2]]}}", "1 numbers here, and had 2"},
        {"\"features\": {\"f\": [\"a\", 1]}}", "mixes names and numbers"},
        {"\"features\": {\"f\": [[\"a\"], [1]]}}", "not a number"},
        {"\"features\": {\"f\": [\"0.5\", \"2\"]}}", "a number in quotes"},
        {"\"token_names\": [\"a\", \"b\"]}", "the token 2 has no name"},
        {"\"token_names\": [\"a\", \"b\", \"a\"]}", "\"a\" is there twice"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_refused(read_lines(test_format("{\"tokens\": [1, 2], %s", CASES[i][0])),
                       CASES[i][1]);
}

static bool read_tensor_beside(StoredTensor extra, const char *class_names) {
    static const uint8_t tokens[] = {1, 0, 0, 1};
    const StoredTensor tensors[] = {{"tokens", DTYPE_U8, 2, {2, 2}, tokens}, extra};
    TensorFile file = {tensors, 2, &(MetadataEntry){"class_names", class_names}, !!class_names};
    assert_ok(safetensors_write(scratch_path("rows"), &file, &test_error));
    return read_path(scratch_path("rows"), &LEARNING);
}

TEST(tensors_give_classes_and_features) {
    static const int16_t whole[] = {1, 0, -100, 1};
    StoredTensor classes = {"classes", DTYPE_I16, 2, {2, 2}, whole};
    assert_ok(read_tensor_beside(classes, "[\"x\", \"y\"]"));
    assert_string_equal(classes_shown(), "y x none y");
    assert_refused(read_tensor_beside(classes, "[\"x\"]"), "row 0: the class 1");
    assert_refused(read_tensor_beside(classes, "x,y"), "the metadata's class_names");
    assert_ok(read_tensor_beside((StoredTensor){"feature.f", DTYPE_I16, 2, {2, 2}, whole}, NULL));
    assert_string_equal(feature_shown(0), "f category: 1 0 . 1");
    assert_refused(read_tensor_beside((StoredTensor){"feature.f", DTYPE_I16, 1, {4}, whole}, NULL),
                   "feature.f has the shape [4]");
}

TEST(a_file_s_ids_reach_the_model_by_their_names) {
    static const char *const NAMES[] = {"c", "a", "b"};
    DatasetOptions model = {
        .d_vocab = 3, .d_vocab_out = 3, .token_names = NAMES, .output_names = NAMES};
    const char *path = scratch_file(
        "named.jsonl",
        "{\"tokens\": [0, 1], \"targets\": [1, 2], \"token_names\": [\"a\", \"b\", \"c\"]}");
    assert_ok(read_path(path, &model));
    assert_memory_equal(data.tokens, ((int32_t[]){1, 2}), 2 * sizeof(int32_t));
    assert_memory_equal(data.targets, ((int32_t[]){2, 0}), 2 * sizeof(int32_t));
    path = scratch_file("named.jsonl", "{\"tokens\": [0, 1], \"token_names\": [\"a\", \"z\"]}");
    assert_refused(read_path(path, &model), "\"z\" is not among the model's");
}

TEST(packed_numbers_survive_every_widening) {
    enum { COUNT = 3200 };
    static uint32_t plain[COUNT];
    Random random = random_stream(0, RANDOM_TEST, 0, 0);
    PackedInts packed = packed_new(&test_arena, COUNT);
    for (size_t i = 0; i < COUNT; i += 1 + (size_t)random_below(&random, 2))
        packed_set(&packed, i, plain[i] = (uint32_t)(random_bits(&random) >> (63 - i / 100)));
    assert_int_equal(packed.bits, 32);
    for (size_t i = 0; i < COUNT; i++) assert_int_equal(packed_at(&packed, i), plain[i]);
}

/* Runs of 0.1.0 know their data by this hash, which it took over whole arrays. */
TEST(the_hash_is_that_of_the_plain_arrays) {
    Text lines = text_new(&test_arena);
    for (int row = 0; row < 300; row++)
        text_printf(&lines, "[%d, 5%s]\n", row, row % 3 ? ", 2" : "");
    assert_ok(read_lines(lines.data));
    uint64_t hash = hash_bytes(data.starts, (data.n_rows + 1) * sizeof(size_t), 0);
    hash = hash_bytes(data.tokens, data.n_tokens * sizeof(int32_t), hash);
    assert_true(data.hash == hash_bytes(data.targets, data.n_tokens * sizeof(int32_t), hash));
    Hasher hasher = hasher_new(7);
    for (size_t at = 0, size = 0; at + size <= lines.size; at += size++) {
        hasher_add(&hasher, lines.data + at, size);
        assert_true(hasher_result(&hasher) == hash_bytes(lines.data, at + size, 7));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(classes_features_and_names_are_read_and_written_back),
        cmocka_unit_test(classes_may_be_numbers_or_one_for_the_row),
        cmocka_unit_test(python_s_nan_leaves_a_feature_undefined),
        cmocka_unit_test(bad_annotations_are_refused_with_their_line),
        cmocka_unit_test(tensors_give_classes_and_features),
        cmocka_unit_test(a_file_s_ids_reach_the_model_by_their_names),
        cmocka_unit_test(packed_numbers_survive_every_widening),
        cmocka_unit_test(the_hash_is_that_of_the_plain_arrays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
