/* The trainer's one data layout.
 *
 * A matrix is stored in tiles of 16 columns, each tile a contiguous [rows, 16] array. Activations
 * are [features, tokens]: a vector register holds one feature of neighbouring tokens. So every sum
 * that the model needs (a product, a norm, a softmax) runs down the rows, with no sum across
 * lanes. That makes results independent of the vector width, and makes any d_head as cheap per
 * element as any other.
 *
 * The last tile is always whole. Kernels read and write its spare columns, which must be finite. */
#ifndef HEADLIGHT_KERNEL_MATRIX_H
#define HEADLIGHT_KERNEL_MATRIX_H

#include <stddef.h>
#include <string.h>

enum { TILE = 16 };

typedef struct {
    float *data; /* NULL for a matrix that is absent */
    int rows, columns;
    size_t stride; /* from one tile to the next, in floats */
} Matrix;

static inline int tiles_for(int columns) {
    return (columns + TILE - 1) / TILE;
}

static inline int padded(int columns) {
    return tiles_for(columns) * TILE;
}

static inline int min_int(int a, int b) {
    return a < b ? a : b;
}

static inline int max_int(int a, int b) {
    return a > b ? a : b;
}

static inline float *matrix_at(Matrix m, int row, int column) {
    size_t c = (size_t)column;
    return m.data + c / TILE * m.stride + (size_t)row * TILE + c % TILE;
}

static inline Matrix matrix_rows(Matrix m, int first, int count) {
    return (Matrix){matrix_at(m, first, 0), count, m.columns, m.stride};
}

/* `first` is a multiple of TILE. */
static inline Matrix matrix_columns(Matrix m, int first, int count) {
    return (Matrix){matrix_at(m, 0, first), m.rows, count, m.stride};
}

/* A matrix on `rows` * TILE * tiles_for(columns) floats of scratch memory. */
static inline Matrix matrix_on(float *data, int rows, int columns) {
    return (Matrix){data, rows, columns, (size_t)rows * TILE};
}

static inline void matrix_clear(Matrix m) {
    for (int column = 0; column < m.columns; column += TILE)
        memset(matrix_at(m, 0, column), 0, (size_t)m.rows * TILE * sizeof(float));
}

#endif
