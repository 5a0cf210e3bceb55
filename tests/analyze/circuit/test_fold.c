#include <math.h>

#include "analyze/circuit/fold.h"
#include "tests/support/circuit_case.h"

static void check_fold(ModelSpec spec) {
    CircuitCase *c = circuit_case(spec);
    Layout once, twice;
    double *folded, *again;
    Model model;
    assert_ok(fold_weights(&test_arena, &c->layout, c->weights, &once, &folded, &test_error));
    assert_ok(model_create(&test_arena, &once, folded, &model, &test_error));
    Cache before = *run_row(&c->subject.model, c->rows.tokens, spec.n_ctx);
    Cache after = *run_row(&model, c->rows.tokens, spec.n_ctx);
    assert_matrix(matrix_of(after.logits, spec.n_ctx, spec.d_vocab_out),
                  matrix_of(before.logits, spec.n_ctx, spec.d_vocab_out), 1e-11);
    for (int d = 0; model.ln_final.w && d < spec.d_model; d++)
        assert_close(model.ln_final.w[d], 1, 0);
    if (spec.normalization == NORM_LAYERNORM && spec.positions != POSITIONS_SHORTFORMER)
        assert_int_equal(once.spec.normalization, NORM_LAYERNORM_PRE);

    assert_ok(fold_weights(&test_arena, &once, folded, &twice, &again, &test_error));
    assert_matrix(matrix_of(again, 1, (int)twice.n_params),
                  matrix_of(folded, 1, (int)once.n_params), 1e-14);
}

TEST(folding_keeps_the_logits_and_twice_is_once) {
    for (int n = 0; n < N_OPTION_SETS; n++) {
        check_fold(with_options((ModelSpec){2, 3, 10, 4, 7, 11, .d_vocab_out = 5}, n));
        check_fold(
            with_options((ModelSpec){2, 2, 6, 6, 6, 6, .d_vocab_out = 6}, n)); /* all square */
    }
}

static const ModelSpec TWO_WIDE = {
    1, 1, 2, 1, 1, 2, 2, NORM_LAYERNORM, .positions = POSITIONS_SHORTFORMER};

/* Scaling W_U's columns instead would give (-4, -6). */
TEST(a_square_unembedding_is_folded_along_d_model) {
    const Model *model = &circuit_case(TWO_WIDE)->subject.model;
    set_weights(model->ln_final.w, (double[]){2, 3}, 2);
    set_weights(model->W_U, (double[]){1, 2, 3, 4}, 4);
    Folded folded;
    assert_ok(fold_model(&test_arena, model, false, &folded, &test_error));
    assert_matrix(plain_product(matrix_of((double[]){1, -1}, 1, 2), folded.W_U),
                  matrix_of((double[]){-7, -8}, 1, 2), 1e-14);
}

/* Sending the position through the folded W_Q would give 1, or -1.5 with centring. */
TEST(shortformer_positions_meet_the_unfolded_weights) {
    const Model *model = &circuit_case(TWO_WIDE)->subject.model;
    set_weights(model->layers[0].ln1.w, (double[]){2, 3}, 2);
    set_weights(model->W_pos, (double[]){1, 0}, 2);
    set_weights(model->heads[0].W_Q, (double[]){1, 1}, 2);
    Folded folded;
    assert_ok(fold_model(&test_arena, model, false, &folded, &test_error));
    const Projection *into = folded.heads[0].into;
    Matrix64 q = plain_product(matrix_of((double[]){3, 1}, 1, 2), into[INTO_Q].W);
    assert_close(AT(q, 0, 0) + AT(into[INTO_Q].positions, 0, 0), 0, 1e-14);
    assert_int_equal(into[INTO_V].positions.rows, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folding_keeps_the_logits_and_twice_is_once),
        cmocka_unit_test(a_square_unembedding_is_folded_along_d_model),
        cmocka_unit_test(shortformer_positions_meet_the_unfolded_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
