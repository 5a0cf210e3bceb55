/* Kernels that rearrange or add up: transposes, table look-ups and sums. */
#ifndef HEADLIGHT_KERNEL_MOVE_H
#define HEADLIGHT_KERNEL_MOVE_H

#include "train/kernel/vector.h"

#define EACH_LANE(i) UNROLL for (int i = 0; i < LANES; i++) /* NOLINT */

/* Rows from `count` on are zero. */
INLINE void load_square(Vec square[LANES], const float *from, int count) {
    EACH_LANE(i) square[i] = i < count ? load(from + i * TILE) : splat(0);
}

INLINE void transpose_square(float *out, int out_rows, const float *in, int in_rows) {
    Vec square[LANES];
    load_square(square, in, in_rows);
    vec_transpose(square);
    EACH_LANE(i) if (i < out_rows) store(out + i * TILE, square[i]);
}

KERNEL void transpose(Matrix out, Matrix in) {
    for (int column = 0; column < in.columns; column += LANES) {
        for (int row = 0; row < padded(in.rows); row += LANES) {
            float *to = matrix_at(out, column, row);
            const float *from = matrix_at(in, min_int(row, in.rows), column);
            if (row + LANES <= in.rows && column + LANES <= in.columns)
                transpose_square(to, LANES, from, LANES);
            else
                transpose_square(to, in.columns - column, from, in.rows - row);
        }
    }
}

/* The table's row for lane i of the vector at `column`, from element `first` on. */
INLINE float *looked_up(const Lookup *lookup, int first, int column, int i) {
    const int32_t *rows = lookup->row + column;
    return matrix_at(lookup->table, 0, first) + (ptrdiff_t)rows[i] * TILE;
}

INLINE void gather_square(const Gather *g, int row, int count, int column) {
    Vec square[LANES];
    EACH_LANE(i) square[i] = load(looked_up(&g->first, row, column, i));
    if (g->second.row) {
        EACH_LANE(i) square[i] += load(looked_up(&g->second, row, column, i));
    }
    vec_transpose(square);
    if (g->scale) {
        EACH_LANE(i) square[i] *= load(g->scale + column);
    }
    if (g->start.data) {
        const float *start = matrix_at(g->start, row, column);
        EACH_LANE(i) if (i < count) square[i] += load(start + i * TILE);
    }
    float *y = matrix_at(g->y, row, column);
    EACH_LANE(i) if (i < count) store(y + i * TILE, square[i]);
}

KERNEL void gather(const Gather *g) {
    for (int row = 0; row < g->y.rows; row += LANES) {
        for (int column = 0; column < padded(g->y.columns); column += LANES) {
            if (row + LANES <= g->y.rows)
                gather_square(g, row, LANES, column);
            else
                gather_square(g, row, g->y.rows - row, column);
        }
    }
}

INLINE void add_to_table(const Lookup *lookup, int row, int column, const Vec square[LANES]) {
    EACH_LANE(i) {
        float *to = looked_up(lookup, row, column, i);
        store(to, load(to) + square[i]);
    }
}

INLINE void scatter_square(const Gather *g, int row, int count, int column) {
    Vec square[LANES];
    load_square(square, matrix_at(g->y, row, column), count);
    if (g->scale) {
        EACH_LANE(i) square[i] *= load(g->scale + column);
    }
    vec_transpose(square);
    add_to_table(&g->first, row, column, square);
    if (g->second.row) add_to_table(&g->second, row, column, square);
}

KERNEL void scatter(const Gather *g) {
    for (int row = 0; row < g->y.rows; row += LANES) {
        for (int column = 0; column < padded(g->y.columns); column += LANES) {
            if (row + LANES <= g->y.rows)
                scatter_square(g, row, LANES, column);
            else
                scatter_square(g, row, g->y.rows - row, column);
        }
    }
}

KERNEL void add_rows(Matrix total, Matrix part, const int *rows, int count) {
    for (int column = 0; column < total.columns; column += LANES) {
        float *to = matrix_at(total, 0, column);
        const float *from = matrix_at(part, 0, column);
        for (int i = 0; i < count; i++) {
            int at = rows[i] * TILE;
            store(to + at, load(to + at) + load(from + at));
        }
    }
}

INLINE void add_vectors(float *total, const float *start, const float *parts, int n_parts,
                        size_t stride, size_t at, int count) {
    Vec sum = start ? load_first(start + at, count) : splat(0);
    for (int part = 0; part < n_parts; part++)
        sum += load_first(parts + (size_t)part * stride + at, count);
    store_first(total + at, sum, count);
}

KERNEL void add_parts(float *total, const float *start, const float *parts, int n_parts,
                      size_t stride, size_t count) {
    size_t at = 0;
    for (; at + LANES <= count; at += LANES)
        add_vectors(total, start, parts, n_parts, stride, at, LANES);
    if (at < count) add_vectors(total, start, parts, n_parts, stride, at, (int)(count - at));
}

KERNEL void add_tiles(Matrix sums, Matrix x) {
    add_parts(sums.data, sums.data, x.data, tiles_for(x.columns), x.stride, (size_t)x.rows * TILE);
}

#endif
