/* Other people's layouts, maps, configs and buffers. One model is laid out in each way by scalar
 * loops, and must come back the same. `make interop` runs such modules in PyTorch itself. */
#include <math.h>
#include <string.h>

#include "common/format/safetensors.h"
#include "common/model/checkpoint.h"
#include "tests/support/analysis.h"
#include "tests/support/torch_file.h"

/* Every matrix of a layer is square, so that no shape gives away a wrong turn. */
enum { LAYERS = 2, H = 2, E = 3, D = H * E, T = 4, V = 5, MOST = 64 };

static TestModel *model;
static Checkpoint opened;
static StoredTensor tensors[MOST];
static size_t n_tensors;

static float *add(const char *name, size_t rows, size_t columns) {
    float *values = arena_new(&test_arena, float, rows *(columns ? columns : 1));
    require(n_tensors < MOST, "too many tensors");
    tensors[n_tensors++] =
        (StoredTensor){name, DTYPE_F32, columns ? 2 : 1, {rows, columns}, values};
    return values;
}

static void add_matrix(const char *name, TensorKind kind, bool turned) {
    Matrix64 m = weights_of(model, kind, 0, 0);
    float *to = add(name, (size_t)(turned ? m.cols : m.rows), (size_t)(turned ? m.rows : m.cols));
    for (int i = 0; i < m.rows; i++)
        for (int j = 0; j < m.cols; j++)
            to[turned ? j * m.rows + i : i * m.cols + j] = (float)AT(m, i, j);
}

/* One head's Q, K or V, as E rows of a Linear's weight. */
static void put_head(float *to, int third, int layer, int head) {
    static const TensorKind KINDS[] = {TENSOR_W_Q, TENSOR_W_K, TENSOR_W_V};
    Matrix64 m = weights_of(model, KINDS[third], layer, head);
    for (int i = 0; i < E * D; i++) to[i] = (float)AT(m, i % D, i / D);
}

static void add_output(const char *name, int layer) {
    float *to = add(name, D, D);
    for (int i = 0; i < D * D; i++)
        to[i] = (float)AT(weights_of(model, TENSOR_W_O, layer, i % D / E), i % E, i / D);
}

static void begin(void) {
    ModelSpec spec = {LAYERS, H, D, E, T, V, V, NORM_NONE, POSITIONS_LEARNED, .biases = false};
    model = random_model(spec, 1);
    for (size_t i = 0; i < model->layout.n_params; i++)
        model->weights[i] = (float)model->weights[i];
    n_tensors = 0;
    add_matrix("token_embedding.weight", TENSOR_W_E, false);
    add_matrix("pos_emb.weight", TENSOR_W_POS, false);
    add_matrix("lm_head.weight", TENSOR_W_U, true);
}

/* `names` are those of the three Linears and of the output's. */
static void lay_out_three(const char *const *names) {
    begin();
    for (int l = 0; l < LAYERS; l++) {
        for (int third = 0; third < 3; third++) {
            float *to = add(test_format("layers.%d.%s.weight", l, names[third]), D, D);
            for (int h = 0; h < H; h++) put_head(&to[(size_t)h * E * D], third, l, h);
        }
        add_output(test_format("layers.%d.%s.weight", l, names[3]), l);
    }
}

static void lay_out_fused(const char *qkv, const char *out, bool by_head) {
    begin();
    for (int l = 0; l < LAYERS; l++) {
        float *to = add(test_format("layers.%d.%s", l, qkv), (size_t)3 * D, D);
        for (int i = 0; i < 3 * H; i++)
            put_head(&to[(size_t)i * E * D], by_head ? i % 3 : i / H, l, by_head ? i / 3 : i % H);
        add_output(test_format("layers.%d.%s", l, out), l);
    }
}

static void lay_out_ours(void) {
    begin();
    n_tensors = model->layout.n_tensors;
    memcpy(tensors, layout_stored(&test_arena, &model->layout, DTYPE_F64, model->weights),
           n_tensors * sizeof *tensors);
}

/* In a folder of its own, with `config` beside it. Any argument may be NULL. */
static bool open_with(const char *setting, const char *map, const char *config) {
    static int count;
    const char *folder = test_format("%d", count++),
               *settings[] = {"model.normalization=none", setting};
    const char *path = scratch_path(test_format("%s/weights", folder));
    assert_ok(folder_create(scratch_path(folder), &test_error));
    assert_ok(safetensors_write(path, &(TensorFile){tensors, n_tensors, NULL, 0}, &test_error));
    if (config) scratch_file(test_format("%s/config.json", folder), config);
    return checkpoint_read_mapped(&test_arena, path, (StringList){settings, setting ? 2 : 1},
                                  map ? scratch_file("map.toml", map) : NULL, &opened, &test_error);
}

static void assert_same_model(void) {
    assert_int_equal(opened.layout.n_params, model->layout.n_params);
    assert_memory_equal(opened.weights, model->weights, opened.layout.n_params * sizeof(double));
}

static const char *assumptions(void) {
    Text text = text_new(&test_arena);
    for (size_t i = 0; i < opened.n_assumptions; i++)
        text_printf(&text, "%s\n", opened.assumptions[i]);
    return text_string(&text);
}

TEST(the_usual_layouts_open) {
    static const char *const names[][4] = {
        {"attn.q_proj", "attn.k_proj", "attn.v_proj", "attn.o_proj"},
        {"W_q", "W_k", "W_v", "W_o"},
        {"query", "key", "value", "out"}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        lay_out_three(names[i]);
        assert_refused(open_with(NULL, NULL, NULL), "model.n_heads=N");
        assert_ok(open_with("model.n_heads=2", NULL, NULL));
        assert_same_model();
        assert_contains(assumptions(), test_format("W_K = layers.0.%s.weight.T", names[i][1]));
    }
    lay_out_fused("in_proj_weight", "out_proj.weight", false);
    assert_ok(open_with("model.n_heads=2", NULL, NULL));
    assert_same_model();
    lay_out_fused("c_attn.weight", "c_proj.weight", false);
    assert_ok(open_with(NULL, NULL, "{\"n_head\": 2}"));
    assert_same_model();
    lay_out_fused("qkv.weight", "proj.weight", true);
    assert_ok(open_with("model.fused_qkv=by_head", NULL, "{\"n_heads\": 2, \"attn_only\": true}"));
    assert_same_model();
}

TEST(each_head_may_have_its_own_linears) {
    static const char *const names[] = {"query", "key", "value"};
    begin();
    for (int l = 0; l < LAYERS; l++) {
        for (int i = 0; i < 3 * H; i++)
            put_head(
                add(test_format("blocks.%d.sa.heads.%d.%s.weight", l, i / 3, names[i % 3]), E, D),
                i % 3, l, i / 3);
        add_output(test_format("blocks.%d.sa.proj.weight", l), l);
    }
    assert_ok(open_with(NULL, NULL, NULL));
    assert_same_model();
}

TEST(wrappers_may_lie_anywhere_in_a_name) {
    lay_out_ours();
    for (StoredTensor *t = tensors; t < tensors + n_tensors; t++) {
        const char *dot = strchr(t->name, '.');
        t->name = test_format("module.%.*s._orig_mod._original_component%s", (int)(dot - t->name),
                              t->name, dot);
    }
    assert_ok(open_with(NULL, NULL, NULL));
    assert_same_model();
}

static const char *map_of_unnamed(const char *more) {
    Text map = text_new(&test_arena);
    text_puts(&map, "[model]\nn_heads = 2\n[tensors]\nunembed.W_U = 'lm_head.weight.T'\n");
    for (int i = 0; i < 4 * LAYERS; i++)
        text_printf(&map, "blocks.%d.attn.W_%c = 'layers.%d.m%c.weight.T'\n", i / 4, "QKVO"[i % 4],
                    i / 4, "abcd"[i % 4]);
    return test_format("%s%s", map.data, more);
}

#define EMBEDDINGS "embed.W_E = 'token_embedding.weight'\npos_embed.W_pos = 'pos_emb.weight'\n"

TEST(a_reading_in_doubt_asks_for_a_map) {
    lay_out_three((const char *[]){"ma", "mb", "mc", "md"});
    assert_refused(open_with("model.n_heads=2", NULL, NULL), "--map FILE.toml");
    assert_contains(test_error.form, "layers.1.mb.weight [6, 6]");
    assert_contains(test_error.form, "blocks.0.attn.W_Q = \"\"");
    const char *form = test_format("%s", test_error.form);
    assert_refused(open_with(NULL, form, NULL), "would be ignored");
    assert_ok(open_with(NULL, map_of_unnamed(EMBEDDINGS), NULL));
    assert_same_model();

    add("temperature", 1, 0);
    assert_refused(open_with(NULL, map_of_unnamed(EMBEDDINGS), NULL),
                   "temperature would be ignored");
    assert_ok(open_with(
        NULL, test_format("ignore = ['temperature']\n%s", map_of_unnamed(EMBEDDINGS)), NULL));
    assert_refused(open_with(NULL, map_of_unnamed("embed.W_E = 'pos_emb.wieght'"), NULL),
                   "pos_emb.weight");
    assert_refused(open_with(NULL, map_of_unnamed("embed.W_E = 'pos_emb.weight[0:9]'"), NULL),
                   "slice");

    lay_out_three(
        (const char *[]){"q", "k", "v", "o"}); /* bare squares could be either way round */
    tensors[3].name = "layers.0.W_Q";
    assert_refused(open_with("model.n_heads=2", NULL, NULL), "which way layers.0.W_Q");
}

TEST(the_printed_form_opens_the_model_once_filled_in) {
    static const char ODD[] = "odd\nname\033[2J";
    lay_out_three((const char *[]){"ma", "mb", "mc", "md"});
    n_tensors -= 4; /* names that tell nothing get the blanks of one layer */
    add(ODD, 1, 0);
    const char *path = scratch_path("two\nlines");
    assert_ok(safetensors_write(path, &(TensorFile){tensors, n_tensors, NULL, 0}, &test_error));
    const char *printed = run_command(ANALYZE " info '%s'", path).err;
    assert_contains(printed, "two\\x0alines");
    assert_contains(printed, "FILE.toml\n\n# The file has:\n");
    assert_contains(printed, "\n#   odd\\x0Aname\\x1B[2J [1]\n");

    Text map = text_new(&test_arena);
    int n_blanks = 0;
    for (const char *at = strchr(printed, '\n'); *at; at++) {
        text_putc(&map, *at);
        if (strncmp(at, "\"\"\n", 3) != 0) continue;
        text_printf(&map, "layers.0.m%c.weight.T", "abcd"[n_blanks++ % 4]);
    }
    n_tensors--;
    assert_ok(open_with("model.n_heads=2", text_string(&map), NULL));
    assert_int_equal(opened.layout.spec.n_layers, 1);
    assert_memory_equal(opened.weights, model->weights,
                        ((V + T) * D + 4 * D * D) * sizeof(double)); /* all before the next layer */
}

TEST(embeddings_may_be_the_identity) {
    lay_out_three((const char *[]){"ma", "mb", "mc", "md"});
    const char *map =
        map_of_unnamed("embed.W_E = 'identity[0:4]'\npos_embed.W_pos = 'identity[4:]'");
    assert_ok(open_with(
        NULL, test_format("ignore = ['token_embedding.weight', 'pos_emb.weight']\n%s", map), NULL));
    const double *tokens = opened.weights + layout_named(&opened.layout, "embed.W_E")->offset;
    const double *positions =
        opened.weights + layout_named(&opened.layout, "pos_embed.W_pos")->offset;
    for (int i = 0; i < 4 * D; i++) assert_close(tokens[i], i / D == i % D, 0);
    for (int i = 0; i < 2 * D; i++) assert_close(positions[i], 4 + i / D == i % D, 0);
}

/* `rows` has a 1 for each source that is shown. */
static bool open_with_mask(const char *name, const char *rows, float shown, float hidden,
                           const char *setting) {
    lay_out_ours();
    float *mask = add(name, T, T);
    for (int i = 0; i < T * T; i++) mask[i] = rows[i + i / T] == '1' ? shown : hidden;
    return open_with(setting, NULL, NULL);
}

TEST(a_stored_mask_is_honoured_or_refused) {
    static const char WINDOW[] = "1000 1100 0110 0011", SINK[] = "1000 1100 1010 1001";
    static const float SPELLINGS[][2] = {{1, 0}, {0, 1}, {0, -INFINITY}, {0, -1e9F}};
    for (size_t i = 0; i < COUNT_OF(SPELLINGS); i++) {
        assert_ok(
            open_with_mask("blocks.1.attn.mask", WINDOW, SPELLINGS[i][0], SPELLINGS[i][1], NULL));
        assert_string_equal(spec_mask(&opened.layout.spec, 0), "causal");
        assert_string_equal(spec_mask(&opened.layout.spec, 1), "s <= d and d - s < 2");
    }
    assert_refused(open_with_mask("mask", WINDOW, 1, 0, "model.mask=causal"), "is not the model's");
    assert_refused(open_with_mask("mask", WINDOW, 0, -2, NULL), "would be ignored");
    assert_refused(open_with_mask("mask", SINK, 1, 0, NULL), "give its condition");
    assert_ok(open_with_mask("mask", SINK, 1, 0, "model.mask=s == d or s == 0"));
    assert_refused(open_with_mask("mask", "0000 1000 1100 1110", 1, 0, NULL), "give its condition");
    assert_ok(open_with_mask("mask", "0111 1011 1101 1110", 1, 0, "model.mask=s != d"));
    assert_refused(open_with_mask("matrix", "1000 0100 0010 0001", 1, 0, NULL), "would be ignored");
}

TEST(a_config_beside_the_file_is_read_or_named) {
    lay_out_ours();
    assert_ok(
        open_with(NULL, NULL, "\xef\xbb\xbf{\"shortformer_pos\": true, \"n_key_value_heads\": 2}"));
    assert_int_equal(opened.layout.spec.positions, POSITIONS_SHORTFORMER);
    static const char *const unread[][2] = {
        {"{\"shortformer_pos\": true, \"d_model\": 512}", "another model"},
        {"{\"lr\": 0.1}", "config.json is not read"},
        {"{\"shortformer_pos\": True}", "config.json is not read"}};
    for (size_t i = 0; i < COUNT_OF(unread); i++) {
        assert_ok(open_with(NULL, NULL, unread[i][0]));
        assert_int_equal(opened.layout.spec.positions, POSITIONS_LEARNED);
        assert_contains(assumptions(), unread[i][1]);
    }
    assert_refused(open_with(NULL, NULL, "{\"positional_embedding_type\": \"alibi\"}"), "ALiBi");
    assert_refused(open_with(NULL, NULL, "{\"attn_only\": true, \"attn_scale\": \"2\"}"),
                   "attn_scale");
    assert_refused(open_with(NULL, NULL, "{\"shortformer_pos\": \"True\"}"), "shortformer_pos");
    assert_refused(open_with(NULL, NULL, "{\"attn_only\": true, \"n_key_value_heads\": 1}"),
                   "n_key_value_heads");
}

/* {first: a shortformer's config, second: a standard one, "model": the weights} */
static bool open_with_two_configs(const char *first, const char *second, const char *setting) {
    const char *settings[] = {"model.normalization=none", "model.n_heads=2", setting},
               *path = scratch_path("two.pt");
    const TensorFile weights = {.tensors = tensors, .n_tensors = n_tensors};
    TorchFile file = torch_file_new();
    pickle_raw(&file, "}(");
    for (int i = 0; i < 2; i++) {
        pickle_string(&file, i ? second : first);
        pickle_raw(&file, "}");
        pickle_string(&file, "positional_embedding_type");
        pickle_string(&file, i ? "standard" : "shortformer");
        pickle_raw(&file, "s");
        pickle_string(&file, i ? "model" : "teacher");
        pickle_state_dict(&file, &weights, "");
    }
    pickle_raw(&file, "u");
    Bytes bytes = torch_file_bytes(&file);
    assert_ok(file_publish(path, bytes.data, bytes.size, &test_error));
    return checkpoint_read_mapped(&test_arena, path, (StringList){settings, setting ? 3 : 2}, NULL,
                                  &opened, &test_error);
}

TEST(configs_that_disagree_are_a_question) {
    lay_out_fused("qkv.weight", "proj.weight", false);
    assert_refused(open_with_two_configs("args", "cfg", NULL), "say which is this model's");
    assert_ok(open_with_two_configs("args", "cfg", "model.positions=shortformer"));
    assert_contains(assumptions(), "\"cfg\" is not read");
    assert_ok(open_with_two_configs("teacher_cfg", "cfg", NULL));
    assert_int_equal(opened.layout.spec.positions, POSITIONS_LEARNED);
    assert_contains(assumptions(), "\"teacher_cfg\" is not read");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_usual_layouts_open),
        cmocka_unit_test(each_head_may_have_its_own_linears),
        cmocka_unit_test(wrappers_may_lie_anywhere_in_a_name),
        cmocka_unit_test(a_reading_in_doubt_asks_for_a_map),
        cmocka_unit_test(the_printed_form_opens_the_model_once_filled_in),
        cmocka_unit_test(embeddings_may_be_the_identity),
        cmocka_unit_test(a_stored_mask_is_honoured_or_refused),
        cmocka_unit_test(a_config_beside_the_file_is_read_or_named),
        cmocka_unit_test(configs_that_disagree_are_a_question),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
