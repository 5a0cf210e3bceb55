/* What `export` writes must give the golden logits when it is opened again, with no settings.
 * `make interop` checks the same files in TransformerLens itself. */
#include "common/format/safetensors.h"
#include "common/model/checkpoint.h"
#include "tests/support/support.h"

static TensorFile read_tensors(const char *path) {
    TensorFile file;
    assert_ok(safetensors_read(&test_arena, path, &file, &test_error));
    return file;
}

static const StoredTensor *tensor_in(const char *path, const char *name) {
    TensorFile file = read_tensors(path);
    const StoredTensor *tensor = tensor_file_find(&file, name);
    require(tensor, "%s has no %s", path, name);
    return tensor;
}

static const char *export_golden(const char *golden, const char *flags) {
    const char *path = scratch_path("export.safetensors");
    run_ok(ANALYZE " export tests/golden/%s/weights.safetensors -o %s %s", golden, path, flags);
    return path;
}

TEST(exports_keep_the_logits) {
    static const char *const cases[][2] = {
        {"one-layer-plain", "--set model.normalization=none"},
        {"one-layer-classifier", ""},
        {"two-layer-rotary", "--set model.positions=rotary"},
        {"two-layer-shortformer", "--set model.positions=shortformer"},
    };
    const char *saved = scratch_path("saved.safetensors");
    for (size_t i = 0; i < 4 * COUNT_OF(cases); i++) {
        const char *golden = cases[i / 4][0], *folder = test_format("tests/golden/%s", golden);
        const char *path =
            export_golden(golden, test_format("%s --target %d %s", cases[i / 4][1], i % 2 ? 4 : 3,
                                              i & 2 ? "--fold --float64" : ""));
        run_ok(ANALYZE " eval %s --data %s/data.safetensors --save %s", path, folder, saved);
        const StoredTensor *actual = tensor_in(saved, "logits");
        const StoredTensor *expected =
            tensor_in(test_format("%s/expected.safetensors", folder), "logits");
        assert_int_equal(stored_count(actual), stored_count(expected));
        for (size_t k = 0; k < stored_count(expected); k++)
            assert_close(stored_at(actual, k), stored_at(expected, k), 1e-10);
    }
}

TEST(version_4_has_linear_layers) {
    enum { D = 12, E = 5, HEAD = 1, ROW = 7, COLUMN = 3 };
    const char *ours = "tests/golden/one-layer-classifier/weights.safetensors";
    const char *theirs = export_golden("one-layer-classifier", "--target 4");
    assert_close(
        stored_at(tensor_in(theirs, "blocks.0.attn.q.weight"), (HEAD * E + COLUMN) * D + ROW),
        stored_at(tensor_in(ours, "blocks.0.attn.W_Q"), (HEAD * D + ROW) * E + COLUMN), 0);
    assert_close(
        stored_at(tensor_in(theirs, "blocks.0.attn.o.weight"), ROW * 2 * E + HEAD * E + COLUMN),
        stored_at(tensor_in(ours, "blocks.0.attn.W_O"), (HEAD * E + COLUMN) * D + ROW), 0);

    TensorFile bare = read_tensors(theirs);
    bare.n_metadata = 0;
    assert_ok(safetensors_write(scratch_path("bare"), &bare, &test_error));
    assert_contains(run_command(ANALYZE " info %s", scratch_path("bare")).err, "model.n_heads=N");
    run_ok(ANALYZE " info %s --set model.n_heads=2", scratch_path("bare"));
}

TEST(folding_leaves_no_layernorm_tensors) {
    TensorFile file = read_tensors(export_golden("two-layer-layernorm", "--fold"));
    assert_null(tensor_file_find(&file, "ln_final.w"));
    assert_non_null(tensor_file_find(&file, "blocks.1.attn.mask"));
    assert_contains(tensor_file_metadata(&file, "config"), "\"normalization_type\":\"LNPre\"");
}

static Outcome export_model(Positions positions, bool smeared_keys, const char *out) {
    const ModelSpec spec = {
        1, 1, 2, 2, 2, 2, 2, NORM_NONE, positions, smeared_keys, .biases = false};
    const char *path = scratch_path("model.safetensors");
    Layout layout;
    assert_ok(layout_create(&test_arena, &spec, &layout, &test_error));
    assert_ok(checkpoint_write(path, &layout, arena_new(&test_arena, float, layout.n_params),
                               &(CheckpointLabels){0}, &test_error));
    return run_command(ANALYZE " export %s -o %s", path, scratch_path(out));
}

TEST(what_the_target_lacks_is_filled_in_or_refused) {
    assert_contains(export_model(POSITIONS_RELATIVE, false, "out").err, "relative positions");
    assert_contains(export_model(POSITIONS_LEARNED, true, "out").err, "smeared keys");
    assert_false(path_exists(scratch_path("out")));
    assert_int_equal(export_model(POSITIONS_NONE, false, "out").status, 0);
    assert_close(stored_at(tensor_in(scratch_path("out"), "pos_embed.W_pos"), 3), 0, 0);
    assert_close(stored_at(tensor_in(scratch_path("out"), "unembed.b_U"), 1), 0, 0);
    Outcome onto_itself = export_model(POSITIONS_NONE, false, "model.safetensors");
    assert_int_equal(onto_itself.status, 2);
    assert_contains(onto_itself.err, "not from an earlier export");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exports_keep_the_logits),
        cmocka_unit_test(version_4_has_linear_layers),
        cmocka_unit_test(folding_leaves_no_layernorm_tensors),
        cmocka_unit_test(what_the_target_lacks_is_filled_in_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
