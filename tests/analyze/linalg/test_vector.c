/* The vector loops of every instruction set here, against libm and scalar loops. */
#include <float.h>
#include <math.h>

#include "analyze/linalg/vector.h"
#include "common/base/random.h"
#include "tests/support/support.h"

enum { LONGEST = 41 };

static void check_length(const VectorKernels *by, int n) {
    Random random = random_stream(0, RANDOM_TEST, 0, (uint64_t)n);
    double x[LONGEST + 1], y[LONGEST + 1], mixed[LONGEST + 1], stretched[LONGEST + 1];
    double terms[LONGEST + 1], sum = 0, dot = 0, below = 0, entropy = 0, total = 0, top = -INFINITY;
    for (int i = 0; i <= n; i++) {
        x[i] = random_normal(&random);
        y[i] = i % 5 ? random_uniform(&random) : 0;
    }
    x[n] = y[n] = mixed[n] = stretched[n] = terms[n] = 1e9; /* to be neither read nor written */
    by->mix(mixed, 2, x, -3, y, n);
    by->stretch(stretched, x, 1, 3, y, n);
    double exponentials = by->exponentials(x, 4, n, terms);
    for (int i = 0; i < n; i++) {
        assert_close(mixed[i], 2 * x[i] - 3 * y[i], 0);
        assert_close(stretched[i], (x[i] - 1) * 3 * y[i], 0);
        assert_close(terms[i], exp(x[i] - 4), 1e-15);
        sum += x[i];
        dot += (x[i] - 0.5) * (y[i] - 0.5);
        below += fmin(x[i], 0.3);
        entropy -= y[i] > 0 ? y[i] * log(y[i]) : 0;
        total += exp(x[i] - 4);
        top = fmax(top, x[i]);
    }
    assert_true(mixed[n] == 1e9 && stretched[n] == 1e9 && terms[n] == 1e9);
    assert_true(by->largest(x, n) == top && by->exponentials(x, 4, n, NULL) == exponentials);
    assert_close(exponentials, total, 1e-14);
    assert_close(by->sum(x, n), sum, 1e-13);
    assert_close(by->dot(x, y, 0.5, n), dot, 1e-13);
    assert_close(by->sum_below(x, 0.3, n), below, 1e-13);
    assert_close(by->entropy(y, n), entropy, 1e-13);
}

TEST(every_loop_matches_scalars_at_every_length) {
    const VectorKernels *all[MAX_VECTOR_KERNELS];
    for (int k = available_vectors(all); k-- > 0;)
        for (int n = 0; n <= LONGEST; n++) check_length(all[k], n);
}

TEST(exponentials_and_logarithms_are_good_over_their_whole_range) {
    const VectorKernels *all[MAX_VECTOR_KERNELS];
    for (int k = available_vectors(all); k-- > 0;) {
        for (int step = 1; step < 20000; step++) {
            double x = -0.035 * step, p = exp(x);
            assert_close(all[k]->exponentials(&x, 0, 1, NULL) / p, 1, 3 * DBL_EPSILON);
            assert_close(all[k]->entropy(&p, 1) / (-p * log(p)), 1, 3 * DBL_EPSILON);
        }
        double x[] = {0, -INFINITY, -1e300, -710, NAN}, terms[5];
        assert_true(isnan(all[k]->exponentials(x, 0, 5, terms)));
        assert_true(terms[0] == 1 && terms[1] == 0 && terms[2] == 0 && terms[3] == 0);
        assert_true(all[k]->entropy(terms, 4) == 0);
    }
}

TEST(fused_instruction_sets_give_the_same_bits) {
    const VectorKernels *all[MAX_VECTOR_KERNELS];
    Random random = random_stream(0, RANDOM_TEST, 0, 0);
    double x[301];
    for (int i = 0; i < 301; i++) x[i] = random_uniform(&random);
    for (int k = available_vectors(all) - 1; k-- > 0;)
        assert_true(all[k]->sum(x, 301) == all[0]->sum(x, 301) &&
                    all[k]->dot(x, x, 0.1, 301) == all[0]->dot(x, x, 0.1, 301) &&
                    all[k]->entropy(x, 301) == all[0]->entropy(x, 301) &&
                    all[k]->exponentials(x, 1, 301, NULL) == all[0]->exponentials(x, 1, 301, NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_loop_matches_scalars_at_every_length),
        cmocka_unit_test(exponentials_and_logarithms_are_good_over_their_whole_range),
        cmocka_unit_test(fused_instruction_sets_give_the_same_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
