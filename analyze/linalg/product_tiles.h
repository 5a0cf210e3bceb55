/* The product, compiled once per instruction set: product.c includes this file several times.
 *
 *     NAMED(x)               x with the instruction set's suffix
 *     TARGET                 the attribute that enables it
 *     LANES                  doubles in a vector
 *     MULTIPLY_ADD(a, b, c)  a * b + c on vectors
 *     FUSED                  whether that rounds only once
 *
 * The order of a sum never depends on LANES, so all the fused products give the same numbers. */

#define Vector NAMED(Vector)
#define TILE_COLS (2 * LANES)
typedef double Vector __attribute__((vector_size(8 * LANES), aligned(8), may_alias));

/* c (+)= a b for at most TILE_ROWS by TILE_COLS outputs, which stay in registers throughout.
 * b's rows are dense and TILE_COLS wide. Surplus rows of the tile repeat a's last row. */
TARGET static inline void NAMED(tile)(Matrix64 c, Matrix64 a, Matrix64 b, bool add) {
    Vector sum[TILE_ROWS][2];
    const double *row[TILE_ROWS];
    EACH_TILE_ROW {
        row[i] = &AT(a, i < c.rows ? i : c.rows - 1, 0);
        sum[i][0] = sum[i][1] = (Vector){0};
    }
    for (int k = 0; k < a.cols; k++) {
        const Vector *from = (const Vector *)&b.data[k * b.row_step];
        EACH_TILE_ROW {
            Vector spread = row[i][k * a.col_step] - (Vector){0};
            sum[i][0] = MULTIPLY_ADD(spread, from[0], sum[i][0]);
            sum[i][1] = MULTIPLY_ADD(spread, from[1], sum[i][1]);
        }
    }
    double spare[TILE_ROWS * TILE_COLS];
    bool whole = c.rows == TILE_ROWS && c.cols == TILE_COLS && c.col_step == 1;
    EACH_TILE_ROW {
        Vector *to = (Vector *)(whole ? &c.data[i * c.row_step] : &spare[i * TILE_COLS]);
        if (whole && add) {
            sum[i][0] += to[0];
            sum[i][1] += to[1];
        }
        to[0] = sum[i][0];
        to[1] = sum[i][1];
    }
    for (int i = 0; !whole && i < c.rows; i++)
        for (int j = 0; j < c.cols; j++)
            AT(c, i, j) = spare[i * TILE_COLS + j] + (add ? AT(c, i, j) : 0);
}

/* Copies a panel into dense rows of TILE_COLS. The rows of a wide matrix lie too far apart for the
 * processor to foresee, so what `ahead` columns further on will need is asked for meanwhile. */
TARGET static inline void NAMED(pack)(double *packed, Matrix64 panel, int ahead) {
    bool dense = panel.cols == TILE_COLS && panel.col_step == 1;
    for (int k = 0; dense && k < panel.rows; k++) {
        memcpy(packed + k * TILE_COLS, &AT(panel, k, 0), sizeof(double) * TILE_COLS);
        for (int n = 0; n < TILE_COLS; n += 8) __builtin_prefetch(&AT(panel, k, ahead + n), 0, 2);
    }
    if (panel.cols < TILE_COLS) memset(packed, 0, sizeof(double) * TILE_COLS * (size_t)panel.rows);
    for (int k = 0; !dense && k < panel.rows; k++)
        for (int n = 0; n < panel.cols; n++) packed[k * TILE_COLS + n] = AT(panel, k, n);
}

/* The same as a tile for an `a` of at most BLOCK rows and columns, which stays in cache. */
TARGET static void NAMED(block)(Matrix64 c, Matrix64 a, Matrix64 b, bool add) {
    _Alignas(64) double packed[BLOCK * TILE_COLS];
    for (int j = 0; j < c.cols; j += TILE_COLS) {
        int cols = at_most(TILE_COLS, c.cols - j);
        Matrix64 panel = matrix_cols(b, j, cols);
        if (cols < TILE_COLS || b.col_step != 1 || b.row_step > BLOCK) {
            NAMED(pack)(packed, panel, at_most(2 * TILE_COLS, c.cols - j - cols));
            panel = matrix_of(packed, b.rows, TILE_COLS);
        }
        for (int i = 0; i < c.rows; i += TILE_ROWS) {
            int rows = at_most(TILE_ROWS, c.rows - i);
            NAMED(tile)(matrix_block(c, i, j, rows, cols), matrix_rows(a, i, rows), panel, add);
        }
    }
}

/* A dense `a` times one dense column, which would leave all but one column of a tile idle. It keeps
 * four partial sums, whatever a vector holds. */
TARGET static void NAMED(dots)(Matrix64 c, Matrix64 a, const double *column, bool add) {
    for (int i = 0; i < c.rows; i++) {
        const double *row = &AT(a, i, 0);
        double parts[4] = {0}, sum = add ? AT(c, i, 0) : 0;
        int k = 0;
        for (; k + 4 <= a.cols; k += 4) {
#pragma GCC unroll 4
            for (int p = 0; p < 4; p++) {
                double x = row[k + p], y = column[k + p];
                parts[p] = FUSED ? __builtin_fma(x, y, parts[p]) : x * y + parts[p];
            }
        }
        for (; k < a.cols; k++) sum += row[k] * column[k];
        AT(c, i, 0) = sum + parts[0] + parts[1] + parts[2] + parts[3];
    }
}

static void NAMED(product)(Matrix64 c, Matrix64 a, Matrix64 b, bool add) {
    if (c.cols == 1 && a.cols > 0 && a.col_step == 1 && b.row_step == 1 && b.data && c.data)
        NAMED(dots)(c, a, b.data, add);
    else
        by_blocks(NAMED(block), c, a, b, add);
}

#undef Vector
#undef TILE_COLS
#undef NAMED
#undef TARGET
#undef LANES
#undef MULTIPLY_ADD
#undef FUSED
