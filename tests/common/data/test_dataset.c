#include <string.h>

#include "common/base/random.h"
#include "common/data/dataset.h"
#include "common/format/safetensors.h"
#include "tests/support/support.h"

static Dataset data;

#define OPTIONS(...) (&(DatasetOptions){.n_ctx = 6, .option_prefix = "--", __VA_ARGS__})
#define IDS OPTIONS(.d_vocab = 10, .d_vocab_out = 10)
#define LEARNING OPTIONS(.learn_names = true)

static bool parse(const char *text, const DatasetOptions *options) {
    return dataset_parse(&test_arena, "f", bytes_of(text), options, &data, &test_error);
}

/* "3 7 3 / 4 1" */
static const char *shown(const int32_t *ids) {
    Text text = text_new(&test_arena);
    for (size_t row = 0; row < data.n_rows; row++)
        for (size_t i = data.starts[row]; i < data.starts[row + 1]; i++)
            text_printf(&text, "%s%d", i == 0 ? "" : i == data.starts[row] ? " / " : " ", ids[i]);
    return text_string(&text);
}

static void assert_reads(const char *text, const DatasetOptions *options, const char *tokens) {
    require(parse(text, options), "%s: %s", text, test_error.message);
    assert_string_equal(shown(data.tokens), tokens);
}

TEST(rows_as_people_save_them) {
    static const char *const forms[] = {
        "3 7 3\n4 1\n",
        "\357\273\2773 7 3\r\n4 1",
        "3 7 3\r4 1\r",
        "# two rows\n\n  3\t7\t3  # the first\n \n\t4  1\n\n",
        "3,7,3,\n,,,\n4,1,,\n",
        "3, 7, 3\n4, 1\n",
        "sep=;\n3;7;3\n4;1;\n",
        "\"3\",\"7\",\"3\"\n\"4\",\"1\",\"\"\n",
        "3.0 7.000000000000000000e+00 +3\n4 1.0 -100\n",
        ",0,1,2\n0,3,7,3.0\n1,4,1,\n",
        "\"\",\"V1\",\"V2\",\"V3\"\n\"8\",3,7,3\n\"5\",4,1\n",
        "\t0\t1\t2\n0\t3\t7\t3\n1\t4\t1\t\n",
        "\t3\t7\t3\n\t4\t1\n",
        "3\t\t7\t\t3 #NOTE\n4\t\t1\n",
        ",0.0,1.0,2.0\n0.0,3,7,3\n1.0,4,1,\n",
        "t0,t1,t2\n3,7,3\n4,1,\n",
        "[3, 7, 3]\n[4, 1]\n",
        "# note\n{\"tokens\": [3, 7, 3.0], \"id\": \"a\"},\r\n\r\n{\"tokens\": [4, 1]}",
        "{\"tokens\":[3,7,3],\"targets\":[7,3,-100]}\n{\"targets\":[1,null],\"tokens\":[4,1]}",
        "[3, 7, 3]\n[4, 1, -100]",
    };
    assert_ok(parse(forms[0], IDS));
    uint64_t hash = data.hash;
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        assert_reads(forms[i], IDS, "3 7 3 / 4 1");
        assert_string_equal(shown(data.targets), "7 3 -100 / 1 -100");
        assert_true(data.hash == hash && data.n_scored == 3 && data.longest == 3);
    }
    assert_ok(parse("3 7\n3 4 1\n", IDS));
    assert_true(data.hash != hash);
}

TEST(counting_rows_and_columns_are_asked_about) {
    const char *header = "0,1,2\n3,7,3\n", *index = "0,3,7\n1,4,1\n2,5,5\n";
    assert_refused(parse(header, IDS), "--header=yes or --header=no");
    assert_reads(header, OPTIONS(.header = ANSWER_YES), "3 7 3");
    assert_reads(header, OPTIONS(.header = ANSWER_NO), "0 1 2 / 3 7 3");
    assert_refused(parse(index, IDS), "--index=yes or --index=no");
    assert_reads(index, OPTIONS(.index = ANSWER_YES), "3 7 / 4 1 / 5 5");
    assert_reads(index, OPTIONS(.index = ANSWER_NO), "0 3 7 / 1 4 1 / 2 5 5");
    assert_refused(parse(test_format("n,a,b\n%s", index), IDS), "--index=yes");
    assert_reads(test_format("id,a,b\n%s", index), IDS, "3 7 / 4 1 / 5 5");
    assert_reads("0 1 2", IDS, "0 1 2");
}

TEST(bad_rows_are_refused_with_their_line) {
    static const char *const cases[][2] = {
        {"3 7\n\n3 10", "f:3: the token 10 is outside the vocabulary"},
        {"3 -1", "only -100"},
        {"3 7.5", "f:1: the token 7.5 is not a whole number"},
        {"3 1e999", "outside"},
        {"3 7\n3 7x", "f:2: \"7x\" is not an id"},
        {"n,0,1\n5,3,7", "if that row is a header, say --header=yes"},
        {"{\"tokens\": [1,1,1,1,1,1,1], \"targets\": [1,1,1,1,1,1,1]}", "7 tokens, but"},
        {"3,7,#DIV/0!,1", "spreadsheet's error"},
        {"3 7\n#N/A 4 1", "f:2: a cell holds a spreadsheet's error"},
        {"3\t7\t3\n4\t\t1", "f:2: a cell is empty"},
        {"\t7\t3\n4\t5\t1", "f:1: a cell is empty"},
        {"3\302\2407", "non-breaking"},
        {"t0,t1\n3,7\n4,NaN", "f:3: \"NaN\" is not an id"},
        {"3 7 nan", "\"nan\" is not an id"},
        {"3,7\n3,,7", "f:2: a cell is empty"},
        {",3,7\n5,4,1", "f:1: a cell is empty"},
        {"3,0;7,0", "decimal commas"},
        {"3 \"7", "quote"},
        {"3 -100 7", "pad the end"},
        {"1 1 1 1 1 1 1", "7 tokens, but the model's n_ctx is 6"},
        {"# nothing\n", "no rows"},
        {"3\n7\n", "no position is scored"},
        {"a b c", "no names"},
        {"3 7\ncaf\xe9", "f:2: byte 0xE9"},
        {"\xff\xfe"
         "3",
         "UTF-16"},
        {"PK\3\4", "zip"},
        {"{\"tokens\": [3], \"targets\": [-100]}", "every target is -100"},
        {"{\"tokens\": [3, 7], \"targets\": [7]}", "2 tokens but 1 targets"},
        {"{\"tokens\": [3], \"targets\": [10]}", "d_vocab_out is 10"},
        {"{\"tokens\": [3, 7], \"labels\": [7, 3]}", "call it targets"},
        {"{\"tokens\": [3, 7], \"target\": [7, 3]}", "call it targets"},
        {"{\"tokens\": [3], \"targets\": [1]}\n{\"tokens\": [3]}", "f:2: some rows have targets"},
        {"{\"tokens\": []}", "no tokens"},
        {"[3, 7]\n{'tokens': [3]}", "f:2:2: invalid JSON"},
        {"[[3, 7], [4, 1]]", "one row a line"},
        {"[\n[3, 7]\n]", "spans lines"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(parse(cases[i][0], IDS), cases[i][1]);
    assert_refused(parse("3 7", OPTIONS(.d_vocab = 10, .d_vocab_out = 3)), "predicts the next");
}

TEST(names_are_looked_up) {
    static const char *const names[] = {"[BOS]", "0", "1", "+", "#", "the cat"};
    const DatasetOptions *table = OPTIONS(.d_vocab = 6, .token_names = names);
    assert_reads("[BOS] 1 + 0 # \"the cat\"", table, "0 2 3 1 4 5");
    assert_reads("{\"tokens\": [\"1\", \"+\"], \"targets\": [\"+\", -100]}", table, "2 3");
    assert_string_equal(shown(data.targets), "3 -100");
    assert_reads("5 1 0", table, "5 1 0");
    assert_refused(parse("[BOS] [bos]", table), "did you mean [BOS]?");
    assert_refused(parse("1 0", table), "--cells=ids or --cells=names");
    assert_reads("1 0", OPTIONS(.d_vocab = 6, .token_names = names, .cells = CELLS_NAMES), "2 1");
    assert_reads("1 0", OPTIONS(.d_vocab = 6, .token_names = names, .cells = CELLS_IDS), "1 0");
}

TEST(names_are_learnt_in_sorted_order) {
    assert_reads("the cat sat\n# note\ncat \"a \"\"b\"\n", LEARNING, "3 1 2 / 1 0");
    assert_true(data.d_vocab == 4 && data.d_vocab_out == 4);
    assert_string_equal(data.token_names[0], "a \"b");
    assert_string_equal(data.output_names[3], "the");
    assert_refused(parse("10 + 9", LEARNING), "--cells=names");
    assert_reads("10 + 9", OPTIONS(.learn_names = true, .cells = CELLS_NAMES), "1 2 0");
    assert_reads("b a -100", LEARNING, "1 0");
    assert_reads("{ [ ] }", LEARNING, "2 0 1 3");
    assert_refused(parse("a b # c", LEARNING), "may start a comment");
    assert_refused(parse("x,y\na,b\nb,a\na,a\n", LEARNING), "--header=yes");
    assert_refused(parse("a b c", OPTIONS(.learn_names = true, .d_vocab = 2)), "3 different names");
    assert_reads("{\"tokens\": [\"b\", \"a\"], \"targets\": [\"yes\", \"no\"]}",
                 OPTIONS(.learn_names = true, .d_vocab = 3, .d_vocab_out = 2), "1 0");
    assert_string_equal(shown(data.targets), "1 0");
    assert_string_equal(data.output_names[1], "yes");
    assert_string_equal(data.token_names[2], "<unused2>");
}

static bool read_with(StoredTensor extra) {
    static const uint8_t tokens[] = {1, 0, 0, 1};
    const StoredTensor tensors[] = {{"tokens", DTYPE_U8, 2, {2, 2}, tokens}, extra};
    const char *path = scratch_path("rows");
    assert_ok(
        safetensors_write(path, &(TensorFile){.tensors = tensors, .n_tensors = 2}, &test_error));
    return dataset_read(&test_arena, path, OPTIONS(.d_vocab = 2), &data, &test_error) &&
           dataset_unpack(&test_arena, &data, &test_error);
}

static bool read_with_probs(float first, float second) {
    const float probs[] = {0.75F, 0.25F, 0, 0, first, second, 0, 0};
    return read_with((StoredTensor){"true_probs", DTYPE_F32, 3, {2, 2, 2}, probs});
}

TEST(tensors_beside_the_tokens_are_checked) {
    assert_ok(read_with_probs(0.5F, 0.5F));
    assert_close(data.true_probs[0], 0.75, 0);
    assert_refused(read_with_probs(0.5F, 0.25F), "row 1, position 0: true_probs sums to 0.75");
    assert_refused(read_with_probs(-1, 2), "not a probability");
    assert_refused(read_with_probs(1, 0), "no chance");
    const uint8_t small[] = {2, 1, 3};
    assert_ok(read_with((StoredTensor){"lengths", DTYPE_U8, 1, {2}, small}));
    assert_string_equal(shown(data.tokens), "1 0 / 0");
    assert_refused(read_with((StoredTensor){"lengths", DTYPE_U8, 1, {2}, small + 1}), "row 1");
    assert_refused(read_with((StoredTensor){"targets", DTYPE_U8, 1, {2}, small}), "shape [2]");
    assert_refused(read_with((StoredTensor){"attention_mask", DTYPE_U8, 1, {2}, small}),
                   "shape [2]");
}

static Dataset random_dataset(Random *random, bool with_targets) {
    enum { ROWS = 5, VOCAB = 4 };
    Dataset d = {.n_rows = ROWS,
                 .starts = arena_new(&test_arena, size_t, ROWS + 1),
                 .tokens = arena_new(&test_arena, int32_t, 6 * ROWS),
                 .targets = arena_new(&test_arena, int32_t, 6 * ROWS),
                 .true_probs = arena_new(&test_arena, double, 6 * ROWS * VOCAB),
                 .d_vocab = VOCAB,
                 .d_vocab_out = VOCAB};
    for (size_t row = 0; row < ROWS; row++) {
        size_t end = d.starts[row + 1] = d.n_tokens + 2 + (size_t)random_below(random, 5);
        for (size_t i = d.n_tokens; i < end; i++) d.tokens[i] = random_below(random, VOCAB);
        for (size_t i = d.n_tokens; i < end; i++) {
            d.targets[i] = i + 1 < end ? d.tokens[i + 1] : UNSCORED;
            if (with_targets) d.targets[i] = random_below(random, VOCAB);
            if (d.targets[i] != UNSCORED) d.true_probs[i * VOCAB + (size_t)d.targets[i]] = 1;
        }
        d.n_tokens = end;
    }
    return d;
}

TEST(random_rows_read_back_from_every_format) {
    static const char *const names[] = {"a.safetensors", "a.jsonl", "a.npy",
                                        "a.txt",         "a.csv",   "a.TSV"};
    const DatasetOptions *options = OPTIONS(.d_vocab = 4, .header = ANSWER_NO, .index = ANSWER_NO);
    for (uint64_t seed = 0; seed < 60; seed++) {
        Random random = random_stream(seed, RANDOM_TEST, 0, 0);
        size_t format = seed % COUNT_OF(names);
        const char *path = scratch_path(names[format]);
        Dataset d = random_dataset(&random, format < 2);
        assert_ok(dataset_write(path, &d, &test_error));
        assert_ok(dataset_read(&test_arena, path, options, &data, &test_error));
        assert_ok(dataset_unpack(&test_arena, &data, &test_error));
        assert_int_equal(data.n_rows, d.n_rows);
        assert_memory_equal(data.starts, d.starts, (d.n_rows + 1) * sizeof(size_t));
        assert_memory_equal(data.tokens, d.tokens, d.n_tokens * sizeof(int32_t));
        assert_memory_equal(data.targets, d.targets, d.n_tokens * sizeof(int32_t));
        if (format == 0) assert_memory_equal(data.true_probs, d.true_probs, d.n_tokens * 4 * 8);
        unsigned extras = dataset_extras(&d);
        assert_string_equal(phrase_extras(extras & ~format_extras(path)).text,
                            format > 0 ? "true_probs" : "");
        if (format < 2)
            assert_string_equal(phrase_extras(extras & ~format_extras("a.txt")).text,
                                "targets or true_probs");
    }
    assert_refused(dataset_write(scratch_path("a.xlsx"), &data, &test_error), "must end in");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_as_people_save_them),
        cmocka_unit_test(counting_rows_and_columns_are_asked_about),
        cmocka_unit_test(bad_rows_are_refused_with_their_line),
        cmocka_unit_test(names_are_looked_up),
        cmocka_unit_test(names_are_learnt_in_sorted_order),
        cmocka_unit_test(tensors_beside_the_tokens_are_checked),
        cmocka_unit_test(random_rows_read_back_from_every_format),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
