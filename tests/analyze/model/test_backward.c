/* The backward pass against central differences of the forward one. */
#include <math.h>

#include "analyze/model/backward.h"
#include "common/base/random.h"
#include "tests/support/analysis.h"

/* The function of the logits is their dot product with fixed numbers, from row `first` on. */
typedef struct {
    Matrix64 direction;
    int first;
    Matrix64 *dpatterns; /* [total_heads] */
} Objective;

static double objective(const Model *model, const Dataset *rows, const double *const *patterns,
                        const Objective *job, Cache *cache) {
    forward(model, rows->tokens, rows->longest, &(Intervention){.patterns = patterns}, cache);
    Matrix64 logits = matrix_of(cache->logits, rows->longest, model->spec.d_vocab_out);
    return matrix_dot(rows_from(logits, job->first), rows_from(job->direction, job->first));
}

static void give_direction(void *context, int position, double *dlogits) {
    const Objective *job = context;
    matrix_copy(matrix_of(dlogits, 1, job->direction.cols),
                matrix_rows(job->direction, position, 1));
}

static void take_pattern(void *context, int head, Matrix64 dpattern) {
    const Objective *job = context;
    matrix_copy(rows_from(job->dpatterns[head], dpattern.cols - dpattern.rows), dpattern);
}

/* Returns the largest gradient. With `last_given`, the last head's pattern is held at its value. */
static double check_model(uint64_t seed, bool last_given) {
    ModelSpec spec = random_spec(seed);
    const Model *model = &random_model(spec, seed)->model;
    const Dataset *rows = random_rows(&spec, 1, false, seed);
    int n = rows->longest, last = model->total_heads - 1;
    Cache *intact = run_row(model, rows->tokens, n), *cache = run_row(model, rows->tokens, n);
    Gradient d = gradient_new(&test_arena, model, n);
    Objective job = {matrix_new(&test_arena, n, spec.d_vocab_out),
                     seed % 2 ? (int)(seed / 2) % n : 0,
                     arena_new(&test_arena, Matrix64, (size_t)model->total_heads)};
    const double **patterns = arena_new(&test_arena, const double *, (size_t)model->total_heads);
    for (int i = 0; i < n * spec.d_vocab_out; i++) job.direction.data[i] = sin(i + 1);
    for (int h = 0; h <= last; h++) job.dpatterns[h] = matrix_new(&test_arena, n, n);
    if (last_given && last >= 0) patterns[last] = intact->heads[last].pattern;
    forward(model, rows->tokens, n,
            &(Intervention){.patterns = patterns, .first_wanted = job.first}, cache);
    backward(model, cache, &(Backward){give_direction, take_pattern, .context = &job}, &d);
    double largest = 0;
    for (int h = 0; h < model->total_heads; h++) {
        const double *before = patterns[h];
        Matrix64 moved = matrix_clone(&test_arena, matrix_of(intact->heads[h].pattern, n, n));
        patterns[h] = moved.data;
        for (int i = 0; i < n; i++)
            for (int j = 0; j < n; j++) {
                if (!mask_shows(head_mask(model, h, n), i, j)) continue;
                AT(moved, i, j) += 1e-6;
                double up = objective(model, rows, patterns, &job, cache);
                AT(moved, i, j) -= 2e-6;
                double slope = (up - objective(model, rows, patterns, &job, cache)) / 2e-6;
                AT(moved, i, j) += 1e-6;
                assert_close(AT(job.dpatterns[h], i, j), slope, 1e-6 * (1 + fabs(slope)));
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
