/* Every fused product rounds as the definition below does, so none depends on the machine. The
 * source is included to compile it again at widths that this machine may not have. */
#include <math.h>

#include "analyze/linalg/product.c" // NOLINT(bugprone-suspicious-include)
#include "common/base/random.h"
#include "tests/support/circuit_case.h"

#define FMA_BY_LANE(a, b, c)                                                                       \
    ({                                                                                             \
        __typeof__(c) fused = (c);                                                                 \
        for (int lane = 0; lane < LANES; lane++)                                                   \
            fused[lane] = fma((a)[lane], (b)[lane], fused[lane]);                                  \
        fused;                                                                                     \
    })

#define NAMED(x) x##_narrow
#define TARGET
#define LANES 2
#define MULTIPLY_ADD FMA_BY_LANE
#define FUSED true
#include "analyze/linalg/product_tiles.h" // NOLINT(readability-duplicate-include)

#define NAMED(x) x##_wide
#define TARGET
#define LANES 8
#define MULTIPLY_ADD FMA_BY_LANE
#define FUSED true
#include "analyze/linalg/product_tiles.h" // NOLINT(readability-duplicate-include)

/* One chain of multiply-adds for each BLOCK of the depth. */
static double defined_entry(Matrix64 a, Matrix64 b, int i, int j, double sum) {
    for (int first = 0; first < a.cols; first += BLOCK) {
        double chain = 0;
        for (int k = first; k < a.cols && k < first + BLOCK; k++)
            chain = fma(AT(a, i, k), AT(b, k, j), chain);
        sum += chain;
    }
    return sum;
}

/* For one dense column: what is left over from the fours, and then four interleaved chains. */
static double defined_dot(Matrix64 a, Matrix64 b, int i, double sum) {
    int whole = a.cols / 4 * 4;
    for (int k = whole; k < a.cols; k++) sum += AT(a, i, k) * AT(b, k, 0);
    for (int first = 0; first < 4; first++) {
        double chain = 0;
        for (int k = first; k < whole; k += 4) chain = fma(AT(a, i, k), AT(b, k, 0), chain);
        sum += chain;
    }
    return sum;
}

static Matrix64 random_matrix(Random *random, int rows, int cols) {
    Matrix64 m = matrix_new(&test_arena, rows, cols);
    for (int i = 0; i < rows * cols; i++) m.data[i] = random_normal(random);
    return m;
}

static void check_bits(Product *product, int rows, int depth, int cols, bool add) {
    Random random = random_stream(0, RANDOM_TEST, 0, 0);
    Matrix64 a = random_matrix(&random, rows, depth), b = random_matrix(&random, depth, cols);
    Matrix64 c = random_matrix(&random, rows, cols), expected = matrix_clone(&test_arena, c);
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < cols; j++) {
            double start = add ? AT(c, i, j) : 0;
            AT(expected, i, j) =
                cols == 1 ? defined_dot(a, b, i, start) : defined_entry(a, b, i, j, start);
        }
    product(c, a, b, add);
    assert_memory_equal(c.data, expected.data, sizeof(double) * (size_t)(rows * cols));
}

TEST(fused_products_give_the_same_bits_at_every_width) {
    static const int SHAPES[][3] = {{4, 5, 16}, {9, 33, 31}, {5, 520, 19},
                                    {20, 3, 1}, {20, 23, 1}, {20, 300, 1}};
    Product *products[2 + MAX_PRODUCTS] = {product_narrow, product_wide};
    int n_fused = 2 + available_products(products + 2) - 1;
    for (int p = 0; p < n_fused; p++)
        for (size_t s = 0; s < COUNT_OF(SHAPES); s++)
            for (int add = 0; add < 2; add++)
                check_bits(products[p], SHAPES[s][0], SHAPES[s][1], SHAPES[s][2], add);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fused_products_give_the_same_bits_at_every_width),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
