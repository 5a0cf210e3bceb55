/* Initial weights, name patterns and the spacing of checkpoints. */
#include <math.h>
#include <string.h>

#include "tests/support/runs.h"
#include "train/run/setup.h"

static Setup setup;
static float *weights;

/* `model` and `train` are lines of those tables. */
static bool open_with(const char *model, const char *train) {
    Config config;
    const char *text =
        test_format("[task]\nname = 'induction'\nd_vocab = 64\n[model]\nd_model = 64\n"
                    "%s\n[train]\n%s",
                    model, train);
    if (!config_parse(&test_arena, "c.toml", text, &config, &test_error) ||
        !setup_open(&test_arena, &config, &setup, &test_error))
        return false;
    weights = arena_new(&test_arena, float, setup.layout.n_params);
    setup_weights(&setup, weights);
    return true;
}

static const float *tensor(const char *name) {
    return weights + layout_named(&setup.layout, name)->offset;
}

static const int N = 64 * 64;

static double moment(const float *x, int power) {
    double sum = 0;
    for (int i = 0; i < N; i++) sum += pow(x[i], power);
    return sum / N;
}

/* Tolerances are five standard errors. */
TEST(random_tensors_have_the_stated_distributions) {
    assert_ok(open_with(
        "normalization = 'layernorm'\ninit = [{tensors = 'W_U', with = 'uniform', scale = 2}]",
        ""));
    const float *normal = tensor("embed.W_E"), *uniform = tensor("unembed.W_U");
    assert_close(moment(normal, 1), 0, 5 * 0.1 / sqrt(N));
    assert_close(moment(normal, 2), 0.01, 5 * 0.01 * sqrt(2.0 / N));
    assert_close(moment(normal, 4), 3e-4, 5 * 1e-4 * sqrt(96.0 / N));
    assert_close(moment(uniform, 1), 0, 5 * sqrt(4.0 / 3 / N));
    assert_close(moment(uniform, 2), 4.0 / 3, 5 * sqrt(64.0 / 45 / N));
    for (int i = 0; i < N; i++) assert_true(fabsf(uniform[i]) <= 2);
    assert_true(tensor("blocks.1.ln1.w")[5] == 1 && tensor("blocks.1.attn.b_Q")[5] == 0);
    assert_memory_not_equal(tensor("blocks.0.attn.W_Q"), tensor("blocks.1.attn.W_Q"), 64);
}

TEST(models_of_different_depth_start_alike) {
    assert_ok(open_with("n_layers = 1", ""));
    const float *shallow = tensor("unembed.W_U");
    assert_ok(open_with("n_layers = 3", ""));
    assert_memory_equal(shallow, tensor("unembed.W_U"), (size_t)N * sizeof(float));
}

TEST(identity_heads_together_copy_the_stream) {
    assert_ok(open_with(
        "n_heads = 4\ninit = [{tensors = ['W_V', 'W_O', 'W_E'], with = 'identity'}]", ""));
    const float *w_v = tensor("blocks.0.attn.W_V"), *w_o = tensor("blocks.0.attn.W_O");
    for (int i = 0; i < 64; i++) {
        for (int j = 0; j < 64; j++) {
            double sum = 0;
            for (int h = 0; h < 4; h++)
                for (int e = 0; e < 16; e++)
                    sum += w_v[(h * 64 + i) * 16 + e] * w_o[(h * 16 + e) * 64 + j];
            assert_close(sum, i == j, 0);
            assert_close(tensor("embed.W_E")[i * 64 + j], i == j, 0);
        }
    }
}

TEST(sinusoids_are_the_usual_ones_and_later_rules_win) {
    assert_ok(open_with("init = [{tensors = '*', with = 'constant', scale = 3},\n"
                        "{tensors = 'W_pos', with = 'Sinusoid', scale = 0.5}, {tensors = "
                        "'blocks.1.*', with = 'zero'}]",
                        ""));
    for (int position = 0; position < 32; position++) {
        for (int pair = 0; pair < 32; pair++) {
            double angle = position / pow(10000, 2.0 * pair / 64);
            const float *at = &tensor("pos_embed.W_pos")[position * 64 + 2 * pair];
            assert_close(at[0], 0.5 * sin(angle), 1e-7);
            assert_close(at[1], 0.5 * cos(angle), 1e-7);
        }
    }
    assert_true(tensor("blocks.0.attn.W_O")[9] == 3 && tensor("blocks.1.attn.W_O")[9] == 0);
}

TEST(patterns_match_whole_parts_of_names) {
    assert_ok(open_with("freeze = ['W_E', '0.attn.W_[QK]']", "no_decay = 'b_*'"));
    for (size_t t = 0; t < setup.layout.n_portions; t++) {
        const TensorInfo *info = setup.layout.portions[t].tensor;
        bool first_qk = info->layer == 0 && (info->kind == TENSOR_W_Q || info->kind == TENSOR_W_K);
        assert_int_equal(setup.rules[t].frozen, info->kind == TENSOR_W_E || first_qk);
        assert_int_equal(setup.rules[t].decays, !strstr(info->name, ".b_"));
    }
}

TEST(patterns_name_heads) {
    assert_ok(open_with("n_heads = 3\nfreeze = ['l0h1', 'L1H[02].W_Q']", "no_decay = 'L1'"));
    size_t frozen = 0, undecayed = 0, E = 22;
    for (size_t p = 0; p < setup.layout.n_portions; p++) {
        const Portion *portion = &setup.layout.portions[p];
        bool is_first = portion->tensor->layer == 0, is_query = portion->tensor->kind == TENSOR_W_Q;
        assert_int_equal(setup.rules[p].frozen,
                         is_first ? portion->head == 1 : is_query && portion->head != 1);
        frozen += setup.rules[p].frozen * portion->count;
        undecayed += !setup.rules[p].decays * portion->count;
    }
    assert_int_equal(frozen, (4 * 64 + 3) * E + E * 2 * 64);
    assert_int_equal(undecayed, E * 3 * (4 * 64 + 3));
    assert_refused(open_with("freeze = 'L2H0'", ""), "this model's are L0H0 to L1H1");
    assert_refused(open_with("freeze = 'L0H0.b_O'", ""), "a head's own tensors are");
}

TEST(a_rule_for_one_head_leaves_the_other_as_it_was) {
    assert_ok(open_with("", ""));
    const float *usual = tensor("blocks.0.attn.W_O");
    assert_ok(open_with("init = [{tensors = 'L0H0.W_O', with = 'zero'}]", ""));
    for (int i = 0; i < N; i++)
        assert_true(tensor("blocks.0.attn.W_O")[i] == (i < N / 2 ? 0 : usual[i]));
}

TEST(reinit_starts_only_what_it_names_afresh) {
    assert_ok(open_with("init = [{tensors = '*', with = 'constant', scale = 7}]", ""));
    const char *path = scratch_path("sevens.safetensors");
    assert_ok(checkpoint_write(path, &setup.layout, weights, &(CheckpointLabels){0}, &test_error));
    assert_ok(open_with("", ""));
    const float *fresh = tensor("blocks.1.attn.W_K");
    assert_ok(open_with(test_format("init_from = '%s'\nreinit = 'L1H1'\n"
                                    "init = [{tensors = 'W_O', with = 'zero'}]",
                                    path),
                        ""));
    for (int i = 0; i < N; i++) {
        assert_true(tensor("blocks.1.attn.W_K")[i] == (i < N / 2 ? 7 : fresh[i]));
        assert_true(tensor("blocks.1.attn.W_O")[i] == (i < N / 2 ? 7 : 0));
        assert_true(tensor("blocks.0.attn.W_O")[i] == 7);
    }
}

TEST(bad_rules_and_sizes_are_refused) {
    assert_refused(open_with("freeze = 'W_e'", ""),
                   "model.freeze: \"W_e\" matches no tensor of this model; did you mean W_E?");
    assert_refused(open_with("", "no_decay = 'blocks.7.*'"), "train.no_decay");
    assert_refused(open_with("init = 'zero'", ""), "a list of rules");
    assert_refused(open_with("init = [{tensors = 'W_O'}]", ""), "rule 1: it needs both");
    assert_refused(open_with("init = [{tensors = 'W_O', with = 'zeros'}]", ""),
                   "did you mean zero?");
    assert_refused(open_with("init = [{tensors = 'W_O', with = 'normal', std = 1}]", ""),
                   "unknown key std");
    assert_refused(open_with("init = [{tensors = '*', with = 'identity'}]", ""), "is a vector");
    assert_refused(open_with("n_layers = 64\nn_heads = 1024\nd_head = 1024\nn_ctx = 32768", ""),
                   "memory");
}

static const char *checkpoint_steps(const char *train, int *count) {
    assert_ok(open_with("n_layers = 0", train));
    Text steps = text_new(&test_arena);
    *count = 0;
    for (int64_t step = -1; step < setup.config.optimizer.steps; ++*count) {
        int64_t next = next_checkpoint(&setup.config, step);
        assert_true(next > step);
        /* A run that resumes between two checkpoints keeps to the same ones. */
        assert_int_equal(next_checkpoint(&setup.config, next - 1), next);
        text_printf(&steps, "%lld ", (long long)(step = next));
    }
    return steps.data;
}

TEST(checkpoints_are_spaced_as_asked_and_bounded) {
    int count;
    assert_string_equal(checkpoint_steps("steps = 25\ncheckpoint_every = 10", &count),
                        "0 10 20 25 ");
    assert_string_equal(checkpoint_steps("steps = 0", &count), "0 ");
    const char *logs = "steps = 1000\ncheckpoint_spacing = 'log'\nmax_checkpoints = 5\n";
    assert_string_equal(checkpoint_steps(logs, &count), "0 1 10 100 1000 ");
    assert_string_equal(checkpoint_steps(test_format("%scheckpoint_every = 400", logs), &count),
                        "0 1 10 100 400 800 1000 ");
    for (long long steps = 1; steps < 1000000000000; steps = steps * 7 + 3) {
        for (int most = 2; most < 100; most *= 6) {
            const char *train = test_format("steps = %lld\nmax_checkpoints = %d\n", steps, most);
            checkpoint_steps(train, &count);
            assert_true(count <= most);
            checkpoint_steps(test_format("%scheckpoint_spacing = 'log'", train), &count);
            assert_true(count <= most);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_tensors_have_the_stated_distributions),
        cmocka_unit_test(models_of_different_depth_start_alike),
        cmocka_unit_test(identity_heads_together_copy_the_stream),
        cmocka_unit_test(sinusoids_are_the_usual_ones_and_later_rules_win),
        cmocka_unit_test(patterns_match_whole_parts_of_names),
        cmocka_unit_test(patterns_name_heads),
        cmocka_unit_test(a_rule_for_one_head_leaves_the_other_as_it_was),
        cmocka_unit_test(reinit_starts_only_what_it_names_afresh),
        cmocka_unit_test(bad_rules_and_sizes_are_refused),
        cmocka_unit_test(checkpoints_are_spaced_as_asked_and_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
