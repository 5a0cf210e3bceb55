/* The backward pass against central differences of the forward one. */
#include <math.h>

#include "analyze/model/backward.h"
#include "common/base/random.h"
#include "tests/support/analysis.h"

/* The function of the logits: their dot product with fixed numbers. */
static double objective(const Model *model, const Dataset *rows, const double *const *patterns,
                        const double *direction, Cache *cache) {
    forward(model, rows->tokens, rows->longest, &(Intervention){.patterns = patterns}, cache);
    int count = rows->longest * model->spec.d_vocab_out;
    return matrix_dot(matrix_of(cache->logits, 1, count), matrix_of(direction, 1, count));
}

/* Returns the largest gradient. With `last_given`, the last head's pattern is held at its value. */
static double check_model(uint64_t seed, bool last_given) {
    ModelSpec spec = random_spec(seed);
    const Model *model = &random_model(spec, seed)->model;
    const Dataset *rows = random_rows(&spec, 1, false, seed);
    int n = rows->longest, last = model->total_heads - 1;
    Cache *intact = run_row(model, rows->tokens, n), *cache = run_row(model, rows->tokens, n);
    Gradient d = gradient_new(&test_arena, model, n);
    const double **patterns = arena_new(&test_arena, const double *, (size_t)model->total_heads);
    for (int i = 0; i < n * spec.d_vocab_out; i++) d.logits[i] = sin(i + 1);
    if (last_given && last >= 0) patterns[last] = intact->heads[last].pattern;
    objective(model, rows, patterns, d.logits, cache);
    backward(model, cache, &d);
    double largest = 0;
    for (int h = 0; h < model->total_heads; h++) {
        const double *before = patterns[h];
        Matrix64 moved = matrix_clone(&test_arena, matrix_of(intact->heads[h].pattern, n, n));
        patterns[h] = moved.data;
        for (int i = 0; i < n; i++)
            for (int j = 0; j < n; j++) {
                if (!mask_shows(head_mask(model, h, n), i, j)) continue;
                AT(moved, i, j) += 1e-6;
                double up = objective(model, rows, patterns, d.logits, cache);
                AT(moved, i, j) -= 2e-6;
                double slope = (up - objective(model, rows, patterns, d.logits, cache)) / 2e-6;
                AT(moved, i, j) += 1e-6;
                assert_close(d.patterns[h][i * n + j], slope, 1e-6 * (1 + fabs(slope)));
                largest = fmax(largest, fabs(slope));
            }
        patterns[h] = before;
    }
    return largest;
}

TEST(pattern_gradients_agree_with_central_differences) {
    int n_large = 0;
    for (uint64_t seed = 0; seed < 80; seed++) n_large += check_model(seed, seed % 3 == 0) > 0.1;
    assert_true(n_large > 30);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pattern_gradients_agree_with_central_differences),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
