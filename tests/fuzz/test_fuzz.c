/* The fuzzers' starting inputs must be accepted, and no prefix of one may break a promise. Given a
 * folder, this also writes them there. */
#include <string.h>

#include "common/format/npy.h"
#include "common/format/safetensors.h"
#include "common/model/bridge.h"
#include "common/model/checkpoint.h"
#include "common/model/lens_config.h"
#include "tests/support/fuzz_targets.h"
#include "tests/support/torch_file.h"

static const char *seed_folder;

/* Every prefix is run too, each in memory of its own so that a sanitizer sees where it ends. */
static void seed(const char *target, Bytes input) {
    static int count;
    require(fuzz_run(target, input), "%s seed %d was refused", target, count);
    for (size_t size = 0; size < input.size; size++) {
        Arena arena = {0};
        fuzz_run(target, (Bytes){arena_copy(&arena, input.data, size), size});
        arena_free(&arena);
    }
    if (!seed_folder) return;
    const char *folder = path_join(&test_arena, seed_folder, target);
    assert_ok(folder_create(folder, &test_error));
    assert_ok(file_publish(test_format("%s/seed-%d", folder, count++), input.data, input.size,
                           &test_error));
}

static void seed_safetensors(const TensorFile *file) {
    assert_ok(safetensors_write(scratch_path("seed"), file, &test_error));
    seed("safetensors", read_whole(scratch_path("seed")));
}

TEST(text_seeds) {
    seed("toml", bytes_of("a.b = [0x1f, -1_0.5e3, inf, {c = 1979-05-27T07:32:00.5+01:00}] # d\n"
                          "[e.'f']\ng = \"\\u00e9\\n\"\n[[h]]\ni = '''\nj'''\nk = true\n"));
    seed("json", bytes_of("{\"a\": [1, -2.5e1, null, true, false], \"\\ud83d\\ude00\\n\": {}}"));
    seed("tokens", bytes_of("# rows\n,0,1,2\r\n0,3,4.0,\"2\"\r\n1,4,1,-100\r\n"));
    seed("tokens", bytes_of("a b \"c \"\"d\"\nb\ta;a\n"));
    seed("tokens", bytes_of("{\"tokens\": [\"a\", \"b\"], \"targets\": [\"b\", -100]}\n"));
    seed("tokens", bytes_of("{\"tokens\": [1, 0], \"targets\": [1, null]}\n"));
    seed("tokens",
         bytes_of("{\"tokens\": [1, 0], \"classes\": [\"x\", 0], \"token_names\": [\"b\", \"a\"], "
                  "\"features\": {\"f\": [[0.5, 1], null], \"g\": [\"p\", \"q\"], \"h\": 2}}\n"));
    seed("tokens", bytes_of("id,x,y\n1,0,4\n2,3,3\n3,1,0\n"));
    seed("tokens", bytes_of("a b, c,;\r\n#,\"d,\"\r\n"));
    seed("tokens", bytes_of("{\"input_ids\": [0, 1, 2], \"attention_mask\": [0, 1, 1], "
                            "\"labels\": [-100, 1, 2], \"y\": 0}\n"));
    seed("text", bytes_of("\xef\xbb\xbf"
                          "a b\r\n\xc3\xa9 a <unknown>\t<unused3>"));
    seed("text", bytes_of("ab a\n"));
    seed("clamps", bytes_of("[{\"heads\": [\"L0\", \"l*h1\"], \"pattern\": \"d % (s + 1)\"},"
                            "{\"heads\": \"L1H0\", \"silence\": true}]"));
    seed("llc", bytes_of("[{\"step\": 1, \"tensors\": \"\", \"class\": \"a\", \"llc\": null, "
                         "\"doubted\": true, \"nbeta\": 30, \"localization\": 0, \"draws\": 8}]"));
    seed("rule", bytes_of("5.1*(tok[s-1] == tok[d]) - min(abs(d - s) % 3, max(+.5, 1e-3))"));
    seed("rule", bytes_of("not tok[s] != 'SEP' or s <= d and \"\\x61\" > '\\'\\n'"));
}

TEST(data_seeds) {
    static const int16_t tokens[] = {1, 0, 0, 1}, lengths[] = {2, 1};
    static const float probs[] = {0, 1, 1, 0, 1, 0, 0, 1};
    const StoredTensor tensors[] = {
        {"tokens", DTYPE_I16, 2, {2, 2}, tokens},  {"targets", DTYPE_I16, 2, {2, 2}, tokens},
        {"lengths", DTYPE_I16, 1, {2}, lengths},   {"true_probs", DTYPE_F32, 3, {2, 2, 2}, probs},
        {"classes", DTYPE_I16, 2, {2, 2}, tokens}, {"feature.f", DTYPE_F32, 3, {2, 2, 2}, probs}};
    seed_safetensors(&(TensorFile){.tensors = tensors, .n_tensors = COUNT_OF(tensors)});
    assert_ok(npy_write(scratch_path("seed"), tensors, &test_error));
    seed("npy", read_whole(scratch_path("seed")));
    static const char *const archives[] = {"padded.npz", "features.npz"};
    for (size_t i = 0; i < COUNT_OF(archives); i++)
        seed("archive", read_whole(test_format("tests/common/data/saved/%s", archives[i])));
    const StoredTensor members[] = {{"input_ids", DTYPE_F32, 1, {2}, probs},
                                    {"labels", DTYPE_F32, 1, {2}, probs},
                                    {"feature.f", DTYPE_F32, 2, {2, 2}, probs}};
    TorchFile file = torch_file_new();
    pickle_state_dict(&file, &(TensorFile){.tensors = members, .n_tensors = 3}, "");
    seed("archive", torch_file_bytes(&file));
}

static void seed_torch(const TensorFile *weights) {
    TorchFile file = torch_file_new();
    pickle_raw(&file, "}(\x8c\x05model");
    pickle_state_dict(&file, weights, "module.");
    pickle_raw(&file, "\x8c\x01mca\nb\n)\x81q\x01}(\x8c\x08_modules}\x8c\x0b_parameters}ub"
                      "\x8c\x03"
                      "cfg}(\x8c\x12normalization_typeN\x8c\x09"
                      "attn_only\x88\x8c\x03"
                      "eps"
                      "cnumpy.core.multiarray\nscalar\ncnumpy\ndtype\n\x8c\x02i1\x85R"
                      "c_codecs\nencode\n\x8c\x01x\x85R\x86Ruu");
    seed("zip", torch_file_bytes(&file));
    seed("pickle", (Bytes){file.pickle.data, file.pickle.size});
}

TEST(weights_seeds) {
    static const char *const names[] = {"a", "b"};
    const ModelSpec spec = {
        1, 1, 2, 2, 2, 2, 2, NORM_NONE, POSITIONS_ROTARY, false, .biases = false};
    Layout layout;
    assert_ok(layout_create(&test_arena, &spec, &layout, &test_error));
    const float *weights = arena_new(&test_arena, float, layout.n_params);
    const CheckpointLabels labels = {1, "task", names, names};
    assert_ok(checkpoint_write(scratch_path("seed"), &layout, weights, &labels, &test_error));
    seed("safetensors", read_whole(scratch_path("seed")));

    Text config = text_new(&test_arena);
    lens_config_write(&config, &layout, true);
    StoredTensor *tensors = layout_stored(&test_arena, &layout, DTYPE_F32, weights);
    TensorFile file = {tensors, layout.n_tensors, &(MetadataEntry){"config", config.data}, 1};
    seed_safetensors(&file);
    seed_torch(&file);
    for (size_t i = 0; i < layout.n_tensors; i++)
        assert_ok(bridge_from_ours(&test_arena, &tensors[i], &test_error));
    seed_safetensors(&file);
}

TEST(seeds_of_other_peoples_modules) {
    seed("map", bytes_of("ignore = ['step']\n[model]\nn_heads = 2\nnormalization = 'none'\n"
                         "[tensors]\nembed.W_E = 'e'\nunembed.W_U = 'identity[:, 0:2]'\n"
                         "blocks.0.attn = {W_Q = 'qkv[:2].T', W_K = ['qkv[2:3].T', 'qkv[3:4].T'], "
                         "W_V = 'qkv[4:].T', W_O = 'o', b_Q = 'b[0:2]'}\n"));
    seed("module", bytes_of("{\"n_head\": 2}\n3tok_emb.weight\n2pos.weight\n0h.0.ln_1.weight\n"
                            "3h.0.attn.c_attn.weight\n1h.0.attn.c_attn.bias\n2h.0.attn.bias\n"
                            "2h.0.attn.c_proj.weight\n0ln_f.weight\n3module.lm_head.weight"));
    seed("module", bytes_of("{\"normalization\": null, \"attn_only\": true}\n3embed.weight\n"
                            "5heads.0.query.weight\n5heads.0.key.weight\n5heads.0.value.weight\n"
                            "2heads.0.tril\n5heads.1.query.weight\n5heads.1.key.weight\n"
                            "5heads.1.value.weight\n2proj.weight\n3unembed.weight"));
    seed("module",
         bytes_of("{\"normalization_type\": \"LNPre\", \"attention_dir\": \"causal\", "
                  "\"use_local_attn\": true, \"window_size\": 1, \"attn_types\": "
                  "[\"local\"], \"attn_scale\": 2, \"eps\": 0.1, \"rotary_base\": 9, "
                  "\"shortformer_pos\": true, \"n_ctx\": 2}\n3embed.W_E\n2pos_embed.W_pos\n"
                  "6blocks.0.attn.W_Q\n6blocks.0.attn._W_K\n6blocks.0.attn.W_V\n"
                  "6blocks.0.attn.W_O\n4unembed.W_U"));
    seed("tokenizer", bytes_of("{\"added_tokens\": [{\"id\": 4, \"content\": \"<s>\"}], "
                               "\"model\": {\"vocab\": {\"a\": 0, \"\\u0120b\": 2}}}"));
    seed("tokenizer", bytes_of("{\"model\": {\"vocab\": [[\"a\", 0.0], [\"b\", -1.5]]}}"));
}

int main(int argc, char **argv) {
    seed_folder = argc > 1 ? argv[1] : NULL;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_seeds),
        cmocka_unit_test(data_seeds),
        cmocka_unit_test(weights_seeds),
        cmocka_unit_test(seeds_of_other_peoples_modules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
