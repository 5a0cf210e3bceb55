/* Integrated gradients against the forward pass's own cuts. */
#include <math.h>

#include "analyze/measure/attribution.h"
#include "analyze/model/backward.h"
#include "tests/support/analysis.h"

/* The gradient of weights . logits along `direction`, for each reader. */
typedef struct {
    Matrix64 direction, weights;
    double *slopes;
} Slopes;

static void give_weights(void *context, int position, double *dlogits) {
    const Slopes *job = context;
    matrix_copy(matrix_of(dlogits, 1, job->weights.cols), matrix_rows(job->weights, position, 1));
}

static void take_slope(void *context, int reader, Matrix64 dx) {
    const Slopes *job = context;
    job->slopes[reader] = matrix_dot(rows_from(job->direction, job->direction.rows - dx.rows), dx);
}

/* weights . logits, where one reader hears the tokens' embeddings moved by step * direction. */
static double moved(const Model *model, const Dataset *rows, int reader, Matrix64 direction,
                    double step, Matrix64 weights) {
    Cache *run = run_row(model, rows->tokens, rows->longest);
    Matrix64 tokens = matrix_clone(
        &test_arena, matrix_of(run->writes[WRITER_TOKENS], direction.rows, direction.cols));
    matrix_add(tokens, direction, step);
    bool *cut = ablation_new_cuts(&test_arena, model, 1, &test_error);
    cut[edge_place(model, (Edge){WRITER_TOKENS, reader})] = true;
    forward(model, rows->tokens, rows->longest, &(Intervention){cut, .stand_ins = &tokens.data},
            run);
    return matrix_dot(matrix_of(run->logits, weights.rows, weights.cols), weights);
}

TEST(each_reader_s_gradient_agrees_with_central_differences) {
    int n_large = 0;
    for (uint64_t seed = 0; seed < 60; seed++) {
        ModelSpec spec = random_spec(seed);
        const Model *model = &random_model(spec, seed)->model;
        const Dataset *rows = random_rows(&spec, 1, false, seed);
        int n = rows->longest, n_readers = logits_reader(model) + 1;
        Matrix64 weights = matrix_new(&test_arena, n, spec.d_vocab_out);
        Slopes job = {matrix_new(&test_arena, n, spec.d_model), weights,
                      arena_new(&test_arena, double, (size_t)n_readers)};
        Gradient d = gradient_new(&test_arena, model, n);
        for (int i = 0; i < n * spec.d_model; i++) job.direction.data[i] = cos(i * i);
        for (int i = 0; i < n * spec.d_vocab_out; i++)
            weights.data[i] = rows->targets[i / spec.d_vocab_out] == UNSCORED ? 0 : sin(i + 1);
        Backward wanted = {give_weights, .at_reader = take_slope, .context = &job,
                           .targets = rows->targets};
        backward(model, run_row(model, rows->tokens, n), &wanted, &d);
        for (int r = 0; r < n_readers; r++) {
            double slope = (moved(model, rows, r, job.direction, 1e-6, weights) -
                            moved(model, rows, r, job.direction, -1e-6, weights)) /
                           2e-6;
            assert_close(job.slopes[r], slope, 1e-6 * (1 + fabs(slope)));
            n_large += fabs(slope) > 0.1;
        }
    }
    assert_true(n_large > 200);
}

TEST(the_scores_add_up_to_the_cost_of_cutting_every_edge) {
    int n_large = 0;
    for (uint64_t seed = 0; seed < 18; seed++) {
        ModelSpec spec = random_spec(seed);
        Subject subject =
            subject_on_rows(random_model(spec, seed), random_rows(&spec, 3, true, seed));
        const Model *model = &subject.model;
        Criterion criterion = {.kind = (CriterionKind)(seed % 3)};
        double *scores = arena_new(&test_arena, double, edge_set_size(model)), sum = 0;
        assert_ok(attribute_edges(&subject, criterion, 400, scores, &test_error));
        for (size_t e = 0; e < edge_set_size(model); e++) sum += scores[e];

        bool *cut = ablation_new_cuts(&test_arena, model, 1, &test_error);
        edge_set_add_writer(model, cut, WRITER_POSITIONS);
        edge_set_invert(model, cut);
        Ablation all = {
            .with = ABLATE_RESAMPLE, .n_trials = 1, .cuts = cut, .criterion = criterion};
        Effect effect;
        assert_ok(ablation_measure(&subject, &all, &effect, &test_error));
        assert_close(sum, effect.change, 1e-3 * (1 + fabs(effect.change)));
        n_large += fabs(effect.change) > 0.1;
    }
    assert_true(n_large > 9);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_reader_s_gradient_agrees_with_central_differences),
        cmocka_unit_test(the_scores_add_up_to_the_cost_of_cutting_every_edge),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
