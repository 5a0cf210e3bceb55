#include "analyze/circuit/survey.h"

#include <math.h>

enum { ROWS_AT_ONCE = 64 };

Matrix64 row_squares(Arena *arena, Factored m) {
    Matrix64 gram = matrix_product(arena, m.right, transposed(m.right));
    Matrix64 squares = matrix_new(arena, m.left.rows, 1);
    Matrix64 room = matrix_new(arena, ROWS_AT_ONCE, gram.cols);
    for (int first = 0; room.data && first < squares.rows; first += ROWS_AT_ONCE) {
        int count = squares.rows - first < ROWS_AT_ONCE ? squares.rows - first : ROWS_AT_ONCE;
        Matrix64 rows = matrix_rows(m.left, first, count);
        multiply(matrix_rows(room, 0, count), rows, gram);
        for (int i = 0; i < count; i++)
            AT(squares, first + i, 0) =
                fmax(0, matrix_dot(matrix_rows(rows, i, 1), matrix_rows(room, i, 1)));
    }
    return squares;
}

Factored table_chosen(Arena *arena, const TokenTable *table) {
    Matrix64 columns = axis_rows(arena, table->cols, transposed(table->factors.right));
    return (Factored){table->factors.left, transposed(columns)};
}

/* Ranks one row's entries, and returns whether its own token's is above all the others. */
static bool search_row(const double *row, int token, const TokenAxis *cols, Ranking *top) {
    for (const int *col = cols->tokens, *end = col + cols->count; col < end; col++)
        if (row[*col] > top->bar) ranking_offer(top, (Ranked){row[*col], {token, *col}});
    if (token >= cols->size) return false;
    for (int col = 0; col < cols->size; col++)
        if (col != token && row[col] >= row[token]) return false;
    return true;
}

static bool search(Arena *scratch, const TokenTable *table, int shortlist, Survey *survey,
                   Error *err) {
    Factored m = table->factors;
    Matrix64 squares = row_squares(scratch, m);
    Ranking longest = ranking_new(scratch, shortlist < m.left.rows ? shortlist : m.left.rows);
    Matrix64 left = matrix_new(scratch, ROWS_AT_ONCE, m.left.cols);
    Matrix64 rows = matrix_new(scratch, ROWS_AT_ONCE, m.right.cols);
    if (!arena_ok(scratch, err)) return false;
    double total = 0, peaks = 0;
    for (int i = 0; i < squares.rows; i++) {
        total += AT(squares, i, 0);
        ranking_offer(&longest, (Ranked){AT(squares, i, 0), {i}});
    }
    ranking_settle(&longest);
    for (int first = 0; first < longest.count; first += ROWS_AT_ONCE) {
        const Ranked *next = longest.items + first;
        int count = longest.count - first < ROWS_AT_ONCE ? longest.count - first : ROWS_AT_ONCE;
        for (int i = 0; i < count; i++)
            matrix_copy(matrix_rows(left, i, 1), matrix_rows(m.left, next[i].at[0], 1));
        multiply(matrix_rows(rows, 0, count), matrix_rows(left, 0, count), m.right);
        for (int i = 0; i < count; i++)
            peaks += search_row(&AT(rows, i, 0), table->rows->tokens[next[i].at[0]], table->cols,
                                &survey->top);
    }
    survey->spread = sqrt(total / m.left.rows / m.right.cols);
    bool has_diagonal = total > 0 && table->rows->size == table->cols->size;
    survey->diagonal = has_diagonal ? peaks / longest.count : NAN;
    ranking_settle(&survey->top);
    if (total == 0) survey->top.count = 0;
    return true;
}

bool survey_table(Arena *arena, TokenTable *table, int shortlist, int n_top, Survey *survey,
                  Error *err) {
    *survey = (Survey){.top = ranking_new(arena, n_top)};
    if (!arena_ok(arena, err)) return false;
    centre_rows(table->factors.right);
    Arena scratch = {0};
    bool ok = search(&scratch, table, shortlist, survey, err);
    arena_free(&scratch);
    return ok;
}
