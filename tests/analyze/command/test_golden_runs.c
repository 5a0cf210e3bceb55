/* headlight-analyze against PyTorch's logits, activations and paths (tests/golden/README.md). */
#include <math.h>
#include <string.h>

#include "common/format/safetensors.h"
#include "tests/support/analysis.h"

static const struct {
    const char *name, *settings;
    size_t n_paths;
} CASES[] = {
    {"one-layer-plain", "--set model.normalization=none --set model.positions=none", 5},
    {"one-layer-classifier", "", 4},
    {"two-layer-layernorm", "", 17},
    {"two-layer-shortformer", "--set model.positions=shortformer", 10},
    {"two-layer-rotary", "--set model.positions=rotary --set model.normalization=rms", 10},
};

static TensorFile read_tensors(const char *path) {
    TensorFile file;
    assert_ok(safetensors_read(&test_arena, path, &file, &test_error));
    return file;
}

static const char *arguments(size_t c, const char *command) {
    return test_format(
        "%s tests/golden/%s/weights.safetensors --data tests/golden/%s/data.safetensors %s",
        command, CASES[c].name, CASES[c].name, CASES[c].settings);
}

/* Compares the expected tensors whose names hold `part`, and returns how many there were. */
static size_t compare(size_t c, const char *command, const char *part) {
    const char *path = scratch_path("saved.safetensors");
    run_ok(ANALYZE " %s --save %s", arguments(c, command), path);
    TensorFile saved = read_tensors(path);
    TensorFile golden =
        read_tensors(test_format("tests/golden/%s/expected.safetensors", CASES[c].name));
    size_t count = 0;
    for (const StoredTensor *want = golden.tensors; want < golden.tensors + golden.n_tensors;
         want++) {
        if (!strstr(want->name, part)) continue;
        const StoredTensor *got = tensor_file_find(&saved, want->name);
        require(got, "%s did not save %s", command, want->name);
        assert_string_equal(phrase_shape(got->rank, got->shape).text,
                            phrase_shape(want->rank, want->shape).text);
        for (size_t i = 0; i < stored_count(want); i++)
            require(fabs(stored_at(got, i) - stored_at(want, i)) <= 1e-9,
                    "%s: %s[%zu] is %.12g, not %.12g", CASES[c].name, want->name, i,
                    stored_at(got, i), stored_at(want, i));
        count++;
    }
    return count;
}

TEST(eval_saves_the_golden_logits_and_activations) {
    for (size_t c = 0; c < COUNT_OF(CASES); c++) {
        assert_int_equal(compare(c, "eval", "logits"), 1);
        assert_int_equal(compare(c, "eval", "hook_"), c < 2 ? 4 : 7);
    }
}

TEST(eval_gives_the_golden_loss) {
    for (size_t c = 0; c < COUNT_OF(CASES); c++) {
        TensorFile golden =
            read_tensors(test_format("tests/golden/%s/expected.safetensors", CASES[c].name));
        /* This one came from TransformerLens, which passes through float32. */
        assert_close(json_field(analyze_json(arguments(c, "eval")), "loss"),
                     stored_at(tensor_file_find(&golden, "adamw.losses"), 0), 1e-6);
    }
}

TEST(attention_saves_the_golden_patterns) {
    for (size_t c = 0; c < COUNT_OF(CASES); c++)
        assert_int_equal(compare(c, "attention", "hook_pattern"), c < 2 ? 1 : 2);
}

TEST(paths_saves_the_golden_terms) {
    for (size_t c = 0; c < COUNT_OF(CASES); c++) {
        assert_int_equal(compare(c, "paths", "path."), CASES[c].n_paths);
        assert_int_equal(compare(c, "paths", "logits"), 1);
        assert_close(json_field(analyze_json(arguments(c, "paths")), "reconstruction_error"), 0,
                     1e-10);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(eval_saves_the_golden_logits_and_activations),
        cmocka_unit_test(eval_gives_the_golden_loss),
        cmocka_unit_test(attention_saves_the_golden_patterns),
        cmocka_unit_test(paths_saves_the_golden_terms),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
