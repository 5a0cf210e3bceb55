#include "analyze/circuit/survey.h"

#include <math.h>

#include "analyze/linalg/triangular.h"
#include "analyze/linalg/vector.h"

enum { ROWS_AT_ONCE = 96, COLUMNS_AT_ONCE = 512 };

static int at_most(int limit, int n) {
    return n < limit ? n : limit;
}

/* The centred rows are orthogonal to a column of ones, so all^T all = centred^T centred +
 * n mean^T mean: one more row. */
TokenVectors token_vectors(Arena *arena, Matrix64 all) {
    TokenVectors tokens = {all, .mean = matrix_new(arena, 1, all.cols)};
    mean_of_rows(tokens.mean, all);
    tokens.centred = triangular_factor_about(arena, all, tokens.mean);
    Matrix64 both = matrix_new(arena, tokens.centred.rows + 1, all.cols);
    if (arena->failed) return tokens;
    matrix_copy(matrix_rows(both, 1, both.rows - 1), tokens.centred);
    matrix_add(matrix_rows(both, 0, 1), tokens.mean, sqrt(all.rows));
    tokens.reduced = triangular_factor(arena, all.rows <= both.rows ? all : both);
    return tokens;
}

Matrix64 row_squares(Arena *arena, Matrix64 rows, Matrix64 m) {
    Matrix64 squares = matrix_new(arena, rows.rows, 1);
    Matrix64 room = matrix_new(arena, ROWS_AT_ONCE, m.cols);
    for (int first = 0; room.data && first < squares.rows; first += ROWS_AT_ONCE) {
        int count = at_most(ROWS_AT_ONCE, squares.rows - first);
        multiply(matrix_rows(room, 0, count), matrix_rows(rows, first, count), m);
        for (int i = 0; i < count; i++)
            AT(squares, first + i, 0) =
                matrix_dot(matrix_rows(room, i, 1), matrix_rows(room, i, 1));
    }
    return squares;
}

Factored table_chosen(Arena *arena, const TokenTable *table, bool centred) {
    Matrix64 inward = transposed(table->inner.right);
    Matrix64 columns =
        matrix_product(arena, axis_rows(arena, table->cols, table->columns->all), inward);
    if (centred) matrix_add(columns, matrix_product(arena, table->columns->mean, inward), -1);
    return (Factored){matrix_product(arena, table->row_vectors, table->inner.left),
                      transposed(columns)};
}

/* ---- The search ---- */

typedef struct {
    int token;
    double own, others; /* the entry at its own token, and the largest of the rest */
} Searched;

/* Takes in a row's entries from column `first` on, which it may overwrite. */
static void search_row(double *entries, int first, int count, const TokenAxis *cols, Searched *row,
                       Ranking *top) {
    double largest = vectors()->largest(entries, count);
    for (int j = 0; j < count && largest > top->bar; j++)
        if (entries[j] > top->bar && cols->chosen[first + j])
            ranking_offer(top, (Ranked){entries[j], {row->token, first + j}});
    if (row->token >= first && row->token < first + count) {
        row->own = entries[row->token - first];
        entries[row->token - first] = -INFINITY;
        largest = vectors()->largest(entries, count);
    }
    row->others = fmax(row->others, largest);
}

/* The searched rows' entries are  left right (columns - mean)^T,  where a `right` with no data is
 * the identity. */
static void search_rows(Arena *scratch, const TokenTable *table, Factored m, Searched *rows,
                        Ranking *top) {
    Matrix64 all = table->columns->all, mean = table->columns->mean;
    int width = at_most(COLUMNS_AT_ONCE, all.rows);
    Matrix64 room = matrix_new(scratch, m.left.cols, width);
    Matrix64 turned = matrix_new(scratch, width, m.left.cols);
    Matrix64 entries = matrix_new(scratch, ROWS_AT_ONCE, width);
    Matrix64 inward = m.right.data ? matrix_clone(scratch, transposed(m.right)) : m.right;
    Matrix64 offsets = matrix_product(
        scratch, m.left, transposed(m.right.data ? matrix_product(scratch, mean, inward) : mean));
    for (int first = 0; !scratch->failed && first < all.rows; first += width) {
        int count = at_most(width, all.rows - first);
        Matrix64 columns = transposed(matrix_rows(all, first, count));
        if (m.right.data && all.col_step == 1) { /* so that both factors are read along rows */
            multiply(matrix_rows(turned, 0, count), transposed(columns), inward);
            matrix_copy(matrix_cols(room, 0, count), transposed(matrix_rows(turned, 0, count)));
        } else if (m.right.data) {
            multiply(matrix_cols(room, 0, count), m.right, columns);
        }
        if (m.right.data) columns = matrix_cols(room, 0, count);
        for (int i = 0; i < m.left.rows; i += ROWS_AT_ONCE) {
            int n = at_most(ROWS_AT_ONCE, m.left.rows - i);
            multiply(matrix_block(entries, 0, 0, n, count), matrix_rows(m.left, i, n), columns);
            for (int k = 0; k < n; k++) {
                double *row = &AT(entries, k, 0);
                vectors()->stretch(row, row, AT(offsets, i + k, 0), 1, NULL, count);
                search_row(row, first, count, table->cols, &rows[i + k], top);
            }
        }
    }
}

/* Few rows, or a high rank, are cheaper multiplied out to the stream first. */
static Factored cheaper_order(Arena *arena, Matrix64 rows, Factored inner) {
    double n = rows.rows, rank = inner.left.cols, width = rows.cols;
    Factored m = {matrix_product(arena, rows, inner.left), inner.right};
    return rank * (width + n) < n * width ? m : (Factored){.left = factored_dense(arena, m)};
}

/* The rows of  row_vectors result  have the norms of the table's centred rows. */
static Matrix64 norm_keeper(Arena *arena, const TokenTable *table) {
    Matrix64 tall = matrix_product(arena, table->columns->centred, transposed(table->inner.right));
    return matrix_product(arena, table->inner.left, transposed(triangular_factor(arena, tall)));
}

static bool search(Arena *scratch, const TokenTable *table, int shortlist, Survey *survey,
                   Error *err) {
    Matrix64 squares = row_squares(scratch, table->row_vectors, norm_keeper(scratch, table));
    Ranking longest = ranking_new(scratch, at_most(shortlist, squares.rows));
    Matrix64 chosen = matrix_new(scratch, longest.wanted, table->row_vectors.cols);
    Searched *rows = arena_new(scratch, Searched, (size_t)longest.wanted);
    if (!arena_ok(scratch, err)) return false;
    double total = 0, peaks = 0;
    for (int i = 0; i < squares.rows; i++) {
        total += AT(squares, i, 0);
        ranking_offer(&longest, (Ranked){AT(squares, i, 0), {i}});
    }
    ranking_settle(&longest);
    chosen.rows = longest.count;
    for (int i = 0; i < longest.count; i++) {
        int at = longest.items[i].at[0];
        matrix_copy(matrix_rows(chosen, i, 1), matrix_rows(table->row_vectors, at, 1));
        rows[i] = (Searched){table->rows->tokens[at], -INFINITY, -INFINITY};
    }
    search_rows(scratch, table, cheaper_order(scratch, chosen, table->inner), rows, &survey->top);
    for (int i = 0; i < longest.count; i++) peaks += rows[i].own > rows[i].others;
    survey->spread = sqrt(total / squares.rows / table->cols->size);
    bool has_diagonal = total > 0 && table->rows->size == table->cols->size;
    survey->diagonal = has_diagonal ? peaks / longest.count : NAN;
    ranking_settle(&survey->top);
    if (total == 0) survey->top.count = 0;
    return arena_ok(scratch, err);
}

bool survey_table(Arena *arena, const TokenTable *table, int shortlist, int n_top, Survey *survey,
                  Error *err) {
    *survey = (Survey){.top = ranking_new(arena, n_top)};
    Arena scratch = {0};
    bool ok = arena_ok(arena, err) && search(&scratch, table, shortlist, survey, err);
    arena_free(&scratch);
    return ok;
}
