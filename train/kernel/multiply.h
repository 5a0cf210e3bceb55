/* The matrix product: a block of c stays in registers while each row of b is loaded once and
 * multiplied by elements of a. The layout of matrix.h is already packed for this. */
#ifndef HEADLIGHT_KERNEL_MULTIPLY_H
#define HEADLIGHT_KERNEL_MULTIPLY_H

#include "train/kernel/vector.h"

enum { PER_TILE = TILE / LANES };
_Static_assert(BLOCK_VECTORS % PER_TILE == 0 && BLOCK_VECTORS <= 3 * PER_TILE, "1 to 3 tiles");
typedef Vec Block[BLOCK_ROWS][BLOCK_VECTORS];

/* Loops over a block have constant bounds, so that every compiler unrolls them. */
#define EACH_ROW(i) UNROLL for (int i = 0; i < BLOCK_ROWS; i++) if (i < rows) /* NOLINT */
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define EACH_VECTOR(j) UNROLL for (int j = 0; j < BLOCK_VECTORS; j++) if (j < vectors)

/* Adds the terms of b's rows first .. end - 1. The element of a for row i of the block and row k of
 * b is a[i * row_step + (k - first) * depth_step]. */
INLINE void add_terms(Block sum, int rows, int vectors, const float *a, int row_step,
                      int depth_step, const float *const b[BLOCK_VECTORS], int first, int end) {
    for (ptrdiff_t at = (ptrdiff_t)first * TILE; at < (ptrdiff_t)end * TILE; at += TILE) {
        Vec from_b[BLOCK_VECTORS] = {{0}};
        EACH_VECTOR(j) from_b[j] = load(b[j] + at);
        EACH_ROW(i) {
            Vec from_a = splat(a[i * row_step]);
            EACH_VECTOR(j) sum[i][j] = vec_fma(from_a, from_b[j], sum[i][j]);
        }
        a += depth_step;
    }
}

/* Starts loading the rows of the next block, which may lie past the end of the matrix. */
INLINE void prefetch_rows(const float *block, int rows) {
    EACH_ROW(i) {
        uintptr_t address = (uintptr_t)block + (size_t)(rows + i) * TILE * sizeof(float);
        __builtin_prefetch((const void *)address); /* NOLINT(performance-no-int-to-ptr) */
    }
}

INLINE void multiply_block(const Product *p, int row, int rows, int column, int vectors,
                           bool look_ahead) {
    Block sum = {{{0}}};
    const float *b[BLOCK_VECTORS] = {0};
    EACH_VECTOR(j) b[j] = matrix_at(p->b, 0, column + j * LANES);
    if (p->start.data) {
        EACH_VECTOR(j) {
            const float *start = matrix_at(p->start, row, column + j * LANES);
            EACH_ROW(i) sum[i][j] = load(start + i * TILE);
        }
    }
    if (p->bias.data) {
        EACH_VECTOR(j) {
            const float *bias = matrix_at(p->bias, row, (column + j * LANES) & (TILE - 1));
            EACH_ROW(i) sum[i][j] += load(bias + i * TILE);
        }
    }
    if (look_ahead) EACH_VECTOR(j) prefetch_rows(matrix_at(p->c, row, column + j * LANES), rows);
    int depth = p->b.rows;
    if (p->transposed) {
        add_terms(sum, rows, vectors, matrix_at(p->a, 0, row), 1, TILE, b, 0, depth);
    } else {
        for (int k = 0; k < depth; k += TILE) {
            const float *a = matrix_at(p->a, row, k);
            if (look_ahead) prefetch_rows(a, rows);
            add_terms(sum, rows, vectors, a, TILE, 1, b, k, min_int(k + TILE, depth));
        }
    }
    EACH_VECTOR(j) {
        float *c = matrix_at(p->c, row, column + j * LANES);
        EACH_ROW(i) store(c + i * TILE, sum[i][j]);
    }
}

/* No block crosses a multiple of TILE rows, where a transposed a moves on to its next tile. */
INLINE void multiply_columns(const Product *p, int column, int vectors, bool look_ahead) {
    for (int row = 0; row < p->c.rows;) {
        int end = TILE % BLOCK_ROWS ? min_int(row + TILE, p->c.rows) : p->c.rows;
        for (; row + BLOCK_ROWS <= end; row += BLOCK_ROWS)
            multiply_block(p, row, BLOCK_ROWS, column, vectors, look_ahead);
        for (; BLOCK_ROWS > 4 && row + 4 <= end; row += 4)
            multiply_block(p, row, 4, column, vectors, look_ahead);
        for (; row < end; row++) multiply_block(p, row, 1, column, vectors, false);
    }
}

KERNEL void multiply_part(const Product *p) {
    enum { MOST = BLOCK_VECTORS / PER_TILE };
    for (int column = 0, tiles; column < p->c.columns; column += tiles * TILE) {
        int left = tiles_for(p->c.columns - column);
        tiles = left == 4 ? min_int(2, MOST) : min_int(left, MOST); /* 2 + 2 beats 3 + 1 */
        if (tiles == MOST)
            multiply_columns(p, column, BLOCK_VECTORS, true);
        else if (MOST > 2 && tiles == 2)
            multiply_columns(p, column, 2 * PER_TILE, true);
        else if (MOST > 1)
            multiply_columns(p, column, PER_TILE, false);
    }
}

/* All of a is read for every few tiles of b, so a large one is taken in squares that stay in the
 * second-level cache. A sum waits in c between squares, which keeps the order of its terms. */
KERNEL void multiply(const Product *p) {
    enum { SIDE = 16 * TILE };
    for (int row = 0; row < p->c.rows; row += SIDE) {
        int rows = min_int(SIDE, p->c.rows - row);
        Product part = {.c = matrix_rows(p->c, row, rows), .transposed = p->transposed};
        if (p->start.data) part.start = matrix_rows(p->start, row, rows);
        if (p->bias.data) part.bias = matrix_rows(p->bias, row, rows);
        for (int k = 0; k < p->b.rows; k += SIDE) {
            int depth = min_int(SIDE, p->b.rows - k);
            part.a = p->transposed ? matrix_columns(matrix_rows(p->a, k, depth), row, rows)
                                   : matrix_columns(matrix_rows(p->a, row, rows), k, depth);
            part.b = matrix_rows(p->b, k, depth);
            multiply_part(&part);
            part.start = part.c;
            part.bias = (Matrix){0};
        }
    }
}

KERNEL double burn(int rounds) {
    enum { rows = BLOCK_ROWS, vectors = BLOCK_VECTORS };
    volatile float opaque = 0.5F; /* keeps the compiler from working out the answer */
    Block sum;
    Vec half = splat(opaque), total = {0};
    EACH_ROW(i) EACH_VECTOR(j) sum[i][j] = splat(opaque);
    for (int round = 0; round < rounds; round++) {
        EACH_ROW(i) EACH_VECTOR(j) sum[i][j] = vec_fma(half, half, sum[i][j]);
    }
    EACH_ROW(i) EACH_VECTOR(j) total += sum[i][j];
    opaque = total[0] + total[LANES - 1];
    return 2.0 * rounds * (rows * vectors * LANES);
}

#endif
