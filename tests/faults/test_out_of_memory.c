/* Fails the Nth allocation of each reader and writer, for every N. This program has its own copy of
 * the arena, in which every request is one call to a calloc that can be made to fail. */
#include <string.h>

#include "common/data/dataset.h"
#include "common/format/safetensors.h"
#include "common/format/toml.h"
#include "common/model/bridge.h"
#include "common/model/checkpoint.h"
#include "common/model/lens_config.h"
#include "common/run/numbered.h"
#include "tests/support/torch_file.h"

static long n_calls, failing_call = -1, n_live;

static void *counted_calloc(size_t count, size_t size) {
    if (n_calls++ == failing_call) return NULL;
    n_live++;
    return calloc(count, size);
}

static void counted_free(void *block) {
    n_live--;
    free(block);
}

#undef ARENA_UNSHARED
#define ARENA_UNSHARED
#define calloc counted_calloc
#define free counted_free
#include "common/base/arena.c" // NOLINT(bugprone-suspicious-include)

typedef bool Job(Arena *arena, const char *path);

static const char *copy_path;

static void fail_each_allocation(Job *job, const char *path) {
    for (long n = 0;; n++) {
        Arena arena = {0};
        long live_before = n_live;
        n_calls = 0;
        failing_call = n;
        bool ok = job(&arena, path);
        failing_call = -1;
        arena_free(&arena);
        assert_int_equal(n_live, live_before);
        if (n_calls <= n) {
            assert_ok(ok && n > 0);
            return;
        }
        require(!ok && test_error.status == STATUS_FAILED && strstr(test_error.message, "memory"),
                "%s, allocation %ld: %s", path, n, ok ? "went unnoticed" : test_error.message);
    }
}

static bool read_config(Arena *arena, const char *path) {
    return toml_read(arena, path, &test_error) != NULL;
}

static bool copy_data(Arena *arena, const char *path) {
    const DatasetOptions options = {.n_ctx = 8, .learn_names = true};
    Dataset data;
    return dataset_read(arena, path, &options, &data, &test_error) &&
           dataset_write(copy_path, &data, &test_error);
}

static bool copy_weights(Arena *arena, const char *path) {
    static const float zeros[256];
    const char *setting = "model.normalization='rms'";
    Checkpoint read;
    return checkpoint_read_mapped(arena, path, (StringList){&setting, 1}, NULL, &read,
                                  &test_error) &&
           checkpoint_write(copy_path, &read.layout, zeros, &read.labels, &test_error);
}

TEST(configs) {
    Text text = text_new(&test_arena);
    text_puts(&text, "a.b = [1.5, 'c', {d = 07:32}]\n[[e]]\n[f.g]\n");
    for (int i = 0; i < 20; i++) text_printf(&text, "k%d = %d\n", i, i);
    fail_each_allocation(read_config, scratch_file("config", text_string(&text)));
}

TEST(data_files) {
    static const char *const copies[] = {"a.jsonl", "a.safetensors", "a.npy", "a.txt"};
    const char *path = scratch_file("names", "b \"a c\" b\nd b\n");
    for (size_t i = 0; i < COUNT_OF(copies); i++, path = copy_path) {
        copy_path = scratch_path(copies[i]);
        fail_each_allocation(copy_data, path);
    }
    fail_each_allocation(copy_data,
                         scratch_file("b", "{\"tokens\": [\"a\"], \"targets\": [\"b\"]}"));
}

TEST(weights_files) {
    static const char *const names[] = {"a", "b"};
    static const float zeros[256];
    const ModelSpec spec = {1, 2, 2, 2, 2, 2, 2, NORM_RMS, POSITIONS_ROTARY, false, .biases = true};
    const char *path = scratch_path("weights");
    copy_path = scratch_path("copy");
    Layout layout;
    assert_ok(layout_create(&test_arena, &spec, &layout, &test_error));
    assert_ok(checkpoint_write(path, &layout, zeros, &(CheckpointLabels){1, "t", names, names},
                               &test_error));
    fail_each_allocation(copy_weights, path);

    StoredTensor *tensors = layout_stored(&test_arena, &layout, DTYPE_F32, zeros);
    Text config = text_new(&test_arena);
    lens_config_write(&config, &layout, true);
    TensorFile file = {tensors, layout.n_tensors, &(MetadataEntry){"config", config.data}, 1};
    TorchFile torch = torch_file_new();
    pickle_raw(&torch, "}(\x8c\x01m");
    pickle_state_dict(&torch, &file, "module.");
    pickle_raw(&torch, "\x8c\x01s}\x8c\11attn_only\x88su");
    Bytes archive = torch_file_bytes(&torch);
    assert_ok(file_publish(path, archive.data, archive.size, &test_error));
    fail_each_allocation(copy_weights, path);

    for (size_t i = 0; i < layout.n_tensors; i++)
        assert_ok(bridge_from_ours(&test_arena, &tensors[i], &test_error));
    assert_ok(safetensors_write(path, &file, &test_error));
    fail_each_allocation(copy_weights, path);
}

static bool list_and_read(Arena *arena, const char *folder) {
    const char *map = strstr(folder, "mapped") ? copy_path : NULL,
               *setting = "model.normalization='none'";
    Numbered list;
    Checkpoint read;
    return numbered_list(arena, folder, &list, &test_error) &&
           checkpoint_read_mapped(arena, list.items->path, (StringList){&setting, 1}, map, &read,
                                  &test_error);
}

TEST(someone_elses_module) {
    static const float values[12] = {1, 0, 0, 1};
    static const StoredTensor tensors[] = {{"tok.weight", DTYPE_F32, 2, {3, 2}, values},
                                           {"attn.qkv.weight", DTYPE_F32, 2, {6, 2}, values},
                                           {"attn.proj.weight", DTYPE_F32, 2, {2, 2}, values},
                                           {"attn.mask", DTYPE_F32, 2, {2, 2}, values},
                                           {"head.weight", DTYPE_F32, 2, {3, 2}, values}};
    copy_path = scratch_file(
        "map.toml", "[tensors]\nembed.W_E = 'tok.weight'\nunembed.W_U = 'head.weight.T'\n"
                    "blocks.0.attn = {W_Q = 'attn.qkv.weight[:2].T', W_K = 'identity', "
                    "W_V = ['identity[:, :1]', 'identity[:, 1:]'], W_O = 'attn.proj.weight'}");
    for (const char *name = "plain"; name; name = *name == 'p' ? "mapped" : NULL) {
        const char *folder = scratch_path(name);
        assert_ok(folder_create(folder, &test_error));
        for (int step = 0; step < 2; step++)
            assert_ok(safetensors_write(test_format("%s/%d.safetensors", folder, step),
                                        &(TensorFile){tensors, COUNT_OF(tensors), NULL, 0},
                                        &test_error));
        scratch_file(test_format("%s/config.json", name), "{\"n_head\": 2}");
        scratch_file(test_format("%s/tokenizer.json", name),
                     "{\"model\": {\"vocab\": {\"a\": 0}}}");
        fail_each_allocation(list_and_read, folder);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(configs),
        cmocka_unit_test(data_files),
        cmocka_unit_test(weights_files),
        cmocka_unit_test(someone_elses_module),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
