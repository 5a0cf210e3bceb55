#include <math.h>
#include <string.h>

#include "common/format/safetensors.h"
#include "common/format/torch.h"
#include "common/format/zip.h"
#include "common/model/checkpoint.h"
#include "tests/support/torch_file.h"

static TensorFile golden;
static Checkpoint expected, checkpoint;

static int load_golden(void **state __attribute__((unused))) {
    const char *path = "tests/golden/two-layer-layernorm/weights.safetensors";
    assert_ok(safetensors_read(&test_arena, path, &golden, &test_error));
    assert_ok(checkpoint_read(&test_arena, path, &expected, &test_error));
    return 0;
}

static bool open_bytes(Bytes bytes) {
    return checkpoint_parse(&test_arena, "a.pt", bytes, &checkpoint, &test_error);
}

static void assert_golden(TorchFile *file) {
    assert_ok(open_bytes(torch_file_bytes(file)));
    assert_string_equal(checkpoint.format, "torch");
    assert_int_equal(checkpoint.layout.n_params, expected.layout.n_params);
    assert_memory_equal(checkpoint.weights, expected.weights, expected.layout.n_params * 8);
}

TEST(state_dicts_open_with_any_wrapper) {
    static const char *const prefixes[] = {"", "module.", "model._orig_mod."};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        TorchFile file = torch_file_new();
        pickle_state_dict(&file, &golden, prefixes[i]);
        assert_golden(&file);
    }
}

/* {first: a model of one tensor, "optimizer": {0: a tensor}, "hook": a call, second: the model} */
static TorchFile training_checkpoint(const char *first, const char *second) {
    TorchFile file = torch_file_new();
    pickle_raw(&file, "}(");
    pickle_string(&file, first);
    TensorFile decoy = {.tensors = tensor_file_find(&golden, "embed.W_E"), .n_tensors = 1};
    pickle_state_dict(&file, &decoy, "");
    pickle_string(&file, "optimizer");
    pickle_raw(&file, "}");
    pickle_integer(&file, 0);
    pickle_tensor(&file, golden.tensors);
    pickle_raw(&file, "s");
    pickle_string(&file, "hook");
    pickle_raw(&file, "cbuiltins\nopen\n(");
    pickle_string(&file, scratch_path("executed"));
    pickle_string(&file, "w");
    pickle_raw(&file, "tR");
    pickle_string(&file, second);
    pickle_state_dict(&file, &golden, "");
    pickle_raw(&file, "u");
    return file;
}

TEST(the_model_is_found_in_a_training_checkpoint_and_nothing_runs) {
    TorchFile file = training_checkpoint("ema", "model_state_dict");
    assert_golden(&file);
    assert_contains(checkpoint.assumptions[0], "\"model_state_dict\"");
    assert_false(path_exists(scratch_path("executed")));
    file = training_checkpoint("early", "late");
    assert_refused(open_bytes(torch_file_bytes(&file)), "\"early\" and \"late\"");
}

/* Opens a module's state, up to where the value of `key` goes. */
static void open_module(TorchFile *file, const char *key) {
    pickle_raw(file, "ctorch.nn\nModule\n)\x81}(");
    pickle_string(file, "_modules");
    if (strcmp(key, "_modules") == 0) return;
    pickle_raw(file, "}");
    pickle_string(file, key);
}

/* A whole model whose config has one setting, given as opcodes. Each tensor is a Parameter. */
static TorchFile whole_model(const char *key, Bytes setting) {
    TorchFile file = torch_file_new();
    open_module(&file, "_modules");
    pickle_raw(&file, "}(");
    for (const StoredTensor *t = golden.tensors; t < golden.tensors + golden.n_tensors; t++) {
        const char *dot = strrchr(t->name, '.');
        pickle_string(&file, test_format("%.*s", (int)(dot - t->name), t->name));
        open_module(&file, "_parameters");
        pickle_raw(&file, "}");
        pickle_string(&file, dot + 1);
        pickle_raw(&file, "ctorch._utils\n_rebuild_parameter\n");
        pickle_tensor(&file, t);
        pickle_raw(&file, "\x88}\x87Rsub");
    }
    pickle_raw(&file, "uq\x01");
    pickle_string(&file, "mod_dict");
    pickle_raw(&file, "h\x01");
    pickle_string(&file, "cfg");
    pickle_raw(&file, "ctransformer_lens\nHookedTransformerConfig\n)\x81}(");
    pickle_string(&file, "attention_dir");
    pickle_string(&file, "causal");
    pickle_string(&file, key);
    text_append(&file.pickle, setting.data, setting.size);
    pickle_raw(&file, "ubub");
    return file;
}

static bool open_model_with(const char *key, const char *opcodes) {
    TorchFile file = whole_model(key, bytes_of(opcodes));
    return open_bytes(torch_file_bytes(&file));
}

static const char *word(const char *string) {
    return test_format("\x8c%c%s", (int)strlen(string), string);
}

static bool open_model_with_number(const char *key, double number, bool as_numpy) {
    TorchFile value = {.pickle = text_new(&test_arena)};
    if (as_numpy) {
        pickle_raw(&value, "cnumpy._core.multiarray\nscalar\ncnumpy\ndtype\n\x8c\x02"
                           "f8\x85RC\x08");
        text_append(&value.pickle, &number, sizeof number);
        pickle_raw(&value, "\x86R");
    } else {
        pickle_float(&value, number);
    }
    TorchFile file = whole_model(key, (Bytes){value.pickle.data, value.pickle.size});
    return open_bytes(torch_file_bytes(&file));
}

TEST(a_whole_model_brings_its_config) {
    assert_ok(open_model_with("positional_embedding_type", word("shortformer")));
    assert_memory_equal(checkpoint.weights, expected.weights, expected.layout.n_params * 8);
    assert_int_equal(checkpoint.layout.spec.positions, POSITIONS_SHORTFORMER);
    assert_int_equal(checkpoint.n_assumptions, 0);
    assert_ok(open_model_with_number("attn_scale", sqrt(expected.layout.spec.d_head), true));
    assert_ok(open_model_with_number("eps", 1e-5F, false));
    assert_close(spec_norm_epsilon(&checkpoint.layout.spec), 1e-5, 0);
    assert_ok(open_model_with_number("eps", 1e-6, false));
    assert_close(spec_norm_epsilon(&checkpoint.layout.spec), 1e-6, 0);
    assert_ok(open_model_with("use_attn_scale", "\x89"));
    assert_close(spec_attention_scale(&checkpoint.layout.spec), 1, 0);
    assert_ok(open_model_with_number("attn_scale", 7, true));
    assert_close(spec_attention_scale(&checkpoint.layout.spec), 7, 0);
}

TEST(a_compiled_model_opens) {
    const char *positions = word("shortformer");
    TorchFile file = whole_model("positional_embedding_type", bytes_of(positions));
    pickle_raw(&file, "q\x02"
                      "0ctorch._dynamo.eval_frame\nOptimizedModule\nh\x02N\x86R");
    assert_golden(&file);
    assert_int_equal(checkpoint.layout.spec.positions, POSITIONS_SHORTFORMER);
}

TEST(settings_that_we_cannot_honour_are_refused_by_name) {
    assert_refused(open_model_with("attention_dir", word("backwards")), "\"backwards\"");
    assert_refused(open_model_with("positional_embedding_type", word("alibi")), "\"alibi\"");
    assert_refused(open_model_with("use_local_attn", "\x88"), "use_local_attn = true");
    assert_refused(open_model_with("final_rms", "\x88"), "final_rms");
    assert_refused(open_model_with("normalization_type", "N"), "would be ignored");
    assert_refused(open_model_with("n_heads", "K\x63"), "99 according to the file's \"cfg\"");
    assert_refused(open_model_with_number("attn_scores_soft_cap", 30, false), "soft cap");
}

static bool open_with_loose_mask(size_t rows, bool as_attribute) {
    static const float WINDOW[] = {1, 0, 0, 1, 1, 0, 0, 1, 1};
    TorchFile file = torch_file_new();
    if (as_attribute)
        open_module(&file, "_parameters");
    else
        pickle_raw(&file, test_format("}(%s", word("model")));
    pickle_state_dict(&file, &golden, "");
    pickle_string(&file, "attn_mask");
    pickle_tensor(&file, &(StoredTensor){"", DTYPE_F32, 2, {rows, 3}, WINDOW});
    pickle_raw(&file, as_attribute ? "ub" : "u");
    return open_bytes(torch_file_bytes(&file));
}

TEST(a_mask_outside_the_state_dict_is_honoured_or_named) {
    for (int as_attribute = 0; as_attribute < 2; as_attribute++) {
        assert_ok(open_with_loose_mask(3, as_attribute));
        assert_string_equal(spec_mask(&checkpoint.layout.spec, 1), "s <= d and d - s < 2");
        assert_ok(open_with_loose_mask(2, as_attribute));
        assert_contains(checkpoint.assumptions[0], "attn_mask is not read");
    }
}

static bool anything(const char *name) {
    return name != NULL;
}

static StoredTensor view;

/* A [rows, 2] view, as the one tensor of a file. */
static bool open_view(const char *storage_class, Bytes storage, int64_t offset, size_t rows,
                      size_t row_stride, size_t column_stride, bool big_endian) {
    TorchFile file = torch_file_new();
    file.big_endian = big_endian;
    pickle_raw(&file, "}");
    pickle_string(&file, "w");
    pickle_view(&file, storage_class, storage, offset, 2, (size_t[]){rows, 2},
                (size_t[]){row_stride, column_stride});
    pickle_raw(&file, "s");
    TorchModel model;
    TorchQuery query = {.marks_model = anything};
    if (!torch_parse(&test_arena, torch_file_bytes(&file), &query, &model, &test_error))
        return false;
    view = model.file.tensors[0];
    return true;
}

static void assert_view(double a, double b, double c, double d) {
    const double values[] = {a, b, c, d};
    for (size_t i = 0; i < 4; i++) assert_close(stored_at(&view, i), values[i], 0);
}

TEST(views_follow_their_offsets_strides_and_dtypes) {
    static const double numbers[] = {0, 1, 2, 3, 4, 5, 6};
    const Bytes doubles = {(const char *)numbers, sizeof numbers}, pair = {"\x00\x3c\x00\xc0", 4};
    assert_ok(open_view("DoubleStorage", doubles, 2, 2, 1, 3, false));
    assert_view(2, 5, 3, 6);
    assert_ok(open_view("HalfStorage", pair, 0, 2, 0, 1, false));
    assert_view(1, -2, 1, -2);
    assert_ok(open_view("BFloat16Storage", (Bytes){"\x3f\x80\xc0\x00", 4}, 0, 2, 1, 0, true));
    assert_view(1, 1, -2, -2);
    assert_refused(open_view("DoubleStorage", doubles, 3, 2, 1, 3, false), "outside its storage");
    assert_refused(open_view("DoubleStorage", doubles, 0, 5, 1ULL << 62, 1, false), "outside");
    assert_refused(open_view("DoubleStorage", doubles, -1, 2, 1, 1, false), "malformed");
    assert_refused(open_view("DoubleStorage", doubles, 0, 1ULL << 40, 0, 0, false), "far larger");
    assert_refused(open_view("ComplexFloatStorage", doubles, 0, 1, 1, 1, false), "ComplexFloat");
}

TEST(damaged_archives_are_refused) {
    assert_int_equal(zip_crc((Bytes){"123456789", 9}), 0xcbf43926);
    TorchFile file = torch_file_new();
    pickle_state_dict(&file, &golden, "");
    Bytes whole = torch_file_bytes(&file);
    for (size_t size = 10; size < whole.size; size += 97)
        assert_refused(open_bytes((Bytes){whole.data, size}), "truncated");
    char *flipped = arena_copy(&test_arena, whole.data, whole.size);
    flipped[100] ^= 1;
    assert_refused(open_bytes((Bytes){flipped, whole.size}), "checksum");
    file.compressed = true;
    assert_refused(open_bytes(torch_file_bytes(&file)), "compressed");
}

static bool open_pickle(const char *opcodes) {
    TorchFile file = torch_file_new();
    pickle_raw(&file, opcodes);
    return open_bytes(torch_file_bytes(&file));
}

TEST(malformed_and_endless_pickles_are_refused) {
    static const char *const broken[] = {"",     "(",   "t",      "R",  "h\x05",
                                         "}(Nu", "NNa", "(N\x86", "cos"};
    for (size_t i = 0; i < COUNT_OF(broken); i++) assert_refused(open_pickle(broken[i]), "damaged");
    assert_refused(open_pickle("I1\n"), "opcode 0x49");
    assert_refused(open_pickle("]q\x01h\x01"
                               "a"),
                   "holds no model"); /* a list that holds itself */
    assert_refused(open_pickle(test_format("}%s\x88s", word("attn_only"))), "holds no model");
    /* A module that is both of its own children. */
    assert_refused(open_pickle(test_format("ca\nb\n)\x81q\x01}%s}(%sh\x01%sh\x01usb",
                                           word("_modules"), word("x"), word("y"))),
                   "too deeply");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(state_dicts_open_with_any_wrapper),
        cmocka_unit_test(the_model_is_found_in_a_training_checkpoint_and_nothing_runs),
        cmocka_unit_test(a_whole_model_brings_its_config),
        cmocka_unit_test(a_compiled_model_opens),
        cmocka_unit_test(settings_that_we_cannot_honour_are_refused_by_name),
        cmocka_unit_test(a_mask_outside_the_state_dict_is_honoured_or_named),
        cmocka_unit_test(views_follow_their_offsets_strides_and_dtypes),
        cmocka_unit_test(damaged_archives_are_refused),
        cmocka_unit_test(malformed_and_endless_pickles_are_refused),
    };
    return cmocka_run_group_tests(tests, load_golden, NULL);
}
