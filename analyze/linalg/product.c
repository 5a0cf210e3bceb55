/* multiply and multiply_add, on the best instructions that the machine has. */
#include "analyze/linalg/matrix.h"

#include <string.h>

enum { TILE_ROWS = 4, BLOCK = 256, CAUSAL_ROWS = 64 };

/* Unrolled, so that an array indexed by `i` can live in registers. */
#define EACH_TILE_ROW _Pragma("GCC unroll 4") for (int i = 0; i < TILE_ROWS; i++)

static int at_most(int limit, int n) {
    return n < limit ? n : limit;
}

static void by_blocks(Product *block, Matrix64 c, Matrix64 a, Matrix64 b, bool add) {
    if (!c.data || !a.data || !b.data) return;
    if (a.cols == 0 && !add) matrix_fill(c, 0);
    for (int i = 0; i < c.rows; i += BLOCK) {
        int rows = at_most(BLOCK, c.rows - i);
        for (int k = 0; k < a.cols; k += BLOCK) {
            int depth = at_most(BLOCK, a.cols - k);
            block(matrix_rows(c, i, rows), matrix_block(a, i, k, rows, depth),
                  matrix_rows(b, k, depth), add || k > 0);
        }
    }
}

/* For any machine, so it is not fused: without the instruction, libm's fma is many times slower. */
#define NAMED(x) x##_portable
#define TARGET
#define LANES 2
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#define FUSED false
#include "analyze/linalg/product_tiles.h"

#ifdef __x86_64__
#include <immintrin.h>

#define NAMED(x) x##_avx2
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 4
#define MULTIPLY_ADD _mm256_fmadd_pd
#define FUSED true
#include "analyze/linalg/product_tiles.h" // NOLINT(readability-duplicate-include)

#define NAMED(x) x##_avx512
#define TARGET __attribute__((target("avx512f")))
#define LANES 8
#define MULTIPLY_ADD _mm512_fmadd_pd
#define FUSED true
#include "analyze/linalg/product_tiles.h" // NOLINT(readability-duplicate-include)

#elif defined(__aarch64__)
#include <arm_neon.h>

#define NAMED(x) x##_neon
#define TARGET
#define LANES 2
#define MULTIPLY_ADD(a, b, c) vfmaq_f64(c, a, b)
#define FUSED true
#include "analyze/linalg/product_tiles.h" // NOLINT(readability-duplicate-include)
#endif

int available_products(Product *products[MAX_PRODUCTS]) {
    int n = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f")) products[n++] = product_avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        products[n++] = product_avx2;
#elif defined(__aarch64__)
    products[n++] = product_neon;
#endif
    products[n++] = product_portable;
    return n;
}

static Product *fastest_product(void) {
    Product *products[MAX_PRODUCTS];
    available_products(products);
    return products[0];
}

void multiply(Matrix64 c, Matrix64 a, Matrix64 b) {
    fastest_product()(c, a, b, false);
}

void multiply_add(Matrix64 c, Matrix64 a, Matrix64 b) {
    fastest_product()(c, a, b, true);
}

void multiply_causal(Matrix64 c, Matrix64 a, Matrix64 b) {
    for (int i = 0; i < c.rows; i += CAUSAL_ROWS) {
        int rows = at_most(CAUSAL_ROWS, c.rows - i);
        multiply(matrix_rows(c, i, rows), matrix_block(a, i, 0, rows, i + rows),
                 matrix_rows(b, 0, i + rows));
    }
}

void multiply_into_causal(Matrix64 c, Matrix64 a, Matrix64 b) {
    for (int i = 0; i < c.rows; i += CAUSAL_ROWS) {
        int rows = at_most(CAUSAL_ROWS, c.rows - i);
        multiply(matrix_block(c, i, 0, rows, i + rows), matrix_rows(a, i, rows),
                 matrix_cols(b, 0, i + rows));
    }
    for (int i = 0; i + 1 < c.rows; i++)
        memset(&AT(c, i, i + 1), 0, sizeof(double) * (size_t)(c.cols - i - 1));
}
