/* The float64 forward pass: properties on random models, and values worked out by hand. */
#include <math.h>
#include <string.h>

#include "analyze/model/graph.h"
#include "tests/support/plain_model.h"

enum { N_MODELS = 120 };

typedef struct {
    const Model *model;
    int32_t *tokens;
    int length;
    Cache *intact;
} Case;

static Case random_case(uint64_t seed) {
    ModelSpec spec = random_spec(seed);
    Case made = {&random_model(spec, seed)->model, random_rows(&spec, 1, false, seed)->tokens,
                 spec.n_ctx, NULL};
    made.intact = run_row(made.model, made.tokens, made.length);
    return made;
}

static Matrix64 logits_of(const Case *c, const Cache *cache) {
    return matrix_of(cache->logits, cache->length, c->model->spec.d_vocab_out);
}

static bool *random_cut(const Model *model, uint64_t seed, int one_in) {
    Random random = random_stream(seed, RANDOM_TEST, 9, 0);
    int n_edges;
    const Edge *edges = graph_edges(&test_arena, model, &n_edges);
    bool *cut = arena_new(&test_arena, bool, edge_set_size(model));
    for (int e = 0; e < n_edges; e++)
        cut[edge_place(model, edges[e])] = random_below(&random, one_in) == 0;
    return cut;
}

/* Stand-ins from another model's run, so that even the positions differ. */
static Intervention random_intervention(const Case *c, uint64_t seed) {
    const Model *other = &random_model(c->model->spec, seed + 1000)->model;
    return (Intervention){.cut = random_cut(c->model, seed, 3),
                          .stand_ins = run_row(other, c->tokens, c->length)->writes,
                          .moved_to = arena_new(&test_arena, int, (size_t)c->length)};
}

static Cache *run_changed(const Case *c, const Intervention *change) {
    Cache *cache = run_row(c->model, c->tokens, c->length);
    forward(c->model, c->tokens, c->length, change, cache);
    return cache;
}

TEST(logits_match_a_plain_implementation_at_any_shape) {
    for (uint64_t seed = 0; seed < N_MODELS; seed++) {
        Case c = random_case(seed);
        assert_close(largest_difference(logits_of(&c, c.intact),
                                        plain_logits(c.model, c.tokens, c.length, NULL, NULL)),
                     0, 1e-9);
    }
}

TEST(cut_edges_match_a_plain_implementation) {
    int n_changed = 0;
    for (uint64_t seed = 0; seed < N_MODELS; seed++) {
        Case c = random_case(seed);
        Intervention change = random_intervention(&c, seed);
        Matrix64 logits = logits_of(&c, run_changed(&c, &change));
        assert_close(largest_difference(logits, plain_logits(c.model, c.tokens, c.length,
                                                             change.cut, change.stand_ins)),
                     0, 1e-9);
        n_changed += largest_difference(logits, logits_of(&c, c.intact)) > 1e-3;
    }
    assert_true(n_changed > N_MODELS / 2);
}

TEST(reusing_untouched_heads_changes_no_bit) {
    int n_reused = 0;
    for (uint64_t seed = 0; seed < N_MODELS; seed++) {
        Case c = random_case(seed);
        Intervention before = random_intervention(&c, seed), after = before;
        bool *cut = random_cut(c.model, seed + 1, 15), known[9], same_input[9 * READERS_PER_HEAD];
        for (size_t i = 0; i < edge_set_size(c.model); i++) cut[i] ^= before.cut[i];
        after.cut = cut;
        Matrix64 rerun = logits_of(&c, run_changed(&c, &after));
        find_untouched_heads(c.model, before.cut, cut, known, same_input);
        after.known = run_changed(&c, &before);
        after.is_known = known;
        after.known_readers = seed % 4 ? same_input : NULL;
        assert_close(largest_difference(logits_of(&c, run_changed(&c, &after)), rerun), 0, 0);
        for (int h = 0; h < c.model->total_heads; h++) n_reused += known[h];
    }
    assert_true(n_reused > N_MODELS / 2);
}

/* The cache starts with another row's run, so that nothing stale can pass. */
TEST(wanting_only_the_last_logits_changes_no_bit_of_them) {
    for (uint64_t seed = 0; seed < N_MODELS; seed++) {
        Case c = random_case(seed);
        Intervention change = seed % 4 ? random_intervention(&c, seed) : (Intervention){0};
        Matrix64 whole = logits_of(&c, run_changed(&c, &change));
        Cache *cache =
            run_row(c.model, random_rows(&c.model->spec, 1, false, seed + 1)->tokens, c.length);
        int first = change.first_wanted = (int)(seed / 4 % (uint64_t)c.length);
        change.only_final = seed % 3 > 0;
        forward(c.model, c.tokens, c.length, &change, cache);
        assert_close(
            largest_difference(rows_from(logits_of(&c, cache), first), rows_from(whole, first)), 0,
            0);
    }
}

TEST(later_tokens_leave_earlier_logits_bit_identical) {
    for (uint64_t seed = 0; seed < N_MODELS; seed++) {
        Case c = random_case(seed);
        if (model_sees_future(c.model)) continue;
        int kept = c.length / 2;
        for (int i = kept; i < c.length; i++)
            c.tokens[i] = (c.tokens[i] + 1) % c.model->spec.d_vocab;
        size_t bytes = sizeof(double) * (size_t)(kept * c.model->spec.d_vocab_out);
        assert_true(memcmp(run_row(c.model, c.tokens, c.length)->logits, c.intact->logits, bytes) ==
                    0);
    }
}

TEST(a_short_row_in_a_used_cache_is_a_prefix_of_the_long_one) {
    for (uint64_t seed = 0; seed < N_MODELS; seed++) {
        Case c = random_case(seed);
        if (model_sees_future(c.model)) continue;
        Cache *used = run_row(c.model, c.tokens, c.length);
        forward(c.model, c.tokens, (c.length + 1) / 2, NULL, used);
        assert_close(largest_difference(logits_of(&c, used), logits_of(&c, c.intact)), 0, 1e-12);
    }
}

TEST(concatenated_heads_times_W_O_are_the_sum_of_the_results) {
    for (uint64_t seed = 0; seed < N_MODELS; seed++) {
        Case c = random_case(seed);
        const ModelSpec *spec = &c.model->spec;
        for (int l = 0; l < spec->n_layers; l++) {
            Matrix64 joined = matrix_new(&test_arena, c.length, spec->n_heads * spec->d_head);
            Matrix64 sum = matrix_new(&test_arena, c.length, spec->d_model);
            for (int h = 0; h < spec->n_heads; h++) {
                const HeadCache *head = &c.intact->heads[l * spec->n_heads + h];
                matrix_copy(matrix_cols(joined, h * spec->d_head, spec->d_head),
                            matrix_of(head->z, c.length, spec->d_head));
                matrix_add(sum, matrix_of(head->result, c.length, spec->d_model), 1);
            }
            Matrix64 W_O = matrix_of(c.model->layers[l].heads->W_O, joined.cols, spec->d_model);
            assert_close(largest_difference(matrix_product(&test_arena, joined, W_O), sum), 0,
                         1e-12);
        }
    }
}

/* One head on two tokens, with d_model 2. */
static TestModel *tiny_model(Normalization normalization, Positions positions, int d_head) {
    return blank_model((ModelSpec){.n_layers = 1,
                                   .n_heads = 1,
                                   .d_model = 2,
                                   .d_head = d_head,
                                   .n_ctx = 2,
                                   .d_vocab = 2,
                                   .d_vocab_out = 2,
                                   .normalization = normalization,
                                   .positions = positions});
}

static void set_weights(TestModel *model, TensorKind kind, const double *values) {
    Matrix64 m = weights_of(model, kind, 0, 0);
    matrix_copy(m, matrix_of(values, m.rows, m.cols));
}

/* A mask of -1e5 would lose to it, and let position 0 see the future. */
TEST(a_very_negative_score_does_not_leak_the_future) {
    TestModel *model = tiny_model(NORM_NONE, POSITIONS_NONE, 1);
    set_weights(model, TENSOR_W_E, (double[]){1, 0, 0, 1});
    set_weights(model, TENSOR_W_Q, (double[]){1, 1});
    set_weights(model, TENSOR_W_K, (double[]){-2e5, 0});
    const HeadCache *head = run_row(&model->model, (int32_t[]){0, 1}, 2)->heads;
    assert_close(head->scores[0], -2e5, 0);
    assert_close(head->pattern[0], 1, 0);
    assert_close(head->pattern[1], 0, 0);
}

/* Adding the position before the norm would give q = -1. The tolerance allows for epsilon. */
TEST(shortformer_positions_join_after_the_norm_and_skip_the_values) {
    TestModel *model = tiny_model(NORM_LAYERNORM, POSITIONS_SHORTFORMER, 2);
    set_weights(model, TENSOR_W_E, (double[]){3, 1, 0, 0});
    set_weights(model, TENSOR_LN1_W, (double[]){2, 3});
    set_weights(model, TENSOR_W_POS, (double[]){1, 0, 0, 0});
    set_weights(model, TENSOR_W_Q, (double[]){1, 0, 1, 0});
    set_weights(model, TENSOR_W_V, (double[]){1, 0, 0, 1});
    const HeadCache *head = run_row(&model->model, (int32_t[]){0}, 1)->heads;
    assert_close(head->q[0], 0, 1e-4);
    assert_close(head->v[0], 2, 1e-4);
    assert_close(head->v[1], -3, 1e-4);
}

TEST(rotary_pairs_a_coordinate_with_the_one_half_a_head_on) {
    double q[] = {1, 0, 0, 0, 1, 0, 0, 0}, expected[] = {1, 0, 0, 0, 0.5403, 0, 0.8415, 0};
    rotate(&tiny_model(NORM_NONE, POSITIONS_ROTARY, 4)->model, q, 2);
    for (size_t i = 0; i < COUNT_OF(q); i++) assert_close(q[i], expected[i], 1e-4);
}

TEST(layernorm_divides_by_the_width_with_epsilon_inside_the_root) {
    Model model = {.spec = {.d_model = 3, .normalization = NORM_LAYERNORM_PRE}};
    double x[] = {1, 2, 3}, scale;
    norm_scale(&model, x, 1, &scale);
    norm_linear(&model, &(Norm){0}, x, &scale, 1, x);
    assert_close(x[0], -1.224736, 1e-6);
    assert_close(x[1], 0, 0);
}

TEST(losses_keep_their_digits_at_both_extremes) {
    assert_close(cross_entropy((double[]){20, 0}, 2, 0), 2.0611536e-9, 1e-16);
    assert_close(cross_entropy((double[]){60, 0}, 2, 0) / exp(-60), 1, 1e-12);
    assert_close(cross_entropy((double[]){1e8, 1e8}, 2, 0), log(2), 1e-15);
    assert_close(cross_entropy((double[]){0, 2000}, 2, 0), 2000, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(logits_match_a_plain_implementation_at_any_shape),
        cmocka_unit_test(cut_edges_match_a_plain_implementation),
        cmocka_unit_test(reusing_untouched_heads_changes_no_bit),
        cmocka_unit_test(wanting_only_the_last_logits_changes_no_bit_of_them),
        cmocka_unit_test(later_tokens_leave_earlier_logits_bit_identical),
        cmocka_unit_test(a_short_row_in_a_used_cache_is_a_prefix_of_the_long_one),
        cmocka_unit_test(concatenated_heads_times_W_O_are_the_sum_of_the_results),
        cmocka_unit_test(a_very_negative_score_does_not_leak_the_future),
        cmocka_unit_test(shortformer_positions_join_after_the_norm_and_skip_the_values),
        cmocka_unit_test(rotary_pairs_a_coordinate_with_the_one_half_a_head_on),
        cmocka_unit_test(layernorm_divides_by_the_width_with_epsilon_inside_the_root),
        cmocka_unit_test(losses_keep_their_digits_at_both_extremes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
