/* The product, compiled once per instruction set: see each_target.h. The order of a sum never
 * depends on LANES, so all the fused products give the same numbers. */

#define Vector NAMED(Vector)
#define TILE_ROWS 6
#define TILE_VECTORS (LANES == 8 ? 4 : 2) /* there are twice the registers for the widest */
#define TILE_COLS (TILE_VECTORS * LANES)
#define TILE_LINES ((TILE_COLS + 7) / 8) /* of the cache, in a row */
typedef double Vector __attribute__((vector_size(8 * LANES), aligned(8), may_alias));

/* c (+)= a b for `rows` by at most `vectors` * LANES outputs, which stay in registers throughout.
 * Both are constants where this is inlined. b's rows are dense, and that wide.
 * The rows of a wide matrix lie too far apart for the processor to foresee, so c's are asked for
 * first, and one line of `ahead` at each step. */
TARGET __attribute__((always_inline)) static inline void
NAMED(tile)(Matrix64 c, Matrix64 a, Matrix64 b, bool add, int rows, int vectors, Matrix64 ahead) {
    Vector sum[TILE_ROWS][TILE_VECTORS];
    bool spread_out = c.row_step >= BAND && c.cols == vectors * LANES;
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int v = 0; v < vectors; v++) {
            sum[i][v] = (Vector){0};
            if (spread_out) __builtin_prefetch(&c.data[i * c.row_step + v * LANES], 1);
        }
    }
    for (int k = 0; k < a.cols; k++) {
        if (k < ahead.rows * TILE_LINES)
            __builtin_prefetch(
                &ahead.data[k / TILE_LINES * ahead.row_step + TILE_COLS - 1 - k % TILE_LINES * 8],
                0, 2);
        const Vector *from = (const Vector *)&b.data[k * b.row_step];
        UNROLLED for (int i = 0; i < rows; i++) {
            Vector spread = AT(a, i, k) - (Vector){0};
            UNROLLED for (int v = 0; v < vectors; v++) {
                sum[i][v] = MULTIPLY_ADD(spread, from[v], sum[i][v]);
            }
        }
    }
    double spare[TILE_ROWS * TILE_COLS];
    int whole = c.col_step == 1 ? c.cols / LANES : 0; /* vectors that go straight to c */
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int v = 0; v < vectors; v++) {
            Vector *to = (Vector *)(v < whole ? &c.data[i * c.row_step] : &spare[i * TILE_COLS]);
            if (v < whole && add) sum[i][v] += to[v];
            to[v] = sum[i][v];
        }
    }
    for (int i = 0; whole * LANES < c.cols && i < rows; i++)
        for (int j = whole * LANES; j < c.cols; j++)
            AT(c, i, j) = spare[i * TILE_COLS + j] + (add ? AT(c, i, j) : 0);
}

/* All of c's rows, by the tallest tiles that fit. They share out the asking for the `next` panel.
 */
TARGET __attribute__((always_inline)) static inline void
NAMED(strip)(Matrix64 c, Matrix64 a, Matrix64 b, bool add, int vectors, Matrix64 next) {
    Matrix64 none = {0};
    int i = 0, share = next.rows ? next.rows / (c.rows / TILE_ROWS) + 1 : 0;
    for (int asked = 0; i + TILE_ROWS <= c.rows; i += TILE_ROWS) {
        Matrix64 ahead = matrix_rows(next, asked, at_most(share, next.rows - asked));
        NAMED(tile)(matrix_rows(c, i, 1), matrix_rows(a, i, 1), b, add, TILE_ROWS, vectors, ahead);
        asked += ahead.rows;
    }
    for (; i + 2 <= c.rows; i += 2)
        NAMED(tile)(matrix_rows(c, i, 1), matrix_rows(a, i, 1), b, add, 2, vectors, none);
    if (i < c.rows)
        NAMED(tile)(matrix_rows(c, i, 1), matrix_rows(a, i, 1), b, add, 1, vectors, none);
}

/* Copies a panel into dense rows of TILE_COLS. */
TARGET static inline void NAMED(pack)(double *packed, Matrix64 panel) {
    bool dense = panel.cols == TILE_COLS && panel.col_step == 1;
    for (int k = 0; dense && k < panel.rows; k++)
        memcpy(packed + k * TILE_COLS, &AT(panel, k, 0), sizeof(double) * TILE_COLS);
    if (panel.cols < TILE_COLS) memset(packed, 0, sizeof(double) * TILE_COLS * (size_t)panel.rows);
    for (int n = 0; !dense && n < panel.cols; n++)
        for (int k = 0; k < panel.rows; k++) packed[k * TILE_COLS + n] = AT(panel, k, n);
}

/* The same as a tile for an `a` of at most BLOCK rows and columns, which stays in cache. */
TARGET static void NAMED(block)(Matrix64 c, Matrix64 a, Matrix64 b, bool add) {
    _Alignas(64) double packed[BLOCK * TILE_COLS];
    for (int j = 0; j < c.cols; j += TILE_COLS) {
        int cols = at_most(TILE_COLS, c.cols - j);
        Matrix64 panel = matrix_cols(b, j, cols), next = {0};
        if (b.col_step == 1 && b.row_step >= BAND && c.rows >= TILE_ROWS &&
            j + 2 * TILE_COLS <= c.cols)
            next = matrix_cols(b, j + TILE_COLS, TILE_COLS);
        bool fills = cols == TILE_COLS || 2 * cols == TILE_COLS || cols == LANES;
        if (!fills || b.col_step != 1 || (b.row_step > TILE_COLS && c.rows > TILE_ROWS)) {
            NAMED(pack)(packed, panel);
            panel = matrix_of(packed, b.rows, TILE_COLS);
        }
        if (2 * cols > TILE_COLS)
            NAMED(strip)(matrix_cols(c, j, cols), a, panel, add, TILE_VECTORS, next);
        else if (cols > LANES)
            NAMED(strip)(matrix_cols(c, j, cols), a, panel, add, TILE_VECTORS / 2, (Matrix64){0});
        else
            NAMED(strip)(matrix_cols(c, j, cols), a, panel, add, 1, (Matrix64){0});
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
#undef TILE_ROWS
#undef TILE_VECTORS
#undef TILE_COLS
#undef TILE_LINES
#undef NAMED
#undef TARGET
#undef LANES
#undef MULTIPLY_ADD
#undef FUSED
#undef LARGER
