/* The product, compiled once per instruction set: product.c includes this file several times.
 *
 *     NAMED(x)               x with the instruction set's suffix
 *     TARGET                 the attribute that enables it
 *     LANES                  doubles in a vector
 *     MULTIPLY_ADD(a, b, c)  a * b + c on vectors */

#define Vector NAMED(Vector)
#define TILE_COLS (2 * LANES)
typedef double Vector __attribute__((vector_size(8 * LANES), aligned(8), may_alias));

/* c (+)= a b for at most TILE_ROWS by TILE_COLS outputs, which stay in registers throughout.
 * b's rows are dense and TILE_COLS wide. Surplus rows of the tile repeat a's last row. */
TARGET static inline void NAMED(tile)(Matrix c, Matrix a, Matrix b, bool add) {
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
        if (whole && add) sum[i][0] += to[0], sum[i][1] += to[1];
        to[0] = sum[i][0], to[1] = sum[i][1];
    }
    for (int i = 0; !whole && i < c.rows; i++)
        for (int j = 0; j < c.cols; j++)
            AT(c, i, j) = spare[i * TILE_COLS + j] + (add ? AT(c, i, j) : 0);
}

/* The same for an `a` of at most BLOCK rows and columns, which stays in cache. */
TARGET static void NAMED(block)(Matrix c, Matrix a, Matrix b, bool add) {
    _Alignas(64) double packed[BLOCK * TILE_COLS];
    for (int j = 0; j < c.cols; j += TILE_COLS) {
        int cols = at_most(TILE_COLS, c.cols - j);
        Matrix panel = matrix_cols(b, j, cols);
        if (cols < TILE_COLS || b.col_step != 1 || b.row_step > BLOCK) {
            if (cols < TILE_COLS) memset(packed, 0, sizeof(double) * TILE_COLS * (size_t)b.rows);
            for (int k = 0; k < b.rows; k++)
                for (int n = 0; n < cols; n++) packed[k * TILE_COLS + n] = AT(panel, k, n);
            panel = matrix_of(packed, b.rows, TILE_COLS);
        }
        for (int i = 0; i < c.rows; i += TILE_ROWS) {
            int rows = at_most(TILE_ROWS, c.rows - i);
            NAMED(tile)(matrix_block(c, i, j, rows, cols), matrix_rows(a, i, rows), panel, add);
        }
    }
}

static void NAMED(product)(Matrix c, Matrix a, Matrix b, bool add) {
    by_blocks(NAMED(block), c, a, b, add);
}

#undef Vector
#undef TILE_COLS
#undef NAMED
#undef TARGET
#undef LANES
#undef MULTIPLY_ADD
