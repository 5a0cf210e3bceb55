/* Our own weights files, and safetensors files from elsewhere. */
#include <math.h>
#include <string.h>

#include "common/base/random.h"
#include "common/format/safetensors.h"
#include "common/model/checkpoint.h"
#include "tests/support/support.h"

static Checkpoint checkpoint;

static bool open_with(const char *path, const char *setting) {
    return checkpoint_read_mapped(&test_arena, path, (StringList){&setting, setting != NULL}, NULL,
                                  &checkpoint, &test_error);
}

static const char *assumptions(void) {
    Text text = text_new(&test_arena);
    for (size_t i = 0; i < checkpoint.n_assumptions; i++)
        text_printf(&text, "%s\n", checkpoint.assumptions[i]);
    return text_string(&text);
}

static const double *weights_of(const char *name) {
    const TensorInfo *info = layout_named(&checkpoint.layout, name);
    require(info, "no %s", name);
    return checkpoint.weights + info->offset;
}

static const char *const NAMES[] = {"a", "\"b\"\n", "<\xc3\xa9>"};
static const CheckpointLabels LABELS = {7, "name = \"x\"\n", NAMES, NAMES + 1};

static float *write_random(const char *path, const ModelSpec *spec, Layout *layout) {
    assert_ok(layout_create(&test_arena, spec, layout, &test_error));
    Random random = random_stream(layout->n_params, RANDOM_TEST, 0, 0);
    float *weights = arena_new(&test_arena, float, layout->n_params);
    for (size_t i = 0; i < layout->n_params; i++) weights[i] = (float)random_normal(&random);
    assert_ok(checkpoint_write(path, layout, weights, &LABELS, &test_error));
    return weights;
}

static const ModelSpec SMALL = {1, 1, 2, 2, 2, 3, 2, NORM_NONE, POSITIONS_LEARNED, .biases = false};

TEST(every_kind_of_model_reads_back) {
    const char *path = scratch_path("model");
    for (int i = 0; i < 20; i++) {
        ModelSpec spec = {i % 3,
                          3,
                          5,
                          4,
                          6,
                          3,
                          2,
                          (Normalization)(i % 4),
                          (Positions)(i % 5),
                          i % 7 < 3,
                          .biases = i < 11};
        Layout layout;
        const float *weights = write_random(path, &spec, &layout);
        assert_ok(open_with(path, NULL));
        const ModelSpec *read = &checkpoint.layout.spec;
        assert_memory_equal(read, &spec, offsetof(ModelSpec, biases) + sizeof(bool));
        for (size_t k = 0; k < layout.n_params; k++)
            assert_close(checkpoint.weights[k], weights[k], 0);
        assert_true(!checkpoint.foreign && checkpoint.labels.step == 7);
        assert_string_equal(assumptions(), "");
        assert_string_equal(checkpoint.labels.task, LABELS.task);
        assert_string_equal(checkpoint.labels.token_names[1], NAMES[1]);
        assert_string_equal(checkpoint.labels.output_names[1], NAMES[2]);
    }
}

TEST(every_flipped_bit_and_every_truncation_is_refused) {
    Layout layout;
    write_random(scratch_path("model"), &SMALL, &layout);
    Bytes whole = read_whole(scratch_path("model"));
    char *copy = arena_copy(&test_arena, whole.data, whole.size);
    for (size_t bit = 0; bit < 8 * whole.size; bit++) {
        Arena arena = {0};
        char *byte = copy + bit / 8, before = *byte;
        *byte = (char)(before ^ 1 << bit % 8);
        bool opens =
            checkpoint_parse(&arena, "f", (Bytes){copy, whole.size}, &checkpoint, &test_error);
        require(!opens, "byte %zu, bit %zu", bit / 8, bit % 8);
        *byte = before;
        if (bit % 8 == 0)
            assert_refused(
                checkpoint_parse(&arena, "f", (Bytes){copy, bit / 8}, &checkpoint, &test_error),
                bit ? "truncated" : "empty");
        arena_free(&arena);
    }
}

TEST(a_newer_format_is_refused_by_name) {
    const char *path = scratch_path("newer");
    const MetadataEntry version = {"headlight_format", "3"};
    assert_ok(
        safetensors_write(path, &(TensorFile){.metadata = &version, .n_metadata = 1}, &test_error));
    assert_refused(open_with(path, NULL), "format version 3 is newer");
}

static const char *format_of(ModelSpec spec) {
    const char *path = scratch_path("model");
    TensorFile file;
    write_random(path, &spec, &(Layout){0});
    assert_ok(checkpoint_read_as(&test_arena, path, &spec, &checkpoint, &test_error));
    assert_ok(open_with(path, NULL) && safetensors_read(&test_arena, path, &file, &test_error));
    return tensor_file_metadata(&file, "headlight_format");
}

TEST(only_a_model_that_needs_a_new_option_is_format_2) {
    ModelSpec spec = SMALL;
    spec.d_head = 4;
    spec.attention_scale = 2;
    spec.norm_epsilon = 1e-3; /* there is no norm, */
    spec.rotary_base = 50;    /* and nothing turns */
    assert_string_equal(format_of(spec), "1");
    assert_refused(open_with(scratch_path("model"), "model.attention_scale=1"),
                   "is 1 according to --set, but 2 according to the file");
    ModelSpec scaled = spec, normed = spec, turning = spec;
    scaled.attention_scale = 0.1;
    assert_string_equal(format_of(scaled), "2");
    assert_close(spec_attention_scale(&checkpoint.layout.spec), 0.1, 0);
    normed.normalization = NORM_RMS;
    assert_string_equal(format_of(normed), "2");
    assert_close(spec_norm_epsilon(&checkpoint.layout.spec), 1e-3, 0);
    turning.positions = POSITIONS_ROTARY;
    assert_string_equal(format_of(turning), "2");
    assert_close(spec_rotary_base(&checkpoint.layout.spec), 50, 0);
}

TEST(weights_that_are_not_finite_are_never_written) {
    Layout layout;
    float *weights = write_random(scratch_path("model"), &SMALL, &layout);
    weights[layout.n_params - 1] = NAN;
    assert_false(checkpoint_write(scratch_path("nan"), &layout, weights, &LABELS, &test_error));
    assert_contains(test_error.message, "unembed.W_U");
    assert_false(path_exists(scratch_path("nan")));
}

TEST(settings_may_not_contradict_the_file) {
    const char *path = scratch_path("model");
    Layout layout;
    ModelSpec spec = SMALL;
    write_random(path, &spec, &layout);
    assert_ok(open_with(path, "model.positions = 'Learned'"));
    assert_refused(open_with(path, "model.positions=shortformer"), "learned according to the file");
    assert_refused(open_with(path, "model.n_ctx=9"), "model.n_ctx is 9");
    assert_refused(open_with(path, "model.normalisation=none"), "did you mean normalization?");
    assert_refused(open_with(path, "model.normalization=layer_norm"), "did you mean layernorm?");
    assert_refused(open_with(path, "train.lr=1"), "model.KEY=VALUE");
    assert_ok(checkpoint_read_as(&test_arena, path, &spec, &checkpoint, &test_error));
    spec.positions = POSITIONS_ROTARY;
    assert_refused(checkpoint_read_as(&test_arena, path, &spec, &checkpoint, &test_error),
                   "model.positions is rotary according to the config");
    write_random(path, &spec, &layout);
    assert_ok(open_with(path, "model.n_ctx=9"));
    assert_int_equal(checkpoint.layout.spec.n_ctx, 9);
}

#define GOLDEN(name) "tests/golden/" name "/weights.safetensors"

TEST(sizes_come_from_the_tensors_and_guesses_are_listed) {
    assert_ok(open_with(GOLDEN("one-layer-classifier"), NULL));
    const ModelSpec expected = {
        1, 2, 12, 5, 6, 9, 3, NORM_LAYERNORM, POSITIONS_LEARNED, .biases = true};
    assert_memory_equal(&checkpoint.layout.spec, &expected, offsetof(ModelSpec, biases) + 1);
    assert_true(checkpoint.foreign && checkpoint.labels.step == -1);
    assert_contains(assumptions(), "not shortformer");
    assert_ok(open_with(GOLDEN("one-layer-classifier"), "model.positions=shortformer"));
    assert_null(strstr(assumptions(), "shortformer"));
    assert_refused(open_with(GOLDEN("one-layer-plain"), NULL), "--set model.normalization=");
    assert_ok(open_with(GOLDEN("one-layer-plain"), "model.normalization=layernorm_pre"));
    assert_refused(open_with(GOLDEN("one-layer-classifier"), "model.normalization=none"),
                   "would be ignored");
}

/* A golden file without the tensors whose names hold `dropped`, and with one more if it is named.
 */
static const char *edited(const char *golden, const char *dropped, StoredTensor added) {
    TensorFile file;
    assert_ok(safetensors_read(&test_arena, golden, &file, &test_error));
    StoredTensor *kept = arena_new(&test_arena, StoredTensor, file.n_tensors + 1);
    size_t count = 0;
    for (size_t i = 0; i < file.n_tensors; i++)
        if (!dropped || !strstr(file.tensors[i].name, dropped)) kept[count++] = file.tensors[i];
    if (added.name) kept[count++] = added;
    const char *path = scratch_path("edited");
    assert_ok(
        safetensors_write(path, &(TensorFile){.tensors = kept, .n_tensors = count}, &test_error));
    return path;
}

static bool open_edited(const char *dropped, const char *name, Dtype dtype, size_t size, float x) {
    const float values[4] = {x, 0, x, 0};
    StoredTensor added = {name, dtype, 1, {size}, values};
    return open_with(edited(GOLDEN("one-layer-classifier"), dropped, added), NULL);
}

TEST(what_would_mislead_is_refused_by_name) {
    assert_refused(open_edited("W_O", NULL, 0, 0, 0), "blocks.0.attn.W_O [2, 5, 12] is missing");
    assert_refused(open_edited("ln_final.b", NULL, 0, 0, 0), "ln_final.b [12] is missing");
    assert_refused(open_edited("W_E", NULL, 0, 0, 0), "embed.W_E");
    assert_refused(open_edited("b_U", "unembed.b_U", DTYPE_F32, 3, NAN), "unembed.b_U holds NaN");
    assert_refused(open_edited("b_U", "unembed.b_U", DTYPE_F32, 4, 0), "shape [4]");
    assert_refused(open_edited("b_U", "unembed.b_U", DTYPE_I32, 3, 0), "floating point");
    assert_refused(open_edited(NULL, "blocks.0.mlp.b_in", DTYPE_F32, 3, 0),
                   "MLP (blocks.0.mlp.b_in)");
    assert_refused(open_edited(NULL, "blocks.0.attn.gate", DTYPE_F32, 3, 0),
                   "gate would be ignored");
    assert_refused(open_edited(NULL, "blocks.99999.attn.b_O", DTYPE_F32, 3, 0), "n_layers");
}

TEST(missing_biases_are_zero_and_buffers_are_passed_over) {
    assert_ok(open_edited("b_U", "blocks.0.attn.IGNORE", DTYPE_F32, 1, -INFINITY));
    assert_close(weights_of("unembed.b_U")[2], 0, 0);
    assert_contains(assumptions(), "unembed.b_U");
    assert_ok(open_edited(".b_", NULL, 0, 0, 0));
    assert_false(checkpoint.layout.spec.biases);
    assert_ok(open_with(GOLDEN("one-layer-plain"), "model.normalization=rms"));
    assert_close(weights_of("ln_final.w")[1], 1, 0);
}

static bool open_with_sines(size_t d_head, double base, bool adjacent) {
    double sines[2 * 16] = {0};
    for (size_t i = 0; i < d_head; i++) {
        size_t pair = adjacent ? i / 2 : i % (d_head / 2);
        sines[d_head + i] = sin(pow(base, -2.0 * (double)pair / (double)d_head));
    }
    StoredTensor buffer = {"blocks.0.attn.rotary_sin", DTYPE_F64, 2, {2, d_head}, sines};
    return open_with(edited(GOLDEN("two-layer-rotary"), NULL, buffer), "model.normalization=rms");
}

TEST(the_buffer_of_sines_tells_the_rotation) {
    assert_ok(open_with(GOLDEN("two-layer-rotary"), "model.normalization=rms"));
    assert_contains(assumptions(), "a rotary model needs --set");
    size_t d_head = (size_t)checkpoint.layout.spec.d_head;
    const double *as_saved = weights_of("blocks.1.attn.W_K");
    assert_ok(open_with_sines(d_head, 10000, false));
    assert_close(weights_of("blocks.1.attn.W_K")[1], as_saved[1], 0);
    assert_ok(open_with_sines(d_head, 10000, true));
    assert_close(weights_of("blocks.1.attn.W_K")[d_head / 2], as_saved[1], 0);
    assert_close(weights_of("blocks.1.attn.W_K")[1], as_saved[2], 0);
    assert_ok(open_with_sines(d_head, 500, false));
    assert_close(spec_rotary_base(&checkpoint.layout.spec), 500, 0);
    assert_refused(open_with_sines(2, 10000, false), "rotary_dim");
}

TEST(other_files_are_named_for_what_they_are) {
    static const char *const cases[][2] = {
        {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
        {"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a", "legacy format"},
        {"\x80\x04\x95 a pickle", "plain pickle"},
        {"<!DOCTYPE html>", "web page"},
        {"[model]\nn_layers = 2\n", "not a weights file"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(open_with(scratch_file("other", cases[i][0]), NULL), cases[i][1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_model_reads_back),
        cmocka_unit_test(every_flipped_bit_and_every_truncation_is_refused),
        cmocka_unit_test(a_newer_format_is_refused_by_name),
        cmocka_unit_test(only_a_model_that_needs_a_new_option_is_format_2),
        cmocka_unit_test(weights_that_are_not_finite_are_never_written),
        cmocka_unit_test(settings_may_not_contradict_the_file),
        cmocka_unit_test(sizes_come_from_the_tensors_and_guesses_are_listed),
        cmocka_unit_test(what_would_mislead_is_refused_by_name),
        cmocka_unit_test(missing_biases_are_zero_and_buffers_are_passed_over),
        cmocka_unit_test(the_buffer_of_sines_tells_the_rotation),
        cmocka_unit_test(other_files_are_named_for_what_they_are),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
