/* Models that other tools saved, from the command line. */
#include <math.h>
#include <string.h>

#include "common/format/npy.h"
#include "common/format/safetensors.h"
#include "tests/support/analysis.h"
#include "tests/support/runs.h"

#define CASES "tests/cases/checkpoints/"
#define ON_ROWS " --data " CASES "tokens.npy"
#define NO_NORM " --set model.normalization=none"
#define ON_ONE_ROW " --tokens '0 1 2 3'" NO_NORM

static double loss_of(const char *arguments) {
    return json_field(analyze_json(test_format("eval %s", arguments)), "loss");
}

static const char *listed(const Value *result, const char *key) {
    const Value *list = value_get(result, key);
    Text text = text_new(&test_arena);
    for (size_t i = 0; list && i < list->count; i++)
        text_printf(&text, "%s\n", list->items[i]->string);
    return text_string(&text);
}

TEST(each_file_has_the_loss_that_its_own_tool_computes) {
    static const struct {
        const char *arguments;
        double loss, rounding;
    } cases[] = {
        /* Shortformers: beside another model, beside arguments, and with a config as a string. */
        {"teacher_then_model.pt" ON_ROWS, 2.8572, 5e-5},
        {"args_then_cfg.pt" ON_ROWS, 2.8572, 5e-5},
        {"cfg_as_json_string.pt" ON_ROWS, 2.8572, 5e-5},
        {"adam_eps_in_args.pt" ON_ROWS, 2.9958, 5e-5},
        {"ema_sd.pt" ON_ROWS, 2.9958, 5e-5}, /* of an AveragedModel */
        {"version4_compiled.pt" ON_ROWS, 2.5898, 5e-5},
        {"rot_bfloat16_upcast.pt" ON_ROWS, 3.3619, 5e-5},
        {"banded_mask.pt" ON_ONE_ROW, 2.998808, 1e-6}, /* attn.mask is a window of two */
        {"fused_qkv.pt --set model.n_heads=2" ON_ONE_ROW, 2.906725, 1e-6},
        {"multihead_attention.pt --set model.n_heads=2" ON_ONE_ROW, 1.406594, 1e-6},
        {"bare_shortformer.pt" ON_ONE_ROW, 2.906725, 1e-6},
        {"bare_shortformer.pt --set model.positions=shortformer" ON_ONE_ROW, 2.271411, 1e-6},
        {"own_mask.safetensors --set 'model.mask=s < d or d == 0 and s == 0' --data " CASES
         "own_mask.jsonl" NO_NORM,
         0.000671, 1e-6},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_close(loss_of(test_format(CASES "%s", cases[i].arguments)), cases[i].loss,
                     cases[i].rounding);
}

TEST(a_bidirectional_config_is_found_beside_arguments) {
    assert_fails(2, "model.mask", ANALYZE " eval " CASES "bidirectional_beside_args.pt" ON_ROWS);
    StoredTensor rows;
    assert_ok(npy_parse(&test_arena, read_whole(CASES "tokens.npy"), &rows, &test_error));
    int32_t *targets = arena_new(&test_arena, int32_t, stored_count(&rows));
    for (size_t i = 0; i < stored_count(&rows); i++)
        targets[i] = (i + 1) % rows.shape[1] ? (int32_t)stored_at(&rows, i + 1) : -100;
    StoredTensor both[] = {rows,
                           {"targets", DTYPE_I32, 2, {rows.shape[0], rows.shape[1]}, targets}};
    both[0].name = "tokens";
    const char *data = scratch_path("targets.safetensors");
    assert_ok(safetensors_write(data, &(TensorFile){both, 2, NULL, 0}, &test_error));
    assert_close(loss_of(test_format(CASES "bidirectional_beside_args.pt --data %s", data)), 3.0218,
                 5e-5);
}

TEST(a_missing_matrix_is_named_and_copying_needs_only_shared_tokens) {
    assert_fails(2, "unembed.W_U is missing", ANALYZE " info " CASES "no_W_U.safetensors" NO_NORM);
    assert_fails(2, "attn.W_Q is missing", ANALYZE " info " CASES "no_W_Q.safetensors" NO_NORM);
    const Value *heads =
        value_get(analyze_json("circuits " CASES "fewer_outputs.safetensors" NO_NORM), "heads");
    assert_close(json_field(heads->items[0], "copying_score"), 1, 1e-9);
}

/* ---- A run of ours, disguised as another tool's ---- */

static const char *config, *run;

static int train_shortformer(void **state __attribute__((unused))) {
    const char *rows = scratch_path("rows.jsonl");
    Text text = text_new(&test_arena);
    for (int r = 0; r < 256; r++) /* the target is the token two places back */
        text_printf(&text, "{\"tokens\": [%d, %d, %d, %d], \"targets\": [null, null, %d, %d]}\n",
                    r * 27 % 4, r * 27 / 4 % 4, r * 27 / 16 % 4, r * 27 / 64 % 4, r * 27 % 4,
                    r * 27 / 4 % 4);
    scratch_file("rows.jsonl", text.data);
    config = scratch_file(
        "config.toml",
        test_format("[model]\nn_layers = 1\nn_heads = 2\nd_model = 16\nn_ctx = 4\n"
                    "positions = \"shortformer\"\nnormalization = \"layernorm\"\n"
                    "[task]\nname = \"file\"\npath = \"%s\"\n"
                    "[train]\nsteps = 150\nbatch_size = 16\nlr = 0.01\ncheckpoint_every = 25\n",
                    rows));
    run = scratch_path("run");
    run_ok(TRAIN " %s --out %s --quiet --threads 1", config, run);
    return 0;
}

/* Copies the weights of one step with no metadata, and returns the path. */
static const char *bare_copy(int step, const char *name) {
    TensorFile file;
    const char *path = scratch_path(name);
    assert_ok(safetensors_read(&test_arena, run_checkpoint_path(&test_arena, run, step), &file,
                               &test_error));
    file.n_metadata = 0;
    assert_ok(folder_create(path_folder(&test_arena, path), &test_error));
    assert_ok(safetensors_write(path, &file, &test_error));
    return path;
}

static const Value *on_rows(const char *command, const char *path, const char *flags) {
    return analyze_json(
        test_format("%s %s --data %s %s", command, path, scratch_path("rows.jsonl"), flags));
}

TEST(data_exposes_a_wrong_guess_and_leaves_a_right_one) {
    const char *bare = bare_copy(150, "bare.safetensors");
    const Value *wrong = on_rows("eval", bare, "");
    const Value *right = on_rows("eval", bare, "--set model.positions=shortformer");
    assert_true(json_field(wrong, "loss") > json_field(right, "loss") + 0.1);
    assert_contains(listed(wrong, "warnings"), "The data fits another reading");
    assert_contains(listed(wrong, "warnings"), "--set model.positions=shortformer");
    assert_contains(listed(wrong, "assumptions"), "ALiBi");
    assert_contains(
        listed(analyze_json("eval " CASES "bare_shortformer.pt" ON_ONE_ROW), "warnings"),
        "Neither beats an even guess");
    assert_string_equal(listed(right, "warnings"), "");
    assert_string_equal(listed(on_rows("eval", bare_copy(0, "new.safetensors"), ""), "warnings"),
                        "");
}

TEST(a_model_scored_on_the_wrong_targets_is_not_just_dismissed) {
    const char *bare = bare_copy(150, "scored.safetensors");
    Text rows = text_new(&test_arena);
    for (int r = 0; r < 256; r++)
        text_printf(&rows, "%d %d %d %d\n", r * 27 % 4, r * 27 / 4 % 4, r * 27 / 16 % 4,
                    r * 27 / 64 % 4);
    const char *flags = test_format("%s --set model.positions=shortformer --data %s", bare,
                                    scratch_file("next.txt", rows.data));
    const Value *found = analyze_json(test_format("explain %s", flags));
    assert_string_equal(value_get(found, "verdict")->string, "nothing_learnt");
    assert_contains(listed(found, "warnings"), "--positions");
    run_ok(ANALYZE " report %s -o %s", flags, scratch_path("page.html"));
    const char *page = read_whole(scratch_path("page.html")).data;
    assert_contains(page, "worse than an even guess");
    assert_contains(page, "name them with --positions");
}

TEST(init_from_prints_what_it_assumes) {
    const char *command = test_format(TRAIN " %s --dry-run --out %s --set model.init_from=", config,
                                      scratch_path("branch"));
    const char *bare = bare_copy(150, "bare.safetensors");
    const char *said = run_command("%s%s", command, bare).err;
    assert_contains(said, "positions = shortformer");
    assert_contains(said, "no ALiBi, no soft cap");
    assert_null(strstr(run_command("%s%s", command, run).err, "assumed"));

    const char *sweep = scratch_file(
        "sweep.toml", test_format("%s[sweep]\nseed = [0, 1]\n", read_whole(config).data));
    said = run_command(TRAIN " %s --dry-run --out %s --set model.init_from=%s", sweep,
                       scratch_path("sweep"), bare)
               .err;
    assert_contains(said, "no ALiBi");
    assert_null(strstr(strstr(said, "no ALiBi") + 1, "no ALiBi"));
}

/* The layout of the public language models, whose steps do not sort as their names do. */
TEST(a_folder_of_numbered_checkpoints_is_a_run) {
    for (int step = 0; step <= 150; step += 25)
        bare_copy(step, test_format("public/checkpoints/1L_model_%d.safetensors", step));
    const char *folder = scratch_path("public");
    scratch_file(
        "public/config.json",
        "{\"n_layers\": 1, \"n_heads\": 2, \"d_model\": 16, \"d_mlp\": 64, \"attn_only\": "
        "true, \"normalization\": \"LN\", \"shortformer_pos\": true, \"final_rms\": false}");
    const Value *theirs = value_get(on_rows("timeline", folder, ""), "timeline");
    const Value *ours = value_get(on_rows("timeline", run, ""), "timeline");
    assert_int_equal(theirs->count, ours->count);
    for (size_t i = 0; i < ours->count; i++) {
        double expected = json_field(ours->items[i], "value");
        assert_close(json_field(theirs->items[i], "step"), json_field(ours->items[i], "step"), 0);
        if (!isnan(expected)) assert_close(json_field(theirs->items[i], "value"), expected, 0);
    }
    const char *over = test_format("--over checkpoints --data %s", scratch_path("rows.jsonl"));
    assert_string_equal(run_ok(ANALYZE " heads %s %s", folder, over),
                        run_ok(ANALYZE " heads %s %s", run, over));

    assert_contains(listed(on_rows("eval", folder, ""), "assumptions"), "1L_model_150");
    bare_copy(25, "public/model_final.safetensors");
    assert_contains(listed(on_rows("eval", folder, ""), "assumptions"), "model_final");
    run_ok(ANALYZE " report %s -o %s", folder, scratch_path("page.html"));
}

TEST(a_tokenizer_names_the_tokens_and_an_export_keeps_them) {
    const char *path = bare_copy(150, "named/model.safetensors"), *copy = scratch_path("export");
    scratch_file(
        "named/tokenizer.json",
        "{\"added_tokens\": [{\"id\": 0, \"content\": \"<|BOS|>\"}], \"model\": {\"vocab\":"
        " {\"cat\": 2, \"\\u0120the\": 1}, \"merges\": []}}");
    run_ok(ANALYZE " export %s -o %s", path, copy);
    double by_id = loss_of(test_format("%s --tokens '0 1 2 3'", path));
    const char *named = "--tokens '<|BOS|> \xc4\xa0the cat [3]'";
    assert_close(loss_of(test_format("%s %s", path, named)), by_id, 0);
    assert_close(loss_of(test_format("%s %s", copy, named)), by_id, 0);
    assert_fails(2, "only the model's tokenizer", ANALYZE " eval %s --text cat", path);
    assert_fails(2, "only the model's tokenizer", ANALYZE " eval %s --text cat", copy);
}

TEST(a_map_reaches_every_checkpoint_and_every_printed_command) {
    const char *map = scratch_file("map.toml", "[model]\npositions = \"shortformer\"\n");
    bare_copy(0, "mapped/step0.safetensors");
    bare_copy(150, "mapped/step150.safetensors");
    const char *folder = scratch_path("mapped"), *flag = test_format("--map %s", map);
    assert_close(
        json_field(on_rows("timeline", folder, test_format("%s --formed 'loss<0.5'", flag)),
                   "formation_step"),
        json_field(on_rows("timeline", run, "--checkpoints 2 --formed 'loss<0.5'"),
                   "formation_step"),
        0);
    run_ok(ANALYZE " report %s %s -o %s", folder, flag, scratch_path("mapped.html"));
    assert_contains(read_whole(scratch_path("mapped.html")).data, "--map");
    assert_fails(2, "takes no map", ANALYZE " info %s %s", run, flag);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_file_has_the_loss_that_its_own_tool_computes),
        cmocka_unit_test(a_bidirectional_config_is_found_beside_arguments),
        cmocka_unit_test(a_missing_matrix_is_named_and_copying_needs_only_shared_tokens),
        cmocka_unit_test(data_exposes_a_wrong_guess_and_leaves_a_right_one),
        cmocka_unit_test(a_model_scored_on_the_wrong_targets_is_not_just_dismissed),
        cmocka_unit_test(init_from_prints_what_it_assumes),
        cmocka_unit_test(a_folder_of_numbered_checkpoints_is_a_run),
        cmocka_unit_test(a_tokenizer_names_the_tokens_and_an_export_keeps_them),
        cmocka_unit_test(a_map_reaches_every_checkpoint_and_every_printed_command),
    };
    return cmocka_run_group_tests(tests, train_shortformer, NULL);
}
