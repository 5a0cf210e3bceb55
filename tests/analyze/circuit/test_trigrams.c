/* Without positions, a background of whole counts is an actual row, so the forward pass knows the
 * exact answer. */
#include <math.h>

#include "analyze/circuit/trigram.h"
#include "tests/support/circuit_case.h"

enum { TOKENS = 5, LENGTH = 12 };
static const ModelSpec SPEC = {1, 3, 10, 4, LENGTH, TOKENS, 7, .biases = true};
static double COUNTS[TOKENS] = {2, 0, 1, 3, 1};

static FirstLayer layer_of(const Model *model, double *counts) {
    Folded *folded = arena_new(&test_arena, Folded, 1);
    Background *background = arena_new(&test_arena, Background, 1);
    bool *all = arena_new(&test_arena, bool, (size_t)model->spec.d_vocab);
    assert_ok(fold_model(&test_arena, model, false, folded, &test_error));
    for (int token = 0; token < model->spec.d_vocab; token++) all[token] = true;
    *background = (Background){counts, -1, all, all, true};
    FirstLayer layer;
    assert_ok(first_layer_create(&test_arena, NULL, folded, background, &layer, &test_error));
    return layer;
}

/* The source's copy comes first, if there is one. */
static Cache run_background(const Model *model, const int *trigram, int copies) {
    int32_t tokens[LENGTH] = {trigram[SOURCE]};
    int length = copies;
    for (int token = 0; token < TOKENS; token++)
        for (int n = 0; token != trigram[SOURCE] && n < COUNTS[token]; n++)
            tokens[length++] = token;
    tokens[length++] = trigram[DESTINATION];
    return *run_row(model, tokens, length);
}

static Matrix64 last_logits(const Cache *cache) {
    return matrix_of(cache->logits + (cache->length - 1) * SPEC.d_vocab_out, 1, SPEC.d_vocab_out);
}

static double probability(const Cache *cache, int output) {
    return exp(-cross_entropy(last_logits(cache).data, SPEC.d_vocab_out, output));
}

static double check_trigram(const FirstLayer *layer, Ranked trigram) {
    const Model *model = layer->folded->model;
    int output = trigram.at[OUTPUT];
    Cache with = run_background(model, trigram.at, 1),
          without = run_background(model, trigram.at, 0);
    TrigramEffect effect;
    assert_ok(trigram_effects(&test_arena, layer, &trigram, 1, &effect, &test_error));
    assert_close(effect.with, probability(&with, output), 1e-10);
    assert_close(effect.without, probability(&without, output), 1e-10);
    Matrix64 change = matrix_clone(&test_arena, last_logits(&with));
    matrix_add(change, last_logits(&without), -1);
    centre_rows(change);
    double credited = 0;
    for (int h = 0; h < SPEC.n_heads; h++) {
        assert_close(effect.heads[h].attention,
                     with.heads[h].pattern[(with.length - 1) * with.length], 1e-10);
        credited += effect.heads[h].logit_change;
    }
    if (model->spec.normalization == NORM_NONE)
        assert_close(credited, AT(change, 0, output), 1e-10);
    return effect.with - effect.without;
}

static Ranking rank(const FirstLayer *layer, int shortlist, bool expect_complete) {
    const ModelSpec *spec = &layer->folded->model->spec;
    TokenAxis axes[] = {
        {.size = spec->d_vocab}, {.size = spec->d_vocab}, {.size = spec->d_vocab_out}};
    for (int part = 0; part < TRIGRAM_PARTS; part++)
        assert_ok(axis_choose(&test_arena, &axes[part], NULL, &test_error));
    TrigramSearch search = {axes, shortlist, .top = ranking_new(&test_arena, 3)};
    assert_ok(trigrams_rank(layer, &search, &test_error));
    assert_int_equal(search.complete, expect_complete);
    return search.top;
}

/* Sharpened, one source outweighs the rest by far more than a double's digits. */
TEST(probabilities_and_ranks_are_the_forward_passs_even_under_sharp_attention) {
    for (int n = 0; n < 8; n++) {
        const Model *model = &circuit_case(with_options(SPEC, 40 + n % 4))->subject.model;
        if (n >= 4)
            matrix_scale(matrix_of(model->heads[0].W_Q, SPEC.n_heads * SPEC.d_model, SPEC.d_head),
                         2000);
        FirstLayer layer = layer_of(model, COUNTS);
        double best = 0;
        for (int i = 0; i < TOKENS * TOKENS * SPEC.d_vocab_out; i++)
            best = fmax(
                best,
                check_trigram(&layer,
                              (Ranked){0, {i % TOKENS, i / TOKENS % TOKENS, i / TOKENS / TOKENS}}));
        Ranking top = rank(&layer, TOKENS, true);
        assert_close(top.items[0].value, best, 1e-10);
        assert_close(check_trigram(&layer, top.items[0]), best, 1e-10);
    }
}

/* Scores are linear in the rotation, so the table's are the mean of the real ones. */
TEST(rotary_keys_are_turned_by_the_mean_distance) {
    ModelSpec spec = SPEC;
    spec.positions = POSITIONS_ROTARY;
    const Model *model = &circuit_case(spec)->subject.model;
    FirstLayer layer = layer_of(model, COUNTS);
    int32_t zeros[LENGTH] = {0};
    Cache cache = *run_row(model, zeros, LENGTH);
    double sum = 0;
    for (int i = 0; i < LENGTH * LENGTH; i++) sum += cache.heads[1].scores[i];
    Matrix64 q = matrix_new(&test_arena, 1, spec.d_head);
    first_layer_project(&layer, 1, INTO_Q, 0, q);
    assert_close(matrix_dot(q, matrix_rows(layer.k[1], 0, 1)), sum / (LENGTH * (LENGTH + 1) / 2.0),
                 1e-12);
}

TEST(the_shortlist_finds_a_planted_trigram_among_many_tokens) {
    enum { MANY = 2000, WIDTH = 8 };
    CircuitCase *c = circuit_case((ModelSpec){1, 1, WIDTH, 2, 32, MANY, .d_vocab_out = MANY});
    const Model *model = &c->subject.model;
    matrix_scale(matrix_of(c->weights, 1, (int)c->layout.n_params), 0.1);
    Matrix64 W_E = matrix_of(model->W_E, MANY, WIDTH), W_U = matrix_of(model->W_U, WIDTH, MANY);
    AT(W_E, 1234, 0) = AT(W_E, 567, 1) = AT(W_U, 2, 890) = 4;
    AT(matrix_of(model->heads[0].W_K, WIDTH, 2), 0, 0) =
        AT(matrix_of(model->heads[0].W_Q, WIDTH, 2), 1, 0) = 1;
    AT(matrix_of(model->heads[0].W_V, WIDTH, 2), 0, 0) =
        AT(matrix_of(model->heads[0].W_O, 2, WIDTH), 0, 2) = 1;
    Matrix64 counts = matrix_new(&test_arena, 1, MANY);
    matrix_fill(counts, 16.0 / counts.cols);
    FirstLayer layer = layer_of(model, counts.data);
    assert_memory_equal(rank(&layer, 8, false).items[0].at, ((int[]){1234, 567, 890}),
                        3 * sizeof(int));
}

TEST(the_background_counts_what_stands_before_scored_positions) {
    CircuitCase *c = circuit_case(SPEC);
    c->rows = (Dataset){.n_rows = 1,
                        .starts = (size_t[]){0, 4},
                        .tokens = (int32_t[]){3, 1, 3, 2},
                        .targets = (int32_t[]){0, 0, UNSCORED, 0},
                        .longest = 4};
    c->subject.data = data_of_dataset(&c->rows);
    Background background;
    assert_ok(background_measure(&test_arena, &c->subject, &background, &test_error));
    assert_matrix(matrix_of(background.counts, 1, TOKENS),
                  matrix_of((double[]){0, 0.5, 0, 1.5, 0}, 1, TOKENS), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(probabilities_and_ranks_are_the_forward_passs_even_under_sharp_attention),
        cmocka_unit_test(rotary_keys_are_turned_by_the_mean_distance),
        cmocka_unit_test(the_shortlist_finds_a_planted_trigram_among_many_tokens),
        cmocka_unit_test(the_background_counts_what_stands_before_scored_positions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
