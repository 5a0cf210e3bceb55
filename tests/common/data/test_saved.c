/* Data as other programs save it. NumPy, PyTorch and Python wrote the binary files in saved/. */
#include <string.h>

#include "common/data/dataset.h"
#include "tests/support/torch_file.h"

#define SAVED "tests/common/data/saved/"
#define OPTIONS(...)                                                                               \
    (&(DatasetOptions){.n_ctx = 16, .learn_names = true, .option_prefix = "--", __VA_ARGS__})
#define PLAIN OPTIONS(.cells = CELLS_AUTO)

static Dataset data;

static bool read_saved(const char *name, const DatasetOptions *options) {
    return dataset_read(&test_arena, test_format(SAVED "%s", name), options, &data, &test_error) &&
           dataset_unpack(&test_arena, &data, &test_error);
}

static bool parse(const char *name, const char *text, const DatasetOptions *options) {
    return dataset_parse(&test_arena, name, bytes_of(text), options, &data, &test_error);
}

/* "a|b / c|d", by name where there are names. */
static const char *shown(const int32_t *ids) {
    Text text = text_new(&test_arena);
    for (size_t row = 0; row < data.n_rows; row++)
        for (size_t i = data.starts[row]; i < data.starts[row + 1]; i++) {
            text_puts(&text, i == 0 ? "" : i == data.starts[row] ? " / " : "|");
            text_puts(&text, data.token_names && ids[i] >= 0 ? data.token_names[ids[i]]
                                                             : test_format("%d", ids[i]));
        }
    return text_string(&text);
}

static void assert_reads(const char *name, const char *text, const DatasetOptions *options,
                         const char *tokens) {
    require(parse(name, text, options), "%s: %s", text, test_error.message);
    assert_string_equal(shown(data.tokens), tokens);
}

TEST(the_same_rows_are_the_same_data) {
    static const char *const names[] = {"id_column.csv", "hugging_face.jsonl", "rows.npz",
                                        "rows.pt"};
    assert_ok(read_saved("clean.txt", PLAIN));
    assert_true(data.n_rows == 20 && data.n_tokens == 240);
    uint64_t hash = data.hash;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_ok(read_saved(names[i], PLAIN));
        require(data.hash == hash && !data.warning, "%s differs", names[i]);
        assert_false(dataset_has_own_targets(&data));
    }
}

TEST(row_numbers_are_never_tokens) {
    assert_ok(read_saved("r_row_names.txt", PLAIN));
    assert_int_equal(data.longest, 6);
    assert_contains(shown(data.tokens), "6|6|0|4|8|7 / 6|4|7|5|9|3 / ");
    static const char *const doubtful[] = {
        "1,3,7\n2,4,1\n3,5,5\n",
        "n,a,b\n1,3,7\n2,4,1\n3,5,5\n",
        "sample_id,a,b\n9,3,7\n2,4,1\n3,5,5\n",
        "a b c\n9 3 7 1\n2 4 1 1\n",
        "2 1\n3 1\n5 0\n8 1\n9 1\n12 0\n13 1\n20 0\n",
        "n,first,second\n1,a,b\n2,b,a\n3,a,a\n",
    };
    for (size_t i = 0; i < COUNT_OF(doubtful); i++)
        assert_refused(parse("f", doubtful[i], PLAIN), "--index=yes or --index=no");
    assert_refused(parse("f", "1 1\n0 2\n0 3\n1 4\n1 5\n0 6\n1 7\n0 8\n", PLAIN), "last column");
    assert_refused(parse("f", "a,id,b\n3,1,7\n4,2,1\n", PLAIN), "\"id\" seems to number");
    assert_refused(parse("f", "id,a,b\n1,3,7\n2,4,NaN\n3,5,5\n", PLAIN),
                   "f:3: \"NaN\" is not an id");
    assert_reads("f", "1 2 3\n2 3 4\n3 4 5\n", PLAIN, "1|2|3 / 2|3|4 / 3|4|5");
    assert_reads("f", "1 7\n4 2\n6 2\n", PLAIN, "1|7 / 4|2 / 6|2");
    assert_reads("f", "tokens\n3 7\n4 1\n", PLAIN, "3|7 / 4|1");
}

TEST(a_second_index_is_refused_unless_it_is_said_to_be_data) {
    static const char *const headers[] = {",Unnamed: 0,0,1",
                                          ",index,0,1",
                                          ",id,0,1",
                                          ",level_0,a,b",
                                          "id,a,b",
                                          "id,index,0,1",
                                          "Unnamed: 0.1,Unnamed: 0,0,1"};
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        const char *text = test_format("%s\n0,0,8,6\n1,1,5,2\n2,2,7,3\n", headers[i]);
        assert_refused(parse("f.csv", text, PLAIN), "remove it, or if it is data, say --index=yes");
        assert_reads("f.csv", text, OPTIONS(.index = ANSWER_YES), "0|8|6 / 1|5|2 / 2|7|3");
        assert_contains(data.warning, "are read as tokens");
        assert_reads("f.csv", text, OPTIONS(.settled = true), "0|8|6 / 1|5|2 / 2|7|3");
    }
    assert_refused(parse("f.csv", ",index,0\n0,2,8\n1,0,5\n2,1,7\n", PLAIN), "\"index\" seems");
    assert_reads("f.csv", ",from_id,to_id\n0,4,8\n1,0,5\n2,4,7\n", PLAIN, "4|8 / 0|5 / 4|7");
    assert_contains(data.warning, "\"from_id\", \"to_id\"");
}

TEST(a_titled_index_shows_a_header_of_numbers) {
    static const char *const titles[] = {"index", "Unnamed: 0", "sample_id"};
    for (size_t i = 0; i < COUNT_OF(titles); i++) {
        assert_reads("f.csv", test_format("%s,0,1\n0,8,6\n1,5,2\n2,7,3\n", titles[i]), PLAIN,
                     "8|6 / 5|2 / 7|3");
        assert_null(data.warning);
    }
}

TEST(a_column_of_labels_is_warned_of) {
    assert_reads("f.csv", "tokens,label\n8 6 5,8\n3 1 1,3\n", PLAIN, "8|6|5|8 / 3|1|1|3");
    assert_contains(data.warning, "f.csv: the cells under \"label\" are read as tokens");
}

TEST(a_table_of_names_is_read_as_its_writer_meant) {
    assert_ok(read_saved("names_with_spaces.csv", PLAIN));
    assert_string_equal(shown(data.tokens),
                        "the| cat| sat|; / the| the|New York|; / cat|the| sat|the");
    assert_int_equal(data.d_vocab, 7);
    static const char *const cases[][3] = {
        {"f.csv", "a, b, c\nb, a\n", "a|b|c / b|a"},
        {"f.csv", "a , b ,  c \n", "a|b|c"},
        {"f.csv", "a b c\nb a,\n", "a|b|c / b|a"},
        {"f.csv", "# rows, two\n#note\n#a note, too\na,b\n \nb,a,,\n", "a|b / b|a"},
        {"f.csv", "a, \"b c\", d\n", "a|b c|d"},
        {"f.csv", "a, New York, c\n", "a|New York|c"},
        {"f.CSV", "sep=;\nNew York;a,b\na;b\n", "New York|a,b / a|b"},
        {"f.csv", "# note\nNew York,\",\", \n#,a\n", "New York|,|  / #|a"},
        {"f.tsv", "New York\t,\t;\na\tb\n", "New York|,|; / a|b"},
        {"f.txt", "a\t b\tc\n", "a|b|c"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_reads(cases[i][0], cases[i][1], PLAIN, cases[i][2]);
}

TEST(a_doubtful_separator_is_asked_about) {
    assert_refused(parse("f.csv", "a,b\nthe, the\n", PLAIN), "f.csv:2: \" the\" may be one name");
    assert_refused(parse("f.csv", "a,b\n##s,a\n", PLAIN), "f.csv:2: \"##s\" may be one name");
    assert_refused(parse("f.csv", "a,b;c\n", PLAIN), "--separator=any");
    const char *text = "a b , c\n";
    assert_refused(parse("f.txt", text, PLAIN), "--separator=comma");
    assert_reads("f", text, OPTIONS(.separator = SEPARATOR_COMMA), "a b | c");
    assert_reads("f", text, OPTIONS(.separator = SEPARATOR_SPACE), "a|b|,|c");
    assert_reads("f", text, OPTIONS(.separator = SEPARATOR_ANY), "a|b|c");
}

TEST(each_character_may_be_a_token) {
    const DatasetOptions *characters = OPTIONS(.cells = CELLS_CHARACTERS);
    assert_refused(read_saved("unseparated.txt", PLAIN), "--cells=characters");
    assert_refused(parse("f", "abba\nbaab\n", PLAIN), "--cells=characters");
    assert_ok(read_saved("unseparated.txt", characters));
    assert_true(data.n_rows == 4 && data.n_tokens == 24 && data.d_vocab == 5);
    assert_contains(shown(data.tokens), "x|y|y|x|z|1 / y|x|x|y|z|0 / ");
    assert_reads("f", "# note\n#é(a,b); \"c d\"\n", characters, "#|é|(|a|,|b|)|;|c| |d");
    assert_reads("f", "[[]] 1\n", characters, "[|[|]|]|1");
    assert_reads("f.csv", "text,label\n007,1\n-100,0\n", characters, "0|0|7|1 / -|1|0|0|0");
    assert_refused(parse("f.csv", "text,y\nxyyx,1\nyxxy,0\nxxxy,0\n", characters), "--header=yes");
}

TEST(ignored_fields_are_named) {
    assert_ok(read_saved("targets_named_y.jsonl", PLAIN));
    assert_contains(data.warning, "ignored the field \"y\"; with no \"targets\"");
    assert_ok(read_saved("with_length.jsonl", PLAIN));
    assert_contains(data.warning, "\"length\"");
    assert_ok(
        parse("f", "{\"tokens\": [1, 0], \"a\": 1}\n{\"b\": 1, \"tokens\": [1], \"a\": 2}", PLAIN));
    assert_contains(data.warning, "fields \"a\", \"b\";");
    assert_refused(parse("f",
                         "{\"tokens\": [1, 0], \"token_names\": [\"a\", \"b\"]}\n"
                         "{\"tokens\": [1, 0], \"token_names\": [\"b\", \"a\"]}",
                         PLAIN),
                   "f:2: its lists of names differ");
}

static bool parse_torch(TorchFile *file) {
    return dataset_parse(&test_arena, "f", torch_file_bytes(file), PLAIN, &data, &test_error);
}

static bool parse_padded_dict(void) {
    static const float ids[] = {3, 7, 3, 0, 0, 0, 4, 1}, mask[] = {1, 1, 1, 0, 0, 0, 1, 1};
    static const float labels[] = {-100, -100, 3, 0, -100, -100, 4, 1};
    const StoredTensor tensors[] = {{"input_ids", DTYPE_F32, 2, {2, 4}, ids},
                                    {"attention_mask", DTYPE_F32, 2, {2, 4}, mask},
                                    {"labels", DTYPE_F32, 2, {2, 4}, labels}};
    TorchFile file = torch_file_new();
    pickle_state_dict(&file, &(TensorFile){.tensors = tensors, .n_tensors = 3}, "");
    pickle_string(&file, "source");
    pickle_raw(&file, "]s");
    return parse_torch(&file);
}

TEST(labels_are_shifted_and_padding_is_dropped) {
    static const char *const lines =
        "{\"input_ids\": [3,7,3,0], \"attention_mask\": [1,1,1,0], \"labels\": [-100,-100,3,0]}\n"
        "{\"input_ids\": [0,0,4,1], \"attention_mask\": [0,0,1,1], \"labels\": [-100,-100,4,1], "
        "\"source\": \"b\"}\n";
    for (int i = 0; i < 3; i++) {
        assert_ok(i == 0   ? parse("f", lines, PLAIN)
                  : i == 1 ? read_saved("padded.npz", PLAIN)
                           : parse_padded_dict());
        assert_string_equal(shown(data.tokens), "3|7|3 / 4|1");
        assert_string_equal(shown(data.targets), "-100|3|-100 / 1|-100");
        assert_contains(data.warning, "ignored the field \"source\".");
    }
    assert_ok(parse("f",
                    "{\"input_ids\": [0,4,1], \"attention_mask\": [false,true,true], "
                    "\"classes\": [\"p\",\"b\",\"a\"], \"features\": {\"f\": [9.5,1.5,2.5]}}",
                    PLAIN));
    assert_true(data.class_names.count == 2 && data.classes[0] == 1 &&
                data.feature_values[0] == 1.5);
    static const char *const refused[][2] = {
        {"\"labels\": [7,3,1]", "labels[1] is neither input_ids[1] nor -100"},
        {"\"labels\": [3,7]", "3 tokens but 2 labels"},
        {"\"labels\": [3,7,3], \"targets\": [1,1,1]", "labels would be ignored"},
        {"\"tokens\": [3,7,3]", "input_ids would be ignored"},
        {"\"attention_mask\": [1,0,1]", "hides position 1"},
        {"\"attention_mask\": [1,2,2]", "neither 0 nor 1"},
        {"\"attention_mask\": [1,1]", "for each token"},
        {"\"attention_mask\": [0,0,0]", "no tokens"},
    };
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_refused(
            parse("f", test_format("{\"input_ids\": [3,7,3], %s}", refused[i][0]), PLAIN),
            refused[i][1]);
}

TEST(an_archive_keeps_its_arrays) {
    assert_ok(read_saved("unnamed.npz", PLAIN));
    assert_string_equal(shown(data.tokens), "3|7|3|0 / 0|0|4|1");
    assert_ok(read_saved("features.npz", PLAIN));
    for (int i = 0; i < 4; i++) assert_close(data.feature_values[i], i + 0.5, 0);
}

TEST(other_files_get_their_cause_and_a_way_out) {
    static const char *const cases[][3] = {
        {"uint16.bin", "Raw ids", "np.fromfile(f, \"uint16\")"},
        {"rows.txt.gz", "compressed with gzip", "gzip -dk " SAVED "rows.txt.gz"},
        {"rows.pkl", "plain pickle", "pickle.load"},
        {"compressed.npz", "compressed", "np.savez("},
        {"two_unnamed.npz", "only \"x\", \"y\"", "named tokens"},
        {"column_of_lists.csv", ":2: a cell holds a whole list", "to_json"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_refused(read_saved(cases[i][0], PLAIN), cases[i][1]);
        assert_contains(test_error.message, cases[i][2]);
    }
    assert_refused(parse("f", "\x80\x02\x8a\x0a\x6c\xfc\x9c", PLAIN), "before PyTorch 1.6");
    TorchFile list = torch_file_new();
    pickle_raw(&list, "]");
    assert_refused(parse_torch(&list), "pad_sequence");
}

TEST(the_programs_warn_and_read_standard_input) {
    scratch_file("rows.jsonl", read_whole(SAVED "targets_named_y.jsonl").data);
    const char *config =
        scratch_file("run.toml", "model = {n_layers = 1, n_heads = 1, d_model = 4, n_ctx = 12}\n"
                                 "task = {name = 'file', path = 'rows.jsonl'}\ntrain.steps = 1\n");
    const char *run = scratch_path("run"), *named = "ignored the field \"y\"";
    assert_contains(run_command(TRAIN " %s --out %s --quiet", config, run).err, named);
    assert_contains(run_command(TRAIN " %s --set sweep.seed=[0,1] --dry-run", config).err, named);
    assert_contains(run_command(TRAIN " sample %s", config).err, named);
    assert_contains(run_ok(ANALYZE " eval %s", run), named);
    assert_contains(run_command(ANALYZE " eval %s --over checkpoints", run).err, named);
    assert_contains(
        run_ok("cat %s | " ANALYZE " eval %s --data -", scratch_path("rows.jsonl"), run), named);
    assert_string_equal(
        run_ok("cat " SAVED "rows.pt | " ANALYZE " eval %s --data - --table by_position", run),
        run_ok(ANALYZE " eval %s --data " SAVED "clean.txt --table by_position", run));
    const char *page = scratch_path("page.html");
    run_ok(ANALYZE " report %s --data - -o %s <%s", run, page, scratch_path("rows.jsonl"));
    assert_contains(read_whole(page).data, "standard input: ignored the field");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_same_rows_are_the_same_data),
        cmocka_unit_test(row_numbers_are_never_tokens),
        cmocka_unit_test(a_second_index_is_refused_unless_it_is_said_to_be_data),
        cmocka_unit_test(a_titled_index_shows_a_header_of_numbers),
        cmocka_unit_test(a_column_of_labels_is_warned_of),
        cmocka_unit_test(a_table_of_names_is_read_as_its_writer_meant),
        cmocka_unit_test(a_doubtful_separator_is_asked_about),
        cmocka_unit_test(each_character_may_be_a_token),
        cmocka_unit_test(ignored_fields_are_named),
        cmocka_unit_test(labels_are_shifted_and_padding_is_dropped),
        cmocka_unit_test(an_archive_keeps_its_arrays),
        cmocka_unit_test(other_files_get_their_cause_and_a_way_out),
        cmocka_unit_test(the_programs_warn_and_read_standard_input),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
