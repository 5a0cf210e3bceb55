#include <math.h>

#include "analyze/linalg/eigen.h"
#include "analyze/linalg/factored.h"
#include "analyze/linalg/reflect.h"
#include "analyze/linalg/svd.h"
#include "analyze/linalg/triangular.h"
#include "common/base/random.h"
#include "tests/support/circuit_case.h"

static Matrix64 random_matrix(int rows, int cols) {
    static uint64_t drawn;
    Random random = random_stream(0, RANDOM_TEST, 0, drawn++);
    Matrix64 m = matrix_new(&test_arena, rows, cols);
    for (int i = 0; i < rows * cols; i++) m.data[i] = random_normal(&random);
    return m;
}

/* Dense, transposed, or a block inside a larger matrix. */
static Matrix64 random_view(int rows, int cols, int layout) {
    if (layout == 0) return random_matrix(rows, cols);
    if (layout == 1) return transposed(random_matrix(cols, rows));
    return matrix_block(random_matrix(rows + 2, cols + 3), 1, 2, rows, cols);
}

static void check_product(Product *product, int rows, int depth, int cols, int variant) {
    bool add = variant % 2;
    Matrix64 a = random_view(rows, depth, variant % 3),
             b = random_view(depth, cols, variant / 3 % 3);
    Matrix64 around = random_view(rows + 2, cols + 2, variant / 9 % 2);
    Matrix64 expected = matrix_clone(&test_arena, around);
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < cols; j++) {
            if (!add) AT(expected, i + 1, j + 1) = 0, AT(around, i + 1, j + 1) = NAN;
            for (int k = 0; k < depth; k++) AT(expected, i + 1, j + 1) += AT(a, i, k) * AT(b, k, j);
        }
    product(matrix_block(around, 1, 1, rows, cols), a, b, add);
    assert_matrix(around, expected, 1e-12);
}

TEST(every_product_matches_three_loops_and_stays_inside_its_output) {
    static const int SHAPES[][3] = {{1, 1, 1},   {3, 0, 2},   {0, 2, 2},   {4, 5, 16},
                                    {5, 7, 17},  {9, 33, 31}, {260, 3, 9}, {5, 520, 8},
                                    {4, 3, 300}, {6, 19, 1},  {3, 4, 330}};
    Product *products[MAX_PRODUCTS];
    for (int p = available_products(products); p-- > 0;)
        for (size_t s = 0; s < COUNT_OF(SHAPES); s++)
            for (int variant = 0; variant < 18; variant++)
                check_product(products[p], SHAPES[s][0], SHAPES[s][1], SHAPES[s][2], variant);
}

TEST(causal_products_match_the_full_ones) {
    static const int LENGTHS[] = {1, 5, 64, 65, 200};
    for (size_t n = 0; n < COUNT_OF(LENGTHS); n++) {
        int length = LENGTHS[n];
        Matrix64 a = random_matrix(length, 3), b = random_matrix(3, length);
        Matrix64 square = random_matrix(length, length), expected = plain_product(a, b);
        for (int i = 0; i < length; i++)
            for (int j = i + 1; j < length; j++) AT(expected, i, j) = 0;
        multiply_into_causal(square, a, b);
        assert_matrix(square, expected, 1e-12);
        Matrix64 mixed = random_matrix(length, 3);
        multiply_causal(mixed, square, a);
        assert_matrix(mixed, plain_product(expected, a), 1e-11);
    }
}

TEST(a_failed_arena_gives_empty_matrices) {
    Arena failed = {.failed = true};
    Matrix64 m = random_matrix(3, 3), values;
    Factored f = factored_between(&failed, m, (Factored){m, m}, m);
    assert_int_equal(factored_core(&failed, f).rows, 0);
    assert_false(factored_eigenvalues(&failed, f, &values, &test_error));
}

/* Its transpose has other singular vectors, and plain shifts never converge on it. */
TEST(a_scaled_cycle_has_known_singular_vectors_and_eigenvalues) {
    Matrix64 m = matrix_of((double[]){0, 3, 0, 0, 0, 2, 1, 0, 0}, 3, 3), values;
    Svd s;
    assert_ok(svd(&test_arena, m, &s, &test_error));
    assert_matrix(matrix_of(s.values, 1, 3), matrix_of((double[]){3, 2, 1}, 1, 3), 1e-14);
    assert_close(fabs(AT(s.v, 1, 0)), 1, 1e-14);
    assert_ok(eigenvalues(&test_arena, m, &values, &test_error));
    for (int i = 0; i < 3; i++) {
        bool real = AT(values, i, 1) == 0;
        assert_close(AT(values, i, 0), real ? cbrt(6) : -cbrt(6) / 2, 1e-13);
        assert_close(fabs(AT(values, i, 1)), real ? 0 : cbrt(6) * sqrt(0.75), 1e-13);
    }
    assert_close(positivity(values), 0, 1e-14);
}

TEST(the_svd_rebuilds_its_matrix_from_orthonormal_vectors) {
    static const int SHAPES[][3] = {{1, 1, 1}, {7, 3, 3}, {3, 7, 3}, {20, 20, 20}, {12, 15, 4}};
    for (size_t n = 0; n < COUNT_OF(SHAPES); n++) {
        int rank = SHAPES[n][2];
        Factored f = {random_matrix(SHAPES[n][0], rank), random_matrix(rank, SHAPES[n][1])};
        Matrix64 m = factored_dense(&test_arena, f), identity = matrix_new(&test_arena, rank, rank);
        Svd s;
        assert_ok(svd(&test_arena, m, &s, &test_error));
        Matrix64 u = matrix_cols(s.u, 0, rank), v = matrix_cols(s.v, 0, rank);
        for (int i = 0; i < rank; i++) AT(identity, i, i) = 1;
        assert_matrix(matrix_product(&test_arena, transposed(u), u), identity, 1e-12);
        assert_matrix(matrix_product(&test_arena, transposed(v), v), identity, 1e-12);
        for (int i = 0; i < rank; i++) matrix_scale(matrix_cols(u, i, 1), s.values[i]);
        assert_matrix(matrix_product(&test_arena, u, transposed(v)), m, 1e-12);
    }
}

static void turn_at_random(Matrix64 m) {
    double *v = arena_new(&test_arena, double, (size_t)m.rows);
    for (int i = 0; i < m.rows; i++) {
        reflection_for(random_matrix(m.rows, 1), v);
        reflect(m, v);
        reflect(transposed(m), v);
    }
}

TEST(planted_eigenvalues_are_found_in_any_basis) {
    for (int n = 1; n <= 40; n++) {
        Matrix64 m = random_matrix(n, n), expected = matrix_new(&test_arena, n, 2), values;
        matrix_scale(m, 0.2);
        for (int i = 0; i < n; i++) {
            matrix_fill(matrix_block(m, i, 0, 1, i), 0);
            AT(m, i, i) = AT(expected, i, 0) = (i % 2 ? -1 : 1) * (n - i);
            if (i % 3 != 1) continue;
            AT(m, i, i) = AT(expected, i, 0) = AT(m, i - 1, i - 1);
            AT(m, i - 1, i) = AT(expected, i - 1, 1) = 0.5;
            AT(m, i, i - 1) = AT(expected, i, 1) = -0.5;
        }
        turn_at_random(m);
        assert_ok(eigenvalues(&test_arena, m, &values, &test_error));
        assert_matrix(values, expected, 1e-11);
    }
}

TEST(permutations_identities_and_zeros_converge) {
    for (int n = 2; n <= 24; n++)
        for (int shift = 0; shift < 3; shift++) {
            Matrix64 m = matrix_new(&test_arena, n, n), values;
            assert_ok(eigenvalues(&test_arena, m, &values, &test_error));
            assert_true(isnan(positivity(values)));
            for (int i = 0; i < n; i++) AT(m, i, (i + shift) % n) = 1;
            if (shift != 1) turn_at_random(m);
            Svd s;
            assert_ok(svd(&test_arena, m, &s, &test_error));
            assert_close(s.values[n - 1], 1, 1e-12);
            assert_ok(eigenvalues(&test_arena, m, &values, &test_error));
            assert_close(positivity(values), shift % n == 0, 1e-12);
        }
}

TEST(factored_results_match_the_dense_product) {
    Factored f = {random_matrix(200, 5), random_matrix(5, 200)};
    Matrix64 dense = factored_dense(&test_arena, f), few, all;
    assert_close(matrix_norm(factored_core(&test_arena, f)), matrix_norm(dense), 1e-10);
    assert_ok(factored_eigenvalues(&test_arena, f, &few, &test_error));
    assert_ok(eigenvalues(&test_arena, dense, &all, &test_error));
    assert_matrix(few, matrix_rows(all, 0, 5), 1e-10);
    Factored wide = {random_matrix(3, 8), random_matrix(8, 4)};
    assert_close(matrix_norm(factored_core(&test_arena, wide)),
                 matrix_norm(factored_dense(&test_arena, wide)), 1e-12);
}

/* Past one panel and one band of rows, and of low rank too. */
TEST(triangular_factors_and_singular_values_agree_with_the_svd) {
    static const int SHAPES[][3] = {{500, 70, 70}, {300, 40, 3}, {5, 9, 9}, {1, 1, 1}, {33, 32, 0}};
    for (size_t n = 0; n < COUNT_OF(SHAPES); n++) {
        const int *shape = SHAPES[n];
        Matrix64 m =
            plain_product(random_matrix(shape[0], shape[2]), random_matrix(shape[2], shape[1]));
        Matrix64 r = triangular_factor(&test_arena, m);
        assert_matrix(plain_product(transposed(r), r), plain_product(transposed(m), m), 1e-9);
        Svd s;
        assert_ok(svd(&test_arena, m, &s, &test_error));
        assert_matrix(singular_values(&test_arena, m), matrix_of(s.values, 1, s.count), 1e-10);
        assert_matrix(singular_values(&test_arena, r), matrix_of(s.values, 1, s.count), 1e-10);
    }
    Matrix64 ones = singular_values(&test_arena, matrix_identity(&test_arena, 16));
    for (int i = 0; i < 16; i++) assert_close(AT(ones, 0, i), 1, 1e-15);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(triangular_factors_and_singular_values_agree_with_the_svd),
        cmocka_unit_test(every_product_matches_three_loops_and_stays_inside_its_output),
        cmocka_unit_test(a_failed_arena_gives_empty_matrices),
        cmocka_unit_test(a_scaled_cycle_has_known_singular_vectors_and_eigenvalues),
        cmocka_unit_test(the_svd_rebuilds_its_matrix_from_orthonormal_vectors),
        cmocka_unit_test(planted_eigenvalues_are_found_in_any_basis),
        cmocka_unit_test(permutations_identities_and_zeros_converge),
        cmocka_unit_test(factored_results_match_the_dense_product),
        cmocka_unit_test(causal_products_match_the_full_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
