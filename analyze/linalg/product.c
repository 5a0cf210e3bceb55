/* multiply and multiply_add, on the best instructions that the machine has. */
#include "analyze/linalg/matrix.h"

#include <string.h>

enum { BLOCK = 256, BAND = 2 * BLOCK, CAUSAL_ROWS = 32 };

/* So that an array indexed by the loop's counter can live in registers. */
#define UNROLLED _Pragma("GCC unroll 8")

static int at_most(int limit, int n) {
    return n < limit ? n : limit;
}

/* A band of c's columns is finished before the next, so that it stays in cache between blocks. */
static void by_blocks(Product *block, Matrix64 c, Matrix64 a, Matrix64 b, bool add) {
    if (!c.data || !a.data || !b.data) return;
    if (a.cols == 0 && !add) matrix_fill(c, 0);
    for (int j = 0; j < c.cols; j += BAND)
        for (int i = 0; i < c.rows; i += BLOCK)
            for (int k = 0; k < a.cols; k += BLOCK) {
                int rows = at_most(BLOCK, c.rows - i), cols = at_most(BAND, c.cols - j);
                int depth = at_most(BLOCK, a.cols - k);
                block(matrix_block(c, i, j, rows, cols), matrix_block(a, i, k, rows, depth),
                      matrix_block(b, k, j, depth, cols), add || k > 0);
            }
}

#define KERNEL_SOURCE "analyze/linalg/product_tiles.h"
#include "analyze/linalg/each_target.h"

int available_products(Product *products[MAX_PRODUCTS]) {
    int n = 0;
    LIST_AVAILABLE(products, n, product);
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

/* The context is c, a and b. Each item is a band of c, across its longer side. */
static void multiply_band(void *context, int item, int thread) {
    const Matrix64 *m = context;
    int first = item * BAND;
    (void)thread;
    if (m[0].rows >= m[0].cols) {
        int rows = at_most(BAND, m[0].rows - first);
        multiply(matrix_rows(m[0], first, rows), matrix_rows(m[1], first, rows), m[2]);
    } else {
        int cols = at_most(BAND, m[0].cols - first);
        multiply(matrix_cols(m[0], first, cols), m[1], matrix_cols(m[2], first, cols));
    }
}

void multiply_on(Pool *pool, Matrix64 c, Matrix64 a, Matrix64 b) {
    int side = c.rows > c.cols ? c.rows : c.cols;
    if (!c.data || !a.data || !b.data) return;
    pool_run(pool, (side + BAND - 1) / BAND, multiply_band, (Matrix64[]){c, a, b});
}

void multiply_causal(Matrix64 c, Matrix64 a, Matrix64 b) {
    for (int i = 0; i < c.rows; i += CAUSAL_ROWS) {
        int rows = at_most(CAUSAL_ROWS, c.rows - i);
        int end = a.cols - a.rows + i + rows;
        multiply(matrix_rows(c, i, rows), matrix_block(a, i, 0, rows, end), matrix_rows(b, 0, end));
    }
}

void multiply_into_causal(Matrix64 c, Matrix64 a, Matrix64 b) {
    int first = c.cols - c.rows;
    for (int i = 0; i < c.rows; i += CAUSAL_ROWS) {
        int rows = at_most(CAUSAL_ROWS, c.rows - i), end = first + i + rows;
        multiply(matrix_block(c, i, 0, rows, end), matrix_rows(a, i, rows), matrix_cols(b, 0, end));
    }
    for (int i = 0; i + 1 < c.rows; i++)
        memset(&AT(c, i, first + i + 1), 0, sizeof(double) * (size_t)(c.rows - i - 1));
}
